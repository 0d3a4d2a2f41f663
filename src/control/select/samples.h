// Which samples share a perf event; see struct trigger.
#pragma once

#include "control/select/selection.h"
#include "protocol/triggers.h"

// Below SAMPLE_COUNTERS. The two clocks count as one.
uint32_t sample_counter(const struct sample_source *source);
// Fills in, for each counter, the most frequent of its points that are on, or NULL.
void samples_find_leaders(const struct selection *selection,
			  const struct probe_point *leaders[SAMPLE_COUNTERS]);
// Of the leader's samples, out of WHOLE_SHARE.
uint64_t sample_share(const struct sample_source *source, const struct sample_source *leader);
