// Runs a DWARF expression on expressions instead of numbers.
#include "symbols/debug/internal.h"
#include "symbols/loader_data.h"

enum { DEEPEST_STACK = 64, MOST_STEPS = 2000, MOST_CONSTANT_BYTES = 4096, DWARF_XMM0 = 17 };

static const char TOO_INVOLVED[] = "the compiler describes it by a calculation that Stylet cannot repeat";

struct operand {
	expression value; // extended from `size` bytes; NULL if it is in a vector register
	unsigned vector;
	uint8_t size; // 0 for DWARF's generic type
	bool is_signed, is_float;
};

struct evaluation {
	struct debug *debug;
	struct description *description;
	const struct viewpoint *viewpoint;
	struct operand stack[DEEPEST_STACK];
	size_t depth;
	const char *failure; // of the piece being read

	bool has_place; // the piece is in `place` or `bytes`, and not in memory
	struct debug_piece place;
	Dwarf_Block bytes;
	piece_list pieces;
	bool has_pieces;
	const char *first_failure;
};

static void give_up(struct evaluation *e, const char *why)
{
	if (!e->failure)
		e->failure = why;
}

static void push_operand(struct evaluation *e, struct operand operand)
{
	if (e->depth == DEEPEST_STACK)
		give_up(e, TOO_INVOLVED);
	else
		e->stack[e->depth++] = operand;
}

static void push_as(struct evaluation *e, struct operand type, expression value)
{
	type.value = type.is_float ? value : make_extended(e->debug, value, type.size, type.is_signed);
	if (!type.value)
		give_up(e, TOO_INVOLVED);
	push_operand(e, type);
}

static void push(struct evaluation *e, expression value)
{
	push_as(e, (struct operand){ 0 }, value);
}

static struct operand peek(struct evaluation *e, uint64_t index)
{
	if (index < e->depth)
		return e->stack[e->depth - 1 - index];
	give_up(e, DAMAGED);
	return (struct operand){ 0 };
}

static struct operand pop_any(struct evaluation *e)
{
	struct operand top = peek(e, 0);
	e->depth -= e->depth > 0;
	return top;
}

static struct operand pop(struct evaluation *e)
{
	struct operand top = pop_any(e);
	if (top.is_float || !top.value)
		give_up(e, TOO_INVOLVED);
	return top;
}

static bool is_vector_register(uint64_t number)
{
	return number - DWARF_XMM0 < VECTOR_COUNT;
}

static expression register_value(struct evaluation *e, uint64_t number)
{
	enum gpr gpr = gpr_from_dwarf((uint32_t)MIN(number, UINT32_MAX));
	if (gpr != GPR_COUNT)
		return make_register(e->debug, gpr);
	give_up(e, "it is in a register that Stylet does not read, such as one of the x87");
	return NULL;
}

static struct operand register_operand(struct evaluation *e, uint64_t number, struct operand type)
{
	if (is_vector_register(number))
		type.vector = (unsigned)number - DWARF_XMM0;
	else
		type.value = make_extended(e->debug, register_value(e, number), type.size, type.is_signed);
	return type;
}

static bool names_register(const Dwarf_Op *op, uint64_t *number_ret)
{
	*number_ret = op->atom == DW_OP_regx ? op->number : (uint64_t)(op->atom - DW_OP_reg0);
	return op->atom == DW_OP_regx || (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31);
}

static struct operand base_type(struct evaluation *e, Dwarf_Attribute *attribute, const Dwarf_Op *op)
{
	Dwarf_Die die;
	uint64_t size, encoding;
	if (dwarf_getlocation_die(attribute, op, &die) != 0 || !die_number(&die, DW_AT_byte_size, &size) ||
	    !die_number(&die, DW_AT_encoding, &encoding) || size > WORD) {
		give_up(e, TOO_INVOLVED);
		return (struct operand){ 0 };
	}
	// LLVM has a type of one bit, which it rounds down to no bytes.
	return (struct operand){ .size = (uint8_t)MAX(size, 1),
				 .is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char,
				 .is_float = encoding == DW_ATE_float || encoding == DW_ATE_complex_float ||
					     encoding == DW_ATE_decimal_float };
}

static void push_entry_value(struct evaluation *e, const Dwarf_Op *op)
{
	Dwarf_Attribute inner;
	Dwarf_Op *ops;
	size_t count;
	uint64_t number;
	if (!e->viewpoint->is_entry)
		give_up(e, "it is optimised out here; only its value at the function's entry is known");
	else if (dwarf_getlocation_attr(&e->description->attribute, op, &inner) != 0 ||
		 dwarf_getlocation(&inner, &ops, &count) != 0 || count != 1)
		give_up(e, TOO_INVOLVED);
	else if (names_register(ops, &number))
		push_operand(e, register_operand(e, number, (struct operand){ 0 }));
	else if (ops->atom == DW_OP_regval_type || ops->atom == DW_OP_GNU_regval_type)
		push_operand(e, register_operand(e, ops->number, base_type(e, &inner, ops)));
	else
		give_up(e, OPTIMISED_OUT);
}

static expression frame_base(struct evaluation *e)
{
	struct viewpoint viewpoint = *e->viewpoint;
	struct description base;
	expression address = NULL;
	if (viewpoint.function && description_at(viewpoint.function, DW_AT_frame_base, viewpoint.at, &base)) {
		viewpoint.function = NULL;
		address = evaluate_address(e->debug, &base, &viewpoint);
	}
	if (!address)
		give_up(e, "its function's frame cannot be found at this place");
	return address;
}

// An operand that is kept in .debug_addr.
static uint64_t indexed_operand(struct evaluation *e, const Dwarf_Op *op)
{
	Dwarf_Attribute found;
	uint64_t value = 0;
	if (dwarf_getlocation_attr(&e->description->attribute, op, &found) != 0 ||
	    (dwarf_formaddr(&found, &value) != 0 && dwarf_formudata(&found, &value) != 0))
		give_up(e, DAMAGED);
	return value;
}

// These are offsets of thread-local variables. GCC stores their addresses in the file instead.
static uint64_t indexed_constant(struct evaluation *e, const Dwarf_Op *op)
{
	uint64_t value = indexed_operand(e, op);
	struct tls_segment tls = module_tls_segment(e->debug->module);
	bool is_address = die_producer(&e->description->variable) == BY_GCC &&
			  range_holds(tls.address, tls.size, value);
	return is_address ? value - tls.address : value;
}

static void push_address(struct evaluation *e, const Dwarf_Op *op, uint64_t address)
{
	const struct module_facts *facts = &e->debug->module->facts;
	const Dwarf_Op *next = op + 1 < e->description->operations + e->description->count ? op + 1 : op;
	if (next->atom == DW_OP_form_tls_address || next->atom == DW_OP_GNU_push_tls_address)
		push(e, make_constant(e->debug, (int64_t)address));
	else if (address <= facts->start || address > facts->end)
		give_up(e, "the linker discarded it");
	else
		push(e, variable_address(e->debug, address));
}

static void push_typed_constant(struct evaluation *e, const Dwarf_Op *op)
{
	struct operand type = base_type(e, &e->description->attribute, op);
	Dwarf_Attribute found;
	Dwarf_Block block;
	int64_t value = 0;
	if (dwarf_getlocation_attr(&e->description->attribute, op, &found) != 0 ||
	    dwarf_formblock(&found, &block) != 0 || block.length > WORD)
		give_up(e, TOO_INVOLVED);
	else
		memcpy(&value, block.data, block.length);
	push_as(e, type, make_constant(e->debug, value));
}

static void convert(struct evaluation *e, const Dwarf_Op *op)
{
	struct operand from = pop_any(e);
	struct operand to = op->number ? base_type(e, &e->description->attribute, op) : (struct operand){ 0 };
	bool keeps_bits = op->atom == DW_OP_reinterpret || op->atom == DW_OP_GNU_reinterpret;
	if (!keeps_bits && (from.is_float || to.is_float))
		give_up(e, TOO_INVOLVED);
	push_as(e, to, from.value);
}

static bool run_binary(struct evaluation *e, uint8_t atom)
{
	static const struct {
		uint8_t atom, operation;
		bool swaps;
	} table[] = {
		{ DW_OP_plus, DEBUG_ADD, false },
		{ DW_OP_minus, DEBUG_SUBTRACT, false },
		{ DW_OP_mul, DEBUG_MULTIPLY, false },
		{ DW_OP_div, DEBUG_DIVIDE, false },
		{ DW_OP_mod, DEBUG_REMAINDER, false },
		{ DW_OP_and, DEBUG_AND, false },
		{ DW_OP_or, DEBUG_OR, false },
		{ DW_OP_xor, DEBUG_XOR, false },
		{ DW_OP_shl, DEBUG_SHIFT_LEFT, false },
		{ DW_OP_shr, DEBUG_SHIFT_RIGHT, false },
		{ DW_OP_shra, DEBUG_SHIFT_RIGHT_SIGNED, false },
		{ DW_OP_eq, DEBUG_EQUAL, false },
		{ DW_OP_ne, DEBUG_NOT_EQUAL, false },
		{ DW_OP_lt, DEBUG_LESS, false },
		{ DW_OP_le, DEBUG_LESS_OR_EQUAL, false },
		{ DW_OP_gt, DEBUG_LESS, true },
		{ DW_OP_ge, DEBUG_LESS_OR_EQUAL, true },
	};
	for (size_t i = 0; i < COUNT(table); i++) {
		if (table[i].atom != atom)
			continue;
		enum debug_operation operation = table[i].operation;
		struct operand right = pop(e), left = pop(e);
		bool is_unsigned_word = left.size == WORD && !left.is_signed;
		if ((is_unsigned_word && (operation == DEBUG_DIVIDE || operation >= DEBUG_LESS)) ||
		    (left.is_signed && operation == DEBUG_REMAINDER))
			give_up(e, TOO_INVOLVED);
		if (operation == DEBUG_SHIFT_RIGHT || operation == DEBUG_SHIFT_RIGHT_SIGNED)
			left.value = make_extended(e->debug, left.value, left.size,
						   operation != DEBUG_SHIFT_RIGHT);
		push_as(e, operation >= DEBUG_EQUAL ? (struct operand){ 0 } : left,
			table[i].swaps ? make_binary(e->debug, operation, right.value, left.value)
				       : make_binary(e->debug, operation, left.value, right.value));
		return true;
	}
	return false;
}

static bool run_unary(struct evaluation *e, const Dwarf_Op *op)
{
	struct debug *debug = e->debug;
	struct operand top;
	switch (op->atom) {
	case DW_OP_plus_uconst:
		top = pop(e);
		push_as(e, top, make_with(debug, DEBUG_ADD, top.value, (int64_t)op->number));
		return true;
	case DW_OP_neg:
	case DW_OP_not:
		top = pop(e);
		push_as(e, top,
			make_with(debug, op->atom == DW_OP_neg ? DEBUG_MULTIPLY : DEBUG_XOR, top.value, -1));
		return true;
	case DW_OP_abs: {
		top = pop(e);
		expression sign = make_with(debug, DEBUG_SHIFT_RIGHT_SIGNED, top.value, 63);
		push_as(e, top,
			make_binary(debug, DEBUG_SUBTRACT, make_binary(debug, DEBUG_XOR, top.value, sign),
				    sign));
		return true;
	}
	case DW_OP_deref:
	case DW_OP_deref_size:
		push(e, make_load(debug, pop(e).value, op->atom == DW_OP_deref ? WORD : op->number));
		return true;
	case DW_OP_deref_type:
	case DW_OP_GNU_deref_type:
		top = pop(e);
		push_as(e, base_type(e, &e->description->attribute, op),
			make_load(debug, top.value, op->number));
		return true;
	case DW_OP_convert:
	case DW_OP_GNU_convert:
	case DW_OP_reinterpret:
	case DW_OP_GNU_reinterpret:
		convert(e, op);
		return true;
	case DW_OP_form_tls_address:
	case DW_OP_GNU_push_tls_address:
		push(e, make_binary(debug, DEBUG_ADD, make_leaf(debug, DEBUG_TLS_BLOCK, 0), pop(e).value));
		return true;
	default:
		return false;
	}
}

static bool run_shuffle(struct evaluation *e, const Dwarf_Op *op)
{
	switch (op->atom) {
	case DW_OP_dup:
	case DW_OP_over:
	case DW_OP_pick:
		push_operand(e, peek(e, op->atom == DW_OP_pick ? op->number : op->atom == DW_OP_over));
		return true;
	case DW_OP_drop:
		pop_any(e);
		return true;
	case DW_OP_swap:
	case DW_OP_rot: {
		struct operand first = pop_any(e), second = pop_any(e);
		if (op->atom == DW_OP_rot) {
			struct operand third = pop_any(e);
			push_operand(e, first);
			first = third;
		}
		push_operand(e, first);
		push_operand(e, second);
		return true;
	}
	default:
		return op->atom == DW_OP_nop;
	}
}

// Operations that refer to their unit's tables and entries.
static bool run_unit_source(struct evaluation *e, const Dwarf_Op *op)
{
	struct debug *debug = e->debug;
	uint8_t atom = op->atom;
	if (atom == DW_OP_addrx || atom == DW_OP_GNU_addr_index)
		push_address(e, op, indexed_operand(e, op));
	else if (atom == DW_OP_constx || atom == DW_OP_GNU_const_index)
		push(e, make_constant(debug, (int64_t)indexed_constant(e, op)));
	else if (atom == DW_OP_const_type || atom == DW_OP_GNU_const_type)
		push_typed_constant(e, op);
	else if (atom == DW_OP_regval_type || atom == DW_OP_GNU_regval_type)
		push_operand(e,
			     register_operand(e, op->number, base_type(e, &e->description->attribute, op)));
	else if (atom == DW_OP_entry_value || atom == DW_OP_GNU_entry_value)
		push_entry_value(e, op);
	else
		return false;
	return true;
}

static bool run_source(struct evaluation *e, const Dwarf_Op *op)
{
	struct debug *debug = e->debug;
	uint8_t atom = op->atom;
	if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31)
		push(e, make_constant(debug, atom - DW_OP_lit0));
	else if (atom >= DW_OP_const1u && atom <= DW_OP_consts)
		push(e, make_constant(debug, (int64_t)op->number));
	else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31 && is_vector_register(atom - DW_OP_breg0) &&
		 !op->number)
		push_operand(e, register_operand(e, atom - DW_OP_breg0, (struct operand){ 0 }));
	else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31)
		push(e,
		     make_with(debug, DEBUG_ADD, register_value(e, atom - DW_OP_breg0), (int64_t)op->number));
	else if (atom == DW_OP_bregx)
		push(e, make_with(debug, DEBUG_ADD, register_value(e, op->number), (int64_t)op->number2));
	else if (atom == DW_OP_fbreg)
		push(e, make_with(debug, DEBUG_ADD, frame_base(e), (int64_t)op->number));
	else if (atom == DW_OP_call_frame_cfa && e->description->attribute.cu)
		push(e, e->viewpoint->is_entry ? make_with(debug, DEBUG_ADD, make_register(debug, RSP), WORD)
					       : frame_address(debug, e->viewpoint->at.address));
	else if (atom == DW_OP_addr)
		push_address(e, op, op->number);
	else // a rule for unwinding has no unit
		return e->description->attribute.cu && run_unit_source(e, op);
	return true;
}

static void place_operand(struct evaluation *e, struct operand operand, bool is_register)
{
	e->has_place = true;
	if (!operand.value)
		e->place = (struct debug_piece){ .kind = PIECE_VECTOR, .number = operand.vector };
	else if (is_register)
		e->place = (struct debug_piece){ .kind = PIECE_REGISTER,
						 .number = (unsigned)operand.value->value };
	else
		e->place = (struct debug_piece){ .kind = PIECE_VALUE, .expression = operand.value };
}

static bool run_place(struct evaluation *e, const Dwarf_Op *op)
{
	uint64_t number;
	if (names_register(op, &number)) {
		place_operand(e, register_operand(e, number, (struct operand){ 0 }), true);
	} else if (op->atom == DW_OP_stack_value) {
		place_operand(e, pop_any(e), false);
	} else if (op->atom == DW_OP_implicit_value && e->description->attribute.cu) {
		e->has_place = true;
		if (dwarf_getlocation_implicit_value(&e->description->attribute, op, &e->bytes) != 0)
			give_up(e, DAMAGED);
	} else if (op->atom == DW_OP_implicit_pointer || op->atom == DW_OP_GNU_implicit_pointer) {
		give_up(e, "it points at something that was optimised out of memory");
	} else if (op->atom == DW_OP_GNU_parameter_ref || op->atom == DW_OP_GNU_uninit) {
		give_up(e, OPTIMISED_OUT);
	} else {
		return false;
	}
	return true;
}

void push_constant_bytes(struct debug *debug, piece_list *pieces, const uint8_t *bytes, uint64_t size)
{
	for (uint64_t done = 0; done < MIN(size, MOST_CONSTANT_BYTES); done += WORD) {
		int64_t word = 0;
		uint64_t part = MIN(size - done, WORD);
		memcpy(&word, bytes + done, part);
		vector_push(pieces, (struct debug_piece){ .kind = PIECE_VALUE,
							  .size = part,
							  .expression = make_constant(debug, word) });
	}
	if (size > MOST_CONSTANT_BYTES)
		vector_push(pieces, (struct debug_piece){ .size = size - MOST_CONSTANT_BYTES });
}

static void end_piece(struct evaluation *e, uint64_t size)
{
	if (!e->has_place && e->depth)
		e->place = (struct debug_piece){ .kind = PIECE_MEMORY, .expression = pop(e).value };
	if (e->failure)
		e->place = (struct debug_piece){ .kind = PIECE_MISSING };
	uint64_t constant = e->failure ? 0 : MIN(size, e->bytes.length);
	push_constant_bytes(e->debug, &e->pieces, e->bytes.data, constant);
	e->place.size = size - constant;
	vector_push(&e->pieces, e->place);

	e->first_failure = e->first_failure ? e->first_failure : e->failure;
	e->failure = NULL;
	e->has_place = false;
	e->place = (struct debug_piece){ 0 };
	e->bytes = (Dwarf_Block){ 0 };
	e->depth = 0;
}

// Returns the index of the operation to run next. A branch is followed only if it depends on no value.
static size_t branch(struct evaluation *e, size_t index)
{
	const Dwarf_Op *ops = e->description->operations;
	if (ops[index].atom == DW_OP_bra) {
		expression condition = pop(e).value;
		if (!condition || condition->operation != DEBUG_CONSTANT)
			give_up(e, TOO_INVOLVED);
		if (e->failure || !condition || !condition->value)
			return index + 1;
	}
	uint64_t target = ops[index].offset + 3 + ops[index].number;
	size_t next = 0;
	while (next < e->description->count && ops[next].offset < target)
		next++;
	return next;
}

static void run(struct evaluation *e)
{
	size_t index = 0;
	for (int steps = 0; index < e->description->count && steps < MOST_STEPS; steps++) {
		const Dwarf_Op *op = &e->description->operations[index++];
		if (op->atom == DW_OP_bit_piece && (op->number % 8 || op->number2)) {
			// What follows is no longer on the boundaries of bytes.
			e->has_pieces = true;
			e->first_failure = "it is scattered over bits of registers";
			return;
		}
		if (op->atom == DW_OP_piece || op->atom == DW_OP_bit_piece) {
			e->has_pieces = true;
			end_piece(e, op->atom == DW_OP_piece ? op->number : op->number / 8);
		} else if (e->failure) {
			continue;
		} else if (e->has_place) {
			give_up(e, op->atom == DW_OP_GNU_uninit ? "it has no value yet" : TOO_INVOLVED);
		} else if (op->atom == DW_OP_bra || op->atom == DW_OP_skip) {
			index = branch(e, index - 1);
		} else if (!run_source(e, op) && !run_place(e, op) && !run_unary(e, op) &&
			   !run_binary(e, op->atom) && !run_shuffle(e, op)) {
			give_up(e, TOO_INVOLVED);
		}
	}
	if (index < e->description->count)
		give_up(e, TOO_INVOLVED);
}

struct debug_value evaluate(struct debug *debug, const struct debug_type *type,
			    struct description *description, const struct viewpoint *viewpoint)
{
	struct evaluation e = { .debug = debug, .description = description, .viewpoint = viewpoint };
	run(&e);
	if (!e.has_pieces)
		end_piece(&e, type->size);
	struct debug_value value = value_from_pieces(debug, type, &e.pieces);
	if (value.unavailable && e.first_failure)
		value.unavailable = e.first_failure;
	return value;
}

expression evaluate_address(struct debug *debug, struct description *description,
			    const struct viewpoint *viewpoint)
{
	struct evaluation e = { .debug = debug, .description = description, .viewpoint = viewpoint };
	run(&e);
	vector_free(&e.pieces);
	if (e.failure || e.has_pieces)
		return NULL;
	if (!e.has_place)
		return pop(&e).value;
	return e.place.kind == PIECE_REGISTER ? make_register(debug, e.place.number) : e.place.expression;
}
