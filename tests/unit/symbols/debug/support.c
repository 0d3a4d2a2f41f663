#include "support.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "base/scoped.h"

const char *const C_SAMPLES[] = { "gcc-O0-4",   "gcc-O0-5",   "gcc-O2-4",   "gcc-O2-5",  "clang-O0-4",
				  "clang-O0-5", "clang-O2-4", "clang-O2-5", "gcc-split", "clang-split",
				  "lto",        "type-units", "zdebug",     "linked",    "checksummed",
				  "dwz",        NULL };

struct sample sample_open(const char *name)
{
	scoped_memory char *path = text_format(DEBUG_SAMPLES "%s.so", name);
	struct module *module = open_module(path);
	return (struct sample){ name, module, debug_open(module) };
}

void sample_close(struct sample *sample)
{
	debug_close(sample->debug);
	module_close(sample->module);
}

const struct debug_site *entry_of(const struct sample *sample, const char *function)
{
	function_matches matches = { 0 };
	module_match(debug_symbols(sample->debug), function, &matches);
	check(matches.count == 1, "%s: %zu of %s\n", sample->name, matches.count, function);
	const struct debug_site *site;
	struct error err;
	check(debug_entry(sample->debug, matches.items[0].function->address, &site, &err), "%s\n",
	      err.message);
	vector_free(&matches);
	return site;
}

struct debug_value variable_at(const struct sample *sample, const struct debug_site *site, const char *name)
{
	const struct debug_variable *variables;
	size_t count, i = 0;
	struct error err;
	check(debug_variables(sample->debug, site, &variables, &count, &err), "%s\n", err.message);
	while (i < count && strcmp(variables[i].name, name) != 0)
		i++;
	check(i < count, "%s: %s has no %s\n", sample->name, site->function, name);
	return variables[i].value;
}

struct debug_value global_in(const struct sample *sample, const char *name)
{
	struct debug_value value;
	struct error err;
	check(debug_global(sample->debug, NULL, name, &value, &err), "%s\n", err.message);
	return value;
}

unsigned line_marked(const char *comment)
{
	scoped_memory char *line = line_from("grep -n '// %s$' " DEBUG_SOURCES "first.c", comment);
	return (unsigned)strtoul(line, NULL, 10);
}

static struct {
	void *library;
	uint64_t bias;
	uint8_t *trap, replaced;
	enum stop stop;
	struct debug_value value;
	uint64_t offset, size, result;
	bool is_done;
	const ucontext_t *context;
} watch;

static uint64_t general_register(uint64_t number)
{
	static const int places[] = {
		REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
		REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15
	};
	return (uint64_t)watch.context->uc_mcontext.gregs[places[number]];
}

__attribute__((no_sanitize("address"))) static uint64_t read_memory(uint64_t address, uint64_t size)
{
	check(address, "a location is at address 0\n");
	uint64_t value = 0;
	while (size--)
		value = value << 8 | ((const uint8_t *)address)[size];
	return value;
}

static uint64_t calculate(const struct debug_expression *tree)
{
	uint64_t left = tree->left ? calculate(tree->left) : 0,
		 right = tree->right ? calculate(tree->right) : 0;
	switch (tree->operation) {
	case DEBUG_CONSTANT:
		return (uint64_t)tree->value;
	case DEBUG_REGISTER:
		return general_register((uint64_t)tree->value);
	case DEBUG_LOAD_BIAS:
		return watch.bias;
	case DEBUG_TLS_BLOCK:
		dlinfo(watch.library, RTLD_DI_TLS_DATA, &left);
		return left;
	case DEBUG_LOAD:
		return read_memory(left, (uint64_t)tree->value);
	case DEBUG_ADD:
		return left + right;
	case DEBUG_MULTIPLY:
		return left * right;
	case DEBUG_AND:
		return left & right;
	case DEBUG_SHIFT_RIGHT:
		return left >> right;
	default:
		abort();
	}
}

static uint8_t byte_of(uint64_t offset)
{
	const struct debug_piece *piece = watch.value.location.pieces;
	while (offset >= piece->offset + piece->size)
		piece++;
	offset -= piece->offset;
	switch (piece->kind) {
	case PIECE_REGISTER:
		return (uint8_t)(general_register(piece->number) >> 8 * offset);
	case PIECE_VECTOR:
		return ((const uint8_t *)&watch.context->uc_mcontext.fpregs->_xmm[piece->number])[offset];
	case PIECE_MEMORY:
		return (uint8_t)read_memory(calculate(piece->expression) + offset, 1);
	case PIECE_VALUE:
		return (uint8_t)(calculate(piece->expression) >> 8 * offset);
	default:
		return 0xee;
	}
}

static void set_trap(uint64_t address)
{
	check(address, "a trap is at address 0\n");
	mprotect((void *)(address & ~4095ULL), 1, PROT_READ | PROT_WRITE | PROT_EXEC);
	watch.trap = (uint8_t *)address;
	watch.replaced = *watch.trap;
	*watch.trap = 0xcc;
}

static void on_trap(int signal, siginfo_t *information, void *context)
{
	(void)signal, (void)information;
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	registers[REG_RIP]--;
	*watch.trap = watch.replaced;
	if (watch.stop == STOP_ON_RETURN) {
		watch.stop = STOP_THERE;
		set_trap(read_memory((uint64_t)registers[REG_RSP], 8));
		return;
	}
	watch.context = context;
	for (uint64_t i = watch.size; i--;)
		watch.result = watch.result << 8 | byte_of(watch.offset + i);
	watch.is_done = true;
}

uint64_t observe(const struct sample *sample, uint64_t address, enum stop stop, struct debug_value value,
		 uint64_t offset, uint64_t size)
{
	check(!value.unavailable, "%s: a %s is unavailable: %s\n", sample->name, value.type->name,
	      value.unavailable);
	assert_true(offset + size <= value.type->size);
	watch = (__typeof__(watch)){ .stop = stop, .value = value, .offset = offset, .size = size };
	watch.library = dlopen(module_path(sample->module), RTLD_NOW);
	check(watch.library, "%s\n", dlerror());
	struct link_map *map;
	dlinfo(watch.library, RTLD_DI_LINKMAP, &map);
	watch.bias = map->l_addr;
	long (*drive)(void) = dlsym(watch.library, "drive");
	// A thread gets its thread-local variables when it first uses them.
	drive();
	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO }, NULL);
	set_trap(watch.bias + address);
	drive();
	check(watch.is_done, "%s: the place was not reached\n", sample->name);
	dlclose(watch.library);
	return watch.result;
}
