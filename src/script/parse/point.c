// Probe points: dotted components, each a word with perhaps a literal.
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "protocol/callers.h"
#include "script/parse/point_reader.h"

enum { MOST_COMPONENTS = 16 };

static bool at_word(const struct parser *parser)
{
	enum token_kind kind = parser->token->kind;
	return kind == TOKEN_NAME || (kind >= FIRST_KEYWORD && kind < FIRST_OPERATOR);
}

static struct component parse_component(struct parser *parser, bool follows_dot)
{
	struct component component = { .place = parser->token->place, .word = "*" };
	if (next_is(parser, TOKEN_OPEN_BRACE) && follows_dot)
		compile_error(parser->compiler, component.place,
			      "alternatives in braces are for scripts; give one point");
	if (at_word(parser))
		component.word = advance(parser)->name->text;
	else if (!next_is(parser, TOKEN_STAR))
		expected(parser, "a probe point");
	if (accept_token(parser, TOKEN_STAR)) {
		// Wildcards here select among aliases. Stopping leaves the word to be refused.
		component.word =
			*component.word == '*' ? "*" : pool_format(parser->compiler, "%s*", component.word);
	} else if (accept_token(parser, TOKEN_OPEN_PAREN)) {
		if (strcmp(component.word, "condition") == 0)
			component.watch = parse_watched_condition(parser, &component.condition_text);
		else
			component.literal = parse_literal(parser);
		expect(parser, TOKEN_CLOSE_PAREN);
	}
	return component;
}

static const char *quoted(struct compiler *compiler, const char *text)
{
	char *copy = pool_allocate(compiler, 2 * strlen(text) + 3), *out = copy;
	*out++ = '"';
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			*out++ = '\\';
		*out++ = *text;
	}
	*out = '"';
	return copy;
}

static const char *spell(struct compiler *compiler, const struct component *component)
{
	const struct node *literal = component->literal;
	if (component->watch)
		return pool_format(compiler, "%s(%s)", component->word, component->condition_text);
	if (!literal)
		return component->word;
	if (literal->kind == NODE_NUMBER)
		return pool_format(compiler, "%s(%" PRId64 ")", component->word, literal->number);
	return pool_format(compiler, "%s(%s)", component->word, quoted(compiler, literal->text));
}

// Lists of words have a space before and after each.
static bool is_among(struct compiler *compiler, const char *word, const char *words)
{
	return strstr(words, pool_format(compiler, " %s ", word));
}

// What follows an `@` may also be a symbol's version, as in "memcpy@GLIBC_2.14".
static bool names_source(const char *text)
{
	const char *dot = strrchr(text, '.');
	return strpbrk(text, ":/+") || *text == '*' || (dot && dot[1] && !isdigit((unsigned char)dot[1]));
}

// An address, or "FUNCTION", perhaps with "@FILE" and then ":LINES" or "+LINES".
static void read_code_name(struct reader *reader, const struct component *component)
{
	struct probe_point *point = reader->point;
	if (component->literal && component->literal->kind == NODE_NUMBER && component->literal->number) {
		point->address = (uint64_t)component->literal->number;
		point->function = text_copy("*");
		return;
	}
	point->function = string_of(reader, component);
	char *at = strchr(point->function, '@');
	if (!at || !names_source(at + 1))
		return;
	point->source = text_copy(at + 1);
	*at = '\0';
}

static void read_function(struct reader *reader, const struct component *function)
{
	static const struct {
		const char *text;
		enum point_kind kind;
	} suffixes[] = { { ".call", POINT_ENTRY },
			 { ".entry", POINT_ENTRY },
			 { ".return", POINT_RETURN },
			 { ".exit", POINT_RETURN },
			 { ".inline", POINT_INSTRUCTION } };
	struct probe_point *point = reader->point;
	read_code_name(reader, function);
	point->kind = POINT_ENTRY;
	for (size_t i = 0; i < COUNT(suffixes); i++) {
		if (take_word(reader, suffixes[i].text + 1)) {
			point->suffix = suffixes[i].text;
			point->kind = suffixes[i].kind;
			point->form = point->kind == POINT_INSTRUCTION ? FORM_INLINE : FORM_FUNCTION;
			return;
		}
	}
	if (reader->at < reader->end)
		refuse_component(reader, "call entry return exit inline", ".call, .return or .inline");
}

static void read_mark(struct reader *reader)
{
	const struct component *component = take(reader, "provider");
	if (component)
		reader->point->provider = string_of(reader, component);
	if (!(component = take(reader, "mark")))
		refuse_component(reader, "mark", ".provider(\"NAME\").mark(\"NAME\")");
	reader->point->function = string_of(reader, component);
	reader->point->form = FORM_MARK;
	reader->point->kind = POINT_INSTRUCTION;
}

static void read_plt(struct reader *reader, const struct component *plt)
{
	struct probe_point *point = reader->point;
	point->function = plt->literal ? string_of(reader, plt) : text_copy("*");
	point->form = FORM_PLT;
	point->kind = take_word(reader, "return") ? POINT_RETURN : POINT_ENTRY;
	point->suffix = point->kind == POINT_RETURN ? ".return" : "";
}

static bool read_lifetime(struct reader *reader)
{
	bool of_thread = take_word(reader, "thread");
	if (take_word(reader, "begin"))
		reader->point->kind = of_thread ? POINT_THREAD_BEGIN : POINT_PROCESS_BEGIN;
	else if (take_word(reader, "end"))
		reader->point->kind = of_thread ? POINT_THREAD_END : POINT_PROCESS_END;
	else if (of_thread)
		refuse_component(reader, "begin end", "process.thread.begin or process.thread.end");
	else
		return false;
	return true;
}

static void read_access(struct reader *reader)
{
	if (take_word(reader, "read"))
		reader->point->trigger = TRIGGER_READ;
	else if (take_word(reader, "write"))
		reader->point->trigger = TRIGGER_WRITE;
	else if (take_word(reader, "access"))
		reader->point->trigger = TRIGGER_ACCESS;
	else
		refuse_component(reader, "read write access", ".read, .write or .access");
}

static void read_variable(struct reader *reader, const struct component *variable)
{
	struct watch *watch = reader->watch;
	if (!variable->literal || variable->literal->kind != NODE_NUMBER) {
		free(string_of(reader, variable));
		watch->variable = parse_watched_variable(reader->compiler, variable->literal);
		return;
	}
	const struct component *length = take(reader, "length");
	watch->address = (uint64_t)variable->literal->number;
	watch->length = length ? (uint64_t)number_of(reader, length) : sizeof(uint64_t);
	if (length && (watch->length < 1 || watch->length > WATCH_MOST_BYTES))
		compile_error(reader->compiler, length->literal->place,
			      "a watch's length is from 1 byte to 16 MB");
}

static bool read_watch(struct reader *reader)
{
	if (!is_next(reader, "variable") && !is_next(reader, "watch") && !is_next(reader, "condition"))
		return false;
	const struct component *component = reader->at++;
	reader->point->kind = POINT_WATCH;
	reader->watch = component->watch ?: pool_new(reader->compiler, struct watch, 0);
	if (*component->word == 'c') {
		if (!component->watch)
			compile_error(reader->compiler, component->place,
				      "'condition' needs an expression, as in condition(level < 50)");
		reader->point->trigger = take_word(reader, "edge") ? TRIGGER_EDGE : TRIGGER_CONDITION;
		return true;
	}
	if (*component->word == 'v') {
		read_variable(reader, component);
	} else {
		free(string_of(reader, component));
		reader->watch->name = component->literal->text;
		reader->point->watch_name = watch_name_number(reader->compiler, reader->watch->name);
	}
	read_access(reader);
	return true;
}

static void read_process(struct reader *reader, const struct component *process)
{
	struct probe_point *point = reader->point;
	if (process->literal && process->literal->kind == NODE_NUMBER)
		compile_error(reader->compiler, process->literal->place,
			      "process(PID) is not supported; write process and give the pid with -p");
	if (process->literal)
		point->module = string_of(reader, process);
	if (read_lifetime(reader))
		return;
	const struct component *component = take(reader, "library");
	if (component)
		point->library = string_of(reader, component);
	if (read_watch(reader))
		return;
	if ((component = take(reader, "function"))) {
		read_function(reader, component);
	} else if ((component = take(reader, "statement"))) {
		read_code_name(reader, component);
		point->form = FORM_STATEMENT;
		point->kind = POINT_INSTRUCTION;
	} else if ((component = take(reader, "plt"))) {
		read_plt(reader, component);
	} else if (is_next(reader, "provider") || is_next(reader, "mark")) {
		read_mark(reader);
	} else {
		refuse_component(reader,
				 "library function statement mark provider plt begin end thread variable "
				 "condition watch",
				 "process(\"MODULE\").function(\"NAME\")");
	}
}

static void refuse_unsupported(struct reader *reader)
{
	static const char in_kernel[] =
		" kernel module syscall nd_syscall syscall_any kprobe procfs netfilter vfs "
		"vm scheduler signal socket tcp udp netdev ioblock kprocess "
		"irq_handler softirq workqueue nfs nfsd sunrpc scsi ioscheduler tcpmib ipmib linuxmib tty ";
	static const char not_yet[] = " label callee callees nearest absolute syscall insn exported "
				      "maxactive randomize ";
	struct compiler *compiler = reader->compiler;
	if (is_among(compiler, reader->at->word, in_kernel))
		compile_error(
			compiler, reader->at->place,
			"'%s' probes need the kernel, and Stylet probes only programs; probe the library "
			"function, as in process(\"libc.so.6\").function(\"read\")",
			reader->at->word);
	if (strcmp(reader->at->word, "prometheus") == 0)
		compile_error(compiler, reader->at->place, "'%s' probes are not supported", reader->at->word);
	bool is_timer = strcmp(reader->at->word, "timer") == 0;
	if (!is_timer && strcmp(reader->at->word, "process") != 0)
		return;
	for (const struct component *component = reader->at + 1; component < reader->end; component++)
		if (is_among(compiler, component->word, not_yet))
			compile_error(compiler, component->place, "'.%s' probes are not supported; use %s",
				      component->word,
				      is_timer ? "timer.s(N) or timer.ms(N)"
					       : ".function(\"NAME\") or its .return");
}

static bool read_once(struct reader *reader, const char *word, enum point_kind kind)
{
	const struct component *component = take(reader, word);
	if (component) {
		reader->point->kind = kind;
		reader->point->order = component->literal ? number_of(reader, component) : 0;
	}
	return component;
}

static uint32_t glob_bit(struct reader *reader, const struct component *component)
{
	struct script *script = reader->compiler->script;
	vector_push(&script->caller_globs, string_of(reader, component));
	size_t last = script->caller_globs.count - 1, number = 0;
	while (strcmp(script->caller_globs.items[number], script->caller_globs.items[last]) != 0)
		number++;
	if (number < last)
		free(script->caller_globs.items[--script->caller_globs.count]);
	if (number == CALLER_GLOB_LIMIT)
		compile_error(
			reader->compiler, component->place,
			"a script can have at most %d different globs in .caller and .within; use wider ones",
			CALLER_GLOB_LIMIT);
	return 1U << number;
}

// They may stand anywhere after the first component, so that an alias can have them. Returns the last, or
// NULL.
static const char *take_constraints(struct reader *reader)
{
	struct component *kept = reader->at + 1;
	const char *last = NULL;
	for (const struct component *component = kept; component < reader->end; component++) {
		if (strcmp(component->word, "caller") == 0) {
			reader->point->constraints.callers |= glob_bit(reader, component);
		} else if (strcmp(component->word, "within") == 0) {
			reader->point->constraints.enclosers |= glob_bit(reader, component);
		} else {
			*kept++ = *component;
			continue;
		}
		last = component->word;
	}
	reader->end = kept;
	return last;
}

bool starts_own_point(const char *word)
{
	static const char *const words[] = { "process", "timer", "perf",    "input", "begin",
					     "end",     "error", "oneshot", "never" };
	for (size_t i = 0; i < COUNT(words); i++)
		if (strcmp(word, words[i]) == 0)
			return true;
	return false;
}

// False if it can never fire.
static bool read_point(struct reader *reader, struct point *listed)
{
	refuse_unsupported(reader);
	const struct component *first = reader->at;
	// Such as an alias from the tapset of a program that is not installed.
	if (reader->point->optional && !starts_own_point(first->word)) {
		compile_warning(reader->compiler, first->place, "no probe point or alias matches %s",
				reader->point->text);
		return false;
	}
	if (take(reader, "process")) {
		read_process(reader, first);
	} else if (take(reader, "timer")) {
		take_no_literal(reader, first);
		read_timer(reader);
	} else if (take_word(reader, "perf")) {
		read_perf(reader);
	} else if (take_word(reader, "input")) {
		if (!take_word(reader, "byte"))
			refuse_component(reader, "byte char line", "input.char or input.line");
		reader->point->kind = POINT_INPUT;
	} else if (take(reader, "never")) {
		take_no_literal(reader, first);
	} else if (read_once(reader, "oneshot", POINT_BEGIN)) {
		listed->exits = true;
	} else if (!read_once(reader, "begin", POINT_BEGIN) && !read_once(reader, "end", POINT_END) &&
		   !read_once(reader, "error", POINT_ERROR)) {
		refuse_component(reader, "process timer perf begin end error oneshot never",
				 "begin, end, timer.s(N) or process(\"MODULE\").function(\"NAME\")");
	}
	if (reader->at < reader->end)
		compile_error(reader->compiler, reader->at->place, "'.%s' cannot follow '%s'",
			      reader->at->word, reader->at[-1].word);
	return strcmp(first->word, "never") != 0;
}

void parse_point(struct parser *parser)
{
	struct compiler *compiler = parser->compiler;
	struct component components[MOST_COMPONENTS];
	struct reader reader = { .compiler = compiler, .at = components, .end = components };
	const char *text = NULL;
	do {
		if (reader.end == components + MOST_COMPONENTS)
			compile_error(compiler, parser->token->place, "a probe point has at most 16 parts");
		*reader.end = parse_component(parser, reader.end > components);
		const char *part = spell(compiler, reader.end++);
		text = text ? pool_format(compiler, "%s.%s", text, part) : part;
	} while (accept_token(parser, TOKEN_DOT));

	struct script *script = compiler->script;
	struct point listed = { .index = (uint32_t)script->points.count };
	struct probe_point point = { .text = text_copy(text),
				     .place = components[0].place,
				     .probe = (uint32_t)compiler->probes.count,
				     .suffix = "",
				     .handler = NO_HANDLER,
				     .entry_handler = NO_HANDLER };
	point.final = accept_token(parser, TOKEN_NOT);
	point.optional = point.final || accept_token(parser, TOKEN_QUESTION);
	reader.point = vector_push(&script->points, point);
	const char *constraint = take_constraints(&reader);
	bool can_fire = read_point(&reader, &listed);
	listed.watch = reader.watch;
	if (can_fire && constraint && !(side_of(reader.point) & SIDES_IN_TARGET))
		compile_error(compiler, point.place,
			      "'.%s' has no meaning in a probe that runs outside the probed program%s",
			      constraint,
			      reader.point->kind == POINT_TIMER ? "; timer.profile runs inside it" : "");
	if (accept_token(parser, TOKEN_IF)) {
		reader.point->constraints.has_condition = true;
		expect(parser, TOKEN_OPEN_PAREN);
		listed.condition = parse_expression(parser);
		expect(parser, TOKEN_CLOSE_PAREN);
	}
	if (can_fire)
		pool_push(compiler, &parser->routine->points, listed);
	else
		free(script->points.items[--script->points.count].text);
}
