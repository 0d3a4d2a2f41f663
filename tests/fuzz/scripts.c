// Scripts: compiled, turned into machine code, and evaluated. Also their probe points and regular expressions
// alone, which run many times faster.
#include "hosting.h"
#include "rewording.h"
#include "script/codegen/codegen.h"
#include "script/tree/pattern.h"

static void run_script(struct cursor input)
{
	// Larger arrays are the script's own wish, and take long to clear.
	enum { MOST_GLOBALS_BYTES = 16 << 20 };
	struct script script;
	if (!compile_for_sample(&script, input, input.left % 3 ? TO_RUN : FOR_EXPORT))
		return;
	struct machine_code code;
	struct error err;
	struct codegen_options options = { .convention = input.left % CONVENTION_COUNT,
					   .clock_is_counter = input.left % 3,
					   .may_owe = true };
	if (codegen_program(&code, &script.program, &options, &err))
		machine_code_free(&code);
	if (script.program.globals_bytes <= MOST_GLOBALS_BYTES) {
		struct hosting hosting;
		pretended_memory = input;
		hosting_start(&hosting, &script);
		for (enum point_kind kind = POINT_BEGIN; kind <= POINT_WATCH; kind++)
			if (kind != POINT_END)
				hosting_fire(&hosting, kind);
		hosting_export(&hosting);
		script_host_freeze(hosting.host);
		hosting_fire(&hosting, POINT_END);
		hosting_run(&hosting, script.print_globals);
		hosting_end(&hosting);
	}
	script_free(&script);
}

FUZZ_TARGET(script, .run = run_script, .mutate = reword_script, .most_bytes = 4096, .short_runs = 700);

static void run_point(struct cursor input)
{
	struct script script;
	if (compile_for_sample(&script, input, AS_POINT))
		script_free(&script);
}

FUZZ_TARGET(probe_point, .run = run_point, .most_bytes = 256, .short_runs = 1500);

static void run_within(const char *before, struct cursor input, const char *after)
{
	scoped_memory char *middle = take_rest(&input);
	scoped_memory char *text = text_format("%s%s%s", before, middle, after);
	run_script((struct cursor){ .next = (uint8_t *)text, .left = strlen(text) });
}

static void run_format(struct cursor input)
{
	static const char *const endings[] = {
		"\", 4100) }",           "\", -7, 4096) }",   "\", \"a\\033\") }",
		"\", -3, execname()) }", "\", 9, 4, 4097) }", "\", 1 << 63, \"\", 0x400921fb54442d18) }",
		"\", 70000, -1) }"
	};
	uint64_t choice = cursor_unsigned(&input, 1);
	run_within(choice & 1 ? "probe process.function(\"f\") { printf(\""
			      : "global s probe process.function(\"f\") { s = sprintf(\"",
		   input, endings[choice / 2 % COUNT(endings)]);
}

static void seed_formats(void)
{
	static const char *const seeds[] = { "\1a %#08x\\n", "\0%%%-5.3o",      "\3%+d %.4M", "\5%-9.2s",
					     "\7%*s",        "\11%*.*m",        "\1%2b",      "\1%#c",
					     "\3%lld%p",     "\13%u %s %12.4e", "\15%.*g",    "\15%0*f" };
	for (size_t i = 0; i < COUNT(seeds); i++)
		add_seed(seeds[i], 1 + strlen(seeds[i] + 1));
}

FUZZ_TARGET(format, .run = run_format, .make_seeds = seed_formats, .most_bytes = 32, .short_runs = 300);

static void run_condition(struct cursor input)
{
	run_within("probe process.condition(", input, ") { println(pp()) }");
}

static void seed_conditions(void)
{
	add_text_seed("exported /* a comment that never ends");
	add_text_seed(
		"exported > 3 && !(the_shape.mood == SAD || the_hidden->first % 2 != -the_shape.small)");
	add_text_seed("the_shape.grid[1][2] << 1 >= (~spare_shape.wide ^ 0x10) / 3");
	add_text_seed("*marked_words + hidden_here.second * 9 <= 010 - sink");
}

FUZZ_TARGET(watch_condition, .run = run_condition, .make_seeds = seed_conditions, .most_bytes = 160,
	    .short_runs = 300);

// The first line is the pattern, and the rest the text.
static void run_regex(struct cursor input)
{
	struct cursor line = take_until(&input, "\n");
	scoped_memory char *pattern = take_rest(&line);
	scoped_memory char *text = take_rest(&input);
	scoped_memory struct regex *regex = reallocate(NULL, 1, REGEX_MOST_BYTES);
	if (pattern_compile(regex, pattern))
		return;
	size_t length = strlen(text);
	scoped_memory void *work = reallocate(NULL, 1, regex_work_bytes(regex));
	scoped_memory struct regex_match *match = allocate(1, sizeof(*match) + length + 1);
	if (!runtime_regex_match(&(struct script_context){ 0 }, text, (int64_t)length + 1, regex, work,
				 match))
		return;
	EXPECT(match->group_count == regex->group_count);
	EXPECT(match->bounds[0] <= match->bounds[1] && match->bounds[1] <= length + 1); // they count from 1
}

static void seed_regexes(void)
{
	add_text_seed("(a{250}){4}b{9}c{9}dddddddddddddddddddddddd\na");
	add_text_seed("^(a|b+)*[^x-z[:digit:]]{2,3}\\.?$\nabbaqq.");
	add_text_seed("(.*)/([]a-]+|)(x{4}){1,}\n/usr/a-xxxx");
}

FUZZ_TARGET(regex, .run = run_regex, .make_seeds = seed_regexes, .most_bytes = 128, .short_runs = 3000);
