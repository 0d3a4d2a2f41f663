// USDT marks. Each is a note with an address, names, and its arguments as the assembler was given them:
// "-4@%edi 8@16(%rsp) 4@$5".
#include <ctype.h>

#include "base/scoped.h"
#include "symbols/debug/internal.h"

enum { NOTE_MARK = 3, MOST_ARGUMENTS = 64 };

struct operand_reader {
	struct debug *debug;
	const char *next;
	bool has_symbol;
};

static bool take(struct operand_reader *reader, const char *text)
{
	bool is_there = strncmp(reader->next, text, strlen(text)) == 0;
	reader->next += is_there ? strlen(text) : 0;
	return is_there;
}

// Takes all of a register's name, or nothing.
static bool take_name(struct operand_reader *reader, const char *name)
{
	size_t length = strlen(name);
	return strncmp(reader->next, name, length) == 0 && !isalnum((unsigned char)reader->next[length]) &&
	       take(reader, name);
}

// GPR_COUNT if there is none.
static enum gpr read_register(struct operand_reader *reader)
{
	static const char *const names[GPR_COUNT][4] = {
		{ "%rax", "%eax", "%ax", "%al" },      { "%rcx", "%ecx", "%cx", "%cl" },
		{ "%rdx", "%edx", "%dx", "%dl" },      { "%rbx", "%ebx", "%bx", "%bl" },
		{ "%rsp", "%esp", "%sp", "%spl" },     { "%rbp", "%ebp", "%bp", "%bpl" },
		{ "%rsi", "%esi", "%si", "%sil" },     { "%rdi", "%edi", "%di", "%dil" },
		{ "%r8", "%r8d", "%r8w", "%r8b" },     { "%r9", "%r9d", "%r9w", "%r9b" },
		{ "%r10", "%r10d", "%r10w", "%r10b" }, { "%r11", "%r11d", "%r11w", "%r11b" },
		{ "%r12", "%r12d", "%r12w", "%r12b" }, { "%r13", "%r13d", "%r13w", "%r13b" },
		{ "%r14", "%r14d", "%r14w", "%r14b" }, { "%r15", "%r15d", "%r15w", "%r15b" },
	};
	for (enum gpr gpr = 0; gpr < GPR_COUNT; gpr++) {
		for (size_t width = 0; width < COUNT(names[gpr]); width++) {
			if (take_name(reader, names[gpr][width]))
				return gpr;
		}
	}
	return GPR_COUNT;
}

static expression read_term(struct operand_reader *reader)
{
	const char *start = reader->next;
	if (isdigit((unsigned char)*start))
		return make_constant(reader->debug, (int64_t)strtoull(start, (char **)&reader->next, 0));
	while (isalnum((unsigned char)*reader->next) || *reader->next == '_' || *reader->next == '.')
		reader->next++;
	scoped_memory char *name = text_format("%.*s", (int)(reader->next - start), start);
	reader->has_symbol = true;
	return *name ? symbol_address(reader->debug, name, false) : NULL;
}

// Numbers and symbols, added and subtracted; 0 if there are none.
static expression read_sum(struct operand_reader *reader)
{
	expression sum = make_constant(reader->debug, 0);
	for (bool is_first = true; sum && *reader->next && *reader->next != '('; is_first = false) {
		bool is_negative = take(reader, "-");
		if (!is_negative && !take(reader, "+") && !is_first)
			return NULL;
		sum = make_binary(reader->debug, is_negative ? DEBUG_SUBTRACT : DEBUG_ADD, sum,
				  read_term(reader));
	}
	return sum;
}

static expression read_register_value(struct operand_reader *reader)
{
	enum gpr gpr = read_register(reader);
	return gpr == GPR_COUNT ? NULL : make_register(reader->debug, gpr);
}

static expression read_address(struct operand_reader *reader)
{
	struct debug *debug = reader->debug;
	expression address = read_sum(reader);
	if (take(reader, "(%rip)"))
		return reader->has_symbol ? address : NULL;
	if (!take(reader, "("))
		return address;
	if (*reader->next != ',')
		address = make_binary(debug, DEBUG_ADD, read_register_value(reader), address);
	if (take(reader, ",")) {
		expression index = read_register_value(reader);
		if (take(reader, ","))
			index = make_binary(debug, DEBUG_MULTIPLY, index, read_term(reader));
		address = make_binary(debug, DEBUG_ADD, address, index);
	}
	return take(reader, ")") ? address : NULL;
}

static struct debug_piece read_operand(struct operand_reader *reader)
{
	static const char *const high_bytes[] = {
		[RAX] = "%ah", [RCX] = "%ch", [RDX] = "%dh", [RBX] = "%bh"
	};
	for (enum gpr gpr = 0; gpr < COUNT(high_bytes); gpr++) {
		if (take_name(reader, high_bytes[gpr]))
			return (struct debug_piece){ .kind = PIECE_VALUE,
						     .expression = make_with(
							     reader->debug, DEBUG_SHIFT_RIGHT,
							     make_register(reader->debug, gpr), 8) };
	}
	enum gpr gpr = read_register(reader);
	if (gpr != GPR_COUNT)
		return (struct debug_piece){ .kind = PIECE_REGISTER, .number = gpr };
	if (take(reader, "%xmm")) {
		unsigned long number = strtoul(reader->next, (char **)&reader->next, 10);
		return (struct debug_piece){ .kind = number < VECTOR_COUNT ? PIECE_VECTOR : PIECE_MISSING,
					     .number = (unsigned)number };
	}
	bool is_immediate = take(reader, "$");
	expression found = !*reader->next ? NULL : is_immediate ? read_sum(reader) : read_address(reader);
	return (struct debug_piece){ .kind = !found         ? PIECE_MISSING
					     : is_immediate ? PIECE_VALUE
							    : PIECE_MEMORY,
				     .expression = found };
}

static struct debug_value read_argument(struct debug *debug, const char *text)
{
	struct operand_reader reader = { .debug = debug };
	long size = strtol(text, (char **)&reader.next, 10);
	bool is_float = take(&reader, "f");
	// The oldest notes give no size.
	if (!take(&reader, "@")) {
		reader.next = text;
		size = -WORD;
		is_float = false;
	}
	unsigned bytes = size >= -WORD && size <= WORD ? (unsigned)labs(size) : 0;
	bool has_size = bytes >= (is_float ? 4 : 1) && !(bytes & (bytes - 1));
	const struct debug_type *type =
		type_for_number(debug, has_size ? bytes : WORD, size < 0 || is_float, is_float);
	struct debug_piece piece = read_operand(&reader);
	if (!has_size || *reader.next || piece.kind == PIECE_MISSING)
		return value_unavailable(
			type,
			debug_text(debug, "the mark gives it as '%s', which Stylet cannot resolve", text));
	return value_in(debug, type, piece);
}

static void read_arguments(struct debug *debug, const char *text, struct debug_mark *mark)
{
	scoped_memory char *copy = text_copy(text);
	VECTOR(struct debug_value) arguments = { 0 };
	char *rest = NULL;
	for (char *word = strtok_r(copy, " ", &rest); word && arguments.count < MOST_ARGUMENTS;
	     word = strtok_r(NULL, " ", &rest))
		vector_push(&arguments, read_argument(debug, word));
	mark->arguments = arguments.items ? debug_keep(debug, arguments.items) : NULL;
	mark->argument_count = arguments.count;
}

static const char *read_string(struct cursor *in)
{
	const char *text = strings_at(strings_from(in->next, in->left), 0);
	return text && cursor_skip(in, strlen(text) + 1) ? text : NULL;
}

// `base` is where .stapsdt.base is now, or 0. The note says where it was before any prelinking.
static void read_mark(struct debug *debug, struct cursor in, uint64_t base)
{
	struct debug_mark mark = { .address = cursor_unsigned(&in, WORD) };
	uint64_t old_base = cursor_unsigned(&in, WORD), moved = base ? base - old_base : 0;
	mark.semaphore = cursor_unsigned(&in, WORD);
	mark.provider = read_string(&in);
	mark.name = read_string(&in);
	const char *arguments = read_string(&in);
	mark.address += moved;
	mark.semaphore += mark.semaphore ? moved : 0;
	if (!mark.provider || !mark.name || !module_code_section_at(debug->module, mark.address))
		return;
	read_arguments(debug, arguments ? arguments : "", &mark);
	vector_push(&debug->marks, mark);
}

const struct debug_mark *debug_marks(struct debug *debug, size_t *count_ret)
{
	static const char OWNER[] = "stapsdt";
	if (needs_building(&debug->built.marks)) {
		uint64_t base = elf_section(debug->module->elf, ".stapsdt.base").address;
		struct cursor in = elf_section(debug->module->elf, ".note.stapsdt");
		for (Elf64_Nhdr note; cursor_copy(&in, &note, sizeof(note));) {
			struct cursor owner = in,
				      content = cursor_after(in, ROUND_UP((uint64_t)note.n_namesz, 4));
			in = cursor_after(content, ROUND_UP((uint64_t)note.n_descsz, 4));
			content.left = MIN(content.left, note.n_descsz);
			if (note.n_type == NOTE_MARK && note.n_namesz == sizeof(OWNER) && !content.failed &&
			    memcmp(owner.next, OWNER, sizeof(OWNER)) == 0)
				read_mark(debug, content, base);
		}
	}
	*count_ret = debug->marks.count;
	return debug->marks.items;
}
