// The cache's own decoder must agree with Zydis wherever that finds an instruction.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include "arch/x86_64/decode.h"
#include "client/cache/store/outline.h"

#include <cmocka.h>

static enum flow flow_of(enum role role)
{
	static const uint8_t flows[] = {
		[ROLE_BRANCH] = FLOW_BRANCH,
		[ROLE_LOOP] = FLOW_BRANCH,
		[ROLE_XBEGIN] = FLOW_BRANCH,
		[ROLE_CALL] = FLOW_CALL,
		[ROLE_CALL_INDIRECT] = FLOW_CALL_INDIRECT,
		[ROLE_JUMP] = FLOW_JUMP,
		[ROLE_JUMP_INDIRECT] = FLOW_JUMP_INDIRECT,
		[ROLE_RETURN] = FLOW_RETURN,
		[ROLE_STOP] = FLOW_STOP,
		[ROLE_INVALID] = FLOW_STOP,
	};
	return flows[role];
}

// Returns whether there was anything to compare.
static bool compare(struct decoder *decoder, const uint8_t *bytes)
{
	enum { ADDRESS = 0x10000000 };
	struct instruction known;
	struct outline outline = outline_of(bytes);
	assert_in_range(outline.size, 1, OUTLINE_LONGEST);
	if (!decode_instruction(decoder, bytes, OUTLINE_LONGEST, ADDRESS, &known) || outline.role == ROLE_ODD)
		return false;
	// Only the Xeon Phi has branches with VEX.
	if (outline.has_vex && known.form.flow != FLOW_NEXT)
		return false;
	bool agrees = outline.size == known.form.size && flow_of(outline.role) == known.form.flow &&
		      outline.is_pc_relative == known.form.is_pc_relative &&
		      (outline.role == ROLE_SYSCALL) == (known.form.operation == DOES_SYSCALL);
	if (agrees && known.form.is_direct)
		agrees = outline_target(outline, bytes, ADDRESS) == instruction_target(&known);
	if (agrees && outline.is_pc_relative && !outline.is_narrow)
		agrees = outline_operand(outline, bytes, ADDRESS) == instruction_target(&known);
	if (!agrees)
		fail_msg("%016lx: size %d and role %d, for size %d and flow %d",
			 __builtin_bswap64(*(const loose64 *)bytes), outline.size, outline.role,
			 known.form.size, known.form.flow);
	return true;
}

static void all_maps_agree_with_zydis(void **state)
{
	static const char *const leads[] = { "",
					     "\x66",
					     "\x48",
					     "\x66\x48",
					     "\x48\x66",
					     "\x67",
					     "\x0f",
					     "\x66\x0f",
					     "\xf3\x0f",
					     "\xf2\x0f",
					     "\x0f\x38",
					     "\x66\x0f\x38",
					     "\x66\x0f\x3a",
					     "\xc5",
					     "\xc4\xe1",
					     "\xc4\xe2",
					     "\xc4\xe3",
					     "\x62\xf1\x7d",
					     "\x62\xf2\x7d",
					     "\x62\xf3\x7d",
					     "\x62\xf5\x7c",
					     "\x8f\xe8\x78",
					     "\x8f\xea\x78" };
	(void)state;
	struct decoder *decoder = decoder_create();
	unsigned seed = 1;
	for (size_t i = 0; i < sizeof(leads) / sizeof(*leads); i++) {
		size_t compared = 0;
		for (int round = 0; round < 12000; round++) {
			uint8_t bytes[OUTLINE_READS];
			for (size_t at = 0; at < sizeof(bytes); at++)
				bytes[at] = at < strlen(leads[i]) ? (uint8_t)leads[i][at]
								  : (uint8_t)(rand_r(&seed) >> 8);
			compared += compare(decoder, bytes);
		}
		assert_true(compared > 10);
	}
	decoder_destroy(decoder);
}

static void only_loads_and_the_stack_are_known_not_to_store(void **state)
{
	static const struct {
		const char *name;
		uint8_t bytes[OUTLINE_READS];
		bool may_store;
	} cases[] = {
		{ "mov %al, (%rdi)", { 0x88, 0x07 }, true },
		{ "incb 1(%rip)", { 0xfe, 0x05, 1 }, true },
		{ "mov %eax, (%r12)", { 0x41, 0x89, 0x04, 0x24 }, true },
		{ "vmovups %xmm0, (%rdi)", { 0xc5, 0xf8, 0x11, 0x07 }, true },
		{ "stosb", { 0xaa }, true },
		{ "mov (%rdi), %eax", { 0x8b, 0x07 }, false },
		{ "cmpl $0, (%rdi)", { 0x83, 0x3f, 0 }, false },
		{ "mov %eax, 8(%rsp)", { 0x89, 0x44, 0x24, 8 }, false },
	};
	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		if (outline_may_store(outline_of(cases[i].bytes), cases[i].bytes) != cases[i].may_store)
			fail_msg("%s", cases[i].name);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(all_maps_agree_with_zydis),
		cmocka_unit_test(only_loads_and_the_stack_are_known_not_to_store),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
