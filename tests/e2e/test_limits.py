"""Programs that restrict themselves or use up what they have, and processes that Stylet must leave alone."""
import os
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from live import COUNT, LiveTest, Running, children_of, threads_of, wait_until
from support import Outcome

ANY_COUNT = 'global n probe process("*").function("target") { n++ } probe end { print(n) }'


class Restrictions(LiveTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        for source in ("confined.c", "servant.c", "calls.c"):
            cls.build(source)

    def test_closed_and_exhausted_descriptors(self) -> None:
        for scene in ("closed", "descriptors"):
            with self.subTest(scene):
                self.expect(COUNT, ["./confined", scene], "5")

    def test_an_exec_at_the_descriptor_limit(self) -> None:
        outcome = self.probe_unharmed(ANY_COUNT, "./confined", "descriptors", "./calls")
        self.assertRegex(outcome.stderr, "calls .* runs unprobed: .*open files")

    def test_filters_that_allow_next_to_nothing(self) -> None:
        for scene in ("strict", "allow-list"):
            with self.subTest(scene):
                self.assertEqual(self.probe_unharmed(COUNT, "./confined", scene, stdin="abc").output, "4")

    def test_a_run_that_ends_under_such_a_filter(self) -> None:
        with self.started("./stylet", "run", "-e", COUNT, "-o", "count", "--", "./confined", "allow-list") as process:
            program = Running(process)
            self.assertEqual((program.line(), program.ask("a")), ("ready", "a"))
            [pid] = children_of(process.pid)
            self.expect_refusal(self.stylet("detach", str(pid)), "seccomp")
            self.assertEqual(program.ask("b"), "b")
            outcome = program.finish()
        self.assertEqual((outcome.status, (self.folder / "count").read_text()), (0, "3"))
        self.assertIn("switched off but stay in place", outcome.stderr)

    def test_a_filter_that_forbids_the_agents_calls(self) -> None:
        self.assertIn("unprobed", self.probe_unharmed(COUNT, "./confined", "deny-list").stderr)
        self.assertRegex(self.probe_unharmed(ANY_COUNT, "./confined", "deny-list", "./calls").stderr,
                         "calls .* runs unprobed: its seccomp filter")

    def test_a_filter_that_the_agent_can_live_with(self) -> None:
        self.expect(COUNT, ["./confined", "mild"], "5")
        self.expect(ANY_COUNT, ["./confined", "mild", "./confined", "mild", "./calls"], "12")

    def test_an_exec_under_a_filter_with_few_descriptors(self) -> None:
        self.probe_unharmed(ANY_COUNT, "./confined", "no-sockets", "./confined", "descriptors", "./calls")

    def test_attaching_under_a_filter_takes_an_option(self) -> None:
        with self.running("./confined", "no-sockets", "./servant") as program:
            self.expect_refusal(self.stylet("run", "-e", COUNT, "-p", str(program.pid)), "seccomp", "--allow-seccomp")
            with self.attached(program.pid, COUNT, "--allow-seccomp") as stylet:
                program.ask("call 3")
                self.assertEqual(self.interrupt(stylet), "3")
            self.expect_clean(program.pid)
        with self.running("./confined", "strict") as program:
            self.expect_refusal(self.stylet("run", "-e", COUNT, "--allow-seccomp", "-p", str(program.pid)), "strict mode")
            self.expect_success(program)

    def test_a_program_that_runs_out_of_memory(self) -> None:
        self.assertIn("lack of memory", self.probe_unharmed(COUNT, "./confined", "memory").stderr)

    def test_an_exec_with_little_memory(self) -> None:
        for kilobytes in (4000, 16000, 32000, 64000, 1000000):
            with self.subTest(kilobytes):
                outcome = self.probe_unharmed(ANY_COUNT, "sh", "-c", f"ulimit -v {kilobytes}; exec ./calls")
                self.assertEqual((outcome.output, "RLIMIT_AS" in outcome.stderr),
                                 ("10", False) if kilobytes > 64000 else ("0", True))

    def test_attaching_at_a_limit_fails_and_changes_nothing(self) -> None:
        with self.running("./servant") as program:
            self.assertEqual(program.ask("use-descriptors"), "1")
            self.expect_refusal(self.stylet("run", "-e", COUNT, "-p", str(program.pid)), "open files", "prlimit")
            self.expect_clean(program.pid)
            self.expect_success(program)
        with self.running("./servant") as program:
            program.ask("use-memory 40000")
            self.expect_refusal(self.stylet("run", "-e", COUNT, "-p", str(program.pid)), "RLIMIT_AS", "prlimit")
            self.expect_clean(program.pid)
            self.expect_success(program)

    def test_an_attach_that_fails_at_its_last_step_is_undone(self) -> None:
        with self.running("./confined", "no-remapping", "./servant") as program:
            program.ask("crowd 3")
            program.ask("take-signals")
            before = program.ask("signals")
            self.expect_refusal(self.stylet("run", "-e", COUNT, "--allow-seccomp", "-p", str(program.pid)), "make room")
            self.expect_clean(program.pid)
            self.assertEqual((program.ask("signals"), program.ask("turn")), (before, "0"))

    def test_a_program_that_sets_gs_gets_it(self) -> None:
        with self.running("./servant") as program:
            program.ask("crowd 2")
            with self.attached(program.pid) as stylet:
                self.assertEqual([program.ask(order) for order in ("call 3", "use-gs", "call 4")], ["3", "42", "4"])
                outcome = stylet.finish()
            self.assertEqual((outcome.status, outcome.stdout), (0, "3"))
            self.assertIn("uses the %gs register", outcome.stderr)
            self.expect_clean(program.pid)
            self.expect_refusal(self.stylet("run", "-e", COUNT, "-p", str(program.pid)), "%gs")
            self.expect_success(program)


class Refusals(LiveTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("servant.c")

    def expect_not_attached(self, pid: int, *words: str) -> None:
        self.expect_refusal(self.stylet("run", "-e", COUNT, "-p", str(pid)), *words)

    def test_what_is_no_process(self) -> None:
        nobody = int(Path("/proc/sys/kernel/pid_max").read_text())
        self.expect_not_attached(nobody, "there is no process")
        self.expect_refusal(self.stylet("list", "-p", str(nobody), 'process.function("*")'), "there is no process")
        with self.running("./servant") as program:
            program.ask("crowd 1")
            [thread] = set(threads_of(program.pid)) - {program.pid}
            self.expect_not_attached(thread, f"name its process, {program.pid}")
            program.process.kill()
            os.waitid(os.P_PID, program.pid, os.WEXITED | os.WNOWAIT)
            self.expect_not_attached(program.pid, "has ended")

    def test_a_process_that_is_not_dumpable(self) -> None:
        with self.running("./servant") as program:
            program.ask("hide")
            self.expect_not_attached(program.pid, "not dumpable", "as root")

    def test_a_process_that_is_traced(self) -> None:
        with self.started("gdb", "-batch", "-ex", "run", "./servant") as debugger:
            while Running(debugger).line() != "ready":
                self.assertIsNone(debugger.poll())
            [pid] = children_of(debugger.pid)
            self.expect_not_attached(pid, f"already traced by process {debugger.pid}", "detach that")
            Running(debugger).finish()

    @unittest.skipUnless(os.geteuid() == 0, "takes root")
    def test_another_users_process(self) -> None:
        with subprocess.Popen([self.folder / "servant"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
            self.expect_not_attached(process.pid, "another user (uid 0)", "as root")
            self.expect_refusal(self.stylet("detach", str(process.pid)), "another user")

    def setuid_copy(self, program: str) -> str:
        """It runs as a user who owns nothing else."""
        if os.geteuid() != 0 or os.statvfs(self.folder).f_flag & os.ST_NOSUID:
            self.skipTest("takes root, and a file system that honours setuid")
        copy = Path(shutil.copy(program, self.folder / "setuid"))
        os.chown(copy, 65533, 65533)
        copy.chmod(0o4755)
        return "./setuid"

    def test_a_setuid_program(self) -> None:
        with self.running(self.setuid_copy(str(self.folder / "servant"))) as program:
            self.expect_not_attached(program.pid, "setuid", "as root")

    def test_a_setuid_child_keeps_its_rights(self) -> None:
        outcome = self.probe_unharmed(ANY_COUNT, "sh", "-c", f"{self.setuid_copy('/usr/bin/id')} -u; true")
        self.assertEqual(outcome.stdout, "65533\n")
        self.assertRegex(outcome.stderr, "setuid .* runs unprobed: it is setuid")

    def build_32_bit(self) -> str:
        program = self.build("exit32.S", "-m32", "-nostdlib", "-static")
        if self.execute("sh", "-c", program).status != 7:
            self.skipTest("this kernel runs no 32-bit programs")
        return program

    def test_a_32_bit_program(self) -> None:
        with self.running(self.build_32_bit()) as program:
            self.expect_not_attached(program.pid, "32-bit", "64-bit build")

    def test_a_32_bit_child(self) -> None:
        outcome = self.probe_unharmed(ANY_COUNT, "sh", "-c", f"{self.build_32_bit()}; echo $?")
        self.assertRegex(outcome.stderr, "exit32 .* runs unprobed: it is a 32-bit program")


class Accidents(LiveTest):
    def test_a_program_killed_while_it_holds_a_lock(self) -> None:
        script = ('global a probe process.function("target") { a[0]++; if (long_arg(1) == 2) while (1) a[1]++ }'
                  "probe end { print(a[0]) }")
        with self.running(self.build("servant.c")) as program:
            with self.attached(program.pid, script, "-D", "MAXACTION=1000000000000") as stylet:
                program.tell("call 3")
                wait_until(lambda: int(Path(f"/proc/{program.pid}/stat").read_text().split()[13]) > 3, "it spins")
                program.finish(signal.SIGKILL)
                self.assertEqual(stylet.finish(), Outcome(0, "3", ""))

    def test_a_program_that_scribbles_over_stylets_memory(self) -> None:
        script = ('global a, s, text probe process.function("target") { a[long_arg(1), pp()] <<< 1; s <<< 2;'
                  'text = ppfunc(); printf("%s\\n", text) } probe timer.ms(1), end { foreach ([i, p] in a-) n++;'
                  'if (@count(s)) text = sprint(@hist_log(s)) }')
        self.build("scribbler.c")
        for name in ("stylet-run", "stylet-agent"):
            for seed in range(6):
                with self.subTest(name, seed=seed), self.running("./scribbler", name, str(seed)) as program:
                    with self.attached(program.pid, script) as stylet:
                        self.assertEqual(program.ask(""), "1")
                        self.assertIn(stylet.finish(signal.SIGINT).status, (0, 125))
                    self.assertIn(self.stylet("detach", str(program.pid)).status, (0, 125))
                    self.assertEqual(self.stylet("ps").status, 0)
