#include "control/select/samples.h"

#include <linux/perf_event.h>

enum { OF_A_TYPE = PERF_COUNT_HW_MAX };

_Static_assert(SAMPLE_COUNTERS == 4 * OF_A_TYPE, "two types, by period and by frequency");

uint32_t sample_counter(const struct sample_source *source)
{
	bool is_software = source->type == PERF_TYPE_SOFTWARE;
	uint64_t config = is_software && source->config == PERF_COUNT_SW_CPU_CLOCK ? PERF_COUNT_SW_TASK_CLOCK
										   : source->config;
	return (uint32_t)(config % OF_A_TYPE) + OF_A_TYPE * (2 * source->is_frequency + is_software);
}

static bool is_more_frequent(const struct sample_source *source, const struct sample_source *other)
{
	return source->is_frequency ? source->period > other->period : source->period < other->period;
}

void samples_find_leaders(const struct selection *selection,
			  const struct probe_point *leaders[SAMPLE_COUNTERS])
{
	for (size_t i = 0; i < SAMPLE_COUNTERS; i++)
		leaders[i] = NULL;
	for (size_t i = 0; i < selection->script->points.count; i++) {
		const struct probe_point *point = &selection->script->points.items[i];
		if (point->kind != POINT_SAMPLE || selection->progress[i].is_off)
			continue;
		const struct probe_point **leader = &leaders[sample_counter(&point->sample)];
		if (!*leader || is_more_frequent(&point->sample, &(*leader)->sample))
			*leader = point;
	}
}

// Rounded up, so that a tenth is due at the tenth sample.
uint64_t sample_share(const struct sample_source *source, const struct sample_source *leader)
{
	uint64_t small = source->is_frequency ? source->period : leader->period;
	uint64_t large = source->is_frequency ? leader->period : source->period;
	return (uint64_t)(((unsigned __int128)small * WHOLE_SHARE + large - 1) / large);
}
