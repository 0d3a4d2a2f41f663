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
enum { GRACE_MS = 200 };

__attribute__((noreturn)) void quitting_place(void);
__asm__(".text\nquitting_place: mov $60, %eax; xor %edi, %edi; syscall; jmp quitting_place"); // exit

static bool has_client_threads(void)
{
	return threads_count(true) > thread_self()->is_ours;
}

// Left to run, they would have no recovery from faults, and would be in the way of the next attach.
static void end_client_threads(void)
{
	for (int naps = 0; naps < GRACE_MS && has_client_threads(); naps++)
		sleep_ns(NS_PER_MS);
	struct error ignored;
	pid_list ended = { 0 };
	host_lock();
	struct stopped_process *ours = has_client_threads() ? world_begin_for_ours(&ignored) : NULL;
	if (ours) {
		world_banish(quitting_place);
		libc_streams_reset_locks();
		// The program may still be running a function that a client has put in place of its own.
		vector_each(tracee, &ours->threads) {
			locks_abandon(threads_find(tracee->tid), false);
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
	// A thread that was ended may have borrowed them.
	host.agent->give_back_faults();
}
