#include "control/inject/arena_code.h"

#include "base/sorted.h"
#include "patch/glue.h"

struct builder {
	const struct destination *to;
	const struct subject *subject;
	const struct patched_function *patched;
	struct callee hooks[HOOK_COUNT];
	struct callee *thunks; // by thunk_index(), for those that are used
};

static const struct probe_point *point_of(const struct builder *builder, const struct use *use)
{
	return &builder->to->subjects->selection->script->points.items[use->point];
}

// The C in a Go program has unwind entries.
static bool is_in_go(const struct builder *builder)
{
	return module_facts(builder->subject->file->module)->is_go && !builder->patched->function->has_unwind;
}

static bool is_recording(const struct builder *builder)
{
	return builder->to->memory->trace_shape.buffer_count;
}

static size_t thunk_index(const struct builder *builder, uint32_t handler, bool is_inner)
{
	return (2 * (size_t)handler + is_inner) * CONVENTION_COUNT +
	       (is_in_go(builder) ? CONVENTION_GO : CONVENTION_C);
}

static const struct handler_code *code_of(const struct builder *builder, uint32_t handler)
{
	return &builder->to->memory->code[is_in_go(builder) ? CONVENTION_GO : CONVENTION_C]
			.handlers.items[handler];
}

// A recorded function is known by its entry's site.
static void emit_event(struct builder *builder, struct trampolines *out, enum event_kind kind)
{
	const use_list *entries = &builder->patched->entries;
	bool is_usual = builder->to->memory->clock_is_counter && !is_in_go(builder);
	if (entries->count)
		glue_call(out, &builder->hooks[is_usual ? HOOK_EVENT : HOOK_EVENT_SLOWLY],
			  entries->items[0].site << EVENT_FUNCTION_SHIFT | kind |
				  (is_in_go(builder) ? EVENT_IN_GO : 0));
}

static void emit_handler(struct builder *builder, struct trampolines *out, const struct patch_point *at,
			 uint32_t handler, uint32_t site)
{
	if (is_recording(builder)) {
		emit_event(builder, out, at->place == PLACE_ENTRY ? EVENT_ENTRY : EVENT_EXIT);
		return;
	}
	const struct handler_code *code = code_of(builder, handler);
	bool is_inner = at->place == PLACE_INSTRUCTION;
	if (code->inline_size && at->flags_are_dead) {
		emit_bytes(&out->code, code->inline_bytes, code->inline_size);
		return;
	}
	if (is_inner)
		glue_step_aside(out, at);
	glue_call(out, &builder->thunks[thunk_index(builder, handler, is_inner)], site);
	if (is_inner)
		glue_step_back(out, at);
}

// At either end of a call. A handler that takes a record off the stack must always run.
static void emit_use(struct builder *builder, struct trampolines *out, const struct patch_point *at,
		     const struct use *use)
{
	const struct probe_point *point = point_of(builder, use);
	if (!point->constraints.callers || point->entry_handler != NO_HANDLER) {
		emit_handler(builder, out, at, point->handler, use->site);
		return;
	}
	uint64_t table = builder->to->link->agent + agent_image.refused_callers +
			 __builtin_ctz(point->constraints.callers) * sizeof(struct refused_callers);
	glue_call_unless_refused(out, at->address, table,
				 &builder->thunks[thunk_index(builder, point->handler, false)], use->site);
}

static void emit_before_instruction(struct builder *builder, struct trampolines *out,
				    const struct patch_point *at)
{
	const struct instruction_use *uses = builder->patched->instructions.items;
	size_t count = builder->patched->instructions.count;
	for (size_t i = count_below_key(uses, count, sizeof(*uses), at->address);
	     i < count && uses[i].address == at->address; i++)
		emit_handler(builder, out, at, point_of(builder, &uses[i].use)->handler, uses[i].use.site);
}

static void emit_replacement(struct builder *builder, struct trampolines *out, const struct patch_point *at)
{
	const struct patched_function *patched = builder->patched;
	const use_list *returns = is_recording(builder) ? &patched->entries : &patched->returns;
	if (patched->returns.count && returns->count)
		glue_replace_return(out, at->address, &builder->hooks[HOOK_REPLACE_RETURN],
				    returns->items[0].site | (uint32_t)returns->count << REPLACE_COUNT_SHIFT |
					    (at->place == PLACE_ENTRY ? REPLACE_AT_ENTRY : 0));
}

static void emit_entry(struct builder *builder, struct trampolines *out, const struct patch_point *at)
{
	const struct patched_function *patched = builder->patched;
	guard_emit(patched->guard, out, at, builder->hooks);
	vector_each(use, &patched->entries)
		emit_use(builder, out, at, use);
	if (patched->plan->returns == RETURN_BY_ADDRESS) {
		emit_replacement(builder, out, at);
		return;
	}
	// Backwards, so that each return probe finds its record on top.
	for (size_t i = patched->returns.count; i--;) {
		const struct use *use = &patched->returns.items[i];
		if (point_of(builder, use)->entry_handler != NO_HANDLER)
			emit_handler(builder, out, at, point_of(builder, use)->entry_handler, use->site);
	}
}

static void emit_point(void *user, struct trampolines *out, const struct patch_point *at)
{
	struct builder *builder = user;
	const struct patched_function *patched = builder->patched;
	if (at->place == PLACE_ENTRY)
		emit_entry(builder, out, at);
	if (at->place == PLACE_INSTRUCTION)
		emit_before_instruction(builder, out, at);
	glue_syscalls(out, at, patched->syscalls, patched->syscall_count, builder->hooks);
	if (at->place == PLACE_RETURN)
		vector_each(use, &patched->returns)
			emit_use(builder, out, at, use);
	if (at->place == PLACE_RETURN && patched->resolves.count)
		glue_call(out, &builder->hooks[HOOK_RESOLVED], patched->index);
	if (at->place != PLACE_ENTRY)
		guard_emit(patched->guard, out, at, builder->hooks);
	if (at->place == PLACE_TAIL_JUMP)
		emit_replacement(builder, out, at);
}

static void need_thunk(struct builder *builder, struct trampolines *out, uint32_t handler, bool is_inner)
{
	if (handler == NO_HANDLER || is_recording(builder))
		return;
	struct callee *thunk = &builder->thunks[thunk_index(builder, handler, is_inner)];
	const struct handler_code *code = code_of(builder, handler);
	uint64_t base = builder->to->script +
			builder->to->memory->code_offsets[is_in_go(builder) ? CONVENTION_GO : CONVENTION_C];
	if (!thunk->slot)
		*thunk = glue_callee(out, base + (is_inner ? code->inner_thunk : code->thunk));
}

static void need_thunks(struct builder *builder, struct trampolines *out)
{
	vector_each(use, &builder->patched->entries)
		need_thunk(builder, out, point_of(builder, use)->handler, false);
	vector_each(use, &builder->patched->returns) {
		need_thunk(builder, out, point_of(builder, use)->handler, false);
		need_thunk(builder, out, point_of(builder, use)->entry_handler, false);
	}
	vector_each(at, &builder->patched->instructions)
		need_thunk(builder, out, point_of(builder, &at->use)->handler, true);
}

struct arena arena_code_build(struct trampolines *out, const struct destination *to,
			      const struct subject *subject, const function_list *functions, uint64_t start,
			      uint64_t bias)
{
	struct builder builder = { .to = to, .subject = subject };
	arena_begin(out, start, bias);
	glue_hooks(out, &agent_image, to->link->agent, builder.hooks);
	builder.thunks = allocate(to->memory->code[CONVENTION_C].handlers.count * 2 * CONVENTION_COUNT,
				  sizeof(struct callee));
	vector_each(patched, functions) {
		builder.patched = *patched;
		need_thunks(&builder, out);
	}
	emit_align(&out->code, 64);
	uint64_t keystone = 0;
	vector_each(patched, functions) {
		builder.patched = *patched;
		if (guard_is_keystone((*patched)->guard, (*patched)->plan))
			keystone = bias + (*patched)->function->address;
		trampolines_add(out, (*patched)->plan, emit_point, &builder);
	}
	free(builder.thunks);
	return arena_finish(out, keystone);
}
