// Follows the moves and stores at the start of a function, byte by byte, to learn what each register and
// stack slot is a copy of. Whatever is calculated rather than copied becomes unknown, except addresses.
#include <Zydis/Zydis.h>

#include "symbols/debug/calls.h"

enum { MOST_INSTRUCTIONS = 2000, LARGEST_TRACED = 1024, X87_BYTES = 10 };

struct bytes {
	struct origin at[VECTOR_BYTES];
};

struct registers {
	struct bytes general[GPR_COUNT], vector[VECTOR_COUNT];
};

struct store {
	expression base;
	int64_t offset;
	uint64_t size;
	struct bytes bytes;
};

struct prologue {
	struct debug *debug;
	struct registers now, at_end;
	struct bytes x87; // the top of its stack
	VECTOR(struct store) stores;
	size_t early_stores;
	bool has_ended;

	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint64_t next;
};

struct origin origin_in(struct debug *debug, const struct debug_piece *piece, uint64_t index)
{
	struct origin origin = { .kind = FROM_VALUE, .base = piece->expression, .offset = (int64_t)index };
	int64_t offset;
	switch (piece->kind) {
	case PIECE_REGISTER:
		origin.base = make_register(debug, piece->number);
		return origin;
	case PIECE_VECTOR:
		return (struct origin){ .kind = FROM_VECTOR,
					.offset = (int64_t)(piece->number * VECTOR_BYTES + index) };
	case PIECE_MEMORY:
		origin.kind = FROM_MEMORY;
		origin.base = expression_base(piece->expression, &offset);
		origin.offset = (int64_t)((uint64_t)offset + index);
		return origin;
	case PIECE_VALUE:
		break;
	default:
		return (struct origin){ 0 };
	}
	// Compilers describe narrow values, and those that share a register, by shifts and masks.
	for (;;) {
		expression inner = origin.base->left, operand = origin.base->right;
		if (origin.base->operation == DEBUG_LOAD && origin.offset < origin.base->value)
			return origin_in(debug,
					 &(struct debug_piece){ .kind = PIECE_MEMORY, .expression = inner },
					 (uint64_t)origin.offset);
		if (!operand || operand->operation != DEBUG_CONSTANT)
			return origin;
		enum debug_operation operation = origin.base->operation;
		uint8_t mask = (uint8_t)((uint64_t)operand->value >> 8 * origin.offset);
		bool shifts_right = operation == DEBUG_SHIFT_RIGHT || operation == DEBUG_SHIFT_RIGHT_SIGNED;
		int64_t from = origin.offset + (shifts_right ? operand->value : -(operand->value % 64)) / 8;
		if (operation == DEBUG_AND && (mask == 0xff || mask == 1))
			origin.is_masked |= mask == 1;
		else if ((shifts_right || operation == DEBUG_SHIFT_LEFT) && operand->value % 8 == 0 &&
			 from >= 0 && from < WORD)
			origin.offset = from;
		else
			return origin;
		origin.base = inner;
	}
}

static struct bytes bytes_in(struct debug *debug, struct debug_piece piece, uint64_t size)
{
	struct bytes bytes = { 0 };
	for (uint64_t i = 0; i < size; i++)
		bytes.at[i] = origin_in(debug, &piece, i);
	return bytes;
}

static struct bytes bytes_of(expression value)
{
	struct bytes bytes = { 0 };
	for (int i = 0; value && i < WORD; i++)
		bytes.at[i] = (struct origin){ .kind = FROM_VALUE, .base = value, .offset = i };
	return bytes;
}

static bool follows(const struct origin *first, const struct origin *other, uint64_t distance)
{
	return other->kind == first->kind && other->base == first->base &&
	       (first->kind == FROM_UNKNOWN || (uint64_t)other->offset == (uint64_t)first->offset + distance);
}

// The number that the low bytes make up, or NULL.
static expression number_in(struct debug *debug, const struct bytes *bytes, uint64_t size)
{
	const struct origin *first = &bytes->at[0];
	for (uint64_t i = 0; i < size; i++) {
		if (!follows(first, &bytes->at[i], i) || bytes->at[i].is_masked)
			return NULL;
	}
	if (first->kind == FROM_MEMORY)
		return make_load(debug, make_with(debug, DEBUG_ADD, first->base, first->offset), size);
	if (first->kind != FROM_VALUE)
		return NULL;
	return make_extended(debug, make_with(debug, DEBUG_SHIFT_RIGHT, first->base, 8 * first->offset), size,
			     false);
}

// Whether it is an address in the function's own frame, which holds nothing at the entry.
static bool is_own_frame(expression base, int64_t offset)
{
	if (!(expression_registers(base) & GPR_BIT(RSP)) || base->operation == DEBUG_LOAD)
		return false;
	return base->operation != DEBUG_REGISTER || offset < WORD;
}

static const struct origin *stored_byte(const struct store *store, expression base, int64_t offset)
{
	uint64_t index = (uint64_t)offset - (uint64_t)store->offset;
	return store->base == base && index < store->size ? &store->bytes.at[index] : NULL;
}

// As the first `count` stores left it. With `is_late`, an empty slot has what is first put in it afterwards.
static struct origin byte_at(struct prologue *p, expression base, int64_t offset, size_t count, bool *is_late)
{
	const struct origin *origin = NULL;
	for (size_t i = count; i-- && !origin;)
		origin = stored_byte(&p->stores.items[i], base, offset);
	if (!origin && !is_own_frame(base, offset))
		return (struct origin){ .kind = FROM_MEMORY, .base = base, .offset = offset };
	for (size_t i = count; is_late && !origin && i < p->stores.count; i++) {
		origin = stored_byte(&p->stores.items[i], base, offset);
		*is_late |= origin != NULL;
	}
	return origin ? *origin : (struct origin){ 0 };
}

static struct bytes load(struct prologue *p, expression address, uint64_t size, size_t count, bool *is_late)
{
	struct bytes bytes = { 0 };
	int64_t offset;
	expression base = expression_base(address, &offset);
	for (uint64_t i = 0; base && i < MIN(size, VECTOR_BYTES); i++)
		bytes.at[i] = byte_at(p, base, (int64_t)((uint64_t)offset + i), count, is_late);
	return bytes;
}

// NULL for a register that is not followed.
static struct bytes *register_bytes(struct prologue *p, ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
		return &p->now.general[whole - ZYDIS_REGISTER_RAX];
	if (whole >= ZYDIS_REGISTER_ZMM0 && whole <= ZYDIS_REGISTER_ZMM15)
		return &p->now.vector[whole - ZYDIS_REGISTER_ZMM0];
	return ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_X87 ? &p->x87 : NULL;
}

static bool is_high_byte(ZydisRegister name)
{
	return name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
}

static expression address_of(struct prologue *p, const ZydisDecodedOperand *operand)
{
	if (operand->mem.index != ZYDIS_REGISTER_NONE || operand->mem.segment == ZYDIS_REGISTER_FS ||
	    ZydisRegisterGetClass(operand->mem.base) != ZYDIS_REGCLASS_GPR64)
		return NULL;
	return make_with(p->debug, DEBUG_ADD, number_in(p->debug, register_bytes(p, operand->mem.base), WORD),
			 operand->mem.disp.value);
}

static struct bytes read_operand(struct prologue *p, const ZydisDecodedOperand *operand)
{
	uint64_t size = MIN(operand->size / 8U, VECTOR_BYTES);
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
		return load(p, address_of(p, operand), size, p->stores.count, NULL);
	struct bytes bytes = { 0 };
	const struct bytes *from =
		operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? register_bytes(p, operand->reg.value) : NULL;
	if (from)
		memcpy(bytes.at, from->at + is_high_byte(operand->reg.value), size * sizeof(*bytes.at));
	return bytes;
}

static void write_operand(struct prologue *p, const ZydisDecodedOperand *operand, struct bytes bytes)
{
	uint64_t size = operand->size / 8U;
	if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
		int64_t offset;
		expression base = expression_base(address_of(p, operand), &offset);
		for (uint64_t done = 0; base && done < size;
		     done += VECTOR_BYTES, bytes = (struct bytes){ 0 })
			vector_push(&p->stores, (struct store){ base, (int64_t)((uint64_t)offset + done),
								MIN(size - done, VECTOR_BYTES), bytes });
		return;
	}
	struct bytes *to =
		operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? register_bytes(p, operand->reg.value) : NULL;
	if (!to)
		return;
	*to = (struct bytes){ 0 };
	memcpy(to->at + is_high_byte(operand->reg.value), bytes.at,
	       MIN(size, VECTOR_BYTES) * sizeof(*bytes.at));
}

static bool is_copy(const ZydisDecodedInstruction *instruction)
{
	static const ZydisMnemonic copies[] = {
		ZYDIS_MNEMONIC_MOV,     ZYDIS_MNEMONIC_MOVZX,   ZYDIS_MNEMONIC_MOVSX,
		ZYDIS_MNEMONIC_MOVSXD,  ZYDIS_MNEMONIC_MOVD,    ZYDIS_MNEMONIC_MOVQ,
		ZYDIS_MNEMONIC_MOVSS,   ZYDIS_MNEMONIC_MOVSD,   ZYDIS_MNEMONIC_MOVLPS,
		ZYDIS_MNEMONIC_MOVLPD,  ZYDIS_MNEMONIC_MOVAPS,  ZYDIS_MNEMONIC_MOVAPD,
		ZYDIS_MNEMONIC_MOVUPS,  ZYDIS_MNEMONIC_MOVUPD,  ZYDIS_MNEMONIC_MOVDQA,
		ZYDIS_MNEMONIC_MOVDQU,  ZYDIS_MNEMONIC_VMOVD,   ZYDIS_MNEMONIC_VMOVQ,
		ZYDIS_MNEMONIC_VMOVSS,  ZYDIS_MNEMONIC_VMOVSD,  ZYDIS_MNEMONIC_VMOVLPS,
		ZYDIS_MNEMONIC_VMOVLPD, ZYDIS_MNEMONIC_VMOVAPS, ZYDIS_MNEMONIC_VMOVAPD,
		ZYDIS_MNEMONIC_VMOVUPS, ZYDIS_MNEMONIC_VMOVUPD, ZYDIS_MNEMONIC_VMOVDQA,
		ZYDIS_MNEMONIC_VMOVDQU,
	};
	for (size_t i = 0; instruction->operand_count_visible == 2 && i < COUNT(copies); i++) {
		if (copies[i] == instruction->mnemonic)
			return true;
	}
	return false;
}

// Compilers push any register just to make room, so only the frame's own addresses are taken for stores.
static void step_over_push(struct prologue *p)
{
	struct bytes pushed = read_operand(p, &p->operands[0]), *rsp = &p->now.general[RSP];
	expression top = make_with(p->debug, DEBUG_SUBTRACT, number_in(p->debug, rsp, WORD), WORD);
	*rsp = bytes_of(top);
	int64_t offset;
	expression base = expression_base(top, &offset);
	if (base && pushed.at[0].kind == FROM_VALUE &&
	    (expression_registers(pushed.at[0].base) & GPR_BIT(RSP)))
		vector_push(&p->stores, (struct store){ base, offset, WORD, pushed });
}

static bool step_with_constant(struct prologue *p, int64_t constant)
{
	const ZydisDecodedOperand *target = &p->operands[0];
	ZydisMnemonic mnemonic = p->instruction.mnemonic;
	struct bytes bytes = read_operand(p, target);
	expression number = target->size == 64 ? number_in(p->debug, &bytes, WORD) : NULL;
	if (mnemonic == ZYDIS_MNEMONIC_AND && constant == 1) {
		bytes = (struct bytes){ .at[0] = bytes.at[0] };
		bytes.at[0].is_masked = true;
	} else if (mnemonic == ZYDIS_MNEMONIC_SHR && constant % 8 == 0 && constant >= 0 &&
		   constant < target->size) {
		memmove(bytes.at, bytes.at + constant / 8, WORD * sizeof(*bytes.at));
	} else if (mnemonic == ZYDIS_MNEMONIC_AND && (expression_registers(number) & GPR_BIT(RSP))) {
		bytes = bytes_of(make_with(p->debug, DEBUG_AND, number, constant));
	} else if (mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB) {
		bytes = bytes_of(make_with(p->debug,
					   mnemonic == ZYDIS_MNEMONIC_ADD ? DEBUG_ADD : DEBUG_SUBTRACT,
					   number, constant));
	} else {
		return false;
	}
	write_operand(p, target, bytes);
	return true;
}

static void step_over_call(struct prologue *p)
{
	for (unsigned gpr = 0; gpr < GPR_COUNT; gpr++) {
		if (SYSV_CALLER_SAVED & GPR_BIT(gpr))
			p->now.general[gpr] = (struct bytes){ 0 };
	}
	memset(p->now.vector, 0, sizeof(p->now.vector));
	p->x87 = (struct bytes){ 0 };
}

static void step(struct prologue *p)
{
	const ZydisDecodedOperand *first = &p->operands[0], *second = &p->operands[1];
	ZydisMnemonic mnemonic = p->instruction.mnemonic;
	bool is_long_double = first->type == ZYDIS_OPERAND_TYPE_MEMORY && first->size == 8 * X87_BYTES;
	if (is_copy(&p->instruction)) {
		write_operand(p, first, read_operand(p, second));
	} else if (mnemonic == ZYDIS_MNEMONIC_LEA) {
		write_operand(p, first, bytes_of(address_of(p, second)));
	} else if (mnemonic == ZYDIS_MNEMONIC_PUSH) {
		step_over_push(p);
	} else if (mnemonic == ZYDIS_MNEMONIC_CALL) {
		step_over_call(p);
	} else if (mnemonic == ZYDIS_MNEMONIC_FLD && is_long_double) {
		p->x87 = read_operand(p, first);
	} else if (mnemonic == ZYDIS_MNEMONIC_FSTP && is_long_double) {
		write_operand(p, first, p->x87);
		p->x87 = (struct bytes){ 0 };
	} else if (p->instruction.operand_count_visible != 2 ||
		   second->type != ZYDIS_OPERAND_TYPE_IMMEDIATE ||
		   !step_with_constant(p, second->imm.value.s)) {
		// Memory comes first, while the registers that address it are still known.
		for (int pass = 0; pass < 2; pass++) {
			for (const ZydisDecodedOperand *operand = first;
			     operand < first + p->instruction.operand_count; operand++) {
				if ((operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
				    (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) == pass)
					write_operand(p, operand, (struct bytes){ 0 });
			}
		}
	}
}

// False where the way ends. Before `until`, a conditional branch is not taken: it skips the saving of
// variadic arguments, or closes a loop that probes a large frame.
static bool choose_next(struct prologue *p, uint64_t until)
{
	ZydisInstructionCategory category = p->instruction.meta.category;
	bool is_branch = category == ZYDIS_CATEGORY_COND_BR, is_jump = category == ZYDIS_CATEGORY_UNCOND_BR;
	if (category == ZYDIS_CATEGORY_RET ||
	    (p->has_ended && (is_branch || is_jump || category == ZYDIS_CATEGORY_CALL)))
		return false;
	if (!is_branch && !is_jump)
		return true;
	if (p->operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return false;
	int64_t distance = p->operands[0].imm.value.s;
	if (is_branch && distance < 0)
		p->now.general[RSP] = (struct bytes){ 0 };
	if (is_jump)
		p->next += (uint64_t)distance;
	return is_branch || (distance >= 0 && p->next <= until);
}

struct prologue *prologue_follow(struct debug *debug, uint64_t entry, uint64_t until)
{
	struct prologue *p = allocate(1, sizeof(*p));
	p->debug = debug;
	p->next = entry;
	for (unsigned i = 0; i < GPR_COUNT; i++) {
		p->now.general[i] = bytes_of(make_register(debug, i));
		p->now.vector[i] = bytes_in(debug, (struct debug_piece){ .kind = PIECE_VECTOR, .number = i },
					    VECTOR_BYTES);
	}
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (int count = 0; count < MOST_INSTRUCTIONS; count++) {
		if (p->next == until) {
			p->has_ended = true;
			p->at_end = p->now;
			p->early_stores = p->stores.count;
		}
		uint64_t available;
		const uint8_t *code = module_bytes(debug->module, p->next, &available);
		if (!code || (!p->has_ended && p->next > until) ||
		    ZYAN_FAILED(
			    ZydisDecoderDecodeFull(&decoder, code, available, &p->instruction, p->operands)))
			break;
		p->next += p->instruction.length;
		if (!choose_next(p, until))
			break;
		step(p);
	}
	if (p->has_ended)
		return p;
	prologue_free(p);
	return NULL;
}

void prologue_free(struct prologue *prologue)
{
	if (prologue)
		vector_free(&prologue->stores);
	free(prologue);
}

static expression trace_expression(struct prologue *p, expression tree, bool *is_late)
{
	if (tree->operation == DEBUG_REGISTER)
		return number_in(p->debug, &p->at_end.general[tree->value], WORD);
	if (!tree->left)
		return tree;
	expression left = trace_expression(p, tree->left, is_late);
	if (tree->right)
		return make_binary(p->debug, tree->operation, left,
				   trace_expression(p, tree->right, is_late));
	struct bytes bytes = load(p, left, (uint64_t)tree->value, p->early_stores, is_late);
	return number_in(p->debug, &bytes, (uint64_t)tree->value);
}

static struct origin trace_byte(struct prologue *p, struct origin origin, bool *is_late)
{
	struct origin traced = { 0 };
	if (origin.kind == FROM_VECTOR) {
		traced = p->at_end.vector[origin.offset / VECTOR_BYTES].at[origin.offset % VECTOR_BYTES];
	} else if (origin.kind == FROM_MEMORY) {
		expression address = make_with(p->debug, DEBUG_ADD, trace_expression(p, origin.base, is_late),
					       origin.offset);
		traced = load(p, address, 1, p->early_stores, is_late).at[0];
	} else if (origin.kind == FROM_VALUE && origin.base->operation == DEBUG_REGISTER) {
		traced = p->at_end.general[origin.base->value].at[origin.offset];
	} else if (origin.kind == FROM_VALUE) {
		traced = bytes_of(trace_expression(p, origin.base, is_late)).at[origin.offset];
	}
	traced.is_masked |= origin.is_masked;
	return traced;
}

static struct debug_piece piece_from(struct debug *debug, struct origin first)
{
	if (first.kind == FROM_MEMORY)
		return (struct debug_piece){ .kind = PIECE_MEMORY,
					     .expression =
						     make_with(debug, DEBUG_ADD, first.base, first.offset) };
	if (first.kind == FROM_VECTOR && first.offset % VECTOR_BYTES == 0)
		return (struct debug_piece){ .kind = PIECE_VECTOR,
					     .number = (unsigned)(first.offset / VECTOR_BYTES) };
	if (first.kind != FROM_VALUE)
		return (struct debug_piece){ 0 };
	if (first.base->operation == DEBUG_REGISTER && !first.offset)
		return (struct debug_piece){ .kind = PIECE_REGISTER, .number = (unsigned)first.base->value };
	return (struct debug_piece){ .kind = PIECE_VALUE,
				     .expression = make_with(debug, DEBUG_SHIFT_RIGHT, first.base,
							     8 * first.offset) };
}

struct debug_value prologue_trace_back(struct prologue *prologue, const struct debug_value *value,
				       bool *is_late)
{
	struct debug *debug = prologue->debug;
	piece_list pieces = { 0 };
	struct origin first = { 0 };
	struct debug_piece *run = NULL;
	for (const struct debug_piece *piece = value->location.pieces;
	     piece < value->location.pieces + value->location.count; piece++) {
		for (uint64_t i = 0; i < MIN(piece->size, LARGEST_TRACED); i++) {
			struct origin origin = trace_byte(prologue, origin_in(debug, piece, i), is_late);
			if (origin.is_masked && value->type->kind != DEBUG_BOOLEAN)
				origin = (struct origin){ 0 };
			bool starts_vector = origin.kind == FROM_VECTOR && origin.offset % VECTOR_BYTES == 0;
			if (!run || starts_vector || !follows(&first, &origin, run->size)) {
				first = origin;
				struct debug_piece next = piece_from(debug, first);
				bool is_lost = (next.kind == PIECE_MEMORY || next.kind == PIECE_VALUE) &&
					       !next.expression;
				run = vector_push(&pieces, is_lost ? (struct debug_piece){ 0 } : next);
			}
			run->size++;
		}
		if (piece->size <= LARGEST_TRACED || !run)
			continue;
		// What starts as so long a run of the caller's memory goes on so.
		if (run->kind != PIECE_MEMORY || run->size < LARGEST_TRACED)
			run = vector_push(&pieces, (struct debug_piece){ 0 });
		run->size += piece->size - LARGEST_TRACED;
		run = NULL;
	}
	return value_from_pieces(debug, value->type, &pieces);
}
