#include "script/parse/point_reader.h"

#include <string.h>

bool is_next(const struct reader *reader, const char *word)
{
	return reader->at < reader->end && strcmp(reader->at->word, word) == 0;
}

const struct component *take(struct reader *reader, const char *word)
{
	return is_next(reader, word) ? reader->at++ : NULL;
}

_Noreturn void refuse_component(struct reader *reader, const char *known, const char *example)
{
	struct compiler *compiler = reader->compiler;
	if (reader->at == reader->end)
		compile_error(compiler, reader->at[-1].place, "this probe point is incomplete; write %s",
			      example);
	struct suggestion suggestion = { .wanted = reader->at->word };
	char *words = pool_format(compiler, "%s", known);
	while (words)
		suggestion_offer(&suggestion, strsep(&words, " "));
	compile_error(compiler, reader->at->place, "unknown probe point '%s'%s", reader->at->word,
		      suggestion.best ? did_you_mean(compiler, &suggestion)
				      : pool_format(compiler, "; write %s", example));
}

char *string_of(struct reader *reader, const struct component *component)
{
	const struct node *literal = component->literal;
	if (!literal || literal->kind != NODE_STRING || !*literal->text)
		compile_error(reader->compiler, literal ? literal->place : component->place,
			      "'%s' needs a name in quotes, as in %s(\"NAME\")", component->word,
			      component->word);
	return text_copy(literal->text);
}

int64_t number_of(struct reader *reader, const struct component *component)
{
	const struct node *literal = component->literal;
	if (!literal || literal->kind != NODE_NUMBER)
		compile_error(reader->compiler, literal ? literal->place : component->place,
			      "'%s' needs a number, as in %s(10)", component->word, component->word);
	return literal->number;
}

void take_no_literal(struct reader *reader, const struct component *component)
{
	if (component->literal)
		compile_error(reader->compiler, component->literal->place, "'%s' takes no argument",
			      component->word);
}

bool take_word(struct reader *reader, const char *word)
{
	const struct component *component = take(reader, word);
	if (component)
		take_no_literal(reader, component);
	return component;
}
