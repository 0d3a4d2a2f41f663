"""A handler means the same in the controller (a begin probe) and as machine code in the program."""
from support import TARGET, StyletTest

BAR = "-" * 50

# Each is: declarations, a body, and its output. `one` is a global, so that nothing is folded away.
BODIES = {
    "arithmetic": ("", 'printf("%d %d %d %d %d", -7 * one / 2, -7 % (one + 1), -8 >> one, one << 63, (one << 63) / -one)',
                   f"-3 -1 -4 {-2**63} {-2**63}"),
    "bits": ("", 'printf("%d %d %d %d %d", 12 & 10 * one, 12 | one, 13 ^ one, ~one, !one)', "8 13 12 -2 0"),
    "assignments": ("", "x = one; x += 9; x *= 3; x -= 2; x /= 2; x %= 9; x <<= 2; x |= 3; x ^= 1; x &= 30; x >>= 1;"
                        "print(x++); print(--x)", "1111"),
    "short circuits": ("function loud(n) { print(n); return n }",
                       "if (loud(0) && loud(1) || loud(2) || loud(3)) print(one ? loud(4) : loud(5))", "0244"),
    "loops": ("", "for (i = 0; ; i++) { if (i % 2) continue; if (i > 6 * one) break; print(i) } while (i--) n++; print(n)",
              "02468"),
    "next": ("", 'print("a"); if (one) next; print("b")', "a"),
    "recursion": ("function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }", "print(fib(8 * one))", "21"),
    "strings": ('function wrap:string(s:string) { return "<" . s . ">" }',
                's = wrap("ab"); s .= sprint(one); printf("%s %d %s %d %d", s, strlen(s), substr(s, 1, 2), s < "=", s == "")',
                "<ab>1 5 ab 1 0"),
    "tokens": ("", 'for (t = tokenize("10,,ff", ","); t != ""; t = tokenize("", ",")) println(strtol(t, 16))', "16\n255\n"),
    "formats": ("", 'printf("%5d|%-5d|%05d|%x|%#x|%o|%c|%p|%.2s|%*s|%u|%%", one, one, -one, 255, 255, 8, 65, 16, "abc", 3, "z", -one)',
                f"    1|1    |-0001|ff|0xff|10|A|0x10|ab|  z|{2**64 - 1}|%"),
    "arrays": ("global a", 'a[2, "x"] = 5; a[one, "y"] = 7; a[3, "x"] = 6; delete a[9, "z"];'
                           'foreach (v = [k, s] in a- limit 2) printf("%d%s%d ", k, s, v);'
                           'delete a[*, "x"]; printf("%d %d %d", [1, "y"] in a, [2, "x"] in a, a[8, ""])', "1y7 3x6 1 0 0"),
    "insertion order": ("global a", 'a["b"] = "1"; a["a"] = "2"; foreach (k in a) print(k, a[k]); foreach (k+ in a) print(k)',
                        "b1a2ab"),
    "aggregates": ("global s", 's <<< -4; s <<< one; s <<< 12; printf("%d %d %d %d %d", @count(s), @sum(s), @min(s), @max(s), @avg(s));'
                               "delete s; print(@count(s))", "3 9 -4 12 30"),
    "logarithmic histogram": ("global s", "s <<< one; s <<< 3; s <<< 3; print(@hist_log(s))",
                              f"value |{BAR} count\n" + "".join(f"{label:5} |{'@' * count:50} {count}\n" for label, count in
                                                                ((0, 0), (1, 1), (2, 2), (4, 0), (8, 0))) + "\n"),
    "linear histogram": ("global s", "s <<< one; s <<< 29; print(@hist_linear(s, 0, 20, 10))",
                         f"value |{BAR} count\n" + "".join(f"{label:5} |{'@' * count:50} {count}\n" for label, count in
                                                           ((0, 1), (10, 0), (20, 1))) + "\n"),
    "catching": ('function fails() { error("inner") }',
                 'try { try { fails(); print("no") } catch (m) { print(m); x = 1 / (one - 1) } } catch (m) { print(" ", m) }',
                 "inner division by 0"),
}


class Language(StyletTest):
    def test_bodies(self) -> None:
        program = self.build("calls.c")
        for name, (declarations, body, wanted) in BODIES.items():
            for point in ("begin", TARGET, f"{TARGET}.return"):
                with self.subTest(name, point=point):
                    outcome = self.probe(f"global one {declarations} probe begin(-1) {{ one = 1 }}"
                                         f"probe end {{ if (one != 1) print(one) }} probe {point} {{ {body} }}", program, "1")
                    self.assertEqual((outcome.status, outcome.output), (0, wanted), outcome.stderr)
