#include "script/codegen/call_graph.h"

typedef VECTOR(uint32_t) work_list;

static void need(struct call_node *nodes, uint32_t function, work_list *work)
{
	if (!nodes[function].is_needed)
		vector_push(work, function);
	nodes[function].is_needed = true;
}

struct call_node *call_graph_create(const struct ir_program *program)
{
	struct call_node *nodes = allocate(program->functions.count + 1, sizeof(*nodes));
	work_list work = { 0 };
	vector_each(handler, &program->handlers)
		if (handler->role != IR_IN_CONTROLLER)
			need(nodes, handler->function, &work);
	while (work.count) {
		uint32_t caller = work.items[--work.count];
		vector_each(instruction, &program->functions.items[caller].code) {
			if (instruction->op != IR_CALL)
				continue;
			need(nodes, instruction->index, &work);
			nodes[instruction->index].is_called = true;
			vector_push(&nodes[instruction->index].callers, caller);
			nodes[caller].calls_left++;
		}
	}
	vector_free(&work);
	return nodes;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

// Works upwards from the functions that call none. Those that may recurse are left with calls.
static void solve_without_recursion(struct call_node *nodes, size_t count)
{
	work_list work = { 0 };
	for (uint32_t i = 0; i < count; i++)
		if (nodes[i].is_needed && nodes[i].calls_left == 0)
			vector_push(&work, i);
	while (work.count) {
		const struct call_node *callee = &nodes[work.items[--work.count]];
		vector_each(index, &callee->callers) {
			struct call_node *caller = &nodes[*index];
			caller->callees.stack_bytes =
				larger(caller->callees.stack_bytes,
				       callee->own.stack_bytes + callee->callees.stack_bytes);
			caller->callees.inputs |= callee->own.inputs | callee->callees.inputs;
			if (--caller->calls_left == 0)
				vector_push(&work, *index);
		}
	}
	vector_free(&work);
}

// A chain of calls through the rest holds each of them once, at most `most_nesting` repeats, and then a
// chain that is already solved.
static void solve_recursion(struct call_node *nodes, size_t count, uint32_t most_nesting)
{
	struct function_needs all = { 0 };
	uint64_t largest_frame = 0;
	uint64_t deepest_tail = 0;
	for (const struct call_node *node = nodes; node < nodes + count; node++) {
		if (node->calls_left == 0)
			continue;
		deepest_tail = larger(deepest_tail, node->callees.stack_bytes);
		all.inputs |= node->callees.inputs;
		if (node->is_called) {
			largest_frame = larger(largest_frame, node->own.stack_bytes);
			all.stack_bytes += node->own.stack_bytes;
			all.inputs |= node->own.inputs;
		}
	}
	all.stack_bytes += most_nesting * largest_frame + deepest_tail;
	for (struct call_node *node = nodes; node < nodes + count; node++)
		if (node->calls_left)
			node->callees = all;
}

void call_graph_solve(struct call_node *nodes, const struct ir_program *program)
{
	solve_without_recursion(nodes, program->functions.count);
	solve_recursion(nodes, program->functions.count, program->most_nesting);
}

void call_graph_destroy(struct call_node *nodes, const struct ir_program *program)
{
	for (size_t i = 0; i < program->functions.count; i++)
		vector_free(&nodes[i].callers);
	free(nodes);
}
