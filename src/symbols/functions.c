// Merges unwind entries and symbols into one table of functions, and decides which of them calls arrive at.
#include <sys/param.h>

#include "symbols/internal.h"
#include "symbols/spelling.h"

// What the function symbols at one address say together.
struct aliases {
	uint64_t address, size;
	bool exist, is_cold_part;
};

#define STARTS_WITH(code, bytes) \
	((code).left >= sizeof(bytes) - 1 && memcmp((code).next, bytes, sizeof(bytes) - 1) == 0)

static struct aliases next_aliases(const struct module *module, size_t *next)
{
	struct aliases aliases = { .address = UINT64_MAX };
	for (; *next < module->symbols.count; ++*next) {
		const struct symbol *symbol = &module->symbols.items[*next];
		if (aliases.exist && symbol->address != aliases.address)
			break;
		if (!symbol_is_function(symbol))
			continue;
		aliases.exist = true;
		aliases.address = symbol->address;
		aliases.size = MAX(aliases.size, symbol->size);
		aliases.is_cold_part |=
			!symbol->is_global && !module->facts.is_go && name_is_cold_part(symbol->name);
	}
	return aliases;
}

static bool is_plt(const struct module *module, uint64_t address)
{
	if (module->has_sections) {
		size_t before = keyed_count_below(&module->plt_sections, address + 1);
		const struct address_range *section = before ? &module->plt_sections.items[before - 1] : NULL;
		return section && range_holds(section->address, section->size, address);
	}
	struct cursor code = module_cursor(module, address, 16);
	if (STARTS_WITH(code, "\xf3\x0f\x1e\xfa")) // endbr64
		cursor_skip(&code, 4);
	if (STARTS_WITH(code, "\xf2")) // bnd
		cursor_skip(&code, 1);
	struct cursor second = cursor_after(code, 6);
	if (STARTS_WITH(code, "\xff\x35")) // push GOT+8(%rip)
		return STARTS_WITH(second, "\xff\x25") || STARTS_WITH(second, "\xf2\xff\x25");
	return STARTS_WITH(code, "\xff\x25"); // jmp *slot(%rip)
}

// musl and Go give theirs no unwind entry.
static bool is_signal_return(const struct module *module, uint64_t address)
{
	struct cursor code = module_cursor(module, address, 16);
	if (STARTS_WITH(code, "\x90"))
		cursor_skip(&code, 1);
	return STARTS_WITH(code, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05") ||
	       STARTS_WITH(code, "\xb8\x0f\0\0\0\x0f\x05");
}

// The function given to makecontext returns into glibc's __start_context, whose unwind entry claims a return
// address that is not there.
static bool is_context_end(const struct module *module, uint64_t address)
{
	struct cursor code = module_cursor(module, address, 16);
	if (STARTS_WITH(code, "\xf3\x0f\x1e\xfa"))
		cursor_skip(&code, 4);
	return STARTS_WITH(code, "\x48\x89\xdc"); // mov %rbx,%rsp
}

// A symbol without a size is taken to reach the next symbol.
static uint64_t size_by_symbols(const struct module *module, const struct aliases *aliases)
{
	const struct address_range *section = module_code_section_at(module, aliases->address);
	uint64_t room = section->address + section->size - aliases->address;
	if (aliases->size)
		return MIN(aliases->size, room);
	for (size_t i = keyed_count_below(&module->symbols, aliases->address + 1); i < module->symbols.count;
	     i++) {
		if (module->symbols.items[i].type != STT_NOTYPE)
			return MIN(module->symbols.items[i].address - aliases->address, room);
	}
	return room;
}

// `aliases` is NULL for a frame without a name, and `frame` for a name without a frame.
static struct function describe(const struct module *module, const struct frame *frame,
				const struct aliases *aliases)
{
	struct function function = { .address = frame ? frame->address : aliases->address };
	if (frame) {
		function.size = frame->size;
		function.has_unwind = true;
		function.is_signal_frame = frame->is_signal_frame;
		function.is_entry = frame->starts_as_entry && (aliases || !frame->is_cold_part);
	} else {
		function.is_signal_frame = is_signal_return(module, function.address);
		function.is_entry = true;
	}
	// A symbol can be the longer: the unwind entry of glibc's clone ends before its system call.
	if (aliases && (!frame || aliases->size > function.size))
		function.size = size_by_symbols(module, aliases);
	function.is_plt = (module->has_sections || !aliases) && is_plt(module, function.address);
	if (function.is_plt || function.is_signal_frame || function.address == module->facts.entry ||
	    (aliases && aliases->is_cold_part))
		function.is_entry = false;
	return function;
}

static void merge_frames_and_symbols(struct module *module)
{
	size_t next_frame = 0, next_symbol = 0;
	uint64_t frame_end = 0, symbol_end = 0;
	struct function *last = NULL;
	struct aliases aliases = next_aliases(module, &next_symbol);
	vector_reserve(&module->functions, module->frames.count);
	while (next_frame < module->frames.count || aliases.exist) {
		const struct frame *frame = NULL;
		if (next_frame < module->frames.count &&
		    module->frames.items[next_frame].address <= aliases.address)
			frame = &module->frames.items[next_frame++];
		bool is_named = !frame || frame->address == aliases.address;
		struct function function = describe(module, frame, is_named ? &aliases : NULL);
		if (is_named) {
			symbol_end = aliases.address + aliases.size;
			aliases = next_aliases(module, &next_symbol);
		} else if (function.address < symbol_end) {
			function.is_entry = false;
		}
		// What starts within an unwind entry is a part of it.
		if (function.address < frame_end)
			continue;
		if (frame)
			frame_end = frame->address + frame->size;
		if (last)
			last->size = MIN(last->size, function.address - last->address);
		last = vector_push(&module->functions, function);
	}
}

// Looking at the start of every function would read in the whole file, so only a C library pays for it.
static void exclude_context_end(struct module *module)
{
	bool is_c_library = module->facts.soname ? strncmp(module->facts.soname, "libc.so", 7) == 0
						 : !module->needed.count;
	if (!is_c_library)
		return;
	enum { LONGEST_CONTEXT_END = 64 };
	vector_each(function, &module->functions) {
		if (function->size <= LONGEST_CONTEXT_END && is_context_end(module, function->address))
			function->is_entry = false;
	}
}

const struct function *module_functions(struct module *module, size_t *count_ret)
{
	if (needs_building(&module->built.functions)) {
		module_load_frames(module);
		module_load_symbols(module);
		merge_frames_and_symbols(module);
		exclude_context_end(module);
	}
	*count_ret = module->functions.count;
	return module->functions.items;
}

const struct function *module_function_at(struct module *module, uint64_t address)
{
	size_t count;
	const struct function *functions = module_functions(module, &count);
	size_t before = keyed_count_below(&module->functions, address + 1);
	const struct function *function = before ? &functions[before - 1] : NULL;
	return function && range_holds(function->address, function->size, address) ? function : NULL;
}
