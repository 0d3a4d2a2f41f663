#include <elf.h>
#include <string.h>

#include "base/scoped.h"
#include "support.h"

static void the_wrong_kind_of_file_is_refused_by_name(void **state)
{
	(void)state;
	static const struct {
		size_t offset;
		uint8_t value;
		const char *message;
	} cases[] = {
		{ 0, '#', "not an ELF file" },
		{ EI_CLASS, ELFCLASS32, "32-bit" },
		{ offsetof(Elf64_Ehdr, e_machine), EM_AARCH64, "another CPU" },
		{ offsetof(Elf64_Ehdr, e_type), ET_REL, "neither an executable nor a shared library" },
		{ sizeof(Elf64_Ehdr) + offsetof(Elf64_Phdr, p_filesz) + 4, 1, "beyond the end of the file" },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		file_image image = read_image(LIBRARY);
		image.items[cases[i].offset] = cases[i].value;
		struct module *module;
		struct error err;
		assert_false(open_image(&module, image.items, image.count, &err));
		check(strstr(err.message, cases[i].message), "got: %s\n", err.message);
		vector_free(&image);
	}
}

// Whatever the damage, functions lie in order within the file's code.
static void ask_everything(struct module *module)
{
	size_t count, label_count;
	const struct function *functions = module_functions(module, &count);
	for (size_t i = 0; i < count; i++) {
		uint64_t available;
		int64_t offset;
		assert_non_null(module_bytes(module, functions[i].address, &available));
		assert_in_range(functions[i].size, 1, available);
		assert_true(i == 0 ||
			    functions[i - 1].address + functions[i - 1].size <= functions[i].address);
		assert_non_null(module_function_name(module, &functions[i]));
		module_frame_offset(module, functions[i].address + functions[i].size - 1, &offset);
		module_probe_hazard(module, &functions[i]);
	}
	function_matches matches = { 0 };
	module_match(module, "*a*", &matches);
	module_match(module, "*@V1", &matches);
	vector_free(&matches);
	module_suggest(module, "plian");
	module_labels(module, &label_count);
	module_landing_pads(module);
	module_data_pointers(module);
	module_text_relocations(module);
}

static void damage_repeatedly(const char *path, int rounds, size_t bytes_a_round)
{
	file_image image = read_image(path);
	scoped_memory uint8_t *copy = allocate(image.count, 1);
	unsigned seed = 1;
	int opened = 0;
	for (int round = 0; round < rounds; round++) {
		memcpy(copy, image.items, image.count);
		for (size_t i = 0; i < bytes_a_round; i++)
			copy[rand_r(&seed) % image.count] = (uint8_t)(i % 4 ? rand_r(&seed) : 0xff);
		size_t size = round % 8 ? image.count : rand_r(&seed) % image.count;
		struct module *module;
		struct error err;
		if (open_image(&module, copy, size, &err)) {
			module_has_personality(module);
			ask_everything(module);
			module_close(module);
			opened++;
		} else {
			assert_non_null(strstr(err.message, "image"));
		}
	}
	assert_in_range(opened, rounds / 4, rounds - 1);
	vector_free(&image);
}

static void damaged_files_are_refused_or_read_safely(void **state)
{
	(void)state;
	damage_repeatedly(LIBRARY, 2000, 60);
	damage_repeatedly(STRIPPED_LIBRARY, 2000, 60);
	damage_repeatedly(PROGRAM, 2000, 60);
	damage_repeatedly(SAMPLES "go-program-stripped", 24, 4000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_wrong_kind_of_file_is_refused_by_name),
		cmocka_unit_test(damaged_files_are_refused_or_read_safely),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
