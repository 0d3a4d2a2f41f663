#include <fcntl.h>
#include <string.h>

#include "base/scoped.h"
#include "base/text.h"
#include "client/tools/inscount/blocks.h"
#include "drsyms.h"
#include "symbols/module.h"

struct tally {
	size_t start, end; // from its module's start
	char *name;        // mangled; NULL for the rest of the module
	const char *module;
	uint64_t instructions;
};

typedef VECTOR(struct tally) function_list;

static const char *path_of(const struct block *block)
{
	return block->module ? block->module->full_path : "";
}

static int by_path(const void *a, const void *b)
{
	return strcmp(path_of(*(struct block *const *)a), path_of(*(struct block *const *)b));
}

static int by_count(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;
	if (a->instructions != b->instructions)
		return a->instructions < b->instructions ? 1 : -1;
	return strcmp(a->name ?: "", b->name ?: "");
}

// Of several names for one address, the first stays.
static bool add_symbol(drsym_info_t *symbol, drsym_error_t status, void *user)
{
	(void)status;
	function_list *list = user;
	if (!list->count || list->items[list->count - 1].start != symbol->start_offs)
		vector_push(list, (struct tally){ symbol->start_offs, symbol->end_offs,
						  .name = text_copy(symbol->name) });
	return true;
}

// A stripped file's unwind entries still tell its functions apart.
static void add_unnamed(const char *path, function_list *list)
{
	struct module *file;
	struct error err;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || !module_open(&file, fd, path, &err))
		return;
	size_t count;
	const struct function *found = module_functions(file, &count);
	for (size_t i = 0; i < count; i++) {
		size_t start = found[i].address - module_facts(file)->start;
		vector_push(list, (struct tally){ start, start + found[i].size,
						  .name = text_format("+%#zx", start) });
	}
	module_close(file);
}

static void move_counted(function_list *found, function_list *list, const char *module)
{
	vector_each(function, list) {
		function->module = module;
		if (function->instructions)
			vector_push(found, *function);
		else
			free(function->name);
	}
	vector_free(list);
}

static struct tally *function_at(const function_list *symbols, size_t offset)
{
	size_t low = 0, high = symbols->count;
	while (low < high) {
		size_t middle = (low + high) / 2;
		if (symbols->items[middle].start <= offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low && offset < symbols->items[low - 1].end ? &symbols->items[low - 1] : NULL;
}

// The blocks are of one file.
static void add_functions(function_list *found, struct block **blocks, size_t count)
{
	const module_data_t *module = blocks[0]->module;
	function_list symbols = { 0 }, unnamed = { 0 };
	if (module) {
		add_unnamed(module->full_path, &unnamed);
		drsym_enumerate_symbols_ex(module->full_path, add_symbol, sizeof(drsym_info_t), &symbols,
					   DRSYM_LEAVE_MANGLED);
	}
	struct tally rest = { 0 };
	for (size_t i = 0; i < count; i++) {
		const struct block *block = blocks[i];
		size_t offset = module ? (size_t)(block->start - block->module->start) : 0;
		for (uint32_t k = 0; k < block->length_count; offset += block->lengths[k++])
			(function_at(&symbols, offset) ?: function_at(&unnamed, offset) ?: &rest)->instructions += block->runs + block->direct_runs;
	}
	vector_push(&unnamed, rest);
	const char *name = module ? dr_module_preferred_name(module) : "(no module)";
	move_counted(found, &symbols, name);
	move_counted(found, &unnamed, name);
}

static void print_row(file_t file, const struct tally *function, uint64_t total)
{
	char plain[1024] = "(no symbol)";
	if (function->name)
		drsym_demangle_symbol(plain, sizeof(plain), function->name, DRSYM_DEMANGLE);
	scoped_memory char *name = text_printable(plain, "");
	scoped_memory char *module = text_printable(function->module, "");
	dr_fprintf(file, "%15lu %5.1f%%  %-24s %s\n", function->instructions,
		   100.0 * (double)function->instructions / (double)total, module, name);
}

void report_by_function(file_t file, block_list *blocks, size_t top)
{
	function_list functions = { 0 };
	drsym_init(0);
	vector_sort(blocks, by_path);
	for (size_t first = 0, end = 0; first < blocks->count; first = end) {
		while (end < blocks->count && by_path(&blocks->items[first], &blocks->items[end]) == 0)
			end++;
		add_functions(&functions, &blocks->items[first], end - first);
	}
	vector_sort(&functions, by_count);
	uint64_t total = 0;
	vector_each(function, &functions)
		total += function->instructions;

	scoped_memory char *program = text_printable(dr_get_application_name(), "");
	dr_fprintf(file, "%lu instructions in %s (%d)\n%15s %6s  %-24s %s\n", total, program,
		   dr_get_process_id(), "instructions", "share", "module", "function");
	size_t shown = top && top < functions.count ? top : functions.count;
	for (size_t i = 0; i < shown; i++)
		print_row(file, &functions.items[i], total);
	if (shown < functions.count)
		dr_fprintf(file, "and %zu more; -top 0 shows all\n", functions.count - shown);
	vector_each(function, &functions)
		free(function->name);
	vector_free(&functions);
	drsym_exit();
}
