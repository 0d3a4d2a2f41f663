// Each thread's block, as generated code sees it through %gs, and the rules by which handlers run.
//
// A trampoline enters a handler with `call`, followed by the seven-byte `nopl SITE(%rax)`, so the return
// address leads to the site's number. All registers and flags are the program's, and the 128 bytes below the
// return address are free. Until its final `ret` a handler keeps %rsp either on that return address or,
// having stored it in `program_sp`, on the thread's own stack: that is how the agent finds the return
// address, and diverts it, to put off a signal. Code that calls or may fault runs on the thread's own stack.
#pragma once

#include "protocol/script_context.h"

enum {
	// Below this lies the page of a host of C clients, if there is one.
	GS_THREAD = 0x1000,
	GS_SHARD = GS_THREAD + 0x2000,
	SITE_NUMBER_OFFSET = 3, // from a handler's return address
	POUCH_MOST_BYTES = 16 * 1024,
	// Within a function the trampoline first lowers %rsp by this much: the red zone, and room for the
	// flags.
	INNER_DROP_BYTES = 136,
};

// A load that may fault directly follows `nopl DISTANCE(%rax,%rax)`, whose first four bytes are these. After
// a fault the thread goes on at the load's address plus DISTANCE, with all registers as they were. The
// shard's `busy` must be set.
#define SAFE_LOAD_MARKER 0x00841f0fU

#define DIVERTED_SITE 0xffffffffU

enum call_kind {
	CALL_PLAIN,   // ends at a patched `ret`
	CALL_FIRST,   // replaced the return address, so it is the last to end at the stub
	CALL_CHAINED, // found the return address already replaced
};

// Ends the record of one call in flight. The pouch of @entry values lies directly below it.
struct call_record {
	uint64_t frame; // the address of the return address; in Go, see GO_FRAME_SHIFT
	uint64_t return_address;
	uint32_t site;
	uint16_t size; // with the pouch; a multiple of 8
	uint16_t kind; // enum call_kind
};

// Go moves stacks, so there a frame is g + ((g->stack.hi - address) << GO_FRAME_SHIFT).
enum { GO_FRAME_SHIFT = 37, GO_STACK_HI_OFFSET = 8 };

// The program's registers, for a handler that the agent calls as a C function. In x86's own numbering.
struct registers {
	uint64_t value[16];
};

// The program's state at a hook. Changes to it take effect, except to %rsp.
struct hook {
	struct registers registers;
	uint64_t
		flags; // as `lahf` and `seto %al` leave them in %ax; at a system call, with HOOK_IS_BACKWARDS
	uint64_t *return_slot;
};

enum { INTERRUPT_FLAG = 0x200, DIRECTION_FLAG = 0x400, OVERFLOW_FLAG_SHIFT = 11 };
enum { HOOK_IS_BACKWARDS = 0x10000 };

// In the CPU's own layout.
static inline uint64_t flags_of_hook(const struct hook *hook)
{
	return (hook->flags >> 8 & 0xff) | (hook->flags & 1) << OVERFLOW_FLAG_SHIFT | INTERRUPT_FLAG |
	       (hook->flags & HOOK_IS_BACKWARDS ? DIRECTION_FLAG : 0);
}

// Why Stylet must leave a process before a system call can be made.
enum obstacle { OBSTACLE_GS, OBSTACLE_SHADOW_STACK, OBSTACLE_THREAD };

// A handler as a C function. It runs on the thread's own stack with `busy` set and the gate passed, and takes
// its lock itself. %rsp in `registers` points at the return address. Returns false if it gave up on the lock.
// It changes `registers` where the script does.
typedef bool handler_body(struct registers *registers, void *pouch, uint32_t site);

struct thread;

enum sought_address { SOUGHT_PC, SOUGHT_BIAS, SOUGHT_TLS };

#define NO_ADDRESS UINT64_MAX

// The agent's functions for generated code, in the C calling convention.
struct services {
	// The gate is GATE_PAUSED and `busy` is clear: waits until it is worth trying again.
	void (*await_gate)(struct thread *thread);
	// Empties the thread's stack of records, so that any record fits.
	void (*spill_calls)(struct thread *thread);
	// Brings a call's record to the top. If there is none, counts the loss and returns false.
	bool (*find_call)(struct thread *thread, uint64_t frame, uint64_t return_address, uint32_t site);
	// For IR_PC, IR_MODULE_BIAS and IR_MODULE_TLS. The last two may give NO_ADDRESS.
	uint64_t (*find_address)(struct thread *thread, enum sought_address sought, uint32_t module);
	void (*runtime[])(void); // by enum runtime_call
};

// Generated code's own: where a handler leaves whatever of these the functions that it calls will read.
struct hit {
	struct registers registers;
	void *pouch;
	uint64_t site;
	struct registers *given; // a body's argument
};

struct thread_view {
	struct thread *self;
	const struct services *services;
	uint64_t stack_top; // 16-aligned
	uint64_t program_sp;
	// Records grow upwards. Below the first lies one that matches no call.
	uint8_t *calls_top, *calls_limit;
	// While a handler's return address is diverted, the real one. The diversion's target is a `nopl` too,
	// of DIVERTED_SITE.
	uint64_t diverted_return;
	struct hit hit;
	struct script_context context;
};
