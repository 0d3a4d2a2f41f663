#include "arch/x86_64/access.h"

#include <string.h>

#include "support.h"

static void forms_say_what_an_instruction_does(void **state)
{
	// In `does`: r reads, w writes, a has a known address, s is a string instruction, c calls and j
	// jumps.
	static const struct {
		const char *name, *bytes;
		size_t size;
		const char *does;
		unsigned width;
	} cases[] = {
		{ "mov %eax, 8(%rbx,%rcx,4)", "\x89\x44\x8b\x08", 4, "wa", 4 },
		{ "movzbl (%rdi), %eax", "\x0f\xb6\x07", 3, "ra", 1 },
		{ "mov (%rdi), %edi", "\x8b\x3f", 2, "r", 4 },
		{ "lock cmpxchg %rcx, (%rdi)", "\xf0\x48\x0f\xb1\x0f", 5, "rwa", 8 },
		{ "vmovdqu %ymm0, (%rdi)", "\xc5\xfe\x7f\x07", 4, "wa", 32 },
		{ "vmovdqu8 %zmm0, (%rdi){%k1}", "\x62\xf1\x7f\x49\x7f\x07", 6, "w", 64 },
		{ "mov %fs:0, %rax", "\x64\x48\x8b\x04\x25\0\0\0\0", 9, "r", 8 },
		{ "rep movsb", "\xf3\xa4", 2, "rws", 1 },
		{ "scasb", "\xae", 1, "rs", 1 },
		{ "push (%rdi)", "\xff\x37", 2, "ra", 8 },
		{ "call *(%rdi)", "\xff\x17", 2, "rac", 8 },
		{ "jmp *(%rdi)", "\xff\x27", 2, "raj", 8 },
		{ "lea (%rdi), %rax", "\x48\x8d\x07", 3, "", 1 },
		{ "nopl (%rax)", "\x0f\x1f\x00", 3, "", 1 },
	};
	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		uint8_t code[20] = { 0x31, 0xc0 };
		size_t end = 2 + cases[i].size;
		memcpy(code + 2, cases[i].bytes, cases[i].size);
		union access_form form = access_form_at(code, end, end, true);
		const bool facts[] = { form.reads,     form.writes,  form.has_address,
				       form.is_string, form.is_call, form.is_jump };
		char does[8] = "", *next = does;
		for (size_t j = 0; j < sizeof(facts); j++)
			if (facts[j])
				*next++ = "rwascj"[j];
		check(strcmp(does, cases[i].does) == 0 && 1U << form.width_shift == cases[i].width,
		      "%s: got \"%s\" of %u bytes\n", cases[i].name, does, 1U << form.width_shift);
		check(form.word >= 0 && form.word == access_form_at(code, end, 2, false).word,
		      "%s: differs from its start\n", cases[i].name);
		check(access_form_at(code, end, end - 1, true).word == 0, "%s: ends early\n", cases[i].name);
		check(access_form_at(code, end, end + 1, true).word == 0, "%s: ends late\n", cases[i].name);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(forms_say_what_an_instruction_does) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
