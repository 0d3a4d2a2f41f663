// Built with general registers alone.
#include "client/instrument/handlers.h"

#include <signal.h>

#include "client/cache/store/inserted.h"
#include "client/host/core/host.h"
#include "client/host/recovery.h"
#include "client/instrument/slots.h"
#include "dr_api.h"

static bool has_handler, has_said_no;

// Only a program that was launched is known to have begun with none.
bool handlers_see_faults(void)
{
	if (!host.is_private || host.was_attached)
		return true;
	if (!has_said_no)
		__atomic_store_n(&has_said_no, true, __ATOMIC_SEQ_CST);
	return __atomic_load_n(&has_handler, __ATOMIC_SEQ_CST);
}

static void flush_all(void *user)
{
	(void)user;
	cache_unlink_all();
}

void handlers_note_action(int signal, const void *action)
{
	struct {
		uint64_t handler, flags;
	} head; // of the kernel's structure
	bool is_fault = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
			signal == SIGTRAP;
	if (has_handler || !is_fault || !action ||
	    host_safe_copy(&head, action, sizeof(head)) != sizeof(head) || !(head.flags & SA_SIGINFO))
		return;
	__atomic_store_n(&has_handler, true, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&has_said_no, __ATOMIC_SEQ_CST))
		thread_call_freely(flush_all, NULL);
}
