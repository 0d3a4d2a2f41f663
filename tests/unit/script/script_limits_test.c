// Scripts that are very large, very deep or damaged.
#include <string.h>

#include "base/scoped.h"
#include "support.h"

// In `before`, each # stands for the repetition's number and each ` for the next.
struct repetition {
	const char *head, *before, *middle, *after, *tail;
	unsigned count;
	const char *want; // is part of what the script gives
};

static char *spell_out(const struct repetition *row)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);
	fputs(row->head, out);
	for (unsigned i = 0; i < row->count; i++) {
		for (const char *at = row->before; *at; at++) {
			if (*at == '#' || *at == '`')
				fprintf(out, "%u", i + (*at == '`'));
			else
				fputc(*at, out);
		}
	}
	fputs(row->middle, out);
	for (unsigned i = 0; i < row->count; i++)
		fputs(row->after, out);
	fputs(row->tail, out);
	fclose(out);
	return text;
}

static void size_is_handled_or_refused(void **state)
{
	(void)state;
	static const char deep[] = "nested more than 500 deep";
	static const struct repetition rows[] = {
		{ "probe begin { x = 1 print(", "(", "x", ")", ") }", 490, "1" },
		{ "probe begin { x = 1 print(", "x + ", "x", "", ") }", 490, "491" },
		{ "probe begin { x = 1 ", "if (!x) {} else ", "print(7)", "", "}", 490, "7" },
		{ "probe begin { print(", "(", "1", ")", ") }", 100000, deep },
		{ "probe begin { print(", "1 + ", "1", "", ") }", 100000, deep },
		{ "probe begin { print(", "!", "1", "", ") }", 100000, deep },
		{ "probe begin { ", "x = ", "1", "", "}", 100000, deep },
		{ "probe begin ", "{", "", "}", "", 100000, deep },
		{ "probe begin { ", "x++ ", "print(x)", "", "}", 50000, "50000" },
		{ "probe begin { ", "v# = # ", "print(v19999)", "", "}", 20000, "19999" },
		{ "", " ", "probe begin {}", "", "", 1 << 20, "at most 1048576 bytes" },
		{ "", "global g# ", "probe begin {}", "", "", 5000, "at most 4096 globals" },
		{ "", "function f#() { f`() } ", "function f3000() {} probe begin { f0() print(8) }", "", "",
		  3000, "8" },
		{ "", "function f#() { f`() f`() } ",
		  "function f60() {} probe process.function(\"f\") { f0() }", "", "", 60,
		  "MAXACTION exceeded" },
		{ "", "@define m# %( @m` @m` %) ", "@define m60 %( %) @m0", "", "", 60,
		  "expand to too much text" },
		{ "probe process.function(\"f\").return { ", "print(@entry(execname())) ", "}", "", "", 33,
		  "at most 16384 bytes" },
		{ "probe ", "oneshot, ", "end {", "x++ ", "}", 3000, "more than 2000000 steps" },
	};
	for (size_t i = 0; i < COUNT(rows); i++) {
		scoped_memory char *script = spell_out(&rows[i]);
		scoped_memory char *got = output_of(&(struct example){ .script = script });
		bool is_number = strspn(rows[i].want, "0123456789");
		if (is_number ? strcmp(got, rows[i].want) != 0 : !strstr(got, rows[i].want))
			fail_msg("row %zu: %s", i, got);
	}
}

static void counters_past_the_shards_room_are_locked(void **state)
{
	(void)state;
	scoped_memory char *text = spell_out(&(struct repetition){
		"", "global g# probe process.function(\"f\") { g# <<< 1 } probe end { print(@hist_log(g#)) }",
		"", "", "", 63, NULL });
	struct script script;
	struct error err;
	assert_true(script_compile(&script, &(struct script_options){ .text = text, .length = strlen(text) },
				   &err));
	// Each takes 32 + 128 * 8 bytes of 65,528.
	assert_int_equal(script.sharded.count, 62);
	assert_int_equal(script.lock_count, 1);
	script_free(&script);
}

static void damaged_scripts_compile_or_name_a_place(void **state)
{
	(void)state;
	static const char whole[] = "@define m(x) %( @x + 1 %) global a[9], t, s = \"\\x41\" function "
				    "f:long(n) { return n ? f(n - 1) : @m(2) } "
				    "probe process(\"p\").function(\"f\").return ? { try { a[tid(), s] += "
				    "@entry(f(int_arg(1))) } catch (e) { "
				    "s .= e } t <<< %( $# == 0 %? 1 %: 2 %) } probe end, timer.ms(5) { "
				    "foreach (v = [k, j-] in a[*, s] limit 2) "
				    "printf(\"%d %s\\n\", v, j) /* c */ print(@hist_linear(t, 0, 9, 3)) "
				    "while ([1, \"\"] in a) delete a }";
	unsigned seed = 1, compiled = 0;
	for (unsigned round = 0; round < 1500; round++) {
		int cut = rand_r(&seed) % (int)sizeof(whole), from = rand_r(&seed) % (int)sizeof(whole);
		int resumed = cut + (int)strnlen(whole + cut, (size_t)rand_r(&seed) % 6);
		scoped_memory char *script = text_format("%.*s%.*s%s", cut, whole, rand_r(&seed) % 6,
							 whole + from, whole + resumed);
		scoped_memory char *message = messages_of(&(struct example){ .script = script });
		compiled += !strstr(message, ": error: ");
		if (*message && (strncmp(message, "t.stp:1:", 8) != 0 || message[strlen(message) - 1] != '^'))
			fail_msg("%s\ngave %s", script, message);
	}
	assert_in_range(compiled, 10, 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(size_is_handled_or_refused),
		cmocka_unit_test(counters_past_the_shards_room_are_locked),
		cmocka_unit_test(damaged_scripts_compile_or_name_a_place),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
