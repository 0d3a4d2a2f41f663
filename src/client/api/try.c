// DR_TRY_EXCEPT, over the host's recovery from faults.
#include "client/api/services.h"
#include "client/host/core/thread.h"
#include "client/host/fault_signals.h"
#include "client/host/recovery.h"

struct attempt {
	struct recovery recovery;
	uint64_t return_address, rbp, rbx, r12, r13, r14, r15;
	bool has_borrowed;
};

_Static_assert(offsetof(struct attempt, return_address) == 56, "dr_try_start() knows the layout");

// A setjmp() for the host's __builtin_longjmp(), which loads %rbp, a place and %rsp from the first three
// words.
__asm__(".text\n"
	".globl dr_try_start\n"
	".type dr_try_start, @function\n"
	"dr_try_start:\n"
	"	mov %rdi, (%rdi)\n"
	"	lea 1f(%rip), %rax; mov %rax, 8(%rdi)\n"
	"	mov %rsp, 16(%rdi)\n"
	"	mov (%rsp), %rax; mov %rax, 56(%rdi)\n"
	"	mov %rbp, 64(%rdi); mov %rbx, 72(%rdi)\n"
	"	mov %r12, 80(%rdi); mov %r13, 88(%rdi); mov %r14, 96(%rdi); mov %r15, 104(%rdi)\n"
	"	xor %eax, %eax\n"
	"	ret\n"
	"1:	mov 56(%rbp), %rax; mov %rax, (%rsp)\n"
	"	mov 72(%rbp), %rbx\n"
	"	mov 80(%rbp), %r12; mov 88(%rbp), %r13; mov 96(%rbp), %r14; mov 104(%rbp), %r15\n"
	"	mov 64(%rbp), %rbp\n"
	"	mov $1, %eax\n"
	"	ret\n"
	".size dr_try_start, . - dr_try_start");

void dr_try_setup(void *drcontext, void **try_cxt)
{
	(void)drcontext; // it can only be the caller's
	struct host_thread *thread = calling_thread();
	if (!thread || !thread->has_joined)
		host_misuse("DR_TRY_EXCEPT: it is for clients; use dr_safe_read() and dr_safe_write()");
	struct attempt *attempt = *try_cxt = dr_global_alloc(sizeof(*attempt));
	attempt->has_borrowed = fault_signals_borrow(thread);
	recovery_enter(thread, &attempt->recovery);
}

void dr_try_stop(void *drcontext, void *try_cxt)
{
	(void)drcontext;
	struct attempt *attempt = try_cxt;
	recovery_leave(thread_self(), &attempt->recovery);
	if (attempt->has_borrowed)
		fault_signals_return();
	dr_global_free(attempt, sizeof(*attempt));
}
