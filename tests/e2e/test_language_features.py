"""Libraries, aliases, overloads, regular expressions, and the functions that act outside the script."""
import os
import random
import subprocess
import unittest

from support import ENVIRONMENT, StyletTest

LIBC = 'process("libc.so.6")'
AT_EXIT = f'probe {LIBC}.function("exit")'


class LanguageTest(StyletTest):
    def prints(self, script: str, wanted: str, *options: str) -> None:
        outcome = self.probe(script, options=options)
        self.assertEqual((outcome.status, outcome.output, outcome.stderr), (0, wanted, ""))


class Library(LanguageTest):
    def test_input(self) -> None:
        script = 'probe input.char { print("<", char) } probe input.line { print(line); if (line == "c\\n") exit() }'
        self.assertEqual(self.probe(script, stdin="ab\nc\nd").output, "<a<b<\nab\n<c<\nc\n")
        outcome = self.probe(script, "cat", stdin="the program's")
        self.assertEqual((outcome.stdout, outcome.output), ("the program's", ""))

    def test_floating_point(self) -> None:
        rounded = ", ".join(f'fp_to_long(string_to_fp("{number}"), mode, 0)' for number in (2.5, -2.5, 3.5, -0.6, 7))
        self.prints(f'probe oneshot {{ for (mode = 0; mode < 5; mode++) printdln(" ", {rounded}) }}',
                    "2 -2 4 -1 7\n2 -2 3 0 7\n2 -3 3 -1 7\n3 -2 4 0 7\n3 -3 4 -1 7\n")
        self.prints('probe oneshot { low = long_to_fp(-3); nan = fp_sqrt(low); zero = string_to_fp("-0") '
                    'print(fp_lt(low, zero), fp_eq(zero, 0), fp_le(nan, nan), fp_le(long_to_fp(-2), low)) '
                    'try { string_to_fp("1x") } catch { print("!") } }', "1100!")


class Libraries(LanguageTest):
    def test_only_what_is_used_is_taken_and_the_script_overrides_it(self) -> None:
        (self.folder / "lib").mkdir()
        self.write("lib/twice.stpm", "@define twice(x) %( (@x * 2) %)")
        self.write("lib/a.stp", """
            @define local %( 1 %)
            private global n = 10
            global calls
            probe begin { print("ready ") }
            function a() { calls++; return n + @local + base() }
            function broken() { return kernel_int(0) }
            probe my.start = begin { word = "alias" }""")
        self.write("lib/b.stp", """
            @define local %( 2 %)
            private global n = 200
            function base() { return 1000 }
            function b() { return n + @local }""")
        self.write("lib/unused.stp", 'function c() {} probe kernel.function("f") {} probe begin { print("no") }')
        self.prints('global n = 7 function base() { return 0 } probe my.start { printd(" ", word, a(), b(), @twice(n)) '
                    "exit() }", "ready alias 11 202 14", "-I", "lib", "-d", "/bin/sh", "--ldd")
        self.prints("probe oneshot { print(a()) }", "ready 1011", "-I", "lib")

    def test_bad_folders_are_named(self) -> None:
        self.expect_refusal(self.probe("probe oneshot {}", options=["-I", "absent"]), "absent")
        (self.folder / "pipes").mkdir()
        os.mkfifo(self.folder / "pipes/a.stp")
        self.expect_refusal(self.probe("probe oneshot {}", options=["-I", "pipes"]), "pipes/a.stp")

    def test_a_faulty_library_is_left_out_with_a_warning(self) -> None:
        (self.folder / "faulty").mkdir()
        self.write("faulty/a.stp", "@define m %( 1 %) function f() { return $1 }")
        outcome = self.probe("@define m %( 2 %) probe oneshot { print(@m) }", options=["-I", "faulty"])
        self.assertEqual((outcome.status, outcome.output), (0, "2"))
        self.assertIn("left out: faulty/a.stp:1:", outcome.stderr)

    def test_arguments(self) -> None:
        self.prints('probe oneshot { print(argc, argv_2, argv_3) foreach (a = [i] in argv) print(" ", i, a) }',
                    '2b"c 1a 2b"c', "a", 'b"c')
        self.prints("global argc = 5 probe oneshot { print(argc) }", "5")


class Aliases(LanguageTest):
    def test_prologues_run_from_the_inside_and_epilogues_towards_it(self) -> None:
        self.prints("""
            probe d { print(x) }
            probe a = oneshot { x = "a" }  probe b += a { print("b") }
            probe c = b { x .= "c" }       probe d += c { print("d") }""", "acdb")

    def test_next_conditions_wildcards_and_braces(self) -> None:
        self.prints("""
            global off
            probe step.one = begin(1) { n = 1 }
            probe step.two, other = begin(2) { n = 2 }
            probe step.skipped = begin(3) { n = 3; next }
            probe step.* { print(n) }
            probe step.{one,two} if (off), other if (!off), {begin(4),oneshot(5)} { print("<", ++n, ">") }""",
                    "12<3><1><1>")

    def test_suffixes_and_marks(self) -> None:
        self.expect(f"""
            probe libc = {LIBC} {{ where = "libc" }}
            probe leaving = libc.function("absent")!, libc.function("exit")!, libc.function("malloc") {{}}
            probe leaving.call, libc.function("missing")?, end {{ print(where .= ppfunc(), ";") }}""",
                    ["true"], "libcexit;;")

    def test_runaway_expansion_is_refused(self) -> None:
        doubling = "".join(f"probe a{i} = a{i + 1}, a{i + 1} {{}}" for i in range(40))
        self.expect_refusal(self.probe(doubling + "probe a40 = never {} probe a0 {}"), "too much")
        self.expect_refusal(self.probe("probe a = b {} probe b = a {} probe a {}"), "unknown probe point 'a'")


class Overloads(LanguageTest):
    def test_next_tries_the_following_one_with_the_same_arguments(self) -> None:
        self.prints("""
            function f(n):2 { if (n > 9) next; return sprint("second", n) }
            function f(n) { if (n++) next; return "first" }
            function g() { print("g") next } function g() { print("h") }
            probe oneshot { g() print(f(0), f(3)) try { f(10) } catch (why) { print(" ", why) } }""",
                    "ghfirstsecond3 no overload of f() is left")


def random_pattern(source: random.Random, depth: int) -> str:
    def piece() -> str:
        atom = f"({random_pattern(source, depth - 1)})" if depth and source.random() < 0.3 else source.choice(
            ["a", "b", "c", ".", "[ab]", "[^a]", "[[:alpha:]]", "[b-c]"])
        return atom + source.choice(["", "", "", "*", "+", "?", "{2}", "{0,2}", "{2,}"])
    return "|".join("".join(piece() for _ in range(source.randint(1, 3))) for _ in range(source.randint(1, 2)))


class RegularExpressions(LanguageTest):
    def test_whole_matches_agree_with_sed(self) -> None:
        source = random.Random(5)
        texts = ["".join(source.choices("abc1", k=source.randint(0, 9))) for _ in range(20)]
        patterns = [source.choice(["", "^"]) + random_pattern(source, 2) + source.choice(["", "$"]) for _ in range(100)]
        wanted = []
        for pattern in patterns:
            marked = subprocess.run(["sed", "-E", f"s/{pattern}/<&>/;s/.*<(.*)>.*/\\1/;t;s/.*/-/"], check=True, text=True,
                                    input="\n".join(texts) + "\n", stdout=subprocess.PIPE, env=ENVIRONMENT)
            wanted.append(marked.stdout)
        fill = "".join(f'texts[{i}] = "{text}";' for i, text in enumerate(texts))
        loops = "".join(f'foreach (t = [i] in texts) println(t =~ "{pattern}" ? matched(0) : "-");' for pattern in patterns)
        self.expect(f"global texts probe begin {{ {fill} }} {AT_EXIT} {{ {loops} }}", ["true"], "".join(wanted))

    def test_groups(self) -> None:
        self.prints(r"""probe oneshot {
            if ("at key=12;" =~ "([a-z]+)=(x)?([0-9]*)\\;") printd(",", ngroups(), matched(1), matched(2), matched(3))
            try { matched(4) } catch { print(" range") }
            if ("a" !~ "b") try { ngroups() } catch { print(" none") } }""", "4,key,,12 range none")

    def test_a_pattern_that_makes_backtracking_explode(self) -> None:
        self.prints('probe oneshot { for (; i < 500; i++) s .= "a"; print(s =~ "^(a*)*(a|aa)+b") }', "0")

    def test_bad_patterns_are_explained(self) -> None:
        for pattern, words in [("(a", "no closing"), ("a)", "no opening"), ("[a", "no closing"), ("*", "nothing to repeat"),
                               ("[[:x", "class"), ("\\\\d", "class"), ("a{3,1}", "braces"), ("(a{255}){255}", "1024"),
                               ("(" * 1000, "31 groups")]:
            self.expect_refusal(self.probe(f'probe oneshot {{ print("a" =~ "{pattern}") }}'), words)


class Functions(LanguageTest):
    def test_command_line(self) -> None:
        self.expect(AT_EXIT + '{ printd("|", cmdline_arg(4), cmdline_args(0, 2, ","), strlen(cmdline_str()), '
                    "cmdline_arg(9)) }", ["true", "a b", "", "x" * 2000, "last"], "last|true,a b,|511|")

    def test_target_set(self) -> None:
        self.expect(f'probe {LIBC}.function("execve") {{ print(target_set_pid(pid()), target_set_pid(1), '
                    "pid() == target()) }", ["sh", "-c", "/bin/true; :"], "100")

    def test_speculation(self) -> None:
        self.expect(AT_EXIT + """{ a = speculation() b = speculation()
            speculate(a, "1") speculate(b, "x") speculate(a, "2") print("0") discard(b) commit(b) commit(a) commit(a) }""",
                    ["true"], "012")

    def test_switch_file(self) -> None:
        self.expect('probe begin { print("a") }' + AT_EXIT + '{ switch_file() print("b") }', ["true"], "a")
        self.assertEqual((self.folder / "output.1").read_text(), "b")

    def test_raise_needs_g(self) -> None:
        self.expect_refusal(self.probe(AT_EXIT + "{ raise(9) }", "true"), "-g")
        outcome = self.probe(AT_EXIT + '{ print("last words") raise(15) }', "true", options=["-g"])
        self.assertEqual((outcome.status, outcome.output), (128 + 15, "last words"))

    def test_commands_run_in_order(self) -> None:
        outcome = self.probe('probe begin { system("sleep 0.05; echo 1") }' + AT_EXIT + '{ system("echo " . execname()) }'
                             'probe end { system("echo 3") }', "true")
        self.assertEqual((outcome.status, outcome.stdout, outcome.stderr), (0, "1\ntrue\n3\n", ""))

    @unittest.skipUnless(os.geteuid() == 0, "needs root, to probe another user's process")
    def test_commands_have_no_more_rights_than_the_probed_processes(self) -> None:
        def as_root(*target: str) -> list[str]:
            script = AT_EXIT + '{} global u probe end { u = "ur" system("id -u") system("id -" . u) }'
            return subprocess.run([self.folder / "stylet", "run", "-e", script, *target], check=True, text=True,
                                  capture_output=True, env=ENVIRONMENT).stdout.split()
        self.assertEqual(as_root("--", "true"), ["0", "65534"])
        with self.started("cat") as process:
            assert process.stdin and process.stdout
            print(file=process.stdin, flush=True)
            process.stdout.readline()
            self.assertEqual(as_root("-T", "0.1", "-p", str(process.pid)), ["65534", "65534"])
