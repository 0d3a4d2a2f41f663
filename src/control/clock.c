#include "control/clock.h"

#include <string.h>
#include <sys/param.h>

#include "arch/x86_64/registers.h"
#include "base/clock.h"
#include "base/scoped.h"

enum { SCALE_SHIFT = 32, TRIES = 5 };

static struct clock_reading read_clocks(void)
{
	struct clock_reading best = { 0 };
	uint64_t narrowest = UINT64_MAX;
	for (int i = 0; i < TRIES; i++) {
		uint64_t before = cpu_cycles();
		int64_t now = monotonic_ns();
		uint64_t width = cpu_cycles() - before;
		int64_t day = clock_ns(CLOCK_REALTIME), after = monotonic_ns();
		if (width + (uint64_t)(after - now) >= narrowest)
			continue;
		narrowest = width + (uint64_t)(after - now);
		best = (struct clock_reading){ before + width / 2, now, day - (now + after) / 2 };
	}
	return best;
}

static bool kernel_uses_counter(void)
{
	char name[32] = "";
	scoped_file file = fopen("/sys/devices/system/clocksource/clocksource0/current_clocksource", "re");
	return file && fgets(name, sizeof(name), file) && strcmp(name, "tsc\n") == 0;
}

void clock_begin(struct clock_keeper *keeper)
{
	*keeper = (struct clock_keeper){ .first = read_clocks() };
}

bool clock_choose(struct clock_keeper *keeper, struct error *err)
{
	const char *wish = getenv("STYLET_CLOCK") ?: "";
	keeper->follows_kernel = !*wish;
	keeper->is_counter = *wish ? strcmp(wish, "tsc") == 0 : kernel_uses_counter();
	return !*wish || keeper->is_counter || strcmp(wish, "kernel") == 0 ||
	       fail(err, "STYLET_CLOCK is `%s`; set it to tsc or kernel, or leave it unset", wish);
}

bool clock_is_discredited(const struct clock_keeper *keeper)
{
	return keeper->follows_kernel && keeper->is_counter && !kernel_uses_counter();
}

static int64_t time_at(const struct clock_rate *rate, uint64_t cycles)
{
	return (int64_t)((unsigned __int128)cycles * rate->scale >> SCALE_SHIFT) + rate->offset;
}

// A small error is worked off, so that time never runs backwards. A large one means that the clock was set or
// the machine suspended: then the rate stays, and is measured anew from here.
void clock_correct(struct clock_keeper *keeper, struct clock_reading now)
{
	int64_t elapsed = now.monotonic_ns - keeper->first.monotonic_ns,
		period = MIN(4 * elapsed, NS_PER_SECOND);
	int64_t truth = now.monotonic_ns + now.day_offset, shown = time_at(&keeper->rate, now.cycles);
	bool has_jumped = shown <= truth - NS_PER_MS || shown >= truth + NS_PER_MS;
	bool was_set = llabs(now.day_offset - keeper->first.day_offset) >= NS_PER_MS;
	if ((has_jumped || was_set) && keeper->is_settled) {
		keeper->first = now;
		period = NS_PER_MS;
	} else {
		double ns_per_cycle = (double)elapsed / (double)(now.cycles - keeper->first.cycles);
		if (!has_jumped)
			ns_per_cycle *=
				1 + (double)(truth - shown) / (double)MAX(2 * period, 100 * NS_PER_MS);
		keeper->rate.scale = (uint64_t)(ns_per_cycle * (double)(UINT64_C(1) << SCALE_SHIFT));
	}
	keeper->is_settled = !has_jumped;
	keeper->rate.offset = 0;
	keeper->rate.offset = (has_jumped ? truth : shown) - time_at(&keeper->rate, now.cycles);
	keeper->next_ns = now.monotonic_ns + period;
}

void clock_keep(struct clock_keeper *keeper, struct shared_clock *clock)
{
	while (monotonic_ns() - keeper->first.monotonic_ns < NS_PER_MS / 2)
		continue;
	if (monotonic_ns() < keeper->next_ns)
		return;
	struct clock_reading now = read_clocks();
	clock_correct(keeper, now);
	keeper->current = !keeper->current;
	clock->rates[keeper->current] = keeper->rate;
	clock->monotonic_offset = -now.day_offset;
	__atomic_store_n(&clock->current, keeper->current * sizeof(struct clock_rate), __ATOMIC_RELEASE);
}
