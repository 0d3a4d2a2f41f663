#include "control/select/selection.h"

#include <string.h>

#include "base/scoped.h"
#include "base/text.h"

struct cached_matches {
	const struct module_file *file;
	function_matches *by_point;
	bool *is_known;
};

void selection_init(struct selection *selection, const struct script *script)
{
	selection->script = script;
	selection->progress = allocate(script->points.count, sizeof(*selection->progress));
}

void selection_free(struct selection *selection)
{
	vector_each(cached, &selection->matches) {
		for (size_t i = 0; i < selection->script->points.count; i++)
			vector_free(&cached->by_point[i]);
		free(cached->by_point);
		free(cached->is_known);
	}
	vector_free(&selection->matches);
	free(selection->progress);
	catalog_free(&selection->catalog);
}

static const char *named_module(const struct probe_point *point)
{
	return point->library ? point->library : point->module;
}

static void note_match(struct selection *selection, size_t index)
{
	const struct probe_point *points = selection->script->points.items;
	selection->progress[index].has_matched = true;
	for (size_t i = index + 1; points[index].final && i < selection->script->points.count &&
				   points[i].probe == points[index].probe;
	     i++)
		selection->progress[i].is_off = true;
}

static struct cached_matches *cache_for(struct selection *selection, const struct module_file *file)
{
	size_t count = selection->script->points.count;
	vector_each(cached, &selection->matches)
		if (cached->file == file)
			return cached;
	return vector_push(&selection->matches,
			   (struct cached_matches){ file, allocate(count, sizeof(function_matches)),
						    allocate(count, sizeof(bool)) });
}

const function_matches *selection_match(struct selection *selection, size_t point, struct module_file *file)
{
	struct cached_matches *cached = cache_for(selection, file);
	head_start_await(file->head_start);
	if (!cached->is_known[point])
		module_match(file->module, selection->script->points.items[point].function,
			     &cached->by_point[point]);
	cached->is_known[point] = true;
	selection->progress[point].last_tried = file;
	if (cached->by_point[point].count)
		note_match(selection, point);
	return &cached->by_point[point];
}

// Whether a point is for this file, in a process that runs `program`.
static bool selection_applies(const struct selection *selection, size_t index, const struct module_file *file,
			      const struct module_file *program)
{
	const struct probe_point *point = &selection->script->points.items[index];
	// The vDSO is no file, and is probed only where an IFUNC leads into it.
	if (!is_code_point(point) || selection->progress[index].is_off || !file->identity.st_ino ||
	    (point->site.module && point->site.module != file->module))
		return false;
	vector_each(name, &selection->excluded.modules)
		if (name_fits(*name, file))
			return false;
	if (point->library && point->module && !(program && name_fits(point->module, program)))
		return false;
	if (point->site.module)
		return true;
	return named_module(point) ? name_fits(named_module(point), file) : file == selection->program;
}

// The sites that one written point has in one file come in a row.
static bool are_siblings(const struct probe_point *a, const struct probe_point *b)
{
	return a->site.module && a->site.module == b->site.module && a->place == b->place &&
	       a->probe == b->probe && !a->library == !b->library &&
	       strcmp(a->module ? a->module : "", b->module ? b->module : "") == 0;
}

void selection_apply_all(const struct selection *selection, const struct module_file *file,
			 const struct module_file *program, bool *applies)
{
	const struct probe_point *points = selection->script->points.items;
	for (size_t i = 0; i < selection->script->points.count; i++)
		applies[i] = i && are_siblings(&points[i - 1], &points[i])
				     ? applies[i - 1]
				     : selection_applies(selection, i, file, program);
}

bool selection_files(struct selection *selection, const struct probe_point *point, const file_list *loaded,
		     bool anywhere, file_list *files, struct error *err)
{
	const char *name = named_module(point);
	if (!name) {
		if (selection->program)
			vector_push(files, selection->program);
		return true;
	}
	if (loaded)
		vector_each(file, loaded)
			if (name_fits(name, *file))
				vector_push(files, *file);
	if (files->count)
		return true;
	file_list programs = { 0 };
	bool ok = !point->library || !point->module ||
		  files_named(&selection->catalog, point->module, selection->program, false, &programs, err);
	struct module_file *program = programs.count ? programs.items[0] : loaded ? NULL : selection->program;
	vector_free(&programs);
	return ok && files_named(&selection->catalog, name, program, anywhere, files, err);
}

// Of the functions in all the files that the point was tried in.
static const char *nearest_function(struct selection *selection, size_t index)
{
	struct suggestion suggestion = { .wanted = selection->script->points.items[index].function };
	vector_each(cached, &selection->matches) {
		if (!cached->is_known[index])
			continue;
		head_start_await(cached->file->head_start);
		const char *near = module_suggest(cached->file->module, suggestion.wanted);
		if (near)
			suggestion_offer(&suggestion, near);
	}
	return suggestion.best;
}

char *describe_no_match(struct selection *selection, size_t index)
{
	const struct probe_point *point = &selection->script->points.items[index];
	const char *name = named_module(point);
	const char *where =
		name && is_glob(name) ? name : module_path(selection->progress[index].last_tried->module);
	const char *near = is_glob(point->function) ? NULL : nearest_function(selection, index);
	scoped_memory char *hint =
		near ? text_format("did you mean \"%s\"?", near)
		     : text_format("`stylet list 'process(\"%s\").function(\"*\")'` shows what there is%s",
				   where, name ? "" : ", and process(\"*\") takes in the libraries too");
	return text_format("no function matches \"%s\" in %s; %s", point->function,
			   strcmp(where, "*") == 0 ? "any module" : where, hint);
}

// A library is often named without its suffix or version.
static char *describe_absence(const struct selection *selection, const char *name)
{
	vector_each(file, &selection->catalog.files) {
		const char *soname = module_facts((*file)->module)->soname;
		if (name && soname && strlen(soname) > strlen(name) &&
		    strncmp(soname, name, strlen(name)) == 0 && soname[strlen(name)] == '.')
			return text_format("%s was never loaded by a probed process; did you mean \"%s\"?",
					   name, soname);
	}
	return text_format("%s was never loaded by a probed process", name ? name : "the program");
}

static bool check_point(struct selection *selection, size_t index, const file_list *loaded, bool anywhere,
			struct error *err)
{
	const struct probe_point *point = &selection->script->points.items[index];
	const char *name = named_module(point);
	// A glob may yet take in other modules.
	if (name && is_glob(name))
		return true;
	file_list files = { 0 };
	struct error cause;
	bool found = selection_files(selection, point, loaded, anywhere, &files, &cause);
	vector_each(file, &files)
		selection_match(selection, index, *file);
	vector_free(&files);
	const struct point_progress *progress = &selection->progress[index];
	if (point->optional || progress->has_matched || (found && !progress->last_tried))
		return true;
	scoped_memory char *why = found ? describe_no_match(selection, index) : text_copy(cause.message);
	return script_fail_at(selection->script, point->place, err, "%s", why);
}

bool selection_check(struct selection *selection, const file_list *loaded, bool anywhere, struct error *err)
{
	for (size_t i = 0; i < selection->script->points.count; i++) {
		if (selection->progress[i].is_off)
			continue;
		const struct probe_point *point = &selection->script->points.items[i];
		if (point->site.module && i + 1 < selection->script->points.count && point[1].site.module &&
		    point[1].probe == point->probe && point[1].place == point->place)
			continue; // a `!` takes effect behind the last of its sites
		if (!is_function_point(point) || point->site.module)
			note_match(selection, i);
		else if (!check_point(selection, i, loaded, anywhere, err))
			return false;
	}
	for (size_t i = 0; i < selection->script->points.count; i++)
		selection->progress[i].is_off |= selection->script->points.items[i].constraints.never_holds;
	return true;
}

void selection_get_ahead(struct selection *selection)
{
	file_list files = { 0 };
	struct error ignored;
	if (selection->program &&
	    files_named(&selection->catalog, "libc.so.6", selection->program, false, &files, &ignored) &&
	    files.count)
		files.items[0]->head_start = head_start_begin(files.items[0]->module);
	vector_free(&files);
}

void selection_report(struct selection *selection, notice_sink *sink)
{
	for (size_t i = 0; i < selection->script->caller_globs.count; i++)
		if (!(selection->matched_callers >> i & 1))
			notice(sink,
			       "warning: no function matches \"%s\" in .caller or .within; one that is "
			       "inlined needs -g",
			       selection->script->caller_globs.items[i]);
	bool has_placed_site = false;
	for (size_t i = 0; i < selection->script->points.count; i++) {
		const struct probe_point *point = &selection->script->points.items[i];
		const struct point_progress *progress = &selection->progress[i];
		// A resolved point is reported once, and only if none of its sites was placed.
		if (point->site.module) {
			bool is_last = i + 1 == selection->script->points.count || !point[1].site.module ||
				       point[1].probe != point->probe || point[1].place != point->place;
			has_placed_site |= progress->was_placed;
			if (!is_last)
				continue;
			bool was_placed = has_placed_site;
			has_placed_site = false;
			if (was_placed)
				continue;
		}
		if (!is_code_point(point) || point->optional || progress->is_off || progress->was_placed)
			continue;
		scoped_memory char *why = progress->last_tried && !progress->has_matched
						  ? describe_no_match(selection, i)
						  : describe_absence(selection, named_module(point));
		notice(sink, "warning: %s never fired: %s", point->text, why);
	}
}
