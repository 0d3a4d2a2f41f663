// What the events around a system call can do with it.
#include "client/api/services.h"
#include "client/cache/store/state.h"
#include "client/host/core/machine.h"
#include "dr_cache_events.h"

static dr_mcontext_t *context_of(void *drcontext, const char *caller)
{
	struct host_thread *thread = named_thread(drcontext, caller);
	if (!thread->context || !cache_of(thread)->call.is_in_event)
		host_misuse("%s: it is for the events before and after a system call", caller);
	return thread->context;
}

static reg_t *parameter(void *drcontext, int number, const char *caller)
{
	dr_mcontext_t *context = context_of(drcontext, caller);
	reg_t *registers[] = { &context->rdi, &context->rsi, &context->rdx,
			       &context->r10, &context->r8,  &context->r9 };
	if ((size_t)number >= COUNT(registers))
		host_misuse("%s: there is no parameter %d", caller, number);
	return registers[number];
}

reg_t dr_syscall_get_param(void *drcontext, int param_num)
{
	return *parameter(drcontext, param_num, __func__);
}

void dr_syscall_set_param(void *drcontext, int param_num, reg_t new_value)
{
	*parameter(drcontext, param_num, __func__) = new_value;
}

void dr_syscall_set_sysnum(void *drcontext, int new_num)
{
	context_of(drcontext, __func__)->rax = (reg_t)new_num;
}

reg_t dr_syscall_get_result(void *drcontext)
{
	return context_of(drcontext, __func__)->rax;
}

void dr_syscall_set_result(void *drcontext, reg_t value)
{
	context_of(drcontext, __func__)->rax = value;
}

bool dr_syscall_get_result_ex(void *drcontext, dr_syscall_result_info_t *info)
{
	reg_t result = context_of(drcontext, __func__)->rax;
	if (!info || info->size != sizeof(*info))
		return false;
	info->value = result;
	info->high = 0;
	info->succeeded = !is_errno(result);
	if (info->use_errno)
		info->errno_value = info->succeeded ? 0 : (uint)-result;
	return true;
}

bool dr_syscall_set_result_ex(void *drcontext, dr_syscall_result_info_t *info)
{
	dr_mcontext_t *context = context_of(drcontext, __func__);
	if (!info || info->size != sizeof(*info) || (info->use_errno && info->succeeded))
		return false;
	context->rax = info->use_errno ? -(reg_t)info->errno_value : info->value;
	return true;
}

void dr_syscall_invoke_another(void *drcontext)
{
	context_of(drcontext, __func__);
	struct system_call_state *call = &cache_of(drcontext)->call;
	require(call->is_over, "it is for the event after a system call");
	call->wants_another = true;
}
