// Builds the trampolines of changed functions, and works out what must go to make way for them.
#include <string.h>

#include "arch/x86_64/decode.h"
#include "client/host/core/host.h"
#include "client/host/recovery.h"
#include "client/host/site_entry.h"
#include "client/patching/patched.h"
#include "protocol/hosted.h"

struct builder {
	struct patched_module *module;
	struct patched_function *patched;
	struct callee hooks[HOOK_COUNT], at_entry, at_instruction, at_backwards_instruction, at_return;
};

static void emit_hit(struct trampolines *out, const struct callee *thunk, const struct site *site)
{
	emit_literal(&out->code, "\xc7\x44\x24"); // movl $number, slot(%rsp)
	emit_u8(&out->code, (uint8_t)SITE_SLOT);
	emit_u32(&out->code, site->number);
	glue_plain_call(out, thunk);
}

static void emit_replacement(const struct builder *builder, struct trampolines *out,
			     const struct patch_point *at)
{
	glue_replace_return(out, at->address, &builder->hooks[HOOK_REPLACE_RETURN],
			    builder->patched->entry->number | 1 << REPLACE_COUNT_SHIFT);
}

static void emit_inner(const struct builder *builder, struct trampolines *out, const struct patch_point *at)
{
	const struct callee *thunk =
		at->may_run_backwards ? &builder->at_backwards_instruction : &builder->at_instruction;
	glue_step_aside(out, at);
	vector_each(site, &builder->patched->inner)
		if ((*site)->address == at->address + out->bias)
			emit_hit(out, thunk, *site);
	glue_step_back(out, at);
}

static void emit_point(void *user, struct trampolines *out, const struct patch_point *at)
{
	const struct builder *builder = user;
	const struct patched_function *patched = builder->patched;
	bool resolves = patched->entry && patched->entry->is_resolver;
	bool wants_returns = patched->entry && (patched->entry_wants & WANTS_RETURNS) && !resolves;
	if (at->place == PLACE_RETURN && wants_returns)
		emit_hit(out, &builder->at_return, patched->entry);
	if (at->place == PLACE_RETURN && resolves)
		glue_call(out, &builder->hooks[HOOK_RESOLVED], patched->entry->number);
	guard_emit(patched->guard, out, at, builder->hooks);
	if (at->place == PLACE_ENTRY && patched->entry && !resolves)
		emit_hit(out, &builder->at_entry, patched->entry);
	if (wants_returns && (at->place == PLACE_ENTRY ? patched->plan->returns == RETURN_BY_ADDRESS
						       : at->place == PLACE_TAIL_JUMP))
		emit_replacement(builder, out, at);
	if (at->place == PLACE_INSTRUCTION)
		emit_inner(builder, out, at);
	glue_syscalls(out, at, patched->syscalls, patched->syscall_count, builder->hooks);
}

static void note_exits(struct patched_function *patched, struct trampolines *out)
{
	vector_each(offset, &out->exits) {
		uint64_t at = out->code.origin + *offset;
		int64_t distance = signed_field(out->code.bytes.items + *offset, sizeof(int32_t));
		vector_push(&patched->exits, (struct exit){ at, at + sizeof(int32_t) + distance });
	}
}

static struct arena build(struct trampolines *out, struct patched_module *module, uint64_t start,
			  bool is_final)
{
	struct builder builder = { .module = module };
	arena_begin(out, start, module->bias);
	glue_hooks(out, host.agent_image, (uint64_t)host.agent_image, builder.hooks);
	builder.at_entry = glue_callee(out, (uint64_t)site_at_entry);
	builder.at_backwards_instruction = glue_callee(out, (uint64_t)site_at_backwards_instruction);
	builder.at_instruction = glue_callee(out, (uint64_t)site_at_instruction);
	builder.at_return = glue_callee(out, (uint64_t)site_at_return);
	emit_align(&out->code, 64);
	vector_each(patched, &module->changed) {
		builder.patched = *patched;
		if (guard_is_keystone((*patched)->guard, (*patched)->plan))
			module->keystone = module->bias + (*patched)->function->address;
		out->exits.count = 0;
		trampolines_add(out, (*patched)->plan, emit_point, &builder);
		if (is_final)
			note_exits(*patched, out);
	}
	return arena_finish(out, module->keystone);
}

static void take_old_edits(struct batch *batch, struct batch *old, uint64_t function)
{
	struct arena replaced = { .start = old->arena.start };
	size_t kept = 0;
	vector_each(edit, &old->arena.edits) {
		if (old->arena.start + edit->function != function)
			old->arena.edits.items[kept++] = *edit;
		else if (old->is_applied)
			vector_push(&replaced.edits, *edit);
	}
	old->arena.edits.count = kept;
	if (replaced.edits.count)
		vector_push(&batch->replaced, replaced);
}

// An old trampoline's way back may now lead into the middle of a jump.
static void redirect_exits(struct batch *batch, const struct patched_function *patched, uint64_t function)
{
	const struct arena *arena = &batch->arena;
	vector_each(exit, &patched->exits) {
		if (exit->distance_at - arena->start < batch->size)
			continue;
		uint32_t landing = exit->target == function
					   ? 0
					   : find_mark(arena->marks.items, (uint32_t)arena->marks.count,
						       (int64_t)(exit->target - arena->start), MARK_LANDING);
		uint64_t target = landing ? arena->start + landing : exit->target;
		vector_push(&batch->exit_changes,
			    (struct exit_change){ exit->distance_at,
						  (int32_t)(target - exit->distance_at - sizeof(int32_t)) });
	}
}

static void add_batch(struct patched_module *module, struct batch batch)
{
	vector_each(item, &module->changed) {
		struct patched_function *patched = *item;
		uint64_t function = module->bias + patched->function->address;
		for (size_t i = 0; patched->is_built && i < module->batches.count; i++)
			take_old_edits(&batch, &module->batches.items[i], function);
		if (patched->is_built)
			redirect_exits(&batch, patched, function);
		patched->is_built = true;
	}
	vector_push(&module->batches, batch);
}

static bool build_and_map(struct patched_module *module, struct error *err)
{
	struct arena_entry entry = { .module_start = module->start,
				     .module_end = module->end,
				     .bias = module->bias,
				     .is_go = module->file && module_facts(module->file)->is_go };
	// Once to learn the size, and once more when the address is known.
	struct trampolines out;
	struct arena arena = build(&out, module, module->start & -PAGE_BYTES, false);
	bool is_empty = arena.edits.count == 0;
	entry.size = ROUND_UP(out.code.bytes.count, PAGE_BYTES);
	arena_free(&arena);
	trampolines_free(&out);
	if (is_empty)
		return true;
	int64_t start = host.agent->map_arena(&entry);
	if (start < 0)
		return fail(err, "there is no free memory near enough to its code");
	entry.start = (uint64_t)start;
	arena = build(&out, module, entry.start, true);
	bool ok = (!out.out_of_reach || fail(err, "there is no free memory near enough to its code")) &&
		  (host_write_code(entry.start, out.code.bytes.items, out.code.bytes.count) ||
		   fail(err, "the process may not write code")) &&
		  (host.agent->adopt_arena(&entry) >= 0 ||
		   fail(err, "new functions have been probed on over %d occasions; probe several at a time",
			ARENA_LIMIT));
	trampolines_free(&out);
	if (ok) {
		add_batch(module, (struct batch){ .arena = arena, .size = entry.size });
		return true;
	}
	arena_free(&arena);
	vector_each(patched, &module->changed)
		while ((*patched)->exits.count &&
		       (*patched)->exits.items[(*patched)->exits.count - 1].distance_at - entry.start <
			       entry.size)
			(*patched)->exits.count--;
	return false;
}

bool batch_build(struct patched_module *patched, struct error *err)
{
	bool ok = !patched->changed.count || build_and_map(patched, err);
	vector_each(function, &patched->changed)
		(*function)->is_changed = false;
	patched->changed.count = 0;
	return ok || fail_within(err, "cannot patch %s", patched->name);
}

void batch_free(struct batch *batch)
{
	arena_free(&batch->arena);
	vector_each(replaced, &batch->replaced)
		arena_free(replaced);
	vector_free(&batch->replaced);
	vector_free(&batch->exit_changes);
}
