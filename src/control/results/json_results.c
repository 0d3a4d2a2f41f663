#include "control/results/json_results.h"

#include <string.h>

#include "base/json.h"
#include "control/results/buckets.h"

// A longer line is passed on in pieces, so that output without newlines takes no more memory than this.
enum { LONGEST_PIECE = 64 << 10, LONGEST_CHARACTER = 4 };

struct json_output {
	struct json json;
	size_t length;
	char line[LONGEST_PIECE + LONGEST_CHARACTER];
};

static void pass_on(struct json_output *output)
{
	if (!output->length)
		return;
	json_begin_object(&output->json, NULL);
	json_bytes(&output->json, "output", output->line, output->length);
	json_end_object(&output->json);
	output->length = 0;
}

static ssize_t take_output(void *user, const char *bytes, size_t size)
{
	struct json_output *output = user;
	for (size_t i = 0; i < size; i++) {
		bool begins_character = (bytes[i] & 0xc0) != 0x80;
		if (output->length >= (begins_character ? LONGEST_PIECE : sizeof(output->line)))
			pass_on(output);
		output->line[output->length++] = bytes[i];
		if (bytes[i] == '\n')
			pass_on(output);
	}
	return fflush(output->json.out) == 0 && !ferror(output->json.out) ? (ssize_t)size : 0;
}

static int close_output(void *user)
{
	pass_on(user);
	free(user);
	return 0;
}

FILE *json_output_open(FILE *out)
{
	struct json_output *output = allocate(1, sizeof(*output));
	output->json.out = out;
	FILE *stream = fopencookie(output, "w",
				   (cookie_io_functions_t){ .write = take_output, .close = close_output });
	if (!stream)
		free(output);
	return stream;
}

static void write_plain(struct json *json, const char *key, struct snapshot_value value)
{
	if (value.text)
		json_text(json, key, value.text);
	else
		json_integer(json, key, value.number);
}

static void write_histogram(struct json *json, const struct bucket *buckets, size_t count)
{
	json_begin_array(json, "histogram");
	for (const struct bucket *bucket = buckets; bucket < buckets + count; bucket++) {
		if (!bucket->count)
			continue;
		json_begin_object(json, NULL);
		json_integer(json, "min", bucket->low);
		json_integer(json, "max", bucket->high);
		json_count(json, "count", bucket->count);
		json_end_object(json);
	}
	json_end_array(json);
}

static void write_aggregate(struct json *json, const char *key, const struct aggregate *aggregate,
			    const struct aggregate_shape *shape)
{
	static const char *const names[] = {
		[AGGREGATE_COUNT] = "count", [AGGREGATE_SUM] = "sum", [AGGREGATE_MIN] = "min",
		[AGGREGATE_MAX] = "max",     [AGGREGATE_AVG] = "avg", [AGGREGATE_VARIANCE] = "variance"
	};
	json_begin_object(json, key);
	for (enum aggregate_operator i = 0; i <= (shape->has_variance ? AGGREGATE_VARIANCE : AGGREGATE_AVG);
	     i++) {
		if (aggregate->count > 0 || i <= AGGREGATE_SUM)
			json_integer(json, names[i], aggregate_value(aggregate, shape, i));
		else
			json_text(json, names[i], NULL);
	}
	struct bucket buckets[LOG_BUCKETS];
	size_t count = read_buckets(aggregate, shape, buckets);
	if (count)
		write_histogram(json, buckets, count);
	json_end_object(json);
}

static void write_value(struct json *json, const char *key, const struct snapshot_row *row,
			const struct array *array)
{
	if (row->aggregate)
		write_aggregate(json, key, row->aggregate, &array->shape);
	else
		write_plain(json, key, row->value);
}

static void write_array(struct json *json, const struct exported_global *global, const snapshot_rows *rows)
{
	json_begin_array(json, global->name);
	vector_each(row, rows) {
		json_begin_object(json, NULL);
		json_begin_array(json, "keys");
		for (uint32_t i = 0; i < global->array.key_count; i++)
			write_plain(json, NULL, row->keys[i]);
		json_end_array(json);
		write_value(json, "value", row, &global->array);
		json_end_object(json);
	}
	json_end_array(json);
}

void json_write_globals(FILE *out, struct snapshot *snapshot)
{
	struct json json = { .out = out };
	json_begin_object(&json, NULL);
	json_begin_object(&json, "globals");
	vector_each(table, &snapshot->tables) {
		const struct exported_global *global = table->global;
		snapshot_rows rows = snapshot_read(snapshot, table);
		if (global->array.key_count)
			write_array(&json, global, &rows);
		else
			write_value(&json, global->name, rows.items, &global->array);
		snapshot_rows_free(&rows, &global->array);
	}
	json_end_object(&json);
	json_end_object(&json);
}
