// What a probed program's files hold: ELF's and Go's tables, unwind entries, debug information, marks, and
// machine code. Whole files are changed in place; the small languages within them fill holes of a sample.
#include <sys/param.h>

#include "patch/arena.h"
#include "patch/plan/saved_plans.h"
#include "rig.h"
#include "symbols/debug/debug.h"
#include "symbols/unwind_table.h"

enum { HOLE_BYTES = 128, ARENA_START = 0x10000000 };

static void explore_frames(struct module *module)
{
	unwind_rows rows = { 0 };
	module_unwind_rows(module, &rows);
	for (size_t i = 1; i < rows.count; i++)
		EXPECT(rows.items[i - 1].start <= rows.items[i].start);
	vector_free(&rows);
	size_t count;
	int64_t offset;
	const struct function *functions = module_functions(module, &count);
	for (const struct function *each = functions; count && each < functions + count; each++) {
		uint64_t available;
		EXPECT(module_bytes(module, each->address, &available) && each->size - 1 < available);
		EXPECT(each == functions || each[-1].address + each[-1].size <= each->address);
		module_frame_offset(module, each->address + each->size - 1, &offset);
	}
}

static void explore_symbols(struct module *module)
{
	explore_frames(module);
	function_matches matches = { 0 };
	module_match(module, "*", &matches);
	module_match(module, "*::m*@V1", &matches);
	vector_each(match, &matches) {
		touch(match->name, strlen(match->name));
		module_probe_hazard(module, match->function);
		module_cold_owner(module, match->function);
	}
	vector_free(&matches);
	size_t count;
	const uint8_t *id;
	count = module_build_id(module, &id);
	touch(id, count);
	module_export(module, "drive", &(uint64_t){ 0 });
	module_suggest(module, "stpes");
	module_needed(module, &count);
	module_go_preemption(module);
	module_has_personality(module);
	module_labels(module, &count);
	module_landing_pads(module);
	module_data_pointers(module);
	module_text_relocations(module);
}

static void explore_type(struct debug *debug, const struct debug_type *type, int depth)
{
	touch(type->name, strlen(type->name));
	if (depth > 1)
		return;
	size_t count;
	debug_find_member(debug, type, "inner", &(struct debug_member){ 0 }, &(struct error){ 0 });
	debug_enumerators(debug, type, &count);
	const struct debug_member *members = debug_members(debug, type, &count);
	for (size_t i = 0; i < count; i++)
		explore_type(debug, members[i].type, depth + 1);
	explore_type(debug, debug_target(debug, type), depth + 1);
}

static void check_expression(const struct debug_expression *tree)
{
	enum debug_operation operation = tree->operation;
	EXPECT(operation != DEBUG_REGISTER || (uint64_t)tree->value < 16);
	if (operation >= DEBUG_LOAD)
		check_expression(tree->left);
	if (operation > DEBUG_LOAD)
		check_expression(tree->right);
	if (operation == DEBUG_DIVIDE || operation == DEBUG_REMAINDER)
		EXPECT(tree->right->operation == DEBUG_CONSTANT && tree->right->value > 0);
}

static void explore_value(struct debug *debug, const struct debug_value *value)
{
	explore_type(debug, value->type, 0);
	uint64_t offset = 0;
	for (size_t i = 0; !value->unavailable && i < value->location.count; i++) {
		const struct debug_piece *piece = &value->location.pieces[i];
		EXPECT(piece->offset == offset && piece->number < 16);
		if (piece->kind == PIECE_MEMORY || piece->kind == PIECE_VALUE)
			check_expression(piece->expression);
		offset += piece->size;
	}
	EXPECT(value->unavailable || (value->location.count && offset == value->type->size));
}

static void explore_sites(struct debug *debug, struct module *module)
{
	struct error err;
	debug_sites sites = { 0 };
	debug_inlined(debug, &(struct debug_pattern){ .function = "*" }, &sites, &err);
	debug_statements(debug, &(struct debug_pattern){ "s*", "*", "*", false }, &sites, &err);
	size_t count;
	const struct function *functions = module_functions(module, &count);
	for (size_t i = 0; i < count; i++) {
		const struct debug_site *site;
		if (debug_entry(debug, functions[i].address, &site, &err))
			vector_push(&sites, site);
		if (debug_statement_at(debug, functions[i].address + 1, &site, &err))
			vector_push(&sites, site);
	}
	vector_each(site, &sites) {
		const struct debug_variable *variables;
		struct debug_value value;
		bool has_variables = debug_variables(debug, *site, &variables, &count, &err);
		for (size_t i = 0; has_variables && i < count; i++)
			explore_value(debug, &variables[i].value);
		if (debug_return_value(debug, *site, &value, &err))
			explore_value(debug, &value);
		debug_line_at(debug, (*site)->address, &(struct debug_line){ 0 });
	}
	vector_free(&sites);
}

static void explore_debug(struct module *module)
{
	static const char *const names[] = { "the_shape", "the_handler", "per_thread", "SAD",
					     "space::Derived::shared" };
	struct debug *debug = debug_open(module);
	struct error err;
	explore_sites(debug, module);
	for (size_t i = 0; i < COUNT(names); i++) {
		struct debug_value value;
		if (debug_global(debug, NULL, names[i], &value, &err) ||
		    debug_symbol_variable(debug, names[i], &value, &err) ||
		    debug_constant(debug, names[i], &value, &err))
			explore_value(debug, &value);
	}
	const struct debug_type *type;
	if (debug_find_type(debug, NULL, "struct hidden *", &type, &err))
		explore_type(debug, type, 0);
	debug_close(debug);
}

static void explore_marks(struct module *module)
{
	struct debug *debug = debug_open(module);
	size_t count;
	const struct debug_mark *marks = debug_marks(debug, &count);
	for (size_t i = 0; i < count; i++)
		for (size_t argument = 0; argument < marks[i].argument_count; argument++)
			explore_value(debug, &marks[i].arguments[argument]);
	debug_stubs(debug, &count);
	debug_close(debug);
}

static void emit_point(void *user, struct trampolines *out, const struct patch_point *point)
{
	(void)user, (void)point;
	emit_u8(&out->code, 0x90);
}

// Its edits lie in the module, apart from each other, and know the bytes that they replace.
static void build_trampolines(struct module *module, const struct function_plan *plan, bool is_trusted)
{
	struct trampolines out;
	arena_begin(&out, ARENA_START, 0);
	trampolines_add(&out, plan, emit_point, NULL);
	struct arena arena = arena_finish(&out, 0);
	vector_each(edit, &arena.edits) {
		uint64_t available;
		const uint8_t *bytes = module_bytes(module, ARENA_START + (uint64_t)edit->at, &available);
		EXPECT(out.out_of_reach ||
		       (bytes && edit->size <= available && memcmp(bytes, edit->original, edit->size) == 0));
		EXPECT(!is_trusted || edit == arena.edits.items || edit[-1].at + edit[-1].size <= edit->at);
	}
	arena_free(&arena);
	trampolines_free(&out);
}

static bool is_any_call(int64_t number)
{
	(void)number;
	return true;
}

// With all that can be wished for. The plans are saved if there is a place for them.
static void plan_everything(struct module *module, struct emitter *saved)
{
	struct planner *planner = planner_create(module);
	syscall_sites calls = { 0 };
	planner_find_syscalls(planner, is_any_call, &calls);
	size_t count;
	const struct function *functions = module_functions(module, &count);
	for (size_t i = 0; i < count; i++) {
		uint64_t inner = functions[i].address + functions[i].size / 2;
		struct plan_wishes wishes = { .entry = functions[i].is_entry,
					      .returns = functions[i].is_entry,
					      .may_replace_return = true,
					      .instructions = &inner,
					      .instruction_count = functions[i].size % 2 };
		vector_each(call, &calls)
			if (call->function == &functions[i] && wishes.syscall_count++ == 0)
				wishes.syscalls = call;
		const struct function_plan *plan = planner_plan(planner, &functions[i], &wishes);
		build_trampolines(module, plan, true);
		if (saved)
			plan_save(plan, saved);
	}
	vector_free(&calls);
	planner_destroy(planner);
}

static void explore_code(struct module *module)
{
	plan_everything(module, NULL);
}

static void explore_tables(struct module *module)
{
	explore_symbols(module);
	explore_marks(module);
	explore_code(module);
}

static void open_and(void (*explore)(struct module *), struct cursor file)
{
	// libelf may write to the bytes.
	scoped_memory void *copy = memcpy(allocate(file.left, 1), file.next, file.left);
	struct module *module;
	if (!module_open_bytes(&module, copy, file.left, "fuzzed", &(struct error){ 0 }))
		return;
	explore(module);
	module_close(module);
}

static void seed_libraries(void)
{
	add_file_seed(SAMPLES "gcc.so");
	add_file_seed(SAMPLES "clang.so");
	add_file_seed(SAMPLES "objects.so");
}

static void seed_go(void)
{
	add_file_seed(SAMPLES "go.so");
}

#define FILE_TARGET(name, explore, seeds, runs)                                          \
	static void run_##name(struct cursor input)                                      \
	{                                                                                \
		open_and(explore, input);                                                \
	}                                                                                \
	FUZZ_TARGET(name, .run = run_##name, .make_seeds = seeds, .keeps_offsets = true, \
		    .most_bytes = 32768, .short_runs = runs)

FILE_TARGET(elf, explore_tables, seed_libraries, 200);
FILE_TARGET(dwarf, explore_debug, seed_libraries, 200);
FILE_TARGET(go_table, explore_symbols, seed_go, 1500);

// The input goes at the hole's start, or at its end.
static void fill_hole(const char *name, int filler, bool is_at_end, struct cursor input,
		      void (*explore)(struct module *))
{
	static file_bytes file;
	static uint8_t *hole;
	if (!hole) {
		file = read_whole(SAMPLES "holes.so");
		EXPECT(hole = memmem(file.items, file.count, name, strlen(name)));
	}
	size_t size = MIN(input.left, HOLE_BYTES);
	memset(hole, filler, HOLE_BYTES);
	memcpy(hole + (is_at_end ? HOLE_BYTES - size : 0), input.next, size);
	open_and(explore, (struct cursor){ .next = file.items, .left = file.count });
}

#define HOLE_TARGET(name, hole, filler, is_at_end, explore, runs, ...)                            \
	static void run_##name(struct cursor input)                                               \
	{                                                                                         \
		fill_hole(hole, filler, is_at_end, input, explore);                               \
	}                                                                                         \
	static void seed_##name(void)                                                             \
	{                                                                                         \
		const char *const seeds[] = { __VA_ARGS__ };                                      \
		for (size_t i = 0; i < COUNT(seeds); i++)                                         \
			add_text_seed(seeds[i]);                                                  \
	}                                                                                         \
	FUZZ_TARGET(name, .run = run_##name, .make_seeds = seed_##name, .most_bytes = HOLE_BYTES, \
		    .short_runs = runs)

HOLE_TARGET(mark_arguments, "[arguments]", 0, false, explore_marks, 1500,
	    "-8@%rdi -4@$-7 1@%ah 8@8+words(%rip) 8@-8(%rsi,%rcx,8) 8f@%xmm1 4f@%xmm16 (,%r9d) 2@words-0x10");

HOLE_TARGET(frame_program, "[frame]", 0, false, explore_frames, 1500,
	    "\x41\x0e\x10\x86\x02\x43\x0d\x06\x0a\x83\x03\x41\x0c\x07\x08\x0b\xc6", // a frame pointer
	    "\x11\xf7\xfa\xff\x3c\x61", // a register whose number made libdw allocate a gigabyte
	    "\x0f\x03\x76\x78\x06\x10\x06\x02\x76\x01\x42\x09\x03\x01\x07\x10"); // a realigned stack

HOLE_TARGET(dwarf_expression, "[location]", 0x96, true, explore_debug, 500,
	    "\x91\x68",                                      // DW_OP_fbreg
	    "\x55\x93\x04\x61\x93\x04",                      // two registers
	    "\x75\x08\x06\x33\x1e\x12\x22\x35\x1b\x9f",      // arithmetic
	    "\xf3\x01\x55\x23\x01\x94\x02\x9f",              // the value at the entry
	    "\x9e\x04\x01\x02\x03\x04\x9d\x20\x08\x38\xe0"); // a constant, and a thread-local

HOLE_TARGET(machine_code, "[code]", 0xcc, false, explore_code, 500,
	    "\x55\x48\x89\xe5\x85\xff\x74\x05\xe8\xd3\xff\xff\xff\x5d\xc3",      // a frame, a branch, a call
	    "\x31\xc0\xb0\x38\x0f\x05\xff\xc8\x75\xf8\xe3\x02\xff\xe0\xeb\xd0",  // a system call in a loop
	    "\x48\x8d\x15\x09\x01\x01\x01\x48\x63\x04\xba\x48\x01\xd0\xff\xe0"); // a jump table

static struct module *planned;

static void open_planned(void)
{
	static file_bytes file;
	file = read_whole(SAMPLES "gcc.so");
	EXPECT(module_open_bytes(&planned, file.items, file.count, "gcc.so", &(struct error){ 0 }));
}

// What is behind the checksum of a host's file of plans.
static void run_saved_plans(struct cursor input)
{
	// A planner takes longer to make than many inputs take to run.
	static struct planner *planner;
	static unsigned uses;
	if (uses++ % 256 == 0) {
		planner_destroy(planner);
		planner = planner_create(planned);
	}
	for (const struct function_plan *plan;
	     input.left && (plan = planner_restore(planner, planned, &input));)
		build_trampolines(planned, plan, false);
}

static void seed_saved_plans(void)
{
	struct emitter saved = { 0 };
	plan_everything(planned, &saved);
	struct cursor all = { .next = saved.bytes.items, .left = saved.bytes.count };
	struct planner *planner = planner_create(planned);
	size_t first_size = 0;
	for (const uint8_t *start = all.next; all.left; start = all.next) {
		EXPECT(planner_restore(planner, planned, &all));
		add_seed(start, (size_t)(all.next - start));
		first_size = first_size ?: (size_t)(all.next - start);
	}
	// Any field of a plan may be wrong.
	for (size_t i = 0; i < first_size; i++) {
		saved.bytes.items[i] ^= 0x7e;
		add_seed(saved.bytes.items, first_size);
		saved.bytes.items[i] ^= 0x7e;
	}
	planner_destroy(planner);
	vector_free(&saved.bytes);
}

FUZZ_TARGET(saved_plans, .prepare = open_planned, .run = run_saved_plans, .make_seeds = seed_saved_plans,
	    .keeps_offsets = true, .most_bytes = 8192, .short_runs = 1500);
