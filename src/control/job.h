// The state of one run. The main thread follows processes; the script's thread prints and runs timers, so
// that slow output never holds up a dlopen or a fork.
#pragma once

#include <pthread.h>

#include "control/inject/injection.h"
#include "control/inject/loaded.h"
#include "control/perf_events.h"
#include "control/profiler.h"
#include "control/record.h"
#include "control/results/metrics.h"
#include "control/run.h"
#include "process/launch.h"
#include "script/host/host.h"

// A process that has an agent.
struct follower {
	uint32_t number;
	struct link link;
	int pidfd; // only where there is no memory to tell that it lives
	bool is_in_namespace;
	uint64_t script;
	const struct module_file *program;
	int removal_tries;
	struct perf_events events;
	pid_t exec_tid; // the thread that last began an exec, or 0
};

// A thread that is traced until its exec succeeds or fails.
struct pending_exec {
	pid_t tid;
	struct seccomp_filters *filters; // or NULL
	struct former_program former;
};

struct job {
	const struct run_options *options;
	const struct script *script;
	struct selection selection;
	struct site_table sites;
	struct subjects subjects;
	struct run_memory memory;
	struct script_host *host;
	FILE *output;
	FILE *json_output;       // where the script prints, on the way to `output`; or NULL
	struct metrics *metrics; // or NULL
	unsigned output_switches;
	struct commands *commands; // NULL unless the script calls system()

	VECTOR(struct follower *) followers;
	VECTOR(struct follower) departed; // parents of children that are not yet heard
	VECTOR(struct pending_exec) execs;
	uint32_t last_process_number;
	size_t unfollowed;  // programs that ran unprobed
	uint64_t slot_hits; // by the kernel's count, in the processes whose events are closed

	struct launch launch; // a pid of 0 if there is none
	bool launch_has_ended;
	int launch_status;

	struct recording *recording; // or NULL
	struct profiler *profiler;   // or NULL
	bool wants_dump;
	int64_t next_progress_ns;

	pthread_t script_thread;
	bool *is_off;   // by point, as known at the start
	bool is_ending; // private, unlike the state in shared memory
	bool has_failed;
	bool attach_has_failed;
};

static inline bool job_is_active(const struct job *job)
{
	return !__atomic_load_n(&job->is_ending, __ATOMIC_ACQUIRE) &&
	       __atomic_load_n(&job->memory.shared->state, __ATOMIC_ACQUIRE) == RUN_ACTIVE;
}

// Safe in a signal handler.
void job_end(struct job *job);
// Only the first failure is reported.
void job_fail(struct job *job, const struct error *err);

// conduct.c

// `path` is the program to launch, or `loaded` what the process has. Returns the status to exit with.
int conduct(struct job *job, const char *path, const struct loaded_modules *loaded);

// script_thread.c

void script_begin(struct job *job);
// Prints and runs timers until the run ends, and then runs the end probes.
void *script_thread(void *user); // takes the job

// followers.c

struct follower *follower_numbered(const struct job *job, uint32_t number);
struct follower *follower_with_pid(const struct job *job, pid_t pid);
struct follower *follower_add(struct job *job, struct follower follower);
void follower_drop(struct job *job, struct follower *follower);
// Drops those that have ended.
void followers_sweep(struct job *job);
// Tries to take the probes out of each, and drops it unless it is worth trying again.
void followers_remove(struct job *job);
// The real id of a process of this run that knows itself by `inner_pid`, or 0.
pid_t find_process(const struct job *job, const struct follower *relative, pid_t inner_pid);
pid_t find_thread(pid_t pid, pid_t inner_tid);
// Makes a stopped process a follower.
bool follow(struct job *job, struct stopped_process *stopped, bool is_fresh, const struct pending_exec *exec,
	    struct error *err);

// children.c

void exec_watch(struct job *job, pid_t tid, const char *location, const char *name,
		struct seccomp_filters *filters, const struct module_file *former);
bool exec_is_watched(const struct job *job, pid_t tid);
void exec_forget(struct job *job, pid_t tid);
void exec_unfollowed(struct job *job, pid_t pid, const char *name, const char *why);
// Deals with every child or traced thread that has news. Returns whether there are any left.
bool children_poll(struct job *job);

// requests.c

void requests_serve(struct job *job);

// triggers.c

// Before any other site is added.
void triggers_number_sites(struct job *job);
// A failure ends the run.
void triggers_start(struct job *job, struct perf_events *events, const struct stopped_process *stopped);
// For a forked child that waits for its number.
void triggers_start_in_child(struct job *job, struct follower *child);
int64_t triggers_serve(struct job *job, struct follower *follower, const struct agent_request *request);
// Once every follower is gone: counts the lost hits, and warns of watches that were never set.
void triggers_finish(struct job *job);

// recorder.c

// Each of these does nothing in a run that writes no trace. Those on processes, and the last, also serve a
// profile.
bool recorder_start(struct job *job, struct error *err);
void recorder_add_process(struct job *job, uint32_t number, pid_t pid);
// Before it is dropped, where the end is known.
void recorder_end_process(struct job *job, uint32_t number, enum trace_process_end end, int status);
void recorder_drop_process(struct job *job, uint32_t number);
// Shows progress, and writes what the flight recorder holds if that was asked for.
void recorder_tick(struct job *job);
void recorder_finish(struct job *job);

// losses.c

// The meaning follows the count: "3 hits were skipped, ...".
typedef void loss_sink(struct job *job, const char *meaning, uint64_t count);

void losses_each(struct job *job, loss_sink *sink);
void losses_report(struct job *job);
