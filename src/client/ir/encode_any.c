// Zydis is asked for each of the opcode's shapes in turn, until what it makes decodes to what was asked for.
// So implicit operands choose among mnemonics and sizes, and an encoding with another meaning never gets out.
#include "client/ir/encoding.h"

enum { BUCKET_BITS = 10, MOST_ANSWERS = 1 << 13 };

struct answer {
	const struct answer *next;
	struct encoding encoding;
	uint64_t request[];
};

static const struct answer *buckets[1 << BUCKET_BITS];
static size_t answer_count;

static bool is_prefixed_segment(reg_id_t segment)
{
	return segment == DR_SEG_FS || segment == DR_SEG_GS;
}

// movd has the general registers of both sizes, and movq the rest. Either name will do for all.
static int twin_of(int opcode)
{
	return opcode == OP_movd    ? OP_movq
	       : opcode == OP_movq  ? OP_movd
	       : opcode == OP_vmovd ? OP_vmovq
	       : opcode == OP_vmovq ? OP_vmovd
				    : OP_INVALID;
}

static bool is_as_asked(opnd_t asked, opnd_t got, bool is_unsigned)
{
	if (asked.kind != got.kind)
		return false;
	if (opnd_is_reg(asked))
		return asked.base == got.base;
	if (opnd_is_immed_int(asked))
		return sign_extend(asked.value, opnd_size_in_bytes(is_unsigned ? got.size : asked.size)) ==
		       got.value;
	if (!is_prefixed_segment(asked.segment) && !is_prefixed_segment(got.segment))
		got.segment = asked.segment;
	if (opnd_is_rel_addr(asked))
		got.value = asked.value;
	bool has_same_broadcast =
		!(asked.aux >> BROADCAST_SHIFT) || asked.aux >> BROADCAST_SHIFT == got.aux >> BROADCAST_SHIFT;

	return opnd_same_address(asked, got) && asked.size == got.size && has_same_broadcast;
}

static bool is_answer(const struct request *r, const struct shape *shape, struct encoding *e)
{
	struct meaning m;
	if (!meaning_of(e->bytes, &m))
		return false;
	// Rounding implies that exceptions are suppressed.
	uint16_t implied = r->prefixes & PREFIX_EVEX_ROUNDING ? PREFIX_EVEX_SAE : 0;
	if (m.opcode != r->opcode || (m.prefixes | implied) != (r->prefixes | implied) ||
	    m.num_dsts != r->num_dsts || m.num_srcs != r->num_srcs)
		return false;
	e->length = m.z.length;
	e->relative = (struct field){ 0, 0 };
	for (size_t i = 0; i < (size_t)m.num_dsts + m.num_srcs; i++) {
		if (!is_as_asked(r->operands[i], m.operands[i], shape->unsigned_slots >> m.sources[i] & 1))
			return false;
		if (opnd_is_rel_addr(m.operands[i]))
			e->relative = (struct field){ m.z.raw.disp.offset, 4 };
	}
	return true;
}

// Sets REX.W or VEX.W, which Zydis cannot be asked for when only implicit operands show it.
static bool widen(struct encoding *e)
{
	struct meaning m;
	if (!meaning_of(e->bytes, &m))
		return false;
	if (m.z.encoding == ZYDIS_INSTRUCTION_ENCODING_VEX && m.z.raw.vex.size == 3) {
		e->bytes[m.z.raw.vex.offset + 2] |= 0x80;
	} else if (m.z.attributes & ZYDIS_ATTRIB_HAS_REX &&
		   m.z.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY) {
		e->bytes[m.z.raw.rex.offset] |= 0x08;
	} else if (m.z.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY) {
		memmove(e->bytes + m.z.raw.prefix_count + 1, e->bytes + m.z.raw.prefix_count,
			m.z.length - m.z.raw.prefix_count);
		e->bytes[m.z.raw.prefix_count] = 0x48;
	}
	return true;
}

static bool try_request(const struct request *r, const struct shape *shape, const ZydisEncoderRequest *z,
			struct encoding *e)
{
	ZyanUSize length = ZYDIS_MAX_INSTRUCTION_LENGTH;
	// With no register to show it, Zydis cannot be asked for an address of 32 bits.
	bool is_short = false;
	for (size_t i = 0; i < shape->count; i++)
		is_short |= opnd_is_abs_addr(r->operands[shape->slots[i]]) &&
			    opnd_is_disp_short_addr(r->operands[shape->slots[i]]);
	e->bytes[0] = 0x67;
	return ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(z, e->bytes + is_short, &length)) &&
	       (is_answer(r, shape, e) || (widen(e) && is_answer(r, shape, e)));
}

static bool convert_operand(opnd_t o, const struct shape *shape, size_t i, ZydisEncoderOperand *z)
{
	unsigned bytes = o.size < OPSZ_xsave ? opnd_size_in_bytes(o.size) : 0;
	switch (o.kind) {
	case REG_kind:
		z->type = ZYDIS_OPERAND_TYPE_REGISTER;
		z->reg.value = zydis_register(o.base);
		z->reg.is4 = shape->is4_slots >> i & 1;
		return true;
	case IMMED_INTEGER_kind:
		z->type = ZYDIS_OPERAND_TYPE_IMMEDIATE;
		if (!fits_bytes(o.value, bytes))
			return false;
		z->imm.s = sign_extend(o.value, bytes);
		if ((shape->unsigned_slots >> i & 1) && bytes < 8)
			z->imm.u &= (1ULL << 8 * bytes) - 1;
		return true;
	case BASE_DISP_kind:
	case REL_ADDR_kind:
		z->type = ZYDIS_OPERAND_TYPE_MEMORY;
		z->mem.base = opnd_is_rel_addr(o) ? ZYDIS_REGISTER_RIP : zydis_register(o.base);
		z->mem.index = zydis_register(o.index);
		z->mem.scale =
			shape->mnemonic == ZYDIS_MNEMONIC_BNDLDX || shape->mnemonic == ZYDIS_MNEMONIC_BNDSTX
				? 0
				: o.scale;
		z->mem.displacement = o.value;
		z->mem.size = shape->memory_bytes ? shape->memory_bytes : (uint16_t)bytes;
		return true;
	default:
		return false;
	}
}

static ZydisInstructionAttributes attributes_of(const struct request *r)
{
	ZydisInstructionAttributes attributes = zydis_prefixes(r->prefixes);
	if (r->opcode == OP_repne_cmps || r->opcode == OP_repne_scas)
		attributes |= ZYDIS_ATTRIB_HAS_REPNE;
	else if (is_repeated_opcode(r->opcode) || (r->opcode == OP_xstore && r->num_srcs > 2))
		attributes |= r->opcode == OP_rep_cmps || r->opcode == OP_rep_scas ? ZYDIS_ATTRIB_HAS_REPE
										   : ZYDIS_ATTRIB_HAS_REP;
	for (size_t i = 0; i < (size_t)r->num_dsts + r->num_srcs; i++)
		if (is_prefixed_segment(r->operands[i].segment))
			attributes |= r->operands[i].segment == DR_SEG_FS ? ZYDIS_ATTRIB_HAS_SEGMENT_FS
									  : ZYDIS_ATTRIB_HAS_SEGMENT_GS;
	return attributes;
}

static bool try_shape(const struct request *r, const struct shape *shape, struct encoding *e)
{
	ZydisEncoderRequest z = {
		.machine_mode = ZYDIS_MACHINE_MODE_LONG_64,
		.allowed_encodings =
			shape->is_evex ? ZYDIS_ENCODABLE_ENCODING_EVEX : ZYDIS_ENCODABLE_ENCODING_EVEX - 1,
		.mnemonic = shape->mnemonic,
		.prefixes = attributes_of(r),
		.branch_type = shape->is_far ? ZYDIS_BRANCH_TYPE_FAR : ZYDIS_BRANCH_TYPE_NONE,
		.operand_count = shape->count,
		.evex.rounding = (r->prefixes & PREFIX_EVEX_ROUNDING) / PREFIX_EVEX_ROUND_NEAREST,
		.evex.sae = (r->prefixes & (PREFIX_EVEX_SAE | PREFIX_EVEX_ROUNDING)) != 0,
		.evex.zeroing_mask = (r->prefixes & PREFIX_EVEX_ZEROING) != 0,
	};
	bool may_broadcast = false;
	for (size_t i = 0; i < shape->count; i++) {
		opnd_t o = r->operands[shape->slots[i]];
		if (!convert_operand(o, shape, i, &z.operands[i]))
			return false;
		if (opnd_is_memory_reference(o)) {
			z.evex.broadcast = o.aux >> BROADCAST_SHIFT;
			may_broadcast = shape->is_evex && !z.evex.broadcast && o.size <= OPSZ_8;
		}
	}
	if (try_request(r, shape, &z, e))
		return true;
	if (may_broadcast) {
		for (z.evex.broadcast = ZYDIS_BROADCAST_MODE_1_TO_32; z.evex.broadcast; z.evex.broadcast--)
			if (try_request(r, shape, &z, e))
				return true;
	}
	// Sizes that only implicit operands show.
	for (int hints = 1; hints < 8 && !shape->is_evex; hints++) {
		z.operand_size_hint = hints & 3;
		z.address_size_hint = hints & 4 ? ZYDIS_ADDRESS_SIZE_HINT_32 : ZYDIS_ADDRESS_SIZE_HINT_NONE;
		if (try_request(r, shape, &z, e))
			return true;
	}
	return false;
}

static bool try_shapes(const struct request *r, struct encoding *e)
{
	const struct opcode_facts *facts = &opcode_facts[r->opcode];
	for (const struct shape *shape = shapes + facts->first_shape;
	     shape < shapes + facts->first_shape + facts->shape_count; shape++)
		if (shape->num_dsts == r->num_dsts && shape->num_srcs == r->num_srcs &&
		    (shape->is_evex || !r->wants_evex) && try_shape(r, shape, e))
			return true;
	return false;
}

bool encode_any(const struct request *request, struct encoding *encoding)
{
	size_t count = request->num_dsts + request->num_srcs,
	       size = offsetof(struct request, operands) + count * sizeof(opnd_t);
	union {
		struct request r;
		uint64_t words[sizeof(struct request) / 8];
	} key;
	memcpy(&key, request, size);
	for (opnd_t *o = key.r.operands; o < key.r.operands + count; o++) {
		if (o->kind == REL_ADDR_kind || o->kind == ABS_ADDR_kind) {
			o->kind = REL_ADDR_kind;
			o->value = 0;
		}
	}
	uint64_t hash = 0;
	for (size_t i = 0; i < size / 8; i++)
		hash = (hash + key.words[i] + (hash >> 29)) * 0x9e3779b97f4a7c15;
	const struct answer **bucket = &buckets[hash >> (64 - BUCKET_BITS)];
	const struct answer *first = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);
	for (const struct answer *known = first; known; known = known->next) {
		// The first word has the counts, and so says that the sizes are the same.
		if (known->request[0] == key.words[0] && !memcmp(known->request, &key, size)) {
			*encoding = known->encoding;
			return true;
		}
	}
	if (!try_shapes(&key.r, encoding)) {
		struct request twin = key.r;
		twin.opcode = (uint16_t)twin_of(twin.opcode);
		if (!try_shapes(&twin, encoding))
			return false;
	}
	if (__atomic_fetch_add(&answer_count, 1, __ATOMIC_RELAXED) >= MOST_ANSWERS)
		return true;
	struct answer *answer = ir_allocate(sizeof(*answer) + size);
	*answer = (struct answer){ first, *encoding };
	memcpy(answer->request, &key, size);
	while (!__atomic_compare_exchange_n(bucket, &answer->next, answer, true, __ATOMIC_RELEASE,
					    __ATOMIC_ACQUIRE))
		continue;
	return true;
}
