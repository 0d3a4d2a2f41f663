// What the x86-64 parts of the code generator share.
//
// %rax, %rcx and %rdx are scratch within each IR instruction, since division, shifts, rdtsc, cmpxchg and lahf
// insist on them. The allocator hands out the rest. Script functions call each other in the SysV convention,
// and a handler's own function is written out within each of its two entry points.
//
// A frame holds, upwards from %rsp: arguments for calls, spilled values, and the IR's own `frame_bytes`.
#pragma once

#include "arch/x86_64/assemble.h"
#include "protocol/thread.h"
#include "script/codegen/allocation.h"
#include "script/codegen/call_graph.h"
#include "script/codegen/codegen.h"

#define VIEW(field) gs_mem(GS_THREAD + offsetof(struct thread_view, field))
#define SHARD(field) gs_mem(GS_SHARD + offsetof(struct shard, field))

// In a set of inputs, beside the GPR_BIT of each of the program's registers.
enum { INPUT_SITE = 1 << GPR_COUNT };
// So far above its own bit, another says that a register is changed too.
enum { CHANGED_SHIFT = 32 };

enum { DWARF_XMM0 = 17, VECTOR_COUNT = 16 };

// The most that a detour and its call put on the stack.
enum { DETOUR_BYTES = 80 };

struct prepared_function {
	const struct ir_function *ir;
	struct instruction_flow *flow;
	struct allocation allocation;
	uint32_t slots_offset, locals_offset;
	uint64_t frame_bytes;
	bool may_fault;
};

struct generator {
	struct assembler *a;
	const struct ir_program *program;
	const struct codegen_options *options;
	const struct calling_convention *convention; // of the probed program
	struct target target;
	struct prepared_function *functions;
	struct call_node *graph;
	uint32_t function_labels;

	// The routine being written.
	const struct prepared_function *function;
	const struct instruction_flow *flow; // of the current instruction
	uint32_t labels;                     // the assembler's number for the IR's first
	bool in_thunk;
	uint32_t dropped_bytes; // by which the trampoline has lowered %rsp
	uint32_t changed;       // the program's registers that a thunk keeps in the view's `hit`
	bool on_program_stack;
	uint32_t pushed_bytes;   // below the frame
	enum ir_space rcx_space; // whose start %rcx holds, unless the assembler calls it unknown
	// Where IR_RETURN leads. A handler's function yields no value: it goes to `stopped`, unless that is
	// IR_NO_LABEL, or to `done`.
	bool in_handler;
	uint32_t done, stopped;
};

// --- x86_values.c ---

// A register, a slot or an immediate of any size. A folded load comes as memory that may rest on %rcx.
struct operand x86_value(struct generator *g, struct ir_value value);
// The home of an instruction's result, or %rax if it has none.
struct operand x86_result(struct generator *g, const struct ir_instruction *instruction);
// The result's home if that is a register, otherwise %rax.
enum gpr x86_work_register(struct generator *g, const struct ir_instruction *instruction);
// May change the flags, and %rax to get to memory.
void x86_move(struct generator *g, struct operand to, struct operand from);
enum gpr x86_in_register(struct generator *g, struct operand operand, enum gpr scratch);
// A register or a 32-bit immediate, as can go with a memory operand.
struct operand x86_direct(struct generator *g, struct operand operand, enum gpr scratch);
// Moves the low bytes of a register or the first of memory, with one instruction.
void x86_extend(struct generator *g, enum gpr to, struct operand from, unsigned width, bool is_signed);
// Memory in any space but IR_AT_POINTER. May load %rcx.
struct operand x86_in_space(struct generator *g, enum ir_space space, uint32_t offset);
void x86_note_rcx(struct generator *g, enum ir_space space);
// ADDRESS, LOAD and STORE.
void x86_access(struct generator *g, const struct ir_instruction *instruction);

// --- x86_arithmetic.c ---

void x86_arithmetic(struct generator *g, const struct ir_instruction *instruction);
void x86_division(struct generator *g, const struct ir_instruction *instruction);
void x86_shift(struct generator *g, const struct ir_instruction *instruction);
void x86_comparison(struct generator *g, const struct ir_instruction *instruction);
void x86_branch(struct generator *g, const struct ir_instruction *instruction);

// --- x86_calls.c ---

bool x86_clobbers(const struct target *target, const struct ir_instruction *instruction,
		  const struct instruction_flow *flow);
void x86_call(struct generator *g, const struct ir_instruction *instruction);
// The arguments after the context are in place.
void x86_call_runtime(struct generator *g, uint32_t call);
void x86_call_service(struct generator *g, size_t offset);
void x86_enter_own_stack(struct generator *g);
void x86_leave_own_stack(struct generator *g);

// Between these two a rare path may call C code, and loses only %rax and the flags. So the common path need
// not save registers or change stacks on its account.
struct detour {
	uint32_t written;
	bool from_program_stack;
};

struct detour x86_detour_begin(struct generator *g);
void x86_detour_end(struct generator *g, struct detour detour);

// The start and end of a routine in the SysV convention.
void x86_prologue(struct generator *g);
void x86_epilogue(struct generator *g);
// What the call and the prologue put on the stack.
uint64_t x86_routine_bytes(const struct prepared_function *function);

// --- x86_hit.c ---

// What an instruction reads from the hit.
uint64_t x86_inputs(const struct generator *g, const struct ir_instruction *instruction);
// Where a thunk keeps a register, from its return address. The slot of RSP is for the flags.
int x86_red_zone_slot(enum gpr r);
// In a thunk, memory at an offset from its return address. May load `scratch`.
struct operand x86_at_return_address(struct generator *g, int64_t offset, enum gpr scratch);
void x86_program_register(struct generator *g, enum gpr to, enum gpr which);
void x86_site(struct generator *g, enum gpr to);
// On a fault, jumps to `label` with `to` unchanged.
void x86_safe_load(struct generator *g, enum gpr to, struct operand from, bool is_signed, uint32_t label);
// PEEK, ARGUMENT, RESULT, REGISTER and SITE.
void x86_read_program(struct generator *g, const struct ir_instruction *instruction);

// VECTOR and SET_VECTOR.
void x86_vector(struct generator *g, const struct ir_instruction *instruction);
// PC, MODULE_BIAS and MODULE_TLS.
void x86_find_address(struct generator *g, const struct ir_instruction *instruction);
void x86_poke(struct generator *g, const struct ir_instruction *instruction);
void x86_set_register(struct generator *g, const struct ir_instruction *instruction);

// --- x86_measure.c ---

void x86_cycles(struct generator *g, const struct ir_instruction *instruction);
void x86_clock(struct generator *g, const struct ir_instruction *instruction);
void x86_shard_add(struct generator *g, const struct ir_instruction *instruction);
void x86_shard_sample(struct generator *g, const struct ir_instruction *instruction);
void x86_inline_counter(struct handler_code *code, const struct ir_program *program,
			const struct ir_handler *handler);

// --- x86_function.c ---

struct target x86_target(const struct codegen_options *options);
// Allocates registers, lays out the frame and fills in the function's own needs.
bool x86_prepare(struct generator *g, uint32_t index, struct error *err);
void x86_begin_routine(struct generator *g, uint32_t function);
// Between these two goes a rare path, out of line, from `start` back to `resume`, which is bound here.
enum code_section x86_aside_begin(struct generator *g, uint32_t start, uint32_t resume);
void x86_aside_end(struct generator *g, enum code_section section, uint32_t resume);
// The function's instructions, leaving the hot section in use.
void x86_instructions(struct generator *g);
// A function that IR_CALL reaches.
void x86_function(struct generator *g, uint32_t index);

// --- x86_records.c ---

// Writes the record above the pouch, but does not yet push it.
void x86_write_record(struct generator *g, const struct ir_handler *handler);
void x86_push_record(struct generator *g, const struct ir_handler *handler);
void x86_pop_record(struct generator *g, const struct ir_handler *handler, uint32_t missing);

// --- x86_handler.c ---

// Each returns the offset of the code.
uint32_t x86_thunk(struct generator *g, const struct ir_handler *handler, uint32_t dropped_bytes);
uint32_t x86_body(struct generator *g, const struct ir_handler *handler);
