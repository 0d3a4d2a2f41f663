#include "arch/x86_64/relocate.h"

#include <stdio.h>

#include "arch/x86_64/effects.h"
#include "support.h"

enum { ORIGINAL = 0x1000, ARENA = 0x5000 };

struct sample {
	uint8_t bytes[2 * LONGEST_INSTRUCTION];
	struct instruction instruction;
};

static void parse(struct decoder *decoder, const char *hex, struct sample *sample)
{
	*sample = (struct sample){ 0 };
	size_t size = 0;
	for (char *end; *hex; hex = end)
		sample->bytes[size++] = (uint8_t)strtoul(hex, &end, 16);
	check(decode_instruction(decoder, sample->bytes, size, ORIGINAL, &sample->instruction),
	      "cannot decode a sample\n");
	assert_int_equal(sample->instruction.form.size, size);
}

static void moved_instructions_have_these_bytes(void **state)
{
#define RETURN_TO(low) " cc " low " 10 00 00 00 00 00 00"
	static const struct {
		const char *name, *original, *moved;
	} cases[] = {
		{ "mov %rdi, %rax", "48 89 f8", "48 89 f8" },
		{ "mov 0x10(%rip), %eax", "8b 05 10 00 00 00", "8b 05 10 c0 ff ff" },
		{ "cmpb $7, 0x10(%rip)", "80 3d 10 00 00 00 07", "80 3d 10 c0 ff ff 07" },
		{ "vmovdqa 0x10(%rip), %ymm0", "c5 fd 6f 05 10 00 00 00", "c5 fd 6f 05 10 c0 ff ff" },
		{ "jmp *0x10(%rip)", "ff 25 10 00 00 00", "ff 25 10 c0 ff ff" },
		{ "jmp rel8", "eb 10", "e9 0d c0 ff ff" },
		{ "bnd jmp rel32", "f2 e9 10 00 00 00", "e9 11 c0 ff ff" },
		{ "js rel8", "78 fe", "0f 88 fa bf ff ff" },
		{ "jne rel32", "0f 85 10 00 00 00", "0f 85 10 c0 ff ff" },
		{ "loop", "e2 10", "e2 02 eb 05 e9 09 c0 ff ff" },
		{ "jecxz", "67 e3 10", "67 e3 02 eb 05 e9 09 c0 ff ff" },
		{ "xbegin", "c7 f8 10 00 00 00", "c7 f8 10 c0 ff ff" },
		{ "call rel32", "e8 10 00 00 00", "ff 35 06 00 00 00 e9 0a c0 ff ff" RETURN_TO("05") },
		{ "call *%r11", "41 ff d3", "ff 35 04 00 00 00 41 ff e3" RETURN_TO("03") },
		{ "call *0x10(%rip)", "ff 15 10 00 00 00",
		  "ff 35 07 00 00 00 ff 25 0a c0 ff ff" RETURN_TO("06") },
		{ "call *(%rsp)", "ff 14 24", "ff 35 08 00 00 00 ff a4 24 08 00 00 00" RETURN_TO("03") },
		{ "call *0x78(%rsp,%r9,8)", "42 ff 54 cc 78",
		  "ff 35 09 00 00 00 42 ff a4 cc 80 00 00 00" RETURN_TO("05") },
		{ "call *(%r12)", "41 ff 14 24", "ff 35 05 00 00 00 41 ff 24 24" RETURN_TO("04") },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct sample sample;
		parse(*state, cases[i].original, &sample);
		struct emitter e = { .origin = ARENA };
		struct relocation result;
		check(can_relocate(&sample.instruction) && relocate(&e, &sample.instruction, 0, &result),
		      "%s is not moved\n", cases[i].name);
		char got[128] = "";
		for (size_t n = 0; n < e.bytes.count; n++)
			snprintf(got + 3 * n, sizeof(got) - 3 * n, " %02x", e.bytes.items[n]);
		check(strcmp(got + 1, cases[i].moved) == 0, "%s: got%s\n", cases[i].name, got);
		assert_int_equal(result.pushed_at, is_call(&sample.instruction) ? 6 : 0);
		vector_free(&e.bytes);
	}
}

static void what_cannot_be_moved_is_refused(void **state)
{
	static const char *const cases[] = {
		"cc",                   // int3
		"ff d4",                // call *%rsp
		"ff 54 24 f8",          // call *-8(%rsp)
		"67 8b 05 00 00 00 00", // mov 0(%eip), %eax
		"66 eb 00",             // a jump that may be 16-bit
		"ff 18",                // lcall *(%rax)
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct sample sample;
		parse(*state, cases[i], &sample);
		check(!can_relocate(&sample.instruction), "%s is taken to be movable\n", cases[i]);
	}
}

static void a_distance_that_does_not_fit_is_reported(void **state)
{
	static const char *const cases[] = { "8b 05 00 00 00 00", "0f 85 00 00 00 00" };
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct sample sample;
		parse(*state, cases[i], &sample);
		for (uint64_t beyond = 0; beyond <= 1; beyond++) {
			struct emitter e = { .origin = ORIGINAL + 0x80000000 + beyond };
			struct relocation result;
			assert_int_equal(relocate(&e, &sample.instruction, 0, &result), !beyond);
			vector_free(&e.bytes);
		}
	}
}

static void only_flags_that_are_sure_to_be_written_count(void **state)
{
	static const struct {
		const char *name, *bytes;
		unsigned flags;
	} cases[] = {
		{ "add %esi, %eax", "01 f0", ALL_STATUS_FLAGS },
		{ "inc %eax", "ff c0", ALL_STATUS_FLAGS & ~1 },
		{ "shl $5, %rax", "48 c1 e0 05", ALL_STATUS_FLAGS },
		{ "shl $32, %eax", "c1 e0 20", 0 },
		{ "shl %eax", "d1 e0", ALL_STATUS_FLAGS },
		{ "shl %cl, %eax", "d3 e0", 0 },
		{ "repz cmpsb", "f3 a6", 0 },
		{ "lea 1(%rdi), %eax", "8d 47 01", 0 },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct sample sample;
		parse(*state, cases[i].bytes, &sample);
		unsigned flags = flags_surely_written(&sample.instruction);
		check(flags == cases[i].flags, "%s: %#x\n", cases[i].name, flags);
	}
}

// Enough random forms to fill the trie and start it afresh.
static void what_a_decoder_remembers_is_what_zydis_says(void **state)
{
	struct decoder *ignorant = decoder_create();
	uint64_t seed = 1;
	for (int n = 0; n < 400000; n++) {
		uint8_t bytes[LONGEST_INSTRUCTION + 1];
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = (uint8_t)next_random(&seed);
		if (n % 2)
			bytes[0] = 0x40 | (bytes[0] & 15);
		size_t available = next_random(&seed) % (sizeof(bytes) + 1);
		struct instruction i;
		size_t size = decode_instruction(*state, bytes, available, 0, &i) ? i.form.size : 0;
		assert_int_equal(size, decode_size(ignorant, bytes, available));
		assert_int_equal(size, decode_size(*state, bytes, available));
	}
	decoder_destroy(ignorant);
}

static int create_decoder(void **state)
{
	*state = decoder_create();
	return 0;
}

static int destroy_decoder(void **state)
{
	decoder_destroy(*state);
	return 0;
}

static void string_instructions_write_their_pointers(void **state)
{
	static const struct {
		const char *name, *bytes;
		unsigned written;
	} cases[] = {
		{ "cmpsb", "a6", GPR_BIT(RSI) | GPR_BIT(RDI) },
		{ "repne scasb", "f2 ae", GPR_BIT(RDI) | GPR_BIT(RCX) },
		{ "outsb", "6e", GPR_BIT(RSI) },
		{ "insb", "6c", GPR_BIT(RDI) },
		{ "lodsb", "ac", GPR_BIT(RSI) | GPR_BIT(RAX) },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct sample sample;
		parse(*state, cases[i].bytes, &sample);
		check(sample.instruction.form.written == cases[i].written, "%s\n", cases[i].name);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(moved_instructions_have_these_bytes),
		cmocka_unit_test(what_cannot_be_moved_is_refused),
		cmocka_unit_test(a_distance_that_does_not_fit_is_reported),
		cmocka_unit_test(only_flags_that_are_sure_to_be_written_count),
		cmocka_unit_test(string_instructions_write_their_pointers),
		cmocka_unit_test(what_a_decoder_remembers_is_what_zydis_says),
	};
	return cmocka_run_group_tests(tests, create_decoder, destroy_decoder);
}
