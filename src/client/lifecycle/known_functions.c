// The library's functions that a callback may call, and whose code would mislead the analysis.
#include "arch/x86_64/convention.h"
#include "base/memory.h"
#include "client/footprint/footprint.h"
#include "client/host/recovery.h"
#include "client/lifecycle/internal.h"
#include "dr_api.h"
#include "drwrap.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the C library's
void __stack_chk_fail(void);

#define IS(name) .function = (void (*)(void))(name)

static const struct known_function known_functions[] = {
	// The thread never goes on, so only what they need in order to work counts.
	{ IS(host_misuse), .never_returns = true },
	{ IS(host_abort), .never_returns = true },
	{ IS(__stack_chk_fail), NEEDS_LIBC, .never_returns = true },
	{ IS(abort), NEEDS_LIBC, .never_returns = true },
	// These save for themselves what they need.
	{ IS(thread_call_freely), .passes_on = GPR_BIT(RSI) },
	{ IS(host_safe_copy), .passes_on = GPR_BIT(RDI) | GPR_BIT(RSI) },
	{ IS(drwrap_get_retaddr) },
	// These only compare %fs with what it may be.
	{ IS(thread_current) },
	{ IS(thread_identity) },
	// These reach the context without being given its address.
	{ IS(dr_get_mcontext), NEEDS_ALL },
	{ IS(dr_set_mcontext), NEEDS_ALL },
	{ IS(sites_get_vectors), NEEDS_ALL },
	{ IS(sites_set_vectors), NEEDS_ALL },
	{ IS(drwrap_set_arg), NEEDS_CONTEXT },
	{ IS(drwrap_set_retval), NEEDS_CONTEXT },
	{ IS(drwrap_skip_call), NEEDS_CONTEXT },
	{ IS(drwrap_redirect_execution), NEEDS_ALL },
	{ IS(drwrap_get_mcontext), NEEDS_ALL },
	{ IS(drwrap_get_mcontext_ex), NEEDS_ALL },
};

void known_functions_declare(void)
{
	footprint_know(known_functions, COUNT(known_functions));
}
