// Turns the handlers that run in probed processes into x86-64 code, by the rules in protocol/thread.h. The
// code holds no addresses, so one copy of the bytes serves every process.
#pragma once

#include "base/error.h"
#include "script/compiled/ir.h"

enum convention { CONVENTION_C, CONVENTION_GO, CONVENTION_COUNT };

enum {
	CODEGEN_MOST_STACK_BYTES = 256 << 20,
	CODEGEN_MOST_OFFSET = 1536 << 20, // in any space
	CODEGEN_MOST_ARGUMENTS = 1 << 16,
};

// The ways into a handler.
enum handler_entry { ENTRY_THUNK = 1, ENTRY_INNER_THUNK = 2, ENTRY_BODY = 4 };

struct codegen_options {
	enum convention convention;
	bool clock_is_counter;  // otherwise IR_CLOCK is the runtime call RUNTIME_CLOCK
	bool may_owe;           // the reader of shards calls shard_settle()
	const uint8_t *entries; // for each handler, those to generate; NULL for all
};

struct handler_code {
	// Entered from a trampoline: saves what it uses, passes the gate, and pushes or pops the call's
	// record.
	uint32_t thunk;
	// The same before any instruction: the program's %rsp is INNER_DROP_BYTES higher.
	uint32_t inner_thunk;
	// A handler_body, for calls whose return address is replaced. The agent keeps their records.
	uint32_t body;
	// If the whole handler is one instruction that changes only the shard and the flags, that
	// instruction.
	uint8_t inline_bytes[15], inline_size;
};

struct machine_code {
	VECTOR(uint8_t) bytes;                // to be placed at a multiple of 64
	VECTOR(struct handler_code) handlers; // by the program's index; zero for the controller's own
	uint64_t stack_bytes; // the most that any handler needs, apart from the runtime's frames
};

bool codegen_program(struct machine_code *code, const struct ir_program *program,
		     const struct codegen_options *options, struct error *err);
void machine_code_free(struct machine_code *code);
