// Operands: where values and Stylet's own memory are, and moves between them.
#include "script/codegen/x86_generator.h"

static struct operand in_frame(const struct generator *g, uint64_t offset)
{
	return mem(RSP, (int64_t)(g->pushed_bytes + offset));
}

struct operand x86_value(struct generator *g, struct ir_value value)
{
	if (value.kind != IR_VIRTUAL)
		return imm(value.kind == IR_CONSTANT ? value.number : 0);
	struct home home = g->function->allocation.homes[value.number];
	if (home.kind == HOME_REGISTER)
		return reg(home.number);
	if (home.kind == HOME_SLOT)
		return in_frame(g, g->function->slots_offset + sizeof(int64_t) * home.number);
	if (home.kind == HOME_FOLDED) {
		const struct ir_instruction *load = &g->function->ir->code.items[home.number];
		return x86_in_space(g, load->space, load->offset);
	}
	return reg(RAX);
}

struct operand x86_result(struct generator *g, const struct ir_instruction *instruction)
{
	return instruction->result.kind == IR_VIRTUAL ? x86_value(g, instruction->result) : reg(RAX);
}

enum gpr x86_work_register(struct generator *g, const struct ir_instruction *instruction)
{
	struct operand result = x86_result(g, instruction);
	return result.kind == OPERAND_REGISTER ? result.base : RAX;
}

static bool same_place(struct operand a, struct operand b)
{
	return a.kind == b.kind && a.base == b.base && a.value == b.value && a.in_gs == b.in_gs;
}

static void load(struct generator *g, enum gpr to, struct operand from)
{
	if (from.kind == OPERAND_IMMEDIATE && from.value == 0)
		ASSEMBLE(g->a, XOR, reg32(to), reg32(to));
	else if (from.kind == OPERAND_IMMEDIATE && from.value == (uint32_t)from.value)
		ASSEMBLE(g->a, MOV, reg32(to), imm((int32_t)from.value));
	else if (!is_register(from, to))
		ASSEMBLE(g->a, MOV, reg(to), from);
}

void x86_move(struct generator *g, struct operand to, struct operand from)
{
	if (to.kind == OPERAND_REGISTER)
		load(g, to.base, from);
	else if (!same_place(to, from))
		ASSEMBLE(g->a, MOV, to, x86_direct(g, from, RAX));
}

enum gpr x86_in_register(struct generator *g, struct operand operand, enum gpr scratch)
{
	if (operand.kind == OPERAND_REGISTER)
		return operand.base;
	load(g, scratch, operand);
	return scratch;
}

struct operand x86_direct(struct generator *g, struct operand operand, enum gpr scratch)
{
	if (operand.kind == OPERAND_IMMEDIATE && fits_32(operand.value))
		return operand;
	return reg(x86_in_register(g, operand, scratch));
}

void x86_extend(struct generator *g, enum gpr to, struct operand from, unsigned width, bool is_signed)
{
	from = sized(from, width);
	if (width == 8)
		ASSEMBLE(g->a, MOV, reg(to), from);
	else if (width == 4 && is_signed)
		ASSEMBLE(g->a, MOVSXD, reg(to), from);
	else if (width == 4)
		ASSEMBLE(g->a, MOV, reg32(to), from);
	else if (is_signed)
		ASSEMBLE(g->a, MOVSX, reg(to), from);
	else
		ASSEMBLE(g->a, MOVZX, reg32(to), from);
}

void x86_note_rcx(struct generator *g, enum ir_space space)
{
	g->rcx_space = space;
	g->a->unknown &= ~GPR_BIT(RCX);
}

static bool rcx_holds(const struct generator *g, enum ir_space space)
{
	return g->rcx_space == space && !(g->a->unknown & GPR_BIT(RCX));
}

// Where the address of a space is kept, or no operand if it lies at a fixed place.
static struct operand space_pointer(const struct generator *g, enum ir_space space)
{
	switch (space) {
	case IR_IN_CONSTANTS:
		return VIEW(context.constants);
	case IR_IN_GLOBALS:
		return VIEW(context.globals);
	case IR_IN_POUCH:
		// A thunk pushes its record last and pops it first, so the pouch lies just above the top.
		return g->in_thunk ? VIEW(calls_top) : VIEW(hit.pouch);
	default:
		return (struct operand){ .kind = OPERAND_NONE };
	}
}

struct operand x86_in_space(struct generator *g, enum ir_space space, uint32_t offset)
{
	if (space == IR_IN_FRAME)
		return in_frame(g, (uint64_t)g->function->locals_offset + offset);
	if (space == IR_IN_CONTEXT)
		return gs_mem(VIEW(context).value + offset);
	if (space == IR_IN_SHARD)
		return gs_mem(SHARD(values).value + offset);
	if (!rcx_holds(g, space)) {
		load(g, RCX, space_pointer(g, space));
		x86_note_rcx(g, space);
	}
	return mem(RCX, offset);
}

static struct operand accessed(struct generator *g, const struct ir_instruction *instruction)
{
	if (instruction->space != IR_AT_POINTER)
		return x86_in_space(g, instruction->space, instruction->offset);
	return mem(x86_in_register(g, x86_value(g, instruction->a), RCX), instruction->offset);
}

static void take_address(struct generator *g, const struct ir_instruction *instruction)
{
	enum gpr to = x86_work_register(g, instruction);
	struct operand pointer = space_pointer(g, instruction->space);
	struct operand memory = mem(to, instruction->offset);
	if (pointer.kind && !rcx_holds(g, instruction->space))
		load(g, to, pointer);
	else
		memory = accessed(g, instruction);
	if (memory.in_gs) {
		load(g, to, VIEW(self));
		memory = mem(to, memory.value - GS_THREAD);
	}
	if (memory.value)
		ASSEMBLE(g->a, LEA, reg(to), memory);
	else
		load(g, to, reg(memory.base));
	x86_move(g, x86_result(g, instruction), reg(to));
}

void x86_access(struct generator *g, const struct ir_instruction *instruction)
{
	if (instruction->op == IR_ADDRESS)
		take_address(g, instruction);
	else if (instruction->op == IR_LOAD)
		x86_move(g, x86_result(g, instruction), accessed(g, instruction));
	else
		x86_move(g, accessed(g, instruction), x86_value(g, instruction->b));
}
