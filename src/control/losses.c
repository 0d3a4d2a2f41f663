// What a run did not see. Each kind is counted, and told to the user and to the trace.
#include "control/job.h"

// Each follows a count.
static const char *const meanings[LOSS_KINDS] = {
	[LOSS_LOCK] = "hits were skipped, as another thread held the script's globals for too long",
	[LOSS_OUTPUT] = "pieces of output were lost, as they were not taken in time; write to a file with -o",
	[LOSS_NO_ENTRY] = "returns were skipped, as their entry had not been seen",
	[LOSS_CALL_RECORDS] =
		"calls lost their return probes, as those in flight took over 128 MB; probe fewer "
		"returns, or use fewer @entry values",
	[LOSS_RETURN_STUBS] =
		"calls lost their return probes, as they came from over 65536 different places; "
		"probe fewer returns",
	[LOSS_SAMPLE] = "samples were lost, as their thread was unprobed",
	[LOSS_STACKS] = "backtraces are empty, as there were too many different ones; lower MAXBACKTRACE",
	[LOSS_UNWINDER] = "calls that end in a jump lost their return probes, as the program has "
			  "loaded libunwind.so.8",
	[LOSS_WATCH] = "hits of watches were lost, as their thread had a SIGTRAP pending, was "
		       "unprobed or was ending",
	[LOSS_OPEN_PAGE] = "times other threads could pass a watch unseen, as --slow-watch has no "
			   "protection keys here",
	[LOSS_CLOCK] = "readings of the clock may be some milliseconds early, as the program's "
		       "seccomp filter forbids clock_gettime",
	[LOSS_THREAD] = "times a thread went unprobed, with any that it then started: for lack of memory, "
			"because of its seccomp filter or signals, or as there were over vm.max_map_count / "
			"8 in its process or 16384 in all",
	[LOSS_PROCESS] = "times a process or a library went unprobed, for lack of memory or "
			 "descriptors, or because of a seccomp filter or a pending signal",
};

void losses_each(struct job *job, loss_sink *sink)
{
	// A recording runs no handlers, and a return without its entry loses no call.
	for (int loss = job->options->record ? LOSS_CALL_RECORDS : 0; loss < LOSS_KINDS; loss++) {
		uint64_t count = __atomic_load_n(&job->memory.shared->losses[loss], __ATOMIC_RELAXED);
		if (count)
			sink(job, meanings[loss], count);
	}
}

static void warn_of(struct job *job, const char *meaning, uint64_t count)
{
	notice(job->options->warn, "warning: %lu %s", count, meaning);
}

void losses_report(struct job *job)
{
	losses_each(job, warn_of);
	if (clock_is_discredited(job->options->clock))
		notice(job->options->warn, "warning: times may be wrong, as the kernel has stopped trusting "
					   "the cycle counter meanwhile; run again");
}
