#include "live.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/x86_64/decode.h"

enum { PAGE = 4096, ARENA_SIZE = 48 << 20, MOST_MODULES = 32 };

static const struct live_module *applied[MOST_MODULES];
static size_t applied_count;

// divert_return is called with a counter's address pushed above the return address that it is to replace.
// Records are {slot, return address, counter}; those that a longjmp left behind are dropped.
__asm__(".bss\n"
	".p2align 3\n"
	"records: .zero 24 << 16\n"
	"records_used: .zero 8\n"
	".text\n"
	"divert_return:\n"
	"	push %rax\n"
	"	push %rcx\n"
	"	lea records(%rip), %rax\n"
	"	add records_used(%rip), %rax\n"
	"	addq $24, records_used(%rip)\n"
	"	lea 40(%rsp), %rcx\n"
	"	mov %rcx, (%rax)\n"
	"	mov 40(%rsp), %rcx\n"
	"	mov %rcx, 8(%rax)\n"
	"	mov 24(%rsp), %rcx\n"
	"	mov %rcx, 16(%rax)\n"
	"	lea diverted(%rip), %rcx\n"
	"	mov %rcx, 40(%rsp)\n"
	"	pop %rcx\n"
	"	pop %rax\n"
	"	ret $8\n"
	"diverted:\n"
	"	push %rax\n"
	"	push %rax\n"
	"	push %rcx\n"
	"1:	subq $24, records_used(%rip)\n"
	"	lea records(%rip), %rax\n"
	"	add records_used(%rip), %rax\n"
	"	lea 16(%rsp), %rcx\n"
	"	cmp %rcx, (%rax)\n"
	"	jne 1b\n"
	"	mov 8(%rax), %rcx\n"
	"	mov %rcx, 16(%rsp)\n"
	"	mov 16(%rax), %rcx\n"
	"	incq (%rcx)\n"
	"	pop %rcx\n"
	"	pop %rax\n"
	"	ret\n");

static void require(bool condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "cannot %s\n", what);
		abort();
	}
}

static void *pointer_to(uint64_t address)
{
	return (void *)address;
}

struct object_search {
	uint64_t address, bias;
	const char *path;
};

static int match_object(struct dl_phdr_info *info, size_t size, void *data)
{
	(void)size;
	struct object_search *search = data;
	for (size_t i = 0; i < info->dlpi_phnum; i++) {
		const ElfW(Phdr) *header = &info->dlpi_phdr[i];
		if (header->p_type == PT_LOAD &&
		    search->address - (info->dlpi_addr + header->p_vaddr) < header->p_memsz) {
			search->bias = info->dlpi_addr;
			search->path = *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
			return 1;
		}
	}
	return 0;
}

static uint64_t map_near(uint64_t address)
{
	for (int64_t step = 4; step < 32; step++) {
		for (int64_t sign = -1; sign <= 1; sign += 2) {
			uint64_t at = address + (uint64_t)(sign * step * ARENA_SIZE);
			if (mmap(pointer_to(at), ARENA_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) != MAP_FAILED)
				return at;
		}
	}
	return 0;
}

const void *live_library(const char *name)
{
	void *handle = dlopen(name, RTLD_NOW);
	struct link_map *object = NULL;
	require(handle && dlinfo(handle, RTLD_DI_LINKMAP, &object) == 0 && object, "load a library");
	return object->l_ld;
}

void live_open(struct live_module *live, const void *address)
{
	struct object_search search = { .address = (uint64_t)address };
	require(dl_iterate_phdr(match_object, &search), "find the module");
	*live = (struct live_module){ .out.bias = search.bias };
	struct error err;
	require(module_open(&live->module, open(search.path, O_RDONLY), search.path, &err),
		"open the module");
	live->planner = planner_create(live->module);
	uint64_t arena = map_near(search.bias + module_facts(live->module)->start);
	require(arena, "map an arena");
	// The counters lie away from the code, as writes near running code are slow.
	live->counts = pointer_to(arena);
	live->out.code.origin = arena + ARENA_SIZE / 8;
}

void live_close(struct live_module *live)
{
	if (live->counts)
		munmap(live->counts, ARENA_SIZE);
	vector_free(&live->plans);
	trampolines_free(&live->out);
	planner_destroy(live->planner);
	module_close(live->module);
}

static void emit_count(struct emitter *e, const uint64_t *counter)
{
	emit_literal(e, "\x48\xff\x05"); // incq disp32(%rip)
	emit_u32(e, (uint32_t)((uint64_t)counter - (emit_pc(e) + 4)));
}

static void emit_push_constant(struct emitter *e, uint64_t value)
{
	emit_literal(e, "\xff\x35\x02\0\0\0\xeb\x08"); // push 2(%rip); jmp over the value
	emit_u64(e, value);
}

static void emit_divert(struct emitter *e, const uint64_t *counter)
{
	uint64_t routine;
	__asm__("lea divert_return(%%rip), %0" : "=r"(routine));
	emit_push_constant(e, (uint64_t)counter);
	emit_literal(e, "\xff\x15\x02\0\0\0\xeb\x08"); // call *2(%rip); jmp over the address
	emit_u64(e, routine);
}

static void emit_point(void *user, struct trampolines *out, const struct patch_point *point)
{
	const struct live_module *live = user;
	struct live_counts *counts = &live->counts[live->plans.count - 1];
	struct emitter *e = &out->code;
	if (point->place == PLACE_SYSCALL) {
		emit_move_sp(e, -128);
		emit_u8(e, 0x9c); // pushf
		emit_count(e, &counts->syscalls);
		emit_u8(e, 0x9d); // popf
		emit_move_sp(e, 128);
		emit_literal(e, "\x0f\x05");
		return;
	}
	if (point->place == PLACE_INSTRUCTION) {
		emit_move_sp(e, -128);
		emit_u8(e, 0x9c); // pushf
		emit_count(e, &counts->instructions);
		if (point->flags_are_dead)
			emit_literal(e, "\x66\x81\x34\x24\xd5\x08"); // xorw $status_flags, (%rsp)
		emit_u8(e, 0x9d);                                    // popf
		if (!point->may_run_backwards)
			emit_u8(e, 0xfc); // cld
		emit_move_sp(e, 128);
		return;
	}
	emit_u8(e, 0x9c); // pushf
	if (point->place != PLACE_TAIL_JUMP)
		emit_count(e, point->place == PLACE_ENTRY ? &counts->entries : &counts->returns);
	if (point->place == PLACE_TAIL_JUMP ||
	    (point->place == PLACE_ENTRY &&
	     live->plans.items[live->plans.count - 1]->returns == RETURN_BY_ADDRESS))
		emit_divert(e, &counts->returns);
	if (point->flags_are_dead)
		emit_literal(e, "\x66\x81\x34\x24\xd5\x08"); // xorw $status_flags, (%rsp)
	emit_u8(e, 0x9d);                                    // popf
}

struct live_counts *live_add(struct live_module *live, const struct function_plan *plan)
{
	require(live->plans.count < ARENA_SIZE / 8 / sizeof(*live->counts), "count so many functions");
	vector_push(&live->plans, plan);
	trampolines_add(&live->out, plan, emit_point, live);
	return &live->counts[live->plans.count - 1];
}

void live_instructions(struct live_module *live, const struct function *function, address_list *addresses)
{
	static struct decoder *decoder;
	decoder = decoder ? decoder : decoder_create();
	uint64_t size;
	const uint8_t *bytes = module_bytes(live->module, function->address, &size);
	struct instruction i;
	for (uint64_t at = 0;
	     bytes && at < function->size && decode_instruction(decoder, bytes + at, size - at, 0, &i);
	     at += i.form.size)
		vector_push(addresses, function->address + at);
}

static int compare_edits(const void *left, const void *right)
{
	return ((const struct code_edit *)left)->at - ((const struct code_edit *)right)->at;
}

// Calls nothing, as that might be patched.
static void on_trap(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)info;
	greg_t *rip = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	for (size_t i = 0; i < applied_count; i++) {
		const struct trampolines *out = &applied[i]->out;
		const struct code_edit *edit = edit_at(out->edits.items, (uint32_t)out->edits.count,
						       *rip - 1 - (greg_t)out->code.origin);
		if (edit && edit->kind == EDIT_TRAP) {
			*rip = (greg_t)out->code.origin + edit->target;
			return;
		}
	}
	abort();
}

void live_apply(struct live_module *live)
{
	const struct trampolines *out = &live->out;
	require(!out->out_of_reach && out->code.bytes.count < ARENA_SIZE / 2, "fit the trampolines");
	require(applied_count < MOST_MODULES, "patch so many modules");
	vector_sort(&live->out.edits, compare_edits);
	applied[applied_count++] = live;
	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO }, NULL);
	if (out->code.bytes.count)
		memcpy(pointer_to(out->code.origin), out->code.bytes.items, out->code.bytes.count);
	size_t count;
	const struct code_segment *segments = module_code(live->module, &count);
	for (size_t i = 0; i < count; i++) {
		uint64_t start = out->bias + segments[i].address;
		require(!mprotect(pointer_to(start / PAGE * PAGE), start % PAGE + segments[i].size,
				  PROT_READ | PROT_WRITE | PROT_EXEC),
			"make the code writable");
	}
	// Calls nothing, as that might be half patched.
	vector_each(edit, &out->edits) {
		volatile uint8_t *code = pointer_to(out->code.origin + (uint64_t)(int64_t)edit->at);
		for (size_t i = 0; i < edit->size; i++) {
			require(code[i] == edit->original[i], "find the original bytes");
			code[i] = edit->patched[i];
		}
	}
}

int run_in_child(int (*function)(const void *argument), const void *argument)
{
	fflush(NULL);
	pid_t child = fork();
	require(child >= 0, "fork");
	if (child == 0) {
		// The test framework catches these, and would go on with its next test.
		static const int fatal[] = { SIGSEGV, SIGILL, SIGBUS, SIGFPE };
		for (size_t i = 0; i < COUNT(fatal); i++)
			signal(fatal[i], SIG_DFL);
		_exit(function(argument));
	}
	int status;
	require(waitpid(child, &status, 0) == child, "wait");
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
