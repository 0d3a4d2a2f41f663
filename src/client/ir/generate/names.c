// Writes the names of registers and opcodes: names REGISTERS.h OPCODES.h TABLES.h
#include <Zydis/Zydis.h>
#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "base/memory.h"
#include "client/ir/generate/output.h"

#define Z(name) ZYDIS_REGISTER_##name

// In the interface's order. A run's class, if any, gets DR_REG_START_ and DR_REG_STOP_ names.
static const struct {
	ZydisRegister first, last;
	const char *class;
} runs[] = {
	{ Z(RAX), Z(R15), "64" },     { Z(EAX), Z(R15D), "32" },    { Z(AX), Z(R15W), "16" },
	{ Z(AL), Z(BH), "8HL" },      { Z(R8B), Z(R15B), NULL },    { Z(SPL), Z(DIL), "x64_8" },
	{ Z(MM0), Z(MM7), "MMX" },    { Z(XMM0), Z(XMM31), "XMM" }, { Z(YMM0), Z(YMM31), "YMM" },
	{ Z(ZMM0), Z(ZMM31), "ZMM" }, { Z(K0), Z(K7), "OPMASK" },   { Z(ST0), Z(ST7), "FLOAT" },
	{ Z(ES), Z(GS), "SEGMENT" },  { Z(DR0), Z(DR15), "DR" },    { Z(CR0), Z(CR15), "CR" },
	{ Z(BND0), Z(BND3), "BND" },  { Z(TMM0), Z(TMM7), "TMM" },
};

// clang-format off
static const char *const register_aliases[][2] = {
	{ "XAX", "RAX" }, { "XCX", "RCX" }, { "XDX", "RDX" }, { "XBX", "RBX" }, { "XSP", "RSP" }, { "XBP", "RBP" },
	{ "XSI", "RSI" }, { "XDI", "RDI" }, { "START_GPR", "RAX" }, { "STOP_GPR", "R15" }, { "START_8", "AL" },
	{ "STOP_8", "DIL" }, { "START_x86_8", "AH" }, { "STOP_x86_8", "BH" },
};

static const char *const conditions[] = {
	"o", "no", "b", "nb", "z", "nz", "be", "nbe", "s", "ns", "p", "np", "l", "nl", "le", "nle",
};
static const char *const condition_aliases[][2] = {
	{ "ae", "nb" }, { "nae", "b" }, { "a", "nbe" }, { "na", "be" }, { "e", "z" }, { "ne", "nz" }, { "ge", "nl" },
	{ "g", "nle" },
};
static const char *const conditionals[][2] = { { "j", "_short" }, { "j", "" }, { "set", "" }, { "cmov", "" } };

// Opcodes that are not simply a mnemonic of Zydis's, or whose order matters: each with the name that is printed,
// and the mnemonics that decode to it unless their operands or prefixes say otherwise.
static const char *const own_opcodes[][3] = {
	{ "add" }, { "or" }, { "adc" }, { "sbb" }, { "and" }, { "sub" }, { "xor" }, { "cmp" },
	{ "loopne" }, { "loope" }, { "loop" }, { "jecxz", "jecxz", "jcxz jrcxz" },
	{ "call" }, { "call_ind", "call" }, { "call_far", "lcall" }, { "call_far_ind", "lcall" },
	{ "jmp" }, { "jmp_short", "jmp" }, { "jmp_ind", "jmp" }, { "jmp_far", "ljmp" }, { "jmp_far_ind", "ljmp" },
	{ "ret" }, { "ret_far", "lret" }, { "iret", "iret", "iretd iretq" },
	{ "mov_ld", "mov", "mov" }, { "mov_st", "mov" }, { "mov_imm", "mov" }, { "mov_seg", "mov" }, { "mov_priv", "mov" },
	{ "push_imm", "push" }, { "nop_modrm", "nop" },
	{ "ins", "ins", "insb insw insd" }, { "rep_ins", "rep ins" },
	{ "outs", "outs", "outsb outsw outsd" }, { "rep_outs", "rep outs" },
	{ "movs", "movs", "movsb movsw movsq" }, { "rep_movs", "rep movs" },
	{ "stos", "stos", "stosb stosw stosd stosq" }, { "rep_stos", "rep stos" },
	{ "lods", "lods", "lodsb lodsw lodsd lodsq" }, { "rep_lods", "rep lods" },
	{ "cmps", "cmps", "cmpsb cmpsw cmpsq" }, { "rep_cmps", "rep cmps" }, { "repne_cmps", "repne cmps" },
	{ "scas", "scas", "scasb scasw scasd scasq" }, { "rep_scas", "rep scas" }, { "repne_scas", "repne scas" },
	{ "cwde", "cwde", "cbw cdqe" }, { "cdq", "cdq", "cwd cqo" },
	{ "pushf", "pushf", "pushfd pushfq" }, { "popf", "popf", "popfd popfq" },
	{ "pusha", "pusha", "pushad" }, { "popa", "popa", "popad" }, { "cmpxchg8b", "cmpxchg8b", "cmpxchg16b" },
	{ "pextrd", "pextrd", "pextrq" }, { "pinsrd", "pinsrd", "pinsrq" },
	{ "vpextrd", "vpextrd", "vpextrq" }, { "vpinsrd", "vpinsrd", "vpinsrq" },
	{ "movlps", "movlps", "movhlps" }, { "movhps", "movhps", "movlhps" },
	{ "vmovlps", "vmovlps", "vmovhlps" }, { "vmovhps", "vmovhps", "vmovlhps" },
	{ "fxsave32", "fxsave", "fxsave" }, { "fxrstor32", "fxrstor", "fxrstor" }, { "xsave32", "xsave", "xsave" },
	{ "xrstor32", "xrstor", "xrstor" }, { "xsaveopt32", "xsaveopt", "xsaveopt" }, { "xsavec32", "xsavec", "xsavec" },
	{ "xsaves32", "xsaves", "xsaves" }, { "xrstors32", "xrstors", "xrstors" },
	{ "pfrcpit1", "pfrcpit1", "pfcpit1" }, { "pfrsqrt", "pfrsqrt", "pfsqrt" },
};

static const char *const opcode_aliases[][2] = {
	{ "wait", "fwait" }, { "sal", "shl" }, { "load", "mov_ld" }, { "store", "mov_st" }, { "icebp", "int1" },
	{ "setalc", "salc" }, { "ud2a", "ud2" }, { "ud2b", "ud1" },
};
// clang-format on

enum { LONGEST_NAME = 32 };

static struct {
	char name[LONGEST_NAME], printed[LONGEST_NAME];
} opcodes[2 * ZYDIS_MNEMONIC_MAX_VALUE] = {
	{ "INVALID", "<INVALID>" },
	{ "UNDECODED", "<UNDECODED>" },
	{ "CONTD", "<CONTD>" },
	{ "LABEL", "<label>" },
};
static int opcode_count = 4;
static int opcode_of[ZYDIS_MNEMONIC_MAX_VALUE + 1];

// The result lasts until the next call.
static const char *register_name(ZydisRegister r, int (*change_case)(int))
{
	static char name[LONGEST_NAME];
	snprintf(name, sizeof(name), "%s", ZydisRegisterGetString(r));
	if (r >= Z(R8B) && r <= Z(R15B))
		name[strlen(name) - 1] = 'l';
	for (char *c = name; *c; c++)
		*c = (char)change_case(*c);
	return name;
}

static void print_registers(const char *format)
{
	for (size_t i = 0; i < COUNT(runs); i++)
		for (ZydisRegister r = runs[i].first; r <= runs[i].last; r++)
			printf(format, runs[i].first == Z(ES) ? "SEG" : "REG", register_name(r, toupper));
}

static void write_registers(void)
{
	printf("#pragma once\n\nenum {\n\tDR_REG_NULL,\n");
	print_registers("\tDR_%s_%s,\n");
	printf("\tDR_REG_INVALID,\n\tDR_REG_AFTER_LAST_VALID_ENUM = DR_REG_INVALID,\n"
	       "\tDR_REG_LAST_VALID_ENUM = DR_REG_INVALID - 1,\n\tDR_REG_LAST_ENUM = "
	       "DR_REG_LAST_VALID_ENUM,\n};\n\n");
	for (size_t i = 0; i < COUNT(runs); i++) {
		const char *kind = runs[i].first == Z(ES) ? "SEG" : "REG";
		if (!runs[i].class)
			continue;
		printf("#define DR_REG_START_%s DR_%s_%s\n", runs[i].class, kind,
		       register_name(runs[i].first, toupper));
		printf("#define DR_REG_STOP_%s DR_%s_%s\n", runs[i].class, kind,
		       register_name(runs[i].last, toupper));
	}
	for (size_t i = 0; i < COUNT(register_aliases); i++)
		printf("#define DR_REG_%s DR_REG_%s\n", register_aliases[i][0], register_aliases[i][1]);
	printf("#define DR_REG_START_SEGMENT_x64 DR_SEG_FS\n#define DR_NUM_GPR_REGS 16\n#define "
	       "DR_NUM_SIMD_VECTOR_REGS 32\n"
	       "#define REG_NULL DR_REG_NULL\n#define REG_INVALID DR_REG_INVALID\n\n"
	       "// The old names, which clash with those of <ucontext.h>.\n#ifdef "
	       "DR_REG_ENUM_COMPATIBILITY\n");
	print_registers("#define %1$s_%2$s DR_%1$s_%2$s\n");
	for (size_t i = 0; i < COUNT(register_aliases); i++)
		printf("#define REG_%s DR_REG_%s\n", register_aliases[i][0], register_aliases[i][1]);
	printf("#endif\n");
}

static void claim(const char *name, size_t length)
{
	for (ZydisMnemonic m = 1; m <= ZYDIS_MNEMONIC_MAX_VALUE; m++)
		if (strlen(ZydisMnemonicGetString(m)) == length &&
		    !strncmp(ZydisMnemonicGetString(m), name, length))
			opcode_of[m] = opcode_count;
}

static void add_opcode(const char *name, const char *printed)
{
	snprintf(opcodes[opcode_count].name, LONGEST_NAME, "%s", name);
	snprintf(opcodes[opcode_count++].printed, LONGEST_NAME, "%s", printed ? printed : name);
}

static void number_opcodes(void)
{
	for (size_t i = 0; i < COUNT(own_opcodes); i++) {
		claim(own_opcodes[i][0], strlen(own_opcodes[i][0]));
		for (const char *more = own_opcodes[i][2]; more && *more; more += strspn(more, " ")) {
			claim(more, strcspn(more, " "));
			more += strcspn(more, " ");
		}
		add_opcode(own_opcodes[i][0], own_opcodes[i][1]);
	}
	for (size_t i = 0; i < COUNT(conditionals); i++) {
		for (size_t c = 0; c < COUNT(conditions); c++) {
			char name[LONGEST_NAME], printed[LONGEST_NAME];
			snprintf(printed, sizeof(printed), "%s%s", conditionals[i][0], conditions[c]);
			snprintf(name, sizeof(name), "%s%s%s", conditionals[i][0], conditions[c],
				 conditionals[i][1]);
			claim(name, strlen(name));
			add_opcode(name, printed);
		}
	}
	for (ZydisMnemonic m = 1; m <= ZYDIS_MNEMONIC_MAX_VALUE; m++) {
		if (!opcode_of[m]) {
			opcode_of[m] = opcode_count;
			add_opcode(ZydisMnemonicGetString(m), NULL);
		}
	}
}

static void write_opcodes(void)
{
	printf("#pragma once\n\nenum {\n");
	for (int i = 0; i < opcode_count; i++)
		printf("\tOP_%s,\n", opcodes[i].name);
	printf("\tOP_AFTER_LAST,\n\tOP_FIRST = OP_add,\n\tOP_LAST = OP_AFTER_LAST - 1,\n};\n\n");
	for (ZydisMnemonic m = 1; m <= ZYDIS_MNEMONIC_MAX_VALUE; m++)
		if (m != ZYDIS_MNEMONIC_MOV &&
		    strcmp(ZydisMnemonicGetString(m), opcodes[opcode_of[m]].name) != 0)
			printf("#define OP_%s OP_%s\n", ZydisMnemonicGetString(m),
			       opcodes[opcode_of[m]].name);
	for (size_t i = 0; i < COUNT(opcode_aliases); i++)
		printf("#define OP_%s OP_%s\n", opcode_aliases[i][0], opcode_aliases[i][1]);
	for (size_t i = 0; i < COUNT(conditionals); i++)
		for (size_t c = 0; c < COUNT(condition_aliases); c++)
			printf("#define OP_%s%s%s OP_%s%s%s\n", conditionals[i][0], condition_aliases[c][0],
			       conditionals[i][1], conditionals[i][0], condition_aliases[c][1],
			       conditionals[i][1]);
}

// Each line is a call of a macro that the includer may define.
static void write_tables(void)
{
	printf("#ifdef REGISTER\n");
	for (size_t i = 0; i < COUNT(runs); i++) {
		for (ZydisRegister r = runs[i].first; r <= runs[i].last; r++) {
			printf("REGISTER(DR_%s_%s, %d, ", runs[i].first == Z(ES) ? "SEG" : "REG",
			       register_name(r, toupper), r);
			printf("\"%s\")\n", register_name(r, tolower));
		}
	}
	printf("#undef REGISTER\n#endif\n#ifdef OPCODE\n");
	for (int i = 0; i < opcode_count; i++)
		printf("OPCODE(\"%s\", \"%s\")\n", opcodes[i].name, opcodes[i].printed);
	printf("#undef OPCODE\n#endif\n#ifdef MNEMONIC\n");
	for (ZydisMnemonic m = 0; m <= ZYDIS_MNEMONIC_MAX_VALUE; m++)
		printf("MNEMONIC(OP_%s)\n", opcodes[opcode_of[m]].name);
	printf("#undef MNEMONIC\n#endif\n");
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: names REGISTERS.h OPCODES.h TABLES.h");
	number_opcodes();
	begin_file(argv[1], "Registers.");
	write_registers();
	begin_file(argv[2], "Opcodes.");
	write_opcodes();
	begin_file(argv[3], "Registers, opcodes and mnemonics, in order.");
	write_tables();
	return fclose(stdout) != 0;
}
