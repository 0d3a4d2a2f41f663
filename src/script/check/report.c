// The globals that are written but never read are printed by a probe that is written here, in the language.
#include <stdio.h>

#include "script/check/check.h"
#include "script/parse/parse.h"

static const char *conversion_for(struct type *type)
{
	return type_kind(type) == TYPE_STRING ? "\\\"%s\\\"" : "%d";
}

// `label` is a format for the variable or the row, and `keys` are its values, each with a comma before it.
static void write_value(FILE *out, struct variable *global, const char *label, const char *keys,
			const char *value)
{
	if (!global->as_aggregate) {
		fprintf(out, "printf(\"%s=%s\\n\"%s, %s);\n", label, conversion_for(&global->type), keys,
			value);
		return;
	}
	fprintf(out, "if (@count(%s) == 0) printf(\"%s @count=0x0\\n\"%s); else ", value, label, keys);
	fprintf(out, "printf(\"%s @count=%%d @min=%%d @max=%%d @sum=%%d @avg=%%d\\n\"%s", label, keys);
	fprintf(out, ", @count(%s), @min(%s), @max(%s), @sum(%s), @avg(%s));\n", value, value, value, value,
		value);
}

static void write_array(struct compiler *compiler, FILE *out, struct variable *array)
{
	const char *name = array->name->text, *conversions = "", *keys = "";
	for (uint32_t i = 0; i < array->key_count; i++) {
		conversions = pool_format(compiler, "%s,%s", conversions, conversion_for(&array->keys[i]));
		keys = pool_format(compiler, "%s,%s$key$%u", keys, name, i);
	}
	fprintf(out, "foreach ([%s] in %s-) ", keys + 1, name);
	write_value(out, array, pool_format(compiler, "%s[%s]", name, conversions + 1), keys,
		    pool_format(compiler, "%s[%s]", name, keys + 1));
}

static bool is_reported(const struct variable *global)
{
	return global->origin == FROM_SCRIPT && !global->is_included && global->access &&
	       !(global->access & ACCESS_READ);
}

struct routine *build_final_report(struct compiler *compiler)
{
	bool any = false;
	vector_each(global, &compiler->globals)
		any |= is_reported(*global);
	if (!any)
		return NULL;
	char *text;
	size_t length;
	FILE *out = text_stream(&text, &length);
	fputs("{\n", out);
	vector_each(item, &compiler->globals) {
		struct variable *global = *item;
		if (is_reported(global) && global->as_array)
			write_array(compiler, out, global);
		else if (is_reported(global))
			write_value(out, global, global->name->text, "", global->name->text);
	}
	fputs("}\n", out);
	fclose(out);
	uint32_t source = sources_add(compiler->script->sources, "<final report>", text, length);
	free(text);
	struct routine *probe = parse_lone_block(compiler, source);
	check_routine(compiler, probe);
	summarise_unit(compiler, &probe->unit);
	return probe;
}
