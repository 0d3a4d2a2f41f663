"""Machines that lack what Stylet needs, and programs that use the kernel's rarer promises."""
import re
import time

from live import COUNT, LiveTest
from support import ClientTest, tool_output


class Requirements(ClientTest, LiveTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("confined.c")
        cls.build_client("announce.c")

    def expect_all_to_refuse(self, prefix: tuple[str, ...], subject: str, cause: str) -> None:
        for command in (("./stylet", "run", "-e", "probe process.begin { }"), ("./stylet", "record"), ("./stylet", "exec", "-c", "./libannounce.so"),
                        ("dynamorio/bin64/drrun", "-c", "./libannounce.so")):
            with self.subTest(command):
                outcome = self.execute(*prefix, *command, "--", "/bin/echo", "ran")
                self.assertNotEqual(outcome.status, 0)
                self.assertEqual(outcome.stdout, "")
                self.assertRegex(outcome.stderr, cause)
        report = self.execute(*prefix, "./stylet", "doctor")
        self.assertEqual(report.status, 1)
        self.assertRegex(report.stdout, f"(?m)^{subject} +no: .*{cause}")

    def test_a_kernel_that_cannot_wait_for_a_pidfd(self) -> None:
        self.expect_all_to_refuse(("./confined", "old-waitid"), "the kernel", "Linux 5.4 or later")

    def test_a_spawned_service_keeps_no_pipe_without_close_range(self) -> None:
        service = f"env XDG_RUNTIME_DIR={self.folder}/run ./stylet service"
        self.execute("mkdir", "run")
        self.addCleanup(self.execute, "sh", "-c", f"{service} stop")
        outcome = self.execute("./confined", "no-close-range", "/bin/sh", "-c", f"{service} spawn 9>&1 >/dev/null | timeout 20 cat")
        self.assertEqual(outcome.status, 0, outcome.stderr)
        self.assertEqual(self.execute("sh", "-c", f"{service} status").status, 0)

    def test_a_container_that_forbids_ptrace(self) -> None:
        self.expect_all_to_refuse(("./confined", "no-ptrace"), "launching a program", "seccomp profile")

    def test_the_proc_of_another_pid_namespace(self) -> None:
        if self.execute("unshare", "-rpf", "true").status:
            self.skipTest("takes user namespaces")
        self.expect_all_to_refuse(("unshare", "-rpf"), "/proc", "another pid namespace")

    def test_a_program_that_asks_for_a_shadow_stack_goes_on_alone(self) -> None:
        outcome = self.probe_unharmed(COUNT, "./confined", "shadow-stack")
        self.assertEqual(outcome.output, "1")
        self.assertIn("shadow stack", outcome.stderr)
        alone = self.execute("./confined", "shadow-stack")
        for engine in ("patch", "cache"):
            with self.subTest(engine):
                hosted = self.stylet("exec", "--engine", engine, "-c", "./libannounce.so", "--", "./confined", "shadow-stack")
                self.assertEqual((hosted.status, hosted.stdout), (0, "confined 0\n" + alone.stdout))
                self.assertIn("shadow stack", hosted.stderr)

    def test_a_program_that_may_not_make_code_takes_scripts_but_no_client(self) -> None:
        command = ("./confined", "no-new-code", "./confined", "none")
        self.expect(COUNT.replace("process.", 'process("*").'), command, "6")
        outcome = self.execute(*command[:2], "./stylet", "exec", "-c", "./libannounce.so", "--", "true")
        if outcome.status == 0:
            self.skipTest("takes Linux 6.3")
        self.expect_refusal(outcome, "MemoryDenyWriteExecute")

    def test_an_unwind_entry_of_an_unknown_version_hides_no_other(self) -> None:
        program = self.folder / self.build("confined.c", "-s", name="versioned")
        point = 'process("./versioned").function("*")'
        before = self.listed(point)
        [offset] = re.findall(r"\.eh_frame +PROGBITS +\w+ (\w+)", tool_output("readelf", "-SW", program))
        with open(program, "r+b") as file:
            file.seek(int(offset, 16) + 8)  # the version of the first CIE, which only _start uses
            file.write(b"\x09")
        self.assertGreater(len(before), 4)
        self.assertLessEqual(len(set(before) - set(self.listed(point))), 1)

    def test_a_stop_aborts_a_restartable_sequence(self) -> None:
        with self.running(self.build("sequenced.c")) as program:
            for _ in range(4):
                time.sleep(0.01)
                with self.attached(program.pid) as stylet:
                    self.assertEqual(program.ask(""), "ready")
                    self.assertEqual(self.interrupt(stylet), "1")
            self.expect_success(program)
