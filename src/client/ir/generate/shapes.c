// Writes what depends on instructions' operands: shapes MACROS.h TABLES.c CALLS.h
#include "client/ir/shapes.h"

#include <string.h>

#include "base/vector.h"
#include "client/ir/generate/macros.h"
#include "client/ir/generate/output.h"
#include "client/ir/generate/survey.h"

static struct opcode_facts facts[OP_AFTER_LAST];
static VECTOR(struct shape) shapes_of[OP_AFTER_LAST];

static uint16_t extension_kind(const ZydisDecodedInstruction *z)
{
	switch (z->meta.isa_ext) {
	case ZYDIS_ISA_EXT_MMX:
		return KIND_MMX;
	case ZYDIS_ISA_EXT_SSE:
		return KIND_SSE;
	case ZYDIS_ISA_EXT_SSE2:
		return KIND_SSE2;
	case ZYDIS_ISA_EXT_SSE3:
		return KIND_SSE3;
	case ZYDIS_ISA_EXT_SSSE3:
		return KIND_SSSE3;
	case ZYDIS_ISA_EXT_SSE4:
		return z->meta.isa_set == ZYDIS_ISA_SET_SSE4 ? KIND_SSE41 : KIND_SSE42;
	case ZYDIS_ISA_EXT_SSE4A:
		return KIND_SSE4A;
	case ZYDIS_ISA_EXT_AMD3DNOW:
		return KIND_3DNOW;
	default:
		return z->attributes & (ZYDIS_ATTRIB_HAS_VEX | ZYDIS_ATTRIB_HAS_EVEX | ZYDIS_ATTRIB_HAS_XOP)
			       ? KIND_VEX
			       : 0;
	}
}

static uint16_t category_kind(const struct meaning *m)
{
	switch (m->z.meta.category) {
	case ZYDIS_CATEGORY_KMASK:
		return KIND_OPMASK;
	case ZYDIS_CATEGORY_GATHER:
	case ZYDIS_CATEGORY_AVX2GATHER:
		return strstr(opcode_identifier(m->opcode), "pf") ? KIND_PREFETCH : KIND_GATHER;
	case ZYDIS_CATEGORY_SCATTER:
		return strstr(opcode_identifier(m->opcode), "pf") ? KIND_PREFETCH : KIND_SCATTER;
	case ZYDIS_CATEGORY_PREFETCH:
	case ZYDIS_CATEGORY_PREFETCHWT1:
		return KIND_PREFETCH;
	case ZYDIS_CATEGORY_XSAVE:
	case ZYDIS_CATEGORY_XSAVEOPT:
		return m->z.operand_count_visible ? KIND_XSAVE : 0;
	case ZYDIS_CATEGORY_SHIFT:
	case ZYDIS_CATEGORY_ROTATE:
		return KIND_SHIFT;
	default:
		return 0;
	}
}

static bool starts_as_any(const char *name, const char *starts)
{
	for (; *starts; starts += strspn(starts, " ")) {
		size_t length = strcspn(starts, " ");
		if (!strncmp(name, starts, length))
			return true;
		starts += length;
	}
	return false;
}

static uint16_t category_of(const struct meaning *m)
{
	const char *name = opcode_identifier(m->opcode);
	if (starts_as_any(name, "fxsave fxrstor xsave xrstor ldmxcsr stmxcsr vldmxcsr vstmxcsr fldenv fldcw "
				"fnst fnsave frstor fninit fnclex fwait"))
		return DR_INSTR_CATEGORY_FP | DR_INSTR_CATEGORY_STATE;
	bool is_x87 = m->z.meta.isa_ext == ZYDIS_ISA_EXT_X87 || m->opcode == OP_fisttp;
	uint16_t category = is_x87 ? DR_INSTR_CATEGORY_FP : 0;
	for (size_t i = 0; i < (size_t)m->num_dsts + m->num_srcs; i++) {
		ZydisElementType type = m->z_operands[m->sources[i]].element_type;
		if (type >= ZYDIS_ELEMENT_TYPE_FLOAT16 && type <= ZYDIS_ELEMENT_TYPE_FLOAT80)
			category |= DR_INSTR_CATEGORY_FP;
		if (m->operands[i].kind == REG_kind && reg_is_simd(m->operands[i].base))
			category |= DR_INSTR_CATEGORY_SIMD;
	}
	switch (m->z.meta.category) {
	case ZYDIS_CATEGORY_CALL:
	case ZYDIS_CATEGORY_RET:
	case ZYDIS_CATEGORY_COND_BR:
	case ZYDIS_CATEGORY_UNCOND_BR:
		return DR_INSTR_CATEGORY_BRANCH;
	case ZYDIS_CATEGORY_DATAXFER:
	case ZYDIS_CATEGORY_CMOV:
	case ZYDIS_CATEGORY_FCMOV:
	case ZYDIS_CATEGORY_BROADCAST:
		return category | DR_INSTR_CATEGORY_MOVE;
	case ZYDIS_CATEGORY_CONVERT:
		return category | DR_INSTR_CATEGORY_CONVERT;
	case ZYDIS_CATEGORY_BINARY:
	case ZYDIS_CATEGORY_LOGICAL:
	case ZYDIS_CATEGORY_SHIFT:
	case ZYDIS_CATEGORY_ROTATE:
		return category | DR_INSTR_CATEGORY_MATH;
	default:
		if (is_x87 && starts_as_any(name, "fld fst fxch"))
			return category | DR_INSTR_CATEGORY_MOVE;
		if (is_x87 && starts_as_any(name, "fild fist fbld fbstp"))
			return category | DR_INSTR_CATEGORY_CONVERT;
		return category ? category | DR_INSTR_CATEGORY_MATH : 0;
	}
}

// False if one of Zydis's operands is none of ours.
static bool shape_of(const struct meaning *m, struct shape *shape)
{
	memset(shape, 0, sizeof(*shape));
	shape->mnemonic = m->z.mnemonic;
	shape->num_dsts = m->num_dsts;
	shape->num_srcs = m->num_srcs;
	shape->count = m->z.operand_count_visible;
	shape->is_evex = m->z.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
	shape->is_far = m->z.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
	for (size_t i = 0; i < shape->count; i++) {
		const ZydisDecodedOperand *o = &m->z_operands[i];
		const uint8_t *found = memchr(m->sources, (int)i, m->num_dsts + m->num_srcs);
		if (!found)
			return false;
		shape->slots[i] = (uint8_t)(found - m->sources);
		shape->unsigned_slots |= (o->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !o->imm.is_signed) << i;
		shape->is4_slots |=
			(o->type == ZYDIS_OPERAND_TYPE_REGISTER && o->encoding == ZYDIS_OPERAND_ENCODING_IS4)
			<< i;
		if (o->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    m->operands[shape->slots[i]].size != OPSZ_0 + o->size / 8)
			shape->memory_bytes = o->size / 8;
	}
	return true;
}

static void note(const struct meaning *m)
{
	struct opcode_facts *known = &facts[m->opcode];
	if (!shapes_of[m->opcode].count) {
		known->category = category_of(m);
		known->predicate = m->z.avx.mask.reg > ZYDIS_REGISTER_K0 ? DR_PRED_NONE : m->predicate;
	}
	known->eflags |= m->eflags;
	known->kinds |= extension_kind(&m->z) | category_kind(m) |
			(m->z.avx.mask.reg > ZYDIS_REGISTER_K0 ? KIND_MASKED : 0);
	if (strstr(opcode_identifier(m->opcode), "gather") || strstr(opcode_identifier(m->opcode), "scatter"))
		known->kinds |= m->z.opcode & 1 ? KIND_WIDE_INDEX : 0;
	macros_note(m);
	struct shape shape;
	if (!shape_of(m, &shape))
		return;
	vector_each(other, &shapes_of[m->opcode])
		if (!memcmp(other, &shape, sizeof(shape)))
			return;
	vector_push(&shapes_of[m->opcode], shape);
}

static void write_tables(void)
{
	printf("#include \"client/ir/shapes.h\"\n\nconst struct opcode_facts opcode_facts[OP_AFTER_LAST] = "
	       "{\n");
	size_t first = 0;
	for (int opcode = 0; opcode < OP_AFTER_LAST; opcode++) {
		const struct opcode_facts *f = &facts[opcode];
		printf("\t{ %#x, %#x, %#x, %zu, %zu, %d }, // %s\n", f->eflags, f->kinds, f->category, first,
		       shapes_of[opcode].count, f->predicate, opcode_identifier(opcode));
		first += shapes_of[opcode].count;
	}
	printf("};\n\nconst struct shape shapes[] = {\n");
	for (int opcode = 0; opcode < OP_AFTER_LAST; opcode++)
		vector_each(s, &shapes_of[opcode])
			printf("\t{ %d, %d, %d, %d, %d, { %d, %d, %d, %d, %d }, %d, %d, %d, %d }, // %s\n",
			       s->mnemonic, s->memory_bytes, s->num_dsts, s->num_srcs, s->count, s->slots[0],
			       s->slots[1], s->slots[2], s->slots[3], s->slots[4], s->unsigned_slots,
			       s->is4_slots, s->is_evex, s->is_far, opcode_identifier(opcode));
	printf("};\n");
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: shapes MACROS.h TABLES.c CALLS.h");
	survey_instructions(note);
	begin_file(argv[1], "A macro for each instruction.");
	macros_write();
	begin_file(argv[2], "The facts and shapes of each opcode.");
	write_tables();
	begin_file(argv[3], "A call of each macro.");
	macros_write_calls();
	return fclose(stdout) != 0;
}
