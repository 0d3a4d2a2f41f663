#include <inttypes.h>
#include <string.h>

#include "base/scoped.h"
#include "support.h"

#define LEGACY_RUST "_ZN4shop4cart5total17h0123456789abcdefE"
#define MODERN_RUST "_RNvNtCs1234_4shop4till4open"

// The only match.
static struct function_match match_one(struct module *module, const char *glob)
{
	function_matches matches = { 0 };
	module_match(module, glob, &matches);
	check(matches.count == 1, "%s has %zu matches\n", glob, matches.count);
	struct function_match match = matches.items[0];
	vector_free(&matches);
	return match;
}

static size_t match_count(struct module *module, const char *glob)
{
	function_matches matches = { 0 };
	module_match(module, glob, &matches);
	size_t count = matches.count;
	vector_free(&matches);
	return count;
}

static void a_glob_matches_the_symbols_it_should(void **state)
{
	(void)state;
	static const struct {
		const char *path, *glob, *symbols[3];
	} cases[] = {
		{ LIBRARY, "plain", { "plain" } },
		{ LIBRARY, "*plain", { "plain" } },
		{ LIBRARY, "pl", { NULL } },
		{ LIBRARY, "frame[dl]*", { "frameless", "framed" } },
		{ LIBRARY, "cloned", { "cloned.constprop.0" } },
		{ LIBRARY, "split", { "split" } },
		{ LIBRARY, "split.part.0", { "split.part.0" } },
		{ LIBRARY, "lone", { "lone.part.0" } },
		{ LIBRARY, "constants", { NULL } },
		{ LIBRARY, "versioned", { "old_versioned", "new_versioned" } },
		{ STRIPPED_LIBRARY, "versioned", { "old_versioned@@V1", "new_versioned@@V1" } },
		{ STRIPPED_LIBRARY, "versioned@V1", { "old_versioned@@V1" } },
		{ STRIPPED_LIBRARY, "versioned@@V2", { "new_versioned@@V1" } },
		{ STRIPPED_LIBRARY, "lib*", { NULL } },
		{ LIBRARY, "shop::cart::total", { LEGACY_RUST } },
		{ LIBRARY, "shop::cart::total::h0123456789abcdef", { LEGACY_RUST } },
		{ LIBRARY, "shop::till::open", { MODERN_RUST } },
		{ LIBRARY, "shop::*", { LEGACY_RUST, MODERN_RUST } },
		{ PROGRAM, "_ZN4shop4Cart3addEi", { "_ZN4shop4Cart3addEi" } },
		{ PROGRAM, "shop::Cart::add", { "_ZN4shop4Cart3addEi", "_ZN4shop4Cart3addEPKc" } },
		{ PROGRAM, "shop::Cart::add(char const*)", { "_ZN4shop4Cart3addEPKc" } },
		{ PROGRAM, "*(char const*)", { "_ZN4shop4Cart3addEPKc" } },
		{ PROGRAM, "shop::Cart::label", { "_ZN4shop4Cart5labelB5cxx11Ev" } },
		{ PROGRAM, "shop::Cart::operator[]", { "_ZN4shop4CartixEi" } },
		{ PROGRAM, "*operator*", { "_ZN4shop4CartixEi" } },
		{ PROGRAM, "shop::twice<long>", { "_ZN4shop5twiceIlEET_S1_" } },
		{ PROGRAM, "shop::twice<long>(long)", { "_ZN4shop5twiceIlEET_S1_" } },
		{ PROGRAM, "long*", { NULL } },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct module *module = open_module(cases[i].path);
		function_matches matches = { 0 };
		module_match(module, cases[i].glob, &matches);
		address_list found = { 0 };
		vector_each(match, &matches)
			vector_push(&found, match->function->address);
		size_t count = 0;
		for (const char *symbol; (symbol = cases[i].symbols[count]); count++)
			check(list_holds(&found, address_of(cases[i].path, symbol)), "%s misses %s\n",
			      cases[i].glob, symbol);
		check(found.count == count, "%s has %zu matches\n", cases[i].glob, found.count);
		vector_free(&found);
		vector_free(&matches);
		module_close(module);
	}
}

static void names_are_shown_and_matched_as_cxxfilt_writes_them(void **state)
{
	(void)state;
	static const struct {
		const char *path, *symbol;
	} cases[] = {
		{ LIBRARY, LEGACY_RUST },
		{ LIBRARY, MODERN_RUST },
		{ PROGRAM, "_ZN4shop4Cart3addEPKc" },
		{ PROGRAM, "_ZN4shop4Cart5labelB5cxx11Ev" },
		{ PROGRAM, "_ZN4shop5twiceIlEET_S1_" },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct module *module = open_module(cases[i].path);
		scoped_memory char *brief = line_from("c++filt --no-verbose %s", cases[i].symbol);
		scoped_memory char *verbose = line_from("c++filt %s", cases[i].symbol);
		struct function_match match = match_one(module, cases[i].symbol);
		assert_string_equal(match.name, brief);
		assert_ptr_equal(match_one(module, brief).function, match.function);
		assert_ptr_equal(match_one(module, verbose).function, match.function);
		module_close(module);
	}
}

static void the_alias_that_was_asked_for_is_shown(void **state)
{
	(void)state;
	struct module *module = open_module(LIBRARY);
	assert_string_equal(match_one(module, "alias_of_*").name, "alias_of_plain");
	assert_string_equal(module_function_name(module, module_find(module, "__p")), "plain");
	module_close(module);
}

static void an_ifunc_name_gives_its_resolver(void **state)
{
	(void)state;
	struct module *module = open_module(LIBRARY);
	assert_true(match_one(module, "chosen").is_resolver);
	assert_true(match_one(module, "cho*").is_resolver);
	assert_false(match_one(module, "choose").is_resolver);
	assert_int_equal(match_one(module, "chosen").function->address, address_of(LIBRARY, "choose"));
	module_close(module);

	struct module *libc = open_module(LIBC);
	assert_int_equal(match_count(libc, "memcpy"), 2);
	assert_true(match_one(libc, "memcpy@GLIBC_2.14").is_resolver);
	assert_false(match_one(libc, "memcpy@GLIBC_2.2.5").is_resolver);
	assert_int_equal(module_find(libc, "memcpy")->address, address_of(LIBC, "memcpy@@GLIBC_2.14"));
	module_close(libc);
}

static void a_function_without_a_symbol_goes_by_its_offset(void **state)
{
	(void)state;
	struct module *module = open_module(STRIPPED_LIBRARY);
	uint64_t address = address_of(LIBRARY, "only_in_table");
	scoped_memory char *name = text_format("libsample-stripped.so+0x%" PRIx64, address);
	scoped_memory char *by_soname = text_format("libsample.so.1+0x%" PRIx64, address);
	assert_string_equal(match_one(module, name).name, name);
	assert_int_equal(match_one(module, by_soname).function->address, address);
	assert_int_equal(match_count(module, "*+0x*"), 3); // also the clone and the IFUNC's implementation
	assert_int_equal(match_count(module, "other.so+0x*"), 0);
	module_close(module);
}

// Enough look-ups that the later ones go through the index.
static void every_export_of_libc_is_found_by_name(void **state)
{
	(void)state;
	struct module *libc = open_module(LIBC);
	FILE *exports = popen("nm -D --defined-only --without-symbol-versions " LIBC, "r");
	check(exports, "cannot run nm\n");
	uint64_t address;
	char kind, name[256];
	size_t checked = 0;
	while (fscanf(exports, "%" SCNx64 " %c %255s", &address, &kind, name) == 3) {
		if (!strchr("TWi", kind))
			continue;
		function_matches matches = { 0 };
		module_match(libc, name, &matches);
		size_t found = 0;
		vector_each(match, &matches)
			found += match->function->address == address && match->is_resolver == (kind == 'i');
		check(found == 1, "%s at %" PRIx64 " was found %zu times\n", name, address, found);
		vector_free(&matches);
		checked++;
	}
	pclose(exports);
	assert_true(checked > 2000);
	module_close(libc);
}

static void a_near_name_is_suggested(void **state)
{
	(void)state;
	struct module *module = open_module(PROGRAM);
	assert_string_equal(module_suggest(module, "cathces"), "catches");
	assert_string_equal(module_suggest(module, "shop::Cart::ad"), "shop::Cart::add");
	assert_null(module_suggest(module, "nothing_like_it"));
	module_close(module);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_glob_matches_the_symbols_it_should),
		cmocka_unit_test(names_are_shown_and_matched_as_cxxfilt_writes_them),
		cmocka_unit_test(the_alias_that_was_asked_for_is_shown),
		cmocka_unit_test(an_ifunc_name_gives_its_resolver),
		cmocka_unit_test(a_function_without_a_symbol_goes_by_its_offset),
		cmocka_unit_test(every_export_of_libc_is_found_by_name),
		cmocka_unit_test(a_near_name_is_suggested),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
