// Generated code against the evaluator of the IR.
#include <string.h>

#include "script/host/evaluate.h"

#include "random_program.h"
#include "rig.h"

enum { PROGRAMS = 1000, STEPPED_PROGRAMS = 40 };

enum engine { BY_EVALUATOR, BY_THUNK, BY_BODY };

struct outcome {
	uint8_t globals[RIG_GLOBALS_BYTES], shard[RIG_SHARD_BYTES], pouch[RANDOM_POUCH_BYTES];
	int64_t scratch[8];
	uint64_t history; // a digest of the runtime calls and their arguments, in order
	uint64_t stops;
	// The program's.
	struct registers registers;
	uint64_t vectors[16][2];
	uint8_t memory[sizeof(random_readable)];
};

static struct outcome *current;
static struct codegen_options options;

static const int by_dwarf[] = {
	RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15
};

enum { DWARF_XMM0 = 17 };

// Module 0 is not loaded.
static int64_t address_of(enum sought_address sought, uint32_t module)
{
	if (sought == SOUGHT_PC)
		return 0x7f0000401234;
	return module ? 0x7f0000000000 * sought + module : (int64_t)NO_ADDRESS;
}

static int64_t answer(unsigned call, const int64_t arguments[5])
{
	if (call == CALLED_FIND_ADDRESS)
		return address_of(arguments[0], arguments[1]);
	if (call == RUNTIME_STOPPED)
		return (int64_t)++current->stops;
	// Reading the clock changes nothing, so an unused reading may be left out.
	if (call == RUNTIME_CLOCK)
		return (int64_t)current->history;
	current->history += call;
	for (int i = 0; i < RANDOM_ARGUMENTS; i++)
		current->history = next_random(&current->history) + arguments[i];
	rig.view->context.failed = next_random(&current->history) % 3 == 0;
	return random_number(&current->history);
}

// As the rig's stubs do for generated code.
#define X(name, function)                                                                             \
	static int64_t answer_##name(struct script_context *context, int64_t a, int64_t b, int64_t c, \
				     int64_t d, int64_t e)                                            \
	{                                                                                             \
		(void)context;                                                                        \
		return answer(RUNTIME_##name, (int64_t[]){ a, b, c, d, e });                          \
	}
RUNTIME_CALLS(X)
#undef X

#define X(name, function) answer_##name,
static runtime_function *const answers[] = { RUNTIME_CALLS(X) };
#undef X

static uint64_t argument(uint32_t index)
{
	static const int c[] = { RDI, RSI, RDX, RCX, R8, R9 };
	static const int go[] = { RAX, RBX, RCX, RDI, RSI, R8, R9, R10, R11 };
	bool is_go = options.convention == CONVENTION_GO;
	size_t count = is_go ? COUNT(go) : COUNT(c);
	if (index < count)
		return current->registers.value[is_go ? go[index] : c[index]];
	return rig.program_sp[1 + index - count];
}

static bool peek(const struct ir_instruction *instruction, uint64_t address, int64_t *result)
{
	uint64_t offset = address - (uint64_t)random_readable;
	if (offset > sizeof(random_readable) - instruction->width)
		return false;
	*result = instruction->is_signed && random_readable[offset + instruction->width - 1] > INT8_MAX ? -1
													: 0;
	memcpy(result, random_readable + offset, instruction->width);
	return true;
}

static bool observe(struct evaluator *evaluator, const struct ir_instruction *instruction, int64_t a,
		    int64_t *result)
{
	(void)evaluator;
	const uint64_t *registers = current->registers.value;
	switch (instruction->op) {
	case IR_PEEK:
		return peek(instruction, a, result);
	case IR_ARGUMENT:
		*result = (int64_t)argument(instruction->index);
		break;
	case IR_RESULT:
		*result = (int64_t)registers[RAX];
		break;
	case IR_REGISTER:
		*result = (int64_t)registers[by_dwarf[instruction->index]];
		break;
	case IR_SITE:
		*result = RIG_SITE;
		break;
	case IR_VECTOR:
		*result = (int64_t)rig_vectors[instruction->index - DWARF_XMM0][instruction->offset / 8];
		break;
	case IR_PC:
		*result = address_of(SOUGHT_PC, 0);
		break;
	case IR_MODULE_BIAS:
	case IR_MODULE_TLS:
		*result = address_of(instruction->op == IR_MODULE_BIAS ? SOUGHT_BIAS : SOUGHT_TLS,
				     instruction->index);
		return *result != (int64_t)NO_ADDRESS;
	default:
		*result = answer(RUNTIME_CLOCK, NULL);
	}
	return true;
}

static bool change(struct evaluator *evaluator, const struct ir_instruction *instruction, int64_t a,
		   int64_t b)
{
	(void)evaluator;
	uint64_t offset = (uint64_t)a - (uint64_t)random_readable;
	if (instruction->op == IR_SET_REGISTER)
		current->registers.value[by_dwarf[instruction->index]] = a;
	else if (instruction->op == IR_SET_VECTOR)
		rig_vectors[instruction->index - DWARF_XMM0][0] = a;
	else if (offset <= sizeof(random_readable) - instruction->width)
		memcpy(random_readable + offset, &b, instruction->width);
	else
		return false;
	return true;
}

static void run_evaluator(void)
{
	const struct ir_handler *handler = &program.handlers.items[0];
	struct evaluator evaluator = {
		.program = &program,
		.context = &rig.view->context,
		.runtime = answers,
		.observe = observe,
		.change = change,
		.pouch = rig.records,
		.shard_values = rig.shard->values,
	};
	if (evaluate_function(&evaluator, handler->function, NULL) == IR_HANDLER_STOPPED &&
	    handler->may_stop) {
		current->stops++;
		// It keeps its lock.
		if (handler->lock != IR_NO_LOCK)
			((struct script_lock *)rig.globals)[handler->lock].owner = RIG_LOCK_NAME;
	}
	evaluator_free(&evaluator);
}

static void run(struct outcome *outcome, enum engine engine)
{
	memset(outcome, 0, sizeof(*outcome));
	current = outcome;
	memset(rig.globals, 0, RIG_GLOBALS_BYTES);
	memset(rig.shard->values, 0, RIG_SHARD_BYTES);
	memset(rig.records, 0x71, RANDOM_POUCH_BYTES);
	memset(rig.view->context.scratch, 0, sizeof(outcome->scratch));
	memset(&rig.view->hit, 0, sizeof(rig.view->hit));
	rig.view->context.failed = 0;
	outcome->registers = rig_before.registers;
	uint64_t seed = 1;
	for (size_t i = 0; i < sizeof(random_readable); i++)
		random_readable[i] = (uint8_t)next_random(&seed);
	for (size_t i = 0; i < 2 * COUNT(rig_vectors); i++)
		rig_vectors[i / 2][i % 2] = next_random(&seed);
	if (engine == BY_EVALUATOR)
		run_evaluator();
	else if (engine == BY_THUNK)
		rig_hit(0);
	else
		assert_true(rig_hit_body(0, rig.records));
	if (engine != BY_EVALUATOR)
		outcome->registers = rig.changed;
	memcpy(outcome->vectors, rig_vectors, sizeof(outcome->vectors));
	memcpy(outcome->memory, random_readable, sizeof(outcome->memory));
	if (options.may_owe)
		shard_settle(rig.shard, program.shard_value_bytes);
	memcpy(outcome->globals, rig.globals, sizeof(outcome->globals));
	memcpy(outcome->shard, rig.shard->values, sizeof(outcome->shard));
	memcpy(outcome->pouch, rig.records, sizeof(outcome->pouch));
	memcpy(outcome->scratch, rig.view->context.scratch, sizeof(outcome->scratch));
}

static void compare_engines(uint64_t seed, bool single_step)
{
	options.convention = seed % 4 ? CONVENTION_C : CONVENTION_GO;
	options.may_owe = seed % 3;
	random_program(seed);
	rig_load(&program, options, seed);
	rig.answer = answer;
	rig.allows_changes = true;
	rig.single_step = single_step;
	rig.divert_at = seed % 50;
	static struct outcome want, got;
	run(&want, BY_EVALUATOR);
	for (enum engine engine = BY_THUNK; engine <= BY_BODY; engine++) {
		run(&got, engine);
		if (memcmp(&got, &want, sizeof(got)) != 0)
			fail_msg("seed %llu: the %s differs", (unsigned long long)seed,
				 engine == BY_THUNK ? "thunk" : "body");
	}
}

static void random_programs_do_what_the_evaluator_does(void **state)
{
	(void)state;
	for (uint64_t seed = 0; seed < PROGRAMS; seed++)
		compare_engines(seed, false);
}

static void random_programs_keep_the_stack_rule_at_every_step(void **state)
{
	(void)state;
	for (uint64_t seed = PROGRAMS; seed < PROGRAMS + STEPPED_PROGRAMS; seed++) {
		compare_engines(seed, true);
		assert_true(rig.steps > 0);
	}
}

static void check_division(int64_t divisor, uint64_t *seed)
{
	static const enum ir_op ops[] = { IR_DIVIDE, IR_REMAINDER, IR_DIVIDE, IR_REMAINDER };
	reset_program();
	begin_handler(IR_AT_SITE, 0);
	struct ir_value a = COMPUTE(.op = IR_ARGUMENT, .index = 0, .label = IR_NO_LABEL);
	struct ir_value b = COMPUTE(.op = IR_ARGUMENT, .index = 1, .label = IR_NO_LABEL);
	for (size_t i = 0; i < COUNT(ops); i++)
		store(IR_IN_GLOBALS, 8 * i,
		      COMPUTE(.op = ops[i], .a = a, .b = i < 2 ? constant(divisor) : b));
	APPEND(.op = IR_RETURN);
	rig_load(&program, (struct codegen_options){ 0 }, *seed);

	// Rounding goes wrong first around the largest multiples.
	uint64_t multiple = INT64_MAX / divisor * divisor;
	const uint64_t edges[] = { 0, INT64_MIN, divisor, multiple, -multiple, random_number(seed) };
	for (size_t n = 0; n < 3 * COUNT(edges); n++) {
		int64_t dividend = (int64_t)(edges[n / 3] + n % 3 - 1);
		__int128 wide = dividend;
		rig_before.registers.value[RDI] = dividend;
		rig_before.registers.value[RSI] = divisor;
		rig_hit(0);
		for (size_t i = 0; i < COUNT(ops); i++)
			if (((int64_t *)rig.globals)[i] !=
			    (int64_t)(ops[i] == IR_DIVIDE ? wide / divisor : wide % divisor))
				fail_msg("%lld by %lld, form %zu", (long long)dividend, (long long)divisor,
					 i);
	}
}

static void division_is_exact_and_never_traps(void **state)
{
	(void)state;
	static const int64_t divisors[] = { 1,    -1,      2,          -2,        3,        7,
					    1000, 1000000, 1000000000, INT64_MAX, INT64_MIN };
	uint64_t seed = 1;
	for (size_t i = 0; i < 1000; i++) {
		int64_t divisor = i < COUNT(divisors) ? divisors[i] : random_number(&seed);
		if (divisor)
			check_division(divisor, &seed);
	}
}

static void an_inner_thunk_sees_the_stack_pointer_from_before_the_trampoline(void **state)
{
	(void)state;
	enum { DWARF_RSP = 7 };
	reset_program();
	begin_handler(IR_AT_SITE, 0);
	store(IR_IN_GLOBALS, 0, COMPUTE(.op = IR_REGISTER, .index = DWARF_RSP));
	APPEND(.op = IR_RETURN);
	rig_load(&program, (struct codegen_options){ 0 }, 1);
	rig.at_instruction = true;
	rig_hit(0);
	assert_int_equal(*(uint64_t *)rig.globals, (uint64_t)rig.program_sp + INNER_DROP_BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_programs_do_what_the_evaluator_does),
		cmocka_unit_test(random_programs_keep_the_stack_rule_at_every_step),
		cmocka_unit_test(an_inner_thunk_sees_the_stack_pointer_from_before_the_trampoline),
		cmocka_unit_test(division_is_exact_and_never_traps),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
