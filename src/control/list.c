#include "control/list.h"

#include "base/scoped.h"
#include "control/inject/loaded.h"

struct listing {
	struct selection selection;
	site_lister *show;
	void *user;
};

static void list_in_file(struct listing *listing, struct module_file *file)
{
	const struct probe_point *point = listing->selection.script->points.items;
	const function_matches *matches = selection_match(&listing->selection, 0, file);
	if (matches->count == 0)
		return;
	struct planner *planner = planner_create(file->module);
	struct plan_wishes wishes = { .entry = point->kind == POINT_ENTRY,
				      .returns = point->kind == POINT_RETURN,
				      .may_replace_return = may_replace_return(file, role_of_program(file)) };
	vector_each(match, matches) {
		struct listed_site site = { module_path(file->module),
					    match->name,
					    point->suffix,
					    module_probe_hazard(file->module, match->function),
					    NULL,
					    match->is_resolver };
		if (!site.skipped && !site.is_ifunc) {
			const struct function_plan *plan = planner_plan(planner, match->function, &wishes);
			if (plan->is_cold_part)
				continue;
			site.skipped = plan_refusal(plan, point->kind, false);
			site.slow = plan->has_trap ? "no jump fits, so each hit takes a signal" : NULL;
		}
		listing->show(listing->user, &site);
	}
	planner_destroy(planner);
}

static bool list_point(struct listing *listing, const file_list *loaded, struct error *err)
{
	struct selection *selection = &listing->selection;
	const struct probe_point *point = selection->script->points.items;
	if (!point->module && !point->library && !loaded)
		return fail(err,
			    "a bare `process` needs -p PID; or name the file, as in process(\"/bin/ls\")");
	file_list files = { 0 };
	bool ok = selection_files(selection, point, loaded, !loaded, &files, err);
	vector_each(file, &files)
		list_in_file(listing, *file);
	vector_free(&files);
	if (!ok || selection->progress->has_matched)
		return ok;
	if (!selection->progress->last_tried)
		return fail(err,
			    loaded ? "the process has not loaded %s"
				   : "cannot find %s in PATH or among the system's libraries; give its path",
			    point->library ? point->library : point->module);
	scoped_memory char *why = describe_no_match(point, selection->progress->last_tried);
	return fail(err, "%s", why);
}

bool list_sites(const struct script *script, pid_t pid, site_lister *show, void *user, struct error *err)
{
	if (script->points.count != 1 || !is_function_point(script->points.items))
		return fail(err, "only one process(...).function(...) point can be listed");
	struct listing listing = { .show = show, .user = user };
	struct loaded_modules loaded = { 0 };
	file_list files = { 0 };
	selection_init(&listing.selection, script);
	bool ok = !pid || loaded_survey(&loaded, &files, &listing.selection.catalog, pid, err);
	listing.selection.program = loaded.program;
	ok = ok && list_point(&listing, pid ? &files : NULL, err);
	vector_free(&files);
	vector_free(&loaded.all);
	selection_free(&listing.selection);
	return ok;
}
