// Probe points that recur: timers, which run in the controller, and samples, which run in probed threads.
#include <linux/perf_event.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "script/parse/point_reader.h"

#define SHORTEST_INTERVAL_NS 100000
#define LONGEST_INTERVAL_NS (INT64_C(365) * 24 * 3600 * NS_PER_SECOND)

enum { USUAL_SAMPLE_PERIOD = 1000000 };

static int64_t kernel_tick_ns(void)
{
	struct timespec tick;
	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	return tick.tv_nsec;
}

static int64_t checked_interval(struct reader *reader, const struct component *unit, int64_t ns)
{
	if (ns < SHORTEST_INTERVAL_NS || ns > LONGEST_INTERVAL_NS)
		compile_error(reader->compiler, unit->literal->place,
			      "a %s's interval is from 100 microseconds to a year",
			      reader->point->kind == POINT_SAMPLE ? "sample" : "timer");
	return ns;
}

static int64_t interval_of_rate(struct reader *reader, const struct component *rate)
{
	int64_t hz = number_of(reader, rate);
	return checked_interval(reader, rate, hz > 0 ? NS_PER_SECOND / hz : 0);
}

static void read_profile(struct reader *reader)
{
	struct sample_source *source = &reader->point->sample;
	reader->point->kind = POINT_SAMPLE;
	*source = (struct sample_source){ PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK,
					  (uint64_t)kernel_tick_ns(), false };
	if (reader->at == reader->end || take_word(reader, "tick"))
		return;
	take_word(reader, "freq");
	const struct component *rate = take(reader, "hz");
	if (!rate)
		refuse_component(reader, "tick freq hz", "timer.profile.freq.hz(N)");
	source->period = (uint64_t)interval_of_rate(reader, rate);
}

void read_timer(struct reader *reader)
{
	const struct {
		const char *word;
		int64_t ns;
	} units[] = { { "s", NS_PER_SECOND },
		      { "sec", NS_PER_SECOND },
		      { "ms", NS_PER_MS },
		      { "msec", NS_PER_MS },
		      { "us", 1000 },
		      { "usec", 1000 },
		      { "ns", 1 },
		      { "nsec", 1 },
		      { "jiffies", kernel_tick_ns() } };
	if (take_word(reader, "profile")) {
		read_profile(reader);
		return;
	}
	reader->point->kind = POINT_TIMER;
	const struct component *unit = take(reader, "hz");
	if (unit) {
		reader->point->interval_ns = interval_of_rate(reader, unit);
		return;
	}
	for (size_t i = 0; i < COUNT(units); i++) {
		if ((unit = take(reader, units[i].word))) {
			int64_t ns;
			bool overflows = __builtin_mul_overflow(number_of(reader, unit), units[i].ns, &ns);
			reader->point->interval_ns = checked_interval(reader, unit, overflows ? 0 : ns);
			return;
		}
	}
	refuse_component(reader, "s sec ms msec us usec ns nsec hz jiffies profile",
			 "timer.s(N) or timer.ms(N)");
}

// The names are in the order of the kernel's numbers.
static uint64_t read_counter(struct reader *reader, const char *names, const char *example)
{
	char *rest = pool_format(reader->compiler, "%s", names);
	for (uint64_t number = 0; rest; number++)
		if (take_word(reader, strsep(&rest, " ")))
			return number;
	refuse_component(reader, names, example);
}

static void read_event(struct reader *reader, struct sample_source *source)
{
	if (take_word(reader, "sw")) {
		source->type = PERF_TYPE_SOFTWARE;
		source->config =
			read_counter(reader,
				     "cpu_clock task_clock page_faults context_switches cpu_migrations "
				     "page_faults_min page_faults_maj alignment_faults emulation_faults",
				     "perf.sw.task_clock or perf.sw.page_faults");
		if (source->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
		    source->config == PERF_COUNT_SW_CPU_MIGRATIONS)
			compile_error(
				reader->compiler, reader->at[-1].place,
				"'%s' happen in the kernel, and Stylet samples only a program's own code",
				reader->at[-1].word);
	} else if (take_word(reader, "hw")) {
		source->type = PERF_TYPE_HARDWARE;
		source->config = read_counter(reader,
					      "cpu_cycles instructions cache_references cache_misses "
					      "branch_instructions branch_misses bus_cycles "
					      "stalled_cycles_frontend stalled_cycles_backend ref_cpu_cycles",
					      "perf.hw.cpu_cycles or perf.hw.cache_misses");
	} else {
		refuse_component(reader, "sw hw", "perf.sw.COUNTER or perf.hw.COUNTER");
	}
}

void read_perf(struct reader *reader)
{
	struct sample_source *source = &reader->point->sample;
	reader->point->kind = POINT_SAMPLE;
	read_event(reader, source);
	bool is_clock = source->type == PERF_TYPE_SOFTWARE && source->config <= PERF_COUNT_SW_TASK_CLOCK;
	source->period = USUAL_SAMPLE_PERIOD;
	const struct component *given = take(reader, "sample");
	if (given) {
		int64_t period = number_of(reader, given);
		if (period < 1)
			compile_error(reader->compiler, given->literal->place,
				      "a sample takes at least 1 event");
		source->period = (uint64_t)(is_clock ? checked_interval(reader, given, period) : period);
	} else if ((given = take(reader, "hz"))) {
		source->period = (uint64_t)interval_of_rate(reader, given);
		source->is_frequency = !is_clock;
		if (source->is_frequency)
			source->period = (uint64_t)number_of(reader, given);
	}
	if (is_next(reader, "process") || is_next(reader, "counter"))
		compile_error(reader->compiler, reader->at->place,
			      "'.%s' is not supported after a perf event; samples are taken in every process "
			      "that Stylet follows",
			      reader->at->word);
}
