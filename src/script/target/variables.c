// The names that a site has.
#include <string.h>

#include "arch/x86_64/convention.h"
#include "script/target/scope.h"

static const struct debug_type word_type = {
	.kind = DEBUG_INTEGER, .name = "long", .size = 8, .is_signed = true
};

static struct debug_value in_register(enum gpr which)
{
	static struct debug_piece pieces[GPR_COUNT];
	pieces[which] = (struct debug_piece){ .kind = PIECE_REGISTER, .size = 8, .number = which };
	return (struct debug_value){ .type = &word_type, .location = { &pieces[which], 1 } };
}

static struct variable_list numbered_arguments(struct compiler *compiler, const struct scope *scope)
{
	size_t count = scope->mark ? scope->mark->argument_count : sysv_convention.argument_count;
	struct debug_variable *arguments = pool_allocate(compiler, (count + 1) * sizeof(*arguments));
	for (size_t i = 0; i < count; i++)
		arguments[i] =
			(struct debug_variable){ pool_format(compiler, "arg%zu", i + 1), true,
						 scope->mark ? scope->mark->arguments[i]
							     : in_register(sysv_convention.arguments[i]) };
	return (struct variable_list){ arguments, count };
}

bool scope_variables(struct compiler *compiler, const struct scope *scope, struct variable_list *list_ret,
		     struct error *err)
{
	*list_ret = (struct variable_list){ 0 };
	if (scope->mark || scope->is_plt) {
		*list_ret = numbered_arguments(compiler, scope);
		return true;
	}
	if (!scope->site)
		return fail(err, "%s", scope->lack);
	return debug_variables(scope->image->debug, scope->site, &list_ret->items, &list_ret->count, err);
}

const struct debug_variable *scope_find(struct compiler *compiler, const struct scope *scope,
					const char *name)
{
	struct variable_list variables;
	struct error ignored;
	scope_variables(compiler, scope, &variables, &ignored);
	vector_each(variable, &variables)
		if (strcmp(variable->name, name) == 0)
			return variable;
	struct scope around = { .image = scope->image };
	if (scope->mark &&
	    debug_statement_at(scope->image->debug, scope->mark->address, &around.site, &ignored))
		return scope_find(compiler, &around, name);
	return NULL;
}

static bool uses_registers(const struct debug_expression *expression)
{
	return expression && (expression->operation == DEBUG_REGISTER || uses_registers(expression->left) ||
			      uses_registers(expression->right));
}

bool is_static(const struct debug_variable *variable)
{
	const struct debug_location *location = &variable->value.location;
	return !variable->is_parameter && !variable->value.unavailable && location->count == 1 &&
	       location->pieces->kind == PIECE_MEMORY && !uses_registers(location->pieces->expression);
}

bool scope_result(const struct scope *scope, struct debug_value *value_ret, struct error *err)
{
	if (scope->is_plt) {
		*value_ret = in_register(sysv_convention.result);
		return true;
	}
	if (!scope->site)
		return fail(err, "%s", scope->lack);
	return debug_return_value(scope->image->debug, scope->site, value_ret, err);
}

const char *scope_describe(struct compiler *compiler, const struct scope *scope, bool at_return)
{
	VECTOR(const char *) words = { 0 };
	struct variable_list variables;
	struct debug_value result = { .unavailable = "" };
	struct error ignored;
	if (at_return && scope_result(scope, &result, &ignored) && !result.unavailable)
		pool_push(compiler, &words, pool_format(compiler, " $return:%s", result.type->name));
	scope_variables(compiler, scope, &variables, &ignored);
	vector_each(variable, &variables)
		if (!variable->value.unavailable)
			pool_push(
				compiler, &words,
				pool_format(compiler, " $%s:%s", variable->name, variable->value.type->name));
	size_t length = 0;
	vector_each(word, &words)
		length += strlen(*word);
	char *text = pool_allocate(compiler, length + 2), *end = text;
	vector_each(word, &words)
		end = stpcpy(end, *word);
	return text + 1;
}
