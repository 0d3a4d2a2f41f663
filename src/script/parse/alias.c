// Aliases and `{a,b}`. A probe that uses them is rewritten, as tokens, into probes that do not: one for each
// run of points that have the same prologues and epilogues.
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "script/parse/outline.h"

enum { MOST_ALIAS_DEPTH = 50, MOST_PARTS = 16, MOST_STEPS = 4 * MOST_TOKENS };

// A point, taken apart.
struct written_point {
	struct span parts[MOST_PARTS]; // between its dots
	const char *texts[MOST_PARTS];
	size_t count;
	enum token_kind mark;  // TOKEN_QUESTION, TOKEN_NOT or 0
	struct span condition; // in its parentheses
};

struct alias {
	struct written_point name;
	struct span points, body;
	struct alias *namesake; // the next one
	bool is_epilogue, is_expanding;
};

// An alias on the way from the script's probe to a plain point.
struct layer {
	const struct layer *outer;
	const struct alias *alias;
	struct span condition, suffix;
	enum token_kind mark;
	unsigned depth;
};

struct aliases {
	struct compiler *compiler;
	VECTOR(struct alias) list;
	size_t steps;

	// Of the probe being expanded.
	uint32_t place;
	struct span body;
	struct tokens pending; // points that await their body
	const struct layer *pending_layer;
	size_t point_count;
};

static void spend(struct aliases *aliases, size_t steps)
{
	aliases->steps += steps;
	if (aliases->steps > MOST_STEPS)
		compile_error(aliases->compiler, aliases->place,
			      "aliases and braces expand to too much text");
}

static void append(struct aliases *aliases, struct tokens *out, struct span span)
{
	spend(aliases, (size_t)(span.end - span.at));
	for (; span.at < span.end; span.at++)
		pool_push(aliases->compiler, &out->list, *span.at);
}

static void append_text(struct aliases *aliases, struct tokens *out, const char *text)
{
	struct tokens tokens = lex_pasted(aliases->compiler, text, aliases->place);
	append(aliases, out, (struct span){ tokens.list.items, tokens.list.items + tokens.list.count - 1 });
}

static struct span span_of(struct tokens tokens)
{
	return (struct span){ tokens.list.items, tokens.list.items + tokens.list.count };
}

static const char *spell(struct aliases *aliases, struct span part)
{
	struct compiler *compiler = aliases->compiler;
	const char *text = "";
	for (const struct token *at = part.at; at < part.end; at++) {
		if (at->kind == TOKEN_NUMBER)
			text = pool_format(compiler, "%s%" PRId64, text, at->number);
		else if (at->kind == TOKEN_STRING)
			text = pool_format(compiler, "%s\"%s\"", text, at->text);
		else if (at->kind != TOKEN_EMBEDDED_C)
			text = pool_format(compiler, "%s%s", text,
					   at->kind < FIRST_OPERATOR ? at->name->text
								     : token_spelling(at->kind));
		spend(aliases, 1 + strlen(text) / sizeof(*at));
	}
	return text;
}

static bool ends_parts(const struct token *token, const struct token *first)
{
	return token->kind == TOKEN_QUESTION || token->kind == TOKEN_NOT ||
	       (token->kind == TOKEN_IF && token > first);
}

static struct written_point take_apart(struct aliases *aliases, struct span span)
{
	struct written_point point = { 0 };
	const struct token *at = span.at;
	do {
		const struct token *first = at;
		while (at < span.end && at->kind != TOKEN_DOT && !ends_parts(at, first))
			at = past_brackets((struct span){ at, span.end });
		if (at == first || point.count == MOST_PARTS)
			compile_error(aliases->compiler, at < span.end ? at->place : aliases->place,
				      at == first ? "expected a probe point"
						  : "a probe point has at most 16 parts");
		point.parts[point.count] = (struct span){ first, at };
		point.texts[point.count++] = spell(aliases, (struct span){ first, at });
	} while (at < span.end && at->kind == TOKEN_DOT && ++at);
	if (at < span.end && at->kind != TOKEN_IF)
		point.mark = at++->kind;
	if (at < span.end && at->kind != TOKEN_IF)
		compile_error(aliases->compiler, at->place, "expected ',' or '{' after the probe point");
	point.condition = (struct span){ at + (at < span.end), span.end };
	return point;
}

// Takes a list of points from the start of `rest`.
static struct span take_points(struct span *rest)
{
	struct span points = { rest->at, point_end(*rest) };
	while (points.end < rest->end && points.end->kind == TOKEN_COMMA)
		points.end = point_end((struct span){ points.end + 1, rest->end });
	rest->at = points.end;
	return points;
}

static struct span take_body(struct aliases *aliases, struct span rest, bool is_optional)
{
	struct span body = { rest.at, rest.at->kind == TOKEN_OPEN_BRACE ? past_brackets(rest) : rest.at };
	struct parser parser = { .compiler = aliases->compiler, .token = body.end };
	if (body.at == body.end && !(is_optional && next_is(&parser, TOKEN_SEMICOLON)))
		expected(&parser, "'{'");
	if (body.at < body.end && body.end[-1].kind != TOKEN_CLOSE_BRACE)
		compile_error(aliases->compiler, body.at->place, "this '{' has no closing '}'");
	while (accept_token(&parser, TOKEN_SEMICOLON))
		;
	if (parser.token < rest.end)
		expected(&parser, "'probe', 'global' or 'function'");
	return body;
}

static void define_alias(struct aliases *aliases, struct span rest)
{
	struct span names = take_points(&rest);
	struct alias alias = { .is_epilogue = rest.at++->kind == TOKEN_PLUS_ASSIGN };
	alias.points = take_points(&rest);
	alias.body = take_body(aliases, rest, true);
	for (const struct token *end; names.at <= names.end; names.at = end + 1) {
		end = point_end(names);
		alias.name = take_apart(aliases, (struct span){ names.at, end });
		spend(aliases, sizeof(alias) / sizeof(struct token));
		pool_push(aliases->compiler, &aliases->list, alias);
	}
}

// Of the point's first parts.
static struct name *name_of(struct aliases *aliases, const struct written_point *point, size_t parts)
{
	const char *text = point->texts[0];
	for (size_t i = 1; i < parts; i++)
		text = pool_format(aliases->compiler, "%s.%s", text, point->texts[i]);
	size_t length = strlen(text);
	spend(aliases, parts * length / sizeof(struct token));
	return intern(aliases->compiler, text, length);
}

struct aliases *aliases_collect(struct compiler *compiler, const struct outline *outline)
{
	struct aliases *aliases = pool_new(compiler, struct aliases, .compiler = compiler);
	vector_each(declaration, &outline->list) {
		aliases->place = declaration->tokens.at->place;
		if (declaration->kind == DECLARES_ALIAS)
			define_alias(aliases, declaration->rest);
	}
	for (size_t i = aliases->list.count; i--;) {
		struct alias *alias = &aliases->list.items[i];
		struct name *name = name_of(aliases, &alias->name, alias->name.count);
		alias->namesake = name->alias;
		name->alias = alias;
	}
	return aliases;
}

// Whether the alias's name is the point, or its first parts.
static bool starts_with(const struct written_point *point, const struct alias *alias)
{
	if (alias->is_expanding || alias->name.count > point->count)
		return false;
	for (size_t i = 0; i < alias->name.count; i++) {
		const char *wanted = point->texts[i], *part = alias->name.texts[i];
		if (strchr(wanted, '(') ? strcmp(wanted, part) != 0 : fnmatch(wanted, part, 0) != 0)
			return false;
	}
	return true;
}

static bool has_wildcard(const struct written_point *point)
{
	for (size_t i = 0; i < point->count; i++)
		if (!strchr(point->texts[i], '(') && strpbrk(point->texts[i], "*?["))
			return true;
	return false;
}

typedef VECTOR(struct alias *) alias_list;

static void add_if_longest(struct aliases *aliases, alias_list *found, const struct written_point *point,
			   struct alias *alias)
{
	size_t longest = found->count ? found->items[0]->name.count : 0;
	if (alias->name.count < longest || !starts_with(point, alias))
		return;
	if (alias->name.count > longest)
		found->count = 0;
	spend(aliases, 1);
	pool_push(aliases->compiler, found, alias);
}

// The aliases that name the most parts of the point, in the script's order.
static alias_list longest_matches(struct aliases *aliases, const struct written_point *point)
{
	alias_list found = { 0 };
	if (has_wildcard(point)) {
		spend(aliases, aliases->list.count / 8);
		vector_each(alias, &aliases->list)
			add_if_longest(aliases, &found, point, alias);
		return found;
	}
	for (size_t parts = point->count; parts && !found.count; parts--)
		for (struct alias *alias = name_of(aliases, point, parts)->alias; alias;
		     alias = alias->namesake)
			add_if_longest(aliases, &found, point, alias);
	return found;
}

static void append_epilogues(struct aliases *aliases, struct tokens *out, const struct layer *layer)
{
	if (!layer)
		return;
	append_epilogues(aliases, out, layer->outer);
	if (layer->alias->is_epilogue)
		append(aliases, out, layer->alias->body);
}

static void parse_pending(struct aliases *aliases)
{
	struct tokens *out = &aliases->pending;
	if (!out->list.count)
		return;
	append_text(aliases, out, "{");
	for (const struct layer *layer = aliases->pending_layer; layer; layer = layer->outer) {
		if (layer->condition.at == layer->condition.end)
			continue;
		append_text(aliases, out, "if");
		append(aliases, out, layer->condition);
		append_text(aliases, out, "{} else next;");
	}
	for (const struct layer *layer = aliases->pending_layer; layer; layer = layer->outer)
		if (!layer->alias->is_epilogue)
			append(aliases, out, layer->alias->body);
	append(aliases, out, aliases->body);
	append_epilogues(aliases, out, aliases->pending_layer);
	append_text(aliases, out, "}");
	pool_push(aliases->compiler, &out->list, (struct token){ .place = aliases->place });
	parse_probe(&(struct parser){ .compiler = aliases->compiler, .token = out->list.items });
	*out = (struct tokens){ 0 };
}

static void add_plain_point(struct aliases *aliases, const struct written_point *point,
			    const struct layer *layer)
{
	struct tokens *out = &aliases->pending;
	if (layer != aliases->pending_layer)
		parse_pending(aliases);
	aliases->pending_layer = layer;
	aliases->point_count++;
	if (out->list.count)
		append_text(aliases, out, ",");
	append(aliases, out, (struct span){ point->parts[0].at, point->parts[point->count - 1].end });
	enum token_kind mark = layer && layer->mark && point->mark != TOKEN_NOT ? layer->mark : point->mark;
	if (mark)
		append_text(aliases, out, token_spelling(mark));
	if (point->condition.at < point->condition.end) {
		append_text(aliases, out, "if");
		append(aliases, out, point->condition);
	}
}

static void expand_points(struct aliases *aliases, struct span points, const struct layer *layer);

static void expand_alias(struct aliases *aliases, const struct written_point *point, struct alias *alias,
			 const struct layer *outer)
{
	size_t used = alias->name.count;
	struct layer *layer =
		pool_new(aliases->compiler, struct layer, .outer = outer, .alias = alias,
			 .condition = point->condition, .depth = outer ? outer->depth + 1 : 1,
			 .suffix = { point->parts[used - 1].end, point->parts[point->count - 1].end },
			 .mark = point->mark || !outer ? point->mark : outer->mark);
	if (layer->depth > MOST_ALIAS_DEPTH)
		compile_error(aliases->compiler, point->parts[0].at->place,
			      "aliases are nested more than %d deep; name the points more directly",
			      MOST_ALIAS_DEPTH);
	alias->is_expanding = true;
	expand_points(aliases, alias->points, layer);
	alias->is_expanding = false;
}

static struct written_point with_suffix(struct aliases *aliases, struct written_point point,
					struct span suffix)
{
	struct tokens joined = { 0 };
	append(aliases, &joined, (struct span){ point.parts[0].at, point.parts[point.count - 1].end });
	append(aliases, &joined, suffix);
	struct written_point longer = take_apart(aliases, span_of(joined));
	longer.mark = point.mark;
	longer.condition = point.condition;
	return longer;
}

// From its first braces on; empty if it has none.
static struct span from_braces(struct span span)
{
	while (span.at < span.end && span.at->kind != TOKEN_OPEN_BRACE)
		span.at = past_brackets(span);
	return span;
}

static bool has_braces(struct span span)
{
	return from_braces(span).at < span.end;
}

static void expand_point(struct aliases *aliases, struct span span, const struct layer *layer,
			 unsigned depth);

static void expand_braces(struct aliases *aliases, struct span span, const struct layer *layer,
			  unsigned depth)
{
	const struct token *open = from_braces(span).at,
			   *past = past_brackets((struct span){ open, span.end });
	if (past[-1].kind != TOKEN_CLOSE_BRACE || depth > MOST_PARTS)
		compile_error(aliases->compiler, open->place,
			      depth > MOST_PARTS ? "this probe point has too many braces"
						 : "this '{' has no closing '}'");
	for (const struct token *at = open + 1, *end; at < past; at = end + 1) {
		end = point_end((struct span){ at, past - 1 });
		if (end == at || (end < past - 1 && end->kind != TOKEN_COMMA))
			compile_error(aliases->compiler, open->place,
				      "expected probe points between these braces");
		struct tokens chosen = { 0 };
		append(aliases, &chosen, (struct span){ span.at, open });
		append(aliases, &chosen, (struct span){ at, end });
		append(aliases, &chosen, (struct span){ past, span.end });
		expand_point(aliases, span_of(chosen), layer, depth + 1);
	}
}

static void expand_point(struct aliases *aliases, struct span span, const struct layer *layer, unsigned depth)
{
	if (has_braces(span)) {
		expand_braces(aliases, span, layer, depth);
		return;
	}
	struct written_point point = take_apart(aliases, span);
	if (layer)
		point = with_suffix(aliases, point, layer->suffix);
	alias_list matches = longest_matches(aliases, &point);
	size_t before = aliases->point_count;
	if (!matches.count) {
		add_plain_point(aliases, &point, layer);
		return;
	}
	vector_each(alias, &matches)
		expand_alias(aliases, &point, *alias, layer);
	if (point.mark == TOKEN_NOT && aliases->point_count > before + 1)
		compile_error(aliases->compiler, aliases->place,
			      "'!' after an alias that stands for several points is not supported; use '?'");
}

static bool has_final_point(struct span points)
{
	for (; points.at < points.end; points.at = past_brackets(points))
		if (points.at->kind == TOKEN_NOT)
			return true;
	return false;
}

static void expand_points(struct aliases *aliases, struct span points, const struct layer *layer)
{
	// A `!` cuts short its own list and no other, so such a list gets a number of its own. Its aliases'
	// lists are part of it.
	struct script *script = aliases->compiler->script;
	bool is_cut_short = has_final_point(points);
	if (is_cut_short)
		parse_pending(aliases);
	size_t first = script->points.count;
	for (const struct token *end; points.at <= points.end; points.at = end + 1) {
		end = point_end(points);
		expand_point(aliases, (struct span){ points.at, end }, layer, 0);
	}
	if (!is_cut_short)
		return;
	parse_pending(aliases);
	for (size_t i = first; i < script->points.count; i++)
		script->points.items[i].probe = script->points.items[first].probe;
}

bool parse_expanded_probe(struct aliases *aliases, const struct declaration *probe)
{
	struct span rest = probe->rest, points = take_points(&rest);
	// In `probe { ... }` the braces are a body, and the parser says what is missing.
	if (rest.at == rest.end || (!aliases->list.count && !has_braces(points)))
		return false;
	aliases->place = probe->tokens.at->place;
	aliases->body = take_body(aliases, rest, false);
	expand_points(aliases, points, NULL);
	parse_pending(aliases);
	return true;
}
