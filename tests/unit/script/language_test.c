// Statements and operators, by what they print.
#include "support.h"

EXAMPLES(operators_agree_whether_folded_or_not, output_of,
	 { BEGIN("a = -7; b = 2; printd(\" \", a + b, a - b, a * b, a / b, a % b, a & b, a | b, a ^ b, a << "
		 "b, a >> b, -a, +a, ~a, !a)"),
	   "-5 -9 -14 -3 -1 0 -5 -5 -28 -2 7 -7 6 0" },
	 { "function f(a, b) { printd(\" \", a + b, a - b, a * b, a / b, a % b, a & b, a | b, a ^ b, a << b, "
	   "a >> b, -a, +a, ~a, !a) } probe begin { f(-7, 2) }",
	   "-5 -9 -14 -3 -1 0 -5 -5 -28 -2 7 -7 6 0" },
	 { BEGIN("a = 1 << 63; b = -1; printd(\" \", a / b, a % b, a + b, 1 << b + 66)"),
	   "-9223372036854775808 0 9223372036854775807 2" },
	 { BEGIN("printd(\" \", (1 << 63) / -1, (1 << 63) % -1, (1 << 63) - 1, 1 << 65)"),
	   "-9223372036854775808 0 9223372036854775807 2" },
	 { BEGIN("for (a = 1; a <= 3; a++) print(a < 2, a <= 2, a == 2, a != 2, a >= 2, a > 2, \" \")"),
	   "110100 011010 000111 " },
	 { BEGIN("print(1 < 2, 1 <= 2, 1 == 2, 1 != 2, 1 >= 2, 1 > 2, \"a\" < \"b\", \"b\" == \"b\")"),
	   "11010011" },
	 { BEGIN("s = \"ab\"; print(s < \"b\", s == \"ab\", s > \"a\", s != \"ab\", s . \"c\" . s)"),
	   "1110abcab" },
	 { BEGIN("printd(\" \", 1 + 2 * 3, 1 << 1 + 1, 1 | 2 ^ 3 & 4, 2 & 2 == 2, 0 && 1 || 1, 8 - 2 - 1, 0 "
		 "? 1 : 0 ? 2 : 3)"),
	   "7 4 3 0 1 5 3" },
	 { BEGIN("t = 5; f = 0; print(t && t, t && f, f || t, f || f, !(t && f), t ? \"y\" : \"n\", f ? 1 : "
		 "2)"),
	   "10101y2" },
	 { BEGIN("f = 0; f && x++; !f || x++; f || x++; print(x)"), "1" },
	 { BEGIN("t = 1; t && (!t || t) && print(1); t || print(2); !t || t && print(3)"), "13" },
	 { BEGIN("printd(\" \", 010, 0x10, 0xffffffffffffffff)"), "8 16 -1" },
	 { BEGIN("print(\"a\\tb\\x41\\101\\\"\\\\\" \"c\\q\")"), "a\tbAA\"\\c\\q" },
	 { BEGIN("a = 1\n-2 print(a)"), "-1" },
	 { BEGIN("x = 0; print(1 / x)"), "failed: division by 0 near operator '/' at t.stp:1:30\n" },
	 { BEGIN("x = 1; x %= 0"), "failed: division by 0 near operator '%=' at t.stp:1:24\n" })

EXAMPLES(assignments_change_every_kind_of_variable, output_of,
	 { "probe begin { x = 7; x += 5; x -= 2; x *= 6; x /= 4; x %= 8; x <<= 3; x >>= 1; x |= 3; x &= 29; "
	   "x ^= 8; printd(\" \", x, x++, x, ++x, x--, --x, x += 2) }",
	   "21 21 22 23 23 21 23" },
	 { "global g probe begin { g = 7; g += 5; g -= 2; g *= 6; g /= 4; g %= 8; g <<= 3; g >>= 1; g |= 3; "
	   "g &= 29; g ^= 8; printd(\" \", g, g++, g, ++g, g--, --g, g += 2) }",
	   "21 21 22 23 23 21 23" },
	 { "global a probe begin { a[1] = 7; a[1] += 5; a[1] -= 2; a[1] *= 6; a[1] /= 4; a[1] %= 8; a[1] <<= "
	   "3; a[1] >>= 1; a[1] |= 3; a[1] &= 29; a[1] ^= 8; printd(\" \", a[1], a[1]++, a[1], ++a[1], "
	   "a[1]--, --a[1], a[1] += 2) }",
	   "21 21 22 23 23 21 23" },
	 { "probe begin { x = \"a\"; x .= \"b\"; x = \"c\" . x; x .= x; print(x, \" \", x .= \"!\"); delete "
	   "x; print(\"[\", x, \"]\") }",
	   "cabcab cabcab![]" },
	 { "global g probe begin { g = \"a\"; g .= \"b\"; g = \"c\" . g; g .= g; print(g, \" \", g .= "
	   "\"!\"); delete g; print(\"[\", g, \"]\") }",
	   "cabcab cabcab![]" },
	 { "global a probe begin { a[\"k\"] = \"a\"; a[\"k\"] .= \"b\"; a[\"k\"] = \"c\" . a[\"k\"]; "
	   "a[\"k\"] .= a[\"k\"]; print(a[\"k\"], \" \", a[\"k\"] .= \"!\"); delete a[\"k\"]; print(\"[\", "
	   "a[\"k\"], \"]\") }",
	   "cabcab cabcab![]" },
	 { BEGIN("x = 1; print(x + x++ + x, \" \", (x = 5) + (x = 6))"), "4 11" },
	 { BEGIN("s = \"a\"; print(s . (s = \"b\") . s)"), "abb" },
	 { BEGIN("s = \"x\"; s = sprintf(\"<%s>\", s); print(s)"), "<x>" },
	 { BEGIN("a = b = 3; print(a, b); delete a; print(a)"), "330" },
	 { BEGIN("for (i = 0; i < 2; i++) { print(n, \"[\", s, \"]\"); n = 4; s = \"x\" }"), "0[]4[x]" },
	 { BEGIN("s = \"abcdef\"; print(s, \" \", s . \"x\", \" \", sprint(123456))"), "abc abc 123",
	   "-DMAXSTRINGLEN=4" })

EXAMPLES(statements_steer, output_of,
	 { BEGIN("for (i = 0; i < 3; i++) if (i == 0) print(\"a\"); else if (i == 1) print(\"b\") else "
		 "print(\"c\")"),
	   "abc" },
	 { BEGIN("while (1) { if (++i == 2) continue; if (i > 4) break; print(i) }"), "134" },
	 { BEGIN("for (i = 0; i < 2; i++) for (j = 0;; j++) { if (j == 1) continue; if (j == 3) break; "
		 "print(i, j, \" \") }"),
	   "00 02 10 12 " },
	 { BEGIN("while (0) print(1); if (0) print(2); for (; i < 3; i++); print(i)"), "3" },
	 { BEGIN("print(1); for (;;) next; print(2)"), "1" },
	 { "probe begin { exit(); print(1) } probe begin { print(2) } probe end { print(3) }", "13" },
	 { "probe oneshot { print(1); next } probe timer.s(1) { print(2) } probe end { print(3) }", "13" },
	 { "probe never { print(1) } probe begin, timer.ms(5), end { print(2) }", "222" },
	 { "global on = 0 probe begin if (on), end if (!on) { print(pn()) }", "end" },
	 { "probe begin { error(\"x\") } probe end { print(1) } probe error { print(2) }",
	   "failed: x near identifier 'error' at t.stp:1:15\n2" })

EXAMPLES(
	errors_are_caught, output_of,
	{ BEGIN("try { print(1); error(\"x\"); print(2) } catch (m) { print(m) } print(3)"), "1x3" },
	{ BEGIN("try { try { print(1 / 0) } catch (m) { error(m . \"!\") } } catch (m) { print(m) }"),
	  "division by 0!" },
	{ BEGIN("for (i = 0; i < 3; i++) try { if (i == 2) break; print(6 / i) } catch { print(\"-\"); "
		"continue }"),
	  "-6" },
	{ BEGIN("s = \"old\"; try { s = \"new\" . sprint(1 / strlen(\"\")) } catch {} print(s)"), "old" },
	{ "function f(n) { return n ? f(n - 1) : 1 / n } probe begin { try { f(3) } catch (m) { print(m) } }",
	  "division by 0" },
	{ "function f(n) { return n ? f(n - 1) : 1 / n } probe begin { f(3) }",
	  "failed: division by 0 near operator '/' at t.stp:1:41\n" },
	{ BEGIN("try { } catch { print(1) } error(\"late\")"),
	  "failed: late near identifier 'error' at t.stp:1:42\n" })

EXAMPLES(runaways_are_not, output_of,
	 { BEGIN("try { while (1); } catch { print(\"caught\") }"),
	   "failed: MAXACTION exceeded (-D MAXACTION=N allows longer loops) near identifier 'while' at "
	   "t.stp:1:21\n",
	   "-DMAXACTION=100" },
	 { "probe timer.s(1) { for (i = 0; i < 100; i++); print(i) for (;;); }",
	   "100failed: MAXACTION exceeded (-D MAXACTION=N allows longer loops) near identifier 'for' at "
	   "t.stp:1:56\n",
	   "-DMAXACTION=100" },
	 { "function f(n) { if (n) f(0); while (1); } probe begin { while (1) try { f(1) } catch {} }",
	   "failed: MAXACTION exceeded (-D MAXACTION=N allows longer loops) near identifier 'while' at "
	   "t.stp:1:30\n",
	   "-DMAXACTION=100" },
	 { "function f() { try { f() } catch { print(\"caught\") } } probe begin { f() }",
	   "failed: MAXNESTING exceeded (-D MAXNESTING=N allows deeper calls) near identifier 'f' at "
	   "t.stp:1:22\n" },
	 { "function f(n) { return n > 1 ? f(n - 1) : 7 } probe begin { print(f(5)); f(6) }",
	   "7failed: MAXNESTING exceeded (-D MAXNESTING=N allows deeper calls) near identifier 'f' at "
	   "t.stp:1:32\n",
	   "-DMAXNESTING=5" },
	 { "function f(n) { if (n) { f(n - 1); f(n - 1) } } probe begin { f(90) }",
	   "failed: MAXACTION exceeded (-D MAXACTION=N allows longer loops) near identifier 'f' at "
	   "t.stp:1:26\n",
	   "-DMAXACTION=1" })

EXAMPLES(functions_are_called, output_of,
	 { "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) } probe begin { print(fib(15)) }",
	   "610" },
	 { "function even(n) { return n ? odd(n - 1) : 1 } function odd(n) { return n ? even(n - 1) : 0 } "
	   "probe begin { print(even(6), even(7)) }",
	   "10" },
	 { "function back:string(s:string) { if (s == \"\") return \"\"; return back(substr(s, 1, 99)) . "
	   "substr(s, 0, 1) } probe begin { s = \"abc\"; s = back(s); print(s) }",
	   "cba" },
	 { "function f(s, n) { s .= \"!\"; n++; return s } probe begin { s = \"a\"; n = 1; print(f(s, n), s, "
	   "n) }",
	   "a!a1" },
	 { "function f(s, n) { s .= \"!\"; if (n) f(s, 0); return s } probe begin { s = \"a\"; print(f(s, "
	   "1), s) }",
	   "a!a" },
	 { "function f() { return 0 } function f(a) { return a } function f(a, b) { return b } probe begin { "
	   "print(f(), f(1), f(1, 2)) }",
	   "012" },
	 { "function n(x) { if (x) return 5 } function s(x) { if (x) return \"s\" } probe begin { "
	   "print(n(1), n(0), s(1), s(0)) }",
	   "50s" },
	 { "function f(x) { if (x) return; print(\"z\") } probe begin { f(1); f(0) }", "z" },
	 { "function f() { return ++count } probe begin { for (i = 0; i < 2; i++) print(f(), f()) }",
	   "1111" },
	 { "function f(a, b, c, d, e, g, h) { return a ? f(0, h, g, e, d, c, b) : sprint(b, c, d, e, g, h) } "
	   "probe begin { print(f(1, 2, 3, 4, 5, 6, 7)) }",
	   "765432" },
	 { "function stringat(s, n) { return 9 } probe begin { print(stringat(\"1\", 0), isdigit(\"1\")) }",
	   "91" },
	 { "global f private function f(f) { return f + 1 } probe begin { f = 2; print(f(f)) }", "3" })

EXAMPLES(arrays_hold_rows, output_of,
	 { "global a probe begin { a[3] = 10; a[1] = 30; a[2] = 20; foreach (k in a) print(k) foreach (k+ in "
	   "a) print(k) foreach (k- in a) print(k) }",
	   "312123321" },
	 { "global a probe begin { a[3] = 10; a[1] = 30; a[2] = 20; foreach (v = k in a+) print(k, v, \" \") "
	   "foreach ([k] in a- limit 1 + 1) print(k) }",
	   "310 220 130 12" },
	 { "global a probe begin { a[3] = 10; a[1] = 30; a[2] = 20; foreach (k in a limit 0) print(k) "
	   "foreach (i in a) foreach (j in a limit 1) print(i, j) }",
	   "331323" },
	 { "global a probe begin { a[3] = 10; a[1] = 30; a[2] = 20; foreach (k in a) { if (k == 3) continue; "
	   "print(k); break } print(k) }",
	   "11" },
	 { "global a probe begin { a[3] = 10; a[1] = 30; a[2] = 20; print(a[9], 9 in a, 1 in a, [2] in a); "
	   "delete a[1]; print(1 in a); delete a; print(2 in a) }",
	   "001100" },
	 { "global a probe begin { a[1,\"x\"] = 1; a[2,\"x\"] = 2; a[1,\"y\"] = 3; print([1,\"y\"] in a, "
	   "[2,\"y\"] in a, [*,\"y\"] in a, [3,*] in a, [*,*] in a) }",
	   "10101" },
	 { "global a probe begin { a[1,\"x\"] = 1; a[2,\"x\"] = 2; a[1,\"y\"] = 3; foreach ([n, s-] in "
	   "a[1,*]) print(n, s) delete a[*,\"x\"]; foreach (v = [n, s] in a) print(v) }",
	   "1y1x3" },
	 { "global a, k, v probe begin { a[\"p\"] = \"q\"; foreach (v = k in a); print(k, v, a[\"none\"]) }",
	   "pq" },
	 { "global a probe begin { a[i++] = i++; a[i++] += 7; foreach (v = k in a) print(k, v) }", "0127" },
	 { "global a%[2] probe begin { a[1] = 1; a[2] = 1; a[3] = 1; foreach (k in a) print(k) }", "23" },
	 { "global a[2] probe begin { delete a; print(1) }", "1" },
	 { "global a[2] probe begin { a[1]++; a[2]++; a[1]++; a[3]++ }",
	   "failed: Array overflow: it holds 2 rows; give it a size, or raise MAXMAPENTRIES near identifier "
	   "'a' at t.stp:1:51\n" },
	 { "global a probe begin { try { for (;;) a[n++] = 1 } catch { print(n - 1, a[0]) } }", "31",
	   "-DMAXMAPENTRIES=3" },
	 { "global a[1000000] probe begin { for (i = 0; i < 1000000; i++) a[i] = 1 } probe end { foreach (v "
	   "= k in a) n += v; print(n) }",
	   "1000000" })

EXAMPLES(aggregates_summarise, output_of,
	 { "global x probe begin { x <<< 2; x <<< -4; x <<< 11; printd(\" \", @count(x), @sum(x), @min(x), "
	   "@max(x), @avg(x), @variance(x), @variance(x, 3)) }",
	   "3 9 -4 11 3 57 57" },
	 { "global x probe begin { x <<< 1; delete x; print(@count(x), @sum(x)); print(@avg(x)) }",
	   "00failed: empty aggregate near identifier '@avg' at t.stp:1:76\n" },
	 { "global a probe begin { a[\"p\"] <<< 9; a[\"q\"] <<< 1; a[\"q\"] <<< 2; foreach (k in a-) "
	   "print(k) foreach (k in a @sum-) print(k, @max(a[k])) print(@count(a[\"r\"])) }",
	   "qpp9q20" },
	 { "global x probe begin { x <<< 3; x <<< 2; x <<< 0; foreach (b in @hist_log(x)) if "
	   "(@hist_log(x)[b]) print(b, \":\", @hist_log(x)[b], \" \") }",
	   "64:1 66:2 " },
	 { "global a probe begin { a[1] <<< 29; a[1] <<< -1; foreach (n = b in @hist_linear(a[1], 0, 20, "
	   "10)) { print(n); delete a } foreach (b- in @hist_linear(a[1], 0, 20, 10) limit 2) print(b) }",
	   "1001043" },
	 { "global x probe begin { x <<< 0; print(@hist_linear(x, 0, 0, 1)); print(sprint(@hist_linear(x, 0, "
	   "0, 1))) }",
	   "value |-------------------------------------------------- count\n    0 |@                        "
	   "                          1\n\nvalue |-------------------------------------------------- count\n "
	   "   0 |@                                                  1\n\n" })

EXAMPLES(globals_start_and_end, output_of,
	 { "global n = -3, s = \"hi\" private p = 1 private global q probe begin { print(n, s, p, q) }",
	   "-3hi10" },
	 { "global n = 5, s = \"a\" probe begin { n++; s .= \"b\"; print(n, s) }", "6ab" },
	 { "global n = 1, s, t, u probe begin { print(n + 1, s . \"\", t, u) }", "1712x-1",
	   "-Gn=0x10 -Gs=12 -Gt=x -Gu=-1" },
	 { "probe begin { n += 3; s = \"hi\"; a[1,\"k\"] = 2; a[2,\"j\"] = 5 } global n, s, a, unused = 1",
	   "n=3\ns=\"hi\"\na[2,\"j\"]=5\na[1,\"k\"]=2\n" },
	 { "global x, e, t probe begin { x <<< 1; if (0) e <<< 1; t[3] <<< 4 }",
	   "x @count=1 @min=1 @max=1 @sum=1 @avg=1\ne @count=0x0\nt[3] @count=1 @min=4 @max=4 @sum=4 "
	   "@avg=4\n" },
	 { "global a, b probe begin { x = a++; b++ } function unused() { return b }", "b=1\n" })

EXAMPLES(text_is_preprocessed, output_of,
	 { "probe $1 { print($2 * 2, @2, $#, @# . @1 \"!\") }", "51+222begin!", "begin 1+2" },
	 { BEGIN("%( $# > 1 %? print($2) %: print(\"none\") %)"), "none", "x" },
	 { BEGIN("print(%( arch == \"x86*\" && @1 != \"b\" || 1 > 2 %? %( systemtap_v >= \"2.6\" %? 1 %) %: "
		 "2 %))"),
	   "1", "a" },
	 { "@define twice(x) %( (@x) + (@x) %) @define one %( 1 %) probe begin { print(@twice(@twice(@one))) "
	   "}",
	   "4" },
	 { "\357\273\277#!/usr/bin/env stylet\r\n\r\nprobe begin { // a\r\n/* b\r\n */ print(1) # c\r\n}\r\n",
	   "1" })

EXAMPLES(entry_values_are_kept, output_of,
	 { ON_RETURN("print(@entry(int_arg(1)), @entry(\"s\" . sprint(1)), returnval())"), "-255s1-2" },
	 { ON_RETURN("try { print(@entry(1 / (int_arg(1) + 255))) } catch (m) { print(m) } "
		     "print(@entry(user_uint8(4096)))"),
	   "division by 0136" },
	 { ON_RETURN("print(\"in \"); print(@entry(1 % (int_arg(1) + 255)))"),
	   "in failed: division by 0 near operator '%' at t.stp:1:67\n" },
	 { ON_RETURN("if (0) print(@entry(user_long(0))); print(\"unused\")"), "unused" },
	 { "function second() { return uint_arg(2) & 255 } probe process.function(\"f\").return { "
	   "print(@entry(second())) }",
	   "2" })

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(operators_agree_whether_folded_or_not),
		cmocka_unit_test(assignments_change_every_kind_of_variable),
		cmocka_unit_test(statements_steer),
		cmocka_unit_test(errors_are_caught),
		cmocka_unit_test(runaways_are_not),
		cmocka_unit_test(functions_are_called),
		cmocka_unit_test(arrays_hold_rows),
		cmocka_unit_test(aggregates_summarise),
		cmocka_unit_test(globals_start_and_end),
		cmocka_unit_test(text_is_preprocessed),
		cmocka_unit_test(entry_values_are_kept),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
