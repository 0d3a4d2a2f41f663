#include "client/host/exits.h"

#include <pthread.h>

#include "arch/x86_64/convention.h"
#include "client/boot/raw.h"
#include "client/host/core/lock.h"
#include "client/host/core/machine.h"
#include "client/host/engine.h"
#include "client/host/upcalls.h"
#include "protocol/hosted.h"

void host_exit_process(int status)
{
	host.upcalls->process_ending();
	for (;;)
		RAW(exit_group, status);
}

// musl's joins, and its list of threads, learn of an end from pthread_exit() and not from the kernel. Returns
// the address of that function, or 0 for any other C library.
static uint64_t find_musl_exit(void)
{
	uint64_t address = 0;
	host_lock();
	for (size_t i = 0; i < modules_count() && !address; i++) {
		struct loaded_module *module = modules_at(i);
		if (module->is_private || !module->file)
			continue;
		// Only musl's loader is the C library too, and only musl has that lock.
		const struct function *linked = module->is_program && module_find(module->file, "__tl_lock")
							? module_find(module->file, "__pthread_exit")
							: NULL;
		address = linked              ? module->bias + linked->address
			  : module->is_loader ? modules_export(module, "pthread_exit")
					      : 0;
	}
	host_unlock();
	return address;
}

// Abandons the hit, and calls a function of the program's that never returns, with NULL.
static __attribute__((noreturn)) void leave_for(dr_mcontext_t *context, uint64_t function)
{
	context->pc = (app_pc)function;
	context->xsp = ((context->xsp - RED_ZONE_BYTES) & -16) - sizeof(uint64_t);
	context->xdi = 0;
	context->xflags = PLAIN_FLAGS;
	thread_abandon_callback();
	host.engine->enter(context);
}

void host_exit_thread(int status)
{
	struct host_thread *thread = thread_self();
	thread->recovery = NULL;
	thread->hits += thread->hits & 1;
	// The program's clean-up may come to the same probe, and then gets no further.
	uint64_t musl_exit =
		thread->context && !thread->is_killed && !thread->is_sharer ? find_musl_exit() : 0;
	thread->is_killed = true;
	if (musl_exit)
		leave_for(thread->context, musl_exit);
	if (!thread->is_ours)
		host.agent->exit_thread(status);
	pthread_exit(NULL);
}
