// From ticks of the cycle counter to CLOCK_MONOTONIC. The writer notes readings of both clocks; the reader
// draws straight lines between them, so that a rate measured badly or changed by NTP makes no error that
// grows.
#pragma once

#include "trace/file/format.h"

// Both clocks now, with the rate since `first`, which is NULL for the first point. That takes 0.2 ms.
struct clock_point clock_point_now(const struct clock_point *first);

// Each point's rate holds up to the next. Zeroed, it is empty.
typedef VECTOR(struct clock_point) timebase;

// Points that are out of order or absurd are ignored.
void timebase_add(timebase *base, const struct clock_point *point);
// After the last point. Without any, a tick is a nanosecond.
void timebase_finish(timebase *base);

// Holds for ticks up to and including `last`.
struct time_line {
	struct clock_point start;
	uint64_t last;
};

// `base` is NULL if ticks are nanoseconds. Results never fall as ticks rise, and stay within MOST_TIME.
struct time_line timebase_line(const timebase *base, uint64_t ticks);

static inline uint64_t time_line_ns(const struct time_line *line, uint64_t ticks)
{
	return line->start.ns +
	       (uint64_t)((unsigned __int128)(ticks - line->start.ticks) * line->start.rate >> RATE_SHIFT);
}

static inline uint64_t timebase_ns(const timebase *base, uint64_t ticks)
{
	struct time_line line = timebase_line(base, ticks);
	return time_line_ns(&line, ticks);
}

// The whole ticks in so many nanoseconds, at most MOST_TIME.
uint64_t ticks_within(uint64_t ns, uint64_t rate);
