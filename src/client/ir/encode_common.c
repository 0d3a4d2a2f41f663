#include "client/ir/encoding.h"

enum { REX = 0x40, REX_W = 8, REX_R = 4, REX_X = 2, REX_B = 1, NO_REX = 0x80, TWO_BYTES = 0x0f00 };

// Bytes of a general register or of memory; otherwise 0.
static unsigned width_of(opnd_t o)
{
	if (o.kind == REG_kind)
		return reg_is_gpr(o.base) ? gpr_bytes(o.base) : 0;
	bool is_plain = opnd_is_memory_reference(o) &&
			(o.size == OPSZ_8 || o.size == OPSZ_4 || o.size == OPSZ_2 || o.size == OPSZ_1);
	return is_plain ? (unsigned)o.size - OPSZ_0 : 0;
}

static void put(struct encoding *e, unsigned value)
{
	e->bytes[e->length++] = (uint8_t)value;
}

static bool put_value(struct encoding *e, int64_t value, unsigned size)
{
	memcpy(e->bytes + e->length, &value, sizeof(value));
	e->length += size;
	return true;
}

static bool put_relative(struct encoding *e, unsigned size)
{
	e->relative = (struct field){ e->length, (uint8_t)size };
	return put_value(e, 0, size);
}

// A register's low three bits. What it asks of the REX prefix goes into `rex`.
static unsigned number_of(reg_id_t reg, unsigned high_bit, unsigned *rex)
{
	if (is_between(reg, DR_REG_AH, DR_REG_BH)) {
		*rex |= NO_REX;
		return reg - DR_REG_AL;
	}
	unsigned index = gpr_index(reg);
	*rex |= index >= 8 ? REX | high_bit : reg >= DR_REG_SPL ? REX : 0;
	return index & 7;
}

static bool put_opcode(struct encoding *e, unsigned width, unsigned rex, unsigned opcode)
{
	rex |= width == 8 ? REX | REX_W : 0;
	if (width == 2)
		put(e, 0x66);
	if (rex & REX)
		put(e, rex);
	if (opcode & TWO_BYTES)
		put(e, 0x0f);
	put(e, opcode);
	return (rex & (REX | NO_REX)) != (REX | NO_REX);
}

static void put_segment(struct encoding *e, opnd_t memory)
{
	if (memory.segment == DR_SEG_FS || memory.segment == DR_SEG_GS)
		put(e, memory.segment == DR_SEG_FS ? 0x64 : 0x65);
}

// `field` and `rex` are what the ModRM byte's middle and the REX prefix have so far.
static bool put_modrm(struct encoding *e, unsigned width, unsigned rex, unsigned opcode, unsigned field,
		      opnd_t rm)
{
	if (rm.kind == REG_kind) {
		unsigned number = number_of(rm.base, REX_B, &rex);
		return reg_is_gpr(rm.base) && put_opcode(e, width, rex, opcode) &&
		       put_value(e, 0xc0 | field << 3 | number, 1);
	}
	put_segment(e, rm);
	if (rm.kind == REL_ADDR_kind || rm.kind == ABS_ADDR_kind)
		return put_opcode(e, width, rex, opcode) && put_value(e, field << 3 | 5, 1) &&
		       put_relative(e, 4);
	bool is_short = reg_is_32bit(rm.base) || reg_is_32bit(rm.index) ||
			(!rm.base && !rm.index && (rm.aux & OPND_SHORT_ADDR));
	reg_id_t first = is_short ? DR_REG_EAX : DR_REG_RAX;
	if (rm.kind != BASE_DISP_kind || (rm.base && !is_between(rm.base, first, first + 15)) ||
	    (rm.index && (!is_between(rm.index, first, first + 15) || rm.index == first + 4)))
		return false;
	if (is_short)
		put(e, 0x67);
	unsigned base = rm.base ? number_of(rm.base, REX_B, &rex) : 5;
	unsigned index = rm.index ? number_of(rm.index, REX_X, &rex) : 4;
	unsigned size = !rm.base || rm.value != (int8_t)rm.value || (rm.aux & OPND_FORCE_FULL_DISP)
				? 4
				: rm.value || base == 5 || (rm.aux & OPND_ENCODE_ZERO_DISP);
	unsigned mode = !rm.base ? 0 : size == 4 ? 2 : size;
	bool has_sib = rm.index || !rm.base || base == 4;
	if (!put_opcode(e, width, rex, opcode))
		return false;
	put(e, mode << 6 | field << 3 | (has_sib ? 4 : base));
	if (has_sib)
		put(e, (rm.index ? (unsigned)__builtin_ctz(rm.scale) : 0) << 6 | index << 3 | base);
	return put_value(e, rm.value, size);
}

// The opcode is that for bytes; wider operands have the next.
static bool put_one(struct encoding *e, unsigned opcode, unsigned field, opnd_t rm)
{
	unsigned width = width_of(rm);
	return width && put_modrm(e, width, 0, opcode + (width > 1), field, rm);
}

static bool put_register_and(struct encoding *e, unsigned opcode, opnd_t reg, opnd_t rm)
{
	unsigned rex = 0, number = number_of(reg.base, REX_R, &rex);
	return opnd_is_reg(reg) && width_of(reg) && put_modrm(e, width_of(reg), rex, opcode, number, rm);
}

static bool put_two(struct encoding *e, unsigned opcode, opnd_t reg, opnd_t rm)
{
	return width_of(reg) == width_of(rm) && put_register_and(e, opcode + (width_of(reg) > 1), reg, rm);
}

// For an operation of that width, which has at most 4 bytes for it.
static bool put_immediate(struct encoding *e, opnd_t immediate, unsigned width)
{
	unsigned given = (unsigned)immediate.size - OPSZ_0;
	if (!fits_bytes(immediate.value, given))
		return false;
	int64_t value = sign_extend(immediate.value, given);
	return (width == 8 ? value == (int32_t)value : fits_bytes(value, width)) &&
	       put_value(e, value, width == 8 ? 4 : width);
}

static bool encode_move(struct encoding *e, int opcode, opnd_t to, opnd_t from)
{
	unsigned width = width_of(to), rex = 0;
	if (opnd_is_immed_int(from) && opnd_is_reg(to) && width &&
	    (opcode == OP_mov_imm || !fits_bytes(from.value, 4))) {
		unsigned number = number_of(to.base, REX_B, &rex);
		return fits_bytes(from.value, width) &&
		       put_opcode(e, width, rex, (width > 1 ? 0xb8 : 0xb0) + number) &&
		       put_value(e, from.value, width);
	}
	if (opnd_is_immed_int(from))
		return put_one(e, 0xc6, 0, to) && put_immediate(e, from, width);
	bool is_load = opnd_is_reg(to) && (!opnd_is_reg(from) || opcode == OP_mov_ld);
	opnd_t reg = is_load ? to : from, rm = is_load ? from : to;
	if (rm.kind == ABS_ADDR_kind && opnd_is_reg(reg) && width == width_of(from) && reg_is_gpr(reg.base) &&
	    !reg_get_bits(reg.base) && !gpr_index(reg.base)) {
		put_segment(e, rm);
		return put_opcode(e, width, 0, (is_load ? 0xa0 : 0xa2) + (width > 1)) &&
		       put_value(e, rm.value, 8);
	}
	return put_two(e, is_load ? 0x8a : 0x88, reg, rm);
}

static bool encode_arithmetic(struct encoding *e, unsigned operation, opnd_t to, opnd_t from)
{
	if (!opnd_is_immed_int(from))
		return opnd_is_reg(from) ? put_two(e, operation * 8, from, to)
					 : put_two(e, operation * 8 + 2, to, from);
	if (from.size == OPSZ_1 && width_of(to) > 1)
		return put_one(e, 0x82, operation, to) && put_immediate(e, from, 1);
	return put_one(e, 0x80, operation, to) && put_immediate(e, from, width_of(to));
}

static bool encode_shift(struct encoding *e, unsigned operation, opnd_t to, opnd_t count)
{
	if (opnd_is_reg(count))
		return count.base == DR_REG_CL && put_one(e, 0xd2, operation, to);
	if (opnd_is_immed_int(count) && count.value == 1)
		return put_one(e, 0xd0, operation, to);
	return opnd_is_immed_int(count) && put_one(e, 0xc0, operation, to) && put_immediate(e, count, 1);
}

// For what has 8 bytes with no REX.W.
static bool put_stack_operand(struct encoding *e, unsigned opcode, unsigned field, opnd_t rm)
{
	return width_of(rm) == 8 && put_modrm(e, 4, 0, opcode, field, rm);
}

static bool encode_push_or_pop(struct encoding *e, bool is_push, opnd_t o)
{
	unsigned rex = 0;
	if (is_push && opnd_is_immed_int(o)) {
		put(e, o.size == OPSZ_1 ? 0x6a : 0x68);
		return put_immediate(e, o, o.size == OPSZ_1 ? 1 : 8);
	}
	if (!opnd_is_reg_64bit(o))
		return put_stack_operand(e, is_push ? 0xff : 0x8f, is_push ? 6 : 0, o);
	unsigned number = number_of(o.base, REX_B, &rex);
	return put_opcode(e, 4, rex, (is_push ? 0x50 : 0x58) + number);
}

static bool put_branch(struct encoding *e, unsigned opcode, opnd_t target, unsigned size)
{
	return opnd_is_near_pc(target) && put_opcode(e, 4, 0, opcode) && put_relative(e, size);
}

static bool encode_transfer(const struct request *r, struct encoding *e)
{
	const opnd_t *from = r->operands + r->num_dsts;
	int opcode = r->opcode;
	if (is_between(opcode, OP_jo_short, OP_jnle_short))
		return put_branch(e, 0x70 + opcode - OP_jo_short, from[0], 1);
	if (is_between(opcode, OP_jo, OP_jnle))
		return put_branch(e, TWO_BYTES + 0x80 + opcode - OP_jo, from[0], 4);
	if (is_between(opcode, OP_loopne, OP_jecxz) && r->num_srcs == 2 && opnd_is_reg(from[1])) {
		if (from[1].base == DR_REG_ECX)
			put(e, 0x67);
		return (from[1].base == DR_REG_ECX || from[1].base == DR_REG_RCX) &&
		       put_branch(e, 0xe0 + opcode - OP_loopne, from[0], 1);
	}
	switch (opcode) {
	case OP_jmp:
		return put_branch(e, 0xe9, from[0], 4);
	case OP_jmp_short:
		return put_branch(e, 0xeb, from[0], 1);
	case OP_call:
		return put_branch(e, 0xe8, from[0], 4);
	case OP_xbegin:
		put(e, 0xc7);
		return put_branch(e, 0xf8, from[0], 4);
	case OP_jmp_ind:
	case OP_call_ind:
		return put_stack_operand(e, 0xff, opcode == OP_jmp_ind ? 4 : 2, from[0]);
	default:
		return false;
	}
}

static bool is_same(const opnd_t *a, const opnd_t *b)
{
	return !memcmp(a, b, sizeof(*a)) || opnd_same(*a, *b);
}

#define SHAPE(opcode, dsts, srcs) ((opcode) << 8 | (dsts) << 4 | (srcs))

static bool encode_operation(const struct request *r, struct encoding *e)
{
	const opnd_t *o = r->operands;
	int opcode = r->opcode;
	switch (SHAPE(opcode, r->num_dsts, r->num_srcs)) {
	case SHAPE(OP_mov_ld, 1, 1):
	case SHAPE(OP_mov_st, 1, 1):
	case SHAPE(OP_mov_imm, 1, 1):
		return encode_move(e, opcode, o[0], o[1]);
	case SHAPE(OP_lea, 1, 1):
		return opnd_is_memory_reference(o[1]) && width_of(o[0]) > 1 &&
		       put_register_and(e, 0x8d, o[0], o[1]);
	case SHAPE(OP_add, 1, 2):
	case SHAPE(OP_or, 1, 2):
	case SHAPE(OP_adc, 1, 2):
	case SHAPE(OP_sbb, 1, 2):
	case SHAPE(OP_and, 1, 2):
	case SHAPE(OP_sub, 1, 2):
	case SHAPE(OP_xor, 1, 2):
		return is_same(&o[0], &o[2]) && encode_arithmetic(e, (unsigned)(opcode - OP_add), o[0], o[1]);
	case SHAPE(OP_cmp, 0, 2):
		return encode_arithmetic(e, 7, o[0], o[1]);
	case SHAPE(OP_test, 0, 2):
		if (opnd_is_immed_int(o[1]))
			return put_one(e, 0xf6, 0, o[0]) && put_immediate(e, o[1], width_of(o[0]));
		return put_two(e, 0x84, o[opnd_is_reg(o[1])], o[!opnd_is_reg(o[1])]);
	case SHAPE(OP_xchg, 2, 2):
		return is_same(&o[0], &o[2]) && is_same(&o[1], &o[3]) &&
		       put_two(e, 0x86, o[opnd_is_reg(o[1])], o[!opnd_is_reg(o[1])]);
	case SHAPE(OP_inc, 1, 1):
	case SHAPE(OP_dec, 1, 1):
		return is_same(&o[0], &o[1]) && put_one(e, 0xfe, opcode == OP_dec, o[0]);
	case SHAPE(OP_shl, 1, 2):
	case SHAPE(OP_shr, 1, 2):
	case SHAPE(OP_sar, 1, 2):
		return is_same(&o[0], &o[2]) && encode_shift(e,
							     opcode == OP_shl   ? 4
							     : opcode == OP_shr ? 5
										: 7,
							     o[0], o[1]);
	case SHAPE(OP_movzx, 1, 1):
	case SHAPE(OP_movsx, 1, 1):
		return is_between((int)width_of(o[1]), 1, 2) && width_of(o[0]) > 1 &&
		       put_register_and(e, TWO_BYTES + (opcode == OP_movzx ? 0xb5 : 0xbd) + width_of(o[1]),
					o[0], o[1]);
	case SHAPE(OP_push, 2, 2):
	case SHAPE(OP_push_imm, 2, 2):
		return o[1].size == OPSZ_8 && encode_push_or_pop(e, true, o[2]);
	case SHAPE(OP_pop, 2, 2):
		return encode_push_or_pop(e, false, o[0]);
	case SHAPE(OP_lahf, 1, 0):
	case SHAPE(OP_sahf, 0, 1):
		return opnd_is_reg(o[0]) && o[0].base == DR_REG_AH &&
		       put_value(e, opcode == OP_lahf ? 0x9f : 0x9e, 1);
	// Zydis gives these no other size than their default.
	case SHAPE(OP_ret_far, 1, 2):
		return put_opcode(e, opnd_size_in_bytes(o[2].size) / 2, 0, 0xcb);
	case SHAPE(OP_ret_far, 1, 3):
		return opnd_is_immed_int(o[1]) && put_opcode(e, opnd_size_in_bytes(o[3].size) / 2, 0, 0xca) &&
		       put_immediate(e, o[1], 2);
	case SHAPE(OP_nop_modrm, 0, 1):
		return width_of(o[0]) > 1 && put_modrm(e, width_of(o[0]), 0, TWO_BYTES + 0x1f, 0, o[0]);
	default:
		if (is_between(opcode, OP_seto, OP_setnle) && r->num_dsts == 1 && !r->num_srcs)
			return width_of(o[0]) == 1 &&
			       put_one(e, TWO_BYTES + 0x90 + opcode - OP_seto, 0, o[0]);
		return r->num_srcs && encode_transfer(r, e);
	}
}

static bool put_prefixes(const struct request *r, struct encoding *e)
{
	int opcode = r->opcode;
	if (r->prefixes == PREFIX_LOCK) {
		bool can_lock = is_between(opcode, OP_add, OP_xor) || opcode == OP_inc || opcode == OP_dec;
		return can_lock && r->num_dsts && opnd_is_memory_reference(r->operands[0]) &&
		       put_value(e, 0xf0, 1);
	}
	if (r->prefixes & PREFIX_BND)
		put(e, 0xf2);
	if (r->prefixes & (PREFIX_JCC_NOT_TAKEN | PREFIX_JCC_TAKEN | PREFIX_NOTRACK))
		put(e, r->prefixes & PREFIX_JCC_NOT_TAKEN ? 0x2e : 0x3e);
	bool is_branch =
		is_between(opcode, OP_loopne, OP_jmp_ind) || is_between(opcode, OP_jo_short, OP_jnle);
	return is_branch &&
	       !(r->prefixes & ~(PREFIX_BND | PREFIX_JCC_NOT_TAKEN | PREFIX_JCC_TAKEN | PREFIX_NOTRACK));
}

bool encode_common(const struct request *request, struct encoding *encoding)
{
	encoding->length = 0;
	encoding->relative = (struct field){ 0, 0 };
	return !request->wants_evex && (!request->prefixes || put_prefixes(request, encoding)) &&
	       encode_operation(request, encoding) && encoding->length <= LONGEST_INSTRUCTION;
}
