#include "script/compile.h"

#include <string.h>

#include "script/check/check.h"
#include "script/library/library.h"
#include "script/lower/lower.h"
#include "script/parse/lexer.h"
#include "script/parse/parse.h"
#include "script/target/scope.h"

static uint32_t add_main_source(struct compiler *compiler)
{
	const struct script_options *options = compiler->options;
	const char *name = options->name ?: "<input>";
	if (options->length > MOST_SCRIPT_BYTES)
		compile_error(compiler, NO_PLACE,
			      "%s: a script can have at most %d bytes; move functions to libraries, and name "
			      "their folder with -I",
			      name, MOST_SCRIPT_BYTES);
	compiler->script->sources->hides_places = options->is_built_in;
	return sources_add(compiler->script->sources, name, options->text, options->length);
}

static void compile_script(struct compiler *compiler)
{
	apply_limits(compiler);
	for (const struct embedded_file *file = library_files; file->name; file++)
		parse_source(
			compiler,
			sources_add(compiler->script->sources, file->name, file->text, strlen(file->text)),
			FROM_LIBRARY);
	parse_source(compiler, add_main_source(compiler), FROM_SCRIPT);
	check_script(compiler);
	apply_assignments(compiler);
	analyse_effects(compiler);
	resolve_points(compiler);
	lower_script(compiler, build_final_report(compiler));
}

static void compile_point(struct compiler *compiler)
{
	parse_lone_point(compiler, add_main_source(compiler));
	if (!compiler->script->points.count)
		compile_error(compiler, NO_PLACE, "the probe point 'never' matches nothing");
	compiler->probes.items[0]->uses_site = compiler->options->describes_variables;
	resolve_points(compiler);
}

static bool run_passes(struct compiler *compiler, void (*passes)(struct compiler *))
{
	if (setjmp(compiler->on_error))
		return false;
	lexer_prepare(compiler);
	passes(compiler);
	return true;
}

static bool compile(struct script *script, const struct script_options *options,
		    void (*passes)(struct compiler *), struct error *err)
{
	*script = (struct script){ .initialise = NO_HANDLER,
				   .print_globals = NO_HANDLER,
				   .sources = sources_create() };
	struct compiler *compiler = compiler_create(script, options, err);
	compiler->builtins = builtins;
	bool compiled = run_passes(compiler, passes);
	close_images(compiler);
	compiler_destroy(compiler);
	if (!compiled)
		script_free(script);
	return compiled;
}

bool script_compile(struct script *script, const struct script_options *options, struct error *err)
{
	return compile(script, options, compile_script, err);
}

bool script_compile_point(struct script *script, const struct script_options *options, struct error *err)
{
	return compile(script, options, compile_point, err);
}
