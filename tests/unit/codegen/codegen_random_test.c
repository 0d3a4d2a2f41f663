// Generated code against a model of the IR.
#include <string.h>

#include "model.h"
#include "random_program.h"

enum { PROGRAMS = 1000, STEPPED_PROGRAMS = 40 };

enum engine { BY_MODEL, BY_THUNK, BY_BODY };

struct outcome {
	uint8_t globals[RIG_GLOBALS_BYTES], shard[RIG_SHARD_BYTES], pouch[RANDOM_POUCH_BYTES];
	int64_t scratch[8];
	uint64_t history; // a digest of the runtime calls and their arguments, in order
	uint64_t stops;
};

static struct outcome *current;

static int64_t answer(unsigned call, const int64_t arguments[5])
{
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

static void run_model(enum convention convention)
{
	const struct ir_handler *handler = &program.handlers.items[0];
	struct model model = {
		.program = &program,
		.convention = convention,
		.registers = &rig_before.registers,
		.site = RIG_SITE,
		.context = &rig.view->context,
		.pouch = rig.records,
		.shard_values = rig.shard->values,
		.readable = random_readable,
		.readable_bytes = sizeof(random_readable),
		.answer = answer,
	};
	if (model_run(&model, handler->function, NULL) == IR_HANDLER_STOPPED && handler->may_stop)
		current->stops++;
}

static void run(struct outcome *outcome, enum engine engine, enum convention convention)
{
	memset(outcome, 0, sizeof(*outcome));
	current = outcome;
	memset(rig.globals, 0, RIG_GLOBALS_BYTES);
	memset(rig.shard->values, 0, RIG_SHARD_BYTES);
	memset(rig.records, 0x71, RANDOM_POUCH_BYTES);
	memset(rig.view->context.scratch, 0, sizeof(outcome->scratch));
	memset(&rig.view->hit, 0, sizeof(rig.view->hit));
	rig.view->context.failed = 0;
	if (engine == BY_MODEL)
		run_model(convention);
	else if (engine == BY_THUNK)
		rig_hit(0);
	else
		assert_true(rig_hit_body(0, rig.records));
	memcpy(outcome->globals, rig.globals, sizeof(outcome->globals));
	memcpy(outcome->shard, rig.shard->values, sizeof(outcome->shard));
	memcpy(outcome->pouch, rig.records, sizeof(outcome->pouch));
	memcpy(outcome->scratch, rig.view->context.scratch, sizeof(outcome->scratch));
}

static void compare_engines(uint64_t seed, bool single_step)
{
	enum convention convention = seed % 4 ? CONVENTION_C : CONVENTION_GO;
	random_program(seed);
	rig_load(&program, (struct codegen_options){ .convention = convention }, seed);
	rig.answer = answer;
	rig.single_step = single_step;
	rig.divert_at = seed % 50;
	static struct outcome want, got;
	run(&want, BY_MODEL, convention);
	for (enum engine engine = BY_THUNK; engine <= BY_BODY; engine++) {
		run(&got, engine, convention);
		if (memcmp(&got, &want, sizeof(got)) != 0)
			fail_msg("seed %llu: the %s differs", (unsigned long long)seed,
				 engine == BY_THUNK ? "thunk" : "body");
	}
}

static void random_programs_do_what_the_model_does(void **state)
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
		rig_before.registers.value[RDI] = dividend;
		rig_before.registers.value[RSI] = divisor;
		rig_hit(0);
		for (size_t i = 0; i < COUNT(ops); i++)
			if (((int64_t *)rig.globals)[i] != model_arithmetic(ops[i], dividend, divisor))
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_programs_do_what_the_model_does),
		cmocka_unit_test(random_programs_keep_the_stack_rule_at_every_step),
		cmocka_unit_test(division_is_exact_and_never_traps),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
