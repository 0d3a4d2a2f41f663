// How names and numbers are spelled.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail // Stylet has its own

#include "base/scoped.h"
#include "trace/export/wire.h"
#include "trace/report/names.h"
#include "trace/report/printer.h"

static void only_printable_utf8_is_left_as_it_is(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
		{ "a<b> c;\"d\"", "a<b> c;\"d\"" },
		{ "\t\n\x1b\x7f\\", "\\x09\\x0a\\x1b\\x7f\\x5c" },
		{ "  a  ", "\\x20 a \\x20" },
		{ "\xc2\xa0\xe2\x82\xac\xf4\x8f\xbf\xbf", "\xc2\xa0\xe2\x82\xac\xf4\x8f\xbf\xbf" },
		{ "C1 \xc2\x9b", "C1 \\xc2\\x9b" },
		{ "line \xe2\x80\xa8", "line \\xe2\\x80\\xa8" },
		{ "overlong \xc0\xaf\xe0\x9f\xbf", "overlong \\xc0\\xaf\\xe0\\x9f\\xbf" },
		{ "surrogate \xed\xa0\x80", "surrogate \\xed\\xa0\\x80" },
		{ "too high \xf4\x90\x80\x80", "too high \\xf4\\x90\\x80\\x80" },
		{ "stray \x80\xff", "stray \\x80\\xff" },
		{ "cut \xe2\x82", "cut \\xe2\\x82" },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		scoped_memory char *escaped = name_escaped(cases[i][0]);
		assert_string_equal(escaped, cases[i][1]);
	}
}

static void labels_say_just_enough_to_differ(void **state)
{
	(void)state;
	static const struct {
		const char *name, *module;
		uint64_t address;
		const char *label;
	} cases[] = {
		{ "lone", "/lib/a.so", 1, "lone" },
		{ "", "/lib/a.so", 2, "(unnamed)" },
		{ "init", "/lib/a.so", 3, "init (a.so)" },
		{ "init", "/lib/b.so", 0x10, "init (b.so+0x10)" },
		{ "init", "/lib/b.so", 0x20, "init (b.so+0x20)\\4" },
		{ "init", "/opt/b.so", 0x20, "init (b.so+0x20)\\5" },
		{ "f", "/lib/a.so", 4, "f (a.so+0x4)" },
		{ "f", "/lib/b.so", 5, "f (b.so)" },
		{ "f (a.so)", "/lib/c.so", 6, "f (a.so) (c.so+0x6)" },
		{ "(no caller)", "/lib/a.so", 7, "(no caller) (a.so)" },
	};
	struct trace_function functions[COUNT(cases)];
	for (size_t i = 0; i < COUNT(cases); i++)
		functions[i] =
			(struct trace_function){ cases[i].name, cases[i].module, cases[i].address, true };
	char **labels =
		labels_create(&(struct trace){ .functions = functions, .function_count = COUNT(cases) }, "");
	for (size_t i = 0; i < COUNT(cases); i++)
		assert_string_equal(labels[i], cases[i].label);
	labels_free(labels);
}

static void numbers_change_form_at_the_right_values(void **state)
{
	(void)state;
	static const struct {
		uint64_t value;
		const char *wanted;
	} cases[] = {
		{ 0, "  0 ns|+0|0.000" },
		{ 999, "999 ns|+999|0.999" },
		{ 1000, "1.000 us|+1,000|1.000" },
		{ 999999, "999.999 us|+999,999|999.999" },
		{ 1000000, "1.000 ms|+1,000,000|1000.000" },
		{ 1002003004, "1.002  s|+1,002,003,004|1002003.004" },
		{ UINT64_MAX, "18446744073.709  s|+18,446,744,073,709,551,615|18446744073709551.615" },
	};
	for (size_t i = 0; i < COUNT(cases); i++) {
		struct printer out = { 0 };
		put_duration(&out, "", cases[i].value, 6);
		put_count(&out, "|+", cases[i].value, 0);
		put_text(&out, "|");
		put_decimal(&out, cases[i].value, 3, 0);
		assert_string_equal(out.bytes, cases[i].wanted);
	}
}

static void a_message_moves_when_its_size_needs_more_bytes(void **state)
{
	(void)state;
	static const struct {
		size_t size;
		const char *head;
	} cases[] = { { 127, "\x0a\x7f" },
		      { 128, "\x0a\x80\x01" },
		      { 16383, "\x0a\xff\x7f" },
		      { 16384, "\x0a\x80\x80\x01" } };
	for (size_t i = 0; i < COUNT(cases); i++) {
		byte_list wire = { 0 };
		size_t start = wire_begin(&wire, 1), head = strlen(cases[i].head);
		for (size_t j = 0; j < cases[i].size; j++)
			bytes_append_varint(&wire, j % 100);
		wire_end(&wire, start);
		assert_int_equal(wire.count, head + cases[i].size);
		assert_memory_equal(wire.items, cases[i].head, head);
		for (size_t j = 0; j < cases[i].size; j++)
			assert_int_equal(wire.items[head + j], j % 100);
		vector_free(&wire);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_printable_utf8_is_left_as_it_is),
		cmocka_unit_test(labels_say_just_enough_to_differ),
		cmocka_unit_test(numbers_change_form_at_the_right_values),
		cmocka_unit_test(a_message_moves_when_its_size_needs_more_bytes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
