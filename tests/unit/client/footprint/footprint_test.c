#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "base/memory.h"
#include "client/footprint/footprint.h"

// Last, for it defines `fail`.
#include <cmocka.h>

extern const struct shape {
	const char *name;
	const void *code;
	uint64_t needs;
} shapes[];

void counts(void), moves(void), loops(void), saves_rbx(void), stores_it(void), calls_through_got(void);
void dead_end(void), vouched(void);

static void each_shape_has_its_needs(void **state)
{
	(void)state;
	// The second time the answers are cached.
	for (int turn = 0; turn < 2; turn++)
		for (const struct shape *shape = shapes; shape->name; shape++)
			if (footprint_of(shape->code, RDI).needs != shape->needs)
				fail_msg("%s needs %d", shape->name, footprint_of(shape->code, RDI).needs);
	assert_int_equal(footprint_of(stores_it, GPR_COUNT).needs, 0);
	assert_int_equal(footprint_of(printf, GPR_COUNT).needs, NEEDS_ALL);
	assert_int_equal(footprint_of((void *)8, GPR_COUNT).needs, NEEDS_ALL);
}

static void registers_and_leaves_are_reported(void **state)
{
	(void)state;
	struct footprint found = footprint_of(moves, GPR_COUNT);
	assert_int_equal(found.read, GPR_BIT(RSI) | GPR_BIT(RSP));
	assert_int_equal(found.written, GPR_BIT(R8) | GPR_BIT(RSP));
	assert_false(found.writes_flags);
	assert_int_equal(found.leaf_bytes, 3);

	found = footprint_of(counts, GPR_COUNT);
	assert_true(found.writes_flags);
	assert_int_equal(found.leaf_bytes, (char *)moves - (char *)counts - 1);
	assert_true(footprint_of(saves_rbx, GPR_COUNT).written & GPR_BIT(RBX));
	assert_int_equal(footprint_of(loops, GPR_COUNT).leaf_bytes, 0);
	assert_int_equal(footprint_of(calls_through_got, GPR_COUNT).leaf_bytes, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_shape_has_its_needs),
		cmocka_unit_test(registers_and_leaves_are_reported),
	};
	static const struct known_function known[] = { { dead_end, .never_returns = true },
						       { vouched, .needs = NEEDS_CONTEXT } };
	footprint_know(known, COUNT(known));
	return cmocka_run_group_tests(tests, NULL, NULL);
}
