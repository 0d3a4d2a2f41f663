#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)

static inline int64_t clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static inline int64_t monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

// A negative time counts as none.
static inline struct timespec timespec_of(int64_t ns)
{
	return ns < 0 ? (struct timespec){ 0 } : (struct timespec){ ns / NS_PER_SECOND, ns % NS_PER_SECOND };
}

static inline void sleep_ns(int64_t ns)
{
	struct timespec time = timespec_of(ns);
	nanosleep(&time, NULL);
}
