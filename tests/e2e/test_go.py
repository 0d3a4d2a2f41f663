"""Go moves its stacks, passes arguments its own way, and preempts goroutines anywhere."""
import signal

from live import LiveTest

DESCEND = 'process.function("main.descend")'
EVERY = 'process.function("*")'


class Go(LiveTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build_go("goroutines.go")
        cls.build_go("goroutines.go", "-ldflags=-s -w", name="stripped")

    def test_entry_values_survive_stack_growth_and_collection(self) -> None:
        script = (f"global n, right probe {DESCEND} {{ n++ }} probe {DESCEND}.return {{"
                  "if (returnval() == @entry(long_arg(1)) + @entry(long_arg(2))) right++ }"
                  'probe end { printf("%d %d", n, right) }')
        for program in ("./goroutines", "./stripped"):
            with self.subTest(program):
                self.expect(script, [program, "count"], "8000 8000")

    def test_arguments_come_from_gos_registers(self) -> None:
        arguments = ", ".join(f"long_arg({i})" for i in range(1, 10))
        self.expect(f'probe process.function("main.spread") {{ print({arguments}) }}', ["./goroutines", "count"],
                    "123456789")

    def test_globals_by_name(self) -> None:
        self.expect('probe process.function("main.spread") { print(@var("os.Args")->len) }', ["./goroutines", "count"], "2")

    def test_every_function_at_once(self) -> None:
        script = (f"global calls, times probe {EVERY} {{ calls[ppfunc()]++ }}"
                  f"probe {EVERY}.return {{ times <<< gettimeofday_ns() - @entry(gettimeofday_ns()) }}"
                  'probe end { print(calls["main.descend"], " ", @count(times) > 8000) }')
        for program in ("./goroutines", "./stripped"):
            with self.subTest(program):
                self.assertEqual(self.probe_unharmed(script, program, "count").output, "8000 1")

    def test_preemption_in_a_trampoline_neither_loses_nor_repeats_a_hit(self) -> None:
        self.expect_counts('process.function("main.load")', ["./goroutines", "chase"], 4 * 3_000_000)

    def test_attaching_under_load(self) -> None:
        points = 'process.function("main.target"), process.function("main.target").return, process.function("main.load")'
        for name in ("./goroutines", "./stripped"):
            with self.subTest(name), self.running(name) as program:
                for _ in range(4):
                    with self.attached(program.pid, f"global n probe {points} {{ n++ }} probe end {{ print(n) }}") as stylet:
                        if program.ask("") != "alive":
                            self.fail(program.finish(signal.SIGKILL))
                        self.assertGreater(int(self.interrupt(stylet)), 0)
                self.assertEqual(program.ask(""), "alive")
                self.expect_clean(program.pid)
                self.expect_success(program)
