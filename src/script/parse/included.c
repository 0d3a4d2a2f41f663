// Libraries that become part of the script: those in the -I folders, those below, and as a last resort
// SystemTap's. Only the declarations whose names the script uses are taken, and with the first from each
// file, that file's probes.
#include <string.h>

#include "script/parse/folders.h"
#include "script/parse/outline.h"
#include "script/tree/builtin.h"

enum { NUMBERED_ARGUMENTS = 32 };

static const char target_set_library[] =
	"private global members\n"
	"probe process(\"*\").begin? { members[pid()] = 1 }\n"
	"probe process(\"*\").end? { delete members[pid()] }\n"
	"function target_set_pid:long(id:long) { return target() && (id == target() || id in members) }\n";

static const char input_library[] = "private global text, is_whole\n"
				    "probe input.byte { if (is_whole) text = \"\"; text .= sprintf(\"%c\", "
				    "input_byte()); is_whole = input_byte() == 10 }\n"
				    "probe input.char = input.byte { char = sprintf(\"%c\", input_byte()) }\n"
				    "probe input.line = input.byte { if (!is_whole) next; line = text }\n";

// Where SystemTap, and programs that have marks, install their libraries. The kernel's are elsewhere.
static const char *const tapset_folders[] = { "/usr/share/systemtap/tapset",
					      "/usr/share/systemtap/tapset/x86_64-linux-gnu" };

struct library {
	struct outline outline;
	bool is_used, is_tapset;
};

// A declaration that a name would bring in.
struct offer {
	struct offer *next;
	struct library *library;
	struct declaration *declaration;
};

// For each of DECLARES_FUNCTION, DECLARES_GLOBALS and DECLARES_ALIAS.
struct offers {
	struct offer *first[DECLARES_PROBE];
	bool is_in_script[DECLARES_PROBE];
	uint64_t script_arities;
	struct name *private_as[DECLARES_PROBE]; // while the file that hides it is read
};

static struct offers *offers_of(struct compiler *compiler, struct name *name)
{
	return name->offers = name->offers ?: pool_allocate(compiler, sizeof(struct offers));
}

// The next name that the declaration declares, after `last`; or NULL. An alias goes by its first word.
static const struct token *next_declared(const struct declaration *declaration, const struct token *last)
{
	struct span rest = declaration->rest;
	if (declaration->kind >= DECLARES_PROBE || (last && declaration->kind == DECLARES_FUNCTION))
		return NULL;
	if (last) {
		for (rest.at = last; rest.at < rest.end && rest.at->kind != TOKEN_COMMA;
		     rest.at = past_brackets(rest))
			if (declaration->kind == DECLARES_ALIAS &&
			    (rest.at->kind == TOKEN_ASSIGN || rest.at->kind == TOKEN_PLUS_ASSIGN))
				return NULL;
		rest.at += rest.at < rest.end;
	}
	return rest.at < rest.end && rest.at->kind == TOKEN_NAME ? rest.at : NULL;
}

#define each_declared(token, declaration) \
	for (const struct token *token = NULL; (token = next_declared(declaration, token));)

static uint64_t arity_bit(const struct declaration *function)
{
	const struct token *at = function->rest.at;
	while (at < function->rest.end && at->kind != TOKEN_OPEN_PAREN)
		at++;
	unsigned count = 0;
	for (; at < function->rest.end && at->kind != TOKEN_CLOSE_PAREN; at++)
		count += at->kind == TOKEN_NAME && at[-1].kind != TOKEN_COLON;
	return UINT64_C(1) << count % 64;
}

static enum declared kind_used(const struct token *token)
{
	bool is_call = token[1].kind == TOKEN_OPEN_PAREN || token[-1].kind == TOKEN_FUNCTION;
	return is_call ? DECLARES_FUNCTION : DECLARES_GLOBALS;
}

// Gives each private name an identity that no other file shares, or takes that back.
static void hide_private_names(struct compiler *compiler, const struct outline *outline, bool hides)
{
	vector_each(declaration, &outline->list) {
		each_declared(token, declaration)
		{
			struct name *name = intern(compiler, token->name->text, token->name->length);
			if (declaration->is_private)
				offers_of(compiler, name)->private_as[declaration->kind] =
					hides ? pool_new(compiler, struct name, .text = name->text,
							 .length = name->length)
					      : NULL;
		}
	}
}

// By the script, by Stylet or by an -I folder.
static bool is_provided(const struct compiler *compiler, const struct name *name, enum declared kind)
{
	const struct offers *offers = name->offers;
	if (offers &&
	    (offers->is_in_script[kind] || (offers->first[kind] && !offers->first[kind]->library->is_tapset)))
		return true;
	if (kind != DECLARES_FUNCTION)
		return kind == DECLARES_ALIAS && starts_own_point(name->text);
	for (const struct builtin *builtin = compiler->builtins; builtin->name; builtin++)
		if (strcmp(builtin->name, name->text) == 0)
			return true;
	return name->overloads[FROM_LIBRARY] || is_printer(name);
}

static bool has_embedded_c(const struct declaration *declaration)
{
	for (const struct token *at = declaration->rest.at; at < declaration->rest.end; at++)
		if (at->kind == TOKEN_EMBEDDED_C)
			return true;
	return false;
}

static void offer_library(struct compiler *compiler, uint32_t source)
{
	struct library *library = pool_new(compiler, struct library, .is_tapset = compiler->reads_tapsets);
	struct tokens tokens = preprocess_alone(compiler, lex_source(compiler, source));
	outline_add(compiler, &library->outline, tokens);
	hide_private_names(compiler, &library->outline, true);
	for (size_t i = 1; i < tokens.list.count; i++) {
		struct token *token = &tokens.list.items[i];
		if (token->kind == TOKEN_NAME && token->name->offers)
			token->name = token->name->offers->private_as[kind_used(token)] ?: token->name;
	}
	hide_private_names(compiler, &library->outline, false);
	vector_each(declaration, &library->outline.list) {
		each_declared(token, declaration)
		{
			if (library->is_tapset &&
			    (is_provided(compiler, token->name, declaration->kind) ||
			     (declaration->kind == DECLARES_FUNCTION && has_embedded_c(declaration))))
				continue;
			struct offer **first = &offers_of(compiler, token->name)->first[declaration->kind];
			*first = pool_new(compiler, struct offer, *first, library, declaration);
		}
	}
}

static void offer_text(struct compiler *compiler, const char *name, const char *text)
{
	offer_library(compiler, sources_add(compiler->script->sources, name, text, strlen(text)));
}

// Two libraries, so that argc and argv_1 do not bring in the probe that fills argv.
static void offer_arguments(struct compiler *compiler)
{
	size_t count = compiler->options->arguments.count;
	const char *numbered = pool_format(compiler, "global argc = $#\n"), *assignments = "";
	for (size_t i = 1; i <= NUMBERED_ARGUMENTS; i++) {
		const char *value = i <= count ? pool_format(compiler, "@%zu", i) : "\"\"";
		numbered = pool_format(compiler, "%sglobal argv_%zu = %s\n", numbered, i, value);
	}
	offer_text(compiler, "<library>/arguments", numbered);
	char *end = pool_allocate(compiler, 64 * count + 1);
	assignments = end;
	for (size_t i = 1; i <= count; i++)
		end = stpcpy(end, pool_format(compiler, "argv[%zu] = @%zu; ", i, i));
	offer_text(compiler, "<library>/argv",
		   pool_format(compiler,
			       "global argv probe begin(-0x7fffffffffffffff) { if (0) argv[0] = \"\"; %s}",
			       assignments));
}

static void define_macros(struct compiler *compiler, uint32_t source)
{
	struct tokens left = preprocess(compiler, lex_source(compiler, source));
	if (left.list.count > 1)
		compile_error(compiler, left.list.items->place, "a .stpm file holds only @define macros");
}

void include_macros(struct compiler *compiler)
{
	read_folders(compiler, ".stpm", define_macros);
}

static bool take_or_return(struct compiler *compiler, uint32_t source, source_taker *take)
{
	if (setjmp(compiler->on_error))
		return false;
	take(compiler, source);
	return true;
}

// False, leaving the error, if the file is at fault.
static bool try_to_take(struct compiler *compiler, uint32_t source, source_taker *take)
{
	jmp_buf outer;
	memcpy(outer, compiler->on_error, sizeof(outer));
	bool is_taken = take_or_return(compiler, source, take);
	memcpy(compiler->on_error, outer, sizeof(outer));
	return is_taken;
}

// The script may lie in a folder that it includes, and may have no use for a file that is at fault.
static void offer_file(struct compiler *compiler, uint32_t source)
{
	const struct source *file = &compiler->script->sources->files.items[source];
	if (file->length == compiler->options->length &&
	    memcmp(file->text, compiler->options->text, file->length) == 0)
		return;
	size_t known_macros = compiler->macros.count;
	bool is_offered = try_to_take(compiler, source, offer_library);
	forget_macros(compiler, known_macros);
	if (!is_offered && !compiler->reads_tapsets)
		compile_warning(compiler, NO_PLACE, "warning: a library is left out: %s",
				compiler->err->message);
}

static void define_tapset_macros(struct compiler *compiler, uint32_t source)
{
	try_to_take(compiler, source, define_macros);
}

static void offer_tapsets(struct compiler *compiler)
{
	compiler->reads_tapsets = true;
	for (size_t i = 0; i < COUNT(tapset_folders); i++) {
		read_folder(compiler, tapset_folders[i], ".stpm", define_tapset_macros);
		read_folder(compiler, tapset_folders[i], ".stp", offer_file);
	}
}

// Some tapsets let other programs read and set their globals, through SystemTap's kernel module.
static bool is_remote_control(const struct declaration *probe)
{
	const struct token *first = probe->rest.at;
	return first->kind == TOKEN_NAME &&
	       (strcmp(first->name->text, "procfs") == 0 || strcmp(first->name->text, "prometheus") == 0);
}

static void include(struct compiler *compiler, struct outline *outline, struct declaration *declaration)
{
	if (declaration->is_included)
		return;
	declaration->is_included = true;
	pool_push(compiler, &outline->list, *declaration);
}

static void accept_offers(struct compiler *compiler, struct outline *outline, struct offers *offers,
			  enum declared kind)
{
	for (struct offer *offer = offers->first[kind]; offer; offer = offer->next) {
		if (kind == DECLARES_FUNCTION ? offers->script_arities & arity_bit(offer->declaration)
					      : kind == DECLARES_GLOBALS && offers->is_in_script[kind])
			continue;
		include(compiler, outline, offer->declaration);
		if (offer->library->is_used)
			continue;
		offer->library->is_used = true;
		vector_each(declaration, &offer->library->outline.list)
			if (declaration->kind >= DECLARES_PROBE &&
			    !(offer->library->is_tapset && is_remote_control(declaration)))
				include(compiler, outline, declaration);
	}
	offers->first[kind] = NULL;
}

static bool is_still_in_points(const struct token *at, struct span rest)
{
	return at->kind != TOKEN_OPEN_BRACE || at == rest.at || at[-1].kind == TOKEN_DOT;
}

// Whether a function or a point is used that nothing provides.
static bool lacks_names(const struct compiler *compiler, const struct declaration *user)
{
	bool in_points = user->kind == DECLARES_ALIAS || user->kind == DECLARES_PROBE;
	for (const struct token *at = user->rest.at; at < user->rest.end; at++) {
		in_points &= is_still_in_points(at, user->rest);
		bool starts_point =
			at == user->rest.at || at[-1].kind == TOKEN_COMMA || at[-1].kind == TOKEN_ASSIGN;
		if (at->kind == TOKEN_NAME && (in_points ? starts_point : at[1].kind == TOKEN_OPEN_PAREN) &&
		    !is_provided(compiler, at->name, in_points ? DECLARES_ALIAS : DECLARES_FUNCTION))
			return true;
	}
	return false;
}

static void include_for(struct compiler *compiler, struct outline *outline, struct declaration user)
{
	bool in_points = user.kind == DECLARES_ALIAS || user.kind == DECLARES_PROBE;
	for (const struct token *at = user.rest.at; at < user.rest.end; at++) {
		in_points &= is_still_in_points(at, user.rest);
		if (at->kind != TOKEN_NAME || !at->name->offers)
			continue;
		if (in_points)
			accept_offers(compiler, outline, at->name->offers, DECLARES_ALIAS);
		accept_offers(compiler, outline, at->name->offers, kind_used(at));
	}
}

static bool mentions(const struct outline *outline, const char *prefix)
{
	size_t length = strlen(prefix);
	vector_each(declaration, &outline->list)
		for (const struct token *at = declaration->rest.at; at < declaration->rest.end; at++)
			if (at->kind == TOKEN_NAME && strncmp(at->name->text, prefix, length) == 0)
				return true;
	return false;
}

void include_used(struct compiler *compiler, struct outline *outline)
{
	bool has_folders = compiler->options->folders.count;
	if (has_folders || mentions(outline, "argv") || mentions(outline, "argc"))
		offer_arguments(compiler);
	if (has_folders || mentions(outline, "target_set_pid"))
		offer_text(compiler, "<library>/target_set", target_set_library);
	if (has_folders || mentions(outline, "input"))
		offer_text(compiler, "<library>/input", input_library);
	read_folders(compiler, ".stp", offer_file);
	vector_each(declaration, &outline->list) {
		each_declared(token, declaration)
		{
			struct offers *offers = offers_of(compiler, token->name);
			offers->is_in_script[declaration->kind] = true;
			if (declaration->kind == DECLARES_FUNCTION)
				offers->script_arities |= arity_bit(declaration);
		}
	}
	vector_each(declaration, &outline->list)
		if (!compiler->reads_tapsets && lacks_names(compiler, declaration))
			offer_tapsets(compiler);
	for (size_t i = 0; i < outline->list.count; i++)
		include_for(compiler, outline, outline->list.items[i]);
}
