// A stopped thread's registers, and what the controller does with them.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

#include "arch/x86_64/convention.h"
#include "protocol/resume.h"

enum { SYSCALL_BYTES = 2 };

struct machine_state {
	struct user_regs_struct raw;
};

static inline uint64_t state_pc(const struct machine_state *state)
{
	return state->raw.rip;
}

static inline uint64_t state_sp(const struct machine_state *state)
{
	return state->raw.rsp;
}

static inline void state_move(struct machine_state *state, uint64_t pc, int64_t sp_change)
{
	state->raw.rip = pc;
	state->raw.rsp += (uint64_t)sp_change;
}

static inline int64_t state_result(const struct machine_state *state)
{
	return (int64_t)state->raw.rax;
}

// What a system-call hook decided, where a mark says that there is a verdict.
static inline uint64_t state_verdict(const struct machine_state *state)
{
	return state->raw.rcx;
}

// Where probes find their thread.
static inline uint64_t state_thread_base(const struct machine_state *state)
{
	return state->raw.gs_base;
}

static inline void state_set_thread_base(struct machine_state *state, uint64_t base)
{
	state->raw.gs_base = base;
}

bool state_is_64_bit(const struct machine_state *state);
bool state_is_in_syscall(const struct machine_state *state);
// The kernel may yet step back over the system call and make it again.
bool state_may_restart(const struct machine_state *state);
// Hides a stop from a system call that it cut short. Returns whether anything changed.
bool state_hide_interruption(struct machine_state *state);
// For a thread whose signal mask is about to be set: a call that waits under a mask of its own is made anew,
// so that a signal which that mask has held back does not cut it short.
void state_restart_masked_wait(struct machine_state *state);
// The frame from which a thread gets back to this state by itself, and where it goes.
struct resume_frame state_resume_frame(const struct machine_state *state, uint64_t signal_mask);
uint64_t state_resume_frame_address(const struct machine_state *state);
// Starts other code, as if no system call were under way.
void state_divert(struct machine_state *state, uint64_t pc, uint64_t sp);
void state_set_arguments(struct machine_state *state, uint64_t first, uint64_t second);
// At a system call's entry stop: makes it another.
void state_replace_syscall(struct machine_state *state, int64_t number, const uint64_t arguments[6]);
// Takes the general registers from an array in x86's own numbering.
void state_load(struct machine_state *state, const uint64_t values[16], uint64_t flags, uint64_t pc);

// The cycle counter, and whether a thread may set %gs by itself.
uint64_t cpu_cycles(void);
bool cpu_can_write_gs(void);
// The first 64-bit CPUs, and some virtual ones, do not.
bool cpu_has_lahf(void);

// Whether the trap flag is set.
static inline bool state_is_stepping(const struct machine_state *state)
{
	return state->raw.eflags >> 8 & 1;
}
