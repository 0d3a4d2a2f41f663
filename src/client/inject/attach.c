// Attaching and detaching are done by a new thread in the process, so that none of the program's is kept from
// its system call. That thread replies through memory.
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "client/inject/beacon.h"
#include "client/inject/minder.h"
#include "client/inject/parcel.h"
#include "process/access.h"
#include "process/borrowed.h"
#include "process/machine.h"
#include "process/mappings.h"
#include "process/starting.h"
#include "process/stopping.h"

enum { ERRAND_BYTES = 64 << 10 }; // the reply, and above it the thread's first stack
enum { POLL_NS = 200000 };

struct errand {
	pid_t pid;
	int memory;
	const struct host_order *order; // NULL to detach
	struct beacon beacon;
	uint64_t reply;
	pid_t minded; // the new thread, or 0
};

static int64_t map_in(struct borrowed_thread *thread, size_t size, int protection, struct error *err)
{
	return borrowed_syscall(
		thread, "map memory", SYS_mmap,
		(uint64_t[6]){ 0, size, (uint64_t)protection, MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX }, err);
}

// The child of a borrowed thread's clone runs the resume code, which takes it to `pc`.
static bool start_thread(const struct errand *errand, struct borrowed_thread *thread, uint64_t resume,
			 uint64_t pc, uint64_t argument, struct error *err)
{
	const uint64_t flags =
		CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM;
	struct resume_frame frame = { .signal_mask = UINT64_MAX, .rdi = argument, .rip = pc };
	// As after a call, once the resume code has returned.
	uint64_t sp = errand->reply + ERRAND_BYTES - sizeof(uint64_t) - RED_ZONE_BYTES - sizeof(frame);
	struct borrowed_thread parent = *thread;
	parent.resume_code = resume;
	if (!memory_write(errand->memory, sp, &frame, sizeof(frame)))
		return fail_os(err, "cannot write to process %d", errand->pid);
	return borrowed_syscall(&parent, "start a thread", SYS_clone, (uint64_t[6]){ flags, sp }, err) > 0;
}

static bool start_boot(const struct errand *errand, struct borrowed_thread *thread, struct error *err)
{
	size_t size = parcel_size(errand->order);
	scoped_memory void *parcel = allocate(1, size);
	parcel_fill(parcel, errand->order, BOOT_TO_ATTACH, thread->tracee->tid)->reply = errand->reply;
	int64_t room = map_in(thread, size, PROT_READ | PROT_EXEC, err);
	if (room < 0)
		return false;
	if (!memory_write(errand->memory, room, parcel, size))
		return fail_os(err, "cannot write to process %d", errand->pid);
	return start_thread(errand, thread, room + boot_image.resume, room + boot_image.entry,
			    room + boot_image.size, err);
}

static bool send_errand(struct errand *errand, struct error *err)
{
	scoped_stop stopped = { .pid = errand->pid };
	scoped_mappings mappings = { 0 };
	if (!process_stop(&stopped, err) || !proc_mappings(stopped.threads.items[0].tid, &mappings, err))
		return false;
	if (stopped.threads.items[0].is_suspended)
		return fail(err, "process %d is stopped; continue it first", errand->pid);
	// The host would refuse too, but only after it had used up many of the mappings that the program may
	// have.
	if (errand->order && !machine_check_threads(stopped.threads.count, err))
		return false;
	struct borrowed_thread thread = { .tracee = &stopped.threads.items[0],
					  .pid = errand->pid,
					  .memory = errand->memory,
					  .resume_code = errand->beacon.resume };
	int64_t reply = borrowed_begin(&thread, &mappings, err)
				? map_in(&thread, ERRAND_BYTES, PROT_READ | PROT_WRITE, err)
				: -1;
	errand->reply = (uint64_t)reply;
	bool ok = reply > 0 && (errand->order ? start_boot(errand, &thread, err)
					      : start_thread(errand, &thread, errand->beacon.resume,
							     errand->beacon.detach, errand->reply, err));
	borrowed_end(&thread);
	errand->minded = ok && errand->order ? minder_begin(&stopped) : 0;
	return ok;
}

// A thread that ends while traced stays until it is reaped.
static void await_end_of_minded(const struct errand *errand)
{
	for (int64_t deadline = monotonic_ns() + TRACEE_PATIENCE_NS;
	     errand->minded && minder_poll(errand->minded, errand->memory, errand->reply) &&
	     monotonic_ns() < deadline;)
		sleep_ns(POLL_NS / 4);
}

static bool await_reply(struct errand *errand, struct error *err)
{
	struct boot_reply reply;
	for (int64_t nap = POLL_NS;; nap += nap < 20 * NS_PER_MS ? nap / 16 : 0) {
		if (!memory_read(errand->memory, errand->reply, &reply, sizeof(reply)))
			return fail(err, "process %d has ended or made an exec meanwhile", errand->pid);
		if (reply.state == REPLY_DONE)
			return true;
		if (reply.state == REPLY_FAILED)
			return fail(err, "%.*s", (int)sizeof(reply.message) - 1, reply.message);
		if (errand->minded && !minder_poll(errand->minded, errand->memory, errand->reply))
			errand->minded = 0;
		sleep_ns(nap);
	}
}

static bool run_errand(struct errand *errand, struct error *err)
{
	sigset_t child, before;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, &before);
	bool sent = send_errand(errand, err);
	sigprocmask(SIG_SETMASK, &before, NULL);
	if (!sent)
		return false;
	memory_write(errand->memory, errand->reply + offsetof(struct boot_reply, is_released), &sent,
		     sizeof(sent));
	bool ok = await_reply(errand, err);
	await_end_of_minded(errand);
	return ok;
}

bool host_attach(pid_t pid, const struct host_order *order, struct error *err)
{
	struct host_facts facts;
	if (!machine_check(err) || !machine_check_clients(err))
		return false;
	if (pid == getpid())
		return fail(err, "a process cannot attach to itself; see dr_app_setup()");
	process_await_start(pid);
	scoped_fd memory = process_open_memory(pid, err);
	if (memory < 0 || !process_check_attachable(pid, false, err))
		return false;
	if (host_describe(pid, &facts))
		return fail(err,
			    "process %d already runs clients; detach them first, with `stylet detach %d`",
			    pid, pid);
	return run_errand(&(struct errand){ .pid = pid, .memory = memory, .order = order }, err) ||
	       fail_within(err, "cannot attach to process %d", pid);
}

bool host_detach(pid_t pid, struct error *err)
{
	scoped_fd memory = process_open_memory(pid, err);
	scoped_mappings mappings = { 0 };
	struct errand errand = { .pid = pid, .memory = memory };
	if (memory < 0 || !proc_mappings(live_thread(pid), &mappings, err))
		return false;
	vector_each(mapping, &mappings)
		if (strncmp(mapping->path, "/memfd:" BEACON_NAME, strlen("/memfd:" BEACON_NAME)) == 0)
			memory_read(memory, mapping->end, &errand.beacon, sizeof(errand.beacon));
	if (!errand.beacon.resume)
		return fail(err, "process %d runs no client; `stylet ps` lists those that do", pid);
	if (!errand.beacon.detach)
		return fail(err,
			    "process %d has started its clients itself, and only dr_app_stop() ends them",
			    pid);
	// The host's own helper traces the threads for moments.
	int64_t deadline = monotonic_ns() + NS_PER_SECOND / 2;
	while (!process_check_attachable(pid, false, err) || !run_errand(&errand, err)) {
		if (errand.reply || monotonic_ns() > deadline)
			return fail_within(err, "cannot detach from process %d", pid);
		sleep_ns(NS_PER_MS);
	}
	return true;
}
