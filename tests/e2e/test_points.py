"""Each kind of probe point, and what a handler sees there."""
import os
import re

from support import TARGET, StyletTest, unprivileged


class Points(StyletTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("calls.c")

    def test_entries_see_the_argument(self) -> None:
        for suffix in ("", ".call", ".entry"):
            with self.subTest(suffix):
                self.expect(f"probe {TARGET}{suffix} {{ println(long_arg(1)) }}", ["./calls", "3"], "0\n1\n2\n")

    def test_returns_see_the_result(self) -> None:
        for suffix in (".return", ".exit"):
            with self.subTest(suffix):
                self.expect(f"probe {TARGET}{suffix} {{ println(returnval()) }}", ["./calls", "3"], "1\n4\n7\n")

    def test_entry_is_before_the_body_and_exit_after_it(self) -> None:
        self.expect('probe process.function("stores").entry { println(user_long(pointer_arg(1))) }'
                    'probe process.function("stores").exit { println(user_long(@entry(pointer_arg(1)))) }',
                    ["./calls"], "11\n77\n")

    def test_arguments_in_registers_and_on_the_stack(self) -> None:
        self.expect('probe process.function("many") { printf("%d %d %d %d %d %d %d %d", long_arg(1), int_arg(2),'
                    "uint_arg(3), ulong_arg(4), pointer_arg(5), long_arg(6), long_arg(7), long_arg(8)) }",
                    ["./calls"], "-1 -2 4000000000 4 5 6 7 8")

    def test_memory_is_read(self) -> None:
        self.expect('probe process.function("takes_record") { p = pointer_arg(1); printf("%d %d %s %s %s %s",'
                    "user_long(p), user_int(p + 8), user_string(user_long(p + 16)), user_string(pointer_arg(2)),"
                    'user_string_n(pointer_arg(2), 3), user_string(8, "none")) }',
                    ["./calls"], "-5000000000 -7 inner outer out none")

    def test_a_module_goes_by_path_glob_or_base_name(self) -> None:
        for module in (f"{self.folder}/calls", "./calls", "calls", f"{self.folder}/cal*", "ca?ls"):
            with self.subTest(module):
                self.expect_counts(f'process("{module}").function("target")', ["./calls"], 10)

    def test_a_library_of_a_program(self) -> None:
        for module in ('process.library("libc.so.6")', 'process("./calls").library("libc.so*")',
                       'process("libc.so.6")', 'process("/lib/x86_64-linux-gnu/libc.so.6")'):
            with self.subTest(module):
                self.expect_counts(f'{module}.function("printf")', ["./calls"], 1)

    def test_pp_and_ppfunc_name_what_a_glob_matched(self) -> None:
        self.expect('probe process.function("ta[kr]*").return { println(ppfunc(), " ", pp()) }', ["./calls", "1"],
                    "".join(f'{name} process("{self.folder}/calls").function("{name}").return\n'
                            for name in ("target", "takes_record")))

    def test_a_list_shares_one_handler(self) -> None:
        self.expect(f'global n probe begin, {TARGET}, process.function("many").return, end {{ print(++n) }}',
                    ["./calls", "2"], "12345")

    def test_probes_of_one_function_run_in_the_order_written(self) -> None:
        self.expect(f'probe {TARGET}.return {{ print("c") }} probe {TARGET} {{ print("a") }}'
                    f'probe {TARGET} {{ print("b") }} probe {TARGET}.return {{ print("d") }}',
                    ["./calls", "2"], "abcdabcd")

    def test_an_optional_point_may_match_nothing(self) -> None:
        self.expect(f'probe process.function("absent")?, {TARGET} {{ print(ppfunc()) }}', ["./calls", "1"], "target")

    def test_a_final_point_hides_the_rest_of_its_list(self) -> None:
        self.expect(f'probe process.function("absent")!, process.function("many")!, {TARGET} {{ print(ppfunc()) }}',
                    ["./calls"], "many")

    def test_begin_and_end_run_in_order_around_the_program(self) -> None:
        self.expect('probe end(2) { print("e") } probe end(1) { print("d") } probe begin(5) { print("b") }'
                    f'probe begin(-5) {{ print("a") }} probe {TARGET} {{ print("c") }} probe error {{ print("!") }}',
                    ["./calls", "1"], "abcde")

    def test_oneshot_needs_no_program(self) -> None:
        outcome = self.stylet("run", "-e", 'probe oneshot { print("once") } probe end { print(", then end") }')
        self.assertEqual((outcome.status, outcome.stdout), (0, "once, then end"))

    def test_timers_never_fire_early(self) -> None:
        outcome = self.probe("global start, ticks probe begin { start = gettimeofday_ms() }"
                             "probe timer.ms(100) { ticks++ }"
                             'probe timer.s(1) { printf("%d %d", ticks, gettimeofday_ms() - start); exit() }')
        ticks, elapsed_ms = map(int, outcome.output.split())
        self.assertGreaterEqual(elapsed_ms, 990)
        self.assertTrue(1 <= ticks <= elapsed_ms // 100 + 1, outcome.output)

    def test_identities_are_the_programs(self) -> None:
        outcome = self.probe('probe process("./calls").function("target") {'
                             'printf("%d %d %d %d %s", pid(), tid(), target(), uid(), execname()) }',
                             "sh", "-c", "echo $$; exec ./calls 1")
        pid, uid = outcome.stdout.split()[0], unprivileged().get("user", os.getuid())
        self.assertEqual(outcome.output, f"{pid} {pid} {pid} {uid} calls")

    def test_clocks_agree_between_begin_the_program_and_end(self) -> None:
        outcome = self.probe('probe begin, process("libc.so.6").function("exit"), end { println(gettimeofday_us()) }',
                             "date", "+%s%6N")
        begin, at_exit, end = map(int, outcome.output.split())
        times = [begin, int(outcome.stdout), at_exit, end]
        slack_us = 1000
        self.assertTrue(all(a <= b + slack_us for a, b in zip(times, times[1:])), times)

    def test_thread_indent_follows_depth(self) -> None:
        point = 'process.function("main"), process.function("target")'
        outcome = self.probe_unharmed(
            f'probe {point} {{ println(thread_indent(1), ">", ppfunc()) }}'
            f'probe {point.replace(")", ").return")} {{ println(thread_indent(-1), "<", ppfunc()) }}', "./calls", "1")
        self.assertEqual(re.sub(r"(?m)^ *\d+ calls\(\d+\):", "", outcome.output), ">main\n >target\n <target\n<main\n")

    def test_globals_that_are_only_written_are_printed(self) -> None:
        self.expect(f"global n, a, s probe {TARGET} {{ n++; a[long_arg(1) > 0]++; s <<< long_arg(1) }}",
                    ["./calls", "5"], "n=5\na[1]=4\na[0]=1\ns @count=5 @min=0 @max=4 @sum=10 @avg=2\n")
