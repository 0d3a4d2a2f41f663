// The patch engine: the program runs its own code, but for jumps at the sites and at the system calls that
// the agent must see. A site stays patched once it has been, so that most changes need no thread to stop.
#include "client/patching/engine.h"

#include <stdio.h>

#include "client/host/core/context.h"
#include "client/host/core/host.h"
#include "client/patching/patched.h"
#include "protocol/hosted.h"

static patched_modules all;
static uint64_t stop_count;

static bool start(struct error *err)
{
	(void)err;
	return true;
}

static void module_loaded(struct loaded_module *module)
{
	if (!module->patched && module->file)
		module->patched = *vector_push(&all, patched_module_create(module));
}

static void forget_within(uint64_t start, uint64_t end)
{
	size_t kept = 0;
	vector_each(patched, &all) {
		if ((*patched)->start >= start && (*patched)->end <= end)
			patched_module_destroy(*patched);
		else
			all.items[kept++] = *patched;
	}
	all.count = kept;
}

static void module_unloading(struct loaded_module *module)
{
	forget_within(module->start, module->end);
	module->patched = NULL;
}

static void stop(void)
{
	for (size_t i = 0; i < modules_count(); i++)
		modules_at(i)->patched = NULL;
	forget_within(0, UINT64_MAX);
}

static bool is_in_place(const struct patched_module *loose)
{
	const struct batch *batch = loose->batches.count ? loose->batches.items : NULL;
	if (!batch || !batch->is_applied)
		return batch || loose->changed.count;
	const struct code_edit *edit = batch->arena.edits.items;
	return edits_explain(&(struct patched_module){ 0 }, loose->start, edit->patched, edit->size);
}

// Generated code may have been written over since it was patched.
static const char *arm_loose(struct site *site)
{
	const char *obstacle;
	vector_each(patched, &all)
		if ((*patched)->loose && (*patched)->start == site->address &&
		    !(site->wants & WANTS_RETURNS) && is_in_place(*patched))
			return NULL;
	struct patched_module *loose = patched_module_create_loose(site, &obstacle);
	if (loose)
		vector_push(&all, loose);
	return obstacle;
}

static const char *arm(struct site *site)
{
	if (!site->module || !site->module->file)
		return arm_loose(site);
	module_loaded(site->module);
	const struct function *function = patched_module_function_for(site->module->patched, site);
	return function ? patched_module_arm(site->module->patched, function, site) : arm_loose(site);
}

static bool has_edits_to_make(const struct patched_module *patched)
{
	return patched->batches.count && !patched->batches.items[patched->batches.count - 1].is_applied;
}

static bool replaces_a_trap(const struct patched_module *patched)
{
	vector_each(batch, &patched->batches)
		for (size_t i = 0; !batch->is_applied && i < batch->replaced.count; i++)
			vector_each(edit, &batch->replaced.items[i].edits)
				if (edit->kind == EDIT_TRAP)
					return true;
	return false;
}

struct attempt {
	struct error *err;
	bool ok;
};

static void make_edits(struct stopped_process *others, void *user)
{
	struct attempt *attempt = user;
	vector_each(patched, &all) {
		if (has_edits_to_make(*patched))
			attempt->ok &= edits_make(*patched, others, attempt->err);
		(*patched)->is_fresh = false;
	}
}

static void take_in(struct stopped_process *others)
{
	struct error ignored;
	make_edits(others, &(struct attempt){ &ignored, true });
}

static bool make_edits_unstopped(struct error *err)
{
	static bool has_told;
	struct error cause = *err;
	vector_each(patched, &all)
		if (has_edits_to_make(*patched) && !edits_make_as_traps(*patched, &cause))
			return false;
	if (!has_told)
		host_tell(SEVERITY_WARNING, "new sites take microseconds a hit: %s", err->message);
	has_told = true;
	return true;
}

static bool commit(struct error *err)
{
	struct attempt attempt = { err, true };
	bool must_stop = false, must_settle = false, is_running = host.stage == HOST_RUNNING;
	vector_each(item, &all) {
		struct patched_module *patched = *item;
		attempt.ok &= batch_build(patched, err);
		if (is_running && patched->is_fresh && has_edits_to_make(patched))
			attempt.ok &= edits_make(patched, NULL, err);
		patched->is_fresh &= !is_running;
		must_stop |= is_running && has_edits_to_make(patched);
		must_settle |= must_stop && replaces_a_trap(patched);
	}
	if (!must_stop)
		return attempt.ok;
	stop_count++;
	if (!world_begin(err))
		return make_edits_unstopped(err) && attempt.ok;
	// A thread that has just hit a trap has yet to look it up.
	if (must_settle)
		world_settle();
	world_do(make_edits, &attempt);
	world_end();
	return attempt.ok;
}

static bool is_busy(const struct tracee *tracee)
{
	vector_each(patched, &all)
		if (edits_hold_thread(*patched, tracee))
			return true;
	return false;
}

static bool let_out(struct stopped_process *others)
{
	vector_each(patched, &all)
		edits_take_out(*patched, others);
	return true;
}

static __attribute__((noreturn)) void enter(const dr_mcontext_t *context)
{
	struct registers registers;
	context_to_registers(context, &registers);
	host.agent->resume(&registers, context->xflags, (uint64_t)context->pc);
}

static void count_site(struct site *site, void *user)
{
	*(size_t *)user += site->wants != 0;
}

static char *statistics(void)
{
	size_t sites = 0;
	sites_visit(count_site, &sites);
	return text_format("engine: patch\nblocks: 0\nsites: %zu\nstops: %lu\n", sites, stop_count);
}

const struct engine patch_engine = {
	.name = "patch",
	.start = start,
	.take_in = take_in,
	.let_out = let_out,
	.is_busy = is_busy,
	.stop = stop,
	.enter = enter,
	.module_loaded = module_loaded,
	.module_unloading = module_unloading,
	.arm = arm,
	.commit = commit,
	.statistics = statistics,
};
