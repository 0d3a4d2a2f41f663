"""The program's signals are as they are without Stylet."""
import errno
import re
import signal
from pathlib import Path

from live import LiveTest
from support import TARGET

MOVED = ", ".join(f'process.function("{name}")' for name in ("loads", "divides", "illegal", "breaks"))
# A handler that takes a lock and a fault of its own, and a return probe with a record.
SCRIPT = (f"global calls, times probe {MOVED} {{ calls[0]++ }}"
          f"probe {TARGET} {{ try {{ if (++calls[1] % 1000 == 1) calls[2] = user_long(8) }} catch {{ }} }}"
          f"probe {TARGET}.return {{ times <<< gettimeofday_ns() - @entry(gettimeofday_ns()) }}"
          "probe end { print(calls[1] > 0 && @count(times) > 0) }")


class Signals(LiveTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("signals.c", "-fexceptions", "-fnon-call-exceptions", "-no-pie")
        cls.build("signals.c", "-fexceptions", "-fnon-call-exceptions", "-static", name="static")

    def check(self, scene: str) -> None:
        for program in ("./signals", "./static"):
            with self.subTest(program):
                self.expect(SCRIPT, [program, scene], "1")

    def test_actions_and_their_flags(self) -> None:
        self.check("actions")

    def test_calls_that_fail(self) -> None:
        self.check("mistakes")

    def test_alternate_stacks(self) -> None:
        self.check("stacks")

    def test_a_handler_for_stack_overflow(self) -> None:
        self.check("overflow")

    def test_the_order_of_real_time_signals(self) -> None:
        self.check("order")

    def test_hundreds_of_signals_that_are_let_in_at_once(self) -> None:
        self.check("piles")

    def test_small_alternate_stacks(self) -> None:
        self.check("small_stacks")
        kernel = self.build("other_kernel.c")
        alone = self.execute(kernel, "./signals", "small_stacks")
        self.assertLessEqual({f"-1 {errno.ENOSPC}", f"-1 {errno.ENOMEM}"}, set(alone.stdout.splitlines()))
        self.assertEqual(self.execute(kernel, "./stylet", "run", "-e", SCRIPT, "-o", "/dev/null", "--", "./signals", "small_stacks"), alone)

    def test_system_calls_with_the_direction_flag_set(self) -> None:
        self.check("backwards")
        self.assertIn("uses the %gs register", self.probe_unharmed(SCRIPT, "./signals", "backwards_to_gs").stderr)

    def test_ignoring_a_signal_discards_it(self) -> None:
        self.probe_unharmed(SCRIPT, "./signals", "discards")

    def test_jumps_out_of_handlers(self) -> None:
        self.check("jumps")

    def test_signals_that_are_sent_while_blocked(self) -> None:
        outcome = self.probe_unharmed(SCRIPT, "./signals", "waits")
        self.assertIn("a thread went unprobed", outcome.stderr)

    def test_vector_registers_in_a_storm(self) -> None:
        if "avx" not in Path("/proc/cpuinfo").read_text().split():
            self.skipTest("takes AVX")
        self.check("storm")

    def test_backtraces_from_handlers(self) -> None:
        self.check("backtraces")

    def test_cancellation_through_signal_frames(self) -> None:
        self.check("cancellation")

    def test_faults_in_moved_instructions(self) -> None:
        self.check("faults")

    def test_what_threads_children_and_new_programs_inherit(self) -> None:
        self.check("inheritance")

    def test_a_crash_ends_the_program_in_the_same_way(self) -> None:
        crashes = {"crash": signal.SIGSEGV, "crash_blocked": signal.SIGSEGV, "crash_again": signal.SIGSEGV,
                   "crash_overflowing": signal.SIGSEGV, "crash_breaking": signal.SIGTRAP,
                   "crash_illegally": signal.SIGILL, "crash_aborting": signal.SIGABRT}
        for scene, number in crashes.items():
            with self.subTest(scene):
                alone, probed = self.execute("./signals", scene), self.probe(SCRIPT, "./signals", scene)
                self.assertEqual(alone.status, -number)
                self.assertEqual((probed.status, probed.stdout, probed.stderr, probed.output),
                                 (128 + number, alone.stdout, "", "1"))

    def test_a_core_file_has_the_original_address(self) -> None:
        if not re.fullmatch(r"core[^/]*\n", Path("/proc/sys/kernel/core_pattern").read_text()):
            self.skipTest("core files go elsewhere")
        for scene, place in (("crash", "loads + 1"), ("crash_illegally", "illegal + 1")):
            with self.subTest(scene):
                self.execute("sh", "-c", 'ulimit -c unlimited; exec "$@"', "sh", "./stylet", "run", "-e", SCRIPT,
                             "--", "./signals", scene)
                [core] = self.folder.glob("core*")
                found = self.execute("gdb", "-batch", "-ex", "info symbol $pc", "signals", core.name).stdout
                core.unlink()
                self.assertRegex(found.splitlines()[-1], "^" + re.escape(place) + " ")


class Traps(LiveTest):
    def test_a_function_that_no_jump_fits_is_listed_as_slow_and_probed(self) -> None:
        self.build("spinner.c")
        [line] = self.listed('process("./spinner").function("tiny")')
        self.assertRegex(line, "slow|trap")
        # Every other thread has SIGTRAP blocked.
        with self.running("./spinner", "4") as program:
            script = 'global n probe process.function("tiny") { n[tid()]++ } probe end { foreach (t in n) m++; print(m) }'
            for _ in range(5):
                with self.attached(program.pid, script) as stylet:
                    for _ in range(2):
                        self.assertEqual(program.ask(""), "alive")
                    self.assertEqual(self.interrupt(stylet), "4")
            self.expect_clean(program.pid)
            self.expect_success(program)

    def test_no_trap_is_left_for_a_thread_that_really_blocks_it(self) -> None:
        script = 'probe process.function("tiny") { }'
        with self.running(self.build("spinner.c"), "2") as program:
            with self.attached(program.pid, script) as stylet:
                self.assertEqual(program.ask("raise"), "alive")
                self.assertIn("unprobed", stylet.finish(signal.SIGINT).stderr)
            with self.attached(program.pid, script) as stylet:
                stylet.finish(signal.SIGKILL)
            self.assertEqual(program.ask("fork"), "alive")
            self.expect_success(program)
