// A handler's two entry points: the gate, the lock, and keeping the program's state intact.
#include "runtime/calls.h"
#include "script/codegen/x86_generator.h"

enum { THUNK_ALIGNMENT = 64, BODY_ALIGNMENT = 32 };

static void set_busy(struct generator *g, bool busy)
{
	ASSEMBLE(g->a, MOV, sized(SHARD(busy), 1), imm(busy));
}

static struct operand lock_word(struct generator *g, const struct ir_handler *handler)
{
	return sized(x86_in_space(g, IR_IN_GLOBALS, handler->lock * sizeof(struct script_lock)), 4);
}

static void lock(struct generator *g, const struct ir_handler *handler, uint32_t gave_up)
{
	uint32_t taken = assemble_new_label(g->a);
	uint32_t held = assemble_new_label(g->a);
	struct operand word = lock_word(g, handler);
	ASSEMBLE(g->a, MOV, reg32(RDX), sized(VIEW(context.lock_name), 4));
	x86_move(g, reg(RAX), imm(0));
	assemble_bytes(g->a, "\xf0", 1); // lock
	ASSEMBLE(g->a, CMPXCHG, word, reg32(RDX));
	assemble_jump(g->a, IF_UNEQUAL, taken);

	enum code_section section = x86_aside_begin(g, taken, held);
	struct detour detour = x86_detour_begin(g);
	x86_move(g, reg(RSI), imm(handler->lock));
	x86_call_runtime(g, RUNTIME_LOCK);
	x86_detour_end(g, detour);
	ASSEMBLE(g->a, TEST, reg(RAX), reg(RAX));
	assemble_jump(g->a, IF_EQUAL, gave_up);
	x86_aside_end(g, section, held);
	x86_note_rcx(g, IR_IN_GLOBALS);
}

// What follows the function, however it ended.
static void wind_up(struct generator *g, const struct ir_handler *handler)
{
	if (handler->lock != IR_NO_LOCK)
		ASSEMBLE(g->a, MOV, lock_word(g, handler), imm(0));
	if (g->in_thunk && handler->role == IR_FILLS_POUCH)
		x86_push_record(g, handler);
}

// Takes the lock, runs the function and falls through.
static void run(struct generator *g, const struct ir_handler *handler, uint32_t gave_up)
{
	g->in_handler = true;
	if (handler->may_stop)
		g->stopped = assemble_new_label(g->a);
	if (handler->lock != IR_NO_LOCK)
		lock(g, handler, gave_up);
	x86_instructions(g);
	assemble_bind(g->a, g->done);
	wind_up(g, handler);
	if (!handler->may_stop)
		return;

	uint32_t resume = assemble_new_label(g->a);
	// The lock is kept for good, so that no later hit changes the globals that this one left.
	enum code_section section = x86_aside_begin(g, g->stopped, resume);
	// The runtime may wait for the controller, which in turn waits for `busy` to clear.
	set_busy(g, false);
	struct detour detour = x86_detour_begin(g);
	x86_call_runtime(g, RUNTIME_STOPPED);
	x86_detour_end(g, detour);
	if (!g->in_thunk)
		set_busy(g, true); // as the caller left it
	x86_aside_end(g, section, resume);
}

static struct operand saved(enum gpr r)
{
	return mem(RSP, x86_red_zone_slot(r));
}

static struct operand saved_flags(void)
{
	return saved(RSP);
}

// In Go, the frame in a record takes a load that may fault.
static bool record_may_fault(const struct generator *g, const struct ir_handler *handler)
{
	return handler->role != IR_AT_SITE && g->options->convention == CONVENTION_GO;
}

static void enter_frame(struct generator *g)
{
	x86_enter_own_stack(g);
	if (g->function->frame_bytes)
		ASSEMBLE(g->a, SUB, reg(RSP),
			 imm((int64_t)ROUND_UP(g->function->frame_bytes, STACK_ALIGNMENT)));
}

static void leave_hit_for_callees(struct generator *g, uint64_t inputs)
{
	for (int r = 0; r < GPR_COUNT; r++) {
		if (inputs & GPR_BIT(r)) {
			x86_program_register(g, RAX, r);
			x86_move(g, VIEW(hit.registers.value[r]), reg(RAX));
		}
	}
	if (inputs & INPUT_SITE) {
		x86_site(g, RAX);
		x86_move(g, VIEW(hit.site), reg(RAX));
	}
}

static uint32_t changed_by(const struct generator *g, const struct ir_handler *handler)
{
	const struct call_node *node = &g->graph[handler->function];
	return (node->own.inputs | node->callees.inputs) >> CHANGED_SHIFT;
}

// Puts the new values where the thunk's end, or the body's caller, takes the registers from.
static void hand_back_changes(struct generator *g, uint32_t changed)
{
	if (changed && !g->in_thunk)
		x86_move(g, reg(RCX), VIEW(hit.given));
	for (int r = 0; r < GPR_COUNT; r++) {
		if (!(changed & GPR_BIT(r)))
			continue;
		x86_move(g,
			 g->in_thunk ? x86_at_return_address(g, x86_red_zone_slot(r), RCX)
				     : mem(RCX, offsetof(struct registers, value[r])),
			 VIEW(hit.registers.value[r]));
		g->a->written |= GPR_BIT(r);
	}
}

// All that a thunk does behind the gate. It ends on the program's stack, falling through or at `leave`.
static void serve(struct generator *g, const struct ir_handler *handler, uint32_t leave)
{
	const struct prepared_function *function = g->function;
	uint32_t unwind = assemble_new_label(g->a);
	if (record_may_fault(g, handler))
		enter_frame(g);
	if (handler->role == IR_FILLS_POUCH)
		x86_write_record(g, handler);
	else if (handler->role == IR_EMPTIES_POUCH)
		x86_pop_record(g, handler, g->on_program_stack ? leave : unwind);
	leave_hit_for_callees(g, g->graph[handler->function].callees.inputs | changed_by(g, handler));
	g->changed = changed_by(g, handler);
	if (g->on_program_stack &&
	    (function->allocation.clobbers || function->frame_bytes || function->may_fault))
		enter_frame(g);
	run(g, handler, unwind);
	hand_back_changes(g, g->changed);
	assemble_bind(g->a, unwind);
	if (!g->on_program_stack)
		x86_leave_own_stack(g);
}

// The gate was not open. Nothing but %rax, which holds the flags, has changed yet.
static void wait_at_gate(struct generator *g, uint32_t retry, uint32_t leave)
{
	ASSEMBLE(g->a, CMP, sized(SHARD(gate), 1), imm(GATE_OPEN));
	assemble_jump(g->a, IF_EQUAL, retry);
	ASSEMBLE(g->a, CMP, sized(SHARD(gate), 1), imm(GATE_PAUSED));
	assemble_jump(g->a, IF_UNEQUAL, leave);
	set_busy(g, false);
	ASSEMBLE(g->a, MOV, saved_flags(), reg(RAX));
	struct detour detour = x86_detour_begin(g);
	x86_call_service(g, offsetof(struct services, await_gate));
	x86_detour_end(g, detour);
	ASSEMBLE(g->a, MOV, reg(RAX), saved_flags());
	assemble_jump(g->a, ALWAYS, retry);
}

static void save_program(struct generator *g, uint32_t changed)
{
	ASSEMBLE(g->a, MOV, saved(RAX), reg(RAX));
	ASSEMBLE(g->a, LAHF);
	ASSEMBLE(g->a, SETO, sized(reg(RAX), 1));
	if (changed & GPR_BIT(RAX))
		ASSEMBLE(g->a, MOV, saved_flags(), reg(RAX));
	for (int r = RAX + 1; r < GPR_COUNT; r++)
		if (changed & GPR_BIT(r))
			ASSEMBLE(g->a, MOV, saved(r), reg(r));
}

static void restore_program(struct generator *g, uint32_t changed)
{
	if (changed & GPR_BIT(RAX))
		ASSEMBLE(g->a, MOV, reg(RAX), saved_flags());
	for (int r = RAX + 1; r < GPR_COUNT; r++)
		if (changed & GPR_BIT(r))
			ASSEMBLE(g->a, MOV, reg(r), saved(r));
	ASSEMBLE(g->a, ADD, sized(reg(RAX), 1), imm(INT8_MAX)); // overflows if seto gave 1
	ASSEMBLE(g->a, SAHF);
	ASSEMBLE(g->a, MOV, reg(RAX), saved(RAX));
}

uint32_t x86_thunk(struct generator *g, const struct ir_handler *handler, uint32_t dropped_bytes)
{
	x86_begin_routine(g, handler->function);
	g->dropped_bytes = dropped_bytes;
	g->in_thunk = g->on_program_stack = true;
	uint32_t retry = assemble_new_label(g->a);
	uint32_t not_open = assemble_new_label(g->a);
	uint32_t leave = assemble_new_label(g->a);

	assemble_bind(g->a, retry);
	set_busy(g, true);
	ASSEMBLE(g->a, CMP, sized(SHARD(gate), 1), imm(GATE_OPEN));
	assemble_jump(g->a, IF_UNEQUAL, not_open);
	serve(g, handler, leave);
	assemble_bind(g->a, leave);
	set_busy(g, false);
	// %rax is saved in any case. Unless it is among these, it can hold the flags throughout.
	uint32_t changed = g->a->written & ~GPR_BIT(RSP);
	restore_program(g, changed);
	ASSEMBLE(g->a, RET);

	assemble_into(g->a, SECTION_COLD);
	assemble_bind(g->a, not_open);
	wait_at_gate(g, retry, leave);

	assemble_into(g->a, SECTION_HEAD);
	save_program(g, changed);
	return assemble_routine(g->a, THUNK_ALIGNMENT);
}

// Copies from the arguments of a handler_body.
static void receive_hit(struct generator *g, const struct ir_handler *handler)
{
	const struct call_node *node = &g->graph[handler->function];
	uint64_t inputs = node->own.inputs | node->callees.inputs;
	for (int r = 0; r < GPR_COUNT; r++)
		if (inputs & GPR_BIT(r))
			x86_move(g, VIEW(hit.registers.value[r]),
				 mem(RDI, offsetof(struct registers, value[r])));
	if (changed_by(g, handler))
		x86_move(g, VIEW(hit.given), reg(RDI));
	if (handler->role != IR_AT_SITE)
		x86_move(g, VIEW(hit.pouch), reg(RSI));
	if (inputs & INPUT_SITE) {
		x86_extend(g, RDX, reg(RDX), 4, false);
		x86_move(g, VIEW(hit.site), reg(RDX));
	}
}

uint32_t x86_body(struct generator *g, const struct ir_handler *handler)
{
	x86_begin_routine(g, handler->function);
	uint32_t leave = assemble_new_label(g->a);
	receive_hit(g, handler);
	x86_prologue(g);
	// RUNTIME_LOCK's 0 is the result if it gives up.
	run(g, handler, leave);
	hand_back_changes(g, changed_by(g, handler));
	x86_move(g, reg(RAX), imm(true));
	assemble_bind(g->a, leave);
	x86_epilogue(g);
	return assemble_routine(g->a, BODY_ALIGNMENT);
}
