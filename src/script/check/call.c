#include <string.h>

#include "runtime/format.h"
#include "script/check/checker.h"

void refuse_redefinition(struct checker *checker, const struct routine *function)
{
	if (is_printer(function->name))
		compile_error(checker->compiler, function->place,
			      "%s() is part of the language and cannot be redefined", function->name->text);
}

static const struct node *take_literal(struct checker *checker, struct node *call, const char *role)
{
	if (!call->list.count || call->list.items[0]->kind != NODE_STRING)
		compile_error(checker->compiler, call->list.count ? call->list.items[0]->place : call->place,
			      "%s() needs a literal string first, as its %s", call->name->text, role);
	call->list.count--;
	return *call->list.items++;
}

static void check_format(struct checker *checker, struct node *call)
{
	const struct node *literal = take_literal(checker, call, "format");
	struct format format;
	const char *complaint = format_describe(&format, literal->text);
	if (complaint)
		compile_error(checker->compiler, literal->place, "bad format: %s", complaint);
	if (call->to_string && format.quoted | format.split)
		compile_error(checker->compiler, literal->place,
			      "%%J is for printf() only, since a string could be cut short");
	if (format.value_count != call->list.count)
		compile_error(checker->compiler, literal->place, "this format takes %u value%s, not %zu",
			      format.value_count, format.value_count == 1 ? "" : "s", call->list.count);
	call->text = literal->text;
	for (size_t i = 0; i < call->list.count; i++)
		check_typed(checker, call->list.items[i], format.strings >> i & 1 ? TYPE_STRING : TYPE_LONG);
}

static void check_print(struct checker *checker, struct node *call)
{
	call->kind = NODE_PRINT;
	call->to_string = call->name->text[0] == 's';
	call->type = type_new(checker, call->to_string ? TYPE_STRING : TYPE_VOID, call->place);
	checker->unit->prints |= !call->to_string;
	const char *style = call->name->text + call->to_string + strlen("print");
	if (*style == 'f') {
		check_format(checker, call);
		return;
	}
	call->ends_line = strstr(style, "ln");
	call->delimiter = *style == 'd' ? take_literal(checker, call, "delimiter")->text : "";
	if (call->list.count > FORMAT_MOST_VALUES || (!call->list.count && !call->ends_line))
		compile_error(checker->compiler, call->place, "%s() takes from 1 to %d values",
			      call->name->text, FORMAT_MOST_VALUES);
	if (call->list.count == 1 && call->list.items[0]->kind == NODE_HISTOGRAM) {
		check_histogram(checker, call->list.items[0]);
		return;
	}
	vector_each(value, &call->list)
		check_value(checker, *value);
}

static bool is_visible(const struct checker *checker, const char *name, enum origin origin)
{
	return origin == checker->routine->origin || (origin == FROM_LIBRARY && strncmp(name, "__", 2) != 0);
}

// Each function that the name could mean sets the bit for its number of parameters in `arities`.
static bool resolve_call(const struct checker *checker, struct node *call, uint64_t *arities)
{
	const struct name *name = call->name;
	for (enum origin origin = FROM_SCRIPT; origin < ORIGINS; origin++) {
		if (!is_visible(checker, name->text, origin))
			continue;
		for (struct routine *function = name->overloads[origin]; function;
		     function = function->next_overload) {
			*arities |= UINT64_C(1) << function->parameter_count;
			if (function->parameter_count == call->list.count) {
				call->function = function;
				return true;
			}
		}
	}
	for (const struct builtin *builtin = checker->compiler->builtins; builtin->name; builtin++) {
		if (strcmp(builtin->name, name->text) != 0 || !is_visible(checker, name->text, FROM_LIBRARY))
			continue;
		*arities |= UINT64_C(1) << strlen(builtin->parameters);
		if (strlen(builtin->parameters) == call->list.count) {
			call->builtin = builtin;
			return true;
		}
	}
	return false;
}

static _Noreturn void refuse_arity(struct compiler *compiler, const struct node *call, uint64_t arities)
{
	const char *counts = "";
	for (unsigned count = 0; count <= MOST_PARAMETERS; count++)
		if (arities >> count & 1)
			counts = pool_format(compiler, "%s%s%u", counts, *counts ? " or " : "", count);
	compile_error(compiler, call->place, "%s() takes %s argument%s, not %zu", call->name->text, counts,
		      arities == 2 ? "" : "s", call->list.count);
}

static _Noreturn void refuse_unknown(const struct checker *checker, const struct node *call)
{
	struct compiler *compiler = checker->compiler;
	const char *name = call->name->text;
	if (strncmp(name, "kernel_", 7) == 0)
		compile_error(
			compiler, call->place,
			"%s() reads the kernel, and Stylet probes only programs; use the user_ functions",
			name);
	struct suggestion suggestion = { .wanted = name };
	vector_each(function, &compiler->functions)
		if (is_visible(checker, (*function)->name->text, (*function)->origin))
			suggestion_offer(&suggestion, (*function)->name->text);
	suggest_printers(&suggestion);
	for (const struct builtin *builtin = compiler->builtins; builtin->name; builtin++)
		if (is_visible(checker, builtin->name, FROM_LIBRARY))
			suggestion_offer(&suggestion, builtin->name);
	compile_error(compiler, call->place, "unknown function '%s'%s", name,
		      did_you_mean(compiler, &suggestion));
}

void check_call(struct checker *checker, struct node *call)
{
	uint64_t arities = 0;
	if (is_printer(call->name)) {
		check_print(checker, call);
		return;
	}
	if (!resolve_call(checker, call, &arities)) {
		if (arities)
			refuse_arity(checker->compiler, call, arities);
		refuse_unknown(checker, call);
	}
	pool_push(checker->compiler, &checker->unit->calls, (struct call){ call, checker->walk });
	if (call->builtin) {
		for (size_t i = 0; i < call->list.count; i++)
			check_typed(checker, call->list.items[i],
				    call->builtin->parameters[i] == 's' ? TYPE_STRING : TYPE_LONG);
		call->type = type_new(checker, call->builtin->result, call->place);
		return;
	}
	struct routine *function = call->function;
	for (size_t i = 0; i < call->list.count; i++) {
		check_value(checker, call->list.items[i]);
		unify(checker, call->list.items[i], &function->locals.items[i]->type);
	}
	call->type = &function->result;
	if (function->origin == FROM_LIBRARY && !function->is_queued) {
		function->is_queued = true;
		pool_push(checker->compiler, &checker->queue, function);
	}
}
