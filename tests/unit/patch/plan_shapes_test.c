// Plans the functions of shapes.S, patches them all in a child process, and calls them.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "../arch/support.h"
#include "live.h"

enum { CALLS = 8 };

typedef long shape_function(long);

struct shape {
	const char *name;
	enum return_method method;
	bool replaces_return, has_trap;
	int extra_calls;     // that it makes of itself
	const char *partner; // is called in its place, and must call it once
};

static const struct shape shapes[] = {
	{ .name = "straight", RETURN_AT_EXITS },
	{ .name = "branch_into_prologue", RETURN_AT_EXITS },
	{ .name = "loop_to_entry", RETURN_AT_EXITS },
	{ .name = "far_loop_to_entry", RETURN_AT_EXITS },
	{ .name = "counted_loop", RETURN_AT_EXITS },
	{ .name = "recursive", RETURN_AT_EXITS, .extra_calls = CALLS / 2 },
	{ .name = "caller_address", RETURN_AT_EXITS, .partner = "call_in_prologue" },
	{ .name = "call_in_prologue", RETURN_AT_EXITS },
	{ .name = "lone_ret", RETURN_AT_EXITS, .has_trap = true },
	{ .name = "short_one", RETURN_AT_EXITS },
	{ .name = "short_neighbour", RETURN_AT_EXITS },
	{ .name = "before_table", RETURN_AT_EXITS, .has_trap = true },
	{ .name = "reads_table", RETURN_AT_EXITS },
	{ .name = "borrows_padding", RETURN_AT_EXITS },
	{ .name = "lends_padding", RETURN_AT_EXITS },
	{ .name = "sibling", RETURN_AT_EXITS, .replaces_return = true },
	{ .name = "shared_body", RETURN_BY_ADDRESS, .replaces_return = true },
	{ .name = "near_sibling", RETURN_AT_EXITS, .replaces_return = true },
	{ .name = "near_shared_body", RETURN_BY_ADDRESS, .replaces_return = true },
	{ .name = "falls_through", RETURN_BY_ADDRESS, .replaces_return = true },
	{ .name = "fallen_into", RETURN_AT_EXITS, .partner = "falls_through" },
	{ .name = "tail_calls", RETURN_AT_EXITS, .replaces_return = true },
	{ .name = "switches", RETURN_AT_EXITS, .replaces_return = true },
	{ .name = "switches_to_prologue", RETURN_AT_EXITS },
	{ .name = "computed_goto", RETURN_BY_ADDRESS, .replaces_return = true },
	{ .name = "goto_and_return_address", RETURN_UNPROBED },
	{ .name = "data_inside", RETURN_AT_EXITS },
	{ .name = "skips_lock", RETURN_AT_EXITS },
	{ .name = "holds_constant",
	  RETURN_BY_ADDRESS,
	  .replaces_return = true,
	  .partner = "rewrites_constant" },
	{ .name = "with_cold_part", RETURN_AT_EXITS },
	{ .name = "leaf_with_cold_part", RETURN_AT_EXITS },
	{ .name = "careless_unwind", RETURN_BY_ADDRESS, .replaces_return = true },
	{ .name = "no_unwind", RETURN_AT_EXITS, .replaces_return = true },
	{ .name = "passes_flags", RETURN_AT_EXITS, .replaces_return = true },
};

static const struct plan_wishes everything = { .entry = true, .returns = true, .may_replace_return = true };

static shape_function *find_shape(const char *name)
{
	return (shape_function *)dlsym(dlopen(SHAPES, RTLD_NOW), name);
}

static void open_shapes(struct live_module *live)
{
	live_open(live, (const void *)find_shape("straight"));
}

static const struct function_plan *plan_shape(struct live_module *live, const char *name,
					      const struct plan_wishes *wishes)
{
	return planner_plan(live->planner, module_find(live->module, name), wishes);
}

struct trial {
	const struct shape *shape;
	bool returns, backwards;
};

// Patches every function, so that neighbours compete for padding.
static struct live_counts *patch_all(struct live_module *live, const struct trial *trial)
{
	struct live_counts *wanted = NULL;
	struct plan_wishes wishes = everything;
	wishes.returns = trial->returns;
	size_t count;
	const struct function *functions = module_functions(live->module, &count);
	for (size_t i = 0; i < count; i++) {
		const struct function *function = &functions[trial->backwards ? count - 1 - i : i];
		struct live_counts *counts = live_add(live, planner_plan(live->planner, function, &wishes));
		if (function == module_find(live->module, trial->shape->name))
			wanted = counts;
	}
	live_apply(live);
	return wanted;
}

static int try_shape(const void *argument)
{
	const struct trial *trial = argument;
	const struct shape *shape = trial->shape;
	shape_function *function = find_shape(shape->partner ? shape->partner : shape->name);
	struct live_module live;
	open_shapes(&live);
	live_apply(&live); // nothing yet, but one shape writes to its code
	long results[CALLS];
	for (long i = 0; i < CALLS; i++)
		results[i] = function(i);
	const struct live_counts *counts = patch_all(&live, trial);
	for (long i = 0; i < CALLS; i++)
		if (function(i) != results[i] && strcmp(shape->name, "lone_ret") != 0)
			return 1;
	uint64_t calls = CALLS + (uint64_t)shape->extra_calls;
	if (!counts || counts->entries != calls)
		return 2;
	return counts->returns == (trial->returns && shape->method ? calls : 0) ? 0 : 3;
}

static void patched_functions_compute_the_same_and_are_counted(void **state)
{
	(void)state;
	for (size_t i = 0; i < 4 * COUNT(shapes); i++) {
		struct trial trial = { &shapes[i / 4], i & 1, i & 2 };
		int status = run_in_child(try_shape, &trial);
		check(status == 0, "%s (returns %d, backwards %d): status %d\n", trial.shape->name,
		      trial.returns, trial.backwards, status);
	}
}

static void each_shape_gets_the_best_method_that_is_safe(void **state)
{
	for (size_t i = 0; i < COUNT(shapes); i++) {
		const struct shape *shape = &shapes[i];
		const struct function_plan *plan = plan_shape(*state, shape->name, &everything);
		check(plan->has_entry && plan->returns == shape->method &&
			      plan->replaces_return == shape->replaces_return &&
			      plan->has_trap == shape->has_trap &&
			      !plan->return_refusal == (shape->method != RETURN_UNPROBED),
		      "%s: entry %d, method %d, replaces %d, trap %d\n", shape->name, plan->has_entry,
		      plan->returns, plan->replaces_return, plan->has_trap);
	}
}

static void without_an_unwinder_no_return_address_is_replaced(void **state)
{
	const struct plan_wishes wishes = { .entry = true, .returns = true };
	for (size_t i = 0; i < COUNT(shapes); i++)
		assert_false(plan_shape(*state, shapes[i].name, &wishes)->replaces_return);
	assert_non_null(strstr(plan_shape(*state, "tail_calls", &wishes)->return_refusal, "tail call"));
	assert_non_null(
		strstr(plan_shape(*state, "shared_body", &wishes)->return_refusal, "jumps into its body"));
	const struct function_plan *plan = plan_shape(*state, "holds_constant", &wishes);
	assert_true(plan->returns == RETURN_AT_EXITS && plan->has_trap);
}

static void a_part_that_looks_like_an_entry_is_left_alone(void **state)
{
	struct live_module *live = *state;
	const struct function *part = module_find(live->module, "leaf_with_cold_part") + 1;
	const struct function_plan *plan = planner_plan(live->planner, part, &everything);
	assert_true(plan->is_cold_part || !part->is_entry);
	assert_true(!plan->has_entry && plan->entry_refusal && plan->return_refusal);
}

struct seen_points {
	struct patch_point points[4];
	size_t count;
};

static void note_point(void *user, struct trampolines *out, const struct patch_point *point)
{
	struct seen_points *seen = user;
	assert_true(seen->count < COUNT(seen->points));
	seen->points[seen->count++] = *point;
	emit_u8(&out->code, 0x90);
}

static struct seen_points build(struct live_module *live, const char *name, const struct plan_wishes *wishes,
				struct trampolines *out)
{
	struct seen_points seen = { 0 };
	trampolines_add(out, plan_shape(live, name, wishes), note_point, &seen);
	return seen;
}

static void a_short_straight_function_takes_one_jump(void **state)
{
	struct trampolines out = { 0 };
	struct seen_points seen = build(*state, "straight", &everything, &out);
	assert_int_equal(out.edits.count, 1);
	assert_int_equal(out.code.bytes.count,
			 module_find(((struct live_module *)*state)->module, "straight")->size + 2);
	assert_true(seen.count == 2 && seen.points[0].place == PLACE_ENTRY &&
		    seen.points[1].place == PLACE_RETURN);
	assert_true(seen.points[0].flags_are_dead && !seen.points[1].flags_are_dead);
	trampolines_free(&out);
}

static void a_function_that_never_returns_has_no_exits(void **state)
{
	struct trampolines out = { 0 };
	const struct plan_wishes wishes = { .returns = true };
	assert_int_equal(plan_shape(*state, "never_returns", &wishes)->returns, RETURN_AT_EXITS);
	assert_int_equal(build(*state, "never_returns", &wishes, &out).count, 0);
	assert_int_equal(out.edits.count, 0);
}

static void marks_describe_every_state_of_a_moved_call(void **state)
{
	struct live_module *live = *state;
	struct trampolines out = { 0 };
	build(live, "call_in_prologue", &(struct plan_wishes){ .entry = true }, &out);
	int32_t entry = (int32_t)module_find(live->module, "call_in_prologue")->address;
	const struct code_mark expected[] = {
		{ 0, entry, 0, 0 },                // the point
		{ 1, entry, 0, MARK_LANDING },     // push %rbx
		{ 2, entry + 1, 0, MARK_LANDING }, // push the return address
		{ 8, entry + 1, 8, 0 },            // jmp
	};
	assert_int_equal(out.marks.count, COUNT(expected));
	assert_memory_equal(out.marks.items, expected, sizeof(expected));
	trampolines_free(&out);
}

static void size_does_not_depend_on_place_but_reach_does(void **state)
{
	struct trampolines near = { .code.origin = 0x100000 };
	struct trampolines far = { .code.origin = 0x100000, .bias = 1ULL << 32 };
	build(*state, "tail_calls", &everything, &near);
	build(*state, "tail_calls", &everything, &far);
	assert_int_equal(near.code.bytes.count, far.code.bytes.count);
	assert_true(!near.out_of_reach && far.out_of_reach);
	trampolines_free(&near);
	trampolines_free(&far);
}

static bool is_about_processes(int64_t number)
{
	return number == SYS_getpid || number == SYS_getppid;
}

static const struct {
	const char *name;
	int64_t number;
	uint64_t hits; // in calls with 0, 1 and 2
} syscall_shapes[] = {
	{ "plain_syscall", SYS_getpid, 3 },
	{ "syscall_by_register", SYS_getpid, 6 },
	{ "syscall_of_two_numbers", SYSCALL_UNKNOWN, 3 },
	{ "syscall_after_unwind", SYSCALL_UNKNOWN, 3 },
};

static int try_syscalls(const void *argument)
{
	struct live_module live;
	open_shapes(&live);
	syscall_sites sites = { 0 };
	planner_find_syscalls(live.planner, is_about_processes, &sites);
	if (sites.count != COUNT(syscall_shapes))
		return 1;
	long results[COUNT(syscall_shapes)][3];
	for (size_t i = 0; i < sites.count; i++) {
		struct plan_wishes wishes = *(const struct plan_wishes *)argument;
		wishes.syscalls = &sites.items[i];
		wishes.syscall_count = 1;
		const struct function_plan *plan =
			planner_plan(live.planner, sites.items[i].function, &wishes);
		if (sites.items[i].number != syscall_shapes[i].number || plan->syscall_refusal ||
		    plan->has_trap)
			return 2;
		live_add(&live, plan);
		for (long n = 0; n < 3; n++)
			results[i][n] = find_shape(syscall_shapes[i].name)(n);
	}
	live_apply(&live);
	for (size_t i = 0; i < COUNT(syscall_shapes); i++) {
		for (long n = 0; n < 3; n++)
			if (find_shape(syscall_shapes[i].name)(n) != results[i][n])
				return 3;
		if (live.counts[i].syscalls != syscall_shapes[i].hits)
			return 4;
	}
	return 0;
}

static void wanted_and_unknown_system_calls_are_hooked(void **state)
{
	(void)state;
	assert_int_equal(run_in_child(try_syscalls, &(struct plan_wishes){ 0 }), 0);
	assert_int_equal(run_in_child(try_syscalls, &everything), 0);
}

static void an_unwished_system_call_stays_in_place(void **state)
{
	struct live_module *live = *state;
	struct trampolines out = { 0 };
	build(live, "unwanted_syscall", &everything, &out);
	assert_true(out.code.bytes.count > 0);
	assert_null(memmem(out.code.bytes.items, out.code.bytes.count, "\x0f\x05", 2));
	trampolines_free(&out);
}

static int set_up(void **state)
{
	static struct live_module live;
	open_shapes(&live);
	*state = &live;
	return 0;
}

static int tear_down(void **state)
{
	live_close(*state);
	return 0;
}

#define with_shapes(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(patched_functions_compute_the_same_and_are_counted),
		cmocka_unit_test(wanted_and_unknown_system_calls_are_hooked),
		with_shapes(each_shape_gets_the_best_method_that_is_safe),
		with_shapes(without_an_unwinder_no_return_address_is_replaced),
		with_shapes(a_part_that_looks_like_an_entry_is_left_alone),
		with_shapes(a_short_straight_function_takes_one_jump),
		with_shapes(a_function_that_never_returns_has_no_exits),
		with_shapes(marks_describe_every_state_of_a_moved_call),
		with_shapes(size_does_not_depend_on_place_but_reach_does),
		with_shapes(an_unwished_system_call_stays_in_place),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
