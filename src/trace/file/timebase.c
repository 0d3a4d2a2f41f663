#include "trace/file/timebase.h"

#include <string.h>
#include <sys/param.h>

#include "arch/x86_64/registers.h"
#include "base/clock.h"

#define UNIT_RATE (UINT64_C(1) << RATE_SHIFT)
#define MOST_RATE (UNIT_RATE << 20)
// A reading is off by some nanoseconds, which between close points would distort durations.
#define LEAST_LINE_NS (50 * NS_PER_MS)

enum { TRIES = 3, FIRST_RATE_NS = 200000 };

static struct clock_point read_clocks(void)
{
	struct clock_point best = { 0 };
	uint64_t narrowest = UINT64_MAX;
	for (int i = 0; i < TRIES; i++) {
		uint64_t before = cpu_cycles(), ns = (uint64_t)monotonic_ns(), width = cpu_cycles() - before;
		if (width <= narrowest) {
			narrowest = width;
			best = (struct clock_point){ .ticks = before + width / 2, .ns = ns };
		}
	}
	return best;
}

static uint64_t rate_between(const struct clock_point *from, const struct clock_point *to)
{
	unsigned __int128 rate =
		((unsigned __int128)(to->ns - from->ns) << RATE_SHIFT) / MAX(to->ticks - from->ticks, 1);
	return (uint64_t)MIN(rate, MOST_RATE);
}

struct clock_point clock_point_now(const struct clock_point *first)
{
	struct clock_point from = first ? *first : read_clocks();
	while (!first && (uint64_t)monotonic_ns() < from.ns + FIRST_RATE_NS)
		continue;
	struct clock_point now = read_clocks();
	now.rate = first && now.ns < from.ns + FIRST_RATE_NS ? from.rate : MAX(rate_between(&from, &now), 1);
	return now;
}

uint64_t ticks_within(uint64_t ns, uint64_t rate)
{
	return (uint64_t)MIN(((unsigned __int128)ns << RATE_SHIFT) / rate, MOST_TIME);
}

void timebase_add(timebase *base, const struct clock_point *point)
{
	if (!point->rate || point->rate > MOST_RATE || point->ticks > MOST_TIME || point->ns > MOST_TIME)
		return;
	if (base->count) {
		const struct clock_point *last = &base->items[base->count - 1];
		if (point->ticks <= last->ticks || point->ns <= last->ns)
			return;
		if (base->count > 1 && last->ns - last[-1].ns < LEAST_LINE_NS)
			base->count--;
	}
	vector_push(base, *point);
}

void timebase_finish(timebase *base)
{
	if (!base->count)
		vector_push(base, (struct clock_point){ .rate = UNIT_RATE });
	struct clock_point first = base->items[0], last = base->items[base->count - 1];
	for (size_t i = 0; i + 1 < base->count; i++)
		base->items[i].rate = rate_between(&base->items[i], &base->items[i + 1]);

	// The outer points' own rates reach to the ends of time, and beyond those it stands still.
	uint64_t before = MIN(first.ticks, ticks_within(first.ns, first.rate));
	uint64_t before_ns = (uint64_t)((unsigned __int128)before * first.rate >> RATE_SHIFT);
	vector_reserve(base, 3);
	memmove(base->items + 2, base->items, base->count * sizeof(*base->items));
	base->items[0] = (struct clock_point){ 0 };
	base->items[1] = (struct clock_point){ first.ticks - before, first.ns - before_ns, first.rate };
	base->count += 2;
	vector_push(base, (struct clock_point){ last.ticks + ticks_within(MOST_TIME - last.ns, last.rate),
						MOST_TIME, 0 });
}

struct time_line timebase_line(const timebase *base, uint64_t ticks)
{
	if (!base)
		return (struct time_line){ .start.rate = UNIT_RATE, .last = UINT64_MAX };
	size_t low = 0, high = base->count;
	while (high - low > 1) {
		size_t middle = (low + high) / 2;
		if (base->items[middle].ticks <= ticks)
			low = middle;
		else
			high = middle;
	}
	return (struct time_line){ base->items[low],
				   high < base->count ? base->items[high].ticks - 1 : UINT64_MAX };
}
