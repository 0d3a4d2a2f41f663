// Types, lines, stubs and the search for debug files.
#include <string.h>

#include "base/scoped.h"
#include "samples/shapes.h"
#include "support.h"

static struct debug_member member_of(const struct sample *sample, const struct debug_type *type,
				     const char *name)
{
	struct debug_member member;
	struct error err;
	check(debug_find_member(sample->debug, type, name, &member, &err), "%s: %s\n", sample->name,
	      err.message);
	return member;
}

static uint64_t bits_of(const struct shape *shape, struct debug_member member)
{
	uint64_t word;
	memcpy(&word, (const char *)shape + member.offset, sizeof(word));
	return word >> member.bit_offset & ((1ULL << member.bit_size) - 1);
}

static void types_are_laid_out_as_the_compiler_has_them(void **state)
{
	(void)state;
	const struct shape shape = { .flag = 1, .small = 13, .wide = 0x123456789 };
	for (const char *const *name = C_SAMPLES; *name; name++) {
		struct sample sample = sample_open(*name);
		const struct debug_type *pointer;
		struct error err;
		check(debug_find_type(sample.debug, NULL, "struct shape *", &pointer, &err), "%s\n",
		      err.message);
		const struct debug_type *type = debug_target(sample.debug, pointer);
		assert_int_equal(type->size, sizeof(shape));
		assert_int_equal(bits_of(&shape, member_of(&sample, type, "small")), 13);
		assert_int_equal(bits_of(&shape, member_of(&sample, type, "wide")), 0x123456789);
		assert_int_equal(member_of(&sample, type, "other").offset, offsetof(struct shape, other));

		const struct debug_type *grid = member_of(&sample, type, "grid").type;
		assert_int_equal(grid->count, 2);
		assert_int_equal(debug_target(sample.debug, grid)->size, sizeof(shape.grid[0]));

		size_t count;
		const struct debug_enumerator *moods =
			debug_enumerators(sample.debug, member_of(&sample, type, "mood").type, &count);
		assert_int_equal(count, 2);
		assert_true(moods[0].value == SAD && moods[1].value == GLAD);

		assert_string_equal(global_in(&sample, "the_handler").type->name,
				    "int (*)(const char *const *, ...)");
		// Only the other file defines it.
		assert_int_equal(member_of(&sample,
					   debug_target(sample.debug, global_in(&sample, "the_hidden").type),
					   "second")
					 .offset,
				 8);
		struct debug_member member;
		assert_false(debug_find_member(sample.debug, type, "absent", &member, &err));
		assert_non_null(strstr(err.message, "it has flag, small, wide, grid, mood, inner, other"));
		sample_close(&sample);
	}
}

static void lines_are_those_of_addr2line(void **state)
{
	(void)state;
	static const char *const names[] = { "gcc-O0-4", "gcc-O2-5", "clang-O2-4" };
	for (size_t i = 0; i < COUNT(names); i++) {
		struct sample sample = sample_open(names[i]);
		const struct function *function = module_find(sample.module, "steps");
		address_list wanted = numbers_from("printf '%%x\\n' $(seq %lu %lu) | addr2line -e %s | awk "
						   "-F'[: ]' '{ printf \"%%x\\n\", $2 }'",
						   function->address, function->address + function->size - 1,
						   module_path(sample.module));
		for (uint64_t offset = 0; offset < function->size; offset++) {
			struct debug_line line = { 0 };
			debug_line_at(sample.debug, function->address + offset, &line);
			assert_int_equal(line.line, wanted.items[offset]);
		}
		vector_free(&wanted);
		sample_close(&sample);
	}
}

static void patterns_name_files_and_lines(void **state)
{
	(void)state;
	struct sample sample = sample_open("gcc-O0-5");
	const struct debug_site *steps = entry_of(&sample, "steps");
	struct debug_pattern pattern;
	struct error err;
	static const struct {
		const char *file, *line;
		bool matches;
	} cases[] = { { "first.c", "inner", true },
		      { "*/f*.c", "steps", true },
		      { "irst.c", "inner", false },
		      { "second.c", "inner", false } };
	for (size_t i = 0; i < COUNT(cases); i++) {
		scoped_memory char *text = text_format("*@%s:%u", cases[i].file, line_marked(cases[i].line));
		assert_true(debug_parse_pattern(sample.debug, text, &pattern, &err));
		assert_int_equal(debug_site_matches(sample.debug, steps, &pattern), cases[i].matches);
		assert_false(debug_site_matches(sample.debug, entry_of(&sample, "narrow"), &pattern));
	}
	static const char *const malformed[] = { "f@a.c:", "f@a.c:3-1", "f@a.c:1,,2",
						 "f@:3",   "@a.c",      "f@a.c:99999999999" };
	for (size_t i = 0; i < COUNT(malformed); i++)
		check(!debug_parse_pattern(sample.debug, malformed[i], &pattern, &err), "%s\n", malformed[i]);

	unsigned empty = line_marked("no code");
	scoped_memory char *text = text_format("*@first.c:%u", empty);
	scoped_memory char *nearest = text_format("the nearest are %u and %u", empty - 1, empty + 1);
	debug_sites sites = { 0 };
	assert_true(debug_parse_pattern(sample.debug, text, &pattern, &err));
	assert_false(debug_statements(sample.debug, &pattern, &sites, &err));
	check(strstr(err.message, nearest), "%s\n", err.message);
	sample_close(&sample);
}

static void stubs_are_those_of_objdump(void **state)
{
	(void)state;
	static const char *const names[] = { "gcc-O2-5", "guarded" };
	for (size_t i = 0; i < COUNT(names); i++) {
		struct sample sample = sample_open(names[i]);
		const char *path = module_path(sample.module);
		address_list all =
			numbers_from("objdump -d %s | awk '/^0.*<[^>-]*@plt>:/ { print $1 }'", path);
		address_list named = numbers_from("objdump -d %s | awk '/<getenv@plt>:/ { print $1 }'", path);
		size_t count;
		const struct debug_stub *stubs = debug_stubs(sample.debug, &count);
		assert_int_equal(count, all.count);
		for (size_t stub = 0; stub < count; stub++) {
			assert_int_equal(stubs[stub].address, all.items[stub]);
			assert_int_equal(strcmp(stubs[stub].name, "getenv") == 0,
					 list_holds(&named, stubs[stub].address));
		}
		vector_free(&all);
		vector_free(&named);
		sample_close(&sample);
	}
}

static void what_is_missing_or_from_another_build_is_named(void **state)
{
	(void)state;
	static const struct {
		const char *name, *message;
	} cases[] = {
		{ "stripped", "build it with -g" },
		{ "mislinked", "linked.debug is from another build" },
		{ "altered", "altered.debug is from another build" },
		{ "lost-dwz", "lost-dwz.shared, which is missing" },
		{ "supplemented", "run dwz without --dwarf-5" },
		{ "lost-split", "first.dwo, which is missing" },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct sample sample = sample_open(cases[i].name);
		const struct debug_site *site;
		struct error err;
		assert_false(debug_entry(sample.debug, module_find(sample.module, "narrow")->address, &site,
					 &err));
		check(strstr(err.message, cases[i].message), "%s: %s\n", cases[i].name, err.message);
		sample_close(&sample);
	}
}

static void libc_is_described_by_the_file_with_its_build_id(void **state)
{
	(void)state;
	struct sample libc = { "libc", open_module(LIBC), NULL };
	libc.debug = debug_open(libc.module);
	assert_string_equal(variable_at(&libc, entry_of(&libc, "getenv"), "name").type->name, "const char *");
	// The program may have the copy that is in use, and then the library finds it through a slot.
	assert_int_equal(global_in(&libc, "optind").location.pieces[0].expression->operation, DEBUG_LOAD);
	sample_close(&libc);
}

static void debuginfod_is_asked_when_it_is_configured(void **state)
{
	(void)state;
	scoped_memory char *cache = line_from("mktemp -d");
	setenv("DEBUGINFOD_URLS", "file://" DEBUG_SAMPLES "server", true);
	setenv("DEBUGINFOD_CACHE_PATH", cache, true);
	struct sample sample = sample_open("stripped");
	assert_string_equal(entry_of(&sample, "result_ignored")->function, "result_ignored");
	sample_close(&sample);
	free(line_from("rm -rv %s | tail -1", cache));
}

int main(void)
{
	unsetenv("DEBUGINFOD_URLS");
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(types_are_laid_out_as_the_compiler_has_them),
		cmocka_unit_test(lines_are_those_of_addr2line),
		cmocka_unit_test(patterns_name_files_and_lines),
		cmocka_unit_test(stubs_are_those_of_objdump),
		cmocka_unit_test(what_is_missing_or_from_another_build_is_named),
		cmocka_unit_test(libc_is_described_by_the_file_with_its_build_id),
		cmocka_unit_test(debuginfod_is_asked_when_it_is_configured),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
