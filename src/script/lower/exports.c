// Describes the globals for whoever shows them outside the script. That reads their memory, so no handler
// changes and nothing more is locked.
#include <string.h>

#include "script/lower/lowering.h"

// In a larger array the buckets would take more memory than its author has reckoned with.
enum { MOST_ROWS_GIVEN_BUCKETS = 65536 };

static bool is_exported(const struct compiler *compiler, const struct variable *global)
{
	return compiler->options->exports_globals && global->origin == FROM_SCRIPT && !global->is_included &&
	       global->access && *global->name->text != '_';
}

void give_exports_buckets(struct compiler *compiler)
{
	vector_each(item, &compiler->globals) {
		struct variable *global = *item;
		if (is_exported(compiler, global) && global->as_aggregate && !global->shape.linear_count &&
		    (!global->as_array ||
		     (global->rows ?: compiler->limits.array_rows) <= MOST_ROWS_GIVEN_BUCKETS))
			global->shape.has_log = true;
	}
}

static struct array as_one_row(const struct compiler *compiler, struct variable *global)
{
	bool is_string = type_kind(&global->type) == TYPE_STRING;
	return (struct array){
		.offset = global->storage->offset,
		.capacity = 1,
		.string_bytes = (uint32_t)compiler->limits.string_bytes,
		.value = global->as_aggregate ? ARRAY_OF_AGGREGATES
			 : is_string          ? ARRAY_OF_STRINGS
					      : ARRAY_OF_INTEGERS,
		.row_bytes = scalar_bytes(compiler, global),
		.shape = global->shape,
	};
}

static void *row_of_constant(const struct array *array, const struct node *initial)
{
	void *row = allocate(array->row_bytes, 1);
	if (initial && array->value == ARRAY_OF_STRINGS)
		memcpy(row, initial->text, strnlen(initial->text, array->string_bytes - 1));
	else if (initial)
		*(int64_t *)row = initial->number;
	return row;
}

void describe_exports(struct compiler *compiler)
{
	vector_each(item, &compiler->globals) {
		struct variable *global = *item;
		if (!is_exported(compiler, global))
			continue;
		struct exported_global *exported = vector_push(
			&compiler->script->exports,
			{ .name = text_copy(global->name->text),
			  .array = global->as_array ? global->storage->array : as_one_row(compiler, global),
			  .only_rises = global->rises && global->rises == global->assignments &&
					!(global->initial && global->initial->number < 0) });
		for (uint32_t i = 0; i < global->key_count; i++)
			exported->key_names[i] =
				global->key_names[i] ? text_copy(global->key_names[i]->text) : NULL;
		if (is_fixed(global))
			exported->fixed_row = row_of_constant(&exported->array, global->initial);
	}
}
