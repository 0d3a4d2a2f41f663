#include "control/select/subject.h"

#include <string.h>

#include "base/scoped.h"
#include "base/table.h"
#include "protocol/controller.h"

enum { MOST_SKIPS_NAMED = 5 };

static const struct probe_point *point_of(const struct subjects *subjects, const struct use *use)
{
	return &subjects->selection->script->points.items[use->point];
}

static struct patched_function *patched_for(struct subject *subject, const struct function *function)
{
	struct patched_function key = { .function = function, .index = (uint32_t)subject->functions.count };
	void **slot = htab_find_slot(subject->by_function, &key, INSERT);
	if (!*slot) {
		struct patched_function *patched = allocate(1, sizeof(key));
		*patched = key;
		*slot = *vector_push(&subject->functions, patched);
	}
	return *slot;
}

const char *plan_refusal(const struct function_plan *plan, enum point_kind kind, bool needs_entry)
{
	if (kind == POINT_RETURN && plan->returns == RETURN_UNPROBED)
		return plan->return_refusal ? plan->return_refusal : "its returns were not planned";
	if ((kind == POINT_ENTRY || needs_entry) && !plan->has_entry)
		return plan->entry_refusal ? plan->entry_refusal : "its entry was not planned";
	return NULL;
}

static void note_skip(const struct subjects *subjects, struct subject *subject, const struct use *use,
		      const char *reason)
{
	const struct point_site *site = &point_of(subjects, use)->site;
	subjects->sites->left_out += reason == sites_refusal(subjects->sites);
	subject->has_skipped_site |= site->module != NULL;
	if (subject->skipped++ >= MOST_SKIPS_NAMED)
		return;
	if (site->module)
		notice(subjects->sink, "warning: skipped %s: %s", site->text, reason);
	else
		notice(subjects->sink, "warning: skipped process(\"%s\").function(\"%s\")%s: %s",
		       module_path(subject->file->module), use->name, point_of(subjects, use)->suffix,
		       reason);
}

static bool are_alike(const struct probe_point *a, const struct probe_point *b)
{
	return a->probe == b->probe && a->kind == b->kind &&
	       a->constraints.callers == b->constraints.callers &&
	       a->constraints.enclosers == b->constraints.enclosers &&
	       (a->place == b->place || (!a->constraints.has_condition && !b->constraints.has_condition));
}

// Alike points of one list that meet in a function fire there once. Returns whether the use is new.
static bool add_use(const struct subjects *subjects, use_list *uses, struct use use)
{
	const struct probe_point *point = point_of(subjects, &use);
	size_t at = 0;
	vector_each(other, uses) {
		if (are_alike(point_of(subjects, other), point)) {
			// An IFUNC's name says more than an offset does.
			if (strstr(other->name, "+0x") && other->site < subjects->sites->count) {
				other->name = use.name;
				sites_rename(subjects->sites, other->site, use.name);
			}
			return false;
		}
		at += other->point < use.point;
	}
	use.site = UINT32_MAX;
	vector_insert(uses, at, use);
	return true;
}

static bool add_probe(const struct subjects *subjects, struct patched_function *patched, struct use use)
{
	return add_use(subjects,
		       point_of(subjects, &use)->kind == POINT_ENTRY ? &patched->entries : &patched->returns,
		       use);
}

static bool keeps_pouch(const struct subjects *subjects, const struct use *use)
{
	return point_of(subjects, use)->entry_handler != NO_HANDLER;
}

static void plan(const struct subjects *subjects, struct subject *subject, struct patched_function *patched)
{
	struct plan_wishes wishes = {
		.entry = patched->entries.count,
		.returns = patched->returns.count || patched->resolves.count,
		.may_replace_return = subject->may_replace_return && !patched->resolves.count,
		.syscalls = patched->syscalls,
		.syscall_count = patched->syscall_count,
	};
	guard_wish(patched->guard, &wishes);
	vector_each(use, &patched->returns)
		wishes.entry |= keeps_pouch(subjects, use);
	address_list addresses = { 0 };
	vector_each(at, &patched->instructions)
		if (!addresses.count || addresses.items[addresses.count - 1] != at->address)
			vector_push(&addresses, at->address);
	wishes.instructions = addresses.items;
	wishes.instruction_count = addresses.count;
	patched->plan = planner_plan(subject->planner, patched->function, &wishes);
	vector_free(&addresses);
	patched->guard = guard_as_planned(patched->guard, patched->plan);
	if (patched->plan->syscall_refusal)
		notice(subjects->sink, "warning: a system call at %s+%#lx cannot be followed: %s",
		       module_path(subject->file->module), patched->syscalls->address,
		       patched->plan->syscall_refusal);
	if (patched->resolves.count && patched->plan->returns != RETURN_AT_EXITS)
		vector_each(use, &patched->resolves)
			note_skip(subjects, subject, use, "it is an IFUNC whose resolver cannot be watched");
}

static struct shared_site describe_site(const struct subjects *subjects, struct subject *subject,
					const struct use *use)
{
	const struct probe_point *point = point_of(subjects, use);
	struct shared_site site = { .module = subject->module_text, .hook = use->point };
	if (point->site.module) {
		site.point_prefix = sites_add_text(subjects->sites, point->site.text);
		site.point_suffix = SITE_PREFIX_IS_ALL;
		return site;
	}
	if (!subject->suffix_texts[use->point]) {
		scoped_memory char *suffix = text_format("\")%s", point->suffix);
		subject->suffix_texts[use->point] = sites_add_text(subjects->sites, suffix);
	}
	site.point_prefix = subject->prefix_text;
	site.point_suffix = subject->suffix_texts[use->point];
	return site;
}

static void number_sites(const struct subjects *subjects, struct subject *subject,
			 struct patched_function *patched, use_list *uses)
{
	size_t kept = 0;
	vector_each(use, uses) {
		const struct probe_point *point = point_of(subjects, use);
		const char *refusal = plan_refusal(patched->plan, point->kind, keeps_pouch(subjects, use));
		if (!refusal && kept == REPLACE_MOST_SITES)
			refusal = "a function's entry or return can have at most 4095 probes; merge their "
				  "handlers";
		refusal = refusal ? refusal : sites_refusal(subjects->sites);
		if (refusal && !patched->plan->is_cold_part)
			note_skip(subjects, subject, use, refusal);
		if (refusal)
			continue;
		struct shared_site site = describe_site(subjects, subject, use);
		struct site_origin origin = { use->name, module_path(subject->file->module),
					      patched->function->address,
					      patched->returns.count &&
						      patched->plan->returns != RETURN_UNPROBED };
		use->site = sites_add(subjects->sites, site, origin);
		uses->items[kept++] = *use;
	}
	uses->count = kept;
}

static int compare_instruction_uses(const void *left, const void *right)
{
	const struct instruction_use *a = left, *b = right;
	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (a->use.point > b->use.point) - (a->use.point < b->use.point);
}

// Points of one list that stand for the same thing fire once.
static bool is_repeat(const struct subjects *subjects, const struct instruction_use *first,
		      const struct instruction_use *at)
{
	const struct probe_point *point = point_of(subjects, &at->use);
	while (at-- > first && at->address == point->site.address &&
	       point_of(subjects, &at->use)->probe == point->probe)
		if (are_alike(point_of(subjects, &at->use), point) &&
		    strcmp(point_of(subjects, &at->use)->site.text, point->site.text) == 0)
			return true;
	return false;
}

static void number_instructions(const struct subjects *subjects, struct subject *subject,
				struct patched_function *patched)
{
	struct instruction_use *first = patched->instructions.items;
	size_t kept = 0;
	vector_each(at, &patched->instructions) {
		first[kept] = *at;
		struct use *use = &first[kept].use;
		if (is_repeat(subjects, first, &first[kept]))
			continue;
		const char *refusal = sites_refusal(subjects->sites);
		refusal = refusal ? refusal : plan_instruction_refusal(patched->plan, at->address);
		if (refusal) {
			note_skip(subjects, subject, use, refusal);
			continue;
		}
		struct site_origin origin = { use->name, module_path(subject->file->module), at->address,
					      false };
		use->site = sites_add(subjects->sites, describe_site(subjects, subject, use), origin);
		kept++;
	}
	patched->instructions.count = kept;
}

static void add_instruction(const struct subjects *subjects, struct subject *subject, struct use use,
			    uint64_t address)
{
	// A cold part with a system call has a plan of its own, which has the first claim to its code.
	struct patched_function key = { .function = module_function_at(subject->file->module, address) };
	const struct patched_function *holder = htab_find(subject->by_function, &key);
	const struct function *function = holder && holder->syscall_count
						  ? key.function
						  : planner_function_for(subject->planner, address);
	if (function)
		vector_push(&patched_for(subject, function)->instructions,
			    (struct instruction_use){ address, use });
	else
		note_skip(subjects, subject, &use, "it lies in no known function");
}

static void add_resolved(const struct subjects *subjects, struct subject *subject, uint32_t index)
{
	const struct probe_point *point = &subjects->selection->script->points.items[index];
	const struct point_site *site = &point->site;
	struct use use = { .point = index, .name = site->name };
	subjects->selection->progress[index].was_placed = true;
	if (point->kind == POINT_INSTRUCTION) {
		add_instruction(subjects, subject, use, site->address);
		return;
	}
	const struct function *function = site->is_plt ? planner_stub(subject->planner, site->address)
						       : module_function_at(site->module, site->address);
	if (function && function->address == site->address)
		add_probe(subjects, patched_for(subject, function), use);
	else
		note_skip(subjects, subject, &use,
			  site->is_plt ? "it is no PLT stub of a known form"
				       : "no known function starts there");
}

static int compare_matches(const void *left, const void *right)
{
	const struct function *a = ((const struct function_match *)left)->function,
			      *b = ((const struct function_match *)right)->function;
	return (a > b) - (a < b);
}

static bool is_excluded(const function_matches *excluded, const struct function *function)
{
	return excluded->count && bsearch(&(struct function_match){ .function = function }, excluded->items,
					  excluded->count, sizeof(*excluded->items), compare_matches);
}

static void add_probes(const struct subjects *subjects, struct subject *subject)
{
	struct selection *selection = subjects->selection;
	function_matches excluded = { 0 };
	vector_each(glob, &selection->excluded.functions)
		module_match(subject->file->module, *glob, &excluded);
	vector_sort(&excluded, compare_matches);
	for (uint32_t i = 0; i < selection->script->points.count; i++) {
		if (!subject->applies[i] || selection->progress[i].is_off)
			continue;
		if (selection->script->points.items[i].site.module) {
			add_resolved(subjects, subject, i);
			continue;
		}
		vector_each(match, selection_match(selection, i, subject->file)) {
			struct use use = { .point = i, .name = match->name };
			const char *hazard = module_probe_hazard(subject->file->module, match->function);
			selection->progress[i].was_placed = true;
			if (is_excluded(&excluded, match->function))
				continue;
			if (hazard)
				note_skip(subjects, subject, &use, hazard);
			else if (match->is_resolver)
				add_use(subjects, &patched_for(subject, match->function)->resolves, use);
			else
				add_probe(subjects, patched_for(subject, match->function), use);
		}
	}
	vector_free(&excluded);
}

static void find_syscalls(const struct script *script, struct subject *subject)
{
	bool is_loader = subject->role != ROLE_LIBRARY, wants_exit = false, wants_close = false;
	vector_each(point, &script->points) {
		wants_exit |= point->kind == POINT_PROCESS_END || point->kind == POINT_THREAD_END;
		wants_close |= is_loader && (point->site.semaphore || point->kind == POINT_WATCH);
	}
	if (!is_loader && !wants_exit &&
	    head_start_take(subject->file->head_start, &subject->planner, &subject->syscalls))
		return;
	subject->planner = planner_create(subject->file->module);
	plumbing_find_syscalls(subject->planner, subject->role,
			       (wants_exit ? PLUMB_EXIT : 0) | (wants_close ? PLUMB_CLOSE : 0),
			       &subject->syscalls);
}

static void add_syscalls(const struct subjects *subjects, struct subject *subject)
{
	find_syscalls(subjects->selection->script, subject);
	plumbing_spare_syscalls(&subject->syscalls);
	vector_each(site, &subject->syscalls) {
		struct patched_function *patched = patched_for(subject, site->function);
		if (patched->syscall_count++ == 0)
			patched->syscalls = site;
	}
}

static void add_guard(void *subject, const struct function *function, enum guard guard)
{
	patched_for(subject, function)->guard = guard;
}

static void fill(const struct subjects *subjects, struct subject *subject)
{
	struct module *module = subject->file->module;
	scoped_memory char *prefix = text_format("process(\"%s\").function(\"", module_path(module));
	size_t names_lost = subjects->sites->names_lost;
	head_start_await(subject->file->head_start);
	subject->by_function = table_by_word(NULL);
	subject->may_replace_return = may_replace_return(module, subject->role);
	subject->prefix_text = sites_add_text(subjects->sites, prefix);
	subject->module_text = sites_add_text(subjects->sites, module_path(module));
	subject->suffix_texts = allocate(subjects->selection->script->points.count, sizeof(uint32_t));
	// The system calls come first, so that they have the first choice of padding.
	add_syscalls(subjects, subject);
	plumbing_find_guards(module, subject->role,
			     script_has_points(subjects->selection->script, POINT_RETURN), add_guard,
			     subject);
	add_probes(subjects, subject);
	subjects->selection->matched_callers |=
		find_callers(subjects->selection->script, module, &subject->callers);
	vector_each(patched, &subject->functions) {
		vector_sort(&(*patched)->instructions, compare_instruction_uses);
		plan(subjects, subject, *patched);
		number_instructions(subjects, subject, *patched);
		number_sites(subjects, subject, *patched, &(*patched)->entries);
		number_sites(subjects, subject, *patched, &(*patched)->returns);
	}
	if (subjects->sites->names_lost > names_lost)
		notice(subjects->sink,
		       "warning: pp() and ppfunc() give \"?\" for %zu names in %s, as a run keeps at most %d "
		       "MB of them; probe fewer functions",
		       subjects->sites->names_lost - names_lost, module_path(module), SITE_TEXT_BYTES >> 20);
	if (subject->skipped > MOST_SKIPS_NAMED)
		notice(subjects->sink, "warning: skipped %zu more in %s%s",
		       subject->skipped - MOST_SKIPS_NAMED, module_path(module),
		       subject->has_skipped_site || sites_refusal(subjects->sites)
			       ? ""
			       : "; `stylet list` names them all");
}

struct subject *subject_for(struct subjects *subjects, struct module_file *file, enum module_role role,
			    const struct module_file *program)
{
	size_t count = subjects->selection->script->points.count;
	bool *applies = allocate(count, sizeof(bool));
	selection_apply_all(subjects->selection, file, program, applies);
	vector_each(known, &subjects->all) {
		if ((*known)->file == file && (*known)->role == role &&
		    memcmp((*known)->applies, applies, count) == 0) {
			free(applies);
			return *known;
		}
	}
	struct subject *subject = allocate(1, sizeof(*subject));
	*subject = (struct subject){
		.file = file, .role = role, .applies = applies, .number = (uint32_t)subjects->all.count
	};
	vector_push(&subjects->all, subject);
	fill(subjects, subject);
	return subject;
}

static void emit_nothing(void *user, struct trampolines *out, const struct patch_point *point)
{
	(void)user, (void)out, (void)point;
}

static void remember_edits(struct patched_function *patched)
{
	struct trampolines out = { .code.origin = patched->function->address };
	trampolines_add(&out, patched->plan, emit_nothing, NULL);
	vector_each(edit, &out.edits) {
		struct stale_edit stale = { .address = out.code.origin + (uint64_t)edit->at,
					    .size = edit->size };
		memcpy(stale.original, edit->original, sizeof(stale.original));
		vector_push(&patched->stale, stale);
	}
	trampolines_free(&out);
}

struct patched_function *subject_add_choice(struct subjects *subjects, struct subject *subject,
					    uint64_t address, const struct patched_function *resolver,
					    bool may_replan)
{
	const struct function *function = module_function_at(subject->file->module, address);
	if (!function || function->address != address || !function->is_entry) {
		vector_each(use, &resolver->resolves)
			note_skip(subjects, subject, use,
				  "its resolver chose code that is no known function");
		return NULL;
	}
	struct patched_function *patched = patched_for(subject, function);
	bool is_changed = false, is_covered = patched->plan != NULL;
	vector_each(use, &resolver->resolves) {
		is_changed |= add_probe(subjects, patched, *use);
		is_covered = is_covered && !plan_refusal(patched->plan, point_of(subjects, use)->kind,
							 keeps_pouch(subjects, use));
	}
	if (!is_changed)
		return patched;
	bool replans = patched->plan && !is_covered && may_replan;
	if (replans)
		remember_edits(patched);
	if (replans || !patched->plan)
		plan(subjects, subject, patched);
	number_sites(subjects, subject, patched, &patched->entries);
	number_sites(subjects, subject, patched, &patched->returns);
	patched->version = ++subject->version;
	return patched;
}

bool subjects_life_site(struct subjects *subjects, uint32_t point, uint32_t *site_ret)
{
	const struct script *script = subjects->selection->script;
	if (!subjects->life_sites)
		subjects->life_sites = allocate(script->points.count, sizeof(uint32_t));
	if (!subjects->life_sites[point] && !sites_refusal(subjects->sites)) {
		struct shared_site site = { .point_prefix = sites_add_text(subjects->sites,
									   script->points.items[point].text),
					    .point_suffix = SITE_PREFIX_IS_ALL,
					    .module = sites_add_text(subjects->sites, "") };
		subjects->life_sites[point] =
			1 + sites_add(subjects->sites, site, (struct site_origin){ "", "", 0, false });
	}
	*site_ret = subjects->life_sites[point] - 1;
	return subjects->life_sites[point];
}

void subjects_free(struct subjects *subjects)
{
	vector_each(item, &subjects->all) {
		struct subject *subject = *item;
		vector_each(patched, &subject->functions) {
			vector_free(&(*patched)->entries);
			vector_free(&(*patched)->returns);
			vector_free(&(*patched)->resolves);
			vector_free(&(*patched)->instructions);
			vector_free(&(*patched)->stale);
			free(*patched);
		}
		vector_free(&subject->functions);
		vector_free(&subject->syscalls);
		vector_free(&subject->callers.functions);
		vector_free(&subject->callers.inlined);
		htab_delete(subject->by_function);
		planner_destroy(subject->planner);
		free(subject->suffix_texts);
		free(subject->applies);
		free(subject);
	}
	vector_free(&subjects->all);
	free(subjects->life_sites);
}
