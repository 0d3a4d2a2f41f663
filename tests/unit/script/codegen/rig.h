// Runs generated code for real, in place of the agent: a thread's block behind %gs, a program's stack,
// services that log their calls, and handlers for faults and single steps. Every hit checks that the
// program's registers, flags and stack come back as they were.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "arch/x86_64/convention.h"
#include "protocol/thread.h"
#include "runtime/calls.h"
#include "script/codegen/codegen.h"

// Last, since its fail() macro hides the function of that name.
#include <cmocka.h>

enum {
	RIG_SITE = 70001,
	RIG_OTHER_SITE = 70002,
	RIG_GLOBALS_BYTES = 512,
	RIG_SHARD_BYTES = 2048,
	RIG_RECORD_BYTES = 2 * POUCH_MOST_BYTES,
	RIG_STACK_ARGUMENTS = 16,
	RIG_LOCK_NAME = 42,
};

// These follow the runtime's own numbers.
enum {
	CALLED_AWAIT_GATE = RUNTIME_CALL_COUNT,
	CALLED_SPILL_CALLS,
	CALLED_FIND_CALL,
	CALLED_FIND_ADDRESS,
	CALLED_KINDS
};

struct cpu {
	struct registers registers;
	uint64_t flags;
};

// What the next hit starts with.
extern struct cpu rig_before;
// The vector registers before a hit, and after it.
extern uint64_t rig_vectors[16][2];

struct rig {
	struct thread_view *view;
	struct shard *shard;
	struct shared_header *shared;
	uint8_t *globals;
	uint8_t *records;     // where the first goes
	uint64_t *program_sp; // at the probed function's return address
	struct machine_code code;

	// Answers each service and runtime call. `arguments` come after the thread or the context.
	int64_t (*answer)(unsigned call, const int64_t arguments[5]);
	unsigned calls[CALLED_KINDS];
	unsigned faults;

	bool at_other_site;
	bool at_instruction; // enters the inner thunk, as if %rsp had been lowered
	bool allows_changes; // to the program's registers, which are left in `changed`
	struct registers changed;
	// Checks the rule for %rsp and the bound on the stack before each instruction.
	bool single_step;
	unsigned steps;
	unsigned divert_at; // the step, from 1, before which to divert the return address
};

extern struct rig rig;

// Compiles the program, and starts a fresh thread with seeded registers and stack arguments.
void rig_load(const struct ir_program *program, struct codegen_options options, uint64_t seed);
void rig_hit(uint32_t handler);
bool rig_hit_body(uint32_t handler, void *pouch);

uint64_t next_random(uint64_t *state);
