// Runs instructions from the system's libraries in place and moved, from the same state, and compares what
// they leave. A signal starts each run with chosen registers, and a fault or trap ends it wherever control
// goes.
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "../arch/support.h"
#include "arch/x86_64/relocate.h"
#include "live.h"

// The sandbox is inaccessible but for one page each of these, and wider than any branch of the libraries.
enum {
	PAGE = 4096,
	SANDBOX_SIZE = 64 << 20,
	CODE_AT = SANDBOX_SIZE / 2,
	DATA_AT = SANDBOX_SIZE - 8 * PAGE,
	ARENA_AT = 4 * PAGE,
};

enum kind { KIND_PC_RELATIVE, KIND_BRANCH, KIND_CALL, KIND_INDIRECT, KIND_OTHER, KIND_COUNT };
enum { SAMPLES_OF_A_KIND = 500, STATUS_FLAGS = 0x8d5 };

struct machine {
	greg_t registers[REG_RIP + 1];
	greg_t flags;
	int signal;
	struct _libc_xmmreg vectors[16];
	uint64_t data[PAGE / 8];
};

static uint8_t *sandbox;
static struct machine start, finish;
static sigjmp_buf finished;

static void on_start(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)info;
	mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
	memcpy(machine->gregs, start.registers, sizeof(start.registers));
	machine->gregs[REG_EFL] = (machine->gregs[REG_EFL] & ~STATUS_FLAGS) | start.flags;
	memcpy(machine->fpregs->_xmm, start.vectors, sizeof(start.vectors));
}

static void on_finish(int number, siginfo_t *info, void *context)
{
	(void)info;
	const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
	memcpy(finish.registers, machine->gregs, sizeof(finish.registers));
	finish.flags = machine->gregs[REG_EFL] & STATUS_FLAGS;
	finish.signal = number;
	memcpy(finish.vectors, machine->fpregs->_xmm, sizeof(finish.vectors));
	siglongjmp(finished, 1);
}

static void run_from(const uint8_t *code, struct machine *result)
{
	memcpy(sandbox + DATA_AT, start.data, PAGE);
	start.registers[REG_RIP] = (greg_t)code;
	if (!sigsetjmp(finished, 1))
		raise(SIGUSR1);
	memcpy(finish.data, sandbox + DATA_AT, PAGE);
	memcpy(result, &finish, sizeof(finish));
}

static void choose_start(uint64_t *seed)
{
	for (size_t i = 0; i < REG_RIP; i++) {
		uint64_t value = next_random(seed);
		bool is_pointer = i == REG_RSP || value % 4;
		start.registers[i] =
			(greg_t)(is_pointer ? (uint64_t)sandbox + DATA_AT + 1024 + value / 4 % 64 * 16
					    : value / 4 % 3);
	}
	start.flags = (greg_t)(next_random(seed) & STATUS_FLAGS);
	for (size_t i = 0; i < 64; i++)
		start.vectors[i / 4].element[i % 4] = (uint32_t)next_random(seed);
	for (size_t i = 0; i < COUNT(start.data); i++)
		start.data[i] = (uint64_t)sandbox + next_random(seed) % PAGE;
}

// Puts a copy at the end of the code page, with any pc-relative operand aimed at the data.
static struct instruction place_original(const struct instruction *sample, uint64_t *seed)
{
	uint8_t *bytes = sandbox + CODE_AT + PAGE - sample->form.size;
	memset(sandbox + CODE_AT, TRAP_BYTE, PAGE);
	memcpy(bytes, sample->bytes, sample->form.size);
	if (sample->form.is_pc_relative) {
		int32_t distance = DATA_AT - (CODE_AT + PAGE) + (int32_t)(next_random(seed) % 32 * 64);
		memcpy(bytes + sample->form.displacement_at, &distance, sizeof(distance));
	}
	return (struct instruction){ (uint64_t)bytes, bytes, sample->form };
}

static void run_moved(const struct instruction *original, struct machine *result)
{
	// The instruction is given as a file would have it, to show that the bias is honoured.
	struct instruction in_file = *original;
	in_file.address -= (uint64_t)sandbox;
	struct emitter e = { .origin = (uint64_t)sandbox + ARENA_AT };
	struct relocation relocation;
	if (!relocate(&e, &in_file, (uint64_t)sandbox, &relocation))
		abort();
	aim_distance(&e, emit_open_jump(&e), instruction_end(original));
	memcpy(sandbox + ARENA_AT, e.bytes.items, e.bytes.count);
	vector_free(&e.bytes);
	run_from(sandbox + ARENA_AT, result);
	// A fault in the moved code is shown as the marks would show it.
	uint64_t offset = (uint64_t)result->registers[REG_RIP] - e.origin;
	if (offset < PAGE)
		result->registers[REG_RIP] = (greg_t)original->address;
	if (relocation.pushed_at && offset == relocation.pushed_at) {
		size_t slot = ((uint64_t)result->registers[REG_RSP] - (uint64_t)sandbox - DATA_AT) / 8;
		result->data[slot] = start.data[slot];
		result->registers[REG_RSP] += 8;
	}
}

static bool is_safe_to_run(const struct instruction *i)
{
	bool has_segment = memchr(i->bytes, 0x64, i->form.size) || memchr(i->bytes, 0x65, i->form.size);
	// The 0f 01 and 0f ae groups change state that outlasts a run.
	bool is_system = memmem(i->bytes, i->form.size, "\x0f\x01", 2) ||
			 memmem(i->bytes, i->form.size, "\x0f\xae", 2);
	bool loops = i->form.is_direct && instruction_target(i) - i->address < i->form.size;
	return can_relocate(i) && !i->form.is_odd && i->form.operation != DOES_SYSCALL && !has_segment &&
	       !is_system && !loops;
}

static enum kind kind_of(const struct instruction *i)
{
	if (i->form.flow == FLOW_CALL_INDIRECT || i->form.flow == FLOW_JUMP_INDIRECT)
		return KIND_INDIRECT;
	if (i->form.is_direct)
		return is_call(i) ? KIND_CALL : KIND_BRANCH;
	return i->form.is_pc_relative ? KIND_PC_RELATIVE : KIND_OTHER;
}

static void prepare_sandbox(void)
{
	sandbox = mmap(NULL, SANDBOX_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(sandbox + CODE_AT, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
	mprotect(sandbox + ARENA_AT, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
	mprotect(sandbox + DATA_AT, PAGE, PROT_READ | PROT_WRITE);
	static char stack[1 << 18];
	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_sigaction = on_start, .sa_flags = SA_SIGINFO }, NULL);
	static const int endings[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP };
	for (size_t i = 0; i < COUNT(endings); i++)
		sigaction(
			endings[i],
			&(struct sigaction){ .sa_sigaction = on_finish, .sa_flags = SA_SIGINFO | SA_ONSTACK },
			NULL);
}

enum verdict { SAME, DIFFERENT, UNREPEATABLE };

static enum verdict compare_runs(const struct instruction *sample, uint64_t *seed)
{
	static struct machine first, second, moved;
	struct instruction original = place_original(sample, seed);
	choose_start(seed);
	run_from(original.bytes, &first);
	run_moved(&original, &moved);
	run_from(original.bytes, &second);
	// NOLINTBEGIN(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c): copied whole from one
	// static
	if (memcmp(&first, &second, sizeof(first)) != 0)
		return UNREPEATABLE;
	return memcmp(&first, &moved, sizeof(first)) == 0 ? SAME : DIFFERENT;
	// NOLINTEND(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c)
}

static int compare_library(const void *library)
{
	struct live_module live;
	live_open(&live, library);
	struct decoder *decoder = decoder_create();
	VECTOR(struct instruction) pools[KIND_COUNT] = { 0 };
	size_t count;
	const struct function *functions = module_functions(live.module, &count);
	for (const struct function *f = functions; f < functions + count; f++) {
		uint64_t available;
		const uint8_t *bytes = module_bytes(live.module, f->address, &available);
		struct instruction i;
		for (size_t at = 0; at < f->size && decode_instruction(decoder, bytes + at, f->size - at,
								       f->address + at, &i);
		     at += i.form.size)
			if (is_safe_to_run(&i))
				vector_push(&pools[kind_of(&i)], i);
	}
	prepare_sandbox();
	uint64_t seed = 2024;
	size_t same = 0;
	for (size_t n = 0; n < (size_t)KIND_COUNT * SAMPLES_OF_A_KIND; n++) {
		if (!pools[n % KIND_COUNT].count)
			return 3;
		const struct instruction *sample =
			&pools[n % KIND_COUNT].items[next_random(&seed) % pools[n % KIND_COUNT].count];
		enum verdict verdict = compare_runs(sample, &seed);
		if (verdict == DIFFERENT) {
			fprintf(stderr, "%s: the instruction at %#lx differs when moved\n",
				module_path(live.module), sample->address);
			return 1;
		}
		same += verdict == SAME;
	}
	return same >= KIND_COUNT * SAMPLES_OF_A_KIND * 98 / 100 ? 0 : 2;
}

static void moved_code_computes_what_the_original_does(void **state)
{
	(void)state;
	static const char *const libraries[] = { "libc.so.6", "libm.so.6", "libdw.so.1" };
	for (size_t i = 0; i < COUNT(libraries); i++)
		assert_int_equal(run_in_child(compare_library, live_library(libraries[i])), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(moved_code_computes_what_the_original_does) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
