#include "script/codegen/liveness.h"

#include "base/scoped.h"

enum { COLD_WEIGHT = 1, PLAIN_WEIGHT = 16, LOOP_WEIGHT = 256 };

static bool has_arguments(const struct ir_instruction *instruction)
{
	return instruction->op == IR_CALL || instruction->op == IR_RUNTIME;
}

// The values that an instruction reads, some of which may be IR_NOTHING.
static uint32_t input_count(const struct ir_instruction *instruction)
{
	return has_arguments(instruction) ? instruction->argument_count : 2;
}

struct ir_value input_at(const struct ir_function *function, const struct ir_instruction *instruction,
			 uint32_t index)
{
	if (has_arguments(instruction))
		return function->arguments.items[instruction->first_argument + index];
	return index == 0 ? instruction->a : instruction->b;
}

// The first and last instructions that jump into some run of instructions.
struct sources {
	uint32_t first, last;
};

static struct sources join(struct sources a, struct sources b)
{
	return (struct sources){ a.first < b.first ? a.first : b.first, a.last > b.last ? a.last : b.last };
}

// A segment tree whose leaves, from index `count` on, are the instructions.
static struct sources *source_tree(const struct instruction_flow *flow, size_t count)
{
	struct sources *tree = allocate(2 * count + 1, sizeof(*tree));
	for (size_t i = 0; i < count; i++)
		tree[count + i] = (struct sources){ flow[i].first_source, flow[i].last_source };
	for (size_t i = count; i-- > 1;)
		tree[i] = join(tree[2 * i], tree[2 * i + 1]);
	return tree;
}

// Whether control can come to the instructions from `first` to `last` only by falling through the first.
static bool has_one_entry(const struct sources *tree, size_t count, uint32_t first, uint32_t last)
{
	struct sources found = { UINT32_MAX, 0 };
	for (size_t low = count + first, high = count + last + 1; low < high; low /= 2, high /= 2) {
		if (low % 2)
			found = join(found, tree[low++]);
		if (high % 2)
			found = join(found, tree[--high]);
	}
	return found.first == UINT32_MAX || (found.first > first && found.last < last);
}

static void touch(struct live_range *range, uint32_t position, const struct instruction_flow *flow)
{
	if (range->reads + range->writes == 0)
		range->start = position;
	range->end = position;
	range->weight += flow->cold ? COLD_WEIGHT : flow->in_loop ? LOOP_WEIGHT : PLAIN_WEIGHT;
}

// A value may be carried round a loop, unless every way into its range begins by writing it.
static void extend_over_loops(struct live_range *range, const struct instruction_flow *flow,
			      const struct sources *tree, size_t count)
{
	uint32_t last = (range->end - 1) / 2;
	if (range->start > 0) {
		uint32_t first = (range->start - 1) / 2;
		if (range->start == write_position(first) && has_one_entry(tree, count, first, last))
			return;
		if (flow[first].in_loop)
			range->start = read_position(flow[first].stretch_first);
	}
	if (flow[last].in_loop)
		range->end = write_position(flow[last].stretch_last);
}

struct live_range *liveness_analyse(const struct ir_function *function, const struct instruction_flow *flow)
{
	struct live_range *ranges = allocate(function->register_count + 1, sizeof(*ranges));
	for (uint32_t i = 0; i < function->parameter_count; i++)
		ranges[i].writes = 1;
	for (uint32_t i = 0; i < function->code.count; i++) {
		const struct ir_instruction *instruction = &function->code.items[i];
		if (!flow[i].reachable)
			continue;
		for (uint32_t n = 0; n < input_count(instruction); n++) {
			struct ir_value input = input_at(function, instruction, n);
			if (input.kind == IR_VIRTUAL) {
				touch(&ranges[input.number], read_position(i), &flow[i]);
				ranges[input.number].reads++;
			}
		}
		if (instruction->result.kind == IR_VIRTUAL) {
			touch(&ranges[instruction->result.number], write_position(i), &flow[i]);
			ranges[instruction->result.number].writes++;
		}
	}

	scoped_memory struct sources *tree = source_tree(flow, function->code.count);
	for (uint32_t i = 0; i < function->register_count; i++)
		if (ranges[i].reads)
			extend_over_loops(&ranges[i], flow, tree, function->code.count);
	return ranges;
}
