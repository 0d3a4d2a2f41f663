"""Callbacks that fault or block, and programs that fork, exec and exit at bad moments, hang nothing."""
import os
import signal

from live import LiveTest, all_threads_are, wait_until
from support import PATIENCE_S, ClientTest, Outcome

DONE = Outcome(0, "done\n", "")


class Hazards(ClientTest, LiveTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build_client("unruly.c")
        cls.build("crowded.c", "-rdynamic")

    def host(self, mode: str, *options: str) -> list[str]:
        return ["./stylet", "exec", *options, "-c", "./libunruly.so", mode]

    def run_scene(self, mode: str, scene: str, *options: str) -> Outcome:
        return self.execute(*self.host(mode, *options), "--", "./crowded", scene)

    def test_a_callback_that_faults_leaves_no_lock_held(self) -> None:
        for mode in ("fault-locked", "fault-printing", "deep"):
            for engine in ("patch", "cache"):
                with self.subTest(mode=mode, engine=engine):
                    outcome = self.run_scene(mode, "in-turn", "--engine", engine)
                    self.assertEqual((outcome.status, outcome.stdout), (0, "done\n"))
                    self.assertIn("disabled-by-fault", outcome.stderr)

    def test_stacks_have_the_sizes_asked_for(self) -> None:
        self.assertEqual(self.run_scene("deep", "in-turn", "-stack_size", "4M"), DONE)
        self.assertEqual(self.run_scene("deep-signal", "in-turn", "-signal_stack_size", "4M"), DONE)
        self.assertEqual(self.run_scene("deep-signal", "in-turn").status, 128 + signal.SIGSEGV)

    def test_a_client_that_waits_for_input_holds_up_no_fork_or_exit(self) -> None:
        self.assertEqual(self.run_scene("reader", "in-turn"), DONE)

    def test_the_exit_does_not_wait_for_the_locks_of_threads_in_callbacks(self) -> None:
        for mode, scene in (("block-locked", "one-call"), ("files", "spin")):
            with self.subTest(mode), self.started(*self.host(mode), "--", "./crowded", scene) as process:
                assert process.stdout
                process.stdout.readline()
                self.assertEqual((process.communicate(timeout=PATIENCE_S)[0], process.returncode), ("done\n", 0))

    def test_threads_that_live_in_callbacks_or_vforks_are_detached_from(self) -> None:
        for scene in ("spin", "spawn"):
            with self.subTest(scene), self.running("./crowded", scene) as program:
                for engine in ("patch", "cache"):
                    self.assertEqual(self.execute(*self.host("slow", "--engine", engine, "-p", str(program.pid))), Outcome(0, "", ""))
                    self.assertEqual(self.stylet("detach", str(program.pid)), Outcome(0, "", ""))
                self.assertEqual(program.ask(""), "done")

    def test_a_signal_handler_that_began_before_the_attach_returns(self) -> None:
        for engine in ("patch", "cache"):
            with self.subTest(engine), self.running("./crowded", "in-handler") as program:
                self.assertEqual(self.execute(*self.host("quiet", "--engine", engine, "-p", str(program.pid))), Outcome(0, "", ""))
                self.assertEqual(program.ask(""), "done")

    def test_an_exec_gets_through_signals_and_rivals_and_leaves_no_child(self) -> None:
        for scene in ("timed-exec", "two-execs", "two-execs"):
            with self.subTest(scene):
                self.assertEqual(self.run_scene("quiet", scene), DONE)

    def test_a_drrun_within_a_followed_process_brings_its_own_host(self) -> None:
        inner = ("dynamorio/bin64/drrun", "-c", "./libunruly.so", "quiet", "--", "./crowded", "in-turn")
        self.assertEqual(self.execute(*self.host("quiet"), "--", *inner), DONE)

    def test_the_command_lasts_until_the_last_followed_process_ends(self) -> None:
        script = "(sleep 0.3; echo late >late) >/dev/null 2>&1 & exit 3"
        self.assertEqual(self.execute(*self.host("quiet"), "--", "sh", "-c", script).status, 3)
        self.assertEqual((self.folder / "late").read_text(), "late\n")
        native = self.execute(*self.host("quiet", "-no_follow_children"), "--", "sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $!")
        os.kill(int(native.stdout), signal.SIGKILL)

    def test_a_nudge_says_that_the_process_is_stopped(self) -> None:
        with self.running("dynamorio/bin64/drrun", "-c", "./libunruly.so", "quiet", "--", "./crowded", "spawn") as program:
            os.kill(program.pid, signal.SIGSTOP)
            wait_until(lambda: all_threads_are(program.pid, "T"), "it has stopped")
            self.expect_refusal(self.stylet("nudge", str(program.pid), "7"), "is stopped")
            os.kill(program.pid, signal.SIGCONT)
            self.assertEqual(program.line(), "nudge 7")


class Upgrading(ClientTest, LiveTest):
    def test_a_host_of_another_version_harms_no_program(self) -> None:
        host = self.root / "lib64/release/stylet-host"
        later = host.read_bytes().replace(b"stylet-boot-", b"stylet-b00t-")
        self.assertNotEqual(later, host.read_bytes())
        with self.started("./stylet", "exec", "--", "sh", "-c", "echo ready; read line; /bin/echo $line") as shell:
            assert shell.stdout
            self.assertEqual(shell.stdout.readline(), "ready\n")
            host.unlink()
            host.write_bytes(later)
            stdout, stderr = shell.communicate("well\n", timeout=PATIENCE_S)
        self.assertEqual((shell.returncode, stdout), (0, "well\n"))
        self.assertIn("a child runs natively: another version of Stylet", stderr)

        with self.started("cat") as program:
            assert program.stdin and program.stdout
            print("before", file=program.stdin, flush=True)
            self.assertEqual(program.stdout.readline(), "before\n")
            for target in (("-p", str(program.pid)), ("--", "true")):
                outcome = self.execute("./stylet", "exec", *target)
                self.assertEqual(outcome.status, 125)
                self.assertIn("another version of Stylet", outcome.stderr)
            self.assertEqual((program.communicate("after\n", timeout=PATIENCE_S)[0], program.returncode), ("after\n", 0))
