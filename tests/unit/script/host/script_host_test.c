// The controller's handlers: evaluation, folding, failure, and shared memory that holds nonsense.
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "../../runtime/rig.h"
#include "runtime/queue.h"
#include "runtime/untrusted.h"

#define EMIT(rig, ...) rig_emit(rig, (struct ir_instruction){ __VA_ARGS__ })

static void emit_print(struct rig *rig, const char *text, size_t count, const struct ir_value *values)
{
	for (uint32_t i = 0; i < count; i++)
		EMIT(rig, .op = IR_STORE, .space = IR_IN_FRAME, .offset = 8 * i, .b = values[i]);
	struct ir_value arguments[] = { rig_address(rig, IR_IN_CONSTANTS, rig_format(rig, text, 0)),
					rig_address(rig, IR_IN_FRAME, 0) };
	rig_call(rig, RUNTIME_PRINTF, 2, arguments);
}

static void run_to(struct rig *rig, uint32_t handler, enum handler_outcome outcome)
{
	struct error err;
	assert_int_equal(script_host_run(rig->host, handler, &err), outcome);
}

static void arithmetic_wraps_and_loops_run(void **state)
{
	(void)state;
	struct rig rig = { 0 };
	uint32_t handler = rig_handler(&rig, IR_NO_LOCK);
	struct ir_value counter = EMIT(&rig, .op = IR_MOVE, .a = NUMBER(1));
	EMIT(&rig, .op = IR_LABEL, .label = 1);
	EMIT(&rig, .op = IR_MULTIPLY, .result = counter, .a = counter, .b = NUMBER(3));
	EMIT(&rig, .op = IR_BRANCH, .condition = IR_LESS, .a = counter, .b = NUMBER(50), .label = 1);
	struct ir_value values[] = {
		counter,
		EMIT(&rig, .op = IR_DIVIDE, .a = NUMBER(INT64_MIN), .b = NUMBER(-1)),
		EMIT(&rig, .op = IR_REMAINDER, .a = NUMBER(-7), .b = NUMBER(2)),
		EMIT(&rig, .op = IR_SHIFT_RIGHT, .a = NUMBER(-8), .b = NUMBER(65)),
		EMIT(&rig, .op = IR_EXTEND, .a = NUMBER(0x1fe), .width = 1, .is_signed = true),
	};
	emit_print(&rig, "%d %d %d %d %d", COUNT(values), values);
	EMIT(&rig, .op = IR_RETURN);
	rig_start(&rig);
	run_to(&rig, handler, HANDLER_DONE);
	assert_string_equal(rig.text, "81 -9223372036854775808 -1 -4 -2");
	rig_free(&rig);
}

static void the_first_error_is_kept_with_its_place(void **state)
{
	(void)state;
	struct rig rig = { 0 };
	uint32_t fails = rig_handler(&rig, 0);
	RIG_CALL(&rig, RUNTIME_USER_INTEGER, NUMBER(0x1234), NUMBER(8), NUMBER(0));
	EMIT(&rig, .op = IR_STORE, .space = IR_IN_CONTEXT, .offset = offsetof(struct script_context, place),
	     .b = NUMBER(7));
	EMIT(&rig, .op = IR_RETURN, .a = rig_call(&rig, RUNTIME_ABORT, 0, NULL));
	uint32_t exits = rig_handler(&rig, 0);
	rig_call(&rig, RUNTIME_EXIT, 0, NULL);
	EMIT(&rig, .op = IR_RETURN, .a = NUMBER(IR_HANDLER_STOPPED));
	rig_start(&rig);

	struct script_context thread = rig_thread(&rig, 0, 1);
	runtime_raise(&thread, "bad\033");
	thread.place = 3;
	assert_int_equal(runtime_abort(&thread), IR_HANDLER_STOPPED);
	struct error err;
	assert_int_equal(script_host_run(rig.host, fails, &err), HANDLER_FAILED);
	assert_string_equal(err.message, "read fault at address 0x1234 at place 7");
	run_to(&rig, exits, HANDLER_EXITED);
	assert_int_equal(rig.shared->state, RUN_FAILED);
	script_host_failure(rig.host, &err);
	assert_string_equal(err.message, "bad\\x1b at place 3");
	rig_free(&rig);
}

// A sharded counter, a sharded aggregate and a locked counter, which each hit raises by one.
struct tally {
	uint32_t counter, aggregate, locked, report;
};

static const struct aggregate_shape log_shape = { .has_log = true };

static struct tally add_tally(struct rig *rig)
{
	uint32_t bytes = aggregate_bytes(&log_shape);
	struct tally tally = { 0 };
	tally.counter = rig_global(rig, 8);
	tally.aggregate = rig_global(rig, bytes);
	tally.locked = rig_global(rig, 8);
	vector_push(&rig->script.sharded, (struct sharded_global){ 0, tally.counter, 8, false });
	vector_push(&rig->script.sharded, (struct sharded_global){ 8, tally.aggregate, bytes, true });
	rig->script.program.shard_value_bytes = 8 + bytes;

	// It reads through a call, and starts the counts afresh.
	uint32_t callee = rig_handler(rig, IR_NO_LOCK);
	struct ir_value aggregate = rig_address(rig, IR_IN_GLOBALS, tally.aggregate);
	struct ir_value shape =
		rig_address(rig, IR_IN_CONSTANTS, rig_constant(rig, &log_shape, sizeof(log_shape)));
	struct ir_value values[] = {
		EMIT(rig, .op = IR_LOAD, .space = IR_IN_GLOBALS, .offset = tally.counter),
		RIG_CALL(rig, RUNTIME_HISTOGRAM_BUCKET, aggregate, shape, NUMBER(HISTOGRAM_LOG),
			 NUMBER(LOG_BUCKET_OF_ZERO)),
		EMIT(rig, .op = IR_LOAD, .space = IR_IN_GLOBALS, .offset = tally.locked),
	};
	emit_print(rig, "%d %d %d\n", COUNT(values), values);
	EMIT(rig, .op = IR_STORE, .space = IR_IN_GLOBALS, .offset = tally.counter, .b = NUMBER(0));
	EMIT(rig, .op = IR_STORE, .space = IR_IN_GLOBALS, .offset = tally.locked, .b = NUMBER(0));
	RIG_CALL(rig, RUNTIME_AGGREGATE_CLEAR, aggregate, shape);
	EMIT(rig, .op = IR_RETURN);
	tally.report = rig_handler(rig, 0);
	EMIT(rig, .op = IR_CALL, .index = callee, .label = IR_NO_LABEL);
	EMIT(rig, .op = IR_RETURN);
	return tally;
}

struct hitter {
	pthread_t thread;
	struct script_context context;
	struct shard *shard;
	int64_t *locked, hits;
};

static void *hit_until_closed(void *argument)
{
	struct hitter *hitter = argument;
	struct shard *shard = hitter->shard;
	for (uint8_t gate = GATE_OPEN; gate != GATE_CLOSED;) {
		__atomic_store_n(&shard->busy, 1, __ATOMIC_SEQ_CST);
		gate = __atomic_load_n(&shard->gate, __ATOMIC_SEQ_CST);
		if (gate == GATE_OPEN && rig_lock(&hitter->context)) {
			++*(int64_t *)shard->values;
			runtime_aggregate_add(&hitter->context, (struct aggregate *)(shard->values + 8),
					      &log_shape, 0);
			++*hitter->locked;
			hitter->hits++;
			rig_unlock(&hitter->context);
		}
		PUBLISH(shard->busy, 0);
		if (gate == GATE_PAUSED)
			usleep(20);
	}
	return NULL;
}

static void a_handler_sees_each_hit_whole_and_once(void **state)
{
	(void)state;
	struct rig rig = { 0 };
	struct tally tally = add_tally(&rig);
	rig_start(&rig);
	struct hitter hitters[4];
	for (uint32_t i = 0; i < COUNT(hitters); i++) {
		hitters[i] =
			(struct hitter){ .context = rig_thread(&rig, i, 1), .shard = rig_shard(&rig, i) };
		hitters[i].locked = (int64_t *)(hitters[i].context.globals + tally.locked);
		assert_int_equal(pthread_create(&hitters[i].thread, NULL, hit_until_closed, &hitters[i]), 0);
	}
	for (int round = 0; round < 100; round++) {
		usleep(300);
		run_to(&rig, tally.report, HANDLER_DONE);
	}
	script_host_freeze(rig.host);
	int64_t hits = 0;
	for (size_t i = 0; i < COUNT(hitters); i++) {
		pthread_join(hitters[i].thread, NULL);
		hits += hitters[i].hits;
	}
	assert_true(hits > 0 && rig.shared->frozen);
	// Neither a lone `add` after the freeze nor a lock that is never released matters any more.
	++*(int64_t *)hitters[0].shard->values;
	assert_true(rig_lock(&hitters[0].context));
	run_to(&rig, tally.report, HANDLER_DONE);

	for (char *text = rig.text; *text; text++) {
		long counted = strtol(text, &text, 10);
		assert_int_equal(strtol(text, &text, 10), counted);
		assert_int_equal(strtol(text, &text, 10), counted);
		hits -= counted;
	}
	assert_int_equal(hits, 0);
	rig_free(&rig);
}

static void scribble(void *start, size_t size, int count, uint64_t *seed)
{
	for (int i = 0; i < count; i++) {
		// Small numbers make loops and near misses; large ones point far away.
		uint64_t value = next_random(seed);
		((uint32_t *)start)[next_random(seed) % (size / 4)] =
			(uint32_t)(value % 4 ? (value >> 8) % 72 : value >> 8);
	}
}

static void use_array(struct script_context *context, const struct array *array, uint64_t *seed)
{
	int64_t keys[] = { (int64_t)(next_random(seed) % 80), (int64_t) "key" };
	char text[8192];
	uint64_t snapshot[64];
	runtime_array_insert(context, array, keys);
	runtime_catch(context, NULL, 0);
	keys[0] = (int64_t)(next_random(seed) % 80);
	if (array->key_count == 1)
		runtime_array_find_integer(context, array, keys[0]);
	runtime_array_contains(context, array, keys, 1);
	if (next_random(seed) % 4 == 0)
		runtime_array_delete(context, array, keys, next_random(seed) % 8 ? 3 : 1);
	struct row_selection selection = { .sort_by = next_random(seed) % 3,
					   .key = array->key_count - 1,
					   .operation = next_random(seed) % (AGGREGATE_VARIANCE + 1) };
	int64_t count = runtime_array_snapshot(context, array, &selection, keys, snapshot, INT64_MAX);
	assert_in_range(count, 0, array->capacity);
	for (int64_t i = 0; i < count; i += 16) {
		int64_t row = runtime_array_row(context, array, snapshot, i);
		assert_in_range(row - (int64_t)context->globals, array->offset,
				context->layout->globals_bytes - array->row_bytes);
		if (array->value == ARRAY_OF_AGGREGATES)
			runtime_histogram_sprint(context, text, sizeof(text),
						 (struct aggregate *)(row + array->value_offset),
						 &array->shape, 0);
	}
}

static void nonsense_in_shared_memory_does_no_harm(void **state)
{
	(void)state;
	struct rig rig = { 0 };
	uint32_t format = rig_format(&rig, "%s %*d %s\n", 1), literal = rig_constant(&rig, "%s%m", 5);
	struct tally tally = add_tally(&rig);
	uint32_t arrays[2];
	arrays[0] = rig_array(&rig, (struct array){ .capacity = 64,
						    .key_count = 2,
						    .string_keys = 2,
						    .string_bytes = 8,
						    .value = ARRAY_OF_STRINGS });
	arrays[1] = rig_array(&rig, (struct array){ .capacity = 20,
						    .key_count = 1,
						    .wraps = true,
						    .value = ARRAY_OF_AGGREGATES,
						    .shape = { .has_variance = true,
							       .linear_count = 1,
							       .linear = { { 0, 2, 1 } } } });
	rig_start(&rig);
	struct script_context thread = rig_thread(&rig, 0, 1);
	struct output_queue *queue = queue_of(&thread);
	uint64_t seed = 3;
	for (int round = 0; round < 20000; round++) {
		// Locks and `busy` are left alone: they would only make each round wait out its limit.
		scribble(thread.globals + tally.counter, rig.script.program.globals_bytes - tally.counter, 4,
			 &seed);
		scribble(rig_shard(&rig, 0)->values, rig.script.program.shard_value_bytes, 2, &seed);
		const struct array *array = rig_at(&rig, arrays[round % 2]);
		scribble(thread.globals + array->offset, 32, round % 7 == 0, &seed);
		use_array(&thread, array, &seed);

		uint64_t start = queue->written % QUEUE_WORDS;
		runtime_printf(&thread, rig_at(&rig, format),
			       (int64_t[]){ (int64_t)rig_at(&rig, literal), 3, round, (int64_t) "text" });
		runtime_output_end(&thread);
		scribble(&queue->words[start], 48, 1, &seed);
		scribble(&queue->finished, 8, round % 50 == 0, &seed);
		run_to(&rig, tally.report, HANDLER_DONE);
		queue->written = queue->finished = queue->read;

		char text[64];
		scribble((uint8_t *)rig.shared + rig.layout.sites, sizeof(struct shared_site), 1, &seed);
		runtime_site_text(&thread, text, sizeof(text), round % 2 ? 0 : (int64_t)next_random(&seed),
				  SITE_POINT);
	}
	assert_true(rig.shared->losses[LOSS_OUTPUT] > 0);

	memset(rig.shared, 0xff, rig.layout.globals + sizeof(struct script_lock));
	struct error err;
	script_host_failure(rig.host, &err);
	run_to(&rig, tally.report, HANDLER_SKIPPED);
	script_host_release(rig.host, UINT32_MAX);
	script_host_freeze(rig.host);
	run_to(&rig, tally.report, HANDLER_DONE);
	rig_free(&rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arithmetic_wraps_and_loops_run),
		cmocka_unit_test(the_first_error_is_kept_with_its_place),
		cmocka_unit_test(a_handler_sees_each_hit_whole_and_once),
		cmocka_unit_test(nonsense_in_shared_memory_does_no_harm),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
