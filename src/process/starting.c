#include "process/starting.h"

#include "process/procfs.h"

#define TICK_NS (10 * NS_PER_MS) // of the times in /proc

// An exec sets the code's start last. A zombie or a kernel thread has no memory at all.
static bool is_in_exec(const struct process_stat *stat)
{
	return !stat->fields[STAT_CODE_START] && stat->fields[STAT_MAPPED_BYTES];
}

bool process_lives(pid_t pid)
{
	enum { KERNEL_THREAD = 0x200000 };
	struct process_stat stat;
	return proc_stat(pid, &stat) && !(stat.fields[STAT_FLAGS] & KERNEL_THREAD) &&
	       (stat.state != 'Z' || stat.fields[STAT_THREADS] != 1);
}

bool process_is_in_exec(pid_t pid)
{
	struct process_stat stat;
	return proc_stat(pid, &stat) && is_in_exec(&stat);
}

static bool has_computed(const struct process_stat *stat)
{
	return (stat->fields[STAT_USER_TICKS] + stat->fields[STAT_SYSTEM_TICKS]) * TICK_NS >= 20 * NS_PER_MS;
}

// Shells, wrappers such as env and the loader all get on with it: they neither sleep nor compute for long.
static bool is_starting(const struct process_stat *stat)
{
	return (stat->state == 'R' || stat->state == 'D') && (is_in_exec(stat) || !has_computed(stat));
}

// Then it may be a script that waits for a command, such as $(dirname "$0"), on its way to an exec.
static bool is_new(const struct process_stat *stat)
{
	int64_t age_ns = clock_ns(CLOCK_BOOTTIME) - (int64_t)stat->fields[STAT_START_TICKS] * TICK_NS;
	return age_ns < START_PATIENCE_NS && !has_computed(stat);
}

static bool is_among(const pid_list *pids, uint64_t wanted)
{
	vector_each(pid, pids)
		if ((uint64_t)*pid == wanted)
			return true;
	return false;
}

// Descendants follow in the order of their ids. Any fork or exec among them changes the sum of their faults.
static bool has_starting_descendant(pid_t ancestor, uint64_t *faults)
{
	pid_list all = { 0 }, family = { 0 };
	bool has_one = false;
	proc_processes(&all);
	vector_push(&family, ancestor);
	vector_each(pid, &all) {
		struct process_stat stat;
		if (has_one || *pid <= ancestor || !proc_stat(*pid, &stat) ||
		    !is_among(&family, stat.fields[STAT_PARENT]))
			continue;
		vector_push(&family, *pid);
		*faults += stat.fields[STAT_FAULTS];
		has_one = is_starting(&stat);
	}
	vector_free(&all);
	vector_free(&family);
	return has_one;
}

void process_await_start(pid_t pid)
{
	struct process_stat stat;
	uint64_t former_faults = 0;
	for (int64_t deadline = monotonic_ns() + START_PATIENCE_NS;
	     monotonic_ns() < deadline && proc_stat(pid, &stat); sleep_ns(NS_PER_MS / 2)) {
		// The family is not read at one moment, so it must be found at rest twice.
		uint64_t faults = stat.fields[STAT_FAULTS];
		if (is_starting(&stat) || (is_new(&stat) && has_starting_descendant(pid, &faults)))
			former_faults = 0;
		else if (!is_new(&stat) || faults == former_faults)
			return;
		else
			former_faults = faults;
	}
}
