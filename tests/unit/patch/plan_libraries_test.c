// Plans every function of real libraries. The plans are run, and checked against objdump.
#include <dlfcn.h>
#include <fcntl.h>
#include <regex.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <time.h>

#include "../arch/support.h"
#include "base/scoped.h"
#include "base/sorted.h"
#include "live.h"

static const char *const libraries[] = { "libc.so.6", "libm.so.6", "ld-linux-x86-64.so.2", "libdw.so.1" };

struct tally {
	size_t entries, without_trap, refused;
};

static bool any_number(int64_t number)
{
	(void)number;
	return true;
}

// In a seeded order, since plans must not overlap whichever comes first.
static struct tally plan_all(struct live_module *live, struct plan_wishes wishes, const syscall_sites *sites)
{
	size_t count;
	const struct function *functions = module_functions(live->module, &count);
	scoped_memory size_t *order = allocate(count, sizeof(*order));
	uint64_t seed = 7;
	for (size_t i = 0; i < count; i++) {
		size_t other = next_random(&seed) % (i + 1);
		order[i] = order[other];
		order[other] = i;
	}
	struct tally tally = { 0 };
	for (size_t i = 0; i < count; i++) {
		const struct function *function = &functions[order[i]];
		wishes.syscall_count = 0;
		vector_each(site, sites)
			if (site->function == function && wishes.syscall_count++ == 0)
				wishes.syscalls = site;
		// The plan that this replaces must leave nothing behind.
		planner_plan(live->planner, function, &(struct plan_wishes){ .entry = true });
		const struct function_plan *plan = planner_plan(live->planner, function, &wishes);
		live_add(live, plan);
		bool is_refused = plan->entry_refusal || plan->return_refusal;
		if (function->is_entry && !plan->is_cold_part) {
			tally.entries++;
			tally.without_trap += !is_refused && !plan->has_trap;
			tally.refused += is_refused;
		}
	}
	return tally;
}

static const struct plan_wishes everything = { .entry = true, .returns = true, .may_replace_return = true };

static void nearly_every_function_gets_both_probes_without_a_trap(void **state)
{
	(void)state;
	for (size_t i = 0; i < COUNT(libraries); i++) {
		struct live_module live;
		live_open(&live, live_library(libraries[i]));
		struct tally tally = plan_all(&live, everything, &(syscall_sites){ 0 });
		check(tally.entries > 100 && tally.without_trap * 100 >= tally.entries * 99 &&
			      tally.refused <= 3,
		      "%s: %zu of %zu, and %zu refused\n", libraries[i], tally.without_trap, tally.entries,
		      tally.refused);
		live_close(&live);
	}
}

// Running them.

static int compare_words(const void *a, const void *b)
{
	return strcmp(a, b);
}

enum { ROUNDS = 300 };

static uint64_t exercise_libraries(void)
{
	void *libm = dlopen("libm.so.6", RTLD_NOW);
	static const char *const names[] = { "sin",    "tan",  "exp", "log",  "erf",
					     "lgamma", "cbrt", "j1",  "asinh" };
	static char words[ROUNDS][96];
	regex_t pattern;
	regcomp(&pattern, "([0-9]+)\\.[0-4]+|(Mon|Tue)", REG_EXTENDED);
	uint64_t digest = 0;
	for (int i = 0; i < ROUNDS; i++) {
		double (*function)(double) = (double (*)(double))dlsym(libm, names[i % COUNT(names)]);
		int size = snprintf(words[i], sizeof(words[i]), "%.*g %#x %a ", i % 17,
				    function(i / 7.0 + 0.1), i, i / 3.0);
		struct tm date;
		strftime(words[i] + size, sizeof(words[i]) - (size_t)size, "%a %F",
			 gmtime_r(&(time_t){ i * 1000003L }, &date));
		regmatch_t match = { 0 };
		digest += (uint64_t)regexec(&pattern, words[i], 1, &match, 0);
		digest = digest * 31 + (uint64_t)match.rm_eo +
			 (uint64_t)(int64_t)(strtod(words[i], NULL) > 0.5);
	}
	regfree(&pattern);
	qsort(words, ROUNDS, sizeof(words[0]), compare_words);
	scoped_file file = tmpfile();
	for (int i = 0; i < ROUNDS; i++)
		fputs(words[i], file);
	fseek(file, 0, SEEK_SET);
	for (int c; (c = fgetc(file)) != EOF;)
		digest = digest * 31 + (uint64_t)c;
	return digest;
}

static int run_patched(const void *wishes)
{
	uint64_t expected = exercise_libraries();
	static struct live_module modules[COUNT(libraries)];
	for (size_t i = 0; i < COUNT(libraries); i++) {
		live_open(&modules[i], live_library(libraries[i]));
		syscall_sites sites = { 0 };
		planner_find_syscalls(modules[i].planner, any_number, &sites);
		plan_all(&modules[i], *(const struct plan_wishes *)wishes, &sites);
	}
	for (size_t i = 0; i < COUNT(libraries); i++)
		live_apply(&modules[i]);
	if (exercise_libraries() != expected)
		return 1;
	size_t called = 0;
	uint64_t syscalls = 0;
	for (size_t i = 0; i < COUNT(libraries); i++) {
		for (size_t n = 0; n < modules[i].plans.count; n++) {
			const struct live_counts *counts = &modules[i].counts[n];
			if (modules[i].plans.items[n]->returns && counts->entries != counts->returns)
				return 2;
			called += counts->entries > 0;
			syscalls += counts->syscalls;
		}
	}
	return called > 150 && syscalls > 0 ? 0 : 3;
}

static void patched_libraries_compute_the_same_and_every_call_returns(void **state)
{
	(void)state;
	assert_int_equal(run_in_child(run_patched, &everything), 0);
	assert_int_equal(run_in_child(run_patched, &(struct plan_wishes){ .entry = true }), 0);
	assert_int_equal(run_in_child(run_patched, &(struct plan_wishes){ .entry = true, .returns = true }),
			 0);
}

// A point before each instruction, or with `one_in` before a seeded choice, along with entries and returns.
static void plan_instructions(struct live_module *live, uint64_t one_in, size_t *wished, size_t *refused)
{
	size_t count;
	const struct function *functions = module_functions(live->module, &count);
	address_list *wanted = allocate(count, sizeof(*wanted)), all = { 0 };
	uint64_t seed = 11;
	for (size_t i = 0; i < count; i++) {
		const struct function *owner = planner_function_for(live->planner, functions[i].address);
		all.count = 0;
		live_instructions(live, &functions[i], &all);
		vector_each(address, &all)
			if (owner && next_random(&seed) % one_in == 0)
				vector_push(&wanted[owner - functions], *address);
	}
	for (size_t i = 0; i < count; i++) {
		struct plan_wishes wishes = next_random(&seed) % 2 ? everything : (struct plan_wishes){ 0 };
		if (wanted[i].count)
			sort_by_key(wanted[i].items, wanted[i].count, sizeof(uint64_t));
		wishes.instructions = wanted[i].items;
		wishes.instruction_count = wanted[i].count;
		const struct function_plan *plan = planner_plan(live->planner, &functions[i], &wishes);
		live_add(live, plan);
		// Padding is no instruction.
		vector_each(address, &wanted[i]) {
			const char *refusal = plan_instruction_refusal(plan, *address);
			*refused += refusal && !strstr(refusal, "not the start");
		}
		*wished += wanted[i].count;
		vector_free(&wanted[i]);
	}
	vector_free(&all);
	free(wanted);
}

static int run_with_instruction_points(const void *one_in)
{
	uint64_t expected = exercise_libraries(), hits = 0;
	static struct live_module modules[3];
	size_t wished = 0, refused = 0;
	for (size_t i = 0; i < COUNT(modules); i++) {
		live_open(&modules[i], live_library(libraries[i]));
		plan_instructions(&modules[i], *(const uint64_t *)one_in, &wished, &refused);
	}
	if (refused * 1000 > wished)
		return 2;
	for (size_t i = 0; i < COUNT(modules); i++)
		live_apply(&modules[i]);
	if (exercise_libraries() != expected)
		return 1;
	for (size_t i = 0; i < COUNT(modules); i++)
		for (size_t n = 0; n < modules[i].plans.count; n++)
			hits += modules[i].counts[n].instructions;
	return hits > 100000 ? 0 : 3;
}

static void libraries_compute_the_same_with_points_before_their_instructions(void **state)
{
	(void)state;
	assert_int_equal(run_in_child(run_with_instruction_points, &(uint64_t){ 1 }), 0);
	assert_int_equal(run_in_child(run_with_instruction_points, &(uint64_t){ 5 }), 0);
}

// Checking them against objdump.

enum byte_fact { EDITED = 1, BURIED = 2, MOVED = 4, RETARGETED = 8, FOUND_SYSCALL = 16 };

// BURIED is for overwritten bytes at which control must never arrive.
static uint8_t *map_facts(const struct live_module *live)
{
	uint8_t *facts = allocate(module_facts(live->module)->end, 1);
	uint64_t origin = live->out.code.origin - live->out.bias;
	vector_each(mark, &live->out.marks)
		if (mark->flags & MARK_LANDING)
			facts[origin + (uint64_t)(int64_t)mark->original] |= MOVED;
	vector_each(edit, &live->out.edits) {
		uint64_t at = origin + (uint64_t)(int64_t)edit->at;
		for (size_t i = 0; i < edit->size; i++) {
			check(!(facts[at + i] & EDITED), "two edits change %#lx\n", at + i);
			facts[at + i] |= EDITED | (i > 0 || edit->kind == EDIT_ISLAND ? BURIED : 0) |
					 (edit->kind == EDIT_RETARGET ? RETARGETED : 0);
		}
	}
	return facts;
}

struct listed_instruction {
	uint64_t address, target;
	bool is_call, is_syscall, is_filler, falls_through;
};

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool parse_line(char *line, struct listed_instruction *listed)
{
	char *text;
	*listed = (struct listed_instruction){ .address = strtoull(line, &text, 16) };
	if (line[0] != ' ' || !starts_with(text, ":\t"))
		return false;
	text += 2;
	listed->is_filler = strstr(text, "nop") == text || starts_with(text, "int3") ||
			    starts_with(text, "xchg   %ax,%ax") || strstr(text, "cs nopw");
	static const char *const prefixes[] = { "bnd ", "notrack ", "repz ", "addr32 " };
	for (size_t i = 0; i < COUNT(prefixes); i++)
		text += starts_with(text, prefixes[i]) ? strlen(prefixes[i]) : 0;
	listed->is_call = starts_with(text, "call");
	listed->is_syscall = starts_with(text, "syscall");
	listed->falls_through = !starts_with(text, "jmp") && !starts_with(text, "ret") &&
				!starts_with(text, "ud2") && !starts_with(text, "hlt");
	const char *comment = strstr(text, "# ");
	if (listed->is_call || text[0] == 'j' || starts_with(text, "loop") || starts_with(text, "xbegin"))
		listed->target = strtoull(text + strcspn(text, " "), NULL, 16);
	else if (comment)
		listed->target = strtoull(comment + 2, NULL, 16);
	return true;
}

static void check_against_objdump(const struct live_module *live, const uint8_t *facts, size_t site_count)
{
	scoped_memory char *command =
		text_format("objdump -d --no-show-raw-insn '%s'", module_path(live->module));
	FILE *listing = popen(command, "r"); // NOLINT(cert-env33-c)
	assert_non_null(listing);
	size_t branches = 0;
	size_t syscalls = 0;
	struct listed_instruction last = { 0 };
	bool is_reached = false;
	for (char line[1024]; fgets(line, sizeof(line), listing);) {
		struct listed_instruction i;
		if (!parse_line(line, &i))
			continue;
		if (last.target && last.target < module_facts(live->module)->end &&
		    (facts[last.target] & BURIED)) {
			bool is_redirected =
				(facts[last.address] & MOVED) || (facts[i.address - 1] & RETARGETED);
			check(is_redirected && !last.is_call && (facts[last.target] & MOVED),
			      "%#lx leads into an edit\n", last.address);
		}
		// Control may run into an edit only from an instruction that is moved, and no longer runs.
		check(!(facts[i.address] & BURIED) || !is_reached ||
			      ((facts[last.address] & MOVED) && !last.is_call),
		      "%#lx runs into an edit\n", last.address);
		check(!i.is_syscall || (facts[i.address] & FOUND_SYSCALL), "the syscall at %#lx was missed\n",
		      i.address);
		is_reached = i.falls_through && (is_reached || !i.is_filler);
		branches += i.target != 0;
		syscalls += i.is_syscall;
		last = i;
	}
	assert_int_equal(pclose(listing), 0);
	assert_true(branches > 1000);
	assert_int_equal(syscalls, site_count);
}

static void objdump_sees_no_way_into_overwritten_bytes(void **state)
{
	(void)state;
	const struct plan_wishes wishes[] = { everything, { .entry = true } };
	for (size_t i = 0; i < 2 * COUNT(libraries); i++) {
		struct live_module live;
		live_open(&live, live_library(libraries[i / 2]));
		syscall_sites sites = { 0 };
		planner_find_syscalls(live.planner, any_number, &sites);
		plan_all(&live, wishes[i % 2], &sites);
		scoped_memory uint8_t *facts = map_facts(&live);
		vector_each(site, &sites)
			facts[site->address] |= FOUND_SYSCALL;
		check_against_objdump(&live, facts, sites.count);
		vector_free(&sites);
		live_close(&live);
	}
}

// Damage turns code into data, overlapping instructions and branches to anywhere.
static void plans_for_damaged_code_do_not_overlap(void **state)
{
	(void)state;
	struct live_module intact;
	live_open(&intact, live_library("ld-linux-x86-64.so.2"));
	size_t count;
	const struct code_segment *code = module_code(intact.module, &count);
	uint64_t seed = 3;
	for (size_t spacing = 2; spacing <= 512; spacing *= 2) {
		scoped_fd original = open(module_path(intact.module), O_RDONLY);
		int copy = memfd_create("damaged", 0);
		assert_true(sendfile(copy, original, NULL, INT32_MAX) > 0);
		for (uint64_t at = 0; at < code->size; at += 1 + next_random(&seed) % spacing)
			assert_int_equal(pwrite(copy, &(uint8_t){ (uint8_t)next_random(&seed) }, 1,
						(off_t)(code->file_offset + at)),
					 1);
		struct live_module live = { 0 };
		struct error err;
		assert_true(module_open(&live.module, copy, "damaged", &err));
		live.planner = planner_create(live.module);
		live.counts = intact.counts;
		syscall_sites sites = { 0 };
		planner_find_syscalls(live.planner, any_number, &sites);
		plan_all(&live, everything, &sites);
		assert_true(live.out.edits.count > 0);
		free(map_facts(&live));
		vector_free(&sites);
		live.counts = NULL;
		live_close(&live);
	}
	live_close(&intact);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(nearly_every_function_gets_both_probes_without_a_trap),
		cmocka_unit_test(patched_libraries_compute_the_same_and_every_call_returns),
		cmocka_unit_test(libraries_compute_the_same_with_points_before_their_instructions),
		cmocka_unit_test(objdump_sees_no_way_into_overwritten_bytes),
		cmocka_unit_test(plans_for_damaged_code_do_not_overlap),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
