// Arithmetic, comparisons and branches.
#include "script/codegen/x86_generator.h"

static void swap(struct operand *a, struct operand *b)
{
	struct operand first = *a;
	*a = *b;
	*b = first;
}

// A register, memory or a 32-bit immediate.
static struct operand encodable(struct generator *g, struct operand operand, enum gpr scratch)
{
	return operand.kind == OPERAND_IMMEDIATE ? x86_direct(g, operand, scratch) : operand;
}

static bool is_power_of_two(uint64_t value)
{
	return value && !(value & (value - 1));
}

static void multiply(struct generator *g, enum gpr to, struct operand a, struct operand b)
{
	if (b.kind != OPERAND_IMMEDIATE) {
		x86_move(g, reg(to), a);
		ASSEMBLE(g->a, IMUL, reg(to), b);
	} else if (is_power_of_two(b.value)) {
		x86_move(g, reg(to), a);
		ASSEMBLE(g->a, SHL, reg(to), imm(__builtin_ctzll(b.value)));
	} else {
		ASSEMBLE(g->a, IMUL, reg(to), reg(x86_in_register(g, a, to)), b);
	}
}

void x86_arithmetic(struct generator *g, const struct ir_instruction *instruction)
{
	static const ZydisMnemonic mnemonics[] = {
		[IR_ADD] = ZYDIS_MNEMONIC_ADD, [IR_SUBTRACT] = ZYDIS_MNEMONIC_SUB,
		[IR_AND] = ZYDIS_MNEMONIC_AND, [IR_OR] = ZYDIS_MNEMONIC_OR,
		[IR_XOR] = ZYDIS_MNEMONIC_XOR,
	};
	enum ir_op op = instruction->op;
	struct operand a = x86_value(g, instruction->a);
	struct operand b = x86_value(g, instruction->b);
	enum gpr to = x86_work_register(g, instruction);
	if (op != IR_SUBTRACT && (a.kind == OPERAND_IMMEDIATE || is_register(b, to)))
		swap(&a, &b);
	if (is_register(b, to) && !is_register(a, to))
		to = RAX;
	b = encodable(g, b, RDX);

	if (op == IR_MULTIPLY) {
		multiply(g, to, a, b);
	} else if (op == IR_ADD && a.kind == OPERAND_REGISTER && a.base != to &&
		   b.kind == OPERAND_IMMEDIATE) {
		ASSEMBLE(g->a, LEA, reg(to), mem(a.base, b.value));
	} else {
		x86_move(g, reg(to), a);
		assemble(g->a, mnemonics[op], (const struct operand[3]){ reg(to), b });
	}
	x86_move(g, x86_result(g, instruction), reg(to));
}

void x86_shift(struct generator *g, const struct ir_instruction *instruction)
{
	struct operand count = x86_value(g, instruction->b);
	if (count.kind == OPERAND_IMMEDIATE) {
		count.value &= 63;
	} else {
		x86_move(g, reg(RCX), count);
		count = sized(reg(RCX), 1);
	}
	enum gpr to = x86_work_register(g, instruction);
	x86_move(g, reg(to), x86_value(g, instruction->a));
	if (instruction->op == IR_SHIFT_LEFT)
		ASSEMBLE(g->a, SHL, reg(to), count);
	else
		ASSEMBLE(g->a, SAR, reg(to), count);
	x86_move(g, x86_result(g, instruction), reg(to));
}

// Leaves dividend / divisor in %rdx, for a divisor from 2 to 2^63, by Granlund and Montgomery's method.
static void divide_by_magnitude(struct generator *g, enum gpr dividend, uint64_t divisor)
{
	int bits = 64 - __builtin_clzll(divisor - 1);
	if (is_power_of_two(divisor)) {
		// Rounds towards zero by first adding divisor - 1 to a negative dividend.
		ASSEMBLE(g->a, MOV, reg(RDX), reg(dividend));
		ASSEMBLE(g->a, SAR, reg(RDX), imm(63));
		ASSEMBLE(g->a, SHR, reg(RDX), imm(64 - bits));
		ASSEMBLE(g->a, ADD, reg(RDX), reg(dividend));
		ASSEMBLE(g->a, SAR, reg(RDX), imm(bits));
		return;
	}
	// The multiplier has its top bit set, so the signed product is short by one dividend.
	uint64_t multiplier = (uint64_t)(((unsigned __int128)1 << (63 + bits)) / divisor) + 1;
	x86_move(g, reg(RAX), imm((int64_t)multiplier));
	ASSEMBLE(g->a, IMUL, reg(dividend));
	ASSEMBLE(g->a, ADD, reg(RDX), reg(dividend));
	ASSEMBLE(g->a, SAR, reg(RDX), imm(bits - 1));
	ASSEMBLE(g->a, MOV, reg(RAX), reg(dividend));
	ASSEMBLE(g->a, SHR, reg(RAX), imm(63));
	ASSEMBLE(g->a, ADD, reg(RDX), reg(RAX));
}

// Returns the register with the result.
static enum gpr divide_by_constant(struct generator *g, struct operand a, int64_t divisor, bool remainder)
{
	uint64_t magnitude = divisor < 0 ? -(uint64_t)divisor : (uint64_t)divisor;
	enum gpr dividend = x86_in_register(g, a, RCX);
	if (magnitude == 1)
		x86_move(g, reg(RDX), reg(dividend));
	else
		divide_by_magnitude(g, dividend, magnitude);
	if (!remainder) {
		if (divisor < 0)
			ASSEMBLE(g->a, NEG, reg(RDX));
		return RDX;
	}
	multiply(g, RDX, reg(RDX), encodable(g, imm((int64_t)-magnitude), RAX));
	ASSEMBLE(g->a, ADD, reg(RDX), reg(dividend));
	return RDX;
}

static enum gpr divide(struct generator *g, struct operand a, struct operand b, bool remainder)
{
	enum gpr divisor = x86_in_register(g, b, RCX);
	uint32_t by_minus_one = assemble_new_label(g->a);
	uint32_t done = assemble_new_label(g->a);
	x86_move(g, reg(RAX), a);
	// idiv traps on INT64_MIN / -1.
	ASSEMBLE(g->a, CMP, reg(divisor), imm(-1));
	assemble_jump(g->a, IF_EQUAL, by_minus_one);
	ASSEMBLE(g->a, CQO);
	ASSEMBLE(g->a, IDIV, reg(divisor));

	enum code_section section = x86_aside_begin(g, by_minus_one, done);
	if (remainder)
		x86_move(g, reg(RDX), imm(0));
	else
		ASSEMBLE(g->a, NEG, reg(RAX));
	x86_aside_end(g, section, done);
	return remainder ? RDX : RAX;
}

void x86_division(struct generator *g, const struct ir_instruction *instruction)
{
	struct operand a = x86_value(g, instruction->a);
	struct operand b = x86_value(g, instruction->b);
	bool remainder = instruction->op == IR_REMAINDER;
	// A constant 0 can stand behind a check that never lets control through.
	enum gpr result = b.kind == OPERAND_IMMEDIATE && b.value
				  ? divide_by_constant(g, a, b.value, remainder)
				  : divide(g, a, b, remainder);
	x86_move(g, x86_result(g, instruction), reg(result));
}

// Sets the flags, and returns the condition under which the instruction's own holds.
static enum jump_condition compare(struct generator *g, const struct ir_instruction *instruction)
{
	static const struct {
		enum jump_condition straight, swapped;
	} conditions[] = {
		[IR_EQUAL] = { IF_EQUAL, IF_EQUAL },    [IR_UNEQUAL] = { IF_UNEQUAL, IF_UNEQUAL },
		[IR_LESS] = { IF_LESS, IF_GREATER },    [IR_AT_MOST] = { IF_AT_MOST, IF_AT_LEAST },
		[IR_GREATER] = { IF_GREATER, IF_LESS }, [IR_AT_LEAST] = { IF_AT_LEAST, IF_AT_MOST },
	};
	struct operand a = x86_value(g, instruction->a);
	struct operand b = x86_value(g, instruction->b);
	bool swapped = a.kind == OPERAND_IMMEDIATE;
	if (swapped)
		swap(&a, &b);
	b = encodable(g, b, RDX);
	if (a.kind == OPERAND_IMMEDIATE || (a.kind == OPERAND_MEMORY && b.kind == OPERAND_MEMORY))
		a = reg(x86_in_register(g, a, RAX));
	if (a.kind == OPERAND_REGISTER && b.kind == OPERAND_IMMEDIATE && b.value == 0)
		ASSEMBLE(g->a, TEST, a, a);
	else
		ASSEMBLE(g->a, CMP, a, b);
	return swapped ? conditions[instruction->condition].swapped
		       : conditions[instruction->condition].straight;
}

void x86_comparison(struct generator *g, const struct ir_instruction *instruction)
{
	enum gpr to = x86_work_register(g, instruction);
	assemble_set(g->a, compare(g, instruction), to);
	x86_extend(g, to, reg(to), 1, false);
	x86_move(g, x86_result(g, instruction), reg(to));
}

void x86_branch(struct generator *g, const struct ir_instruction *instruction)
{
	const struct ir_instruction *test = instruction;
	if (instruction->a.kind == IR_VIRTUAL) {
		struct home home = g->function->allocation.homes[instruction->a.number];
		if (home.kind == HOME_FOLDED && g->function->ir->code.items[home.number].op == IR_COMPARE)
			test = &g->function->ir->code.items[home.number];
	}
	bool negated = test != instruction && instruction->condition == IR_EQUAL;
	assemble_jump(g->a, compare(g, test) ^ negated, g->labels + instruction->label);
}
