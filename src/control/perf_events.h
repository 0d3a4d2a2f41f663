// The perf events of a run's processes; see protocol/triggers.h.
#pragma once

#include <sys/types.h>

#include "base/notice.h"
#include "control/select/selection.h"

// One process's. A zeroed one has none.
struct perf_events {
	VECTOR(struct perf_descriptor) descriptors;
	uint32_t slot_count;
};

// Turns off the samples with `?` or `!` that this machine cannot take.
void perf_events_drop_missing(struct selection *selection);
// Whether this machine lets this user open what the script needs. Fails as a compile error does.
bool perf_events_check(const struct selection *selection, notice_sink *warn, struct error *err);
// For a thread that is stopped, or waits in the agent. Its samples start at once, and its slots are empty.
bool perf_events_add_thread(struct perf_events *events, const struct selection *selection, pid_t tid,
			    struct error *err);
// In all threads. The type is HW_BREAKPOINT_W, HW_BREAKPOINT_RW, or 0 for none.
bool perf_events_set_slot(const struct perf_events *events, uint64_t slot, uint64_t address, uint64_t length,
			  uint64_t type);
// For good. Signals may still be pending.
void perf_events_stop(struct perf_events *events);
// Returns how many hits the kernel has counted in the slots.
uint64_t perf_events_close(struct perf_events *events);

// Whether this user can have the event of a watch or a sample.
bool perf_events_can_open(const struct probe_point *point, struct error *err);
