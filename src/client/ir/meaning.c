#include "client/ir/meaning.h"

#include <string.h>

#include "base/memory.h"

ZydisRegister zydis_register(reg_id_t reg)
{
	static const uint16_t table[DR_REG_INVALID + 1] = {
#define REGISTER(ours, theirs, name) [ours] = (theirs),
#include "ir_names.h"
	};
	return table[reg];
}

// DR_REG_NULL if the interface has no name for it.
static reg_id_t register_from_zydis(ZydisRegister reg)
{
	static const uint8_t table[ZYDIS_REGISTER_MAX_VALUE + 1] = {
#define REGISTER(ours, theirs, name) [theirs] = (ours),
#include "ir_names.h"
	};
	return table[reg];
}

static int move_opcode(const ZydisDecodedInstruction *z)
{
	if (z->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
		return OP_mov_priv;
	if (z->opcode == 0x8c || z->opcode == 0x8e)
		return OP_mov_seg;
	if ((z->opcode & 0xf0) == 0xb0)
		return OP_mov_imm;
	return (z->opcode & 0xfe) == 0x8a || (z->opcode & 0xfe) == 0xa0 ? OP_mov_ld : OP_mov_st;
}

static bool has_f3(const ZydisDecodedInstruction *z)
{
	if (z->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return (z->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX ? z->raw.vex.pp : z->raw.evex.pp) == 2;
	for (size_t i = 0; i < z->raw.prefix_count; i++)
		if (z->raw.prefixes[i].value == 0xf3)
			return true;
	return false;
}

static int opcode_of(const ZydisDecodedInstruction *z)
{
	static const uint16_t table[] = {
#define MNEMONIC(opcode) opcode,
#include "ir_names.h"
	};
	int opcode = table[z->mnemonic];
	bool is_direct = z->raw.imm[0].is_relative, is_short = is_direct && z->raw.imm[0].size == 8;
	bool is_far = z->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
	// The string instructions of four bytes share their mnemonics with SSE2's.
	if (z->meta.category == ZYDIS_CATEGORY_STRINGOP && (opcode == OP_movsd || opcode == OP_cmpsd))
		opcode = opcode == OP_movsd ? OP_movs : OP_cmps;
	if (is_string_opcode(opcode)) {
		if ((z->attributes & ZYDIS_ATTRIB_HAS_REPNE) && (opcode == OP_cmps || opcode == OP_scas))
			return opcode + 2;
		return opcode + !!(z->attributes &
				   (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE));
	}
	if (opcode >= OP_jo && opcode <= OP_jnle)
		return is_short ? opcode - OP_jo + OP_jo_short : opcode;
	switch (opcode) {
	case OP_mov_ld:
		return move_opcode(z);
	case OP_call:
		return is_far ? OP_call_far_ind : is_direct ? OP_call : OP_call_ind;
	case OP_jmp:
		return is_far ? OP_jmp_far_ind : is_short ? OP_jmp_short : is_direct ? OP_jmp : OP_jmp_ind;
	case OP_ret:
		return is_far ? OP_ret_far : OP_ret;
	case OP_push:
		return z->raw.imm[0].size ? OP_push_imm : OP_push;
	case OP_movq: // with a general register it is the wide form of movd
	case OP_vmovq:
		if ((z->opcode == 0x6e || (z->opcode == 0x7e && !has_f3(z))) && z->raw.modrm.mod == 3)
			return opcode == OP_movq ? OP_movd : OP_vmovd;
		return opcode;
	case OP_nop:
		return z->attributes & ZYDIS_ATTRIB_HAS_MODRM ? OP_nop_modrm : OP_nop;
	default:
		return opcode;
	}
}

static const struct {
	ZydisInstructionAttributes theirs;
	uint16_t ours;
} prefix_table[] = {
	{ ZYDIS_ATTRIB_HAS_LOCK, PREFIX_LOCK },
	{ ZYDIS_ATTRIB_HAS_BRANCH_NOT_TAKEN, PREFIX_JCC_NOT_TAKEN },
	{ ZYDIS_ATTRIB_HAS_BRANCH_TAKEN, PREFIX_JCC_TAKEN },
	{ ZYDIS_ATTRIB_HAS_XACQUIRE, PREFIX_XACQUIRE },
	{ ZYDIS_ATTRIB_HAS_XRELEASE, PREFIX_XRELEASE },
	{ ZYDIS_ATTRIB_HAS_NOTRACK, PREFIX_NOTRACK },
	{ ZYDIS_ATTRIB_HAS_BND, PREFIX_BND },
};

ZydisInstructionAttributes zydis_prefixes(uint16_t prefixes)
{
	ZydisInstructionAttributes attributes = 0;
	for (size_t i = 0; i < COUNT(prefix_table); i++)
		attributes |= prefixes & prefix_table[i].ours ? prefix_table[i].theirs : 0;
	return attributes;
}

static uint16_t prefixes_of(const ZydisDecodedInstruction *z)
{
	uint16_t prefixes = 0;
	for (size_t i = 0; i < COUNT(prefix_table); i++)
		prefixes |= z->attributes & prefix_table[i].theirs ? prefix_table[i].ours : 0;
	if (z->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX)
		prefixes |= (z->raw.evex.z ? PREFIX_EVEX_ZEROING : 0) |
			    (z->avx.has_sae ? PREFIX_EVEX_SAE : 0) |
			    z->avx.rounding.mode * PREFIX_EVEX_ROUND_NEAREST;
	return prefixes;
}

static uint32_t as_read(uint32_t flags)
{
	static const uint32_t order[] = {
		ZYDIS_CPUFLAG_CF, ZYDIS_CPUFLAG_PF, ZYDIS_CPUFLAG_AF, ZYDIS_CPUFLAG_ZF,
		ZYDIS_CPUFLAG_SF, ZYDIS_CPUFLAG_TF, ZYDIS_CPUFLAG_IF, ZYDIS_CPUFLAG_DF,
		ZYDIS_CPUFLAG_OF, ZYDIS_CPUFLAG_NT, ZYDIS_CPUFLAG_RF,
	};
	uint32_t read = flags & ZYDIS_CPUFLAG_AC ? EFLAGS_READ_AC : 0;
	for (size_t i = 0; i < COUNT(order); i++)
		read |= flags & order[i] ? 1U << i : 0;
	return read;
}

static uint32_t eflags_of(const struct meaning *m)
{
	// The kernel is shown the flags, and hands them back.
	if (m->opcode == OP_syscall || m->opcode == OP_sysenter ||
	    m->z.meta.category == ZYDIS_CATEGORY_INTERRUPT)
		return EFLAGS_READ_ALL;
	const ZydisAccessedFlags *flags = m->z.cpu_flags;
	if (!flags)
		return 0;
	uint32_t written = as_read(flags->modified | flags->set_0 | flags->set_1 | flags->undefined);
	return as_read(flags->tested) | EFLAGS_READ_TO_WRITE(written);
}

static dr_pred_type_t predicate_of(const struct meaning *m)
{
	if (m->opcode >= OP_cmovo && m->opcode <= OP_cmovnle)
		return DR_PRED_O + m->opcode - OP_cmovo;
	if (m->opcode >= OP_jo_short && m->opcode <= OP_jnle)
		return DR_PRED_O + (m->opcode - OP_jo_short) % 16;
	if (m->z.meta.category == ZYDIS_CATEGORY_FCMOV) {
		static const uint8_t conditions[] = { DR_PRED_B, DR_PRED_Z, DR_PRED_BE, DR_PRED_P };
		return conditions[m->z.raw.modrm.reg & 3] + (m->z.opcode & 1);
	}
	switch (m->opcode) {
	case OP_bsf:
	case OP_bsr:
	case OP_maskmovq:
	case OP_maskmovdqu:
	case OP_vmaskmovdqu:
	case OP_vmaskmovps:
	case OP_vmaskmovpd:
	case OP_vpmaskmovd:
	case OP_vpmaskmovq:
	case OP_xend:
	case OP_xbegin:
	case OP_xabort:
	case OP_getsec:
		return DR_PRED_COMPLEX;
	default:
		return is_repeated_opcode(m->opcode) ? DR_PRED_COMPLEX : DR_PRED_NONE;
	}
}

static opnd_size_t memory_size(const struct meaning *m, const ZydisDecodedOperand *o)
{
	if (o->mem.type == ZYDIS_MEMOP_TYPE_AGEN || o->mem.type == ZYDIS_MEMOP_TYPE_MIB ||
	    m->opcode == OP_invlpg)
		return OPSZ_0;
	switch (m->z.meta.category) {
	case ZYDIS_CATEGORY_PREFETCH:
	case ZYDIS_CATEGORY_PREFETCHWT1:
	case ZYDIS_CATEGORY_CLFLUSHOPT:
	case ZYDIS_CATEGORY_CLWB:
	case ZYDIS_CATEGORY_CLDEMOTE:
		return OPSZ_1;
	case ZYDIS_CATEGORY_XSAVE:
	case ZYDIS_CATEGORY_XSAVEOPT:
		return OPSZ_xsave;
	default:
		return m->opcode == OP_clflush ? OPSZ_1
		       : o->size == 512 * 8    ? OPSZ_512
					       : (opnd_size_t)(OPSZ_0 + o->size / 8);
	}
}

static opnd_t memory_operand(const struct meaning *m, const ZydisDecodedOperand *o)
{
	bool is_hidden = o->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN;
	bool is_on_stack = is_hidden && o->mem.segment == ZYDIS_REGISTER_SS;
	bool has_segment = (is_hidden && !is_on_stack) || o->mem.segment == ZYDIS_REGISTER_FS ||
			   o->mem.segment == ZYDIS_REGISTER_GS;
	opnd_t opnd = {
		.kind = BASE_DISP_kind,
		.size = memory_size(m, o),
		.base = (byte)register_from_zydis(o->mem.base),
		.index = (byte)register_from_zydis(o->mem.index),
		.scale = !o->mem.index                         ? 0
			 : o->mem.type == ZYDIS_MEMOP_TYPE_MIB ? 1
							       : o->mem.scale,
		.segment = has_segment ? (byte)register_from_zydis(o->mem.segment) : 0,
		.value = o->mem.disp.value,
	};
	if (o->mem.base == ZYDIS_REGISTER_RIP || o->mem.base == ZYDIS_REGISTER_EIP) {
		opnd.kind = REL_ADDR_kind;
		opnd.value += m->z.length;
	} else if (!is_hidden && m->z.raw.disp.size == 64) {
		opnd.kind = ABS_ADDR_kind;
	} else if (is_on_stack && (o->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)) {
		opnd.value = -(o->size / 8);
	} else if (m->opcode == OP_xlat) {
		opnd.index = DR_REG_AL;
		opnd.scale = 1;
	}
	// Zydis 4.0 sees %r13d here when addresses have 32 bits.
	if (!is_hidden && (m->z.attributes & ZYDIS_ATTRIB_HAS_SIB) && m->z.raw.modrm.mod == 0 &&
	    m->z.raw.sib.base == 5)
		opnd.base = DR_REG_NULL;
	if (m->z.address_width == 32 && !is_on_stack)
		opnd.aux = OPND_SHORT_ADDR;
	if (m->z.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && !m->z.avx.broadcast.is_static)
		opnd.aux |= (ushort)(m->z.avx.broadcast.mode << BROADCAST_SHIFT);
	return opnd;
}

static opnd_t operand_of(const struct meaning *m, const ZydisDecodedOperand *o)
{
	if (o->type == ZYDIS_OPERAND_TYPE_MEMORY)
		return memory_operand(m, o);
	if (o->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		opnd_t opnd = { .kind = REG_kind, .base = (byte)register_from_zydis(o->reg.value) };
		if (reg_is_vector_simd(opnd.base) &&
		    o->size < ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, o->reg.value))
			opnd.size = (opnd_size_t)(OPSZ_0 + o->size / 8);
		return opnd;
	}
	if (o->imm.is_relative)
		return opnd_create_pc((app_pc)(o->imm.value.u + m->z.length));
	unsigned bytes = o->size < 8 ? 1 : o->size / 8;
	return opnd_create_immed_int(sign_extend(o->imm.value.s, bytes), (opnd_size_t)(OPSZ_0 + bytes));
}

// Where a hidden operand goes among the others. 'M' stands for memory, and a digit for a general register.
static int hidden_rank(const struct meaning *m, const ZydisDecodedOperand *o, bool is_source)
{
	const char *order = "4M5201"; // rsp, memory, rbp, rdx, rax, rcx
	if (is_string_opcode(m->opcode))
		order = "M02671";
	else if (m->opcode == OP_leave && is_source)
		order = "54M";
	else if (m->opcode == OP_xsetbv || m->opcode == OP_wrpkru)
		order = "120";
	else if (m->opcode == OP_cmpxchg8b || m->opcode == OP_rdpkru ||
		 m->z.meta.isa_set == ZYDIS_ISA_SET_SSE42 || m->z.meta.category == ZYDIS_CATEGORY_STTNI)
		order = "0213";
	else if (m->opcode == OP_cpuid || m->opcode == OP_monitor || m->opcode == OP_monitorx ||
		 m->z.meta.category == ZYDIS_CATEGORY_SGX)
		order = "0312";
	char key = 'M';
	if (o->type == ZYDIS_OPERAND_TYPE_REGISTER) {
		ZydisRegister whole =
			ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, o->reg.value);
		key = whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_RDI
			      ? (char)('0' + whole - ZYDIS_REGISTER_RAX)
			      : '?';
	}
	return (int)(strchrnul(order, key) - order);
}

enum { ABSENT = -1, FIRST_HIDDEN = 5 };

// Operands are listed by rank, and within one in Zydis's order.
static int rank_of(const struct meaning *m, size_t i, bool is_source)
{
	const ZydisDecodedOperand *o = &m->z_operands[i];
	bool is_register = o->type == ZYDIS_OPERAND_TYPE_REGISTER;
	bool is_written = o->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
	bool is_read = (o->actions & ZYDIS_OPERAND_ACTION_MASK_READ) || !is_written;
	if ((is_register && !register_from_zydis(o->reg.value)) || !(is_source ? is_read : is_written) ||
	    (m->opcode == OP_nop_modrm && i))
		return ABSENT;
	if (i >= m->z.operand_count_visible) {
		if (is_register && reg_is_segment(register_from_zydis(o->reg.value)) && m->opcode != OP_lss &&
		    m->opcode != OP_lfs && m->opcode != OP_lgs)
			return ABSENT;
		if (is_source && is_register && o->reg.value == ZYDIS_REGISTER_XMM0)
			return 3;
		return FIRST_HIDDEN + hidden_rank(m, o, is_source);
	}
	if (!is_source)
		return 0;
	if (o->encoding == ZYDIS_OPERAND_ENCODING_MASK)
		return 0;
	if (is_written)
		return 4;
	bool is_masked =
		m->z.operand_count_visible > 1 && m->z_operands[1].encoding == ZYDIS_OPERAND_ENCODING_MASK;
	// A mask is followed by the immediate.
	return is_masked && o->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ? 1 : 2;
}

static uint8_t list_operands(struct meaning *m, size_t first, bool is_source)
{
	int ranks[ZYDIS_MAX_OPERAND_COUNT];
	size_t count = 0;
	for (size_t i = 0; i < m->z.operand_count && count < MAX_SRC_OPNDS; i++) {
		int rank = rank_of(m, i, is_source);
		if (rank == ABSENT)
			continue;
		size_t at = count++;
		for (; at && ranks[at - 1] > rank; at--) {
			ranks[at] = ranks[at - 1];
			m->sources[first + at] = m->sources[first + at - 1];
		}
		ranks[at] = rank;
		m->sources[first + at] = (uint8_t)i;
	}
	for (size_t i = first; i < first + count; i++)
		m->operands[i] = operand_of(m, &m->z_operands[m->sources[i]]);
	return (uint8_t)count;
}

// Zydis calls a destination read when a mask keeps parts of it. Here that is a predicate, not a source.
static void ignore_merging(const ZydisDecoder *decoder, const uint8_t *bytes, struct meaning *m)
{
	uint8_t unmasked[ZYDIS_MAX_INSTRUCTION_LENGTH];
	memcpy(unmasked, bytes, m->z.length);
	unmasked[m->z.raw.evex.offset + 3] &= 0x78;
	ZydisDecodedInstruction z;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	bool needs_mask = !ZYAN_SUCCESS(ZydisDecoderDecodeFull(decoder, unmasked, m->z.length, &z, operands));
	if (!needs_mask)
		m->z_operands[0].actions = operands[0].actions;
}

// Zydis leaves out some of the pointers that a string instruction reads and advances.
static void list_string_pointers(struct meaning *m)
{
	ZydisDecodedOperand *o = m->z_operands;
	size_t count = 0;
	for (size_t i = 0; i < m->z.operand_count; i++) {
		ZydisRegister reg =
			o[i].type == ZYDIS_OPERAND_TYPE_REGISTER ? o[i].reg.value : ZYDIS_REGISTER_NONE;
		reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
		if (reg != ZYDIS_REGISTER_RSI && reg != ZYDIS_REGISTER_RDI)
			o[count++] = o[i];
	}
	m->z.operand_count = (uint8_t)count;
	for (size_t i = 0; i < count; i++)
		if (o[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
			o[m->z.operand_count++] =
				(ZydisDecodedOperand){ .type = ZYDIS_OPERAND_TYPE_REGISTER,
						       .reg.value = o[i].mem.base,
						       .actions = ZYDIS_OPERAND_ACTION_READWRITE };
}

// Where the interface and Zydis see an instruction's operands differently.
static void adjust_operands(struct meaning *m)
{
	ZydisDecodedOperand *o = m->z_operands;
	for (size_t i = 1; i < m->z.operand_count_visible; i++)
		if (o[i].type == ZYDIS_OPERAND_TYPE_MEMORY && o[i].mem.type == ZYDIS_MEMOP_TYPE_VSIB)
			o[0].actions = ZYDIS_OPERAND_ACTION_WRITE;
	if (m->z.meta.category == ZYDIS_CATEGORY_CMOV || m->z.meta.category == ZYDIS_CATEGORY_FCMOV ||
	    m->opcode == OP_bsf || m->opcode == OP_bsr)
		o[0].actions = ZYDIS_OPERAND_ACTION_WRITE;
	if ((m->z.meta.category == ZYDIS_CATEGORY_XSAVE || m->z.meta.category == ZYDIS_CATEGORY_XSAVEOPT) &&
	    (o[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
		o[0].actions = ZYDIS_OPERAND_ACTION_WRITE;
	if (m->opcode == OP_ffree || m->opcode == OP_ffreep)
		o[0].actions = ZYDIS_OPERAND_ACTION_WRITE;
	if (m->opcode == OP_lwpins || m->opcode == OP_lwpval || m->opcode == OP_llwpcb)
		o[0].actions = ZYDIS_OPERAND_ACTION_READ;
	if (is_string_opcode(m->opcode))
		list_string_pointers(m);
	// A division of bytes writes the two halves of %ax.
	if ((m->opcode == OP_div || m->opcode == OP_idiv) && o[0].size == 8) {
		o[1].actions = ZYDIS_OPERAND_ACTION_READ;
		o[2] = o[3] = o[1];
		o[2].actions = o[3].actions = ZYDIS_OPERAND_ACTION_WRITE;
		o[2].reg.value = ZYDIS_REGISTER_AH;
		o[3].reg.value = ZYDIS_REGISTER_AL;
		m->z.operand_count = 4;
	}
}

bool meaning_of(const uint8_t *bytes, struct meaning *m)
{
	ZydisDecoder decoder;
	ZydisDecoderContext context;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, &context, bytes,
							ZYDIS_MAX_INSTRUCTION_LENGTH, &m->z)))
		return false;
	ZydisISAExt extension = m->z.meta.isa_ext;
	if (extension == ZYDIS_ISA_EXT_KNC || extension == ZYDIS_ISA_EXT_KNCE ||
	    extension == ZYDIS_ISA_EXT_KNCV)
		return false; // Xeon Phi only
	if (!ZYAN_SUCCESS(
		    ZydisDecoderDecodeOperands(&decoder, &context, &m->z, m->z_operands, m->z.operand_count)))
		return false;
	bool is_evex = m->z.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
	m->displacement_scale = is_evex && m->z.raw.disp.size == 8 ? context.cd8_scale : 1;
	m->opcode = (uint16_t)opcode_of(&m->z);
	m->prefixes = prefixes_of(&m->z);
	m->predicate = predicate_of(m);
	m->eflags = eflags_of(m);
	if (is_evex && m->z.raw.evex.aaa) {
		ignore_merging(&decoder, bytes, m);
		m->predicate = DR_PRED_COMPLEX;
	}
	adjust_operands(m);
	m->num_dsts = list_operands(m, 0, false);
	m->num_srcs = list_operands(m, m->num_dsts, true);
	return true;
}
