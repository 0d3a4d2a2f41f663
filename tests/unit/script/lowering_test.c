// The shape of lowered code, on which a hit's cost depends.
#include <inttypes.h>
#include <string.h>

#include "dump.h"
#include "support.h"

// The paths of errors are left out.
static void dump_hot_paths(struct script *script, FILE *out)
{
	vector_each(handler, &script->program.handlers) {
		struct ir_function hot = script->program.functions.items[handler->function];
		for (hot.code.count = 1; hot.code.items[hot.code.count - 1].op != IR_RETURN;)
			hot.code.count++;
		if (handler->role != IR_IN_CONTROLLER)
			ir_dump_function(&script->program, &hot, out);
	}
}

static char *code_of(const struct example *example)
{
	return observe(example, dump_hot_paths);
}

static void list_guards(struct script *script, FILE *out)
{
	fprintf(out, "%zu sharded; locks", script->sharded.count);
	vector_each(point, &script->points) {
		if (point->entry_handler != NO_HANDLER)
			fprintf(out, " (%d)", (int)script->program.handlers.items[point->entry_handler].lock);
		fprintf(out, " %d", (int)script->program.handlers.items[point->handler].lock);
	}
}

static char *guards_of(const struct example *example)
{
	return observe(example, list_guards);
}

static void list_frames(struct script *script, FILE *out)
{
	vector_each(function, &script->program.functions)
		fprintf(out, "%u ", function->frame_bytes);
}

static char *frames_of(const struct example *example)
{
	return observe(example, list_frames);
}

static void list_points(struct script *script, FILE *out)
{
	static const char *const kinds[] = { "begin", "end", "error", "timer", "entry", "return" };
	vector_each(point, &script->points)
		fprintf(out, "%u %s %" PRId64 " %s/%s/%s%s%s%s handler %d\n", point->probe,
			kinds[point->kind], point->order + point->interval_ns, point->module ?: "",
			point->library ?: "", point->function ?: "", point->suffix,
			point->optional ? " ?" : "", point->final ? " !" : "", (int)point->handler);
}

static char *points_of(const struct example *example)
{
	return observe(example, list_points);
}

EXAMPLES(common_handlers_are_minimal, code_of,
	 { "global n probe process.function(\"f\") { n++ }", "shard_add +0 1\nreturn\n" },
	 { "global n, step = 2 function f(k) { if (k > 1) n -= k * 3 } probe process.function(\"f\") { "
	   "f(step) }",
	   "shard_add +0 -6\nreturn\n" },
	 { "global t probe process.function(\"f\").return { t <<< gettimeofday_ns() - "
	   "@entry(gettimeofday_ns()) } probe end { print(@hist_log(t)) }",
	   "r0 = clock\nstore pouch+0 r0\nreturn\nr0 = clock\nr1 = load pouch+0\nr2 = subtract r0 "
	   "r1\nshard_sample +0 log r2\nreturn\n" },
	 { "global a probe process.function(\"f\") { a[long_arg(1) & 1023]++ }",
	   "r0 = argument 0\nr1 = and r0 1023\nr2 = address constants+0\nr3 = runtime ARRAY_INSERT_INTEGER "
	   "r2 r1 -> L0\nr4 = load pointer+0 r3\nr5 = add r4 1\nstore pointer+0 r3 r5\nreturn 0\n" },
	 { "global n probe process.function(\"f\") { p = pointer_arg(2); if (p && tid() != 7) n += "
	   "user_int(p) }",
	   "r0 = argument 1\nbranch == r0 0 -> L0\nr1 = load context+40\nbranch == r1 7 -> L0\nr2 = peek s32 "
	   "r0 -> L1\nshard_add +0 r2\nL0:\nreturn 0\n" },
	 { "global t probe process.function(\"f\") { t <<< 1 } probe end { print(@variance(t)) }",
	   "r0 = address shard+0\nr1 = address constants+0\nr2 = runtime AGGREGATE_ADD r0 r1 1\nreturn\n" })

EXAMPLES(globals_are_sharded_or_locked, guards_of,
	 { "global n, t probe process.function(\"f\") { n++; t <<< 1 } probe timer.s(1) { print(n, "
	   "@count(t)); n = 0; delete t }",
	   "2 sharded; locks -1 -1" },
	 { "global n probe process.function(\"f\") { print(n++) }", "0 sharded; locks 0" },
	 { "global n probe process.function(\"f\") { n++ } probe process.function(\"g\") { n = 0 }",
	   "0 sharded; locks 0 0" },
	 { "global a probe begin { a[1] = 1 } probe process.function(\"f\") { print(a[1]) } probe timer.s(1) "
	   "{ print(a[1]) }",
	   "0 sharded; locks -1 -1 -1" },
	 { "global on probe process.function(\"f\") { print(on) } probe timer.s(1), end { on = 1 }",
	   "0 sharded; locks 0 0 -1" },
	 { "global a, b probe process.function(\"f\") { a[1]++ } probe process.function(\"g\") { b[1]++ } "
	   "probe end { delete a; delete b }",
	   "0 sharded; locks 0 1 -1" },
	 { "global a, b function f(n) { if (n) f(0); delete b } probe process.function(\"f\") { a[1]++ } "
	   "probe process.function(\"g\") { b[1]++ } probe timer.s(1) { delete a; f(1) }",
	   "0 sharded; locks 0 0 0" },
	 { "global n probe process.function(\"f\").return { print(@entry(n++)) }",
	   "0 sharded; locks (0) -1" })

EXAMPLES(frames_are_reused, frames_of,
	 { ON_ENTRY("print(execname()); print(execname() . \"a\" . \"b\")"), "520 " },
	 { ON_ENTRY("s = execname(); print(s)"), "520 " })

EXAMPLES(points_are_described, points_of,
	 { "probe begin(-1), end(2), error, never, timer.hz(4), timer.us(500) {} probe oneshot {}",
	   "0 begin -1 // handler 0\n0 end 2 // handler 0\n0 error 0 // handler 0\n0 timer 250000000 // "
	   "handler 1\n0 timer 500000 // handler 1\n1 begin 0 // handler 2\n" },
	 { "probe process(\"m\").library(\"l\").function(\"f*\").exit!, process.function(\"g\").entry?, $1 . "
	   "function(@2) {}",
	   "0 return 0 m/l/f*.exit ? ! handler 0\n0 entry 0 //g.entry ? handler 0\n0 entry 0 //h handler 0\n",
	   "process h" })

static bool compile_point(struct script *script, const char *text, struct error *err)
{
	return script_compile_point(script, &(struct script_options){ .text = text, .length = strlen(text) },
				    err);
}

static void a_lone_point_compiles(void **state)
{
	(void)state;
	struct script script;
	struct error err;
	assert_true(compile_point(&script, "process(\"a\") . function(\"b\") // c", &err));
	assert_int_equal(script.points.count, 1);
	assert_string_equal(script.points.items[0].text, "process(\"a\").function(\"b\")");
	assert_false(script_fail_at(&script, script.points.items[0].place, &err, "no %s", "match"));
	assert_string_equal(err.message,
			    "<input>:1:1: error: no match\nprocess(\"a\") . function(\"b\") // c\n^");
	char *place = script_describe_place(&script, UINT32_MAX);
	assert_string_equal(place, "at an unknown place");
	free(place);
	script_free(&script);
	assert_false(compile_point(&script, "begin, end", &err));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(common_handlers_are_minimal),
		cmocka_unit_test(globals_are_sharded_or_locked),
		cmocka_unit_test(frames_are_reused),
		cmocka_unit_test(points_are_described),
		cmocka_unit_test(a_lone_point_compiles),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
