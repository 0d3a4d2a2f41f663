// The one form of a compiled script. The code generator turns it into machine code for probed processes, and
// the evaluator runs it in the controller. It names no CPU.
//
// Values are 64-bit integers in virtual registers, which may be assigned many times and are undefined until
// then. A string is a pointer to private bytes that end in NUL. Whatever is more than a few instructions is a
// call of the runtime (runtime/calls.h).
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

enum ir_op {
	IR_MOVE, // result = a
	// result = a OP b. Arithmetic wraps, shifts take the count's low six bits, and b is not 0 in a
	// division.
	IR_ADD,
	IR_SUBTRACT,
	IR_MULTIPLY,
	IR_DIVIDE,
	IR_REMAINDER,
	IR_AND,
	IR_OR,
	IR_XOR,
	IR_SHIFT_LEFT,
	IR_SHIFT_RIGHT, // keeps the sign
	IR_COMPARE,     // result = a CONDITION b, as 0 or 1
	IR_EXTEND,      // result = the low `width` bytes of a, signed or not

	IR_LABEL,
	IR_JUMP,
	IR_BRANCH, // to `label` if a CONDITION b

	// Stylet's own memory, at `offset` in `space`. Loads and stores are of eight bytes.
	IR_ADDRESS,
	IR_LOAD,
	IR_STORE, // of b

	// The probed program. These appear only in code that runs there.
	IR_PEEK,     // result = `width` bytes at address a, signed or not; to `label` on a fault
	IR_ARGUMENT, // result = integer argument `index`, from 0, at a function's entry; to `label` on a
		     // fault
	IR_RESULT,   // result = the function's integer result, at its return
	IR_REGISTER, // result = the register with DWARF number `index`; only general registers
	IR_SITE,     // result = the number of the site that was hit
	// result = the eight bytes at `offset`, 0 or 8, of the vector register with DWARF number `index`: 17
	// to 32.
	IR_VECTOR,
	// result = the address in the process of the probed instruction. At a return that is the `ret`, or
	// the return address if that was replaced. Costs a call.
	IR_PC,
	// Of the program's module `index`. These cost a call, and go to `label` if the process has not loaded
	// it.
	IR_MODULE_BIAS, // result = what is added to its file's addresses
	// result = the start of this thread's copy of its PT_TLS segment, from which DWARF's thread-local
	// offsets count; also to `label` if the thread has none yet.
	IR_MODULE_TLS,

	// Changes to the probed program, which have no result. Later reads see them, also in other handlers.
	IR_POKE, // stores the low `width` (1, 2, 4 or 8) bytes of b at address a; to `label` on a fault
	IR_SET_REGISTER, // the general register with DWARF number `index` = a; never the stack pointer
	IR_SET_VECTOR,   // the low eight bytes of vector register `index`, as for IR_VECTOR, = a

	IR_CLOCK,  // result = nanoseconds since the epoch
	IR_CYCLES, // result = the CPU's cycle counter

	// The thread's shard, at `offset` in its values. These too appear only in probed processes.
	IR_SHARD_ADD,    // adds a to a counter
	IR_SHARD_SAMPLE, // adds a to a `struct aggregate`, and if `index` is 1, to logarithmic buckets behind
			 // it

	// result = a call with `arguments`; then, unless it is IR_NO_LABEL, to `label` if the context has
	// `failed`.
	IR_CALL,    // of function `index`
	IR_RUNTIME, // of runtime call `index`, which gets the context first and at most five arguments
	IR_RETURN,  // a, if there is one
};

enum ir_condition { IR_EQUAL, IR_UNEQUAL, IR_LESS, IR_AT_MOST, IR_GREATER, IR_AT_LEAST };

enum ir_space {
	IR_AT_POINTER, // from the address in a
	IR_IN_FRAME,   // this call's `frame_bytes`, not initialised
	IR_IN_CONSTANTS,
	IR_IN_GLOBALS,
	IR_IN_CONTEXT, // struct script_context
	IR_IN_POUCH,   // only in a handler's own function
	IR_IN_SHARD,   // the values of the thread's shard
};

enum ir_value_kind { IR_NOTHING, IR_VIRTUAL, IR_CONSTANT };

struct ir_value {
	enum ir_value_kind kind;
	int64_t number;
};

#define IR_NO_LABEL UINT32_MAX

// Whether an instruction's `label` means anything.
static inline bool ir_has_label(enum ir_op op)
{
	return op == IR_LABEL || op == IR_JUMP || op == IR_BRANCH || op == IR_PEEK || op == IR_ARGUMENT ||
	       op == IR_MODULE_BIAS || op == IR_MODULE_TLS || op == IR_POKE || op == IR_CALL ||
	       op == IR_RUNTIME;
}

struct ir_instruction {
	enum ir_op op;
	enum ir_condition condition;
	enum ir_space space;
	uint8_t width;
	bool is_signed;
	struct ir_value result, a, b;
	uint32_t label, index, offset;
	uint32_t first_argument, argument_count; // in the function's `arguments`
};

// Parameters arrive in the first virtual registers. Every path ends in IR_RETURN.
struct ir_function {
	char *name;
	VECTOR(struct ir_instruction) code;
	VECTOR(struct ir_value) arguments;
	uint32_t parameter_count, register_count, label_count;
	uint32_t frame_bytes; // a multiple of 8
};

// What a handler's function returns. For IR_HANDLER_STOPPED, its caller makes the runtime call
// RUNTIME_STOPPED, and in a probed process keeps the lock. A function that never stops the run may return
// nothing.
enum { IR_HANDLER_DONE, IR_HANDLER_STOPPED };

#define IR_NO_LOCK UINT32_MAX

enum ir_handler_role {
	IR_IN_CONTROLLER,
	IR_AT_SITE,       // at an entry, or at a return with no pouch
	IR_FILLS_POUCH,   // the implicit entry probe of a return probe
	IR_EMPTIES_POUCH, // the return probe itself
};

struct ir_handler {
	enum ir_handler_role role;
	uint32_t function;
	// The `struct script_lock` at this index in the globals is held throughout. Free, it is taken by
	// swapping in the context's `lock_name`; otherwise by RUNTIME_LOCK, which returns 0 if it gave up.
	uint32_t lock;
	uint32_t pouch_bytes; // a multiple of 8
	bool may_stop;
};

struct module;

struct ir_program {
	VECTOR(struct ir_function) functions;
	VECTOR(struct ir_handler) handlers;
	VECTOR(uint8_t) constants;
	VECTOR(struct module *) modules; // borrowed from the options' finder; each once
	uint32_t globals_bytes;          // zero at the start
	uint32_t shard_value_bytes;
	uint32_t most_nesting; // lowered code keeps calls of functions from going deeper
};
