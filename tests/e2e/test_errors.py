"""A script's mistakes never reach the program."""
from support import STYLET_FAILED, TARGET, StyletTest

WITNESS_RESTORED = "at first: patched\nat last: original\nwrong results: 0\n"


class CompileErrors(StyletTest):
    def refused(self, script: str, *words: str) -> list[str]:
        outcome = self.stylet("run", self.write("bad.stp", script), "--", "touch", "started")
        self.expect_refusal(outcome, *words)
        self.assertEqual(outcome.stdout, "")
        self.assertFalse((self.folder / "started").exists())
        return outcome.stderr.splitlines()

    def test_the_place_is_shown_with_a_caret(self) -> None:
        lines = self.refused('probe begin { print("no") }\nprobe end { x = 1 + ) }\n', "bad.stp:2:21")
        shown, = (index for index, line in enumerate(lines) if "x = 1 + )" in line)
        self.assertEqual(lines[shown + 1].index("^"), lines[shown].rindex(")"))

    def test_a_near_library_function_is_suggested(self) -> None:
        self.refused("probe begin { println(execnmae()) }", "bad.stp:1:23", "execname")

    def test_a_near_function_of_the_program_is_suggested(self) -> None:
        self.build("calls.c")
        self.refused('probe begin { print("no") } probe process("./calls").function("takes_recrod") { }',
                     "bad.stp:1:", "takes_record")

    def test_a_function_of_a_library_is_no_function_of_the_program(self) -> None:
        self.refused('probe process.function("getpwnam") { }', 'process("*") takes in the libraries')

    def test_a_suggestion_comes_from_any_module_that_a_glob_takes_in(self) -> None:
        for command in ("latency", "trace"):
            self.assertIn('"getpwnma" in any module; did you mean "getpwnam"?',
                          self.stylet(command, "getpwnma", "--", "true").stderr)

    def test_a_library_without_its_suffix_is_suggested(self) -> None:
        self.assertIn('did you mean "libc.so.6"?', self.probe('probe process("libc").function("exit") { }', "true").stderr)

    def test_types_must_agree(self) -> None:
        self.refused('probe begin {\n x = 1\n x = "one"\n print(x) }', "bad.stp:3:", "string")

    def test_formats_are_checked(self) -> None:
        self.refused('probe begin { printf("%d", "text") }', "bad.stp:1:")

    def test_entry_values_need_a_return_probe(self) -> None:
        self.refused("probe begin { print(@entry(1)) }", "@entry")

    def test_the_kernel_is_refused_by_name(self) -> None:
        self.refused('probe kernel.function("sys_open") { }', "kernel")

    def test_a_missing_module_is_named(self) -> None:
        self.refused('probe process("/no/such/file").function("f") { }', "/no/such/file")


class RunTimeErrors(StyletTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("witness.c")
        cls.build("calls.c")

    def check(self, statement: str, message: str, declarations: str = "") -> None:
        for suffix, n in (("", "long_arg(1)"), (".return", "@entry(long_arg(1))")):
            with self.subTest(suffix):
                outcome = self.probe(f"{declarations} probe {TARGET}{suffix} {{ n = {n}; if (n < 5) next\n"
                                     f"{statement}\n"
                                     '} probe end { print("end") } probe error { print("error") }', "./witness")
                self.assertEqual((outcome.status, outcome.stdout, outcome.output),
                                 (STYLET_FAILED, WITNESS_RESTORED, "error"), outcome.stderr)
                self.assertRegex(outcome.stderr, f"(?i)(?:{message}).*:2:\\d+")

    def test_a_bad_pointer(self) -> None:
        self.check("print(user_long(n + 11))", "0x0*10")

    def test_a_bad_string(self) -> None:
        self.check("print(user_string(n + 11))", "0x0*10")

    def test_a_pointer_that_is_not_canonical(self) -> None:
        self.check("print(user_long(n << 60))", "0x5000000000000000")

    def test_division_by_zero(self) -> None:
        self.check("print(1 / (n - 5))", "division by 0")

    def test_a_runaway_loop(self) -> None:
        self.check("while (n) n |= 1", "MAXACTION")

    def test_runaway_recursion(self) -> None:
        self.check("print(deeper(n)) } function deeper(n) { return deeper(n + 1) + 1", "MAXNESTING")

    def test_a_full_array(self) -> None:
        self.check("rows[n] = 1; if (rows[0]) next", "array overflow", declarations="global rows[20]")

    def test_an_error_of_the_scripts_own(self) -> None:
        self.check('error("had enough")', "had enough")

    def test_an_error_in_a_timer_takes_the_probes_out(self) -> None:
        outcome = self.probe(f"global n probe {TARGET} {{ n++ }} probe timer.ms(10) {{ if (n) print(1 / (n - n)) }}"
                             'probe end { print("end") } probe error { print("error") }', "./witness")
        self.assertEqual((outcome.status, outcome.stdout, outcome.output), (STYLET_FAILED, WITNESS_RESTORED, "error"))

    def test_an_error_while_other_threads_are_in_handlers(self) -> None:
        self.build("workers.c")
        for kind in ("threads", "processes"):
            with self.subTest(kind):
                outcome = self.probe('global n probe process("./workers").function("target").return {'
                                     'if (++n == 50000) error("stop") } probe error { print(n) }',
                                     "sh", "-c", f"./workers {kind} 4 5000000; echo $?")
                self.assertEqual((outcome.status, outcome.stdout, outcome.output), (STYLET_FAILED, "0\n", "50000"))

    def test_a_caught_error_ends_nothing(self) -> None:
        self.expect(f"probe {TARGET} {{ try {{ println(6 / long_arg(1)) }} catch (why) {{ println(why) }} }}",
                    ["./calls", "3"], "division by 0\n6\n3\n")


class EarlyEnds(StyletTest):
    """The probes come out, the end probes run, and Stylet waits for the program."""

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("witness.c")

    def test_exit_in_a_function_probe(self) -> None:
        outcome = self.probe(f'global n probe {TARGET} {{ if (++n == 7) {{ exit(); print("finished ") }} }}'
                             "probe end { print(n) }", "./witness")
        self.assertEqual((outcome.status, outcome.stdout, outcome.output), (0, WITNESS_RESTORED, "finished 7"))

    def test_exit_in_a_timer(self) -> None:
        outcome = self.probe(f"global n probe {TARGET} {{ n++ }} probe timer.ms(10) {{ if (n) exit() }}"
                             'probe end { print("end") }', "./witness")
        self.assertEqual((outcome.status, outcome.stdout, outcome.output), (0, WITNESS_RESTORED, "end"))

    def test_a_time_limit(self) -> None:
        outcome = self.probe(f"global n probe {TARGET}.return {{ n++ }} probe end {{ print(n > 0) }}", "./witness",
                             options=["-T", "2"])
        self.assertEqual((outcome.status, outcome.stdout, outcome.output), (0, WITNESS_RESTORED, "1"))
