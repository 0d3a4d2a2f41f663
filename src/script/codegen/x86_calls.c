// Calls, frames and changes of stack.
#include "runtime/calls.h"
#include "script/codegen/x86_generator.h"

enum { DETOUR_SAVED = SYSV_CALLER_SAVED & ~GPR_BIT(RAX) };

struct transfer {
	struct operand to, from;
};

static bool is_detour(const struct ir_instruction *instruction, const struct instruction_flow *flow)
{
	return instruction->op == IR_RUNTIME && flow->cold;
}

bool x86_clobbers(const struct target *target, const struct ir_instruction *instruction,
		  const struct instruction_flow *flow)
{
	if (instruction->op == IR_CLOCK)
		return target->clock_is_call;
	return (instruction->op == IR_CALL || instruction->op == IR_RUNTIME) && !is_detour(instruction, flow);
}

static bool is_read(const struct transfer *transfers, size_t count, struct operand place)
{
	for (size_t i = 0; i < count; i++)
		if (place.kind == OPERAND_REGISTER && is_register(transfers[i].from, place.base))
			return true;
	return false;
}

// Makes all the moves as if at once. None is from memory to memory, so %rax is free to break cycles.
static void transfer_all(struct generator *g, struct transfer *transfers, size_t count)
{
	while (count) {
		size_t before = count;
		for (size_t i = count; i-- > 0;) {
			struct transfer move = transfers[i];
			bool idle = move.to.kind == OPERAND_REGISTER && is_register(move.from, move.to.base);
			if (idle || !is_read(transfers, count, move.to)) {
				x86_move(g, move.to, move.from);
				transfers[i] = transfers[--count];
			}
		}
		if (count == before) {
			x86_move(g, reg(RAX), transfers[0].from);
			transfers[0].from = reg(RAX);
		}
	}
}

static void pass_arguments(struct generator *g, const struct ir_instruction *instruction, uint32_t first)
{
	struct transfer transfers[COUNT(sysv_convention.arguments)];
	size_t count = 0;
	for (uint32_t n = 0; n < instruction->argument_count; n++) {
		struct operand value =
			x86_value(g, g->function->ir->arguments.items[instruction->first_argument + n]);
		int64_t on_stack = (int64_t)first + n - sysv_convention.argument_count;
		if (on_stack >= 0)
			x86_move(g, mem(RSP, 8 * on_stack), value);
		else
			transfers[count++] =
				(struct transfer){ reg(sysv_convention.arguments[first + n]), value };
	}
	transfer_all(g, transfers, count);
}

static void note_call(struct generator *g)
{
	g->a->written |= SYSV_CALLER_SAVED;
	g->a->unknown |= SYSV_CALLER_SAVED;
}

static void call_through_services(struct generator *g, size_t offset)
{
	ASSEMBLE(g->a, MOV, reg(RAX), VIEW(services));
	ASSEMBLE(g->a, CALL, mem(RAX, (int64_t)offset));
	note_call(g);
}

void x86_call_service(struct generator *g, size_t offset)
{
	ASSEMBLE(g->a, MOV, reg(RDI), VIEW(self));
	call_through_services(g, offset);
}

void x86_call_runtime(struct generator *g, uint32_t call)
{
	ASSEMBLE(g->a, MOV, reg(RDI), VIEW(self));
	ASSEMBLE(g->a, ADD, reg(RDI), imm(offsetof(struct thread_view, context)));
	call_through_services(g, offsetof(struct services, runtime) + call * sizeof(void (*)(void)));
}

void x86_call(struct generator *g, const struct ir_instruction *instruction)
{
	if (instruction->op == IR_CALL) {
		pass_arguments(g, instruction, 0);
		assemble_call(g->a, g->function_labels + instruction->index);
		note_call(g);
	} else if (is_detour(instruction, g->flow)) {
		struct detour detour = x86_detour_begin(g);
		pass_arguments(g, instruction, 1);
		x86_call_runtime(g, instruction->index);
		x86_detour_end(g, detour);
	} else {
		pass_arguments(g, instruction, 1);
		x86_call_runtime(g, instruction->index);
	}
	x86_move(g, x86_result(g, instruction), reg(RAX));
	if (instruction->label != IR_NO_LABEL) {
		ASSEMBLE(g->a, CMP, VIEW(context.failed), imm(0));
		assemble_jump(g->a, IF_UNEQUAL, g->labels + instruction->label);
	}
}

void x86_enter_own_stack(struct generator *g)
{
	ASSEMBLE(g->a, MOV, VIEW(program_sp), reg(RSP));
	ASSEMBLE(g->a, MOV, reg(RSP), VIEW(stack_top));
	g->on_program_stack = false;
}

void x86_leave_own_stack(struct generator *g)
{
	ASSEMBLE(g->a, MOV, reg(RSP), VIEW(program_sp));
	g->on_program_stack = true;
}

static void push_all(struct generator *g, uint32_t registers)
{
	for (int r = 0; r < GPR_COUNT; r++)
		if (registers & GPR_BIT(r))
			ASSEMBLE(g->a, PUSH, reg(r));
}

static void pop_all(struct generator *g, uint32_t registers)
{
	for (int r = GPR_COUNT; r-- > 0;)
		if (registers & GPR_BIT(r))
			ASSEMBLE(g->a, POP, reg(r));
}

static uint32_t pushed_size(uint32_t registers)
{
	return 8 * __builtin_popcount(registers);
}

struct detour x86_detour_begin(struct generator *g)
{
	struct detour detour = { .written = g->a->written, .from_program_stack = g->on_program_stack };
	if (detour.from_program_stack)
		x86_enter_own_stack(g);
	// An even number, so the stack stays aligned.
	push_all(g, DETOUR_SAVED);
	g->pushed_bytes = pushed_size(DETOUR_SAVED);
	return detour;
}

void x86_detour_end(struct generator *g, struct detour detour)
{
	pop_all(g, DETOUR_SAVED);
	g->pushed_bytes = 0;
	if (detour.from_program_stack)
		x86_leave_own_stack(g);
	g->a->written = detour.written | GPR_BIT(RAX);
}

static uint32_t callee_saved(const struct prepared_function *function)
{
	return function->allocation.registers_used & SYSV_CALLEE_SAVED;
}

uint64_t x86_routine_bytes(const struct prepared_function *function)
{
	return ROUND_UP(8 + pushed_size(callee_saved(function)) + function->frame_bytes, STACK_ALIGNMENT);
}

static int64_t below_saved_registers(const struct prepared_function *function)
{
	return (int64_t)x86_routine_bytes(function) - 8 - pushed_size(callee_saved(function));
}

static void receive_parameters(struct generator *g)
{
	const struct prepared_function *function = g->function;
	struct transfer transfers[COUNT(sysv_convention.arguments)];
	size_t count = 0;
	uint32_t n = 0;
	for (; n < function->ir->parameter_count && n < sysv_convention.argument_count; n++)
		if (function->allocation.homes[n].kind != HOME_NONE)
			transfers[count++] =
				(struct transfer){ x86_value(g, (struct ir_value){ IR_VIRTUAL, n }),
						   reg(sysv_convention.arguments[n]) };
	transfer_all(g, transfers, count);
	for (int64_t offset = (int64_t)x86_routine_bytes(function); n < function->ir->parameter_count;
	     n++, offset += 8)
		if (function->allocation.homes[n].kind != HOME_NONE)
			x86_move(g, x86_value(g, (struct ir_value){ IR_VIRTUAL, n }), mem(RSP, offset));
}

void x86_prologue(struct generator *g)
{
	push_all(g, callee_saved(g->function));
	if (below_saved_registers(g->function))
		ASSEMBLE(g->a, SUB, reg(RSP), imm(below_saved_registers(g->function)));
	receive_parameters(g);
}

void x86_epilogue(struct generator *g)
{
	if (below_saved_registers(g->function))
		ASSEMBLE(g->a, ADD, reg(RSP), imm(below_saved_registers(g->function)));
	pop_all(g, callee_saved(g->function));
	ASSEMBLE(g->a, RET);
}
