// Locations, checked by stopping the samples and reading what they say.
#include <string.h>

#include "base/scoped.h"
#include "support.h"

static void expect(const struct sample *sample, const char *what, uint64_t got, int64_t wanted, uint64_t size)
{
	check(got == ((uint64_t)wanted & UINT64_MAX >> (64 - 8 * size)), "%s: %s is %#lx, not %ld\n",
	      sample->name, what, got, wanted);
}

static void expect_at(const struct sample *sample, const struct debug_site *site, const char *name,
		      uint64_t offset, uint64_t size, int64_t wanted)
{
	expect(sample, name,
	       observe(sample, site->address, STOP_THERE, variable_at(sample, site, name), offset, size),
	       wanted, size);
}

static struct debug_value result_of(const struct sample *sample, const struct debug_site *entry)
{
	struct debug_value value;
	struct error err;
	check(debug_return_value(sample->debug, entry, &value, &err), "%s\n", err.message);
	return value;
}

static void expect_result(const struct sample *sample, const char *function, uint64_t offset, int64_t wanted)
{
	const struct debug_site *entry = entry_of(sample, function);
	expect(sample, function,
	       observe(sample, entry->address, STOP_ON_RETURN, result_of(sample, entry), offset, 8), wanted,
	       8);
}

static void arguments_are_found_at_the_first_instruction(void **state)
{
	(void)state;
	static const struct {
		const char *function, *name;
		uint64_t offset, size;
		int64_t wanted;
	} cases[] = {
		{ "narrow", "c", 0, 1, -5 },           { "narrow", "u", 0, 2, 65000 },
		{ "narrow", "yes", 0, 1, 1 },          { "changed_at_once", "n", 0, 8, 40 },
		{ "other_convention", "a", 0, 8, 1 },  { "other_convention", "x", 0, 8, 0x4000000000000000 },
		{ "other_convention", "b", 0, 8, -3 }, { "other_convention", "e", 0, 8, 5 },
		{ "realigned", "pair", 8, 8, 9 },      { "realigned", "on_stack", 0, 8, -77 },
	};
	for (const char *const *name = C_SAMPLES; *name; name++) {
		struct sample sample = sample_open(*name);
		for (size_t i = 0; i < COUNT(cases); i++)
			expect_at(&sample, entry_of(&sample, cases[i].function), cases[i].name,
				  cases[i].offset, cases[i].size, cases[i].wanted);
		assert_non_null(variable_at(&sample, entry_of(&sample, "steps"), "total").unavailable);
		sample_close(&sample);
	}
}

static void results_are_found_or_refused(void **state)
{
	(void)state;
	for (const char *const *name = C_SAMPLES; *name; name++) {
		struct sample sample = sample_open(*name);
		expect_result(&sample, "changed_at_once", 0, 43);
		expect_result(&sample, "make_pair", 8, -6);
		expect_result(&sample, "make_large", 16, 33);
		// Optimisers drop a result that nobody uses.
		bool is_refused = result_of(&sample, entry_of(&sample, "result_ignored")).unavailable;
		check(is_refused == !strstr(*name, "O0"), "%s\n", *name);
		sample_close(&sample);
	}
}

static debug_sites sites_for(const struct sample *sample, __typeof__(debug_inlined) find, const char *text,
			     size_t count)
{
	struct debug_pattern pattern;
	debug_sites sites = { 0 };
	struct error err;
	check(debug_parse_pattern(sample->debug, text, &pattern, &err) &&
		      find(sample->debug, &pattern, &sites, &err),
	      "%s\n", err.message);
	check(count ? sites.count == count : sites.count, "%s: %s has %zu sites\n", sample->name, text,
	      sites.count);
	return sites;
}

static void inlined_copies_and_statements_have_their_own_variables(void **state)
{
	(void)state;
	scoped_memory char *inner = text_format("steps@first.c:%u", line_marked("inner"));
	scoped_memory char *last =
		text_format("st*@samples/*.c+%u", line_marked("last") - line_marked("steps"));
	for (const char *const *name = C_SAMPLES; *name; name++) {
		struct sample sample = sample_open(*name);
		debug_sites sites = sites_for(&sample, debug_inlined, "inlined@first.c", 2);
		expect_at(&sample, sites.items[0], "given", 0, 8, 11);
		expect_at(&sample, sites.items[1], "given", 0, 8, 10);
		vector_free(&sites);

		sites = sites_for(&sample, debug_statements, inner, 1);
		expect_at(&sample, sites.items[0], "start", 0, 8, 111);
		vector_free(&sites);

		sites = sites_for(&sample, debug_statements, last, 1);
		assert_int_equal(sites.items[0]->line, line_marked("last"));
		expect_at(&sample, sites.items[0], "total", 0, 8, 11);
		vector_free(&sites);
		sample_close(&sample);
	}
}

static void globals_statics_and_thread_locals_are_found(void **state)
{
	(void)state;
	static const struct {
		const char *name;
		uint64_t offset, size;
		int64_t wanted;
	} cases[] = { { "exported", 0, 4, -12 },
		      { "twice_named@first.c", 0, 4, 1 },
		      { "twice_named@second.c", 0, 4, 2 },
		      { "per_thread", 8, 8, 6 } };
	for (const char *const *name = C_SAMPLES; *name; name++) {
		struct sample sample = sample_open(*name);
		const struct debug_site *site = entry_of(&sample, "marked");
		for (size_t i = 0; i < COUNT(cases); i++) {
			struct debug_value value = global_in(&sample, cases[i].name);
			// With link-time optimisation, GCC gives thread-local variables no location.
			if (!value.unavailable || strcmp(*name, "lto") != 0)
				expect(&sample, cases[i].name,
				       observe(&sample, site->address, STOP_THERE, value, cases[i].offset,
					       cases[i].size),
				       cases[i].wanted, cases[i].size);
		}
		struct debug_value value;
		struct error err;
		assert_true(debug_global(sample.debug, site, "twice_named", &value, &err));
		assert_int_equal(observe(&sample, site->address, STOP_THERE, value, 0, 4), 2);
		assert_false(debug_global(sample.debug, NULL, "twice_named", &value, &err));
		assert_non_null(strstr(err.message, "twice_named@FILE"));
		sample_close(&sample);
	}
}

static void objects_are_passed_as_cxx_passes_them(void **state)
{
	(void)state;
	static const char *const names[] = { "objects-gcc-O0", "objects-gcc-O2", "objects-clang-O0",
					     "objects-clang-O2" };
	for (size_t i = 0; i < COUNT(names); i++) {
		struct sample sample = sample_open(names[i]);
		const struct debug_site *method = entry_of(&sample, "space::Derived::method");
		assert_string_equal(method->function, "space::Derived::method");
		expect_at(&sample, method, "owner", 0, 8, 14);
		assert_int_equal(variable_at(&sample, method, "referred").type->kind, DEBUG_REFERENCE);
		expect_at(&sample, entry_of(&sample, "space::Derived::make"), "held", 0, 8, 14);
		expect_result(&sample, "space::Derived::make", 0, 14);
		assert_int_equal(observe(&sample, method->address, STOP_THERE,
					 global_in(&sample, "space::Derived::shared"), 0, 4),
				 13);

		struct debug_member member;
		struct error err;
		const struct debug_type *self =
			debug_target(sample.debug, variable_at(&sample, method, "this").type);
		assert_true(debug_find_member(sample.debug, self, "inherited", &member, &err));
		assert_true(debug_find_member(sample.debug, self, "own", &member, &err));
		assert_int_equal(member.offset, 8);
		sample_close(&sample);
	}
}

static void a_mark_has_its_arguments_and_its_semaphore(void **state)
{
	(void)state;
	static const int64_t wanted[] = { 21, -7, 0x12, 4, 3 };
	struct sample sample = sample_open("gcc-O2-5");
	size_t count;
	const struct debug_mark *mark = debug_marks(sample.debug, &count);
	assert_int_equal(count, 1);
	assert_string_equal(mark->provider, "sample");
	assert_string_equal(mark->name, "here");
	assert_int_equal(mark->semaphore, address_of(module_path(sample.module), "mark_semaphore"));
	assert_int_equal(mark->argument_count, COUNT(wanted) + 1);
	for (size_t i = 0; i < COUNT(wanted); i++) {
		uint64_t size = mark->arguments[i].type->size;
		expect(&sample, "an argument",
		       observe(&sample, mark->address, STOP_THERE, mark->arguments[i], 0, size), wanted[i],
		       size);
		assert_int_equal(mark->arguments[i].type->is_signed, i < 2);
	}
	assert_non_null(strstr(mark->arguments[COUNT(wanted)].unavailable, "%fs:16"));
	sample_close(&sample);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arguments_are_found_at_the_first_instruction),
		cmocka_unit_test(results_are_found_or_refused),
		cmocka_unit_test(inlined_copies_and_statements_have_their_own_variables),
		cmocka_unit_test(globals_statics_and_thread_locals_are_found),
		cmocka_unit_test(objects_are_passed_as_cxx_passes_them),
		cmocka_unit_test(a_mark_has_its_arguments_and_its_semaphore),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
