#include "arch/x86_64/registers.h"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <errno.h>
#include <sys/auxv.h>
#include <sys/platform/x86.h>
#include <sys/syscall.h>

// The kernel's own results for an interrupted call, which a program never sees.
enum { RESTART_SYS = -512, RESTART_ALWAYS = -513, RESTART_WITHOUT_HANDLER = -514, RESTART_BLOCK = -516 };

enum { CODE_SEGMENT_64 = 0x33 };

bool state_is_64_bit(const struct machine_state *state)
{
	return state->raw.cs == CODE_SEGMENT_64;
}

bool state_is_in_syscall(const struct machine_state *state)
{
	return (int64_t)state->raw.orig_rax >= 0;
}

bool state_may_restart(const struct machine_state *state)
{
	int64_t result = state_result(state);
	return state_is_in_syscall(state) && result >= RESTART_BLOCK && result <= RESTART_SYS;
}

static void restart_now(struct machine_state *state)
{
	state->raw.rax = state_result(state) == RESTART_BLOCK ? SYS_restart_syscall : state->raw.orig_rax;
	state_divert(state, state->raw.rip - SYSCALL_BYTES, state->raw.rsp);
}

bool state_hide_interruption(struct machine_state *state)
{
	if (!state_is_in_syscall(state))
		return false;
	// Done by hand, so that a clone is made again through its hook.
	if (state_result(state) == RESTART_ALWAYS) {
		restart_now(state);
		return true;
	}
	// A close that fails has closed all the same.
	if (state_result(state) != -EINTR || state->raw.orig_rax == SYS_close)
		return false;
	state->raw.rax = (uint64_t)RESTART_WITHOUT_HANDLER;
	return true;
}

void state_restart_masked_wait(struct machine_state *state)
{
	const struct user_regs_struct *r = &state->raw;
	bool has_mask = r->orig_rax == SYS_rt_sigsuspend || (r->orig_rax == SYS_ppoll && r->r10) ||
			(r->orig_rax == SYS_pselect6 && r->r9) ||
			(r->orig_rax == SYS_io_pgetevents && r->r9) ||
			(r->orig_rax == SYS_io_uring_enter && r->r8) ||
			((r->orig_rax == SYS_epoll_pwait || r->orig_rax == SYS_epoll_pwait2) && r->r8);
	if (has_mask && state_may_restart(state))
		restart_now(state);
}

struct resume_frame state_resume_frame(const struct machine_state *state, uint64_t signal_mask)
{
	struct machine_state resumed = *state;
	if (state_may_restart(&resumed))
		restart_now(&resumed);
	const struct user_regs_struct *r = &resumed.raw;
	return (struct resume_frame){ signal_mask, r->rax, r->rcx, r->rdx, r->rbx,    r->rsi, r->rdi,
				      r->r8,       r->r9,  r->r10, r->r11, r->eflags, r->rip };
}

uint64_t state_resume_frame_address(const struct machine_state *state)
{
	return state->raw.rsp - RED_ZONE_BYTES - sizeof(struct resume_frame);
}

void state_divert(struct machine_state *state, uint64_t pc, uint64_t sp)
{
	state->raw.rip = pc;
	state->raw.rsp = sp;
	state->raw.orig_rax = (uint64_t)-1;
}

void state_set_arguments(struct machine_state *state, uint64_t first, uint64_t second)
{
	state->raw.rdi = first;
	state->raw.rsi = second;
}

void state_replace_syscall(struct machine_state *state, int64_t number, const uint64_t arguments[6])
{
	struct user_regs_struct *r = &state->raw;
	r->orig_rax = (uint64_t)number;
	r->rdi = arguments[0];
	r->rsi = arguments[1];
	r->rdx = arguments[2];
	r->r10 = arguments[3];
	r->r8 = arguments[4];
	r->r9 = arguments[5];
}

void state_load(struct machine_state *state, const uint64_t values[16], uint64_t flags, uint64_t pc)
{
	struct user_regs_struct *r = &state->raw;
	unsigned long long *places[16] = { &r->rax, &r->rcx, &r->rdx, &r->rbx, &r->rsp, &r->rbp,
					   &r->rsi, &r->rdi, &r->r8,  &r->r9,  &r->r10, &r->r11,
					   &r->r12, &r->r13, &r->r14, &r->r15 };
	for (int i = 0; i < 16; i++)
		*places[i] = values[i];
	state_divert(state, pc, r->rsp);
	r->eflags = flags;
}

uint64_t cpu_cycles(void)
{
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
}

// cpuid is slow in a virtual machine, and the C library has asked already if it knows the vendor.
bool cpu_has_lahf(void)
{
	unsigned unused, features = 0;
	return CPU_FEATURE_PRESENT(LAHF64_SAHF64) ||
	       (__get_cpuid(0x80000001, &unused, &unused, &features, &unused) && features & bit_LAHF_LM);
}

bool cpu_can_write_gs(void)
{
	return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
}
