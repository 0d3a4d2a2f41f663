#include <string.h>

#include "script/parse/outline.h"

static void parse_array_size(struct parser *parser, struct variable *global)
{
	if (!next_is(parser, TOKEN_NUMBER))
		expected(parser, "the number of rows");
	const struct token *size = advance(parser);
	if (size->number < 1 || size->number > MOST_ARRAY_ROWS)
		compile_error(parser->compiler, size->place, "an array has from 1 to %d rows",
			      MOST_ARRAY_ROWS);
	global->rows = size->number;
	global->as_array = global->place;
	expect(parser, TOKEN_CLOSE_BRACKET);
}

static void parse_global(struct parser *parser)
{
	struct compiler *compiler = parser->compiler;
	const struct token *token = expect_name(parser, "a global's name");
	struct variable **slot = &token->name->global[parser->origin];
	if (*slot)
		compile_error(compiler, token->place, "global '%s' is already declared at %s",
			      token->name->text, position_text(compiler, (*slot)->place));
	if (parser->origin == FROM_SCRIPT && compiler->own_globals++ == MOST_GLOBALS)
		compile_error(compiler, token->place,
			      "a script can have at most %d globals; keep related ones in an array",
			      MOST_GLOBALS);
	struct variable *global =
		pool_new(compiler, struct variable, .name = token->name, .place = token->place,
			 .origin = parser->origin, .is_included = parser->is_included,
			 .index = (uint32_t)compiler->globals.count);
	*slot = global;
	pool_push(compiler, &compiler->globals, global);
	if (accept_token(parser, TOKEN_PERCENT)) {
		global->wraps = true;
		global->as_array = global->place;
	}
	if (accept_token(parser, TOKEN_OPEN_BRACKET))
		parse_array_size(parser, global);
	if (next_is(parser, TOKEN_ASSIGN) && global->as_array)
		compile_error(compiler, parser->token->place,
			      "an array cannot have an initial value; fill it in a begin probe");
	if (accept_token(parser, TOKEN_ASSIGN))
		global->initial = parse_literal(parser);
}

static void parse_annotation(struct parser *parser, struct type *type)
{
	if (!accept_token(parser, TOKEN_COLON))
		return;
	const char *word = next_is(parser, TOKEN_NAME) ? parser->token->name->text : "";
	if (strcmp(word, "long") != 0 && strcmp(word, "string") != 0)
		expected(parser, "'long' or 'string'");
	*type = (struct type){ .kind = *word == 'l' ? TYPE_LONG : TYPE_STRING,
			       .place = advance(parser)->place };
}

static void parse_parameter(struct parser *parser, struct routine *function)
{
	struct compiler *compiler = parser->compiler;
	const struct token *token = expect_name(parser, "a parameter's name");
	vector_each(other, &function->locals)
		if ((*other)->name == token->name)
			compile_error(compiler, token->place, "there are two parameters named '%s'",
				      token->name->text);
	if (function->parameter_count == MOST_PARAMETERS)
		compile_error(compiler, token->place,
			      "a function can have at most %d parameters; pass the rest in a global array",
			      MOST_PARAMETERS);
	struct variable *parameter =
		pool_new(compiler, struct variable, .name = token->name, .place = token->place,
			 .owner = function, .index = function->parameter_count++);
	parse_annotation(parser, &parameter->type);
	pool_push(compiler, &function->locals, parameter);
}

static void declare_function(struct compiler *compiler, struct routine *function)
{
	struct routine **slot = &function->name->overloads[function->origin];
	if (function->origin == FROM_SCRIPT && compiler->own_functions++ == MOST_FUNCTIONS)
		compile_error(compiler, function->place,
			      "a script can have at most %d functions; move some to a library, of which only "
			      "what is used counts",
			      MOST_FUNCTIONS);
	function->next_overload = *slot;
	*slot = function;
	pool_push(compiler, &compiler->functions, function);
}

static void parse_function(struct parser *parser)
{
	const struct token *token = expect_name(parser, "a function's name");
	struct routine *function =
		pool_new(parser->compiler, struct routine, .name = token->name, .place = token->place,
			 .origin = parser->origin, .result = { .kind = TYPE_VOID }, .priority = 1);
	parse_annotation(parser, &function->result);
	expect(parser, TOKEN_OPEN_PAREN);
	while (!accept_token(parser, TOKEN_CLOSE_PAREN)) {
		if (function->parameter_count && !accept_token(parser, TOKEN_COMMA))
			expected(parser, "',' or ')'");
		parse_parameter(parser, function);
	}
	if (accept_token(parser, TOKEN_COLON)) {
		if (!next_is(parser, TOKEN_NUMBER))
			expected(parser,
				 "a priority; a result's type follows the name, as in function f:long()");
		function->priority = advance(parser)->number;
	}
	declare_function(parser->compiler, function);
	parser->routine = function;
	function->body = parse_block(parser);
}

static struct routine *start_probe(struct parser *parser)
{
	parser->routine = pool_new(parser->compiler, struct routine, .place = parser->token->place,
				   .unit.lock = IR_NO_LOCK, .at_entry.lock = IR_NO_LOCK);
	return parser->routine;
}

void parse_probe(struct parser *parser)
{
	struct routine *probe = start_probe(parser);
	do
		parse_point(parser);
	while (accept_token(parser, TOKEN_COMMA));
	probe->body = parse_block(parser);
	pool_push(parser->compiler, &parser->compiler->probes, probe);
}

static void parse_declaration(struct parser *parser)
{
	// A library's private names are already hidden.
	bool is_private = accept_token(parser, TOKEN_PRIVATE);
	if (accept_token(parser, TOKEN_FUNCTION)) {
		parse_function(parser);
	} else if (accept_token(parser, TOKEN_GLOBAL) || is_private) {
		do
			parse_global(parser);
		while (accept_token(parser, TOKEN_COMMA));
	} else if (accept_token(parser, TOKEN_PROBE)) {
		parse_probe(parser);
	} else if (!accept_token(parser, TOKEN_SEMICOLON)) {
		expected(parser, "'probe', 'global' or 'function'");
	}
}

static struct parser parser_for(struct compiler *compiler, uint32_t source, enum origin origin)
{
	struct tokens tokens = lex_source(compiler, source);
	if (origin == FROM_SCRIPT)
		tokens = preprocess(compiler, tokens);
	return (struct parser){ .compiler = compiler, .token = tokens.list.items, .origin = origin };
}

static void parse_outlined(struct compiler *compiler, struct aliases *aliases,
			   const struct declaration *declaration)
{
	if (declaration->kind == DECLARES_ALIAS ||
	    (declaration->kind == DECLARES_PROBE && parse_expanded_probe(aliases, declaration)))
		return;
	struct parser parser = { .compiler = compiler,
				 .token = declaration->tokens.at,
				 .is_included = declaration->is_included };
	while (parser.token < declaration->tokens.end)
		parse_declaration(&parser);
}

static void parse_script(struct compiler *compiler, uint32_t source)
{
	include_macros(compiler);
	struct outline outline = { 0 };
	struct tokens tokens = preprocess_alone(compiler, lex_source(compiler, source));
	outline_add(compiler, &outline, tokens);
	include_used(compiler, &outline);
	struct aliases *aliases = aliases_collect(compiler, &outline);
	// The libraries come first, so that their begin probes prepare for the script's.
	vector_each(declaration, &outline.list)
		if (declaration->is_included)
			parse_outlined(compiler, aliases, declaration);
	vector_each(declaration, &outline.list)
		if (!declaration->is_included)
			parse_outlined(compiler, aliases, declaration);
	chain_overloads(compiler);
	if (!compiler->probes.count)
		compile_error(
			compiler, tokens.list.items[tokens.list.count - 1].place,
			"the script has no probes; the smallest is: probe oneshot { println(\"hello\") }");
}

void parse_source(struct compiler *compiler, uint32_t source, enum origin origin)
{
	if (origin == FROM_SCRIPT) {
		parse_script(compiler, source);
		return;
	}
	struct parser parser = parser_for(compiler, source, origin);
	while (!next_is(&parser, TOKEN_END))
		parse_declaration(&parser);
}

void parse_lone_point(struct compiler *compiler, uint32_t source)
{
	struct parser parser = parser_for(compiler, source, FROM_SCRIPT);
	struct routine *probe = start_probe(&parser);
	parse_point(&parser);
	pool_push(compiler, &compiler->probes, probe);
	if (!next_is(&parser, TOKEN_END))
		expected(&parser, "the end of the probe point");
}

struct routine *parse_lone_block(struct compiler *compiler, uint32_t source)
{
	struct parser parser = parser_for(compiler, source, FROM_SCRIPT);
	struct routine *probe = start_probe(&parser);
	probe->body = parse_block(&parser);
	return probe;
}
