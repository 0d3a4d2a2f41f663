// Works on tokens: `@define` macros first, then `%( ... %? ... %: ... %)` conditionals and script arguments.
#include <fnmatch.h>
#include <string.h>
#include <sys/utsname.h>

#include "script/parse/lexer.h"

// The release of SystemTap whose language this is, for scripts that ask.
#define LANGUAGE_VERSION "4.8"

enum { MOST_MACRO_DEPTH = 100, MOST_STEPS = 8 * MOST_TOKENS };

struct macro {
	VECTOR(const struct name *) parameters; // with their @
	struct span body;
};

// The arguments of the macro being expanded, already expanded themselves.
struct bindings {
	const struct macro *macro;
	struct tokens *arguments;
};

struct expander {
	struct compiler *compiler;
	unsigned depth;
	size_t steps; // bounds the work, also where the result is thrown away
};

static void spend(struct expander *expander, uint32_t place, size_t steps)
{
	expander->steps += steps;
	if (expander->steps > MOST_STEPS)
		compile_error(expander->compiler, place,
			      "macros, conditionals and arguments expand to too much text");
}

static void put(struct expander *expander, struct tokens *out, struct token token)
{
	if (out->list.count == MOST_TOKENS)
		compile_error(
			expander->compiler, token.place,
			"the script expands to more than %d tokens; use functions in place of large macros",
			MOST_TOKENS);
	spend(expander, token.place, 1);
	pool_push(expander->compiler, &out->list, token);
}

static void deepen(struct expander *expander, uint32_t place)
{
	if (++expander->depth > MOST_MACRO_DEPTH)
		compile_error(expander->compiler, place,
			      "macros and conditionals are nested more than %d deep; a macro cannot use "
			      "itself, but a function can",
			      MOST_MACRO_DEPTH);
}

static bool skip(struct span *span, enum token_kind kind)
{
	return span->at < span->end && span->at->kind == kind && ++span->at;
}

static const struct token *need(struct expander *expander, struct span *span, enum token_kind kind,
				const char *what)
{
	if (!skip(span, kind))
		compile_error(expander->compiler, span->at[span->at < span->end ? 0 : -1].place,
			      "expected %s", what);
	return span->at - 1;
}

// The tokens up to the next `%?`, `%:` or `%)` that is not nested.
static struct span take_branch(struct expander *expander, struct span *span, const struct token *opener)
{
	const struct token *start = span->at;
	for (size_t depth = 0; span->at < span->end; span->at++) {
		enum token_kind kind = span->at->kind;
		if (!depth && kind >= TOKEN_MACRO_THEN && kind <= TOKEN_MACRO_CLOSE) {
			spend(expander, opener->place, (size_t)(span->at - start));
			return (struct span){ start, span->at };
		}
		depth += kind == TOKEN_MACRO_OPEN;
		depth -= kind == TOKEN_MACRO_CLOSE;
	}
	compile_error(expander->compiler, opener->place, "this '%%(' has no closing '%%)'");
}

static struct name *with_at(struct compiler *compiler, const struct token *token)
{
	return intern(compiler, pool_format(compiler, "@%s", token->name->text), token->name->length + 1);
}

static void define_macro(struct expander *expander, struct span *span)
{
	struct compiler *compiler = expander->compiler;
	const struct token *token = need(expander, span, TOKEN_NAME, "a macro's name");
	struct name *name = with_at(compiler, token);
	if (name->macro)
		compile_error(compiler, token->place, "macro '%s' is already defined", name->text);
	struct macro *macro = pool_allocate(compiler, sizeof(*macro));
	if (skip(span, TOKEN_OPEN_PAREN) && !skip(span, TOKEN_CLOSE_PAREN)) {
		do {
			token = need(expander, span, TOKEN_NAME, "a parameter's name");
			if (macro->parameters.count == MOST_PARAMETERS)
				compile_error(compiler, token->place,
					      "a macro can have at most %d parameters; split it",
					      MOST_PARAMETERS);
			pool_push(compiler, &macro->parameters, with_at(compiler, token));
		} while (skip(span, TOKEN_COMMA));
		need(expander, span, TOKEN_CLOSE_PAREN, "',' or ')'");
	}
	macro->body = take_branch(expander, span, need(expander, span, TOKEN_MACRO_OPEN, "'%('"));
	need(expander, span, TOKEN_MACRO_CLOSE, "'%)'");
	name->macro = macro;
	pool_push(compiler, &compiler->macros, name);
}

static struct span take_argument(struct expander *expander, struct span *span)
{
	const struct token *start = span->at;
	for (long depth = 0; span->at < span->end; span->at++) {
		enum token_kind kind = span->at->kind;
		if (!depth && (kind == TOKEN_COMMA || kind == TOKEN_CLOSE_PAREN))
			break;
		depth += kind == TOKEN_OPEN_PAREN || kind == TOKEN_OPEN_BRACKET || kind == TOKEN_OPEN_BRACE;
		depth -=
			kind == TOKEN_CLOSE_PAREN || kind == TOKEN_CLOSE_BRACKET || kind == TOKEN_CLOSE_BRACE;
	}
	spend(expander, start[-1].place, (size_t)(span->at - start));
	return (struct span){ start, span->at };
}

static void expand_macros(struct expander *expander, struct span span, const struct bindings *bindings,
			  struct tokens *out);

static void call_macro(struct expander *expander, struct span *span, const struct bindings *outer,
		       struct tokens *out)
{
	const struct token *call = span->at - 1;
	const struct macro *macro = call->name->macro;
	size_t count = macro->parameters.count;
	struct tokens arguments[MOST_PARAMETERS] = { 0 };
	deepen(expander, call->place);
	for (size_t i = 0; i <= count && count; i++) {
		if (!skip(span, i == 0 ? TOKEN_OPEN_PAREN : i < count ? TOKEN_COMMA : TOKEN_CLOSE_PAREN))
			compile_error(expander->compiler, call->place, "macro '%s' takes %zu argument%s",
				      call->name->text, count, count == 1 ? "" : "s");
		if (i < count)
			expand_macros(expander, take_argument(expander, span), outer, &arguments[i]);
	}
	if (!count && span->end - span->at >= 2 && span->at[0].kind == TOKEN_OPEN_PAREN &&
	    span->at[1].kind == TOKEN_CLOSE_PAREN)
		span->at += 2;
	expand_macros(expander, macro->body, &(struct bindings){ macro, arguments }, out);
	expander->depth--;
}

static const struct tokens *bound_to(const struct bindings *bindings, const struct name *name)
{
	for (size_t i = 0; bindings && i < bindings->macro->parameters.count; i++)
		if (bindings->macro->parameters.items[i] == name)
			return &bindings->arguments[i];
	return NULL;
}

static void expand_macros(struct expander *expander, struct span span, const struct bindings *bindings,
			  struct tokens *out)
{
	while (span.at < span.end) {
		const struct token *token = span.at++;
		const struct name *name = token->kind == TOKEN_AT_NAME ? token->name : NULL;
		const struct tokens *argument = bound_to(bindings, name);
		spend(expander, token->place, 1);
		if (argument)
			vector_each(pasted, &argument->list)
				put(expander, out, *pasted);
		else if (name && name->macro)
			call_macro(expander, &span, bindings, out);
		else if (name && strcmp(name->text, "@define") == 0)
			define_macro(expander, &span);
		else
			put(expander, out, *token);
	}
}

static void paste_argument(struct expander *expander, const struct token *token, struct tokens *out)
{
	struct compiler *compiler = expander->compiler;
	const char *name = token->name->text;
	size_t given = compiler->options->arguments.count, number = strtoul(name + 1, NULL, 10);
	if (name[1] != '#' && (number < 1 || number > given))
		compile_error(compiler, token->place,
			      "the script needs argument %s, but was given %zu argument%s", name, given,
			      given == 1 ? "" : "s");
	const char *text = name[1] == '#' ? pool_format(compiler, "%zu", given)
					  : compiler->options->arguments.items[number - 1];
	spend(expander, token->place, strlen(text));
	if (*name == '@') {
		put(expander, out,
		    (struct token){ .kind = TOKEN_STRING, .place = token->place, .text = text });
		return;
	}
	for (const struct token *pasted = lex_pasted(compiler, text, token->place).list.items;
	     pasted->kind != TOKEN_END; pasted++)
		put(expander, out, *pasted);
}

// How a fact about the system compares with a script's string: below, at or above zero.
static int compare_fact(struct expander *expander, const struct token *fact, const char *wanted)
{
	const char *name = fact->name->text;
	struct utsname system = { 0 };
	uname(&system);
	if (strcmp(name, "arch") == 0)
		return fnmatch(wanted, system.machine, 0);
	if (strcmp(name, "runtime") == 0)
		return fnmatch(wanted, "stylet", 0);
	if (strncmp(name, "CONFIG_", 7) == 0)
		return fnmatch(wanted, "", 0);
	if (strcmp(name, "systemtap_v") == 0)
		return strverscmp(LANGUAGE_VERSION, wanted);
	if (strcmp(name, "kernel_v") == 0)
		system.release[strcspn(system.release, "-")] = '\0';
	else if (strcmp(name, "kernel_vr") != 0)
		compile_error(
			expander->compiler, fact->place,
			"a condition cannot test '%s'; it can test arguments, arch, runtime, guru_mode, "
			"kernel_v, kernel_vr and systemtap_v",
			name);
	return strpbrk(wanted, "*?[") ? fnmatch(wanted, system.release, 0)
				      : strverscmp(system.release, wanted);
}

static struct token take_operand(struct expander *expander, struct span *span)
{
	bool negative = skip(span, TOKEN_MINUS);
	if (!negative && (skip(span, TOKEN_STRING) || skip(span, TOKEN_NAME))) {
		struct token token = span->at[-1];
		if (token.kind == TOKEN_NAME && strcmp(token.name->text, "guru_mode") == 0)
			return (struct token){ .kind = TOKEN_NUMBER,
					       .place = token.place,
					       .number = expander->compiler->options->may_change_program };
		return token;
	}
	struct token token = *need(expander, span, TOKEN_NUMBER, "a number or a string");
	token.number = negative ? (int64_t)(0 - (uint64_t)token.number) : token.number;
	return token;
}

static bool evaluate_comparison(struct expander *expander, struct span *span)
{
	struct token left = take_operand(expander, span);
	if (span->at == span->end || !token_compares(span->at->kind))
		compile_error(expander->compiler, left.place, "expected a comparison, such as $# > 1");
	enum token_kind relation = span->at++->kind;
	struct token right = take_operand(expander, span);
	int order;
	if (left.kind == TOKEN_NUMBER && right.kind == TOKEN_NUMBER)
		order = (left.number > right.number) - (left.number < right.number);
	else if (left.kind != TOKEN_NUMBER && right.kind == TOKEN_STRING)
		order = left.kind == TOKEN_NAME ? compare_fact(expander, &left, right.text)
						: strcmp(left.text, right.text);
	else
		compile_error(expander->compiler, right.place, "expected a %s to compare with",
			      left.kind == TOKEN_NUMBER ? "number" : "string");
	if (order == 0)
		return relation == TOKEN_EQUAL || relation == TOKEN_AT_MOST || relation == TOKEN_AT_LEAST;
	return relation == TOKEN_UNEQUAL || relation == (order < 0 ? TOKEN_LESS : TOKEN_GREATER) ||
	       relation == (order < 0 ? TOKEN_AT_MOST : TOKEN_AT_LEAST);
}

static void expand_conditionals(struct expander *expander, struct span span, struct tokens *out);

static bool evaluate_condition(struct expander *expander, struct span written, const struct token *opener)
{
	struct tokens tokens = { 0 };
	put(expander, &tokens, *opener); // so that a complaint about a missing token has one to point at
	expand_conditionals(expander, written, &tokens);
	struct span span = { tokens.list.items + 1, tokens.list.items + tokens.list.count };
	bool any = false;
	do {
		bool all = true;
		do
			all &= evaluate_comparison(expander, &span);
		while (skip(&span, TOKEN_BOTH));
		any |= all;
	} while (skip(&span, TOKEN_EITHER));
	if (span.at < span.end)
		compile_error(expander->compiler, span.at->place, "expected '&&', '||' or '%%?'");
	return any;
}

static void choose_branch(struct expander *expander, struct span *span, struct tokens *out)
{
	const struct token *opener = span->at - 1;
	deepen(expander, opener->place);
	struct span condition = take_branch(expander, span, opener);
	need(expander, span, TOKEN_MACRO_THEN, "'%?'");
	struct span then = take_branch(expander, span, opener), otherwise = { span->at, span->at };
	if (skip(span, TOKEN_MACRO_ELSE))
		otherwise = take_branch(expander, span, opener);
	need(expander, span, TOKEN_MACRO_CLOSE, "'%)'");
	expand_conditionals(expander, evaluate_condition(expander, condition, opener) ? then : otherwise,
			    out);
	expander->depth--;
}

static void expand_conditionals(struct expander *expander, struct span span, struct tokens *out)
{
	while (span.at < span.end) {
		if (skip(&span, TOKEN_MACRO_OPEN))
			choose_branch(expander, &span, out);
		else if (span.at->kind == TOKEN_ARGUMENT)
			paste_argument(expander, span.at++, out);
		else
			put(expander, out, *span.at++);
	}
}

static void join_strings(struct expander *expander, struct tokens *tokens)
{
	struct token *out = tokens->list.items;
	for (const struct token *in = out; in->kind != TOKEN_END; out++) {
		const struct token *end = in;
		size_t length = 0;
		for (; end->kind == TOKEN_STRING; end++) {
			size_t part = strlen(end->text);
			spend(expander, end->place, part);
			length += part;
		}
		*out = *in++;
		if (end <= in)
			continue;
		char *joined = pool_allocate(expander->compiler, length + 1);
		for (char *tail = stpcpy(joined, out->text); in < end; in++)
			tail = stpcpy(tail, in->text);
		out->text = joined;
	}
	*out = tokens->list.items[tokens->list.count - 1];
	tokens->list.count = (size_t)(out - tokens->list.items) + 1;
}

static struct span before_end(const struct tokens *tokens)
{
	return (struct span){ tokens->list.items, tokens->list.items + tokens->list.count - 1 };
}

struct tokens preprocess(struct compiler *compiler, struct tokens input)
{
	struct expander expander = { .compiler = compiler };
	struct tokens expanded = { 0 }, chosen = { 0 };
	struct token end = *before_end(&input).end;
	expand_macros(&expander, before_end(&input), NULL, &expanded);
	pool_push(compiler, &expanded.list, end);
	expand_conditionals(&expander, before_end(&expanded), &chosen);
	pool_push(compiler, &chosen.list, end);
	join_strings(&expander, &chosen);
	return chosen;
}

void forget_macros(struct compiler *compiler, size_t kept)
{
	while (compiler->macros.count > kept)
		compiler->macros.items[--compiler->macros.count]->macro = NULL;
}

struct tokens preprocess_alone(struct compiler *compiler, struct tokens input)
{
	size_t known = compiler->macros.count;
	struct tokens output = preprocess(compiler, input);
	forget_macros(compiler, known);
	return output;
}
