// Damaged debug information gives errors, or answers that keep the header's promises; never a crash.
#include <elf.h>
#include <string.h>

#include "base/scoped.h"
#include "support.h"

static unsigned values_seen;

static void explore_type(struct debug *debug, const struct debug_type *type, int depth)
{
	assert_non_null(type->name);
	if (depth > 2)
		return;
	size_t count;
	struct debug_member member;
	struct error err;
	debug_find_member(debug, type, "inner", &member, &err);
	debug_enumerators(debug, type, &count);
	const struct debug_member *members = debug_members(debug, type, &count);
	for (size_t i = 0; i < count; i++)
		explore_type(debug, members[i].type, depth + 1);
	explore_type(debug, debug_target(debug, type), depth + 1);
}

static void explore_value(struct debug *debug, const struct debug_value *value)
{
	explore_type(debug, value->type, 0);
	if (value->unavailable)
		return;
	uint64_t offset = 0;
	assert_true(value->location.count);
	for (size_t i = 0; i < value->location.count; i++) {
		const struct debug_piece *piece = &value->location.pieces[i];
		assert_int_equal(piece->offset, offset);
		assert_true(piece->number < 16);
		assert_int_equal(piece->expression != NULL,
				 piece->kind == PIECE_MEMORY || piece->kind == PIECE_VALUE);
		offset += piece->size;
	}
	assert_int_equal(offset, value->type->size);
	values_seen++;
}

static void explore_site(struct debug *debug, const struct debug_site *site)
{
	const struct debug_variable *variables;
	size_t count = 0;
	struct debug_value value;
	struct debug_line line;
	struct error err;
	debug_variables(debug, site, &variables, &count, &err);
	for (size_t i = 0; i < count; i++)
		explore_value(debug, &variables[i].value);
	if (debug_return_value(debug, site, &value, &err))
		explore_value(debug, &value);
	debug_line_at(debug, site->address, &line);
}

static void explore(struct module *module)
{
	static const char *const globals[] = { "the_shape",  "the_handler", "the_hidden",
					       "per_thread", "twice_named", "space::Derived::shared" };
	struct debug *debug = debug_open(module);
	struct error err;
	debug_sites sites = { 0 };
	debug_inlined(debug, &(struct debug_pattern){ .function = "*" }, &sites, &err);
	debug_statements(debug, &(struct debug_pattern){ "*", "*", "*", false }, &sites, &err);
	size_t count;
	const struct function *functions = module_functions(module, &count);
	for (size_t i = 0; i < count; i++) {
		const struct debug_site *site;
		if (debug_entry(debug, functions[i].address, &site, &err))
			vector_push(&sites, site);
		if (debug_statement_at(debug, functions[i].address + functions[i].size / 2, &site, &err))
			vector_push(&sites, site);
	}
	vector_each(site, &sites)
		explore_site(debug, *site);
	for (size_t i = 0; i < COUNT(globals); i++) {
		struct debug_value value;
		if (debug_global(debug, i % 2 && sites.count ? sites.items[0] : NULL, globals[i], &value,
				 &err))
			explore_value(debug, &value);
	}
	const struct debug_mark *marks = debug_marks(debug, &count);
	for (size_t i = 0; i < count; i++) {
		for (size_t argument = 0; argument < marks[i].argument_count; argument++)
			explore_value(debug, &marks[i].arguments[argument]);
	}
	debug_stubs(debug, &count);
	vector_free(&sites);
	debug_close(debug);
}

// The sections that are not loaded follow those that are, and the symbol table follows them.
static struct address_range debug_sections(const file_image *image)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)image->items;
	const Elf64_Shdr *section = (const Elf64_Shdr *)(image->items + header->e_shoff) + 1;
	while (section->sh_flags & SHF_ALLOC)
		section++;
	uint64_t start = section->sh_offset;
	while (section->sh_type != SHT_SYMTAB)
		section++;
	return (struct address_range){ start, section->sh_offset - start };
}

static void random_damage_is_survived(void **state)
{
	(void)state;
	static const char *const names[] = { "gcc-O0-4",   "gcc-O2-5",       "gcc-O2-4",         "clang-O2-5",
					     "clang-O0-4", "objects-gcc-O2", "objects-clang-O2", "type-units",
					     "lto",        "zdebug" };
	const char *more = getenv("DAMAGE_ROUNDS");
	unsigned long rounds = more ? strtoul(more, NULL, 10) : 60;
	unsigned short seed[3] = { 1, 2, 3 };
	for (size_t i = 0; i < COUNT(names); i++) {
		scoped_memory char *path = text_format(DEBUG_SAMPLES "%s.so", names[i]);
		for (unsigned long round = 0; round < rounds; round++) {
			file_image image = read_image(path);
			struct address_range range = debug_sections(&image);
			check(range.size, "%s has no debug sections\n", path);
			for (long wounds = 1 + nrand48(seed) % 12; wounds--;) {
				uint8_t *byte =
					&image.items[range.address + (uint64_t)nrand48(seed) % range.size];
				*byte = (uint8_t)(round % 2 ? nrand48(seed) : *byte ^ 1 << nrand48(seed) % 8);
			}
			struct module *module;
			struct error err;
			assert_true(open_image(&module, image.items, image.count, &err));
			explore(module);
			module_close(module);
			vector_free(&image);
		}
	}
	// Most of the damage must be slight enough to reach the code that reads locations.
	assert_true(values_seen > 10 * rounds * COUNT(names));
}

int main(void)
{
	unsetenv("DEBUGINFOD_URLS");
	const struct CMUnitTest tests[] = { cmocka_unit_test(random_damage_is_survived) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
