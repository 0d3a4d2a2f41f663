// A function as a whole: its frame, and the walk over its instructions.
#include "script/codegen/x86_generator.h"

enum { FUNCTION_ALIGNMENT = 16 };

static bool is_zero(struct ir_value value)
{
	return value.kind == IR_CONSTANT && value.number == 0;
}

static bool can_fold(const struct ir_instruction *maker, const struct ir_instruction *user)
{
	if (maker->op == IR_COMPARE)
		return user->op == IR_BRANCH && is_zero(user->b) &&
		       (user->condition == IR_EQUAL || user->condition == IR_UNEQUAL);
	if (maker->op != IR_LOAD || maker->space == IR_AT_POINTER)
		return false;
	switch (user->op) {
	case IR_ADD:
	case IR_SUBTRACT:
	case IR_MULTIPLY:
	case IR_AND:
	case IR_OR:
	case IR_XOR:
	case IR_COMPARE:
	case IR_BRANCH:
	case IR_RETURN:
		return true;
	default:
		return false;
	}
}

struct target x86_target(const struct codegen_options *options)
{
	// The first arguments come late, so that a thunk can read them where they are.
	static const uint8_t registers[] = { R8, R9, R10, R11, RSI, RDI, RBX, RBP, R12, R13, R15, R14 };
	return (struct target){
		.registers = registers,
		.register_count = COUNT(registers),
		.callee_saved = SYSV_CALLEE_SAVED,
		.arguments = sysv_convention.arguments,
		.argument_count = sysv_convention.argument_count,
		.clobbers = x86_clobbers,
		.can_fold = can_fold,
		.clock_is_call = !options->clock_is_counter,
	};
}

static bool may_fault(const struct generator *g, const struct ir_instruction *instruction)
{
	return instruction->op == IR_PEEK || instruction->op == IR_POKE ||
	       (instruction->op == IR_ARGUMENT && instruction->index >= g->convention->argument_count);
}

static bool check_instruction(const struct ir_instruction *instruction, struct error *err)
{
	enum ir_op op = instruction->op;
	if ((op == IR_REGISTER || op == IR_SET_REGISTER) && gpr_from_dwarf(instruction->index) == GPR_COUNT)
		return fail(err, "DWARF register %u is not a general register", instruction->index);
	if (op == IR_SET_REGISTER && gpr_from_dwarf(instruction->index) == RSP)
		return fail(err, "the stack pointer cannot be changed");
	if ((op == IR_VECTOR || op == IR_SET_VECTOR) && instruction->index - DWARF_XMM0 >= VECTOR_COUNT)
		return fail(err, "DWARF register %u is not among xmm0 to xmm15", instruction->index);
	if (instruction->op == IR_ARGUMENT && instruction->index >= CODEGEN_MOST_ARGUMENTS)
		return fail(err, "only a function's first %d arguments can be read", CODEGEN_MOST_ARGUMENTS);
	if (instruction->offset > CODEGEN_MOST_OFFSET)
		return fail(
			err,
			"a variable lies more than %d MB into the script's memory; make its arrays smaller",
			CODEGEN_MOST_OFFSET >> 20);
	return true;
}

bool x86_prepare(struct generator *g, uint32_t index, struct error *err)
{
	struct prepared_function *function = &g->functions[index];
	struct function_needs *needs = &g->graph[index].own;
	function->ir = &g->program->functions.items[index];
	uint32_t most_arguments = sysv_convention.argument_count;
	vector_each(instruction, &function->ir->code) {
		if (!check_instruction(instruction, err))
			return false;
		if (instruction->op == IR_CALL && instruction->argument_count > most_arguments)
			most_arguments = instruction->argument_count;
		function->may_fault |= may_fault(g, instruction);
		needs->inputs |= x86_inputs(g, instruction);
	}
	function->flow = flow_analyse(function->ir);
	allocation_make(&function->allocation, function->ir, function->flow, &g->target);
	function->slots_offset = 8 * (most_arguments - sysv_convention.argument_count);
	function->locals_offset = function->slots_offset + 8 * function->allocation.slot_count;
	function->frame_bytes = (uint64_t)function->locals_offset + function->ir->frame_bytes;
	needs->stack_bytes = x86_routine_bytes(function);
	return true;
}

void x86_begin_routine(struct generator *g, uint32_t function)
{
	g->function = &g->functions[function];
	g->labels = assemble_new_labels(g->a, g->function->ir->label_count);
	g->in_thunk = g->on_program_stack = g->in_handler = false;
	g->dropped_bytes = g->changed = 0;
	g->done = assemble_new_label(g->a);
	g->stopped = IR_NO_LABEL;
	g->a->written = 0;
	g->a->unknown = UINT32_MAX;
	assemble_into(g->a, SECTION_HOT);
}

enum code_section x86_aside_begin(struct generator *g, uint32_t start, uint32_t resume)
{
	enum code_section section = assemble_into(g->a, SECTION_COLD);
	if (section == SECTION_COLD)
		assemble_jump(g->a, ALWAYS, resume);
	assemble_bind(g->a, start);
	return section;
}

void x86_aside_end(struct generator *g, enum code_section section, uint32_t resume)
{
	assemble_jump(g->a, ALWAYS, resume);
	assemble_into(g->a, section);
	assemble_bind(g->a, resume);
}

static void leave(struct generator *g, const struct ir_instruction *instruction)
{
	uint32_t label = g->done;
	if (!g->in_handler) {
		x86_move(g, reg(RAX), x86_value(g, instruction->a));
	} else if (g->stopped != IR_NO_LABEL) {
		struct operand outcome = x86_value(g, instruction->a);
		if (outcome.kind != OPERAND_IMMEDIATE) {
			ASSEMBLE(g->a, CMP, outcome, imm(IR_HANDLER_STOPPED));
			assemble_jump(g->a, IF_EQUAL, g->stopped);
		} else if (outcome.value == IR_HANDLER_STOPPED) {
			label = g->stopped;
		}
	}
	assemble_jump(g->a, ALWAYS, label);
}

static void extend(struct generator *g, const struct ir_instruction *instruction)
{
	enum gpr to = x86_work_register(g, instruction);
	struct operand from = x86_value(g, instruction->a);
	if (from.kind == OPERAND_IMMEDIATE)
		from = reg(x86_in_register(g, from, to));
	x86_extend(g, to, from, instruction->width, instruction->is_signed);
	x86_move(g, x86_result(g, instruction), reg(to));
}

static void move(struct generator *g, const struct ir_instruction *instruction)
{
	x86_move(g, x86_result(g, instruction), x86_value(g, instruction->a));
}

static void label(struct generator *g, const struct ir_instruction *instruction)
{
	if (g->flow->first_source != UINT32_MAX)
		assemble_bind(g->a, g->labels + instruction->label);
}

static void jump(struct generator *g, const struct ir_instruction *instruction)
{
	assemble_jump(g->a, ALWAYS, g->labels + instruction->label);
}

static void (*const writers[])(struct generator *, const struct ir_instruction *) = {
	[IR_MOVE] = move,
	[IR_ADD] = x86_arithmetic,
	[IR_SUBTRACT] = x86_arithmetic,
	[IR_MULTIPLY] = x86_arithmetic,
	[IR_DIVIDE] = x86_division,
	[IR_REMAINDER] = x86_division,
	[IR_AND] = x86_arithmetic,
	[IR_OR] = x86_arithmetic,
	[IR_XOR] = x86_arithmetic,
	[IR_SHIFT_LEFT] = x86_shift,
	[IR_SHIFT_RIGHT] = x86_shift,
	[IR_COMPARE] = x86_comparison,
	[IR_EXTEND] = extend,
	[IR_LABEL] = label,
	[IR_JUMP] = jump,
	[IR_BRANCH] = x86_branch,
	[IR_ADDRESS] = x86_access,
	[IR_LOAD] = x86_access,
	[IR_STORE] = x86_access,
	[IR_PEEK] = x86_read_program,
	[IR_ARGUMENT] = x86_read_program,
	[IR_RESULT] = x86_read_program,
	[IR_REGISTER] = x86_read_program,
	[IR_SITE] = x86_read_program,
	[IR_VECTOR] = x86_vector,
	[IR_PC] = x86_find_address,
	[IR_MODULE_BIAS] = x86_find_address,
	[IR_MODULE_TLS] = x86_find_address,
	[IR_POKE] = x86_poke,
	[IR_SET_REGISTER] = x86_set_register,
	[IR_SET_VECTOR] = x86_vector,
	[IR_CLOCK] = x86_clock,
	[IR_CYCLES] = x86_cycles,
	[IR_SHARD_ADD] = x86_shard_add,
	[IR_SHARD_SAMPLE] = x86_shard_sample,
	[IR_CALL] = x86_call,
	[IR_RUNTIME] = x86_call,
	[IR_RETURN] = leave,
};

// Its result is unread or is folded into the next, and it does nothing else.
static bool is_needless(const struct generator *g, const struct ir_instruction *instruction)
{
	if (instruction->result.kind != IR_VIRTUAL || instruction->op == IR_CALL ||
	    instruction->op == IR_RUNTIME || instruction->op == IR_MODULE_BIAS ||
	    instruction->op == IR_MODULE_TLS || may_fault(g, instruction))
		return false;
	enum home_kind kind = g->function->allocation.homes[instruction->result.number].kind;
	return kind == HOME_NONE || kind == HOME_FOLDED;
}

static void change_section(struct generator *g, enum code_section section, bool by_falling)
{
	if (g->a->section == section)
		return;
	uint32_t next = assemble_new_label(g->a);
	if (by_falling)
		assemble_jump(g->a, ALWAYS, next);
	assemble_into(g->a, section);
	assemble_bind(g->a, next);
}

void x86_instructions(struct generator *g)
{
	bool falling = true;
	for (size_t i = 0; i < g->function->ir->code.count; i++) {
		const struct ir_instruction *instruction = &g->function->ir->code.items[i];
		g->flow = &g->function->flow[i];
		if (!g->flow->reachable)
			continue;
		change_section(g, g->flow->cold ? SECTION_COLD : SECTION_HOT, falling);
		if (!is_needless(g, instruction))
			writers[instruction->op](g, instruction);
		falling = falls_through(instruction);
	}
	g->flow = NULL;
	assemble_into(g->a, SECTION_HOT);
}

void x86_function(struct generator *g, uint32_t index)
{
	x86_begin_routine(g, index);
	assemble_bind(g->a, g->function_labels + index);
	x86_prologue(g);
	x86_instructions(g);
	assemble_bind(g->a, g->done);
	x86_epilogue(g);
	assemble_routine(g->a, FUNCTION_ALIGNMENT);
}
