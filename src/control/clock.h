// Keeps the shared clock, which turns the CPU's cycle counter into the time of day, in step with the
// kernel's.
#pragma once

#include "base/error.h"
#include "protocol/shared.h"

struct clock_reading {
	uint64_t cycles;
	int64_t monotonic_ns, day_offset; // the offset gives the time of day
};

struct clock_keeper {
	bool is_counter;     // if not, handlers ask the kernel
	bool follows_kernel; // in that choice
	bool is_settled;     // the rate foretold the last reading
	struct clock_reading first;
	struct clock_rate rate;
	uint64_t current;
	int64_t next_ns;
};

// As early as possible: the rate is measured from here on.
void clock_begin(struct clock_keeper *keeper);
// The counter if the kernel's own clock runs on it, unless STYLET_CLOCK says otherwise.
bool clock_choose(struct clock_keeper *keeper, struct error *err);
// Whether the kernel has given up the counter since it was chosen.
bool clock_is_discredited(const struct clock_keeper *keeper);
// Brings the keeper's rate up to a reading.
void clock_correct(struct clock_keeper *keeper, struct clock_reading now);
// Before any handler runs, and then often. It does nothing until a correction is due.
void clock_keep(struct clock_keeper *keeper, struct shared_clock *clock);
