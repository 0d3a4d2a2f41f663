// Arrays, against a plain list of rows.
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

enum { CAPACITY = 200 };

static const char *const words[] = { "", "a", "ab", "b", "longer than eight", "longer than eighty" };

struct model_row {
	int64_t keys[2], value;
};

struct model {
	struct script_context context;
	const struct array *array;
	struct model_row rows[CAPACITY];
	size_t count;
};

static bool matches(const struct model_row *row, const int64_t *keys, uint32_t given)
{
	return (!(given & 1) || row->keys[0] == keys[0]) && (!(given & 2) || row->keys[1] == keys[1]);
}

static struct model_row *model_find(struct model *model, const int64_t *keys, uint32_t given)
{
	for (size_t i = 0; i < model->count; i++) {
		if (matches(&model->rows[i], keys, given))
			return &model->rows[i];
	}
	return NULL;
}

static void model_remove(struct model *model, struct model_row *row)
{
	memmove(row, row + 1, (size_t)(model->rows + --model->count - row) * sizeof(*row));
}

static int model_order(const struct row_selection *selection, const struct model_row *a,
		       const struct model_row *b)
{
	int64_t order = 0;
	if (selection->sort_by == SORT_BY_VALUE)
		order = a->value - b->value;
	else if (selection->sort_by == SORT_BY_KEY)
		order = selection->key ? strcmp((const char *)a->keys[1], (const char *)b->keys[1])
				       : a->keys[0] - b->keys[0];
	return ((order > 0) - (order < 0)) * (selection->descending ? -1 : 1);
}

static void check_foreach(struct model *model, const struct row_selection *selection, const int64_t *keys,
			  int64_t limit)
{
	struct model_row want[CAPACITY];
	int64_t count = 0;
	for (size_t i = 0; i < model->count; i++) {
		if (!matches(&model->rows[i], keys, selection->given))
			continue;
		int64_t at = count++;
		for (; at > 0 && model_order(selection, &want[at - 1], &model->rows[i]) > 0; at--)
			want[at] = want[at - 1];
		want[at] = model->rows[i];
	}
	count = count < limit ? count : limit;
	uint64_t snapshot[CAPACITY];
	const struct array *array = model->array;
	assert_int_equal(runtime_array_snapshot(&model->context, array, selection, keys, snapshot, limit),
			 count);
	for (int64_t i = 0; i < count; i++) {
		const char *row = (const char *)runtime_array_row(&model->context, array, snapshot, i);
		assert_int_equal(*(const int64_t *)(row + array->key_offsets[0]), want[i].keys[0]);
		assert_int_equal(*(const int64_t *)(row + array->value_offset), want[i].value);
		if (array->key_count == 2)
			assert_string_equal(row + array->key_offsets[1], (const char *)want[i].keys[1]);
	}
}

static void check_increment(struct model *model, const int64_t *keys, bool lean)
{
	struct script_context *context = &model->context;
	struct model_row *row = model_find(model, keys, 3);
	int64_t found = lean ? runtime_array_find_integer(context, model->array, keys[0])
			     : runtime_array_find(context, model->array, keys);
	assert_int_equal(found != 0, row != NULL);
	int64_t *value = (int64_t *)(lean ? runtime_array_insert_integer(context, model->array, keys[0])
					  : runtime_array_insert(context, model->array, keys));
	if (!row && model->count == CAPACITY && !model->array->wraps) {
		assert_true(context->failed && !value);
		assert_non_null(strstr(context->message, "Array overflow"));
		runtime_catch(context, NULL, 0);
		return;
	}
	if (!row && model->count == CAPACITY)
		model_remove(model, model->rows);
	if (!row) {
		row = &model->rows[model->count++];
		*row = (struct model_row){ { keys[0], keys[1] }, 0 };
	}
	assert_int_equal((*value)++, row->value++);
}

static void follow_model(uint32_t key_count, bool wraps, uint64_t seed)
{
	struct rig rig = { 0 };
	uint32_t array = rig_array(&rig, (struct array){ .capacity = CAPACITY,
							 .key_count = key_count,
							 .string_keys = key_count & 2,
							 .string_bytes = 32,
							 .wraps = wraps });
	rig_start(&rig);
	struct model model = { .context = rig_thread(&rig, 0, 1), .array = rig_at(&rig, array) };
	uint32_t every = (1U << key_count) - 1;
	for (int round = 0; round < 40000; round++) {
		int64_t keys[2] = { ((int64_t)(next_random(&seed) % (key_count == 2 ? 60 : 360)) - 30) *
					    0x12345001,
				    (int64_t)words[key_count == 2 ? next_random(&seed) % COUNT(words) : 0] };
		uint64_t choice = next_random(&seed) % 4000;
		uint32_t given = (uint32_t)next_random(&seed) & every;
		if (choice == 0) {
			runtime_array_clear(&model.context, model.array);
			model.count = 0;
		} else if (choice < 600) {
			given = choice < 10 ? given : every;
			runtime_array_delete(&model.context, model.array, keys, given);
			for (struct model_row *row; (row = model_find(&model, keys, given));)
				model_remove(&model, row);
		} else if (choice < 700) {
			struct row_selection selection = { .given = given,
							   .sort_by = next_random(&seed) % 3,
							   .key = next_random(&seed) % key_count,
							   .descending = choice & 1 };
			check_foreach(&model, &selection, keys, (int64_t)(next_random(&seed) % 300));
		} else if (choice < 900) {
			assert_int_equal(runtime_array_contains(&model.context, model.array, keys, given),
					 model_find(&model, keys, given) != NULL);
		} else {
			check_increment(&model, keys, key_count == 1 && choice & 1);
		}
	}
	rig_free(&rig);
}

static void arrays_follow_the_model(void **state)
{
	(void)state;
	for (uint32_t kind = 0; kind < 4; kind++)
		follow_model(1 + kind % 2, kind / 2, kind);
}

static void aggregates_sort_by_an_operator(void **state)
{
	(void)state;
	struct rig rig = { 0 };
	uint32_t offset = rig_array(
		&rig, (struct array){ .capacity = 4, .key_count = 1, .value = ARRAY_OF_AGGREGATES });
	rig_start(&rig);
	struct script_context context = rig_thread(&rig, 0, 1);
	const struct array *array = rig_at(&rig, offset);
	static const int64_t samples[][2] = { { 1, 5 }, { 1, 5 }, { 1, 5 }, { 2, 20 }, { 3, -1 }, { 3, 30 } };
	for (size_t i = 0; i < COUNT(samples); i++)
		runtime_aggregate_add(
			&context,
			(struct aggregate *)runtime_array_insert_integer(&context, array, samples[i][0]),
			&array->shape, samples[i][1]);
	static const int64_t first[] = { [AGGREGATE_COUNT] = 1,
					 [AGGREGATE_SUM] = 3,
					 [AGGREGATE_MIN] = 2,
					 [AGGREGATE_MAX] = 3,
					 [AGGREGATE_AVG] = 2 };
	for (uint32_t operation = 0; operation < COUNT(first); operation++) {
		uint64_t snapshot[4];
		struct row_selection selection = { .sort_by = SORT_BY_VALUE,
						   .operation = operation,
						   .descending = true };
		assert_int_equal(runtime_array_snapshot(&context, array, &selection, NULL, snapshot, 1), 1);
		assert_int_equal(
			*(int64_t *)(runtime_array_row(&context, array, snapshot, 0) + array->key_offsets[0]),
			first[operation]);
	}
	rig_free(&rig);
}

static void a_large_array_touches_only_what_it_fills(void **state)
{
	(void)state;
	struct rig rig = { 0 };
	uint32_t offset = rig_array(&rig, (struct array){ .capacity = 4000000, .key_count = 1 });
	rig_start(&rig);
	struct script_context context = rig_thread(&rig, 0, 1);
	madvise(context.globals, rig.layout.globals_bytes, MADV_NOHUGEPAGE);
	for (int64_t key = 0; key < 1000; key++)
		runtime_array_insert_integer(&context, rig_at(&rig, offset), key);
	size_t pages = rig.layout.globals_bytes / PAGE_BYTES, touched = 0;
	unsigned char *resident = allocate(pages, 1);
	assert_int_equal(mincore(context.globals, rig.layout.globals_bytes, resident), 0);
	for (size_t i = 0; i < pages; i++)
		touched += resident[i] & 1;
	assert_in_range(touched, 1, 16);
	free(resident);
	rig_free(&rig);
}

static void churn(struct script_context *context, const struct array *array, uint64_t seed)
{
	for (;;) {
		int64_t key = (int64_t)(next_random(&seed) % CAPACITY);
		runtime_array_insert_integer(context, array, key);
		key = (int64_t)(next_random(&seed) % CAPACITY);
		runtime_array_delete(context, array, &key, next_random(&seed) % 500 != 0);
		__atomic_store_n(&context->shared->target_pid, 1, __ATOMIC_RELAXED);
	}
}

static void an_array_outlives_a_killed_writer(void **state)
{
	(void)state;
	struct rig rig = { 0 };
	uint32_t offset = rig_array(&rig, (struct array){ .capacity = 2 * CAPACITY, .key_count = 1 });
	rig_start(&rig);
	struct script_context context = rig_thread(&rig, 0, 1);
	const struct array *array = rig_at(&rig, offset);
	for (uint64_t round = 0; round < 100; round++) {
		rig.shared->target_pid = 0;
		pid_t child = fork();
		assert_true(child >= 0);
		if (child == 0)
			churn(&context, array, round);
		while (!__atomic_load_n(&rig.shared->target_pid, __ATOMIC_RELAXED))
			usleep(100);
		kill(child, SIGKILL);
		waitpid(child, NULL, 0);

		// Each key has one row, which both a search and a walk find.
		for (int64_t key = 0; key < CAPACITY; key++)
			*(int64_t *)runtime_array_insert_integer(&context, array, key) = key;
		uint64_t snapshot[2 * CAPACITY];
		struct row_selection by_key = { .sort_by = SORT_BY_KEY };
		assert_int_equal(runtime_array_snapshot(&context, array, &by_key, NULL, snapshot, INT64_MAX),
				 CAPACITY);
		for (int64_t key = 0; key < CAPACITY; key++)
			assert_int_equal(runtime_array_row(&context, array, snapshot, key) +
						 array->value_offset,
					 runtime_array_find_integer(&context, array, key));
	}
	rig_free(&rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arrays_follow_the_model),
		cmocka_unit_test(aggregates_sort_by_an_operator),
		cmocka_unit_test(a_large_array_touches_only_what_it_fills),
		cmocka_unit_test(an_array_outlives_a_killed_writer),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
