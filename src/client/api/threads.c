// The registers of the program's threads, and stopping them.
#include <string.h>

#include "client/api/services.h"
#include "client/cache/store/inserted.h"
#include "client/host/sites.h"
#include "client/host/world.h"
#include "client/instrument/counters.h"
#include "dr_proc.h"

#define INTEGER_REGISTERS(X) \
	X(rdi) X(rsi) X(rbp) X(rbx) X(rdx) X(rcx) X(rax) X(r8) X(r9) X(r10) X(r11) X(r12) X(r13) X(r14) X(r15)
#define COPY(name) to->name = from->name;

// The thread whose dr_suspend_all_other_threads() holds the others.
static struct host_thread *suspender;

static void check_request(const dr_mcontext_t *context, const char *caller)
{
	if (!context || context->size != sizeof(*context))
		host_misuse("%s: set the context's size to sizeof(dr_mcontext_t)", caller);
	if (!context->flags || (context->flags & ~DR_MC_ALL))
		host_misuse("%s: set the context's flags to DR_MC_ALL, or to some of its parts", caller);
}

// All but `pc`.
static void copy_context(dr_mcontext_t *to, const dr_mcontext_t *from, dr_mcontext_flags_t flags)
{
	if (flags & DR_MC_INTEGER) {
		INTEGER_REGISTERS(COPY)
	}
	if (flags & DR_MC_CONTROL) {
		COPY(xsp) COPY(xflags)
	}
	if (flags & DR_MC_MULTIMEDIA && to != from) {
		memcpy(to->simd, from->simd, sizeof(to->simd));
		memcpy(to->opmask, from->opmask, sizeof(to->opmask));
	}
}

static bool get_suspended(const struct tracee *tracee, dr_mcontext_t *to)
{
	const struct user_regs_struct *from = &tracee->state.raw;
	if (to->flags & DR_MC_INTEGER) {
		INTEGER_REGISTERS(COPY)
	}
	if (to->flags & DR_MC_CONTROL) {
		to->xsp = from->rsp;
		to->xflags = from->eflags;
		to->pc = (app_pc)(cache_program_address(from->rip) ?: from->rip);
	}
	return !(to->flags & DR_MC_MULTIMEDIA) || suspended_move_vectors(tracee, to, false);
}

static bool set_suspended(struct tracee *tracee, dr_mcontext_t *from)
{
	struct user_regs_struct *to = &tracee->state.raw;
	if (from->flags & DR_MC_MULTIMEDIA && !suspended_move_vectors(tracee, from, true))
		return false;
	if (from->flags & DR_MC_INTEGER) {
		INTEGER_REGISTERS(COPY)
	}
	if (from->flags & DR_MC_CONTROL) {
		to->rsp = from->xsp;
		to->eflags = from->xflags;
	}
	return tracee->is_changed = true;
}

bool dr_get_mcontext(void *drcontext, dr_mcontext_t *context)
{
	struct host_thread *thread = named_thread(drcontext, __func__);
	check_request(context, __func__);
	if (api_of(thread)->suspended && suspender == calling_thread())
		return get_suspended(api_of(thread)->suspended, context);
	const dr_mcontext_t *program = thread->context;
	if (!program || thread != calling_thread())
		return false;
	copy_context(context, program, context->flags & (program->flags | DR_MC_INTEGER | DR_MC_CONTROL));
	if (context->flags & DR_MC_CONTROL)
		context->pc = (app_pc)cache_program_address((uint64_t)program->pc) ?: program->pc;
	if (context->flags & ~program->flags & DR_MC_MULTIMEDIA)
		sites_get_vectors(context);
	return true;
}

bool dr_set_mcontext(void *drcontext, dr_mcontext_t *context)
{
	struct host_thread *thread = named_thread(drcontext, __func__);
	check_request(context, __func__);
	if (api_of(thread)->suspended && suspender == calling_thread())
		return set_suspended(api_of(thread)->suspended, context);
	dr_mcontext_t *program = thread->context;
	if (!program || thread != calling_thread())
		return false;
	copy_context(program, context, context->flags & (program->flags | DR_MC_INTEGER | DR_MC_CONTROL));
	if (context->flags & ~program->flags & DR_MC_MULTIMEDIA)
		sites_set_vectors(context);
	return true;
}

bool dr_mcontext_xmm_fields_valid(void)
{
	return true;
}

bool dr_mcontext_zmm_fields_valid(void)
{
	return proc_avx512_enabled();
}

bool dr_suspend_all_other_threads_ex(void ***drcontexts, uint *num_suspended, uint *num_unsuspended,
				     dr_suspend_flags_t flags)
{
	require(drcontexts && num_suspended, "a result is NULL");
	require(!(flags & ~DR_SUSPEND_NATIVE), "unknown flags");
	struct host_thread *self = named_thread(calling_thread(), __func__);
	require(suspender != self, "this thread has already suspended the others");
	struct error err;
	struct stopped_process *others = world_suspend(&err);
	if (!others) {
		host_tell(SEVERITY_WARNING, "%s: %s", __func__, err.message);
		return false;
	}
	suspender = self;
	*drcontexts = dr_global_alloc((others->threads.count + 1) * sizeof(void *));
	*num_suspended = 0;
	vector_each(tracee, &others->threads) {
		struct host_thread *thread = tracee->is_gone ? NULL : world_thread_of(tracee);
		if (!thread || thread->is_ours || thread == self)
			continue;
		api_of(thread)->suspended = tracee;
		(*drcontexts)[(*num_suspended)++] = thread;
	}
	if (num_unsuspended)
		*num_unsuspended = 0;
	return true;
}

bool dr_suspend_all_other_threads(void ***drcontexts, uint *num_suspended, uint *num_unsuspended)
{
	return dr_suspend_all_other_threads_ex(drcontexts, num_suspended, num_unsuspended, 0);
}

bool dr_resume_all_other_threads(void **drcontexts, uint num_suspended)
{
	require(drcontexts && suspender && suspender == calling_thread(),
		"this thread has not suspended the others");
	for (uint i = 0; i < num_suspended; i++)
		api_of(drcontexts[i])->suspended = NULL;
	dr_global_free(drcontexts, 0);
	suspender = NULL;
	world_resume();
	return true;
}
