// DynamoRIO's syntax is written here, and Zydis writes Intel's and AT&T's.
#include <stdio.h>

#include "client/ir/internal.h"
#include "dr_tools.h"

enum { SYNTAX_UNSET = -1, BYTES_PER_LINE = 7 };

static int chosen_syntax = SYNTAX_UNSET;

struct text {
	size_t length;
	char bytes[1024];
};

static __attribute__((format(printf, 2, 3))) void add(struct text *text, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text->bytes + text->length, sizeof(text->bytes) - text->length, format, arguments);
	va_end(arguments);
	text->length += strlen(text->bytes + text->length);
}

static size_t copy_out(const struct text *text, char *buffer, size_t size)
{
	if (!size)
		return 0;
	snprintf(buffer, size, "%s", text->bytes);
	return text->length < size ? text->length : size - 1;
}

void disassemble_set_syntax(dr_disasm_flags_t flags)
{
	DR_IR_NEEDS(!(flags & DR_DISASM_ARM), "a syntax of x86: DR_DISASM_ARM is for ARM and AArch64 only");
	DR_IR_NEEDS(!(flags & DR_DISASM_RISCV), "a syntax of x86: DR_DISASM_RISCV is for RISC-V only");
	__atomic_store_n(&chosen_syntax, (int)flags, __ATOMIC_RELAXED);
}

static int syntax(void)
{
	int chosen = __atomic_load_n(&chosen_syntax, __ATOMIC_RELAXED);
	return chosen == SYNTAX_UNSET ? (int)ir_syntax_option() : chosen;
}

static void add_base_and_index(struct text *text, opnd_t o)
{
	if (o.value || (o.aux & OPND_ENCODE_ZERO_DISP) || (o.aux & OPND_FORCE_FULL_DISP) ||
	    (!o.base && !o.index))
		add(text, "0x%0*x", (uint)o.value <= UINT8_MAX && !(o.aux & OPND_FORCE_FULL_DISP) ? 2 : 8,
		    (uint)o.value);
	if (!o.base && !o.index)
		return;
	add(text, "(%s%s", o.base ? "%" : "", o.base ? get_register_name(o.base) : "");
	if (o.index)
		add(text, ",%%%s", get_register_name(o.index));
	if (o.scale > 1)
		add(text, ",%d", o.scale);
	add(text, ")");
}

static void add_intel_address(struct text *text, opnd_t o)
{
	add(text, "[%s%s", o.segment ? get_register_name(o.segment) : "", o.segment ? ":" : "");
	if (o.base)
		add(text, "%s", get_register_name(o.base));
	if (o.index)
		add(text, "%s%s*%d", o.base ? "+" : "", get_register_name(o.index), o.scale);
	if (!o.base && !o.index)
		add(text, "0x%lx", (ptr_uint_t)o.value);
	else if (o.value)
		add(text, "%c0x%lx", o.value < 0 ? '-' : '+', (ptr_uint_t)(o.value < 0 ? -o.value : o.value));
	add(text, "]");
}

static void add_operand(struct text *text, opnd_t o, int flags)
{
	bool is_intel = flags & DR_DISASM_INTEL;
	if (is_intel && opnd_is_memory_reference(o) && !opnd_is_mem_instr(o)) {
		add_intel_address(text, o);
		return;
	}
	if (o.kind == REL_ADDR_kind)
		add(text, "<rel> ");
	if (o.segment)
		add(text, "%%%s:", get_register_name(o.segment));
	if (o.kind == FAR_PC_kind || o.kind == FAR_INSTR_kind)
		add(text, "0x%04x:", o.aux);
	switch (o.kind) {
	case REG_kind:
		add(text, "%s%s", is_intel ? "" : "%", get_register_name(o.base));
		break;
	case IMMED_INTEGER_kind:
	case PC_kind:
	case FAR_PC_kind: {
		int bytes = opnd_is_pc(o) || !is_between(o.size, OPSZ_1, OPSZ_8) ? 8 : o.size - OPSZ_0;
		add(text, "%s0x%0*lx", is_intel ? "" : "$", 2 * bytes,
		    (ptr_uint_t)o.value & (~0UL >> (64 - 8 * bytes)));
		break;
	}
	case IMMED_FLOAT_kind:
		add(text, "%s%f", is_intel ? "" : "$", (double)opnd_get_immed_float(o));
		break;
	case INSTR_kind:
	case FAR_INSTR_kind:
	case MEM_INSTR_kind:
		add(text, "@0x%016lx", (ptr_uint_t)o.value);
		if (opnd_is_mem_instr(o))
			add(text, "%+d", (short)o.aux);
		break;
	case BASE_DISP_kind:
		add_base_and_index(text, o);
		break;
	case REL_ADDR_kind:
	case ABS_ADDR_kind:
		add(text, "0x%016lx", (ptr_uint_t)o.value);
		break;
	default:
		break;
	}
	bool has_size = (opnd_is_memory_reference(o) || opnd_is_reg_partial(o)) && o.size > OPSZ_0 &&
			o.size < OPSZ_xsave;
	if (has_size && !(flags & (DR_DISASM_NO_OPND_SIZE | DR_DISASM_INTEL | DR_DISASM_ATT)))
		add(text, "[%ubyte]", opnd_size_in_bytes(o.size));
}

static void add_own_syntax(struct text *text, instr_t *instr, int flags)
{
	static const char *const prefixes[] = { "lock",     "<not taken>", "<taken>", "xacquire",
						"xrelease", "notrack",     "bnd" };
	static const char *const roundings[] = { "", " {rn}", " {rd}", " {ru}", " {rz}", "", "", "" };
	const opnd_t *o = operands_of(instr);
	for (size_t i = 0; i < sizeof(prefixes) / sizeof(*prefixes); i++)
		if (instr->prefixes >> i & 1)
			add(text, "%s ", prefixes[i]);
	add(text, "%-*s", operand_count(instr) ? 6 : 0, decode_opcode_name(instr->opcode));
	for (int i = 0; i < instr->num_srcs; i++) {
		opnd_t source = o[instr->num_dsts + i];
		bool is_mask = !i && (opcode_facts[instr->opcode].kinds & KIND_MASKED) &&
			       opnd_is_reg(source) && reg_is_opmask(source.base);
		// An immediate is shown as wide as what it is combined with.
		if (opnd_is_immed_int(source) && !opnd_is_immed_int(o[0]) &&
		    !(opcode_facts[instr->opcode].category & DR_INSTR_CATEGORY_SIMD) &&
		    opnd_get_size(o[0]) > source.size)
			source.size = opnd_get_size(o[0]);
		add(text, is_mask ? " {" : " ");
		add_operand(text, source, flags);
		if (is_mask)
			add(text, instr->prefixes & PREFIX_EVEX_ZEROING ? "}{z}" : "}");
	}
	for (int i = 0; i < instr->num_dsts; i++) {
		add(text, i ? " " : instr->num_srcs ? " -> " : "  -> ");
		add_operand(text, o[i], flags);
	}
	add(text, "%s%s", roundings[(instr->prefixes & PREFIX_EVEX_ROUNDING) / PREFIX_EVEX_ROUND_NEAREST],
	    instr->prefixes & PREFIX_EVEX_SAE ? " {sae}" : "");
}

// False for what has no code yet: a label, an operand that names an instruction, or nonsense.
static bool add_common_syntax(struct text *text, instr_t *instr, int flags)
{
	app_pc pc = NULL;
	byte code[MAX_INSTR_LENGTH];
	instr_get_rel_data_or_instr_target(instr, &pc); // which is then in reach
	if (names_instruction(instr) || !is_between(instr_length(NULL, instr), 1, LONGEST_INSTRUCTION) ||
	    !instr_encode_to_copy(NULL, instr, code, pc))
		return false;
	ZydisDecoder decoder;
	ZydisDecodedInstruction z;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(
		    ZydisDecoderDecodeFull(&decoder, code, (size_t)instr_length(NULL, instr), &z, operands)))
		return false;
	ZydisFormatter formatter;
	ZydisFormatterInit(&formatter,
			   flags & DR_DISASM_INTEL ? ZYDIS_FORMATTER_STYLE_INTEL : ZYDIS_FORMATTER_STYLE_ATT);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_FORCE_SIZE,
				  (flags & DR_DISASM_INTEL) && z.mnemonic != ZYDIS_MNEMONIC_LEA);
	char line[256];
	if (!ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&formatter, &z, operands, z.operand_count_visible,
							  line, sizeof(line), (ZyanU64)pc, NULL)))
		return false;
	int word = (int)strcspn(line, " ");
	add(text, "%-*.*s%s", line[word] && !instr->prefixes && !is_repeated_opcode(instr->opcode) ? 6 : 0,
	    word, line, line + word);
	return true;
}

static void add_instruction(struct text *text, instr_t *instr)
{
	int flags = syntax();
	if (!(flags & (DR_DISASM_INTEL | DR_DISASM_ATT)) || !add_common_syntax(text, instr, flags))
		add_own_syntax(text, instr, flags);
}

static void add_bytes(struct text *text, const byte *bytes, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++)
		add(text, " %02x", bytes[i]);
}

// The rest of a line that has begun with `indent` columns.
static void add_line(struct text *text, instr_t *instr, const byte *bytes, size_t length, int indent)
{
	size_t first = length < BYTES_PER_LINE ? length : BYTES_PER_LINE;
	if (bytes) {
		add_bytes(text, bytes, 0, first);
		add(text, "%-*s", 3 * (int)(BYTES_PER_LINE - first), instr_valid(instr) ? "" : "...??");
	}
	add(text, " ");
	add_instruction(text, instr);
	if (bytes && length > first) {
		add(text, "\n%*s", indent, "");
		add_bytes(text, bytes, first, length);
	}
	add(text, "\n");
}

static byte *add_code(struct text *text, byte *bytes, byte *pc, bool show_pc, bool show_bytes)
{
	instr_noalloc_t space;
	instr_noalloc_init(NULL, &space);
	byte *next = decode_from_copy(NULL, bytes, pc, &space.instr);
	if (show_pc)
		add(text, "  0x%016lx ", (ptr_uint_t)pc);
	add_line(text, &space.instr, show_bytes ? bytes : NULL, next ? (size_t)(next - bytes) : 1,
		 (int)text->length);
	return next;
}

byte *disassemble_to_buffer(void *drcontext, byte *pc, byte *orig_pc, bool show_pc, bool show_bytes,
			    char *buffer, size_t size, int *printed)
{
	(void)drcontext;
	struct text text = { 0 };
	byte *next = add_code(&text, pc, orig_pc, show_pc, show_bytes);
	size_t length = copy_out(&text, buffer, size);
	if (printed)
		*printed = (int)length;
	return next;
}

byte *disassemble_from_copy(void *drcontext, byte *copy_pc, byte *orig_pc, file_t file, bool show_pc,
			    bool show_bytes)
{
	(void)drcontext;
	struct text text = { 0 };
	byte *next = add_code(&text, copy_pc, orig_pc, show_pc, show_bytes);
	dr_write_file(file, text.bytes, text.length);
	return next;
}

byte *disassemble_with_info(void *drcontext, byte *pc, file_t file, bool show_pc, bool show_bytes)
{
	return disassemble_from_copy(drcontext, pc, pc, file, show_pc, show_bytes);
}

byte *disassemble(void *drcontext, byte *pc, file_t file)
{
	return disassemble_with_info(drcontext, pc, file, true, false);
}

size_t instr_disassemble_to_buffer(void *drcontext, instr_t *instr, char *buffer, size_t size)
{
	(void)drcontext;
	struct text text = { 0 };
	add_instruction(&text, instr);
	return copy_out(&text, buffer, size);
}

void instr_disassemble(void *drcontext, instr_t *instr, file_t file)
{
	char buffer[sizeof(struct text)];
	dr_write_file(file, buffer, instr_disassemble_to_buffer(drcontext, instr, buffer, sizeof(buffer)));
}

size_t opnd_disassemble_to_buffer(void *drcontext, opnd_t opnd, char *buffer, size_t size)
{
	(void)drcontext;
	struct text text = { 0 };
	add_operand(&text, opnd, syntax());
	return copy_out(&text, buffer, size);
}

void opnd_disassemble(void *drcontext, opnd_t opnd, file_t file)
{
	char buffer[sizeof(struct text)];
	dr_write_file(file, buffer, opnd_disassemble_to_buffer(drcontext, opnd, buffer, sizeof(buffer)));
}

void instrlist_disassemble(void *drcontext, app_pc tag, instrlist_t *ilist, file_t file)
{
	struct text text = { 0 };
	add(&text, "TAG  0x%016lx\n", (ptr_uint_t)tag);
	int offset = 0;
	for (instr_t *instr = ilist->first; instr; instr = instr->next) {
		// What has no bytes shows those that it would have if its targets were just here.
		byte code[MAX_INSTR_LENGTH];
		app_pc near = NULL;
		instr_get_rel_data_or_instr_target(instr, &near);
		bool has_bytes = instr_raw_bits_valid(instr);
		int length = instr_length(drcontext, instr);
		int shown = length <= LONGEST_INSTRUCTION &&
					    (has_bytes || instr_encode_to_copy(drcontext, instr, code, near))
				    ? length
				    : 0;
		size_t start = text.length;
		add(&text, " +%-4d %s @0x%016lx ", offset,
		    instr_is_meta(instr) ? "m4"
		    : has_bytes          ? "L3"
					 : "L4",
		    (ptr_uint_t)instr);
		add_line(&text, instr, has_bytes ? instr->bytes : code, (size_t)shown,
			 (int)(text.length - start));
		dr_write_file(file, text.bytes, text.length);
		text.length = 0;
		offset += length;
	}
	add(&text, "END 0x%016lx\n\n", (ptr_uint_t)tag);
	dr_write_file(file, text.bytes, text.length);
}
