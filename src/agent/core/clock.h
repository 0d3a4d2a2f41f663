// The time, for where the cycle counter cannot give it.
#pragma once

#include "agent/core/agent.h"

#pragma GCC visibility push(hidden)

enum kernel_clock { TIME_OF_DAY, TIME_SINCE_BOOT }; // CLOCK_REALTIME and CLOCK_MONOTONIC

// In nanoseconds, by the best way that the program's restrictions leave.
int64_t clock_ask_kernel(enum kernel_clock clock);
// For a fault in Stylet's code or a client's. If it is a reading of the counter, which the program has
// forbidden, carries that out and returns true.
bool clock_emulate_counter(struct sigcontext *machine);

#pragma GCC visibility pop
