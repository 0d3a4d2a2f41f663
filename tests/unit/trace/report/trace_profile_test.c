// The flat profile and the call tree, against a model that looks at the whole stack at every step.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail // Stylet has its own
#include <string.h>
#include <sys/param.h>

#include "base/scoped.h"
#include "base/vector.h"
#include "trace/report/profile.h"

enum { FUNCTIONS = 9, MOST_DEPTH = 30, CALLS = 6000, SEEDS = 12 };

static const struct trace nine_functions = { .function_count = FUNCTIONS };

struct run {
	VECTOR(struct trace_step) steps;
	unsigned short seed[3];
};

static uint32_t below(struct run *run, uint32_t limit)
{
	return (uint32_t)nrand48(run->seed) % limit;
}

static struct run random_run(unsigned short seed)
{
	struct run run = { .seed = { seed } };
	uint32_t stack[MOST_DEPTH], depth = 0;
	uint64_t ns = 1000;
	for (size_t calls = 0; calls < CALLS || depth; ns += below(&run, 4) ? below(&run, 50) : 0) {
		if (calls < CALLS && depth < MOST_DEPTH && (!depth || below(&run, 2))) {
			stack[depth++] = below(&run, FUNCTIONS);
			vector_push(&run.steps,
				    { ns, stack[depth - 1], below(&run, 20) ? STEP_CALL : STEP_REOPEN });
			calls++;
		} else {
			vector_push(&run.steps, { ns, stack[--depth], STEP_RETURN + below(&run, 5) });
		}
	}
	return run;
}

// Batches have random sizes. Start with a zeroed one.
static bool next_batch(struct run *run, struct trace_batch *batch)
{
	for (size_t i = 0; i < batch->count; i++)
		batch->depth += step_is_enter(&batch->steps[i]) ? 1 : -1;
	batch->steps = batch->steps ? batch->steps + batch->count : run->steps.items;
	size_t left = (size_t)(run->steps.items + run->steps.count - batch->steps),
	       wanted = 1 + below(run, 200);
	batch->count = MIN(left, wanted);
	return batch->count;
}

enum { NO_CALLER = FUNCTIONS, NOT_SUMMED, KEYS };

static uint32_t key_at(const struct trace_step *stack, size_t level, enum profile_view view,
		       const bool *chosen)
{
	uint32_t callee = stack[level].function, caller = level ? stack[level - 1].function : NO_CALLER;
	if (view == PROFILE_CALLERS)
		return chosen[callee] ? caller : NOT_SUMMED;
	return view == PROFILE_FUNCTIONS || (level && chosen[caller]) ? callee : NOT_SUMMED;
}

static void model_rows(const struct run *run, enum profile_view view, const bool *chosen,
		       struct profile_row *rows)
{
	struct trace_step stack[MOST_DEPTH] = { 0 };
	size_t depth = 0;
	vector_each(step, &run->steps) {
		bool is_on_stack[KEYS] = { 0 };
		for (size_t level = 0; level < depth; level++)
			is_on_stack[key_at(stack, level, view, chosen)] = true;
		for (size_t key = 0; depth && key < KEYS; key++)
			rows[key].total_ns += is_on_stack[key] ? step->ns - step[-1].ns : 0;
		if (depth)
			rows[key_at(stack, depth - 1, view, chosen)].self_ns += step->ns - step[-1].ns;
		if (step_is_enter(step)) {
			stack[depth] = *step;
			rows[key_at(stack, depth++, view, chosen)].calls += step->kind == STEP_CALL;
		} else if (depth) {
			struct profile_row *row = &rows[key_at(stack, --depth, view, chosen)];
			row->longest_ns = MAX(row->longest_ns, step->ns - stack[depth].ns);
		}
	}
}

static void every_view_of_a_flat_profile_matches_the_model(void **state)
{
	(void)state;
	static const bool chosen[FUNCTIONS] = { [2] = true, [5] = true };
	for (unsigned seed = 0; seed < SEEDS; seed++) {
		enum profile_view view = seed % 3;
		struct run run = random_run(seed);
		struct profile_row wanted[KEYS] = { 0 };
		model_rows(&run, view, chosen, wanted);
		struct flat_profile *profile = flat_profile_create(&nine_functions, view, chosen);
		// The second round shows that taking the rows leaves nothing behind.
		for (int round = 0; round < 2; round++) {
			for (struct trace_batch batch = { 0 }; next_batch(&run, &batch);)
				flat_profile_add(profile, &batch);
			size_t count;
			scoped_memory struct profile_row *rows = flat_profile_take(profile, &count);
			assert_int_equal(count, FUNCTIONS + (wanted[NO_CALLER].longest_ns != 0));
			for (const struct profile_row *row = rows; row < rows + count; row++) {
				const struct profile_row *model = &wanted[MIN(row->function, NO_CALLER)];
				assert_int_equal(row->calls, model->calls);
				assert_int_equal(row->total_ns, model->total_ns);
				assert_int_equal(row->self_ns, model->self_ns);
				assert_int_equal(row->longest_ns, model->longest_ns);
			}
		}
		flat_profile_free(profile);
		vector_free(&run.steps);
	}
}

// Sums that are weighted by a hash of the stack: they change if anything is put under the wrong one.
struct fingerprint {
	uint64_t calls, self_ns, deeper_calls;
};

static uint64_t hash_with(uint64_t hash, uint32_t function)
{
	return (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9 + function + 1;
}

static struct fingerprint model_fingerprint(const struct run *run, size_t most_depth)
{
	struct fingerprint print = { 0 };
	uint64_t hashes[MOST_DEPTH + 1] = { 0 };
	size_t depth = 0;
	vector_each(step, &run->steps) {
		if (depth)
			print.self_ns += hashes[depth] * (step->ns - step[-1].ns);
		if (!step_is_enter(step)) {
			depth -= depth > 0;
			continue;
		}
		bool is_deeper = depth >= most_depth;
		hashes[depth + 1] =
			hash_with(is_deeper ? hash_with(hashes[most_depth], FUNCTION_DEEPER) : hashes[depth],
				  step->function);
		print.calls += hashes[++depth] * (step->kind == STEP_CALL);
		print.deeper_calls += is_deeper && step->kind == STEP_CALL;
	}
	return print;
}

static void add_to_fingerprint(void *user, const struct tree_view *view)
{
	struct fingerprint *print = user;
	scoped_memory uint64_t *hashes = allocate(view->count, sizeof(*hashes));
	for (size_t i = 1; i < view->count; i++) {
		hashes[i] = hash_with(hashes[view->nodes[i].parent], view->nodes[i].function);
		print->calls += hashes[i] * view->nodes[i].calls;
		print->self_ns += hashes[i] * view->nodes[i].self_ns;
	}
	print->deeper_calls += view->deeper_calls;
	assert_int_equal(view->merged_calls + view->merged_ns, 0);
}

static void a_tree_is_exact_if_it_has_room_or_spills(void **state)
{
	(void)state;
	for (unsigned seed = 0; seed < SEEDS; seed++) {
		struct run run = random_run(seed);
		struct fingerprint got = { 0 };
		bool spills = seed % 2;
		struct tree_options options = { spills ? 1 : 2 * CALLS, 1 + 3 * seed,
						spills ? add_to_fingerprint : NULL, &got };
		struct call_tree *tree = call_tree_create(&options);
		for (struct trace_batch batch = { 0 }; next_batch(&run, &batch);)
			call_tree_add(tree, &batch);
		struct tree_view view = call_tree_view(tree);
		add_to_fingerprint(&got, &view);
		struct fingerprint wanted = model_fingerprint(&run, options.most_depth);
		assert_memory_equal(&got, &wanted, sizeof(got));
		call_tree_free(tree);
		vector_free(&run.steps);
	}
}

static void merging_bounds_the_nodes_and_loses_no_call_or_time(void **state)
{
	(void)state;
	for (unsigned seed = 0; seed < SEEDS; seed++) {
		struct run run = random_run(seed);
		struct profile_row rows[KEYS] = { 0 };
		model_rows(&run, PROFILE_FUNCTIONS, NULL, rows);
		struct call_tree *tree =
			call_tree_create(&(struct tree_options){ .most_nodes = 150, .most_depth = 8 + seed });
		for (struct trace_batch batch = { 0 }; next_batch(&run, &batch);) {
			call_tree_add(tree, &batch);
			assert_in_range(call_tree_view(tree).count, 1, 150);
		}
		call_tree_prune(tree, 20);
		struct tree_view view = call_tree_view(tree);
		assert_int_equal(view.count, 20);
		uint64_t calls = 0, ns = 0, calls_shown = 0;
		for (size_t i = 0; i < FUNCTIONS; i++) {
			calls += rows[i].calls;
			ns += rows[i].self_ns;
		}
		for (size_t i = 1; i < view.count; i++) {
			assert_in_range(view.nodes[i].parent, 0, i - 1);
			calls_shown += view.nodes[i].calls;
		}
		assert_int_equal(calls_shown + view.merged_calls, calls);
		assert_int_equal(view.nodes[0].total_ns, ns);
		call_tree_free(tree);
		vector_free(&run.steps);
	}
}

static void the_largest_branch_outlasts_many_small_ones(void **state)
{
	(void)state;
	struct call_tree *tree =
		call_tree_create(&(struct tree_options){ .most_nodes = 64, .most_depth = 4 });
	for (uint32_t function = 0; function < 1000; function++) {
		uint64_t start = 1000 * function;
		const struct trace_step steps[] = { { start, function, STEP_CALL },
						    { start + (function == 300 ? 900 : 10), function,
						      STEP_RETURN } };
		call_tree_add(tree, &(struct trace_batch){ .steps = steps, .count = COUNT(steps) });
	}
	call_tree_prune(tree, 2);
	struct tree_view view = call_tree_view(tree);
	assert_int_equal(view.count, 2);
	assert_int_equal(view.nodes[1].function, 300);
	assert_int_equal(view.nodes[1].total_ns, 900);
	assert_int_equal(view.nodes[0].merged_calls, 999);
	assert_int_equal(view.nodes[0].merged_ns, 9990);
	call_tree_free(tree);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_view_of_a_flat_profile_matches_the_model),
		cmocka_unit_test(a_tree_is_exact_if_it_has_room_or_spills),
		cmocka_unit_test(merging_bounds_the_nodes_and_loses_no_call_or_time),
		cmocka_unit_test(the_largest_branch_outlasts_many_small_ones),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
