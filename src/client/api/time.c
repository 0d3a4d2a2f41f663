// The time of day.
#include <time.h>

#include "base/clock.h"
#include "client/api/services.h"

uint64 dr_get_microseconds(void)
{
	const uint64 seconds_from_1601_to_1970 = 11644473600;
	return seconds_from_1601_to_1970 * 1000000 + (uint64)clock_ns(CLOCK_REALTIME) / 1000;
}

uint64 dr_get_milliseconds(void)
{
	return dr_get_microseconds() / 1000;
}

void dr_get_time(dr_time_t *time)
{
	require(time, "the result is NULL");
	struct timespec now = timespec_of(clock_ns(CLOCK_REALTIME));
	struct tm parts;
	gmtime_r(&now.tv_sec, &parts);
	*time = (dr_time_t){ parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_wday, parts.tm_mday,
			     parts.tm_hour,        parts.tm_min,     parts.tm_sec,  now.tv_nsec / NS_PER_MS };
}
