// Probes become handlers: one for each kind of point in a probe's list that needs different code.
#include "runtime/regex.h"
#include "script/lower/lower.h"
#include "script/lower/lowering.h"
#include "script/target/scope.h"

enum { MOST_SITE_INSTRUCTIONS = 4000000 };

struct handler_plan {
	const char *name;
	uint32_t place;
	enum ir_handler_role role;
	enum effect effects;
	enum point_kind kind;
	uint32_t lock, pouch_bytes;
	int64_t actions;
	const struct scope *scope;
	bool at_return;
	struct probe_point *point; // or NULL
};

static enum standing standing_of(const struct handler_plan *plan)
{
	if (plan->kind == POINT_ENTRY || plan->role == IR_FILLS_POUCH)
		return STANDS_AT_ENTRY;
	return plan->kind == POINT_RETURN ? STANDS_AT_RETURN : STANDS_WITHIN;
}

static struct lowering start_handler(struct program_builder *builder, const struct handler_plan *plan)
{
	struct lowering lowering = lowering_start(builder, add_function(builder, plan->name),
						  plan->role != IR_IN_CONTROLLER, plan->place);
	lowering.point = plan->name;
	lowering.scope = plan->scope;
	lowering.at_return = plan->at_return;
	// Whether the handler counts actions is known only at its end, when this is filled in or left to be
	// tidied away.
	emit_label(&lowering, new_label(&lowering));
	if (plan->effects & (lowering.in_target ? NAMES_POINT : NAMES_POINT | NAMES_SITE))
		emit_store(&lowering, in_scratch(SCRATCH_POINT),
			   operand(&lowering, string_literal(&lowering, plan->name)));
	if (plan->effects & UNWINDS || (plan->point && tests_stack(plan->point)))
		emit_store(&lowering, in_scratch(SCRATCH_STANDING), constant(standing_of(plan)));
	if (plan->effects & MATCHES) {
		struct address match = frame_allocate(
			&lowering, sizeof(struct regex_match) + (uint64_t)string_capacity(&lowering).number);
		emit_store(&lowering, match, constant(0));
		emit_store(&lowering, in_scratch(SCRATCH_MATCH), emit_address(&lowering, match));
	}
	if (plan->effects & TOKENIZES) {
		struct address state = frame_allocate(
			&lowering, tokenize_state_bytes((uint64_t)string_capacity(&lowering).number));
		emit_store(&lowering, state, constant(0));
		emit_store(&lowering, in_space(IR_IN_FRAME, state.offset + 8), constant(0));
		emit_store(&lowering, in_scratch(SCRATCH_TOKENIZER), emit_address(&lowering, state));
	}
	return lowering;
}

static uint32_t finish_handler(struct lowering *lowering, const struct handler_plan *plan)
{
	struct ir_program *program = lowering->builder->program;
	bool may_fail = lowering->label_is_used.items[lowering->on_failure], exits = plan->effects & EXITS;
	if (plan->effects & PRINTS)
		emit_runtime(lowering, RUNTIME_OUTPUT_END);
	if (exits)
		emit_return(lowering, emit_load(lowering, in_scratch(SCRATCH_STOPPED)));
	else
		emit_return(lowering, may_fail ? constant(IR_HANDLER_DONE) : NOTHING);
	emit_label(lowering, lowering->on_failure);
	emit_return(lowering, emit_runtime(lowering, RUNTIME_ABORT));
	if (lowering->counts_actions)
		lowering->builder->hot.items[0] =
			(struct ir_instruction){ .op = IR_STORE,
						 .space = IR_IN_CONTEXT,
						 .offset = in_scratch(SCRATCH_ACTIONS).offset,
						 .b = constant(plan->actions),
						 .label = IR_NO_LABEL };
	lowering_finish(lowering);
	struct ir_handler handler = { .role = plan->role,
				      .function = lowering->index,
				      .lock = plan->lock,
				      .pouch_bytes = plan->pouch_bytes,
				      .may_stop = may_fail || exits };
	if (plan->scope && plan->scope->text)
		return add_shared_handler(lowering->builder, handler);
	vector_push(&program->handlers, handler);
	return (uint32_t)program->handlers.count - 1;
}

// Completes the return probe's plan, and fills in its pouch's slots: the @entry values, then the captures.
static uint32_t lower_entry_handler(struct program_builder *builder, const struct routine *probe,
				    struct handler_plan *at_return, struct pouch_slot *slots)
{
	struct handler_plan plan = *at_return;
	plan.role = IR_FILLS_POUCH;
	plan.effects = probe->at_entry.effects ? probe->at_entry.effects->flags : 0;
	plan.lock = probe->at_entry.lock;
	plan.at_return = false;
	struct lowering lowering = start_handler(builder, &plan);
	vector_each(entry, &probe->unit.entries)
		*slots++ = keep_in_pouch(&lowering, *entry, &plan.pouch_bytes);
	for (size_t i = 0; i < probe->captures.count; i++)
		if (is_read_at_entry(&lowering, probe->captures.items[i]))
			slots[i] = keep_in_pouch(&lowering, probe->captures.items[i], &plan.pouch_bytes);
	if (!plan.pouch_bytes && lowering.index == builder->program->functions.count - 1) {
		drop_last_function(builder->program);
		return NO_HANDLER;
	}
	at_return->role = IR_EMPTIES_POUCH;
	at_return->pouch_bytes = plan.pouch_bytes = plan.pouch_bytes ?: 8;
	return finish_handler(&lowering, &plan);
}

static uint32_t lower_locating_handler(struct program_builder *builder, struct watch *watch,
				       struct handler_plan plan)
{
	plan.effects = 0;
	plan.point = NULL;
	plan.lock = IR_NO_LOCK;
	struct lowering lowering = start_handler(builder, &plan);
	lower_locate(&lowering, watch);
	return finish_handler(&lowering, &plan);
}

static bool has_call(const struct node *node)
{
	return node && (node->kind == NODE_CALL || node->kind == NODE_PRINT || node->list.count ||
			has_call(node->a) || has_call(node->b) || has_call(node->c));
}

static uint32_t lower_handler(struct program_builder *builder, const struct routine *probe,
			      const struct point *listed, const struct handler_plan *plan,
			      const struct pouch_slot *slots)
{
	struct lowering lowering = start_handler(builder, plan);
	struct activation activation = { .routine = probe };
	lowering.pouch = slots;
	lowering.captures = plan->at_return ? slots + probe->unit.entries.count : NULL;
	activate(&lowering, &activation, NULL);
	if (listed->watch && listed->watch->condition)
		lower_verdict(&lowering, listed->watch->condition, activation.on_return);
	if (plan->point)
		lower_stack_tests(&lowering, plan->point, activation.on_return);
	if (listed->condition)
		lower_branch(&lowering, listed->condition, false, activation.on_return);
	// Not so if the condition has effects of its own.
	if (listed->condition && lowering.is_unreachable && !listed->condition->assigns &&
	    !has_call(listed->condition))
		plan->point->constraints.never_holds = true;
	lower_statement(&lowering, probe->body);
	emit_label(&lowering, activation.on_return);
	if (listed->exits)
		emit_runtime(&lowering, RUNTIME_EXIT);
	return finish_handler(&lowering, plan);
}

static void lower_point(struct program_builder *builder, const struct routine *probe,
			const struct point *listed, struct probe_point *point)
{
	const struct limits *limits = &builder->compiler->limits;
	enum side side = side_of(point);
	struct handler_plan plan = { .name = point->text,
				     .place = point->place,
				     .kind = point->kind,
				     .role = IR_IN_CONTROLLER,
				     .effects = probe->unit.effects->flags | (listed->exits ? EXITS : 0),
				     .lock = probe->unit.lock,
				     .actions = limits->timer_actions,
				     .scope = listed->scope,
				     .at_return = side == SIDE_RETURN,
				     .point = point };
	if (side == SIDE_ONCE) {
		plan.lock = IR_NO_LOCK;
		plan.actions = limits->other_actions;
	} else if (side & SIDES_IN_TARGET) {
		plan.role = IR_AT_SITE;
		plan.actions = limits->target_actions;
	}
	size_t slot_count = probe->unit.entries.count + probe->captures.count, steps = builder->steps;
	struct pouch_slot *slots = pool_allocate(builder->compiler, (slot_count + 1) * sizeof(*slots));
	if (slot_count && plan.at_return)
		point->entry_handler = lower_entry_handler(builder, probe, &plan, slots);
	if (listed->watch && !listed->watch->name)
		point->entry_handler = lower_locating_handler(builder, listed->watch, plan);
	point->handler = lower_handler(builder, probe, listed, &plan, slots);
	if (!point->site.module)
		return;
	// Sites have a bound of their own, which leaves out those that share a handler.
	builder->steps = steps;
	if (builder->site_instructions > MOST_SITE_INSTRUCTIONS)
		compile_error(builder->compiler, point->place,
			      "this matches so many different sites that it compiles to more than %d steps; "
			      "name fewer, or use fewer variables",
			      MOST_SITE_INSTRUCTIONS);
}

static bool needs_own_handler(const struct routine *probe, const struct point *listed, enum side side)
{
	enum effect effects =
		probe->unit.effects->flags | (probe->at_entry.effects ? probe->at_entry.effects->flags : 0);
	return probe->uses_site || listed->watch || listed->condition || listed->exits ||
	       effects & (NAMES_POINT | UNWINDS) || (effects & NAMES_SITE && !(side & SIDES_IN_TARGET));
}

static void lower_probe(struct program_builder *builder, const struct routine *probe)
{
	const struct probe_point *first_of_side[SIDES_IN_TARGET + 1] = { 0 };
	vector_each(listed, &probe->points) {
		struct probe_point *point = &builder->compiler->script->points.items[listed->index];
		enum side side = side_of(point) & SIDES_IN_TARGET ? SIDES_IN_TARGET : side_of(point);
		if (needs_own_handler(probe, listed, side) || tests_stack(point)) {
			lower_point(builder, probe, listed, point);
		} else if (!first_of_side[side]) {
			lower_point(builder, probe, listed, point);
			first_of_side[side] = point;
		} else {
			point->handler = first_of_side[side]->handler;
			point->entry_handler = first_of_side[side]->entry_handler;
		}
	}
}

static bool needs_initialising(const struct variable *global)
{
	return global->initial && global->access && !is_fixed(global);
}

static uint32_t lower_initialisation(struct program_builder *builder)
{
	bool any = false;
	vector_each(global, &builder->compiler->globals)
		any |= needs_initialising(*global);
	if (!any)
		return NO_HANDLER;
	struct handler_plan plan = { .name = "initialise", .role = IR_IN_CONTROLLER, .lock = IR_NO_LOCK };
	struct lowering lowering = start_handler(builder, &plan);
	vector_each(global, &builder->compiler->globals)
		if (needs_initialising(*global))
			assign_scalar(&lowering, *global, initial_value(&lowering, *global));
	return finish_handler(&lowering, &plan);
}

void lower_script(struct compiler *compiler, struct routine *report)
{
	struct script *script = compiler->script;
	struct program_builder builder = { .compiler = compiler, .program = &script->program };
	script->program.most_nesting = (uint32_t)compiler->limits.nesting;
	lay_out_globals(&builder);
	vector_each(probe, &compiler->probes)
		lower_probe(&builder, *probe);
	count_triggers(compiler);
	script->initialise = lower_initialisation(&builder);
	if (report) {
		struct handler_plan plan = { .name = "print globals",
					     .role = IR_IN_CONTROLLER,
					     .effects = PRINTS,
					     .lock = IR_NO_LOCK,
					     .actions = INT64_MAX };
		script->print_globals = lower_handler(&builder, report, &(struct point){ 0 }, &plan, NULL);
	}
	while (builder.pending.count)
		lower_function(&builder, builder.pending.items[--builder.pending.count]);
}
