// Strings and formats.
#include <string.h>
#include <time.h>

#include "rig.h"

static struct script_context context = { .lock_name = 1 };
static char to[256];

#define assert_text(call, want) assert_string_equal((const char *)(call), want)

static const char *formatted(const char *text, const int64_t *values)
{
	struct {
		struct format format;
		char text[64];
	} constant;
	assert_null(format_describe(&constant.format, text));
	snprintf(constant.text, sizeof(constant.text), "%s", text);
	return (const char *)runtime_sprintf(&context, to, sizeof(to), &constant.format, values);
}

#define FORMATTED(text, ...) formatted(text, (int64_t[]){ __VA_ARGS__ })

static void formats_agree_with_libc(void **state)
{
	(void)state;
	uint64_t seed = 1;
	for (int round = 0; round < 50000; round++) {
		char letter = "diuoxXsc"[next_random(&seed) % 8], flags[8] = "", text[32], want[256];
		bool is_number = letter != 's' && letter != 'c';
		for (size_t i = 0, count = 0; i < (is_number ? 5 : 1); i++) {
			if (next_random(&seed) % 3 == 0)
				flags[count++] = "-0+ #"[i];
		}
		int width = (int)(next_random(&seed) % 61) - 30,
		    precision = (int)(next_random(&seed) % 30) - 8;
		int64_t value = (int64_t)next_random(&seed) >> next_random(&seed) % 64;
		if (!value) // where C drops the prefix or the digit
			value = INT64_MIN;
		snprintf(text, sizeof(text), "[%%%s*.*%s%c]%%%%", flags, is_number ? "l" : "", letter);
		if (!is_number)
			value = letter == 's' ? (int64_t) "some plain text" : 'q';
		snprintf(want, sizeof(want), text, width, precision, value);
		assert_string_equal(FORMATTED(text, width, precision, value), want);
	}
}

static void formats_that_libc_lacks(void **state)
{
	(void)state;
	assert_string_equal(FORMATTED("%p %p %8p|%#x", 0, 255, 16, 0), "0x0 0xff     0x10|0x0");
	assert_string_equal(FORMATTED("%-4d|%04d|%.3d", 1, -2, 3), "1   |-002|003");
	assert_string_equal(FORMATTED("%#c%#c%#c", '\n', 1, 'a'), "\\n\\001a");
	assert_string_equal(FORMATTED("%1b%2b%4b", 'a', 0x6362, 0x67666564), "abcdefg");
	assert_string_equal(
		FORMATTED("%m %5.3m %.*M", (int64_t) "xy", (int64_t) "abcd", 2, (int64_t) "\x01\xfe"),
		"x   abc 01fe");
	assert_null(FORMATTED("%.4M", 0x10));
	assert_text(runtime_catch(&context, to, sizeof(to)), "read fault at address 0x10");
	assert_null(FORMATTED("%.1025m", (int64_t) ""));
	assert_text(runtime_catch(&context, to, sizeof(to)), "%m and %M read at most 1024 bytes");
	assert_int_equal(strlen(FORMATTED("%*d", INT64_MIN, 1)), sizeof(to) - 1);

	struct format format;
	assert_non_null(format_describe(&format, "%q"));
	assert_non_null(format_describe(&format, "ends in %"));
	assert_non_null(format_describe(&format, "%3b"));
}

static void strings_are_cut_and_may_overlap(void **state)
{
	(void)state;
	assert_text(runtime_string_copy(&context, to, 4, "abcdef"), "abc");
	assert_text(runtime_string_join(&context, to, 64, to, to), "abcabc");
	assert_text(runtime_string_join(&context, to, 8, "12", to), "12abcab");
	assert_text(runtime_substr(&context, to, 64, to, 2, INT64_MAX), "abcab");
	assert_text(runtime_substr(&context, to, 64, "abc", 1, 1), "b");
	assert_text(runtime_substr(&context, to, 64, "abc", 3, 1), "");
	assert_text(runtime_substr(&context, to, 64, "abc", -1, 2), "");
	assert_text(runtime_substr(&context, to, 64, "abc", 0, -2), "");
	assert_text(runtime_str_replace(&context, to, 64, "aaa.aa", "aa", "<>"), "<>a.<>");
	assert_text(runtime_str_replace(&context, to, 3, "abc", "", "x"), "ab");
	assert_text(runtime_text_str(&context, to, 64, "a\"\t\xff", 0, false), "a\\\"\\t\\377");
	assert_text(runtime_text_str(&context, to, 64, "abcdef", 8, true), "\"abcdef\"");
	assert_text(runtime_text_str(&context, to, 64, "abcdefg", 8, true), "\"abc\"...");
	assert_text(runtime_user_string(&context, to, 64, (uint64_t) "abcdef", 2), "ab");
	assert_text(runtime_user_string(&context, to, 4, (uint64_t) "abcdef", INT64_MAX), "abc");
	assert_int_equal(runtime_user_integer(&context, (uint64_t) "\xfe\xff", 2, true), -2);
}

static void strings_are_searched_and_read(void **state)
{
	(void)state;
	assert_int_equal(runtime_string_compare(&context, "a", "\xff"), -1);
	assert_int_equal(runtime_string_compare(&context, "ab", "a"), 1);
	assert_int_equal(runtime_strpos(&context, "aab", "ab"), 1);
	assert_int_equal(runtime_isinstr(&context, "", ""), 1);
	assert_int_equal(runtime_isinstr(&context, "ab", "abc"), 0);
	assert_int_equal(runtime_strtol(&context, "-12z", 10), -12);
	assert_int_equal(runtime_strtol(&context, "0xFFFFffffffffffff", 16), -1);
	assert_int_equal(runtime_strtol(&context, "017", 0), 15);
	assert_int_equal(runtime_stringat(&context, "ab", 1), 'b');
	assert_false(context.failed);
	runtime_stringat(&context, "ab", 2);
	assert_text(runtime_catch(&context, to, sizeof(to)), "position 2 is outside the string");

	uint64_t tokenizer[9] = { 0 };
	assert_text(runtime_tokenize(&context, to, 64, "", ",", tokenizer), "");
	assert_text(runtime_tokenize(&context, to, 64, ",a,,b c;d", ",", tokenizer), "a");
	assert_text(runtime_tokenize(&context, to, 64, "", ",;", tokenizer), "b c");
	assert_text(runtime_tokenize(&context, to, 64, "", ",", tokenizer), "d");
	assert_text(runtime_tokenize(&context, to, 64, "", ",", tokenizer), "");
}

static void ctime_agrees_with_libc(void **state)
{
	(void)state;
	for (time_t seconds = INT32_MIN; seconds <= INT32_MAX; seconds += 858993) {
		char want[32];
		strftime(want, sizeof(want), "%a %b %e %T %Y", gmtime(&seconds));
		assert_text(runtime_ctime(&context, to, sizeof(to), seconds), want);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(formats_agree_with_libc),
		cmocka_unit_test(formats_that_libc_lacks),
		cmocka_unit_test(strings_are_cut_and_may_overlap),
		cmocka_unit_test(strings_are_searched_and_read),
		cmocka_unit_test(ctime_agrees_with_libc),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
