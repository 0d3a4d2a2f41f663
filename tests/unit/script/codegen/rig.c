#include "rig.h"

#include <asm/prctl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum {
	CODE_BYTES = 64 << 20,
	OWN_STACK_BYTES = 8 << 20,
	SIGNAL_STACK_BYTES = 256 << 10,
	PROGRAM_STACK_WORDS = 256,
	STATUS_FLAGS = 0x8d5,
	TRAP_FLAG = 0x100,
	STUB_BYTES = 16,
};

void rig_enter(const void *trampoline, const void *thunk);
bool rig_call_body(struct registers *, void *pouch, uint64_t site, const void *body, uint64_t stack);
int64_t rig_called(unsigned call, const int64_t arguments[6], uint64_t sp);
extern const char rig_trampoline[], rig_other_trampoline[], rig_diversion[], rig_stubs[];

struct rig rig;
struct cpu rig_before, rig_after;
uint64_t rig_vectors[16][2];

static uint8_t *code, *block, *own_stack;
static uint64_t program_stack[PROGRAM_STACK_WORDS];
static const char *broken_rule; // noted where cmocka cannot be called

uint64_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005U + 1442695040888963407U;
	uint64_t mixed = (*state ^ *state >> 32) * 0xd6e8feb86659fd93U;
	return mixed ^ mixed >> 32;
}

static void require(bool holds, const char *rule)
{
	if (!holds && !broken_rule)
		broken_rule = rule;
}

static bool within_bound(uint64_t sp)
{
	return sp <= rig.view->stack_top && rig.view->stack_top - sp <= rig.code.stack_bytes;
}

int64_t rig_called(unsigned call, const int64_t arguments[6], uint64_t sp)
{
	void *first = call < RUNTIME_CALL_COUNT ? (void *)&rig.view->context : rig.view;
	require(arguments[0] == (int64_t)first, "the context or the thread comes first");
	require(sp % 16 == 8, "the stack is aligned at a call");
	require(within_bound(sp), "calls are on the thread's own stack, within stack_bytes");
	require(rig.shard->busy == (call != CALLED_AWAIT_GATE && call != RUNTIME_STOPPED), "busy at a call");
	require(rig.answer, "nothing is called");
	rig.calls[call]++;
	return rig.answer ? rig.answer(call, arguments + 1) : 0;
}

static bool in_code(uint64_t pc)
{
	return pc - (uint64_t)code < rig.code.bytes.count;
}

static void on_fault(int number, siginfo_t *info, void *context)
{
	(void)info;
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	struct {
		uint32_t marker;
		int32_t distance;
	} nop = { 0 };
	if (in_code(registers[REG_RIP]))
		memcpy(&nop, (char *)registers[REG_RIP] - sizeof(nop), sizeof(nop));
	if (nop.marker != SAFE_LOAD_MARKER) {
		signal(number, SIG_DFL);
		return;
	}
	require(rig.shard->busy, "busy at a fault");
	require(within_bound(registers[REG_RSP]), "faults are on the thread's own stack");
	rig.faults++;
	registers[REG_RIP] += nop.distance;
}

static void on_step(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)info;
	const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	if (!in_code(registers[REG_RIP]))
		return;
	uint64_t *return_address = rig.program_sp - 1;
	uint64_t sp = registers[REG_RSP];
	require(sp == (uint64_t)return_address ||
			(within_bound(sp) && rig.view->program_sp == (uint64_t)return_address),
		"%rsp is on the return address or on the thread's own stack");
	if (++rig.steps == rig.divert_at) {
		rig.view->diverted_return = *return_address;
		*return_address = (uint64_t)rig_diversion;
	}
}

static void *map(size_t size, int protection)
{
	void *memory = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(memory, MAP_FAILED);
	return memory;
}

static void set_up_process(void)
{
	code = map(CODE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC);
	block = map(GS_SHARD + SHARD_MOST_BYTES, PROT_READ | PROT_WRITE);
	own_stack = map(OWN_STACK_BYTES, PROT_READ | PROT_WRITE);
	stack_t stack = { .ss_sp = map(SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE),
			  .ss_size = SIGNAL_STACK_BYTES };
	assert_int_equal(sigaltstack(&stack, NULL), 0);
	assert_int_equal(syscall(SYS_arch_prctl, ARCH_SET_GS, block), 0);
}

// cmocka installs its own around each test.
static void take_signals(void)
{
	struct sigaction action = { .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGBUS, &action, NULL);
	action.sa_sigaction = on_step;
	sigaction(SIGTRAP, &action, NULL);
}

static const struct services *make_services(void)
{
	enum { FIXED = CALLED_KINDS - RUNTIME_CALL_COUNT };
	static const void *table[CALLED_KINDS];
	for (unsigned call = 0; call < CALLED_KINDS; call++)
		table[(call + FIXED) % CALLED_KINDS] = rig_stubs + STUB_BYTES * call;
	return (const struct services *)table;
}

static void start_thread(const struct ir_program *program)
{
	static struct shared_header shared;
	static _Alignas(64) uint8_t globals[RIG_GLOBALS_BYTES];
	static _Alignas(8) uint8_t records[sizeof(struct call_record) + RIG_RECORD_BYTES];
	memset(block, 0, GS_SHARD + sizeof(struct shard) + RIG_SHARD_BYTES);
	memset(globals, 0, sizeof(globals));
	memset(records, 0, sizeof(records));
	shared.clock = (struct shared_clock){ 0 };
	rig.view = (struct thread_view *)(block + GS_THREAD);
	rig.shard = (struct shard *)(block + GS_SHARD);
	rig.shared = &shared;
	rig.globals = globals;
	rig.records = records + sizeof(struct call_record);
	*rig.view = (struct thread_view){
		.self = (struct thread *)rig.view,
		.services = make_services(),
		.stack_top = (uint64_t)own_stack + OWN_STACK_BYTES,
		.calls_top = rig.records,
		.calls_limit = rig.records + RIG_RECORD_BYTES,
		.context = { .shared = &shared,
			     .globals = globals,
			     .constants = program->constants.items,
			     .lock_name = RIG_LOCK_NAME },
	};
}

void rig_load(const struct ir_program *program, struct codegen_options options, uint64_t seed)
{
	if (!code)
		set_up_process();
	take_signals();
	machine_code_free(&rig.code);
	rig = (struct rig){ .program_sp = &program_stack[PROGRAM_STACK_WORDS - 1 - RIG_STACK_ARGUMENTS] };
	struct error err;
	if (!codegen_program(&rig.code, program, &options, &err))
		fail_msg("%s", err.message);
	assert_in_range(rig.code.bytes.count, 1, CODE_BYTES);
	assert_in_range(rig.code.stack_bytes, 0, OWN_STACK_BYTES / 2);
	memcpy(code, rig.code.bytes.items, rig.code.bytes.count);
	start_thread(program);

	for (size_t i = 0; i < PROGRAM_STACK_WORDS; i++)
		program_stack[i] = next_random(&seed);
	for (int r = 0; r < GPR_COUNT; r++)
		rig_before.registers.value[r] = next_random(&seed);
	rig_before.flags = next_random(&seed) & STATUS_FLAGS;
	rig_before.registers.value[RSP] = (uint64_t)rig.program_sp;
}

static void check_rules(void)
{
	const char *rule = broken_rule;
	broken_rule = NULL;
	if (rule)
		fail_msg("broken rule: %s", rule);
}

void rig_hit(uint32_t handler)
{
	const struct handler_code *entries = &rig.code.handlers.items[handler];
	uint64_t stack[PROGRAM_STACK_WORDS];
	memcpy(stack, program_stack, sizeof(stack));
	rig.steps = 0;
	rig_before.registers.value[RSP] = (uint64_t)rig.program_sp;
	rig_before.flags = (rig_before.flags & STATUS_FLAGS) | (rig.single_step ? TRAP_FLAG : 0);
	rig_enter(rig.at_other_site ? rig_other_trampoline : rig_trampoline,
		  code + (rig.at_instruction ? entries->inner_thunk : entries->thunk));

	check_rules();
	rig.changed = rig_after.registers;
	if (!rig.allows_changes)
		assert_memory_equal(&rig.changed, &rig_before.registers, sizeof(struct registers));
	assert_int_equal(rig_after.flags & STATUS_FLAGS, rig_before.flags & STATUS_FLAGS);
	assert_int_equal(rig.shard->busy, 0);
	size_t above = rig.program_sp - program_stack;
	size_t below = above - 1 - RED_ZONE_BYTES / 8;
	assert_memory_equal(program_stack, stack, 8 * below);
	assert_memory_equal(program_stack + above, stack + above, 8 * (PROGRAM_STACK_WORDS - above));
}

bool rig_hit_body(uint32_t handler, void *pouch)
{
	// The site has 32 bits, and the rest of its register is undefined.
	uint64_t site = 0xabcd00000000U | (rig.at_other_site ? RIG_OTHER_SITE : RIG_SITE);
	rig.shard->busy = 1;
	rig.changed = rig_before.registers;
	bool ran = rig_call_body(&rig.changed, pouch, site, code + rig.code.handlers.items[handler].body,
				 rig.view->stack_top);
	check_rules();
	assert_memory_equal(&rig_after, &rig_before, 8 * __builtin_popcount(SYSV_CALLEE_SAVED));
	if (!rig.allows_changes)
		assert_memory_equal(&rig.changed, &rig_before.registers, sizeof(struct registers));
	assert_int_equal(rig.shard->busy, 1);
	rig.shard->busy = 0;
	return ran;
}
