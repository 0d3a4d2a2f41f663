#include "script/tree/compiler.h"

#include <libiberty/objalloc.h>
#include <stdio.h>
#include <string.h>

void *pool_allocate(struct compiler *compiler, size_t size)
{
	void *block = objalloc_alloc(compiler->pool, size);
	if (!block)
		compile_error(compiler, NO_PLACE, "out of memory");
	return memset(block, 0, size);
}

void *pool_grown(struct compiler *compiler, void *items, size_t count, size_t *capacity, size_t size)
{
	if (count < *capacity)
		return items;
	*capacity = 2 * count + 2;
	void *grown = pool_allocate(compiler, *capacity * size);
	return count ? memcpy(grown, items, count * size) : grown;
}

char *pool_format(struct compiler *compiler, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
	va_end(arguments);
	char *text = pool_allocate(compiler, size);
	va_start(arguments, format);
	vsnprintf(text, size, format, arguments);
	va_end(arguments);
	return text;
}

static void *allocate_for_table(void *compiler, size_t count, size_t size)
{
	return pool_allocate(compiler, count * size);
}

htab_t pool_table(struct compiler *compiler, size_t size, htab_hash hash, htab_eq equal)
{
	return htab_create_alloc_ex(size, hash, equal, NULL, compiler, allocate_for_table, NULL);
}

static hashval_t hash_name(const void *item)
{
	const struct name *name = item;
	return iterative_hash(name->text, name->length, 0);
}

static int same_name(const void *left, const void *right)
{
	const struct name *a = left, *b = right;
	return a->length == b->length && memcmp(a->text, b->text, a->length) == 0;
}

struct name *intern(struct compiler *compiler, const char *text, size_t length)
{
	struct name wanted = { .text = text, .length = length };
	void **slot = htab_find_slot(compiler->names, &wanted, INSERT);
	if (!*slot) {
		char *copy = memcpy(pool_allocate(compiler, length + 1), text, length);
		*slot = pool_new(compiler, struct name, .text = copy, .length = length);
	}
	return *slot;
}

struct compiler *compiler_create(struct script *script, const struct script_options *options,
				 struct error *err)
{
	struct compiler *compiler = allocate(1, sizeof(*compiler));
	*compiler = (struct compiler){ .script = script, .options = options, .err = err };
	compiler->pool = objalloc_create();
	compiler->names = htab_create(500, hash_name, same_name, NULL);
	return compiler;
}

void compiler_destroy(struct compiler *compiler)
{
	htab_delete(compiler->names);
	objalloc_free(compiler->pool);
	free(compiler);
}

void compile_error(struct compiler *compiler, uint32_t place, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *message = sources_message(compiler->script->sources, place, "error", format, arguments);
	va_end(arguments);
	fail(compiler->err, "%s", message);
	free(message);
	longjmp(compiler->on_error, 1);
}

void compile_warning(struct compiler *compiler, uint32_t place, const char *format, ...)
{
	struct script *script = compiler->script;
	if (script->warnings.count == MOST_WARNINGS)
		vector_push(&script->warnings, text_copy("further warnings are not shown"));
	if (script->warnings.count > MOST_WARNINGS)
		return;
	va_list arguments;
	va_start(arguments, format);
	vector_push(&script->warnings, sources_message(script->sources, place, "warning", format, arguments));
	va_end(arguments);
}

const char *did_you_mean(struct compiler *compiler, const struct suggestion *suggestion)
{
	return suggestion->best ? pool_format(compiler, "; did you mean '%s'?", suggestion->best) : "";
}

const char *position_text(struct compiler *compiler, uint32_t place)
{
	struct position position = sources_position(compiler->script->sources, place);
	return pool_format(compiler, "%u:%u", position.line, position.column);
}
