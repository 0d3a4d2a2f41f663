#include <string.h>

#include "script/lower/lowering.h"

static void lower_if(struct lowering *lowering, const struct node *node)
{
	uint32_t otherwise = new_label(lowering), past = new_label(lowering), frame_top = lowering->frame_top;
	lower_branch(lowering, node->a, false, otherwise);
	lowering->frame_top = frame_top;
	lower_statement(lowering, node->b);
	if (node->c)
		emit_jump(lowering, past);
	emit_label(lowering, otherwise);
	lower_statement(lowering, node->c);
	emit_label(lowering, past);
}

struct loop {
	uint32_t top, past;
};

static struct loop start_loop(struct lowering *lowering)
{
	struct loop loop = { new_label(lowering), new_label(lowering) };
	emit_label(lowering, loop.top);
	return loop;
}

static void finish_loop(struct lowering *lowering, const struct node *node, struct loop loop)
{
	uint32_t outer_break = lowering->on_break, outer_continue = lowering->on_continue;
	lowering->on_break = loop.past;
	lowering->on_continue = new_label(lowering);
	lower_statement(lowering, node->b);
	emit_label(lowering, lowering->on_continue);
	lowering->on_break = outer_break;
	lowering->on_continue = outer_continue;
	lower_statement(lowering, node->c);
	count_action(lowering, node);
	emit_jump(lowering, loop.top);
	emit_label(lowering, loop.past);
}

static void lower_loop(struct lowering *lowering, const struct node *node)
{
	struct loop loop = start_loop(lowering);
	if (node->a)
		lower_branch(lowering, node->a, false, loop.past);
	finish_loop(lowering, node, loop);
}

// Starts a loop that gives the positions from 0 to below `count`.
static struct ir_value start_counting(struct lowering *lowering, struct ir_value count, struct loop *loop)
{
	struct ir_value position = new_register(lowering);
	emit_move(lowering, position, constant(-1));
	*loop = start_loop(lowering);
	emit_move(lowering, position, emit_arithmetic(lowering, IR_ADD, position, constant(1)));
	emit_branch(lowering, IR_AT_LEAST, position, count, loop->past);
	return position;
}

static void lower_histogram_walk(struct lowering *lowering, const struct node *node)
{
	const struct walk *walk = node->walk;
	const struct node *histogram = node->a;
	const struct variable *global = histogram->a->variable;
	int64_t buckets = (int64_t)histogram_buckets(&global->shape, histogram->number);
	// The loop may change the aggregate, or move its row, so it reads a copy.
	struct address counts = frame_allocate(lowering, 8 * (uint64_t)buckets);
	struct ir_value aggregate = find_aggregate(lowering, histogram->a);
	struct loop loop;
	if (walk->value) {
		struct ir_value bucket = start_counting(lowering, constant(buckets), &loop);
		struct ir_value count =
			emit_runtime(lowering, RUNTIME_HISTOGRAM_BUCKET, aggregate,
				     shape_address(lowering, global), constant(histogram->number), bucket);
		emit_store(lowering, indexed(lowering, counts, bucket, 8), count);
		emit_jump(lowering, loop.top);
		emit_label(lowering, loop.past);
	}
	struct ir_value limit = new_register(lowering);
	if (walk->limit)
		lower_to(lowering, walk->limit, limit);
	struct ir_value bucket = start_counting(lowering, constant(buckets), &loop);
	if (walk->limit)
		emit_branch(lowering, IR_AT_LEAST, bucket, limit, loop.past);
	if (walk->descending)
		bucket = emit_arithmetic(lowering, IR_SUBTRACT, constant(buckets - 1), bucket);
	assign_scalar(lowering, walk->keys.items[0]->variable, value_of(bucket));
	if (walk->value)
		assign_scalar(lowering, walk->value->variable,
			      value_of(emit_load(lowering, indexed(lowering, counts, bucket, 8))));
	finish_loop(lowering, node, loop);
}

static struct ir_value selection_address(struct lowering *lowering, const struct walk *walk, uint32_t given)
{
	struct row_selection selection;
	memset(&selection, 0, sizeof(selection)); // padding too, since constants are compared as bytes
	selection.given = given;
	selection.sort_by = walk->sort == UNSORTED   ? SORT_NOTHING
			    : walk->sort == BY_VALUE ? SORT_BY_VALUE
						     : SORT_BY_KEY;
	selection.key = walk->sort < 0 ? 0 : (uint32_t)walk->sort;
	selection.operation = walk->statistic;
	selection.descending = walk->descending;
	return constant_address(lowering, &selection, sizeof(selection));
}

// A local's own buffer, where a string for it can be built.
static struct ir_value buffer_for(struct lowering *lowering, const struct node *variable)
{
	return variable->variable->owner && is_string(variable) ? local_value(lowering, variable->variable).ir
								: NOTHING;
}

static void bind_field(struct lowering *lowering, const struct node *variable, struct address field)
{
	assign_scalar(lowering, variable->variable,
		      load_shared(lowering, field, variable->type, buffer_for(lowering, variable)));
}

static void lower_array_walk(struct lowering *lowering, const struct node *node)
{
	const struct walk *walk = node->walk;
	const struct variable *global = node->a->variable;
	const struct array *array = &global->storage->array;
	uint32_t given;
	struct ir_value keys = lower_slice(lowering, node->a, walk->limit, &given);
	struct ir_value limit = walk->limit ? lower_value(lowering, walk->limit).ir : constant(INT64_MAX);
	struct address snapshot = frame_allocate(lowering, array_snapshot_bytes(array));
	struct ir_value count = emit_runtime(
		lowering, RUNTIME_ARRAY_SNAPSHOT, descriptor_address(lowering, global),
		selection_address(lowering, walk, given), keys, emit_address(lowering, snapshot), limit);
	struct loop loop;
	struct ir_value position = start_counting(lowering, count, &loop);
	struct ir_value row = emit_runtime(lowering, RUNTIME_ARRAY_ROW, descriptor_address(lowering, global),
					   emit_address(lowering, snapshot), position);
	for (size_t i = 0; i < walk->keys.count; i++)
		bind_field(lowering, walk->keys.items[i], at_pointer(row, array->key_offsets[i]));
	if (walk->value)
		bind_field(lowering, walk->value, at_pointer(row, array->value_offset));
	finish_loop(lowering, node, loop);
}

static void lower_try(struct lowering *lowering, const struct node *node)
{
	uint32_t outer = lowering->on_catch, caught = new_label(lowering), past = new_label(lowering);
	lowering->on_catch = caught;
	lower_statement(lowering, node->a);
	lowering->on_catch = outer;
	emit_jump(lowering, past);
	emit_label(lowering, caught);
	if (node->c) {
		struct ir_value message = need_buffer(lowering, buffer_for(lowering, node->c));
		emit_runtime(lowering, RUNTIME_CATCH, message, string_capacity(lowering));
		assign_scalar(lowering, node->c->variable, value_of(message));
	} else {
		emit_runtime(lowering, RUNTIME_CATCH, constant(0), constant(0));
	}
	lower_statement(lowering, node->b);
	emit_label(lowering, past);
}

static void lower_effect(struct lowering *lowering, const struct node *node)
{
	if (!is_logical(node)) {
		lower_value(lowering, node);
		return;
	}
	uint32_t past = new_label(lowering);
	lower_branch(lowering, node->a, node->op == TOKEN_EITHER, past);
	lower_effect(lowering, node->b);
	emit_label(lowering, past);
}

void lower_statement(struct lowering *lowering, const struct node *node)
{
	if (!node || lowering->is_unreachable)
		return;
	uint32_t frame_top = lowering->frame_top;
	count_step(lowering);
	switch (node->kind) {
	case NODE_BLOCK:
		for (size_t i = 0; i < node->list.count && !lowering->is_unreachable; i++)
			lower_statement(lowering, node->list.items[i]);
		break;
	case NODE_IF:
		lower_if(lowering, node);
		break;
	case NODE_LOOP:
		lower_loop(lowering, node);
		break;
	case NODE_FOREACH:
		if (node->a->kind == NODE_HISTOGRAM)
			lower_histogram_walk(lowering, node);
		else
			lower_array_walk(lowering, node);
		break;
	case NODE_TRY:
		lower_try(lowering, node);
		break;
	case NODE_DELETE:
		lower_delete(lowering, node->a);
		break;
	case NODE_RETURN:
	case NODE_NEXT:
		if (node->a)
			lower_to(lowering, node->a, lowering->activation->result);
		emit_jump(lowering, lowering->activation->on_return);
		break;
	case NODE_BREAK:
		emit_jump(lowering, lowering->on_break);
		break;
	case NODE_CONTINUE:
		emit_jump(lowering, lowering->on_continue);
		break;
	default:
		lower_effect(lowering, node);
	}
	lowering->frame_top = frame_top;
}
