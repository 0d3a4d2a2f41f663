#include "script/host/snapshot.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "runtime/aggregate.h"
#include "runtime/rows.h"
#include "script/host/state.h"

#define LONGEST_PAUSE_NS (100 * NS_PER_MS)

static void add_row(struct snapshot_table *table, const void *row)
{
	size_t size = table->global->array.row_bytes;
	memcpy(vector_reserve(&table->bytes, size) + table->bytes.count, row, size);
	table->bytes.count += size;
}

// Page faults take longer than the copying, so they are got over with before anyone has to wait.
static void make_room(struct script_host *host, struct snapshot_table *table)
{
	const struct array *array = &table->global->array;
	size_t rows = array->key_count ? READ_ONCE(header_of(&host->context, array)->count) : 1;
	size_t size = MIN(rows + rows / 16, array->capacity) * array->row_bytes;
	explicit_bzero(vector_reserve(&table->bytes, size), size);
}

static void copy_rows(struct script_host *host, struct snapshot_table *table)
{
	const struct array *array = &table->global->array;
	if (!array->key_count) {
		add_row(table, table->global->fixed_row ?: host->context.globals + array->offset);
		return;
	}
	struct array_header *header = header_of(&host->context, array);
	for (struct row_walk walk = walk_from_oldest(header); walk_on(&walk, header, array);)
		add_row(table, walk.row);
}

// As for a timer's handler, but it soon gives up: a process that is stopped in a handler must not hold up the
// others.
static bool hold_still(struct script_host *host, struct script_lock *locks)
{
	const struct script *script = host->script;
	int64_t deadline = monotonic_ns() + LONGEST_PAUSE_NS;
	gates_set(host, GATE_PAUSED);
	bool is_still = (!script->sharded.count || shards_are_idle_by(host, deadline)) &&
			take_locks(host, locks, script->lock_count, deadline - monotonic_ns());
	if (is_still)
		shards_fold(host);
	gates_set(host, GATE_OPEN);
	return is_still;
}

bool snapshot_take(struct script_host *host, struct snapshot *snapshot_ret, struct error *err)
{
	const struct script *script = host->script;
	*snapshot_ret = (struct snapshot){ .frame_names = host->frame_names };
	vector_each(global, &script->exports)
		make_room(host, vector_push(&snapshot_ret->tables, { .global = global }));
	struct script_lock *locks = (struct script_lock *)host->context.globals;
	uint32_t lock_count = host->frozen ? 0 : script->lock_count;
	if (!host->frozen && !hold_still(host, locks)) {
		snapshot_free(snapshot_ret);
		return fail(err, "a probed thread does not come out of a handler; it may be stopped");
	}
	vector_each(table, &snapshot_ret->tables)
		copy_rows(host, table);
	release_locks(locks, lock_count);
	return true;
}

void snapshot_free(struct snapshot *snapshot)
{
	vector_each(table, &snapshot->tables)
		vector_free(&table->bytes);
	vector_free(&snapshot->tables);
}

static struct snapshot_value read_value(const struct snapshot *snapshot, const struct array *array,
					const uint8_t *at, bool is_string)
{
	if (!is_string)
		return (struct snapshot_value){ .number = *(const int64_t *)at };
	scoped_memory char *text = text_format("%.*s", (int)array->string_bytes - 1, (const char *)at);
	size_t length = strlen(text);
	bool has_tokens = snapshot->frame_names && strchr(text, TOKEN_MARK);
	return (struct snapshot_value){ .text = has_tokens ? frame_names_expand(snapshot->frame_names, text,
										length, &length)
							   : text_copy(text) };
}

static struct snapshot_row read_row(const struct snapshot *snapshot, const struct array *array,
				    uint8_t *bytes)
{
	struct snapshot_row row = { .keys = allocate(array->key_count + 1, sizeof(*row.keys)) };
	for (uint32_t i = 0; i < array->key_count; i++)
		row.keys[i] = read_value(snapshot, array, bytes + array->key_offsets[i],
					 array->string_keys >> i & 1);
	if (array->value == ARRAY_OF_AGGREGATES)
		row.aggregate = (struct aggregate *)(bytes + array->value_offset);
	else
		row.value = read_value(snapshot, array, bytes + array->value_offset,
				       array->value == ARRAY_OF_STRINGS);
	return row;
}

static int compare_rows(const void *left, const void *right, void *array)
{
	const struct snapshot_value *a = ((const struct snapshot_row *)left)->keys,
				    *b = ((const struct snapshot_row *)right)->keys;
	int order = 0;
	for (uint32_t i = 0; !order && i < ((const struct array *)array)->key_count; i++)
		order = a[i].text ? strcmp(a[i].text, b[i].text)
				  : (a[i].number > b[i].number) - (a[i].number < b[i].number);
	return order;
}

static void row_free(struct snapshot_row *row, const struct array *array)
{
	for (uint32_t i = 0; i < array->key_count; i++)
		free(row->keys[i].text);
	free(row->keys);
	free(row->value.text);
}

// Keys that stand for different addresses may come to the same name.
static void merge_equal_rows(snapshot_rows *rows, const struct array *array)
{
	size_t kept = 0;
	vector_each(row, rows) {
		struct snapshot_row *last = kept ? &rows->items[kept - 1] : NULL;
		if (!last || compare_rows(last, row, (void *)array) != 0) {
			rows->items[kept++] = *row;
			continue;
		}
		last->value.number = (int64_t)((uint64_t)last->value.number + (uint64_t)row->value.number);
		if (row->aggregate)
			aggregate_move(last->aggregate, row->aggregate, aggregate_bytes(&array->shape));
		row_free(row, array);
	}
	rows->count = kept;
}

snapshot_rows snapshot_read(const struct snapshot *snapshot, struct snapshot_table *table)
{
	const struct array *array = &table->global->array;
	snapshot_rows rows = { 0 };
	for (size_t at = 0; at < table->bytes.count; at += array->row_bytes)
		vector_push(&rows, read_row(snapshot, array, table->bytes.items + at));
	if (rows.count)
		qsort_r(rows.items, rows.count, sizeof(*rows.items), compare_rows, (void *)array);
	merge_equal_rows(&rows, array);
	return rows;
}

void snapshot_rows_free(snapshot_rows *rows, const struct array *array)
{
	vector_each(row, rows)
		row_free(row, array);
	vector_free(rows);
}
