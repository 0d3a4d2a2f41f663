#include "script/codegen/flow.h"

#include "base/scoped.h"
#include "runtime/calls.h"

// The label that an instruction may jump to, or IR_NO_LABEL.
static uint32_t jump_label(const struct ir_instruction *instruction)
{
	return instruction->op != IR_LABEL && ir_has_label(instruction->op) ? instruction->label
									    : IR_NO_LABEL;
}

static bool is_rare_call(const struct ir_instruction *instruction)
{
	uint32_t call = instruction->index;
	return instruction->op == IR_RUNTIME && (call == RUNTIME_RAISE || call == RUNTIME_BAD_ADDRESS ||
						 call == RUNTIME_ABORT || call == RUNTIME_EXIT);
}

// Marks the instructions from which every ordinary path comes to a rare call.
static void find_doomed(const struct ir_function *function, const uint32_t *places, bool *doomed)
{
	for (size_t i = function->code.count; i-- > 0;) {
		const struct ir_instruction *instruction = &function->code.items[i];
		if (instruction->op == IR_JUMP)
			doomed[i] = doomed[places[instruction->label]];
		else if (instruction->op == IR_BRANCH)
			doomed[i] = doomed[i + 1] && doomed[places[instruction->label]];
		else if (instruction->op != IR_RETURN)
			doomed[i] = doomed[i + 1] || is_rare_call(instruction);
	}
}

// Marks what can be reached from the entry. Given `doomed`, keeps out of that and of the paths of failures.
static void walk(const struct ir_function *function, const uint32_t *places, const bool *doomed, bool *seen)
{
	VECTOR(uint32_t) starts = { 0 };
	vector_push(&starts, 0);
	while (starts.count) {
		uint32_t i = starts.items[--starts.count];
		for (; i < function->code.count && !seen[i] && !(doomed && doomed[i]); i++) {
			const struct ir_instruction *instruction = &function->code.items[i];
			bool ordinary = instruction->op == IR_JUMP || instruction->op == IR_BRANCH;
			seen[i] = true;
			if (jump_label(instruction) != IR_NO_LABEL && (ordinary || !doomed))
				vector_push(&starts, places[instruction->label]);
			if (!falls_through(instruction))
				break;
		}
	}
	vector_free(&starts);
}

static void find_stretches(struct instruction_flow *flow, uint32_t count)
{
	for (uint32_t first = 0, last; first < count; first = last + 1) {
		last = first;
		for (uint32_t i = first; i <= last; i++)
			if (flow[i].last_source > last)
				last = flow[i].last_source;
		for (uint32_t i = first; i <= last; i++) {
			flow[i].in_loop = last > first;
			flow[i].stretch_first = first;
			flow[i].stretch_last = last;
		}
	}
}

struct instruction_flow *flow_analyse(const struct ir_function *function)
{
	uint32_t count = function->code.count;
	scoped_memory uint32_t *places = allocate(function->label_count + 1, sizeof(*places));
	scoped_memory bool *doomed = allocate(count + 1, sizeof(bool));
	scoped_memory bool *reachable = allocate(count + 1, sizeof(bool));
	scoped_memory bool *hot = allocate(count + 1, sizeof(bool));
	for (uint32_t i = 0; i < count; i++)
		if (function->code.items[i].op == IR_LABEL)
			places[function->code.items[i].label] = i;
	find_doomed(function, places, doomed);
	walk(function, places, NULL, reachable);
	walk(function, places, doomed, hot);

	struct instruction_flow *flow = allocate(count + 1, sizeof(*flow));
	for (uint32_t i = 0; i < count; i++)
		flow[i] = (struct instruction_flow){ .reachable = reachable[i],
						     .cold = !hot[i],
						     .first_source = UINT32_MAX };
	for (uint32_t i = 0; i < count; i++) {
		uint32_t label = jump_label(&function->code.items[i]);
		if (!reachable[i] || label == IR_NO_LABEL)
			continue;
		struct instruction_flow *target = &flow[places[label]];
		if (target->first_source == UINT32_MAX)
			target->first_source = i;
		target->last_source = i;
	}
	find_stretches(flow, count);
	return flow;
}
