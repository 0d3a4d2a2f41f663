#include "script/host/frame_names.h"

#include <inttypes.h>
#include <libiberty/hashtab.h>
#include <libiberty/libiberty.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/scoped.h"
#include "runtime/untrusted.h"
#include "symbols/debug/debug.h"

struct known_module {
	struct module *original; // the placing thread's, whose tables it builds when it likes
	unwind_rows rows;
	address_list biases;
	// Under `naming`.
	struct module *twin;
	struct debug *debug;
};

struct frame_names {
	struct stack_table *stacks;
	pthread_mutex_t lock; // over the list, and each module's biases
	VECTOR(struct known_module *) modules;
	pthread_mutex_t naming; // over what follows too; taken before `lock`
	htab_t published;
	size_t published_bytes;
};

// A name that is in shared memory. That copy is untrusted.
struct published_name {
	size_t offset;
	char text[];
};

static hashval_t hash_published(const void *name)
{
	return htab_hash_string(((const struct published_name *)name)->text);
}

static int is_published_as(const void *name, const void *text)
{
	return strcmp(((const struct published_name *)name)->text, text) == 0;
}

struct frame_names *frame_names_create(struct stack_table *stacks)
{
	struct frame_names *names = allocate(1, sizeof(*names));
	names->stacks = stacks;
	pthread_mutex_init(&names->lock, NULL);
	pthread_mutex_init(&names->naming, NULL);
	names->published = htab_create(64, hash_published, is_published_as, free);
	return names;
}

void frame_names_destroy(struct frame_names *names)
{
	if (!names)
		return;
	vector_each(item, &names->modules) {
		struct known_module *known = *item;
		if (known->debug)
			debug_close(known->debug);
		module_close(known->twin);
		vector_free(&known->rows);
		vector_free(&known->biases);
		free(known);
	}
	vector_free(&names->modules);
	htab_delete(names->published);
	pthread_mutex_destroy(&names->naming);
	pthread_mutex_destroy(&names->lock);
	free(names);
}

uint32_t frame_names_add(struct frame_names *names, struct module *module, uint64_t bias,
			 const unwind_rows **rows_ret)
{
	size_t index = 0;
	while (index < names->modules.count && names->modules.items[index]->original != module)
		index++;
	if (index == FRAME_MOST_MODULES)
		return 0;
	bool is_new = index == names->modules.count;
	struct known_module *known = is_new ? allocate(1, sizeof(*known)) : names->modules.items[index];
	if (is_new) {
		known->original = module;
		module_unwind_rows(module, &known->rows);
	}
	pthread_mutex_lock(&names->lock);
	if (is_new)
		vector_push(&names->modules, known);
	if (is_new || known->biases.items[known->biases.count - 1] != bias)
		vector_push(&known->biases, bias);
	pthread_mutex_unlock(&names->lock);
	*rows_ret = &known->rows;
	return (uint32_t)index + 1;
}

uint64_t frame_names_locate(struct frame_names *names, uint64_t address, bool is_return)
{
	uint64_t found = 0;
	bool is_ambiguous = false;
	pthread_mutex_lock(&names->lock);
	for (size_t i = 0; i < names->modules.count; i++) {
		const struct module_facts *facts = module_facts(names->modules.items[i]->original);
		vector_each(bias, &names->modules.items[i]->biases) {
			if (address - is_return - *bias - facts->start >= facts->end - facts->start)
				continue;
			uint64_t frame = (uint64_t)(i + 1) << FRAME_MODULE_SHIFT | (address - *bias);
			is_ambiguous |= found && found != frame;
			found = frame;
		}
	}
	pthread_mutex_unlock(&names->lock);
	return (found && !is_ambiguous ? found : address & FRAME_ADDRESS) | (is_return ? FRAME_IS_RETURN : 0);
}

// NULL if the frame names none.
static struct known_module *module_of(struct frame_names *names, uint64_t frame)
{
	uint64_t index = (frame >> FRAME_MODULE_SHIFT) - 1;
	pthread_mutex_lock(&names->lock);
	struct known_module *known = index < names->modules.count ? names->modules.items[index] : NULL;
	pthread_mutex_unlock(&names->lock);
	struct error ignored;
	if (known && !known->twin && module_open_twin(&known->twin, known->original, &ignored))
		known->debug = debug_open(known->twin);
	return known && known->twin ? known : NULL;
}

// Code without a symbol is named as `stylet list` names it, by its offset in the module.
static void write_symbol(FILE *out, struct module *module, uint64_t address, uint64_t within, char style)
{
	const struct function *function = module_function_at(module, within);
	if (!function || !module_has_symbol(module, function)) {
		fprintf(out, "%s+%#" PRIx64, lbasename(module_path(module)),
			address - module_facts(module)->start);
		return;
	}
	fputs(module_function_name(module, function), out);
	if (style != STYLE_NAME)
		fprintf(out, "+0x%" PRIx64, address - function->address);
	if (style == STYLE_FULL || style == STYLE_FULL_LINE)
		fprintf(out, "/0x%" PRIx64, function->size);
}

static void write_frame(FILE *out, struct frame_names *names, uint64_t frame, char style)
{
	struct known_module *known = module_of(names, frame);
	uint64_t address = frame & FRAME_ADDRESS, within = address - !!(frame & FRAME_IS_RETURN);
	if (!known) {
		if (style == STYLE_MODULE)
			fputs("<unknown>", out);
		else
			fprintf(out, "0x%" PRIx64, address);
		return;
	}
	const char *path = module_path(known->twin);
	bool is_only_line = style == STYLE_FILE_LINE || style == STYLE_FILE || style == STYLE_LINE;
	struct debug_line line;
	bool has_line = (is_only_line || style == STYLE_FULL_LINE || style == STYLE_STACK_LINES) &&
			debug_line_at(known->debug, within, &line);
	if (style == STYLE_MODULE) {
		fputs(path, out);
	} else if (!is_only_line) {
		write_symbol(out, debug_symbols(known->debug), address, within, style);
		if (has_line)
			fprintf(out, " at %s:%u", line.file, line.line);
		if (style != STYLE_NAME && style != STYLE_BRIEF)
			fprintf(out, " [%s]",
				style == STYLE_FULL || style == STYLE_FULL_LINE ? path : lbasename(path));
	} else if (!has_line) {
		fprintf(out, "%s+%#" PRIx64, lbasename(path), address - module_facts(known->twin)->start);
	} else if (style == STYLE_FILE_LINE) {
		fprintf(out, "%s:%u", line.file, line.line);
	} else if (style == STYLE_FILE) {
		fputs(line.file, out);
	} else {
		fprintf(out, "%u", line.line);
	}
}

static struct frame_function function_of(struct frame_names *names, uint64_t frame)
{
	struct known_module *known = module_of(names, frame);
	struct module *module = known ? debug_symbols(known->debug) : NULL;
	const struct function *function =
		module ? module_function_at(module, (frame & FRAME_ADDRESS) - !!(frame & FRAME_IS_RETURN))
		       : NULL;
	if (!function)
		return (struct frame_function){
			.start = known ? frame >> FRAME_MODULE_SHIFT << FRAME_MODULE_SHIFT : 0,
			.module = known ? module_path(known->twin) : NULL
		};
	function = function->is_entry ? function : module_cold_owner(module, function) ?: function;
	return (struct frame_function){ frame >> FRAME_MODULE_SHIFT << FRAME_MODULE_SHIFT |
						(function->address & FRAME_ADDRESS),
					module_function_name(module, function), module_path(known->twin) };
}

struct frame_function frame_names_function(struct frame_names *names, uint64_t frame)
{
	pthread_mutex_lock(&names->naming);
	struct frame_function function = function_of(names, frame);
	pthread_mutex_unlock(&names->naming);
	return function;
}

static int64_t publish(struct frame_names *names, const char *text, size_t size)
{
	hashval_t hash = htab_hash_string(text);
	struct published_name *name = htab_find_with_hash(names->published, text, hash);
	if (name || size > NAME_BYTES - names->published_bytes)
		return name ? (int64_t)name->offset : -1;
	name = allocate(1, sizeof(*name) + size);
	name->offset = names->published_bytes;
	names->published_bytes += size;
	memcpy(name->text, text, size);
	memcpy(names->stacks->names + name->offset, text, size);
	*htab_find_slot_with_hash(names->published, text, hash, INSERT) = name;
	return (int64_t)name->offset;
}

int64_t frame_names_publish(struct frame_names *names, uint64_t frame, uint64_t style)
{
	if (!names || !is_shared_name(style))
		return -1;
	scoped_memory char *text = NULL;
	size_t length;
	FILE *out = text_stream(&text, &length);
	pthread_mutex_lock(&names->naming);
	write_frame(out, names, frame, (char)style);
	fclose(out);
	int64_t offset = publish(names, text, length + 1);
	pthread_mutex_unlock(&names->naming);
	return offset;
}

size_t frame_names_stack(struct frame_names *names, uint64_t id, uint64_t *frames_ret)
{
	struct stored_stack *stack = stack_with_id(names->stacks, id);
	size_t count = id && id < STACK_WORDS ? READ_ONCE(stack->count) : 0, i = 0;
	for (; i < count && i < BACKTRACE_MOST_FRAMES; i++)
		frames_ret[i] = READ_ONCE(stack->frames[i]);
	return i;
}

static void write_stack(FILE *out, struct frame_names *names, uint64_t id, char style)
{
	uint64_t frames[BACKTRACE_MOST_FRAMES];
	size_t count = frame_names_stack(names, id, frames);
	for (size_t i = 0; i < count; i++) {
		fprintf(out, "%s%s", i ? "\n" : "", style == STYLE_STACK_LINES ? "    " : "");
		write_frame(out, names, frames[i], style);
	}
}

// Returns the length of the token at the start of the text, or 0 if there is none.
static size_t write_token(FILE *out, struct frame_names *names, const char *text, size_t length)
{
	enum { FIRST_DIGIT = 2, MOST_DIGITS = 16 };
	static const char digits[16] = "0123456789abcdef";
	uint64_t number = 0;
	size_t end = FIRST_DIGIT;
	for (; end < length && end < FIRST_DIGIT + MOST_DIGITS; end++) {
		const char *digit = memchr(digits, text[end], sizeof(digits));
		if (!digit)
			break;
		number = number << 4 | (uint64_t)(digit - digits);
	}
	if (end == FIRST_DIGIT || end >= length || text[end] != TOKEN_MARK)
		return 0;
	if (text[1] == STYLE_STACK || text[1] == STYLE_STACK_LINES)
		write_stack(out, names, number, text[1]);
	else
		write_frame(out, names, number, text[1]);
	return end + 1;
}

char *frame_names_expand(struct frame_names *names, const char *text, size_t length, size_t *length_ret)
{
	char *expanded = NULL;
	FILE *out = text_stream(&expanded, length_ret);
	pthread_mutex_lock(&names->naming);
	for (size_t at = 0; at < length;) {
		size_t taken = text[at] == TOKEN_MARK ? write_token(out, names, text + at, length - at) : 0;
		if (!taken)
			fputc(text[at], out);
		at += taken ? taken : 1;
	}
	pthread_mutex_unlock(&names->naming);
	fclose(out);
	return expanded;
}
