// Local clean-ups, each one pass over a function, which spare the lowering from looking ahead.
#include <string.h>

#include "base/scoped.h"
#include "script/lower/lowering.h"

struct tidier {
	struct ir_function *function;
	struct ir_instruction *code;
	bool *is_dropped;
};

static void sweep(struct tidier *tidier)
{
	size_t kept = 0, count = tidier->function->code.count;
	for (size_t i = 0; i < count; i++)
		if (!tidier->is_dropped[i])
			tidier->code[kept++] = tidier->code[i];
	memset(tidier->is_dropped, 0, count);
	tidier->function->code.count = kept;
}

static bool goes_to_label(const struct ir_instruction *instruction)
{
	return instruction->op != IR_LABEL && instruction->label != IR_NO_LABEL;
}

static void drop_unreachable(struct tidier *tidier)
{
	struct ir_function *function = tidier->function;
	size_t count = function->code.count, waiting = 0;
	scoped_memory size_t *positions = allocate(function->label_count, sizeof(size_t));
	scoped_memory size_t *starts = allocate(count + 1, sizeof(size_t));
	for (size_t i = 0; i < count; i++) {
		tidier->is_dropped[i] = true;
		if (tidier->code[i].op == IR_LABEL)
			positions[tidier->code[i].label] = i;
	}
	starts[waiting++] = 0;
	while (waiting) {
		for (size_t i = starts[--waiting]; i < count && tidier->is_dropped[i]; i++) {
			tidier->is_dropped[i] = false;
			if (goes_to_label(&tidier->code[i]))
				starts[waiting++] = positions[tidier->code[i].label];
			if (tidier->code[i].op == IR_JUMP || tidier->code[i].op == IR_RETURN)
				break;
		}
	}
	sweep(tidier);
}

static void drop_unused_labels(struct tidier *tidier)
{
	scoped_memory bool *is_used = allocate(tidier->function->label_count, sizeof(bool));
	vector_each(instruction, &tidier->function->code)
		if (goes_to_label(instruction))
			is_used[instruction->label] = true;
	for (size_t i = 0; i < tidier->function->code.count; i++)
		tidier->is_dropped[i] = tidier->code[i].op == IR_LABEL && !is_used[tidier->code[i].label];
	sweep(tidier);
}

// Whether a label is among those that start at `position`.
static bool is_label_at(const struct tidier *tidier, size_t position, uint32_t label)
{
	for (; position < tidier->function->code.count && tidier->code[position].op == IR_LABEL; position++)
		if (tidier->code[position].label == label)
			return true;
	return false;
}

static void straighten_jumps(struct tidier *tidier)
{
	for (size_t i = 0; i + 1 < tidier->function->code.count; i++) {
		struct ir_instruction *first = &tidier->code[i], *second = first + 1;
		if ((first->op == IR_JUMP || first->op == IR_BRANCH) &&
		    is_label_at(tidier, i + 1, first->label)) {
			tidier->is_dropped[i] = true;
		} else if (first->op == IR_BRANCH && second->op == IR_JUMP &&
			   is_label_at(tidier, i + 2, first->label)) {
			first->condition = condition_negated(first->condition);
			first->label = second->label;
			tidier->is_dropped[++i] = true;
		}
	}
	sweep(tidier);
}

// Operand 0 is a, 1 is b, and the rest are a call's arguments. NULL past the last.
static struct ir_value *operand_at(const struct ir_function *function, struct ir_instruction *instruction,
				   size_t index)
{
	if (index < 2)
		return index ? &instruction->b : &instruction->a;
	return index - 2 < instruction->argument_count
		       ? &function->arguments.items[instruction->first_argument + index - 2]
		       : NULL;
}

static void count_reads(const struct ir_function *function, struct ir_instruction *instruction, int *reads,
			int change)
{
	struct ir_value *value;
	for (size_t i = 0; (value = operand_at(function, instruction, i)); i++)
		if (value->kind == IR_VIRTUAL)
			reads[value->number] += change;
}

static bool is_pure(const struct ir_instruction *instruction)
{
	return instruction->label == IR_NO_LABEL && instruction->op != IR_CALL &&
	       instruction->op != IR_RUNTIME;
}

// Makes one instruction of two, where the second is the only reader of the first's result.
static bool fuse(struct ir_instruction *first, struct ir_instruction *second)
{
	if (second->op == IR_MOVE && first->label == IR_NO_LABEL) {
		struct ir_value result = second->result;
		*second = *first;
		second->result = result;
		return true;
	}
	if (second->op != IR_BRANCH || first->op != IR_COMPARE || second->b.kind != IR_CONSTANT ||
	    second->b.number || (second->condition != IR_EQUAL && second->condition != IR_UNEQUAL))
		return false;
	second->condition =
		second->condition == IR_EQUAL ? condition_negated(first->condition) : first->condition;
	second->a = first->a;
	second->b = first->b;
	return true;
}

static void simplify_values(struct tidier *tidier)
{
	struct ir_function *function = tidier->function;
	scoped_memory int *reads = allocate(function->register_count + 1, sizeof(int));
	vector_each(instruction, &function->code)
		count_reads(function, instruction, reads, 1);
	struct ir_instruction *next = NULL;
	for (size_t i = function->code.count; i-- > 0;) {
		struct ir_instruction *instruction = &tidier->code[i];
		struct ir_value result = instruction->result;
		if (result.kind == IR_VIRTUAL && !reads[result.number] && is_pure(instruction)) {
			count_reads(function, instruction, reads, -1);
			tidier->is_dropped[i] = true;
		} else if (result.kind == IR_VIRTUAL && reads[result.number] == 1 && next &&
			   next->a.kind == IR_VIRTUAL && next->a.number == result.number &&
			   fuse(instruction, next)) {
			tidier->is_dropped[i] = true;
		} else {
			next = instruction;
		}
	}
	sweep(tidier);
}

// `numbers` has 1 + each new number.
static uint32_t renumbered(uint32_t *numbers, uint32_t *count, size_t old)
{
	if (!numbers[old])
		numbers[old] = ++*count;
	return numbers[old] - 1;
}

static void renumber(struct ir_function *function)
{
	scoped_memory uint32_t *registers = allocate(function->register_count + 1, sizeof(uint32_t));
	scoped_memory uint32_t *labels = allocate(function->label_count, sizeof(uint32_t));
	bool uses_frame = false;
	function->register_count = function->label_count = 0;
	for (size_t i = 0; i < function->parameter_count; i++)
		renumbered(registers, &function->register_count, i);
	vector_each(instruction, &function->code) {
		struct ir_value *value;
		for (size_t i = 0; (value = operand_at(function, instruction, i)); i++)
			if (value->kind == IR_VIRTUAL)
				value->number = renumbered(registers, &function->register_count,
							   (size_t)value->number);
		value = &instruction->result;
		if (value->kind == IR_VIRTUAL)
			value->number =
				renumbered(registers, &function->register_count, (size_t)value->number);
		if (instruction->label != IR_NO_LABEL)
			instruction->label = renumbered(labels, &function->label_count, instruction->label);
		uses_frame |= instruction->space == IR_IN_FRAME;
	}
	if (!uses_frame)
		function->frame_bytes = 0;
}

void tidy_function(struct ir_function *function)
{
	scoped_memory bool *is_dropped = allocate(function->code.count, sizeof(bool));
	struct tidier tidier = { function, function->code.items, is_dropped };
	drop_unreachable(&tidier);
	drop_unused_labels(&tidier);
	straighten_jumps(&tidier);
	drop_unused_labels(&tidier);
	simplify_values(&tidier);
	renumber(function);
}
