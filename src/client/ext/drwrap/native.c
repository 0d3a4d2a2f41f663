// A native replacement is called as a callback is, with the arguments that the program passed.
#include <string.h>

#include "client/ext/drwrap/functions.h"
#include "client/host/core/host.h"
#include "client/host/recovery.h"
#include "client/instrument/slots.h"

// The layout is native_call.S's too.
struct native_call {
	uint64_t integers[6], vector_count; // the first two and `vectors` also take the results
	uint64_t function;
	dr_xmm_t vectors[8];
	uint64_t stack[32];
};

void native_call(struct native_call *call);

enum outcome replacement_call(struct action *action, dr_mcontext_t *context, void *pouch)
{
	(void)pouch;
	const struct replacement *replacement = (const struct replacement *)action;
	// A replaced call has yet to push its return address.
	uint64_t *top = (uint64_t *)context->xsp, *arguments = replacement->resume_pc ? top : top + 1;
	struct native_call call = {
		.integers = { context->xdi, context->xsi, context->xdx, context->xcx, context->r8,
			      context->r9 },
		.vector_count = context->xax,
		.function = replacement->target,
	};
	for (size_t i = 0; i < COUNT(call.vectors); i++)
		memcpy(&call.vectors[i], &context->simd[i], sizeof(dr_xmm_t));
	host_safe_copy(call.stack, arguments, sizeof(call.stack));
	uint64_t *spill = slots_of(thread_self())->spill;
	spill[DRWRAP_REPLACE_NATIVE_DATA_SLOT] = (uint64_t)replacement->user_data;
	spill[DRWRAP_REPLACE_NATIVE_SP_SLOT] = (uint64_t)(arguments - 1);

	native_call(&call);

	context->xax = call.integers[0];
	context->xdx = call.integers[1];
	for (size_t i = 0; i < 2; i++)
		memcpy(&context->simd[i], &call.vectors[i], sizeof(dr_xmm_t));
	context->pc = (app_pc)(replacement->resume_pc ?: *top);
	context->xsp = (reg_t)arguments + replacement->stack_adjust;
	return OUTCOME_REDIRECT;
}

DR_API void drwrap_replace_native_fini(void *drcontext)
{
	(void)drcontext;
}
