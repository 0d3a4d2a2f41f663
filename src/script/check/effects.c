// Follows the calls between functions: upwards for what code does, and downwards for where it runs.
#include <sys/param.h>

#include "script/check/check.h"

enum {
	LARGEST_INLINED = 100, // in nodes
	LIBRARY_CALL_SIZE = 8, // the library is always inlined, so its size need not hold others back
};

struct analysis {
	struct compiler *compiler;
	VECTOR(struct routine *) stack;
	uint32_t visits;
};

static size_t set_words(const struct compiler *compiler)
{
	return compiler->globals.count / 64 + 1;
}

static struct effects *effects_new(struct compiler *compiler)
{
	size_t bytes = set_words(compiler) * sizeof(uint64_t);
	return pool_new(compiler, struct effects, .touched = pool_allocate(compiler, bytes),
			.written = pool_allocate(compiler, bytes));
}

static void add_call(struct compiler *compiler, struct effects *effects, const struct node *call)
{
	const struct effects *callee = call->function ? call->function->unit.effects : NULL;
	enum effect flags = callee ? callee->flags : call->builtin->effects;
	bool in_script = callee && call->function->origin == FROM_SCRIPT;
	for (size_t need = 0; need < NEED_KINDS; need++)
		if (flags >> need & 1 && !effects->witnesses[need])
			effects->witnesses[need] = in_script ? callee->witnesses[need] : call;
	effects->flags |= flags;
	for (size_t i = 0; callee && i < set_words(compiler); i++) {
		effects->touched[i] |= callee->touched[i];
		effects->written[i] |= callee->written[i];
	}
}

void summarise_unit(struct compiler *compiler, struct unit *unit)
{
	struct effects *effects = unit->effects = unit->effects ?: effects_new(compiler);
	if (unit->prints)
		effects->flags |= PRINTS;
	vector_each(use, &unit->uses) {
		uint32_t index = use->global->index;
		effects->touched[index / 64] |= UINT64_C(1) << index % 64;
		if (use->access != ACCESS_READ)
			effects->written[index / 64] |= UINT64_C(1) << index % 64;
	}
	vector_each(call, &unit->calls) {
		const struct routine *callee = call->node->function;
		add_call(compiler, effects, call->node);
		if (callee && callee->is_inlined)
			unit->size += callee->origin == FROM_LIBRARY
					      ? MIN(callee->unit.size, LIBRARY_CALL_SIZE)
					      : callee->unit.size;
	}
}

// Tarjan's search for functions that call each other. One that has effects has left the stack.
static void visit(struct analysis *analysis, struct routine *function)
{
	size_t first = analysis->stack.count;
	bool is_recursive = false;
	function->visit = function->lowest_visit = ++analysis->visits;
	pool_push(analysis->compiler, &analysis->stack, function);
	vector_each(call, &function->unit.calls) {
		struct routine *callee = call->node->function;
		if (callee && !callee->visit)
			visit(analysis, callee);
		if (callee && !callee->unit.effects) {
			function->lowest_visit = MIN(function->lowest_visit, callee->lowest_visit);
			is_recursive = true;
		}
	}
	if (function->lowest_visit != function->visit)
		return;
	struct effects *effects = effects_new(analysis->compiler);
	for (size_t i = first; i < analysis->stack.count; i++)
		analysis->stack.items[i]->unit.effects = effects;
	for (size_t i = first; i < analysis->stack.count; i++)
		summarise_unit(analysis->compiler, &analysis->stack.items[i]->unit);
	analysis->stack.count = first;
	function->is_inlined =
		!is_recursive && (function->origin == FROM_LIBRARY || function->unit.size <= LARGEST_INLINED);
}

static void refuse_changes_while_walking(struct compiler *compiler, const struct unit *unit)
{
	vector_each(call, &unit->calls) {
		const struct routine *callee = call->node->function;
		for (const struct node *loop = call->within; callee && loop; loop = loop->walk->outer)
			if (set_has(callee->unit.effects->written, loop->a->variable->index))
				compile_error(
					compiler, call->node->place,
					"%s() changes '%s', so it cannot be called inside a foreach over it",
					callee->name->text, loop->a->name->text);
	}
}

static void spread_sides(struct unit *unit, enum side sides)
{
	if (!(sides & ~unit->sides))
		return;
	unit->sides |= sides;
	vector_each(use, &unit->uses) {
		use->global->access |= use->access;
		if (sides & SIDES_IN_TARGET)
			use->global->target_access |= use->access;
		if (sides & SIDE_TIMER)
			use->global->timer_access |= use->access;
	}
	vector_each(call, &unit->calls)
		if (call->node->function)
			spread_sides(&call->node->function->unit, sides);
}

static const struct node *witness(const struct unit *unit, enum effect need)
{
	return unit->effects->witnesses[__builtin_ctz(need)];
}

static void refuse_misplaced(struct compiler *compiler, const struct unit *unit, enum side side,
			     const char *where)
{
	const struct node *call =
		witness(unit, NEEDS_TARGET) ?: witness(unit, NEEDS_ENTRY) ?: witness(unit, NEEDS_RETURN);
	if (call && !(side & SIDES_IN_TARGET))
		compile_error(compiler, call->place,
			      "%s() has no meaning in %s, which runs outside the probed program; use it in a "
			      "process.function probe and keep the value in a global",
			      call->name->text, where);
	call = witness(unit, NEEDS_ENTRY) ?: witness(unit, NEEDS_RETURN);
	if (call && side == SIDE_ELSEWHERE)
		compile_error(compiler, call->place,
			      "%s() has no meaning in %s, which is at neither end of a call; use a $variable",
			      call->name->text, where);
	call = witness(unit, NEEDS_ENTRY);
	if (call && side == SIDE_RETURN) {
		const struct node *number = call->list.count ? call->list.items[0] : NULL;
		compile_error(compiler, call->place,
			      "%s() has no meaning in a return probe, where the arguments are gone; use "
			      "@entry(%s(%lld))",
			      call->name->text, call->name->text,
			      number && number->kind == NODE_NUMBER ? (long long)number->number : 1);
	}
	call = witness(unit, NEEDS_RETURN);
	if (call && side == SIDE_ENTRY)
		compile_error(compiler, call->place,
			      "%s() has no meaning at a function's entry; use it in a .return probe",
			      call->name->text);
}

static void analyse_probe(struct compiler *compiler, struct routine *probe)
{
	struct node **entries = probe->unit.entries.items;
	summarise_unit(compiler, &probe->unit);
	refuse_changes_while_walking(compiler, &probe->unit);
	if (entries) {
		summarise_unit(compiler, &probe->at_entry);
		refuse_misplaced(compiler, &probe->at_entry, SIDE_ENTRY, "@entry");
		spread_sides(&probe->at_entry, probe->points.count ? SIDE_ENTRY : SIDE_NEVER);
	}
	spread_sides(&probe->unit, SIDE_NEVER);
	vector_each(listed, &probe->points) {
		const struct probe_point *point = &compiler->script->points.items[listed->index];
		const char *where = pool_format(compiler, "probe %.200s", point->text);
		if (entries && point->kind != POINT_RETURN)
			compile_error(compiler, entries[0]->place,
				      "@entry has no meaning in %s; use it in a .return probe", where);
		refuse_misplaced(compiler, &probe->unit, side_of(point), where);
		spread_sides(&probe->unit, side_of(point));
	}
}

void analyse_effects(struct compiler *compiler)
{
	struct analysis analysis = { .compiler = compiler };
	vector_each(function, &compiler->functions)
		if (!(*function)->visit && ((*function)->origin == FROM_SCRIPT || (*function)->is_queued))
			visit(&analysis, *function);
	vector_each(function, &compiler->functions)
		refuse_changes_while_walking(compiler, &(*function)->unit);
	vector_each(probe, &compiler->probes)
		analyse_probe(compiler, *probe);
}
