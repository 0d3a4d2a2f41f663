// The rules of protocol/thread.h: gates, locks, records, faults, clocks and limits.
#include <string.h>
#include <x86intrin.h>

#include "build.h"
#include "rig.h"

enum { ENTRY, EXIT, POUCH_BYTES = 16, RECORD_BYTES = POUCH_BYTES + sizeof(struct call_record), LOCK = 2 };

static int64_t reply;
static int64_t last_arguments[5];

static int64_t *shard_word(size_t index)
{
	return (int64_t *)rig.shard->values + index;
}

static uint32_t *lock_owner(void)
{
	return &((struct script_lock *)rig.globals)[LOCK].owner;
}

static int64_t answer(unsigned call, const int64_t arguments[5])
{
	memcpy(last_arguments, arguments, sizeof(last_arguments));
	if (call == CALLED_AWAIT_GATE && rig.calls[call] == 3)
		rig.shard->gate = reply;
	if (call == CALLED_SPILL_CALLS)
		rig.view->calls_top = rig.records;
	if (call == CALLED_FIND_CALL && (reply & 1))
		rig.view->calls_top = rig.records + RECORD_BYTES;
	if (call == RUNTIME_LOCK && reply)
		*lock_owner() = RIG_LOCK_NAME;
	if (call == RUNTIME_STOPPED)
		*shard_word(7) = *lock_owner();
	return reply;
}

static void load(enum convention convention)
{
	rig_load(&program, (struct codegen_options){ .convention = convention, .clock_is_counter = true }, 1);
	rig.answer = answer;
	rig.single_step = true;
}

static struct ir_value argument(uint32_t index)
{
	return COMPUTE(.op = IR_ARGUMENT, .index = index, .label = IR_NO_LABEL);
}

static void count_hit(void)
{
	APPEND(.op = IR_SHARD_ADD, .a = constant(1));
}

static void make_counter(struct ir_value step)
{
	reset_program();
	begin_handler(IR_AT_SITE, 0);
	APPEND(.op = IR_SHARD_ADD, .a = step);
	APPEND(.op = IR_RETURN);
}

static void every_combination_of_flags_survives(void **state)
{
	(void)state;
	make_counter(constant(1));
	load(CONVENTION_C);
	rig.single_step = false;
	for (rig_before.flags = 0; *shard_word(0) < 4096; rig_before.flags = *shard_word(0))
		rig_hit(0);
	assert_int_equal(rig.view->program_sp, 0); // it had no reason to change stacks
}

static void only_a_small_constant_counter_is_offered_inline(void **state)
{
	(void)state;
	make_counter(constant(5));
	load(CONVENTION_C);
	// addq $5, %gs:0x3008
	assert_int_equal(GS_SHARD + offsetof(struct shard, values), 0x3008);
	assert_int_equal(rig.code.handlers.items[0].inline_size, 10);
	assert_memory_equal(rig.code.handlers.items[0].inline_bytes, "\x65\x48\x83\x04\x25\x08\x30\0\0\x05",
			    10);
	program.handlers.items[0].lock = LOCK;
	load(CONVENTION_C);
	assert_int_equal(rig.code.handlers.items[0].inline_size, 0);
	make_counter(constant(1LL << 31));
	load(CONVENTION_C);
	assert_int_equal(rig.code.handlers.items[0].inline_size, 0);
}

// The entry keeps two words and the return shows them, its result and its site.
static void make_pair(uint32_t lock)
{
	reset_program();
	begin_handler(IR_FILLS_POUCH, 0);
	store(IR_IN_POUCH, 0, argument(2));
	store(IR_IN_POUCH, 8, COMPUTE(.op = IR_SITE));
	APPEND(.op = IR_RETURN);
	begin_handler(IR_EMPTIES_POUCH, 0);
	count_hit();
	store(IR_IN_SHARD, 8, COMPUTE(.op = IR_LOAD, .space = IR_IN_POUCH));
	store(IR_IN_SHARD, 16, COMPUTE(.op = IR_LOAD, .space = IR_IN_POUCH, .offset = 8));
	store(IR_IN_SHARD, 24, COMPUTE(.op = IR_RESULT));
	store(IR_IN_SHARD, 32, COMPUTE(.op = IR_SITE));
	APPEND(.op = IR_RETURN);
	vector_each(handler, &program.handlers) {
		handler->pouch_bytes = POUCH_BYTES;
		handler->lock = lock;
	}
}

static void a_closed_gate_leaves_the_block_untouched(void **state)
{
	(void)state;
	make_pair(LOCK);
	for (int convention = 0; convention < CONVENTION_COUNT; convention++) {
		load(convention);
		// A process can write anything there.
		rig.shard->gate = convention ? GATE_CLOSED : 0xee;
		struct thread_view before;
		memcpy(&before, rig.view, sizeof(before));
		rig_hit(ENTRY);
		rig_hit(EXIT);
		assert_memory_equal(rig.view, &before, sizeof(before));
		assert_int_equal(*shard_word(0), 0);
	}
}

static void a_paused_gate_is_awaited_until_it_opens_or_closes(void **state)
{
	(void)state;
	// The first keeps the flags in %rax, and the second needs that register.
	static const int64_t steps[] = { 1, 1LL << 40 };
	for (size_t i = 0; i < 2 * COUNT(steps); i++) {
		make_counter(constant(steps[i / 2]));
		load(CONVENTION_C);
		rig.shard->gate = GATE_PAUSED;
		reply = i % 2 ? GATE_CLOSED : GATE_OPEN;
		rig_hit(0);
		assert_int_equal(rig.calls[CALLED_AWAIT_GATE], 3);
		assert_int_equal(*shard_word(0), i % 2 ? 0 : steps[i / 2]);
	}
}

static void make_locked(void)
{
	reset_program();
	struct ir_handler *handler = begin_handler(IR_AT_SITE, 0);
	handler->lock = LOCK;
	handler->may_stop = true;
	count_hit();
	store(IR_IN_SHARD, 8,
	      COMPUTE(.op = IR_LOAD, .space = IR_IN_GLOBALS, .offset = LOCK * sizeof(struct script_lock)));
	APPEND(.op = IR_RETURN, .a = argument(0));
}

static void the_lock_is_held_throughout_or_the_hit_is_skipped(void **state)
{
	(void)state;
	static const struct {
		uint32_t owner, granted, waits, runs;
	} cases[] = { { 0, 0, 0, 1 }, { 9, 1, 1, 1 }, { 9, 0, 1, 0 } };
	make_locked();
	for (size_t i = 0; i < 2 * COUNT(cases); i++) {
		load(CONVENTION_C);
		*lock_owner() = cases[i / 2].owner;
		reply = cases[i / 2].granted;
		bool runs = cases[i / 2].runs;
		if (i % 2)
			assert_int_equal(rig_hit_body(0, NULL), runs);
		else
			rig_hit(0);
		assert_int_equal(rig.calls[RUNTIME_LOCK], cases[i / 2].waits);
		if (rig.calls[RUNTIME_LOCK])
			assert_int_equal(last_arguments[0], LOCK);
		assert_int_equal(*shard_word(0), runs);
		assert_int_equal(*shard_word(1), runs ? RIG_LOCK_NAME : 0);
		assert_int_equal(*lock_owner(), runs ? 0 : 9);
		assert_int_equal(rig.calls[RUNTIME_STOPPED], 0);
	}
}

static void a_stop_is_reported_with_the_lock_kept(void **state)
{
	(void)state;
	make_locked();
	load(CONVENTION_C);
	rig_before.registers.value[RDI] = IR_HANDLER_STOPPED;
	*shard_word(7) = -1;
	rig_hit(0);
	assert_int_equal(*shard_word(7), RIG_LOCK_NAME);
	*shard_word(7) = -1;
	*lock_owner() = 0;
	reply = 0;
	assert_true(rig_hit_body(0, NULL));
	assert_int_equal(*shard_word(7), RIG_LOCK_NAME);
	assert_int_equal(rig.calls[RUNTIME_STOPPED], 2);
}

static void assert_top_record(uint64_t frame)
{
	struct call_record want = { frame, *rig.program_sp, RIG_SITE, RECORD_BYTES, CALL_PLAIN };
	assert_memory_equal(rig.view->calls_top - sizeof(want), &want, sizeof(want));
}

static void nested_calls_each_get_their_own_pouch(void **state)
{
	(void)state;
	make_pair(IR_NO_LOCK);
	load(CONVENTION_C);
	for (int depth = 1; depth <= 3; depth++) {
		rig.program_sp -= 2;
		rig_before.registers.value[RDX] = 100 + depth;
		rig_hit(ENTRY);
		assert_ptr_equal(rig.view->calls_top, rig.records + depth * RECORD_BYTES);
		assert_top_record((uint64_t)rig.program_sp);
	}
	// Hits use the stack below them, so the innermost returns first.
	for (int depth = 3; depth >= 1; depth--, rig.program_sp += 2) {
		rig_hit(EXIT);
		const int64_t want[] = { 4 - depth, 100 + depth, RIG_SITE,
					 (int64_t)rig_before.registers.value[RAX], RIG_SITE };
		assert_memory_equal(shard_word(0), want, sizeof(want));
	}
	assert_ptr_equal(rig.view->calls_top, rig.records);
	assert_int_equal(rig.calls[CALLED_FIND_CALL] + rig.calls[CALLED_SPILL_CALLS], 0);
}

static void records_are_spilled_only_when_one_does_not_fit(void **state)
{
	(void)state;
	make_pair(IR_NO_LOCK);
	load(CONVENTION_C);
	rig.view->calls_top = rig.view->calls_limit - RECORD_BYTES;
	rig_hit(ENTRY);
	assert_int_equal(rig.calls[CALLED_SPILL_CALLS], 0);
	rig.view->calls_top = rig.view->calls_limit - RECORD_BYTES + 8;
	rig_hit(ENTRY);
	assert_int_equal(rig.calls[CALLED_SPILL_CALLS], 1);
	assert_ptr_equal(rig.view->calls_top, rig.records + RECORD_BYTES);
	assert_top_record((uint64_t)rig.program_sp);
}

static void a_return_that_differs_in_any_way_asks_for_its_record(void **state)
{
	(void)state;
	make_pair(IR_NO_LOCK);
	for (int i = 0; i < 12; i++) {
		bool found = i % 2;
		load(i / 2 % 2);
		rig_hit(ENTRY);
		rig_hit(ENTRY);
		struct call_record *top = (struct call_record *)rig.view->calls_top - 1;
		top->frame += i / 4 == 0;
		top->return_address += i / 4 == 1;
		rig.at_other_site = i / 4 == 2;
		reply = 0x700 | found; // a bool is only the low byte
		rig_hit(EXIT);
		assert_int_equal(rig.calls[CALLED_FIND_CALL], 1);
		assert_int_equal(last_arguments[0], rig.program_sp);
		assert_int_equal(last_arguments[1], *rig.program_sp);
		assert_int_equal(last_arguments[2], rig.at_other_site ? RIG_OTHER_SITE : RIG_SITE);
		assert_int_equal(*shard_word(0), found);
		assert_ptr_equal(rig.view->calls_top, rig.records + (found ? 0 : 2 * RECORD_BYTES));
	}
}

static void a_skipped_entry_pushes_nothing_and_a_skipped_return_pops(void **state)
{
	(void)state;
	make_pair(LOCK);
	load(CONVENTION_C);
	rig_hit(ENTRY);
	*lock_owner() = 9;
	reply = 0;
	rig_hit(ENTRY);
	assert_ptr_equal(rig.view->calls_top, rig.records + RECORD_BYTES);
	rig_hit(EXIT);
	assert_ptr_equal(rig.view->calls_top, rig.records);
	assert_int_equal(*shard_word(0), 0);
}

static void the_site_is_right_wherever_the_return_is_diverted(void **state)
{
	(void)state;
	make_pair(LOCK);
	load(CONVENTION_C);
	reply = true;
	rig.divert_at = 0;
	do {
		rig.divert_at++;
		rig_hit(ENTRY);
		assert_top_record((uint64_t)rig.program_sp);
		rig_hit(EXIT);
		assert_int_equal(*shard_word(0), rig.divert_at);
		assert_int_equal(*shard_word(2), RIG_SITE);
		assert_int_equal(*shard_word(4), RIG_SITE);
		if (rig.divert_at == 1)
			assert_int_equal(last_arguments[2], RIG_SITE);
	} while (rig.divert_at < 100);
	assert_in_range(rig.steps, 1, rig.divert_at);
}

static void a_go_frame_is_counted_from_the_top_of_its_stack(void **state)
{
	(void)state;
	make_pair(IR_NO_LOCK);
	load(CONVENTION_GO);
	uint64_t g[2] = { 0, (uint64_t)rig.program_sp + 4000 };
	rig_before.registers.value[R14] = (uint64_t)g;
	rig_hit(ENTRY);
	assert_top_record((uint64_t)g + (4000ULL << GO_FRAME_SHIFT));
	// The stack moves.
	rig.program_sp[-32] = *rig.program_sp;
	rig.program_sp -= 32;
	g[1] -= 8 * 32;
	rig_hit(EXIT);
	assert_int_equal(*shard_word(1), rig_before.registers.value[RCX]);
	assert_int_equal(rig.faults + rig.calls[CALLED_FIND_CALL], 0);

	rig_before.registers.value[R14] = 0;
	rig_hit(ENTRY);
	assert_int_equal(rig.faults, 1);
	assert_top_record((uint64_t)rig.program_sp);
}

static void a_stack_argument_may_fault(void **state)
{
	(void)state;
	reset_program();
	begin_handler(IR_AT_SITE, 0);
	uint32_t failed = new_label();
	store(IR_IN_SHARD, 8, COMPUTE(.op = IR_ARGUMENT, .index = 7, .label = failed));
	APPEND(.op = IR_RETURN);
	APPEND(.op = IR_LABEL, .label = failed);
	count_hit();
	APPEND(.op = IR_RETURN);
	load(CONVENTION_C);
	rig_hit(0);
	assert_int_equal(*shard_word(1), rig.program_sp[2]);
	assert_int_equal(*shard_word(0), 0);
	rig_before.registers.value[RSP] = 8;
	assert_true(rig_hit_body(0, NULL));
	assert_int_equal(*shard_word(0), 1);
}

static int64_t time_at(uint64_t cycles, struct clock_rate rate)
{
	return (int64_t)((unsigned __int128)cycles * rate.scale >> 32) + rate.offset;
}

static void the_clock_follows_the_rate_in_force(void **state)
{
	(void)state;
	reset_program();
	begin_handler(IR_AT_SITE, 0);
	store(IR_IN_SHARD, 0, COMPUTE(.op = IR_CYCLES));
	store(IR_IN_SHARD, 8, COMPUTE(.op = IR_CLOCK));
	store(IR_IN_SHARD, 16, COMPUTE(.op = IR_CYCLES));
	APPEND(.op = IR_RETURN);
	load(CONVENTION_C);
	struct shared_clock *clock = &rig.shared->clock;
	clock->rates[0] = (struct clock_rate){ 0x68ab1234, 1LL << 60 };
	clock->rates[1] = (struct clock_rate){ 0x312345678, -77 };
	static const uint64_t currents[] = { 0, 16, ~(uint64_t)16, UINT64_MAX };
	for (size_t i = 0; i < COUNT(currents); i++) {
		clock->current = currents[i];
		uint64_t start = __rdtsc();
		rig_hit(0);
		assert_in_range(*shard_word(0), start, *shard_word(2));
		assert_in_range(*shard_word(2), start, __rdtsc());
		assert_in_range(*shard_word(1), time_at(*shard_word(0), clock->rates[i % 2]),
				time_at(*shard_word(2), clock->rates[i % 2]));
	}
}

static void a_debt_outside_the_shard_is_not_paid(void **state)
{
	(void)state;
	enum { HEAD_WORDS = sizeof(struct aggregate) / 8, WORDS = HEAD_WORDS + LOG_BUCKETS };
	reset_program();
	program.shard_value_bytes = 8 * WORDS;
	begin_handler(IR_AT_SITE, 0);
	APPEND(.op = IR_SHARD_SAMPLE, .a = constant(5), .index = 1);
	APPEND(.op = IR_RETURN);
	rig_load(&program, (struct codegen_options){ .may_owe = true }, 1);
	static const uint32_t debts[] = { 0, WORDS, WORDS + 1, 1U << 31, UINT32_MAX };
	for (size_t i = 0; i < COUNT(debts); i++) {
		rig.shard->owed = debts[i];
		rig_hit(0);
		shard_settle(rig.shard, program.shard_value_bytes);
	}
	assert_int_equal(*shard_word(HEAD_WORDS + 65 + 2), COUNT(debts));
	assert_int_equal(*shard_word(WORDS - 1), 1);
	assert_int_equal(*shard_word(WORDS), 0);
}

// Two functions call each other, counting down, and the last calls a third that calls the runtime.
static void make_recursion(uint32_t depth, uint32_t frame_bytes)
{
	reset_program();
	program.most_nesting = depth;
	for (uint32_t i = 0; i < 2; i++) {
		begin_function(1, frame_bytes);
		uint32_t bottom = new_label();
		struct ir_value rest = COMPUTE(.op = IR_SUBTRACT, .a = virtual(0), .b = constant(1));
		APPEND(.op = IR_BRANCH, .condition = IR_EQUAL, .a = rest, .b = constant(0), .label = bottom);
		struct ir_value sum = compute(make_call(IR_CALL, 1 - i, IR_NO_LABEL, &rest, 1));
		APPEND(.op = IR_RETURN, .a = COMPUTE(.op = IR_ADD, .a = sum, .b = virtual(0)));
		APPEND(.op = IR_LABEL, .label = bottom);
		APPEND(.op = IR_RETURN, .a = compute(make_call(IR_CALL, 2, IR_NO_LABEL, NULL, 0)));
	}
	begin_function(0, 4096);
	append(make_call(IR_RUNTIME, RUNTIME_EXIT, IR_NO_LABEL, NULL, 0));
	APPEND(.op = IR_RETURN, .a = argument(1));
	begin_handler(IR_AT_SITE, 512);
	struct ir_value start = constant(depth);
	store(IR_IN_SHARD, 0, compute(make_call(IR_CALL, 0, IR_NO_LABEL, &start, 1)));
	APPEND(.op = IR_RETURN);
}

static void the_stack_bound_covers_recursion(void **state)
{
	(void)state;
	make_recursion(100, 1000);
	load(CONVENTION_C);
	rig_before.registers.value[RSI] = 1;
	rig_hit(0);
	assert_int_equal(*shard_word(0), 100 * 101 / 2);
	assert_in_range(rig.code.stack_bytes, 100 * 1000, 120 * 1000);
}

static void assert_refused(const char *reason)
{
	struct machine_code code;
	struct error err;
	assert_false(codegen_program(&code, &program, &(struct codegen_options){ 0 }, &err));
	if (!strstr(err.message, reason))
		fail_msg("%s", err.message);
}

static void what_is_past_a_limit_is_refused(void **state)
{
	(void)state;
	make_recursion(1, UINT32_MAX - 7);
	assert_refused("limit is 256 MB");
	make_recursion(300, 1 << 20);
	assert_refused("limit is 256 MB");
	make_pair(IR_NO_LOCK);
	program.handlers.items[ENTRY].pouch_bytes = POUCH_MOST_BYTES;
	load(CONVENTION_C);
	program.handlers.items[ENTRY].pouch_bytes += 8;
	assert_refused("@entry");
	make_counter(constant(1));
	program.functions.items[0].code.items[0].offset = 1U << 31;
	assert_refused("arrays smaller");
	program.functions.items[0].code.items[0] = (struct ir_instruction){ .op = IR_REGISTER, .index = 17 };
	assert_refused("not a general register");
}

// Quadratic work on this would outlast the test's time limit.
static void a_very_large_function_compiles_and_runs(void **state)
{
	(void)state;
	enum { VALUES = 30000 };
	reset_program();
	begin_handler(IR_IN_CONTROLLER, 0);
	APPEND(.op = IR_RETURN);
	begin_handler(IR_AT_SITE, 0);
	uint32_t top = new_label();
	APPEND(.op = IR_LABEL, .label = top);
	for (int i = 0; i < VALUES; i++)
		COMPUTE(.op = IR_MOVE, .a = constant(i));
	for (int i = 0; i < VALUES; i++) {
		uint32_t skip = new_label();
		APPEND(.op = IR_BRANCH, .condition = IR_LESS, .a = virtual(i), .b = constant(0),
		       .label = top);
		APPEND(.op = IR_BRANCH, .condition = IR_AT_LEAST, .a = virtual(i), .b = constant(1000),
		       .label = skip);
		APPEND(.op = IR_SHARD_ADD, .a = virtual(i));
		APPEND(.op = IR_LABEL, .label = skip);
	}
	APPEND(.op = IR_RETURN);
	load(CONVENTION_C);
	rig.single_step = false;
	rig_hit(1);
	assert_int_equal(*shard_word(0), 999 * 1000 / 2);
	assert_int_equal(rig.code.handlers.items[0].body, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_combination_of_flags_survives),
		cmocka_unit_test(only_a_small_constant_counter_is_offered_inline),
		cmocka_unit_test(a_closed_gate_leaves_the_block_untouched),
		cmocka_unit_test(a_paused_gate_is_awaited_until_it_opens_or_closes),
		cmocka_unit_test(the_lock_is_held_throughout_or_the_hit_is_skipped),
		cmocka_unit_test(a_stop_is_reported_with_the_lock_kept),
		cmocka_unit_test(nested_calls_each_get_their_own_pouch),
		cmocka_unit_test(records_are_spilled_only_when_one_does_not_fit),
		cmocka_unit_test(a_return_that_differs_in_any_way_asks_for_its_record),
		cmocka_unit_test(a_skipped_entry_pushes_nothing_and_a_skipped_return_pops),
		cmocka_unit_test(the_site_is_right_wherever_the_return_is_diverted),
		cmocka_unit_test(a_go_frame_is_counted_from_the_top_of_its_stack),
		cmocka_unit_test(a_stack_argument_may_fault),
		cmocka_unit_test(the_clock_follows_the_rate_in_force),
		cmocka_unit_test(a_debt_outside_the_shard_is_not_paid),
		cmocka_unit_test(the_stack_bound_covers_recursion),
		cmocka_unit_test(what_is_past_a_limit_is_refused),
		cmocka_unit_test(a_very_large_function_compiles_and_runs),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
