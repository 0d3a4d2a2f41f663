// The library's functions, by what they print.
#include <unistd.h>

#include "base/scoped.h"
#include "support.h"

EXAMPLES(printing, output_of,
	 { BEGIN("print(1, \"a\"); println(2, \"b\"); println(); printd(\"%\", 1, 2); printdln(\", \", "
		 "\"x\", 3)"),
	   "1a2b\n\n1%2x, 3\n" },
	 { BEGIN("print(sprint(1, \"a\") . sprintln(2) . sprintd(\"-\", 1, 2) . sprintdln(\"-\", 3, 4) . "
		 "sprintf(\"%03d\", 5))"),
	   "1a2\n1-23-4\n005" },
	 { BEGIN("printf(\"%d|%5s|%-3d|%#x|%p|%c|%u|%ld|%.2s|%*d|%%\", -1, \"a\", 2, 255, 16, 65, -1, 7, "
		 "\"xyz\", 3, 4)"),
	   "-1|    a|2  |0xff|0x10|A|18446744073709551615|7|xy|  4|%" },
	 { BEGIN("log(\"x\"); assert(1); try { assert(0) } catch (m) { print(m) } assert(0, \"no\")"),
	   "x\nassertion failedfailed: no near identifier 'assert' at t.stp:1:77\n" },
	 { BEGIN("ansi_clear_screen(); ansi_set_color(31); ansi_set_color2(31, 42); ansi_set_color3(31, 42, "
		 "1); ansi_reset_color()"),
	   "\033[1;1H\033[J\033[31m\033[42;31m\033[1;31;42m\033[0;0m" },
	 { BEGIN("ansi_cursor_move(3, 4); ansi_cursor_hide(); ansi_cursor_show(); ansi_cursor_save(); "
		 "ansi_cursor_restore(); ansi_new_line()"),
	   "\033[4;3H\033[?25l\033[?25h\033[s\033[u\033[1E" })

EXAMPLES(strings, output_of,
	 { BEGIN("printd(\" \", strlen(\"abc\"), substr(\"hello\", 1, 3), stringat(\"A\", 0), "
		 "isinstr(\"abc\", \"bc\"), strpos(\"abc\", \"c\"), strtol(\"-ff\", 16))"),
	   "3 ell 65 1 2 -255" },
	 { BEGIN("print(str_replace(\"a-b-c\", \"-\", \"+\"), isdigit(\"7x\"), isdigit(\"x\"), "
		 "isdigit(\"\"))"),
	   "a+b+c100" },
	 { BEGIN("print(text_str(\"a\\n\"), string_quoted(\"b\"), text_strn(\"abcdef\", 3, 0))"),
	   "a\\n\"b\"abc" },
	 { BEGIN("for (t = tokenize(\"a,,b c\", \", \"); t != \"\"; t = tokenize(\"\", \", \")) print(t, "
		 "\"|\")"),
	   "a|b|c|" },
	 { "function rest(n) { return n ? rest(0) : tokenize(\"\", \" \") } probe begin { print(rest(1), "
	   "tokenize(\"a b\", \" \"), rest(1)) }",
	   "ab" },
	 { BEGIN("printd(\" \", errno_str(2), errno_str(-22), errno_str(133), errno_str(0), errno_str(134))"),
	   "ENOENT EINVAL EHWPOISON E#0 E#134" },
	 { BEGIN("print(ctime(86400), strlen(ctime()))"), "Fri Jan  2 00:00:00 197024" })

EXAMPLES(arguments_and_results, output_of,
	 { ON_ENTRY("printf(\"%x %x %x %x %x %x %x\", long_arg(1), ulong_arg(2), longlong_arg(3), "
		    "ulonglong_arg(4), pointer_arg(5), s64_arg(6), u64_arg(7))"),
	   "1ffffff01 1ffffff02 1ffffff03 1ffffff04 1ffffff05 1ffffff06 1ffffff07" },
	 { ON_ENTRY("printd(\" \", int_arg(1), s32_arg(2), uint_arg(1), u32_arg(2))"),
	   "-255 -254 4294967041 4294967042" },
	 { ON_ENTRY("for (i = 31;; i++) print(int_arg(i))"),
	   "-225-224failed: arguments are numbered from 1 to 32 near identifier 'int_arg' at t.stp:1:56\n" },
	 { ON_ENTRY("printf(\"%x %d %x \", register(\"rdi\"), register(\"eax\"), u_register(\"r8d\")); r = "
		    "\"rsi\"; printf(\"%x \", register(r)); register(r . \"x\")"),
	   "2ffffff05 -256 ffffff08 2ffffff04 failed: unknown register near identifier 'register' at "
	   "t.stp:1:144\n" },
	 { ON_RETURN("print(returnval(), \" \", returnstr(1))"), "-2 -2 (ENOENT)" })

EXAMPLES(memory, output_of,
	 { ON_ENTRY("p = 4096; printd(\" \", user_char(p), user_int8(p), user_uint8(p), user_short(p), "
		    "user_int16(p), user_ushort(p), user_uint16(p))"),
	   "-120 -120 136 -30840 -30840 34696 34696" },
	 { ON_ENTRY("p = 4096; printf(\"%x %x %x\", user_int(p), user_int32(p), user_uint32(p))"),
	   "ffffffff85868788 ffffffff85868788 85868788" },
	 { ON_ENTRY("p = 4096; printf(\"%x %x %x %x\", user_long(p), user_ulong(p), user_int64(p), "
		    "user_uint64(p))"),
	   "8182838485868788 8182838485868788 8182838485868788 8182838485868788" },
	 { ON_ENTRY("user_long(8)"),
	   "failed: read fault at address 0x8 near identifier 'user_long' at t.stp:1:31\n" },
	 { ON_ENTRY("user_string(8)"),
	   "failed: read fault at address 0x8 near identifier 'user_string' at t.stp:1:31\n" },
	 { ON_ENTRY("printd(\" \", user_string(8, \"a\"), user_string2(8, \"b\"), user_string_n2(8, 1, "
		    "\"c\"), user_string_quoted(0), user_string_quoted(8), user_string_warn(8))"),
	   "a b c NULL 0x8 <unknown>" })

EXAMPLES(places_and_times, output_of,
	 { ON_ENTRY("printdln(\"|\", pp(), ppfunc(), probefunc(), probemod(), pn())"),
	   "before(f)after|f|f|/bin/module|process.function(\"f\")\n" },
	 { "function f(n) { return n ? f(0) : pp() } probe begin(1), timer.ms(10), end { print(f(1), pn(), "
	   "ppfunc(), \" \") }",
	   "begin(1)begin(1) timer.ms(10)timer.ms(10) endend " },
	 { BEGIN("print(thread_indent_depth(1), thread_indent_depth(1), thread_indent_depth(0), "
		 "thread_indent_depth(-1), thread_indent_depth(-1), indent_depth(3))"),
	   "011102" },
	 { BEGIN("print(indent(1), \"|\", substr(indent(2), 6, 9), \"|\", substr(indent(-3), 6, 9), \"|\", "
		 "indent(0))"),
	   "     0 :| :  | :  |     0 :" },
	 { BEGIN("print(thread_indent(1) == sprintf(\"     0 %s(%d):\", execname(), tid()))"), "1" },
	 { BEGIN("s = gettimeofday_s(); ms = gettimeofday_ms(); us = gettimeofday_us(); ns = "
		 "gettimeofday_ns(); print(s > 1600000000, s <= ms / 1000, ms <= us / 1000, us <= ns / 1000, "
		 "ns / 1000000000 - s < 999)"),
	   "11111" },
	 { BEGIN("s = local_clock_s(); ms = local_clock_ms(); us = local_clock_us(); ns = local_clock_ns(); "
		 "print(s <= ms / 1000, ms <= us / 1000, us <= ns / 1000, ns / 1000000000 - s < 999, "
		 "get_cycles() != 0)"),
	   "11111" })

static void identities_are_the_systems(void **state)
{
	(void)state;
	scoped_memory char *want = text_format("%d %d %d %u %u %u %u 4321 library_test 1", getpid(), gettid(),
					       getppid(), getuid(), geteuid(), getgid(), getegid());
	struct example example = { BEGIN("printd(\" \", pid(), tid(), ppid(), uid(), euid(), gid(), egid(), "
					 "target(), execname(), cpu() >= 0)"),
				   want };
	check_examples(output_of, &example, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(printing),
		cmocka_unit_test(strings),
		cmocka_unit_test(arguments_and_results),
		cmocka_unit_test(memory),
		cmocka_unit_test(places_and_times),
		cmocka_unit_test(identities_are_the_systems),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
