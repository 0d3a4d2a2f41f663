// Go programs have no .eh_frame, but their runtime keeps a table of functions (the "pclntab") that stripping
// leaves alone. This reads its layouts of Go 1.18 and later.
#include "symbols/internal.h"

static const uint32_t MAGIC_1_18 = 0xfffffff0, MAGIC_1_20 = 0xfffffff1;

// Offsets in the table's header, and in a function's record.
enum {
	HEADER_COUNT = 8,
	HEADER_TEXT = 24,
	HEADER_NAMES = 32,
	HEADER_UNITS = 40,
	HEADER_VALUES = 56,
	HEADER_FUNCTIONS = 64
};
enum { RECORD_NAME = 4, RECORD_STACK_DEPTHS = 16, RECORD_FLAGS_1_18 = 37, RECORD_FLAGS_1_20 = 41 };
enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2, FLAG_ASSEMBLY = 4 };

struct go_table {
	uint64_t count, text, flags_offset;
	struct strings names;
	struct cursor values;
	struct cursor functions; // pairs of an offset in the text and the offset of a record
};

struct go_function {
	uint64_t address;
	const char *name;
	unsigned flags;
	struct cursor stack_depths;
};

static bool table_open(const struct module *module, struct go_table *table)
{
	struct cursor header = module_cursor(module, module->go_table, module->go_table ? UINT64_MAX : 0);
	uint64_t magic = cursor_peek(header, 0, 4);
	if (magic != MAGIC_1_18 && magic != MAGIC_1_20)
		return false;
	uint64_t names_offset = cursor_peek(header, HEADER_NAMES, 8);
	struct cursor names = module_cursor(module, module->go_table + names_offset,
					    cursor_peek(header, HEADER_UNITS, 8) - names_offset);
	*table = (struct go_table){
		.count = cursor_peek(header, HEADER_COUNT, 8),
		.text = cursor_peek(header, HEADER_TEXT, 8),
		.flags_offset = magic == MAGIC_1_18 ? RECORD_FLAGS_1_18 : RECORD_FLAGS_1_20,
		.names = strings_from(names.next, names.left),
		.values = cursor_after(header, cursor_peek(header, HEADER_VALUES, 8)),
		.functions = cursor_after(header, cursor_peek(header, HEADER_FUNCTIONS, 8)),
	};
	// The start of the text is missing where the loader is to fill it in.
	return table->count < table->functions.left / 8 && module_code_section_at(module, table->text);
}

static uint64_t function_address(const struct go_table *table, uint64_t index)
{
	return table->text + cursor_peek(table->functions, 8 * index, 4);
}

static struct go_function function_read(const struct go_table *table, uint64_t index)
{
	struct cursor record =
		cursor_after(table->functions, cursor_peek(table->functions, 8 * index + 4, 4));
	uint64_t depths = cursor_peek(record, RECORD_STACK_DEPTHS, 4);
	return (struct go_function){
		.address = function_address(table, index),
		.name = strings_at(table->names, cursor_peek(record, RECORD_NAME, 4)),
		.flags = (unsigned)cursor_peek(record, table->flags_offset, 1),
		.stack_depths = cursor_after(table->values, depths ? depths : UINT64_MAX),
	};
}

static bool function_find(const struct module *module, uint64_t address, struct go_function *function_ret)
{
	struct go_table table;
	if (!table_open(module, &table) || address < function_address(&table, 0) ||
	    address >= function_address(&table, table.count))
		return false;
	uint64_t low = 0, high = table.count;
	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;
		if (function_address(&table, middle) <= address)
			low = middle;
		else
			high = middle;
	}
	*function_ret = function_read(&table, low);
	return true;
}

// Code with one stack depth.
struct depth_run {
	struct cursor in;
	uint64_t start, end;
	int32_t depth;
};

static struct depth_run before_first_run(const struct go_function *function)
{
	return (struct depth_run){ function->stack_depths, function->address, function->address, -1 };
}

static bool next_run(struct depth_run *run)
{
	uint64_t change = cursor_uleb(&run->in), length = cursor_uleb(&run->in);
	if (!change || !length || length > UINT32_MAX)
		return false;
	run->depth = (int32_t)((uint64_t)run->depth + (change & 1 ? ~(change >> 1) : change >> 1));
	run->start = run->end;
	run->end += length;
	return true;
}

// Walks the runs until one holds `address`, and returns the end of the last one walked.
static uint64_t walk_stack_depths(const struct go_function *function, uint64_t address, int64_t *depth_ret)
{
	struct depth_run run = before_first_run(function);
	while (run.end <= address && next_run(&run))
		continue;
	*depth_ret = run.depth;
	return run.end;
}

void go_each_stack_depth(const struct module *module,
			 void (*visit)(void *user, struct address_range code, int64_t depth), void *user)
{
	struct go_table table;
	if (!table_open(module, &table))
		return;
	for (uint64_t i = 0; i < table.count; i++) {
		struct go_function function = function_read(&table, i);
		struct depth_run run = before_first_run(&function);
		if (function.flags & (FLAG_TOP_FRAME | FLAG_WRITES_SP) ||
		    !module_code_section_at(module, function.address))
			continue;
		while (next_run(&run) && run.end <= function_address(&table, i + 1) &&
		       module_code_section_at(module, run.start))
			visit(user, (struct address_range){ run.start, run.end - run.start }, run.depth);
	}
}

void go_add_symbols(struct module *module)
{
	struct go_table table;
	if (!table_open(module, &table))
		return;
	for (uint64_t i = 0; i < table.count; i++) {
		struct go_function function = function_read(&table, i);
		int64_t depth;
		uint64_t end = walk_stack_depths(&function, function_address(&table, i + 1) - 1, &depth);
		if (function.name && end > function.address &&
		    module_code_section_at(module, function.address))
			vector_push(&module->symbols,
				    (struct symbol){ .address = function.address,
						     .name = function.name,
						     .size = (uint32_t)(end - function.address),
						     .type = STT_FUNC,
						     .is_global = true });
	}
}

enum frame_kind go_frame_offset(const struct module *module, uint64_t address, int64_t *offset_ret)
{
	struct go_function function;
	int64_t depth;
	if (!function_find(module, address, &function) ||
	    (function.flags & (FLAG_TOP_FRAME | FLAG_WRITES_SP)) ||
	    walk_stack_depths(&function, address, &depth) <= address)
		return FRAME_UNKNOWN;
	*offset_ret = depth + 8;
	return FRAME_RSP;
}

static bool code_contains(struct cursor code, const char *bytes)
{
	return code.next && memmem(code.next, code.left, bytes, strlen(bytes));
}

// A function that compares the stack pointer with its goroutine's limit shows that r14 holds the goroutine.
static bool checks_its_stack(const struct module *module, const struct function *function)
{
	enum { LONGEST_CHECK = 20 };
	struct cursor start = module_cursor(module, function->address,
					    function->size < LONGEST_CHECK ? function->size : LONGEST_CHECK);
	return code_contains(start, "\x49\x3b\x66\x10") || // cmp 16(%r14),%rsp
	       code_contains(start, "\x4d\x3b\x66\x10");   // cmp 16(%r14),%r12
}

const struct function *module_go_preemption(struct module *module)
{
	if (!module->facts.is_go)
		return NULL;
	const struct function *function = module_find(module, "runtime.asyncPreempt.abi0");
	return function ? function : module_find(module, "runtime.asyncPreempt");
}

const char *module_probe_hazard(struct module *module, const struct function *function)
{
	if (!module->facts.is_go)
		return NULL;
	struct go_function listed = { 0 };
	// C code that is linked in follows the usual convention.
	if (!function_find(module, function->address, &listed) && function->has_unwind)
		return NULL;
	if (listed.flags & (FLAG_TOP_FRAME | FLAG_WRITES_SP))
		return "it switches stacks in Go's runtime";
	const char *name = module_function_name(module, function);
	const char *suffix = strrchr(name, '.');
	if ((listed.flags & FLAG_ASSEMBLY) || !suffix || strcmp(suffix, ".abi0") == 0)
		return "it does not follow Go's register convention";
	if (checks_its_stack(module, function))
		return NULL;
	if (strncmp(name, "runtime.", 8) == 0 || strncmp(name, "runtime/", 8) == 0 ||
	    strncmp(name, "internal/runtime/", 17) == 0)
		return "it is a part of Go's runtime that may run outside a goroutine";
	// Stripping takes the `.abi0` off the wrappers, which still have to set up the registers.
	if (!module->symtab && code_contains(module_cursor(module, function->address, function->size),
					     "\x45\x0f\x57\xff")) // xorps %xmm15,%xmm15
		return "it does not follow Go's register convention";
	return NULL;
}
