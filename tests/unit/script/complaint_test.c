// Compile errors and warnings, word for word.
#include "support.h"

EXAMPLES(messages_point_at_the_place, messages_of,
	 { "probe begin {\r\n\tx = \"é漢\" +* 1\r\n}\r\n",
	   "t.stp:2:12: error: expected an expression, found '*'\n\tx = \"é漢\" +* 1\n\t           ^" },
	 { "\357\273\277probe begin { /* \033[2J */ ) }",
	   "t.stp:1:26: error: expected an expression, found ')'\nprobe begin { /* ?[2J */ ) }\n             "
	   "            ^" },
	 { "probe begin {\n\n\n", "t.stp:1:14: error: expected '}' to close the '{' at 1:13, found the end "
				  "of the script\nprobe begin {\n             ^" },
	 { BEGIN("x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++"
		 ";x++;x++;x++;x++;x++;x++;x++;)y++;y++;y++;y++;y++;y++;y++;y++;y++;y++;y++;y++;y++;y++;y++;"
		 "y++;y++;y++;y++;y++;y++;y++;y++;y++;y++;y++;y++;y++;y++;y++;"),
	   "t.stp:1:135: error: expected an expression, found "
	   "')'\n...+;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;x++;)y++;y++;y++;y++;y+"
	   "+;y++;y++;y++;y++;y++;y++;y++;y...\n                                                             "
	   "            ^" },
	 { "global count probe begin { print(cuont) }",
	   "t.stp:1:34: warning: local variable 'cuont' is never assigned; did you mean 'count'?\nglobal "
	   "count probe begin { print(cuont) }\n                                 ^" },
	 { "function f(p) { n++; return p + n } probe begin { f(1) }", "" })

EXAMPLES(
	of_syntax, complaint_of,
	{ "", "1:1: error: the script has no probes; the smallest is: probe oneshot { println(\"hello\") }" },
	{ "print(1)", "1:1: error: expected 'probe', 'global' or 'function', found 'print'" },
	{ BEGIN("\"a"), "1:15: error: this string has no closing '\"' on its line" },
	{ BEGIN("/* a"), "1:15: error: this comment has no closing '*/'" },
	{ BEGIN("'a'"), "1:15: error: strings are written in double quotes" },
	{ BEGIN("`"), "1:15: error: unexpected character '`'" },
	{ BEGIN("\u201ca\u201d"),
	  "1:15: error: this is a curly quote; strings are written in straight ones" },
	{ BEGIN("\033[32m"), "1:15: error: this is a terminal's escape code, as for a colour; remove it" },
	{ BEGIN("é"), "1:15: error: unexpected byte 0xc3" }, { BEGIN("09"), "1:15: error: malformed number" },
	{ BEGIN("18446744073709551616"), "1:15: error: this number does not fit in 64 bits" },
	{ BEGIN("1.5"), "1:15: error: floating-point numbers are not supported" },
	{ BEGIN("f(1 2)"), "1:19: error: expected ',' or ')', found a number" },
	{ BEGIN("break"), "1:15: error: 'break' is outside any loop" },
	{ BEGIN("return 1"), "1:15: error: 'return' is for functions; leave a probe with 'next'" },
	{ BEGIN("global x"), "1:15: error: globals are declared outside probes and functions" },
	{ BEGIN("1 = 2"), "1:17: error: only a variable or an array's element can be changed" },
	{ BEGIN("foreach (k+ in a-) {}"), "1:31: error: a foreach can have only one sort mark" },
	{ "global a, a", "1:11: error: global 'a' is already declared at 1:8" },
	{ "global a[0]", "1:10: error: an array has from 1 to 16777216 rows" },
	{ "global a[2] = 1", "1:13: error: an array cannot have an initial value; fill it in a begin probe" },
	{ "function f(a) {} function f(b) {}",
	  "1:27: error: function 'f' with this number of parameters is already defined at 1:10" },
	{ "function f(a, a) {}", "1:15: error: there are two parameters named 'a'" },
	{ "function f:int() {}", "1:12: error: expected 'long' or 'string', found 'int'" },
	{ "function print(a) {} probe begin {}",
	  "1:10: error: print() is part of the language and cannot be redefined" },
	{ BEGIN("$2"), "1:15: error: the script needs argument $2, but was given 1 argument", "a" },
	{ BEGIN("$1"),
	  "1:15: error: malformed number in the argument '1x', which $N pastes as code; @N gives it as a "
	  "string",
	  "1x" },
	{ BEGIN("%( 1 == 1 %? x"), "1:15: error: this '%(' has no closing '%)'" },
	{ BEGIN("%( 1 == \"a\" %? %)"), "1:23: error: expected a number to compare with" },
	{ "@define m(a) %( %) probe begin { @m(1, 2) }", "1:34: error: macro '@m' takes 1 argument" },
	{ "@define m %( @m %) @m", "1:14: error: macros and conditionals are nested more than 100 deep; a "
				   "macro cannot use itself, but a function can" })

EXAMPLES(of_probe_points, complaint_of,
	 { "probe begn {}", "1:7: error: unknown probe point 'begn'; did you mean 'begin'?" },
	 { "probe process.fucntion(\"f\") {}",
	   "1:15: error: unknown probe point 'fucntion'; did you mean 'function'?" },
	 { "probe process.function(\"f\").retrun {}",
	   "1:29: error: unknown probe point 'retrun'; did you mean 'return'?" },
	 { "probe process(\"a\") {}",
	   "1:7: error: this probe point is incomplete; write process(\"MODULE\").function(\"NAME\")" },
	 { "probe process.function(0) {}",
	   "1:24: error: 'function' needs a name in quotes, as in function(\"NAME\")" },
	 { "probe process(1).function(\"f\") {}",
	   "1:15: error: process(PID) is not supported; write process and give the pid with -p" },
	 { "probe process.function(\"f\").call.return {}", "1:34: error: '.return' cannot follow 'call'" },
	 { "probe timer.s {}", "1:13: error: 's' needs a number, as in s(10)" },
	 { "probe timer(1).s(1) {}", "1:13: error: 'timer' takes no argument" },
	 { "probe timer.ms(0) {}", "1:16: error: a timer's interval is from 100 microseconds to a year" },
	 { "probe timer.s(0x7fffffffffffffff) {}",
	   "1:15: error: a timer's interval is from 100 microseconds to a year" })

EXAMPLES(of_names_and_types, complaint_of,
	 { BEGIN("pritnf(\"\")"), "1:15: error: unknown function 'pritnf'; did you mean 'printf'?" },
	 { BEGIN("gettimeofday_n()"),
	   "1:15: error: unknown function 'gettimeofday_n'; did you mean 'gettimeofday_s'?" },
	 { BEGIN("__peek_signed(1, 3)"), "1:15: error: unknown function '__peek_signed'" },
	 { BEGIN("@cuont(x)"), "1:15: error: unknown operator '@cuont'; did you mean '@count'?" },
	 { BEGIN("strlen()"), "1:15: error: strlen() takes 1 argument, not 0" },
	 { BEGIN("assert()"), "1:15: error: assert() takes 1 or 2 arguments, not 0" },
	 { BEGIN("x = 1; x = \"a\""),
	   "1:26: error: type mismatch: expected an integer (see 1:19), found a string" },
	 { BEGIN("if (\"a\") next"), "1:19: error: type mismatch: expected an integer, found a string" },
	 { BEGIN("errno_str(\"a\")"), "1:25: error: type mismatch: expected an integer, found a string" },
	 { "function f(p) { return p } probe begin { f(1); f(\"a\") }",
	   "1:50: error: type mismatch: expected an integer (see 1:44), found a string" },
	 { BEGIN("x = exit()"), "1:19: error: exit() returns no value" },
	 { "function f() { if (1) return 1; return } probe begin {}",
	   "1:33: error: f() returns a value, so this 'return' needs one" },
	 { BEGIN("a[1] = 1"),
	   "1:15: error: 'a' is used as an array, so it must be global; declare it with 'global a'" },
	 { "global times probe begin { tims <<< 1 }",
	   "1:28: error: 'tims' is used as an aggregate, so it must be global; did you mean 'times'?" },
	 { "global a probe begin { a[1]++; a[1,2]++ }", "1:32: error: 'a' has 1 key (see 1:24), not 2" },
	 { "global a probe begin { a[1]++; a++ }",
	   "1:32: error: 'a' is an array, so it needs keys here (see 1:24)" },
	 { "global a = 1 probe begin { a[1]++ }", "1:28: error: 'a' is not an array (see 1:8)" },
	 { "global a probe begin { a[1,2,3,4,5,6,7,8,9,0]++ }",
	   "1:24: error: an array can have at most 9 keys; join some into a string" },
	 { "global a probe begin { a[*]++ }",
	   "1:26: error: '*' stands for any key only in foreach, delete and 'in'" },
	 { "global x probe begin { x <<< 1; print(x) }",
	   "1:39: error: 'x' is an aggregate: feed it with <<< and read it with @count, @sum, @avg and the "
	   "like (see 1:24)" },
	 { "global x probe begin { x++; x <<< 1 }",
	   "1:29: error: 'x' holds plain values, so it cannot be an aggregate (see 1:24)" },
	 { "global a probe begin { foreach (k in a) delete a[k] }",
	   "1:48: error: 'a' cannot be changed inside a foreach over it; note the keys and change it "
	   "afterwards" },
	 { "global a function g() { a[1]++ } function f() { g() } probe begin { foreach (k in a) f() }",
	   "1:86: error: f() changes 'a', so it cannot be called inside a foreach over it" },
	 { "global x probe begin { y = @hist_log(x) }",
	   "1:28: error: a histogram can only be indexed, walked with foreach, or printed by itself, as in "
	   "print(@hist_log(x))" },
	 { "global x probe begin { print(@hist_linear(x, 0, 9, 0)) }",
	   "1:30: error: @hist_linear(AGGREGATE, LOW, HIGH, STEP) needs LOW <= HIGH and STEP > 0" },
	 { "global x probe begin { print(@hist_linear(x, 0, 999, 1)) }",
	   "1:30: error: a histogram can have at most 128 buckets; use a larger step" },
	 { BEGIN("printf(\"%d %d\", 1)"), "1:22: error: this format takes 2 values, not 1" },
	 { BEGIN("printf(\"%s\", 1)"), "1:28: error: type mismatch: expected a string, found an integer" },
	 { BEGIN("printf(\"%q\", 1)"),
	   "1:22: error: bad format: a conversion must end in one of d i u o x X p c s m M b e f g J %" },
	 { BEGIN("f = \"%d\"; printf(f, 1)"),
	   "1:32: error: printf() needs a literal string first, as its format" },
	 { BEGIN("print()"), "1:15: error: print() takes from 1 to 64 values" })

EXAMPLES(
	of_meaningless_places, complaint_of,
	{ BEGIN("user_string(0)"),
	  "1:15: error: user_string() has no meaning in probe begin, which runs outside the probed program; "
	  "use it in a process.function probe and keep the value in a global" },
	{ "function g(n) { return n ? g(0) : long_arg(1) } function f() { g(1) } probe "
	  "process.function(\"f\"), timer.s(1) { f() }",
	  "1:35: error: long_arg() has no meaning in probe timer.s(1), which runs outside the probed "
	  "program; use it in a process.function probe and keep the value in a global" },
	{ ON_RETURN("int_arg(2)"), "1:38: error: int_arg() has no meaning in a return probe, where the "
				   "arguments are gone; use @entry(int_arg(2))" },
	{ ON_ENTRY("returnval()"),
	  "1:31: error: returnval() has no meaning at a function's entry; use it in a .return probe" },
	{ ON_RETURN("@entry(returnval())"),
	  "1:45: error: returnval() has no meaning at a function's entry; use it in a .return probe" },
	{ BEGIN("@entry(1)"),
	  "1:15: error: @entry has no meaning in probe begin; use it in a .return probe" },
	{ ON_RETURN("@entry(@entry(1))"), "1:45: error: @entry cannot be used inside @entry" },
	{ ON_RETURN("x = 1; @entry(x)"), "1:52: error: @entry is evaluated when the function is entered, "
					 "where the local 'x' does not exist" },
	{ "function f() { return @entry(1) } probe begin {}",
	  "1:23: error: @entry cannot be used in a function; use it in the return probe and pass its value" },
	{ ON_ENTRY("int_arg(0)"), "1:31: error: arguments are numbered from 1 to 32" },
	{ ON_ENTRY("register(\"xmm0\")"),
	  "1:31: error: unknown register 'xmm0'; the general registers are rax to r15, and eax to r15d" })

EXAMPLES(of_the_programs_data, complaint_of,
	 { "probe process(\"lib\").function(\"f\") { print($p->next[1]) }",
	   "1:7: error: cannot find lib before the program runs; give its path" },
	 { ON_RETURN("$return = 1"),
	   "1:38: error: this would change the probed program; run with -g to allow that" },
	 { ON_ENTRY("$$parms = 1"), "1:31: error: this is a value, which cannot be changed" },
	 { ON_ENTRY("$$args"), "1:31: error: unknown variable '$$args'; there are $$parms, $$locals, $$vars, "
			       "$$return, $$name and $$provider" },
	 { ON_ENTRY("$p$$$"), "1:31: error: a value is followed by $ or $$, and no more" },
	 { ON_ENTRY("x = &y"),
	   "1:35: error: '&' gives the address of the program's data, as in &$p->member" },
	 { ON_ENTRY("x = $p$ + 1"), "1:35: error: type mismatch: expected an integer, found a string" },
	 { ON_ENTRY("p->x"), "1:32: error: this value is not known to be a pointer of one type; write "
			     "@cast(ADDRESS, \"TYPE\")" },
	 { "function f() { return $n } probe begin {}",
	   "1:23: error: $n cannot be used in a function; use it in the probe and pass its value" },
	 { BEGIN("@cast(0, \"t\", \"kernel\")"),
	   "1:15: error: types from the kernel or from header files are not supported; name a program or a "
	   "library that has debug information" },
	 { "probe process.mark(\"m\") { long_arg(1) }",
	   "1:27: error: long_arg() has no meaning in probe process.mark(\"m\"), which is at neither end of "
	   "a call; use a $variable" })

EXAMPLES(of_what_is_unsupported, complaint_of,
	 { BEGIN("@const(\"X\")"), "1:15: error: @const is not supported" },
	 { "function f() %{ x; %}",
	   "1:14: error: embedded C is not supported; write it in the script language" },
	 { ON_ENTRY("kernel_long(0)"), "1:31: error: kernel_long() reads the kernel, and Stylet probes only "
				       "programs; use the user_ functions" },
	 { "probe syscall.* {}",
	   "1:7: error: 'syscall' probes need the kernel, and Stylet probes only programs; probe the library "
	   "function, as in process(\"libc.so.6\").function(\"read\")" },
	 { "probe process.label(\"m\") {}",
	   "1:15: error: '.label' probes are not supported; use .function(\"NAME\") or its .return" })

EXAMPLES(of_options, complaint_of,
	 { BEGIN(""),
	   "-D MAXSKIPPED: unknown limit; the limits are MAXACTION, MAXBACKTRACE, MAXMAPENTRIES, "
	   "MAXNESTING and MAXSTRINGLEN",
	   "-DMAXSKIPPED=1" },
	 { BEGIN(""), "-D MAXNESTING=0: expected a number from 1 to 2000", "-DMAXNESTING=0" },
	 { BEGIN(""), "-D MAXACTION: expected NAME=VALUE", "-DMAXACTION" },
	 { "global size probe begin {}", "-G sise=1: the script has no global 'sise'; did you mean 'size'?",
	   "-Gsise=1" },
	 { "global n = 1 probe begin {}", "-G n=x: 'n' is an integer", "-Gn=x" },
	 { "global a[1] probe begin {}", "-G a=1: 'a' is an array; only an integer or a string can be set",
	   "-Ga=1" },
	 { "global a[16777216] probe begin { a[\"k\"]++ }",
	   "1:8: error: the globals need more than 1536 MB; declare arrays with fewer rows, as in 'global "
	   "a[1000]', or lower MAXSTRINGLEN" })

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(messages_point_at_the_place),
		cmocka_unit_test(of_syntax),
		cmocka_unit_test(of_probe_points),
		cmocka_unit_test(of_names_and_types),
		cmocka_unit_test(of_meaningless_places),
		cmocka_unit_test(of_the_programs_data),
		cmocka_unit_test(of_what_is_unsupported),
		cmocka_unit_test(of_options),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
