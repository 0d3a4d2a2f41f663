#include "control/list.h"

#include <string.h>

#include "base/scoped.h"
#include "control/inject/loaded.h"
#include "control/select/finder.h"
#include "process/access.h"
#include "process/starting.h"
#include "script/compile.h"

struct listing {
	struct selection selection;
	const file_list *loaded; // or NULL
	site_lister *show;
	void *user;
	notice_sink *warn;
	size_t count;
	const struct module_file *file; // of the planner
	struct planner *planner;
};

static void show_site(struct listing *listing, const struct listed_site *site)
{
	listing->count++;
	listing->show(listing->user, site);
}

static void turn_to(struct listing *listing, const struct module_file *file)
{
	if (listing->file == file)
		return;
	if (listing->planner)
		planner_destroy(listing->planner);
	listing->file = file;
	listing->planner = file ? planner_create(file->module) : NULL;
}

// False for a cold part, which is no function of its own.
static bool judge(struct listing *listing, const struct probe_point *point, const struct function *function,
		  struct listed_site *site)
{
	const struct module_file *file = listing->file;
	bool is_instruction = point->kind == POINT_INSTRUCTION;
	site->skipped = function ? module_probe_hazard(file->module, function) : "it is in no known function";
	if (site->skipped || site->is_ifunc)
		return true;
	struct plan_wishes wishes = { .entry = point->kind == POINT_ENTRY,
				      .returns = point->kind == POINT_RETURN,
				      .may_replace_return =
					      may_replace_return(file->module, role_of_program(file->module)),
				      .instructions = &point->site.address,
				      .instruction_count = is_instruction };
	const struct function_plan *plan = planner_plan(listing->planner, function, &wishes);
	site->skipped = is_instruction ? plan_instruction_refusal(plan, point->site.address)
				       : plan_refusal(plan, point->kind, false);
	site->slow = plan->has_trap ? "no jump fits, so each hit takes a signal" : NULL;
	return !plan->is_cold_part;
}

static void list_resolved(struct listing *listing, const struct probe_point *point)
{
	vector_each(file, &listing->selection.catalog.files)
		if ((*file)->module == point->site.module)
			turn_to(listing, *file);
	uint64_t address = point->site.address;
	struct listed_site site = { .point = point->site.text, .variables = point->site.variables };
	const struct function *function = point->site.is_plt
						  ? planner_stub(listing->planner, address)
						  : planner_function_for(listing->planner, address);
	if (judge(listing, point, function, &site))
		show_site(listing, &site);
}

static void list_in_file(struct listing *listing, size_t index, struct module_file *file)
{
	const struct probe_point *point = &listing->selection.script->points.items[index];
	vector_each(match, selection_match(&listing->selection, index, file)) {
		scoped_memory char *text = text_format("process(\"%s\").function(\"%s\")%s",
						       module_path(file->module), match->name, point->suffix);
		struct listed_site site = { .point = text, .is_ifunc = match->is_resolver };
		turn_to(listing, file);
		if (judge(listing, point, match->function, &site))
			show_site(listing, &site);
	}
}

static bool list_named(struct listing *listing, size_t index, struct error *err)
{
	struct selection *selection = &listing->selection;
	const struct probe_point *point = &selection->script->points.items[index];
	if (!point->module && !point->library && !listing->loaded)
		return fail(err,
			    "a bare `process` needs -p PID; or name the file, as in process(\"/bin/ls\")");
	if (point->site.lack)
		notice(listing->warn, "warning: no variables are listed: %s", point->site.lack);
	file_list files = { 0 };
	bool ok = selection_files(selection, point, listing->loaded, !listing->loaded, &files, err);
	vector_each(file, &files)
		list_in_file(listing, index, *file);
	vector_free(&files);
	const struct point_progress *progress = &selection->progress[index];
	if (!ok || progress->has_matched || selection->script->points.count > 1)
		return ok;
	if (!progress->last_tried)
		return fail(err,
			    listing->loaded
				    ? "the process has not loaded %s"
				    : "cannot find %s in PATH or among the system's libraries; give its path",
			    point->library ? point->library : point->module);
	scoped_memory char *why = describe_no_match(selection, index);
	return fail(err, "%s", why);
}

static bool list_points(struct listing *listing, const struct script *script, struct error *err)
{
	selection_init(&listing->selection, script);
	for (size_t i = 0; i < script->points.count; i++) {
		const struct probe_point *point = &script->points.items[i];
		if (point->site.module)
			list_resolved(listing, point);
		else if (!is_code_point(point))
			show_site(listing, &(struct listed_site){ .point = point->text });
		else if (!list_named(listing, i, err))
			return false;
	}
	return listing->count || fail(err, "the probe point matches nothing");
}

static bool survey_process(struct listing *listing, struct loaded_modules *loaded, file_list *files,
			   pid_t pid, struct error *err)
{
	process_await_start(pid);
	if (loaded_survey(loaded, files, &listing->selection.catalog, pid, err))
		return true;
	// An attach's complaint names the cause and the way out. Where it has none, the error stays.
	int memory = process_open_memory(pid, err);
	if (memory >= 0)
		close(memory);
	return false;
}

bool list_sites(const struct list_request *request, site_lister *show, void *user, struct error *err)
{
	struct loaded_modules loaded = { 0 };
	file_list files = { 0 };
	struct listing listing = {
		.loaded = request->pid ? &files : NULL, .show = show, .user = user, .warn = request->warn
	};
	struct finder finder = { &listing.selection, listing.loaded };
	struct script script = { 0 };
	struct script_options options = { .text = request->point,
					  .length = strlen(request->point),
					  .describes_variables = request->with_variables };
	finder_offer(&finder, &options);
	bool ok = !request->pid || survey_process(&listing, &loaded, &files, request->pid, err);
	listing.selection.program = loaded.program;
	ok = ok && script_compile_point(&script, &options, err) && list_points(&listing, &script, err);
	turn_to(&listing, NULL);
	vector_free(&files);
	vector_free(&loaded.all);
	selection_free(&listing.selection);
	script_free(&script);
	return ok;
}
