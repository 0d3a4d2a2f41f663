// A host's last steps in a process that goes on without it.
#include "base/clock.h"
#include "client/api/services.h"
#include "client/boot/raw.h"
#include "client/host/beacon.h"
#include "client/host/core/descriptors.h"
#include "client/host/core/log.h"
#include "client/host/libc.h"
#include "client/host/nudges.h"
#include "client/host/threads.h"
#include "client/lifecycle/internal.h"

// For a thread that the exit event has told to finish its work.
#define GRACE_NS (200 * NS_PER_MS)

__attribute__((noreturn)) void quitting_place(void);
__asm__(".text\nquitting_place: mov $60, %eax; xor %edi, %edi; syscall; jmp quitting_place"); // exit

static bool has_client_threads(void)
{
	return threads_count(true) > thread_self()->is_ours;
}

static void send_away(struct stopped_process *ours, void *user)
{
	(void)user;
	vector_each(tracee, &ours->threads) {
		state_divert(&tracee->state, (uint64_t)quitting_place, state_sp(&tracee->state));
		tracee->is_changed = true;
	}
}

// Left to run, they would have no recovery from faults, and would be in the way of the next attach.
static void end_client_threads(void)
{
	for (int64_t deadline = monotonic_ns() + GRACE_NS; has_client_threads() && monotonic_ns() < deadline;)
		sleep_ns(NS_PER_MS / 2);
	struct error ignored;
	pid_list ended = { 0 };
	host_lock();
	struct stopped_process *ours = has_client_threads() ? world_begin_for_ours(&ignored) : NULL;
	if (ours) {
		world_do(send_away, NULL);
		// The program may still be running a function that a client has put in place of its own.
		vector_each(tracee, &ours->threads) {
			locks_abandon(threads_find(tracee->tid), false);
			libc_streams_abandon(threads_find(tracee->tid));
			vector_push(&ended, tracee->tid);
		}
		world_end();
	}
	host_unlock();
	vector_each(tid, &ended)
		thread_await_end(*tid);
	vector_free(&ended);
}

void host_leave_process(void)
{
	nudges_stop();
	beacon_leave_former();
	// The threads of a linked host use the program's C library, and may hold its locks.
	if (host.is_private)
		end_client_threads();
	// A start that failed has had no exit events to do this, and a client's thread may have printed
	// since.
	descriptors_release_streams();
	log_close();
	host.agent->give_back(false);
}
