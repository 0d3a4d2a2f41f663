// The printf family.
#include <string.h>

#include "script/lower/lowering.h"

static const char *make_up_format(struct compiler *compiler, const struct node *node,
				  const struct value *values)
{
	char *format = pool_allocate(compiler, node->list.count * (2 * strlen(node->delimiter) + 2) + 2),
	     *end = format;
	for (size_t i = 0; i < node->list.count; i++) {
		for (const char *character = node->delimiter; i && *character; character++) {
			if (*character == '%')
				*end++ = '%';
			*end++ = *character;
		}
		end = stpcpy(end, is_string(node->list.items[i]) ? "%s" : values[i].is_float ? "%g" : "%d");
	}
	if (node->ends_line)
		*end = '\n';
	return format;
}

static struct value lower_histogram_print(struct lowering *lowering, const struct node *node,
					  struct ir_value buffer)
{
	const struct node *histogram = node->list.items[0];
	struct ir_value aggregate = find_aggregate(lowering, histogram->a);
	struct ir_value shape = shape_address(lowering, histogram->a->variable),
			which = constant(histogram->number);
	if (node->to_string)
		emit_runtime(lowering, RUNTIME_HISTOGRAM_SPRINT, buffer, string_capacity(lowering), aggregate,
			     shape, which);
	else
		emit_runtime(lowering, RUNTIME_HISTOGRAM_PRINT, aggregate, shape, which);
	return value_of(buffer);
}

// A variable of the script may hold a double's bits unawares, so only the program's own are checked both
// ways.
static void check_floats(struct lowering *lowering, const struct node *node, const struct format *format,
			 const struct value *values)
{
	for (size_t i = 0; i < node->list.count; i++) {
		const struct node *printed = node->list.items[i];
		bool wants_float = format->doubles >> i & 1;
		if (values[i].is_float && !wants_float)
			refuse_value(lowering, reported_place(lowering, printed),
				     "this is a floating-point number; print it with %f, %e or %g");
		else if (wants_float && !values[i].is_float && printed->kind == NODE_TARGET)
			refuse_value(lowering, printed->place,
				     "this is an integer; print it with %d, %u or %x");
	}
}

struct value lower_print(struct lowering *lowering, const struct node *node, struct ir_value buffer)
{
	if (node->to_string)
		buffer = need_buffer(lowering, buffer);
	if (node->list.count && node->list.items[0]->kind == NODE_HISTOGRAM)
		return lower_histogram_print(lowering, node, buffer);
	const struct value *values = lower_list(lowering, node, NULL);
	const char *text = node->delimiter ? make_up_format(lowering->compiler, node, values) : node->text;
	size_t text_bytes = strlen(text) + 1;
	struct format *format = pool_allocate(lowering->compiler, sizeof(*format) + text_bytes);
	format_describe(format, text);
	memcpy(format + 1, text, text_bytes);
	check_floats(lowering, node, format, values);
	for (size_t i = 0; i < node->list.count; i++)
		format->literals |= (uint64_t)(values[i].literal || values[i].ir.kind == IR_CONSTANT) << i;

	struct ir_value words = pack_words(lowering, values, node->list.count);
	struct ir_value descriptor = constant_address(lowering, format, sizeof(*format) + text_bytes);
	uint32_t on_failure = format->reads_memory ? failure_label(lowering, node) : IR_NO_LABEL;
	if (node->to_string)
		emit_runtime_or(lowering, on_failure, RUNTIME_SPRINTF, buffer, string_capacity(lowering),
				descriptor, words);
	else
		emit_runtime_or(lowering, on_failure, RUNTIME_PRINTF, descriptor, words);
	return value_of(buffer);
}
