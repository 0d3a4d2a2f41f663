#include <elf.h>
#include <inttypes.h>
#include <string.h>

#include "base/scoped.h"
#include "support.h"

// Prints five numbers for each row of each FDE: the FDE's start and end, the row's start, 1 if the CFA is by
// rsp, and its offset.
static address_list frame_rows(const char *path)
{
	return numbers_from("readelf -wN -wF '%s' | awk '/ CIE/ { start = \"\" }"
			    " / FDE / { split($NF, pc, /[=.]+/); start = pc[2]; end = pc[3] }"
			    " start != \"\" && length($1) == 16 { printf \"%%s %%s %%s %%d %%x\\n\","
			    " start, end, $1, $2 ~ /^rsp/, substr($2, 5) + 0 }'",
			    path);
}

static void facts_come_from_the_headers(void **state)
{
	(void)state;
	struct module *library = open_module(LIBRARY), *program = open_module(PROGRAM);
	assert_string_equal(module_facts(library)->soname, "libsample.so.1");
	assert_string_equal(module_run_path(library), "/opt/sample");
	assert_false(module_facts(library)->is_fixed);
	assert_null(module_facts(library)->interpreter);
	assert_false(module_has_personality(library));
	size_t count;
	const char *const *needed = module_needed(library, &count);
	assert_int_equal(count, 1);
	assert_string_equal(needed[0], "libc.so.6");

	assert_true(module_facts(program)->is_fixed);
	assert_false(module_facts(program)->is_go);
	assert_string_equal(module_facts(program)->interpreter, "/lib64/ld-linux-x86-64.so.2");
	assert_int_equal(module_facts(program)->entry, address_of(PROGRAM, "_start"));
	assert_int_equal(module_facts(program)->end, ROUND_UP(address_of(PROGRAM, "_end"), 4096));
	assert_null(module_run_path(program));
	assert_true(module_has_personality(program));
	module_close(library);
	module_close(program);
}

static void each_unwind_entry_of_libc_is_a_function(void **state)
{
	(void)state;
	struct module *libc = open_module(LIBC);
	address_list ranges =
		numbers_from("readelf -wN -wf " LIBC " | sed -n 's/.* FDE .*pc=\\(.*\\)\\.\\./\\1 /p'");
	for (size_t i = 0; i < ranges.count; i += 2) {
		const struct function *function = module_function_at(libc, ranges.items[i + 1] - 1);
		check(function && function->address == ranges.items[i] && function->has_unwind,
		      "at %" PRIx64 "\n", ranges.items[i]);
	}
	size_t count, signal_frames = 0;
	const struct function *functions = module_functions(libc, &count);
	for (size_t i = 0; i < count; i++) {
		assert_true(i == 0 ||
			    functions[i - 1].address + functions[i - 1].size <= functions[i].address);
		assert_false(functions[i].is_entry && (functions[i].is_plt || functions[i].is_signal_frame));
		signal_frames += functions[i].is_signal_frame;
	}
	assert_int_equal(signal_frames, 1);
	vector_free(&ranges);
	module_close(libc);
}

static void frame_offsets_agree_with_readelf(void **state)
{
	(void)state;
	struct module *libc = open_module(LIBC);
	address_list rows = frame_rows(LIBC);
	// Backwards too, since an answer is kept for the addresses that follow.
	for (size_t step = 0; step < 2 * rows.count; step += 5) {
		const uint64_t *row = &rows.items[step < rows.count ? step : 2 * rows.count - step - 5];
		if (row[2] >= row[1])
			continue;
		int64_t offset;
		enum frame_kind kind = module_frame_offset(libc, row[2], &offset);
		check(row[3] ? kind == FRAME_RSP && offset == (int64_t)row[4] : kind == FRAME_OTHER,
		      "at %" PRIx64 "\n", row[2]);
		if (row[2] == row[0] && !(row[3] && row[4] == 8))
			assert_false(module_function_at(libc, row[0])->is_entry);
	}
	int64_t offset;
	assert_int_equal(module_frame_offset(libc, 0, &offset), FRAME_UNKNOWN);
	vector_free(&rows);
	module_close(libc);
}

static void only_what_is_called_is_an_entry(void **state)
{
	(void)state;
	static const struct {
		const char *path, *symbols_from, *symbol;
		bool is_entry;
	} cases[] = {
		{ LIBRARY, LIBRARY, "plain", true },
		{ LIBRARY, LIBRARY, "bare", true },
		{ LIBRARY, LIBRARY, "framed.cold", false },
		{ LIBRARY, LIBRARY, "frameless.cold", false },
		{ STRIPPED_LIBRARY, LIBRARY, "implementation", true },
		{ STRIPPED_LIBRARY, LIBRARY, "framed.cold", false },
		{ STRIPPED_LIBRARY, LIBRARY, "frameless.cold", false },
		{ PROGRAM, PROGRAM, "main", true },
		{ PROGRAM, PROGRAM, "_start", false },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct module *module = open_module(cases[i].path);
		uint64_t address = address_of(cases[i].symbols_from, cases[i].symbol);
		const struct function *function = module_function_at(module, address);
		check(function && function->address == address && function->is_entry == cases[i].is_entry,
		      "%s in %s\n", cases[i].symbol, cases[i].path);
		module_close(module);
	}
}

static void section_headers_are_not_needed(void **state)
{
	(void)state;
	file_image image = read_image(STRIPPED_LIBRARY);
	Elf64_Ehdr *header = (Elf64_Ehdr *)image.items;
	header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
	struct module *whole = open_module(STRIPPED_LIBRARY), *bare;
	struct error err;
	check(open_image(&bare, image.items, image.count, &err), "%s\n", err.message);

	size_t count, bare_count, plts = 0;
	const struct function *wanted = module_functions(whole, &count),
			      *got = module_functions(bare, &bare_count);
	assert_int_equal(bare_count, count);
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(got[i].address, wanted[i].address);
		assert_int_equal(got[i].is_entry, wanted[i].is_entry);
		assert_int_equal(got[i].is_plt, wanted[i].is_plt);
		plts += got[i].is_plt;
	}
	assert_int_equal(plts, 2);
	assert_int_equal(module_find(bare, "plain")->address, address_of(LIBRARY, "plain"));
	module_close(whole);
	module_close(bare);
	vector_free(&image);
}

static void pointers_into_code_are_found(void **state)
{
	(void)state;
	struct module *library = open_module(STRIPPED_LIBRARY), *program = open_module(PROGRAM);
	assert_true(list_holds(module_data_pointers(library), address_of(LIBRARY, "only_in_table")));
	assert_true(list_holds(module_data_pointers(library), address_of(LIBRARY, "implementation")));
	assert_false(list_holds(module_data_pointers(library), address_of(LIBRARY, "frameless")));
	assert_true(list_holds(module_data_pointers(program), address_of(PROGRAM, "in_data")));
	assert_false(list_holds(module_data_pointers(program), address_of(PROGRAM, "catches")));
	assert_int_equal(module_text_relocations(library)->count, 0);
	module_close(library);
	module_close(program);

	struct module *rewritten = open_module(SAMPLES "libtextrel.so");
	assert_int_equal(module_text_relocations(rewritten)->count, 1);
	assert_int_equal(module_text_relocations(rewritten)->items[0],
			 address_of(SAMPLES "libtextrel.so", "rewritten"));
	module_close(rewritten);
}

static void a_landing_pad_follows_the_return_of_the_function_that_catches(void **state)
{
	(void)state;
	struct module *program = open_module(PROGRAM);
	address_list pad = numbers_from("objdump -d --no-show-raw-insn --disassemble=catches " PROGRAM
					" | grep -A1 -m1 -w ret | tail -1 | cut -d: -f1");
	assert_true(list_holds(module_landing_pads(program), pad.items[0]));
	assert_false(list_holds(module_landing_pads(program), address_of(PROGRAM, "catches")));
	vector_free(&pad);
	module_close(program);
}

static void labels_and_sections_agree_with_binutils(void **state)
{
	(void)state;
	struct module *library = open_module(LIBRARY);
	address_list wanted = numbers_from("nm " LIBRARY " | awk '$2 ~ /[tTiW]/ { print $1 }' | sort -u");
	size_t count;
	const struct label *labels = module_labels(library, &count);
	uint64_t constants = address_of(LIBRARY, "constants");
	assert_int_equal(count, wanted.count);
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(labels[i].address, wanted.items[i]);
		assert_int_equal(labels[i].is_object, labels[i].address == constants);
	}
	vector_free(&wanted);

	wanted = numbers_from("objdump -hw " LIBRARY " | awk '/CODE/ { print $4, $3 }'");
	const struct address_range *sections = module_code_sections(library, &count);
	assert_int_equal(2 * count, wanted.count);
	assert_memory_equal(sections, wanted.items, count * sizeof(*sections));
	vector_free(&wanted);
	module_close(library);
}

static void go_functions_are_known_with_or_without_symbols(void **state)
{
	(void)state;
	static const char *const paths[] = { SAMPLES "go-program", SAMPLES "go-program-stripped" };
	static const struct {
		const char *symbol;
		bool is_hazard;
	} cases[] = {
		{ "main.target", false },        { "runtime.mallocgc", false },
		{ "runtime.memmove", true },     { "runtime.morestack.abi0", true },
		{ "runtime.goexit.abi0", true }, { "runtime.newstack.abi0", true },
		{ "runtime.sigtrampgo", true },  { "gogo", true },
	};
	address_list size = numbers_from("nm -S %s | awk '$4 == \"main.target\" { print $2 }'", paths[0]);
	for (size_t i = 0; i < COUNT(paths); i++) {
		struct module *module = open_module(paths[i]);
		assert_true(module_facts(module)->is_go);
		const struct function *target = module_find(module, "main.target");
		check(target, "no main.target in %s\n", paths[i]);
		assert_int_equal(target->address, address_of(paths[0], "main.target"));
		assert_int_equal(target->size, size.items[0]);
		int64_t offset;
		assert_int_equal(module_frame_offset(module, target->address, &offset), FRAME_RSP);
		assert_int_equal(offset, 8);
		for (size_t j = 0; j < COUNT(cases); j++) {
			const struct function *function =
				module_function_at(module, address_of(paths[0], cases[j].symbol));
			check(function &&
				      (module_probe_hazard(module, function) != NULL) == cases[j].is_hazard,
			      "%s in %s\n", cases[j].symbol, paths[i]);
		}
		module_close(module);
	}
	vector_free(&size);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(facts_come_from_the_headers),
		cmocka_unit_test(each_unwind_entry_of_libc_is_a_function),
		cmocka_unit_test(frame_offsets_agree_with_readelf),
		cmocka_unit_test(only_what_is_called_is_an_entry),
		cmocka_unit_test(section_headers_are_not_needed),
		cmocka_unit_test(pointers_into_code_are_found),
		cmocka_unit_test(a_landing_pad_follows_the_return_of_the_function_that_catches),
		cmocka_unit_test(labels_and_sections_agree_with_binutils),
		cmocka_unit_test(go_functions_are_known_with_or_without_symbols),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
