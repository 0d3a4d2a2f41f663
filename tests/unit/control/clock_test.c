#include "control/clock.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/clock.h"

// A machine whose counter and clocks the test moves.
struct machine {
	struct clock_keeper keeper;
	struct clock_reading now;
	uint64_t cycles_per_ms;
};

static struct machine machine_start(void)
{
	struct clock_reading first = { UINT64_C(1) << 45, 1000 * NS_PER_SECOND, 1700000000 * NS_PER_SECOND };
	return (struct machine){ { .first = first }, first, 3000000 };
}

// Returns the greatest error of the shared clock meanwhile, in nanoseconds.
static int64_t run_for(struct machine *machine, int milliseconds)
{
	int64_t worst = 0;
	for (int i = 0; i < milliseconds; i++) {
		machine->now.cycles += machine->cycles_per_ms;
		machine->now.monotonic_ns += NS_PER_MS;
		if (machine->now.monotonic_ns >= machine->keeper.next_ns)
			clock_correct(&machine->keeper, machine->now);
		const struct clock_rate *rate = &machine->keeper.rate;
		int64_t shown =
			(int64_t)((unsigned __int128)machine->now.cycles * rate->scale >> 32) + rate->offset;
		int64_t error = llabs(shown - machine->now.monotonic_ns - machine->now.day_offset);
		worst = error > worst ? error : worst;
	}
	return worst;
}

static void the_clock_recovers_from_what_happens_to_machines(void **state)
{
	static const struct {
		const char *name;
		int64_t cycles, day_ns;
		uint64_t cycles_per_ms;
	} events[] = {
		{ "nothing", 0, 0, 3000000 },
		{ "the date is set back", 0, -3600 * NS_PER_SECOND, 3000000 },
		{ "a suspension that the counter runs through", 180000000000, 60 * NS_PER_SECOND, 3000000 },
		{ "a suspension that resets the counter", -(INT64_C(1) << 45), 60 * NS_PER_SECOND, 3000000 },
		{ "a move to a slower host", 0, 0, 2000000 },
	};
	(void)state;
	for (size_t i = 0; i < sizeof(events) / sizeof(*events); i++) {
		struct machine machine = machine_start();
		assert_in_range(run_for(&machine, 5000), 0, 100);
		machine.now.cycles += (uint64_t)events[i].cycles;
		machine.now.day_offset += events[i].day_ns;
		machine.cycles_per_ms = events[i].cycles_per_ms;
		run_for(&machine, 4000);
		int64_t error = run_for(&machine, 5000);
		if (error > 10000)
			fail_msg("%s: off by %ld ns", events[i].name, error);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		the_clock_recovers_from_what_happens_to_machines) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
