#include "client/ir/generate/macros.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/vector.h"

struct macro {
	char *name, *definition, *call;
};

static VECTOR(struct macro) macros[OP_AFTER_LAST];

// Those whose arguments follow no rule: the definition after the name, and arguments for the tests.
static const struct {
	int opcode;
	struct macro macro;
} irregular[] = {
#define REG(name) "opnd_create_reg(DR_REG_" #name ")"
#define X87(name)                                                                              \
	{                                                                                      \
		OP_##name,                                                                     \
		{                                                                              \
#name, "(dc, a, b) instr_create_1dst_2src(dc, OP_" #name ", a, b, a)", \
				", " REG(ST0) ", " REG(ST2)                                    \
		}                                                                              \
	}
#define PORTS(size, reg)                                                                                     \
	{ OP_in, { "in_" #size, "(dc) instr_create_1dst_1src(dc, OP_in, " REG(reg) ", " REG(DX) ")", "" } }, \
		{ OP_in,                                                                                     \
		  { "in_" #size "_imm", "(dc, a) instr_create_1dst_1src(dc, OP_in, " REG(reg) ", a)",        \
		    ", OPND_CREATE_INT8(1)" } },                                                             \
		{ OP_out,                                                                                    \
		  { "out_" #size, "(dc) instr_create_0dst_2src(dc, OP_out, " REG(DX) ", " REG(reg) ")",      \
		    "" } },                                                                                  \
	{                                                                                                    \
		OP_out,                                                                                      \
		{                                                                                            \
			"out_" #size "_imm", "(dc, a) instr_create_0dst_2src(dc, OP_out, a, " REG(reg) ")",  \
				", OPND_CREATE_INT8(1)"                                                      \
		}                                                                                            \
	}
	X87(fadd),
	X87(fmul),
	X87(fdiv),
	X87(fdivr),
	X87(fsub),
	X87(fsubr),
	PORTS(1, AL),
	PORTS(4, EAX),
	{ OP_mulx,
	  { "mulx",
	    "(dc, a, b, c) instr_create_2dst_2src(dc, OP_mulx, a, b, c, "
	    "opnd_create_reg(reg_resize_to_opsz(DR_REG_EDX, opnd_get_size(a))))",
	    ", " REG(RAX) ", " REG(RBX) ", " REG(RCX) } },
};

const char *opcode_identifier(int opcode)
{
	static const char *const identifiers[] = {
#define OPCODE(identifier, printed) identifier,
#include "ir_names.h"
	};
	return identifiers[opcode];
}

static const char *register_identifier(reg_id_t reg)
{
	static const char *const identifiers[] = {
		"DR_REG_NULL",
#define REGISTER(ours, theirs, name) #ours,
#include "ir_names.h"
	};
	return identifiers[reg];
}

static void print_operand(FILE *out, opnd_t o)
{
	char size[16] = "OPSZ_xsave";
	if (o.size != OPSZ_xsave)
		snprintf(size, sizeof(size), "OPSZ_%d", o.size == OPSZ_512 ? 512 : o.size - OPSZ_0);
	if (o.kind == REG_kind)
		fprintf(out, "opnd_create_reg(%s)", register_identifier(o.base));
	else if (o.kind == PC_kind)
		fprintf(out, "opnd_create_pc(near)");
	else if (o.kind == IMMED_INTEGER_kind)
		fprintf(out, "opnd_create_immed_int(%ld, %s)", o.value, size);
	else
		fprintf(out, "opnd_create_far_base_disp(%s, %s, %s, %d, %ld, %s)",
			register_identifier(o.segment), register_identifier(o.base),
			register_identifier(o.index), o.scale, o.value, size);
}

static bool is_masked(const struct meaning *m)
{
	return m->z.operand_count_visible > 1 && m->z_operands[1].encoding == ZYDIS_OPERAND_ENCODING_MASK;
}

static bool is_argument(const struct meaning *m, size_t i)
{
	if (m->z.meta.isa_ext == ZYDIS_ISA_EXT_X87 || m->z.meta.isa_ext == ZYDIS_ISA_EXT_SVM)
		return m->z_operands[i].visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT;
	return i < m->z.operand_count_visible;
}

// What tells an opcode's macros apart.
static char *name_of(const struct meaning *m)
{
	const char *name = opcode_identifier(m->opcode), *mask = is_masked(m) ? "_mask" : "";
	size_t count = m->z.operand_count_visible - is_masked(m);
	switch (m->opcode) {
	case OP_imul:
		if (count > 1)
			return text_format("imul%s", count == 3 ? "_imm" : "");
		__attribute__((fallthrough));
	case OP_mul:
	case OP_div:
	case OP_idiv:
	case OP_cmpxchg:
		return text_format("%s_%d", name, m->z_operands[0].size / 8);
	case OP_ret:
	case OP_ret_far:
	case OP_extrq:
	case OP_insertq:
		return text_format("%s%s", name, m->z.raw.imm[0].size ? "_imm" : "");
	case OP_vmovss:
	case OP_vmovsd:
	case OP_vmovsh:
	case OP_vmovlps:
	case OP_vmovlpd:
	case OP_vmovhps:
	case OP_vmovhpd:
		return text_format("%s%s%s", name, count == 3 ? "_NDS" : "", mask);
	default:
		if (is_string_opcode(m->opcode))
			return text_format(
				"%s_%d", name,
				m->z_operands[m->opcode == OP_outs || m->opcode == OP_rep_outs].size / 8);
		return text_format("%s%s", name, mask);
	}
}

// The places of the arguments among our operands: in Intel's order, or with a mask in our own.
static size_t find_arguments(const struct meaning *m, size_t places[MOST_OPERANDS])
{
	size_t total = m->num_dsts + m->num_srcs, count = 0;
	for (size_t turn = 0; turn < MOST_OPERANDS; turn++) {
		if (is_masked(m) && turn == total)
			break;
		const uint8_t *first = memchr(m->sources, is_masked(m) ? m->sources[turn] : (int)turn, total);
		if (first && is_argument(m, *first) && (!is_masked(m) || first == m->sources + turn))
			places[count++] = (size_t)(first - m->sources);
	}
	return count;
}

static void define(const struct meaning *m, struct macro *macro)
{
	size_t places[MOST_OPERANDS], count = find_arguments(m, places), size;
	FILE *out = open_memstream(&macro->definition, &size);
	fprintf(out, "(dc");
	for (size_t i = 0; i < count; i++)
		fprintf(out, ", %c", (int)('a' + i));
	fprintf(out, ") instr_create_%ddst_%dsrc(dc, OP_%s", m->num_dsts, m->num_srcs,
		opcode_identifier(m->opcode));
	for (size_t i = 0; i < (size_t)m->num_dsts + m->num_srcs; i++) {
		size_t argument = 0;
		while (argument < count && m->sources[places[argument]] != m->sources[i])
			argument++;
		fprintf(out, ", ");
		if (argument < count)
			fputc((int)('a' + argument), out);
		else
			print_operand(out, m->operands[i]);
	}
	fprintf(out, ")");
	fclose(out);

	out = open_memstream(&macro->call, &size);
	for (size_t i = 0; i < count; i++) {
		fprintf(out, ", ");
		print_operand(out, m->operands[places[i]]);
	}
	fclose(out);
}

void macros_note(const struct meaning *m)
{
	for (size_t i = 0; i < COUNT(irregular); i++)
		if (irregular[i].opcode == m->opcode)
			return;
	struct macro macro = { .name = name_of(m) };
	vector_each(known, &macros[m->opcode]) {
		if (!strcmp(known->name, macro.name)) {
			free(macro.name);
			return;
		}
	}
	define(m, &macro);
	vector_push(&macros[m->opcode], macro);
}

static void write_creator(int dsts, int srcs)
{
	printf("static inline instr_t *instr_create_%ddst_%dsrc(void *drcontext, int opcode", dsts, srcs);
	for (int i = 0; i < dsts + srcs; i++)
		printf(", opnd_t %s%d", i < dsts ? "dst" : "src", i < dsts ? i : i - dsts);
	printf(")\n{\n");
	for (int i = 0; i < dsts + srcs; i++)
		printf("%s%s%d", i ? ", " : "\tconst opnd_t operands[] = { ", i < dsts ? "dst" : "src",
		       i < dsts ? i : i - dsts);
	printf("%s\treturn dr_ir_create(drcontext, opcode, %d, %d, %s);\n}\n\n", dsts + srcs ? " };\n" : "",
	       dsts, srcs, dsts + srcs ? "operands" : "NULL");
}

static void each_macro(void (*write)(const struct macro *macro))
{
	for (size_t opcode = 0; opcode < OP_AFTER_LAST; opcode++)
		vector_each(macro, &macros[opcode])
			write(macro);
	for (size_t i = 0; i < COUNT(irregular); i++)
		write(&irregular[i].macro);
}

static void write_definition(const struct macro *macro)
{
	printf("#define INSTR_CREATE_%s%s\n", macro->name, macro->definition);
}

static void write_call(const struct macro *macro)
{
	printf("MACRO(%s, INSTR_CREATE_%s(dc%s))\n", macro->name, macro->name, macro->call);
}

void macros_write(void)
{
	printf("// Only for dr_ir_macros.h to include.\n#pragma once\n\n");
	for (int dsts = 0; dsts <= MAX_DST_OPNDS; dsts++)
		for (int srcs = 0; srcs <= MAX_SRC_OPNDS; srcs++)
			write_creator(dsts, srcs);
	each_macro(write_definition);
}

void macros_write_calls(void)
{
	each_macro(write_call);
}
