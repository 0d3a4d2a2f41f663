#include "symbols/frame_rules.h"

#include <dwarf.h>

// The psABI's register numbers end near 130.
enum { WORD = 8, MOST_REMEMBERED = 16, MOST_CIE_BYTES = 256, MOST_REGISTERS = 1024 };

struct machine {
	const struct frame_program *program;
	rules_visitor *visit;
	void *user;
	bool is_stopped;
	uint64_t address;
	struct frame_rules now, initial, remembered[MOST_REMEMBERED];
	unsigned depth;
};

static void advance(struct machine *machine, uint64_t distance)
{
	const struct frame_program *program = machine->program;
	if (distance && !machine->is_stopped && machine->address - program->address < program->size)
		machine->is_stopped = !machine->visit(machine->user, machine->address, &machine->now);
	machine->address += distance * program->code_alignment;
}

static int8_t *place_of(struct frame_rules *rules, uint64_t number)
{
	if (number == DWARF_RBP)
		return &rules->rule.rbp;
	if (number == DWARF_RBX)
		return &rules->rule.rbx;
	return number == DWARF_RIP ? &rules->return_address : NULL;
}

static uint16_t bit_of(uint64_t number)
{
	return number < DWARF_RIP ? (uint16_t)(1 << number) : 0;
}

static void set_place(struct machine *machine, uint64_t number, int8_t place)
{
	int8_t *saved = place_of(&machine->now, number);
	if (saved)
		*saved = place;
	machine->now.rbp_is_at_rbp &= number != DWARF_RBP;
	machine->now.moved |= bit_of(number);
}

static void save_at(struct machine *machine, uint64_t number, uint64_t factored)
{
	int64_t offset = (int64_t)(factored * (uint64_t)machine->program->data_alignment);
	bool fits =
		offset && offset % WORD == 0 && offset / WORD >= INT8_MIN && offset / WORD < SAVED_UNKNOWN;
	set_place(machine, number, (int8_t)(fits ? offset / WORD : SAVED_UNKNOWN));
}

static void restore(struct machine *machine, uint64_t number)
{
	const int8_t *initial = place_of(&machine->initial, number);
	if (initial)
		set_place(machine, number, *initial);
	machine->now.moved ^= (machine->now.moved ^ machine->initial.moved) & bit_of(number);
}

static uint8_t kind_based_on(uint64_t number)
{
	if (number == DWARF_RSP || number == DWARF_RBP)
		return number == DWARF_RSP ? CFA_RSP : CFA_RBP;
	return number == DWARF_RBX ? CFA_RBX : CFA_NONE;
}

static struct cursor take_block(struct cursor *in)
{
	uint64_t size = cursor_uleb(in);
	struct cursor block = *in;
	block.left = cursor_skip(in, size) ? size : 0;
	return block;
}

static bool block_is(struct cursor block, const uint8_t *bytes, size_t size)
{
	return block.left == size && memcmp(block.next, bytes, size) == 0;
}

// Knows the expressions of the linker's PLT, of gcc's realigned frames, and of OpenSSL's assembly.
static void define_by_expression(struct unwind_rule *rule, struct cursor block)
{
	static const uint8_t plt_rest[] = { DW_OP_breg16, 0,          DW_OP_lit15, DW_OP_and, DW_OP_lit11,
					    DW_OP_ge,     DW_OP_lit3, DW_OP_shl,   DW_OP_plus };
	static const uint8_t load[] = { DW_OP_deref },
			     load_and_add[] = { DW_OP_deref, DW_OP_plus_uconst, WORD };
	uint64_t number = cursor_unsigned(&block, 1) - DW_OP_breg0;
	rule->offset = (int32_t)cursor_leb128(&block, true);
	rule->kind = CFA_NONE;
	if (number == DWARF_RSP && rule->offset == WORD && block_is(block, plt_rest, sizeof(plt_rest)))
		rule->kind = CFA_PLT;
	else if (number == DWARF_RSP && block_is(block, load_and_add, sizeof(load_and_add)))
		rule->kind = CFA_AT_RSP;
	else if (number == DWARF_RBP && block_is(block, load, sizeof(load)))
		rule->kind = CFA_AT_RBP;
}

// False if the opcode is not about the CFA.
static bool define_cfa(struct machine *machine, unsigned opcode, struct cursor *in)
{
	struct unwind_rule *rule = &machine->now.rule;
	bool is_factored = opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf;
	bool has_base =
		opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_register;
	bool has_offset = is_factored || opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset;
	if (opcode == DW_CFA_def_cfa_expression)
		machine->now.basis = CFA_BY_EXPRESSION;
	else if (has_base && has_offset)
		machine->now.basis = CFA_BY_REGISTER;
	else if ((has_base || has_offset) && machine->now.basis == CFA_BY_EXPRESSION)
		machine->now.basis = CFA_UNKNOWN;
	if (has_base)
		rule->kind = kind_based_on(cursor_uleb(in));
	if (has_offset)
		rule->offset = (int32_t)(cursor_leb128(in, is_factored) *
					 (is_factored ? (uint64_t)machine->program->data_alignment : 1));
	if (opcode == DW_CFA_def_cfa_expression)
		define_by_expression(rule, take_block(in));
	return has_base || has_offset || opcode == DW_CFA_def_cfa_expression;
}

static void define_register(struct machine *machine, unsigned opcode, struct cursor *in)
{
	static const uint8_t at_rbp[] = { DW_OP_breg6, 0 };
	uint64_t number = cursor_uleb(in);
	in->failed |= number >= MOST_REGISTERS && opcode != DW_CFA_GNU_args_size;
	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		save_at(machine, number, cursor_leb128(in, opcode == DW_CFA_offset_extended_sf));
		break;
	case DW_CFA_restore_extended:
		restore(machine, number);
		break;
	case DW_CFA_same_value:
	case DW_CFA_undefined:
		set_place(machine, number, opcode == DW_CFA_same_value ? SAVED_NOWHERE : SAVED_UNKNOWN);
		machine->now.moved &= (uint16_t)~bit_of(number);
		break;
	case DW_CFA_register:
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		cursor_uleb(in);
		set_place(machine, number, SAVED_UNKNOWN);
		break;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		set_place(machine, number, SAVED_UNKNOWN);
		if (block_is(take_block(in), at_rbp, sizeof(at_rbp)) && opcode == DW_CFA_expression)
			machine->now.rbp_is_at_rbp |= number == DWARF_RBP;
		break;
	case DW_CFA_GNU_args_size:
		break;
	default:
		in->failed = true;
	}
}

static bool run(struct machine *machine, struct cursor in)
{
	while (in.left && !in.failed && !machine->is_stopped) {
		unsigned opcode = (unsigned)cursor_unsigned(&in, 1), operand = opcode & ~PRIMARY_OPCODE;
		if ((opcode & PRIMARY_OPCODE) == DW_CFA_advance_loc)
			advance(machine, operand);
		else if ((opcode & PRIMARY_OPCODE) == DW_CFA_offset)
			save_at(machine, operand, cursor_uleb(&in));
		else if ((opcode & PRIMARY_OPCODE) == DW_CFA_restore)
			restore(machine, operand);
		else if (opcode >= DW_CFA_advance_loc1 && opcode <= DW_CFA_advance_loc4)
			advance(machine, cursor_unsigned(&in, (size_t)1 << (opcode - DW_CFA_advance_loc1)));
		else if (opcode == DW_CFA_remember_state && machine->depth < MOST_REMEMBERED)
			machine->remembered[machine->depth++] = machine->now;
		else if (opcode == DW_CFA_restore_state && machine->depth)
			machine->now = machine->remembered[--machine->depth];
		else if (opcode != DW_CFA_nop && !define_cfa(machine, opcode, &in))
			define_register(machine, opcode, &in);
	}
	return !in.failed;
}

void frame_program_run(const struct frame_program *program, rules_visitor *visit, void *user)
{
	struct machine machine = {
		.program = program, .visit = visit, .user = user, .address = program->address
	};
	bool ok = program->initial.left <= MOST_CIE_BYTES && run(&machine, program->initial);
	machine.initial = machine.now;
	if (!ok || !run(&machine, program->instructions))
		machine.now = (struct frame_rules){ 0 };
	advance(&machine, 1);
}
