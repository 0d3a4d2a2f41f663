// From the points that a script names to sites in files.
//
// A plain function stays matched by name, which also serves modules that come later, unless its handler
// depends on the site. Where there is no debug information it stays so even then, and a variable that is
// reached there is refused with the reason.
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "script/check/check.h"
#include "script/target/scope.h"

struct resolver {
	struct compiler *compiler;
	struct routine *probe;
	struct point listed;       // as written
	struct probe_point point;  // likewise
	const struct image *image; // being searched
	struct debug_pattern pattern;
	size_t site_count;
	const char *miss; // why an image had no site
};

static char *copy_or_null(const char *text)
{
	return text ? text_copy(text) : NULL;
}

static struct probe_point *add_point(struct resolver *resolver, struct scope scope)
{
	struct compiler *compiler = resolver->compiler;
	struct probe_point point = resolver->point;
	struct point listed = resolver->listed;
	listed.index = (uint32_t)compiler->script->points.count;
	listed.scope = pool_new(compiler, struct scope, 0);
	*listed.scope = scope;
	pool_push(compiler, &resolver->probe->points, listed);
	point.text = text_copy(point.text);
	point.module = copy_or_null(point.module);
	point.library = copy_or_null(point.library);
	point.function = copy_or_null(point.function);
	point.provider = point.source = NULL;
	return vector_push(&compiler->script->points, point);
}

// `what` is the rest of the point's text, after the process.
static struct probe_point *add_site(struct resolver *resolver, struct scope scope, uint64_t address,
				    const char *name, const char *what)
{
	struct module *module = resolver->image->module;
	scope.image = resolver->image;
	scope.text = pool_format(resolver->compiler, "process(\"%s\").%s", module_path(module), what);
	struct probe_point *point = add_point(resolver, scope);
	point->final = false;
	point->site = (struct point_site){ .module = module,
					   .address = address,
					   .is_plt = scope.is_plt,
					   .name = text_copy(name),
					   .text = text_copy(scope.text) };
	resolver->site_count++;
	if (resolver->compiler->options->describes_variables)
		point->site.variables =
			text_copy(scope_describe(resolver->compiler, &scope, point->kind == POINT_RETURN));
	return point;
}

// The point, narrowed to the image's file and matched there by name.
static void add_named(struct resolver *resolver, const char *function, struct scope scope)
{
	scope.image = resolver->image;
	struct probe_point *point = add_point(resolver, scope);
	char **module = point->library ? &point->library : &point->module;
	if (*module) {
		free(*module);
		*module = text_copy(module_path(resolver->image->module));
	}
	free(point->function);
	point->function = text_copy(function);
	point->final = false;
	resolver->site_count++;
	if (resolver->compiler->options->describes_variables && !scope.is_undescribed)
		point->site.lack = text_copy(scope.lack);
}

static const char *keep(struct resolver *resolver, const struct error *err)
{
	return pool_format(resolver->compiler, "%s", err->message);
}

static const char *source_text(struct resolver *resolver, const char *word, const char *name,
			       const struct debug_site *site, const char *suffix)
{
	const char *where =
		site && site->line ? pool_format(resolver->compiler, "@%s:%u", site->file, site->line) : "";
	return pool_format(resolver->compiler, "%s(\"%s%s\")%s", word, name, where, suffix);
}

static void add_function(struct resolver *resolver, const struct function *function, const char *name)
{
	struct debug *debug = resolver->image->debug;
	struct scope scope = { 0 };
	struct error err;
	if (!debug_entry(debug, function->address, &scope.site, &err))
		scope = (struct scope){ .lack = keep(resolver, &err), .is_undescribed = true };
	if (resolver->point.source &&
	    !(scope.site && debug_site_matches(debug, scope.site, &resolver->pattern)))
		return;
	add_site(resolver, scope, function->address, name,
		 source_text(resolver, "function", name, scope.site, resolver->point.suffix));
}

static const function_matches *match_functions(struct resolver *resolver, struct module *module)
{
	function_matches *matches = &resolver->compiler->matches;
	matches->count = 0;
	module_match(module, resolver->point.function, matches);
	return matches;
}

static void add_functions(struct resolver *resolver)
{
	bool has_resolvers = false;
	const function_matches *matches = match_functions(resolver, debug_symbols(resolver->image->debug));
	vector_each(match, matches) {
		has_resolvers |= match->is_resolver;
		if (!match->is_resolver)
			add_function(resolver, match->function, match->name);
	}
	if (!has_resolvers || resolver->point.source)
		return;
	// These are matched again as the program runs, by the names that the module itself has.
	matches = match_functions(resolver, resolver->image->module);
	vector_each(match, matches) {
		if (!match->is_resolver)
			continue;
		const char *lack = pool_format(resolver->compiler,
					       "%s is an IFUNC, whose code is chosen as the program starts",
					       match->name);
		add_named(resolver, match->name, (struct scope){ .lack = lack, .is_undescribed = true });
	}
}

static void add_inlined(struct resolver *resolver)
{
	debug_sites *sites = &resolver->compiler->sites;
	struct error err;
	sites->count = 0;
	if (!debug_inlined(resolver->image->debug, &resolver->pattern, sites, &err))
		resolver->miss = keep(resolver, &err);
	vector_each(item, sites) {
		const struct debug_site *site = *item;
		struct probe_point *point =
			add_site(resolver, (struct scope){ .site = site }, site->address, site->function,
				 source_text(resolver, "function", site->function, site, ".inline"));
		point->kind = POINT_INSTRUCTION;
		point->form = FORM_INLINE;
	}
}

// An inlined copy has no arguments in the places where long_arg() looks.
static bool takes_inlined(const struct resolver *resolver)
{
	const struct effects *effects = resolver->probe->unit.effects;
	return resolver->point.form == FORM_FUNCTION && !*resolver->point.suffix &&
	       !(effects && effects->flags & NEEDS_ENTRY);
}

static void add_statements(struct resolver *resolver)
{
	debug_sites *sites = &resolver->compiler->sites;
	struct error err;
	sites->count = 0;
	if (!debug_statements(resolver->image->debug, &resolver->pattern, sites, &err))
		resolver->miss = keep(resolver, &err);
	vector_each(site, sites)
		add_site(resolver, (struct scope){ .site = *site }, (*site)->address, (*site)->function,
			 source_text(resolver, "statement", (*site)->function, *site, ""));
}

static void add_address(struct resolver *resolver)
{
	struct module *module = debug_symbols(resolver->image->debug);
	uint64_t address = resolver->point.address;
	const struct function *function = module_function_at(module, address);
	bool is_statement = resolver->point.form == FORM_STATEMENT;
	if (!function || (!is_statement && (!function->is_entry || resolver->point.form == FORM_INLINE)))
		return;
	const char *name = module_function_name(module, function);
	if (!is_statement) {
		add_function(resolver, function, name);
		return;
	}
	struct scope scope = { 0 };
	struct error err;
	if (!debug_statement_at(resolver->image->debug, address, &scope.site, &err))
		scope = (struct scope){ .lack = keep(resolver, &err) };
	add_site(resolver, scope, address, scope.site ? scope.site->function : name,
		 pool_format(resolver->compiler, "statement(%#" PRIx64 ")", address));
}

// DTrace writes a dash where the note has two underscores.
static bool mark_name_fits(struct compiler *compiler, const char *glob, const char *name)
{
	char *dashed = pool_allocate(compiler, strlen(name) + 1), *out = dashed;
	for (const char *in = name; *in; in++)
		*out++ = (char)(in[0] == '_' && in[1] == '_' && in++ ? '-' : *in);
	return fnmatch(glob, name, 0) == 0 || fnmatch(glob, dashed, 0) == 0;
}

static void add_marks(struct resolver *resolver)
{
	struct compiler *compiler = resolver->compiler;
	struct module *module = resolver->image->module;
	const char *provider = resolver->point.provider;
	size_t count;
	const struct debug_mark *marks = debug_marks(resolver->image->debug, &count);
	for (size_t i = 0; i < count; i++) {
		const struct debug_mark *mark = &marks[i];
		if (!mark_name_fits(compiler, resolver->point.function, mark->name) ||
		    (provider && fnmatch(provider, mark->provider, 0) != 0))
			continue;
		const struct function *function = module_function_at(module, mark->address);
		const char *by = provider ? pool_format(compiler, "provider(\"%s\").", mark->provider) : "";
		add_site(resolver, (struct scope){ .mark = mark }, mark->address,
			 function ? module_function_name(module, function) : "",
			 pool_format(compiler, "%smark(\"%s\")", by, mark->name))
			->site.semaphore = mark->semaphore;
	}
}

static void add_stubs(struct resolver *resolver)
{
	size_t count;
	const struct debug_stub *stubs = debug_stubs(resolver->image->debug, &count);
	for (size_t i = 0; i < count; i++)
		if (fnmatch(resolver->point.function, stubs[i].name, 0) == 0)
			add_site(resolver, (struct scope){ .is_plt = true }, stubs[i].address, stubs[i].name,
				 pool_format(resolver->compiler, "plt(\"%s\")%s", stubs[i].name,
					     resolver->point.suffix));
}

static void enter_image(struct resolver *resolver, struct module *module)
{
	const struct probe_point *point = &resolver->point;
	struct error err;
	resolver->image = image_of(resolver->compiler, module);
	resolver->pattern = (struct debug_pattern){ .function = point->function };
	if (point->source &&
	    !debug_parse_pattern(resolver->image->debug,
				 pool_format(resolver->compiler, "%s@%s", point->function, point->source),
				 &resolver->pattern, &err))
		compile_error(resolver->compiler, point->place, "%s", err.message);
}

static bool can_match_by_name(const struct probe_point *point)
{
	return point->form == FORM_FUNCTION && !point->source && !point->address;
}

static void search_image(struct resolver *resolver)
{
	const struct probe_point *point = &resolver->point;
	struct error err;
	if (point->form == FORM_MARK) {
		add_marks(resolver);
	} else if (point->form == FORM_PLT) {
		add_stubs(resolver);
	} else if (point->address) {
		add_address(resolver);
	} else if (!debug_require(resolver->image->debug, &err)) {
		if (!can_match_by_name(point))
			resolver->miss = keep(resolver, &err);
		else if (match_functions(resolver, resolver->image->module)->count)
			add_named(resolver, point->function, (struct scope){ .lack = keep(resolver, &err) });
	} else if (point->form == FORM_STATEMENT) {
		add_statements(resolver);
	} else {
		if (point->form == FORM_FUNCTION)
			add_functions(resolver);
		if (point->form == FORM_INLINE || takes_inlined(resolver))
			add_inlined(resolver);
	}
}

static const char *nearest_function(struct resolver *resolver)
{
	struct suggestion suggestion = { .wanted = resolver->point.function };
	vector_each(module, &resolver->compiler->found) {
		const struct image *image = image_of(resolver->compiler, *module);
		const char *near = module_suggest(debug_symbols(image->debug), suggestion.wanted);
		if (near)
			suggestion_offer(&suggestion, near);
	}
	return suggestion.best;
}

static _Noreturn void refuse_no_match(struct resolver *resolver)
{
	static const char *const nouns[] = { [FORM_FUNCTION] = "function",
					     [FORM_INLINE] = "inlined copy",
					     [FORM_STATEMENT] = "statement",
					     [FORM_MARK] = "mark",
					     [FORM_PLT] = "PLT stub" };
	static const char *const wildcards[] = { [FORM_FUNCTION] = "function(\"*\")",
						 [FORM_INLINE] = "function(\"*\").inline",
						 [FORM_STATEMENT] = "statement(\"*@*:*\")",
						 [FORM_MARK] = "mark(\"*\")",
						 [FORM_PLT] = "plt" };
	struct compiler *compiler = resolver->compiler;
	const struct probe_point *point = &resolver->point;
	const struct image *image = image_of(compiler, compiler->found.items[0]);
	const char *path = compiler->found.count > 1 && point->module && !point->library
				   ? point->module
				   : module_path(image->module);
	if (resolver->miss)
		compile_error(compiler, point->place, "%s", resolver->miss);
	if (point->address)
		compile_error(compiler, point->place, "no %s is at %#" PRIx64 " in %s", nouns[point->form],
			      point->address, path);
	const char *near = can_match_by_name(point) && !strpbrk(point->function, "*?[")
				   ? nearest_function(resolver)
				   : NULL;
	compile_error(compiler, point->place, "no %s matches \"%s%s%s\" in %s; %s", nouns[point->form],
		      point->function, point->source ? "@" : "", point->source ?: "",
		      strcmp(path, "*") == 0 ? "any module" : path,
		      near ? pool_format(compiler, "did you mean \"%s\"?", near)
			   : pool_format(compiler, "`stylet list 'process(\"%s\").%s'` shows what there is",
					 path, wildcards[point->form]));
}

static void do_without_module(struct resolver *resolver, const char *why)
{
	const struct probe_point *point = &resolver->point;
	bool can_do_without = can_match_by_name(point) && resolver->probe->tests_site;
	if (!can_do_without && !point->optional)
		compile_error(resolver->compiler, point->place, "%s", why);
	if (!can_do_without)
		return;
	if (point->module || point->library)
		compile_warning(resolver->compiler, point->place, "no variable is defined here: %s", why);
	add_point(resolver, (struct scope){ .lack = why });
}

static void resolve_fully(struct resolver *resolver)
{
	struct compiler *compiler = resolver->compiler;
	struct error err;
	if (!find_images(compiler, resolver->point.module, resolver->point.library, true, &err)) {
		do_without_module(resolver, keep(resolver, &err));
		return;
	}
	vector_each(module, &compiler->found) {
		enter_image(resolver, *module);
		search_image(resolver);
	}
	if (!resolver->site_count && !resolver->point.optional)
		refuse_no_match(resolver);
}

// Whether a function has a name only in the debug file of a stripped module. That file is looked for only
// once the point is sure to fail otherwise.
static bool is_stripped_out(struct resolver *resolver)
{
	struct compiler *compiler = resolver->compiler;
	const struct probe_point *point = &resolver->point;
	if (compiler->found.count != 1 || point->optional || strpbrk(point->function, "*?["))
		return false;
	struct module *module = compiler->found.items[0];
	if (module_has_dwarf(module) || module_find(module, point->function) ||
	    match_functions(resolver, module)->count)
		return false;
	return match_functions(resolver, debug_symbols(image_of(compiler, module)->debug))->count;
}

// Debug information is not searched for, but where a module carries its own, inlined copies count.
static void keep_named(struct resolver *resolver)
{
	struct compiler *compiler = resolver->compiler;
	size_t index = compiler->script->points.count;
	struct error ignored;
	bool is_found = resolver->point.function && find_images(compiler, resolver->point.module,
								resolver->point.library, false, &ignored);
	if (is_found && is_stripped_out(resolver)) {
		resolve_fully(resolver);
		return;
	}
	add_point(resolver, (struct scope){ .lack = "this point is at no place in the program's code",
					    .has_no_function = true });
	if (!is_found || !takes_inlined(resolver))
		return;
	vector_each(module, &compiler->found) {
		if (module_has_dwarf(*module)) {
			enter_image(resolver, *module);
			add_inlined(resolver);
		}
	}
	if (resolver->site_count) {
		compiler->script->points.items[index].optional = true;
		compiler->script->points.items[index].final = false;
	}
}

static void resolve_watch(struct resolver *resolver)
{
	struct compiler *compiler = resolver->compiler;
	const struct probe_point *point = &resolver->point;
	struct error err = { 0 };
	bool has_modules = find_images(compiler, point->module, point->library, true, &err);
	for (size_t i = 0; has_modules && i < compiler->found.count && !resolver->site_count; i++) {
		const struct image *image = image_of(compiler, compiler->found.items[i]);
		if (!watch_fits(compiler, resolver->listed.watch, image, &err))
			continue;
		struct scope scope = { .image = image,
				       .watch = resolver->listed.watch,
				       .lack = "a watch's handler has no function of its own",
				       .has_no_function = true };
		struct probe_point *added = add_point(resolver, scope);
		added->final = false;
		added->watched_module = image->module;
		resolver->site_count++;
	}
	bool may_be_elsewhere = has_modules && !point->module && !point->library && err.number == ENOENT;
	if (!resolver->site_count && !point->optional)
		compile_error(compiler, point->place, "%s%s", err.message,
			      !may_be_elsewhere ? ""
			      : compiler->options->is_built_in
				      ? "\n  for a library's, add -m LIBRARY"
				      : "\n  for a library's, write process(\"LIBRARY\")");
}

static void resolve_probe(struct compiler *compiler, struct routine *probe)
{
	__typeof__(probe->points) written = probe->points;
	memset(&probe->points, 0, sizeof(probe->points));
	vector_each(listed, &written) {
		struct resolver resolver = { .compiler = compiler,
					     .probe = probe,
					     .listed = *listed,
					     .point = compiler->script->points.items[listed->index] };
		if (listed->watch)
			resolve_watch(&resolver);
		else if (resolver.point.function && (probe->uses_site || !can_match_by_name(&resolver.point)))
			resolve_fully(&resolver);
		else
			keep_named(&resolver);
		if (resolver.site_count && resolver.point.final)
			break;
	}
}

void resolve_points(struct compiler *compiler)
{
	struct script *script = compiler->script;
	size_t written = script->points.count;
	if (!written)
		return;
	// The new points go behind those that were written, so that an error leaves all to be freed.
	vector_each(probe, &compiler->probes)
		resolve_probe(compiler, *probe);
	for (size_t i = 0; i < written; i++)
		probe_point_free(&script->points.items[i]);
	script->points.count -= written;
	memmove(script->points.items, script->points.items + written,
		script->points.count * sizeof(*script->points.items));
	vector_each(probe, &compiler->probes)
		vector_each(listed, &(*probe)->points)
			listed->index -= (uint32_t)written;
}
