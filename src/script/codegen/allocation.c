#include "script/codegen/allocation.h"

#include "base/scoped.h"
#include "script/codegen/liveness.h"

enum { MOST_REGISTERS = 32 };

struct candidate {
	const struct live_range *range;
	uint32_t virtual;
};

// Where a value would save a move.
struct hint {
	uint32_t registers;   // one in which it arrives or leaves as an argument
	struct ir_value twin; // the operand from which it is first computed
};

struct scan {
	struct allocation *allocation;
	const struct target *target;
	const struct hint *hints;
	const uint32_t *clobbers_before; // by instruction
	const struct candidate *holders[MOST_REGISTERS];
};

static int by_start(const void *left, const void *right)
{
	const struct candidate *a = left;
	const struct candidate *b = right;
	if (a->range->start != b->range->start)
		return a->range->start < b->range->start ? -1 : 1;
	return a->virtual < b->virtual ? -1 : 1;
}

static void fold(struct allocation *allocation, const struct ir_function *function,
		 const struct instruction_flow *flow, const struct live_range *ranges,
		 const struct target *target)
{
	for (uint32_t i = 0; i + 1 < function->code.count; i++) {
		const struct ir_instruction *maker = &function->code.items[i];
		if (!flow[i].reachable || maker->result.kind != IR_VIRTUAL)
			continue;
		const struct live_range *range = &ranges[maker->result.number];
		if (range->reads == 1 && range->writes == 1 && range->end == read_position(i + 1) &&
		    target->can_fold(maker, maker + 1))
			allocation->homes[maker->result.number] = (struct home){ HOME_FOLDED, i };
	}
}

static struct hint *find_hints(const struct ir_function *function, const struct instruction_flow *flow,
			       const struct target *target)
{
	struct hint *hints = allocate(function->register_count + 1, sizeof(*hints));
	for (size_t i = function->code.count; i-- > 0;) {
		const struct ir_instruction *instruction = &function->code.items[i];
		if (instruction->result.kind == IR_VIRTUAL)
			hints[instruction->result.number].twin = instruction->a;
		if (flow[i].cold || (instruction->op != IR_CALL && instruction->op != IR_RUNTIME))
			continue;
		uint32_t first = instruction->op == IR_RUNTIME; // after the context
		for (uint32_t n = 0; n < instruction->argument_count && first + n < target->argument_count;
		     n++) {
			struct ir_value argument = input_at(function, instruction, n);
			if (argument.kind == IR_VIRTUAL)
				hints[argument.number].registers = 1U << target->arguments[first + n];
		}
	}
	for (uint32_t n = 0; n < function->parameter_count && n < target->argument_count; n++)
		hints[n].registers = 1U << target->arguments[n];
	return hints;
}

static uint32_t suitable_registers(const struct scan *scan, const struct live_range *range)
{
	// These bound the instructions that both read and write within the range.
	bool crosses_call = scan->clobbers_before[range->end / 2] > scan->clobbers_before[range->start / 2];
	return crosses_call ? scan->target->callee_saved : UINT32_MAX;
}

// Returns the best register that is free, or else the one whose holder matters least, or -1.
static int choose_register(const struct scan *scan, const struct candidate *candidate)
{
	const struct hint *hint = &scan->hints[candidate->virtual];
	uint32_t wanted = hint->registers;
	if (!wanted && hint->twin.kind == IR_VIRTUAL) {
		struct home twin = scan->allocation->homes[hint->twin.number];
		wanted = twin.kind == HOME_REGISTER ? 1U << twin.number : 0;
	}
	uint32_t suitable = suitable_registers(scan, candidate->range);
	uint64_t least_weight = candidate->range->weight;
	int first_free = -1;
	int victim = -1;
	for (size_t i = 0; i < scan->target->register_count; i++) {
		int r = scan->target->registers[i];
		const struct candidate *holder = scan->holders[r];
		if (!(suitable >> r & 1))
			continue;
		if (!holder || holder->range->end < candidate->range->start) {
			if (wanted >> r & 1)
				return r;
			if (first_free < 0)
				first_free = r;
		} else if (holder->range->weight < least_weight) {
			least_weight = holder->range->weight;
			victim = r;
		}
	}
	return first_free >= 0 ? first_free : victim;
}

static void spill(struct allocation *allocation, const struct candidate *candidate)
{
	allocation->homes[candidate->virtual] = (struct home){ HOME_SLOT, allocation->slot_count++ };
}

static void place(struct scan *scan, const struct candidate *candidate)
{
	int r = choose_register(scan, candidate);
	if (r < 0) {
		spill(scan->allocation, candidate);
		return;
	}
	const struct candidate *holder = scan->holders[r];
	if (holder && holder->range->end >= candidate->range->start)
		spill(scan->allocation, holder);
	scan->holders[r] = candidate;
	scan->allocation->homes[candidate->virtual] = (struct home){ HOME_REGISTER, r };
	scan->allocation->registers_used |= 1U << r;
}

void allocation_make(struct allocation *allocation, const struct ir_function *function,
		     const struct instruction_flow *flow, const struct target *target)
{
	*allocation =
		(struct allocation){ .homes = allocate(function->register_count + 1, sizeof(struct home)) };
	scoped_memory struct live_range *ranges = liveness_analyse(function, flow);
	scoped_memory struct hint *hints = find_hints(function, flow, target);
	fold(allocation, function, flow, ranges, target);

	scoped_memory uint32_t *clobbers_before = allocate(function->code.count + 1, sizeof(uint32_t));
	for (size_t i = 0; i < function->code.count; i++) {
		bool clobbers =
			flow[i].reachable && target->clobbers(target, &function->code.items[i], &flow[i]);
		clobbers_before[i + 1] = clobbers_before[i] + clobbers;
		allocation->clobbers |= clobbers;
	}

	VECTOR(struct candidate) candidates = { 0 };
	for (uint32_t i = 0; i < function->register_count; i++)
		if (ranges[i].reads && allocation->homes[i].kind != HOME_FOLDED)
			vector_push(&candidates, (struct candidate){ &ranges[i], i });
	vector_sort(&candidates, by_start);
	struct scan scan = {
		.allocation = allocation, .target = target, .hints = hints, .clobbers_before = clobbers_before
	};
	vector_each(candidate, &candidates)
		place(&scan, candidate);
	vector_free(&candidates);
}

void allocation_free(struct allocation *allocation)
{
	free(allocation->homes);
	allocation->homes = NULL;
}
