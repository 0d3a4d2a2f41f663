#include "trace/file/names.h"

#include <string.h>

#include "base/scoped.h"
#include "base/table.h"

// Leaves room in a part for one more function with the longest name and module.
enum { FULL_PART_BYTES = MOST_PART_BYTES - 2 * TRACE_MOST_TEXT - 64 };

static const struct trace_function unknown = { .name = "(unknown)", .module = "", .has_exits = true };

// Modules are interned, so their pointers stand for them.
static hashval_t hash_function(const void *item)
{
	const struct trace_function *function = item;
	return iterative_hash_object(function->address,
				     htab_hash_string(function->name) ^ htab_hash_pointer(function->module));
}

static int is_same_function(const void *left, const void *right)
{
	const struct trace_function *a = left, *b = right;
	return a->address == b->address && a->module == b->module && strcmp(a->name, b->name) == 0;
}

static const char *intern_module(struct function_table *table, const char *module)
{
	scoped_memory char *text = text_format("%.*s", TRACE_MOST_TEXT, module ? module : "");
	void **slot = htab_find_slot(table->modules, text, INSERT);
	if (!*slot)
		*slot = text_copy(text);
	return *slot;
}

static uint32_t intern_function(struct function_table *table, const struct trace_function *facts)
{
	if (!table->by_facts) {
		table->by_facts =
			htab_create_alloc(256, hash_function, is_same_function, free, allocate, free);
		table->modules = table_of_texts(0, free);
	}
	size_t length = strnlen(facts->name, TRACE_MOST_TEXT);
	struct known_function *function = allocate(1, sizeof(*function) + length + 1);
	memcpy(function->name, facts->name, length);
	function->facts = *facts;
	function->facts.name = function->name;
	function->facts.module = intern_module(table, facts->module);
	void **slot = htab_find_slot(table->by_facts, function, INSERT);
	if (*slot) {
		free(function);
		return ((const struct known_function *)*slot)->id;
	}
	size_t count = table->all.count;
	bool shares_module = count && table->all.items[count - 1]->facts.module == function->facts.module;
	table->name_bytes += length + (shares_module ? 0 : strlen(function->facts.module));
	function->id = (uint32_t)count;
	*slot = function;
	vector_push(&table->all, function);
	return function->id;
}

uint32_t names_describe(struct writer_names *names, struct function_table *table, uint32_t number)
{
	struct trace_function facts = { 0 };
	bool is_known = names->describe && names->describe(names->user, number, &facts) && facts.name;
	// The reader counts a module again in each segment, so it allows more than is written.
	bool has_room = table->all.count < MOST_FUNCTIONS - 1 && table->name_bytes < MOST_NAME_BYTES / 4 * 3;
	table->refused += is_known && !has_room;
	uint32_t id = intern_function(table, is_known && has_room ? &facts : &unknown);
	names->codes[number] = (CODE_FIRST_CALL + id) | (is_known && !facts.has_exits ? NAME_UNTIMED : 0);
	return names->codes[number];
}

void function_table_write(const struct function_table *table, size_t first, struct output *output)
{
	byte_list part = { 0 };
	while (first < table->all.count) {
		struct function_facts facts = { .first = first };
		const char *module = NULL;
		for (part.count = 0; first < table->all.count && part.count < FULL_PART_BYTES; first++) {
			const struct trace_function *function = &table->all.items[first]->facts;
			bytes_append_varint(
				&part, (function->has_exits ? FUNCTION_HAS_EXITS : 0) |
					       (function->module != module ? FUNCTION_IN_NEW_MODULE : 0));
			bytes_append_varint(&part, function->address);
			put_text(&part, function->name);
			if (function->module != module)
				put_text(&part, function->module);
			module = function->module;
			facts.count++;
		}
		put_numbers(output_begin(output), &facts, sizeof(facts));
		output_pack(output, part.items, part.count, PART_REPEATS);
		output_commit(output, SEGMENT_FUNCTIONS, 0);
	}
	vector_free(&part);
}

void function_table_free(struct function_table *table)
{
	if (table->by_facts) {
		htab_delete(table->by_facts);
		htab_delete(table->modules);
	}
	vector_free(&table->all);
}
