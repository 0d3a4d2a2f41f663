// Probed threads make no system call to say that there is news, so the controller looks for it. Each look may
// take a CPU from the program, so they grow rarer while nothing happens.
#pragma once

#include <sys/param.h>

#include "base/clock.h"

#define POLL_SHORTEST_NS (10 * NS_PER_MS)
#define POLL_LONGEST_NS (100 * NS_PER_MS)

static inline int64_t poll_interval_ns(int64_t last_news_ns)
{
	int64_t quiet_ns = monotonic_ns() - last_news_ns;
	return MAX(POLL_SHORTEST_NS, MIN(quiet_ns / 4, POLL_LONGEST_NS));
}
