// Reading and changing the probed program: its registers, its memory and the site that it hit.
//
// A thunk reads registers and the site where they are. Other routines read the view's `hit`. A register that
// the handler may change lives there too, until the handler ends. Nothing of ours uses a vector register, so
// those are the program's throughout.
#include "script/codegen/x86_generator.h"

// The register that an instruction reads, or GPR_COUNT.
static enum gpr register_read(const struct generator *g, const struct ir_instruction *instruction)
{
	switch (instruction->op) {
	case IR_ARGUMENT:
		if (instruction->index >= g->convention->argument_count)
			return RSP;
		return g->convention->arguments[instruction->index];
	case IR_RESULT:
		return g->convention->result;
	case IR_REGISTER:
		return gpr_from_dwarf(instruction->index);
	default:
		return GPR_COUNT;
	}
}

uint64_t x86_inputs(const struct generator *g, const struct ir_instruction *instruction)
{
	if (instruction->op == IR_SET_REGISTER) {
		uint64_t bit = GPR_BIT(gpr_from_dwarf(instruction->index));
		return bit | bit << CHANGED_SHIFT;
	}
	enum gpr r = register_read(g, instruction);
	if (r != GPR_COUNT)
		return GPR_BIT(r);
	return instruction->op == IR_SITE ? INPUT_SITE : 0;
}

int x86_red_zone_slot(enum gpr r)
{
	// The registers that are used most come first, to share a cache line with the return address.
	static const uint8_t order[GPR_COUNT] = {
		[RAX] = 1, [RSP] = 2,  [RCX] = 3,  [RDX] = 4,  [RSI] = 5,  [RDI] = 6,  [R8] = 7,   [R9] = 8,
		[R10] = 9, [R11] = 10, [RBX] = 11, [RBP] = 12, [R12] = 13, [R13] = 14, [R14] = 15, [R15] = 16,
	};
	return -8 * order[r];
}

struct operand x86_at_return_address(struct generator *g, int64_t offset, enum gpr scratch)
{
	if (g->on_program_stack)
		return mem(RSP, offset);
	ASSEMBLE(g->a, MOV, reg(scratch), VIEW(program_sp));
	return mem(scratch, offset);
}

void x86_program_register(struct generator *g, enum gpr to, enum gpr which)
{
	// Outside loops, whatever may have run before has been assembled, apart from the prologue's use of
	// %rax.
	bool intact = !((g->a->written | GPR_BIT(RAX)) & GPR_BIT(which)) && !(g->flow && g->flow->in_loop);
	if (!g->in_thunk || (g->changed & GPR_BIT(which))) {
		x86_move(g, reg(to), VIEW(hit.registers.value[which]));
	} else if (which == RSP) {
		ASSEMBLE(g->a, LEA, reg(to), x86_at_return_address(g, 8 + g->dropped_bytes, to));
	} else if (intact) {
		x86_move(g, reg(to), reg(which));
	} else {
		g->a->written |= GPR_BIT(which); // so that it is saved
		x86_move(g, reg(to), x86_at_return_address(g, x86_red_zone_slot(which), to));
	}
}

void x86_site(struct generator *g, enum gpr to)
{
	if (!g->in_thunk) {
		x86_move(g, reg(to), VIEW(hit.site));
		return;
	}
	uint32_t diverted = assemble_new_label(g->a);
	uint32_t done = assemble_new_label(g->a);
	struct operand number = sized(mem(to, SITE_NUMBER_OFFSET), 4);
	ASSEMBLE(g->a, MOV, reg(to), x86_at_return_address(g, 0, to));
	ASSEMBLE(g->a, MOV, reg32(to), number);
	ASSEMBLE(g->a, CMP, reg32(to), imm((int32_t)DIVERTED_SITE));
	assemble_jump(g->a, IF_EQUAL, diverted);

	enum code_section section = x86_aside_begin(g, diverted, done);
	ASSEMBLE(g->a, MOV, reg(to), VIEW(diverted_return));
	ASSEMBLE(g->a, MOV, reg32(to), number);
	x86_aside_end(g, section, done);
}

static void allow_fault(struct generator *g, uint32_t label)
{
	uint32_t marker = SAFE_LOAD_MARKER;
	assemble_bytes(g->a, &marker, sizeof(marker));
	assemble_distance(g->a, label);
}

void x86_safe_load(struct generator *g, enum gpr to, struct operand from, bool is_signed, uint32_t label)
{
	allow_fault(g, label);
	x86_extend(g, to, from, from.size, is_signed);
}

static void peek(struct generator *g, const struct ir_instruction *instruction, struct operand from)
{
	bool has_label = instruction->label != IR_NO_LABEL;
	uint32_t label = has_label ? g->labels + instruction->label : assemble_new_label(g->a);
	enum gpr to = x86_work_register(g, instruction);
	x86_safe_load(g, to, from, instruction->is_signed, label);
	x86_move(g, x86_result(g, instruction), reg(to));
	if (!has_label)
		assemble_bind(g->a, label);
}

void x86_read_program(struct generator *g, const struct ir_instruction *instruction)
{
	enum gpr to = x86_work_register(g, instruction);
	enum gpr which = register_read(g, instruction);
	if (instruction->op == IR_PEEK) {
		enum gpr address = x86_in_register(g, x86_value(g, instruction->a), RAX);
		peek(g, instruction, sized(mem(address, 0), instruction->width));
		return;
	}
	if (instruction->op == IR_ARGUMENT && which == RSP) {
		x86_program_register(g, RAX, RSP);
		peek(g, instruction,
		     mem(RAX, 8 + 8 * ((int64_t)instruction->index - g->convention->argument_count)));
		return;
	}
	if (instruction->op == IR_SITE)
		x86_site(g, to);
	else if (which != GPR_COUNT) // x86_prepare() refuses the rest
		x86_program_register(g, to, which);
	x86_move(g, x86_result(g, instruction), reg(to));
}

void x86_vector(struct generator *g, const struct ir_instruction *instruction)
{
	enum { REX_W = 0x48, REX_R = 4, PEXTRQ = 0x16, PINSRQ = 0x22, WITH_RAX = 0xc0 };
	bool sets = instruction->op == IR_SET_VECTOR;
	unsigned number = instruction->index - DWARF_XMM0;
	if (sets)
		x86_move(g, reg(RAX), x86_value(g, instruction->a));
	// These forms leave the rest of the register as it is, at any width.
	const uint8_t bytes[] = { 0x66,
				  REX_W | (number >= 8 ? REX_R : 0),
				  0x0f,
				  0x3a,
				  sets ? PINSRQ : PEXTRQ,
				  WITH_RAX | (number % 8) << 3,
				  !sets && instruction->offset };
	assemble_bytes(g->a, bytes, sizeof(bytes));
	if (sets)
		return;
	g->a->written |= GPR_BIT(RAX);
	x86_move(g, x86_result(g, instruction), reg(RAX));
}

void x86_find_address(struct generator *g, const struct ir_instruction *instruction)
{
	enum ir_op op = instruction->op;
	struct detour detour = x86_detour_begin(g);
	x86_move(g, reg(RSI), imm(op == IR_PC ? SOUGHT_PC : op == IR_MODULE_BIAS ? SOUGHT_BIAS : SOUGHT_TLS));
	x86_move(g, reg(RDX), imm(instruction->index));
	x86_call_service(g, offsetof(struct services, find_address));
	x86_detour_end(g, detour);
	if (op != IR_PC && instruction->label != IR_NO_LABEL) {
		ASSEMBLE(g->a, CMP, reg(RAX), imm((int64_t)NO_ADDRESS));
		assemble_jump(g->a, IF_EQUAL, g->labels + instruction->label);
	}
	x86_move(g, x86_result(g, instruction), reg(RAX));
}

void x86_poke(struct generator *g, const struct ir_instruction *instruction)
{
	bool has_label = instruction->label != IR_NO_LABEL;
	uint32_t label = has_label ? g->labels + instruction->label : assemble_new_label(g->a);
	enum gpr value = x86_in_register(g, x86_value(g, instruction->b), RDX);
	enum gpr address = x86_in_register(g, x86_value(g, instruction->a), RAX);
	allow_fault(g, label);
	ASSEMBLE(g->a, MOV, sized(mem(address, 0), instruction->width),
		 sized(reg(value), instruction->width));
	if (!has_label)
		assemble_bind(g->a, label);
}

void x86_set_register(struct generator *g, const struct ir_instruction *instruction)
{
	x86_move(g, VIEW(hit.registers.value[gpr_from_dwarf(instruction->index)]),
		 x86_value(g, instruction->a));
}
