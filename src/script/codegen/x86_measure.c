// Clocks, and the counters and aggregates in the thread's shard.
#include "runtime/calls.h"
#include "script/codegen/x86_generator.h"

#define RATE(base, field) mem(base, offsetof(struct shared_header, clock.rates[0].field))

static void read_counter(struct generator *g)
{
	ASSEMBLE(g->a, RDTSC);
	ASSEMBLE(g->a, SHL, reg(RDX), imm(32));
	ASSEMBLE(g->a, OR, reg(RAX), reg(RDX));
}

void x86_cycles(struct generator *g, const struct ir_instruction *instruction)
{
	read_counter(g);
	x86_move(g, x86_result(g, instruction), reg(RAX));
}

void x86_clock(struct generator *g, const struct ir_instruction *instruction)
{
	struct operand result = x86_result(g, instruction);
	if (g->target.clock_is_call) {
		x86_call_runtime(g, RUNTIME_CLOCK);
		x86_move(g, result, reg(RAX));
		return;
	}
	enum gpr to = result.kind == OPERAND_REGISTER && result.base != RAX ? result.base : RCX;
	ASSEMBLE(g->a, MOV, reg(to), VIEW(context.shared));
	ASSEMBLE(g->a, MOV, reg32(RAX), sized(mem(to, offsetof(struct shared_header, clock.current)), 4));
	ASSEMBLE(g->a, AND, reg32(RAX), imm(sizeof(struct clock_rate)));
	ASSEMBLE(g->a, ADD, reg(to), reg(RAX));
	read_counter(g);
	ASSEMBLE(g->a, MUL, RATE(to, scale));
	ASSEMBLE(g->a, MOV, reg(to), RATE(to, offset));
	// Cheaper than shrd, which is microcoded on AMD.
	ASSEMBLE(g->a, SHR, reg(RAX), imm(32));
	ASSEMBLE(g->a, SHL, reg(RDX), imm(32));
	ASSEMBLE(g->a, ADD, reg(to), reg(RAX));
	ASSEMBLE(g->a, ADD, reg(to), reg(RDX));
	x86_move(g, result, reg(to));
}

static struct operand shard_value(uint64_t offset)
{
	return gs_mem(SHARD(values).value + (int64_t)offset);
}

void x86_shard_add(struct generator *g, const struct ir_instruction *instruction)
{
	ASSEMBLE(g->a, ADD, shard_value(instruction->offset),
		 x86_direct(g, x86_value(g, instruction->a), RAX));
}

// With the key in %rdx. A new extreme soon becomes rare.
static void keep_greater(struct generator *g, struct operand extreme)
{
	uint32_t greater = assemble_new_label(g->a);
	uint32_t done = assemble_new_label(g->a);
	ASSEMBLE(g->a, CMP, reg(RDX), extreme);
	assemble_jump(g->a, IF_ABOVE, greater);

	enum code_section section = x86_aside_begin(g, greater, done);
	ASSEMBLE(g->a, MOV, extreme, reg(RDX));
	x86_aside_end(g, section, done);
}

// Pays what the shard owes, and owes the word at index %rdx past `first_word` instead.
static void owe(struct generator *g, uint64_t first_word)
{
	struct operand owed = sized(SHARD(owed), 4);
	uint32_t paid = assemble_new_label(g->a);
	ASSEMBLE(g->a, MOV, reg32(RAX), owed);
	ASSEMBLE(g->a, ADD, reg32(RDX), imm((int64_t)first_word + 1));
	ASSEMBLE(g->a, MOV, owed, reg32(RDX));
	// Any process can write there.
	ASSEMBLE(g->a, DEC, reg32(RAX));
	ASSEMBLE(g->a, CMP, reg32(RAX), imm(g->program->shard_value_bytes / 8 - 1));
	assemble_jump(g->a, IF_ABOVE, paid);
	ASSEMBLE(g->a, ADD, indexed(shard_value(0), RAX), imm(1));
	assemble_bind(g->a, paid);
}

// %rdx counts from the bucket of 1.
static void count_in_bucket(struct generator *g, enum gpr sample, uint64_t buckets)
{
	uint32_t not_positive = assemble_new_label(g->a);
	uint32_t count = assemble_new_label(g->a);
	ASSEMBLE(g->a, TEST, reg(sample), reg(sample));
	assemble_jump(g->a, IF_AT_MOST, not_positive);
	ASSEMBLE(g->a, BSR, reg(RDX), reg(sample));

	enum code_section section = x86_aside_begin(g, not_positive, count);
	ASSEMBLE(g->a, MOV, reg(RDX), imm(-1));
	assemble_jump(g->a, IF_EQUAL, count);
	ASSEMBLE(g->a, IMUL, reg(RDX), reg(sample));
	ASSEMBLE(g->a, BSR, reg(RDX), reg(RDX));
	ASSEMBLE(g->a, NOT, reg(RDX));
	ASSEMBLE(g->a, DEC, reg(RDX));
	x86_aside_end(g, section, count);

	uint64_t bucket_of_one = buckets + (LOG_BUCKET_OF_ZERO + 1) * sizeof(int64_t);
	if (g->options->may_owe)
		owe(g, bucket_of_one / sizeof(int64_t));
	else
		ASSEMBLE(g->a, ADD, indexed(shard_value(bucket_of_one), RDX), imm(1));
}

void x86_shard_sample(struct generator *g, const struct ir_instruction *instruction)
{
	uint64_t offset = instruction->offset;
	enum gpr sample = x86_in_register(g, x86_value(g, instruction->a), RAX);
	ASSEMBLE(g->a, ADD, shard_value(offset + offsetof(struct aggregate, count)), imm(1));
	ASSEMBLE(g->a, ADD, shard_value(offset + offsetof(struct aggregate, sum)), reg(sample));
	ASSEMBLE(g->a, MOV, reg(RDX), imm(INT64_MIN));
	ASSEMBLE(g->a, XOR, reg(RDX), reg(sample));
	keep_greater(g, shard_value(offset + offsetof(struct aggregate, max_key)));
	ASSEMBLE(g->a, NOT, reg(RDX));
	keep_greater(g, shard_value(offset + offsetof(struct aggregate, min_key)));
	if (instruction->index == 1)
		count_in_bucket(g, sample, offset + sizeof(struct aggregate));
}

void x86_inline_counter(struct handler_code *code, const struct ir_program *program,
			const struct ir_handler *handler)
{
	if (handler->role != IR_AT_SITE || handler->lock != IR_NO_LOCK || handler->may_stop)
		return;
	const struct ir_instruction *add = NULL;
	vector_each(instruction, &program->functions.items[handler->function].code) {
		if (instruction->op == IR_RETURN)
			break;
		if (instruction->op == IR_LABEL)
			continue;
		if (add || instruction->op != IR_SHARD_ADD)
			return;
		add = instruction;
	}
	if (add && add->a.kind == IR_CONSTANT && fits_32(add->a.number))
		code->inline_size = assemble_alone(
			code->inline_bytes, ZYDIS_MNEMONIC_ADD,
			(const struct operand[3]){ shard_value(add->offset), imm(add->a.number) });
}
