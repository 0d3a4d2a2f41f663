"""Attaching to a running process, whatever it is doing and wherever it lives."""
import contextlib
import os
import shutil
import signal
import subprocess
import unittest
from collections.abc import Iterator
from pathlib import Path

from live import (ANNOUNCE, COUNT, TIMED, LiveTest, Running, all_threads_are, children_of, code_of, status_of,
                  threads_of, wait_until)
from support import ENVIRONMENT, TARGET

WAIT_KINDS = 12
WITH_PLUGIN = f'global n probe {TARGET}, process("libplugin.so").function("plugged") {{ n++ }} probe end {{ print(n) }}'


class Threads(LiveTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("servant.c")
        cls.build("plugin.c", "-shared", "-fPIC", name="libplugin.so")

    def test_each_of_many_threads_is_probed_under_its_own_id(self) -> None:
        script = f"global seen probe {TARGET} {{ seen[tid()] = pid() }} probe end {{ foreach (p = t+ in seen) println(t, \" \", p) }}"
        with self.running("./servant") as program:
            program.ask("crowd 300")
            with self.attached(program.pid, script) as stylet:
                program.ask("turn")
                self.assertEqual(self.interrupt(stylet).splitlines(),
                                 [f"{tid} {program.pid}" for tid in threads_of(program.pid) if tid != program.pid])
            program.ask("turn")
            self.expect_clean(program.pid)

    def test_a_terminal_is_told_when_the_probes_are_in(self) -> None:
        with self.running("./servant") as program:
            program.ask("crowd 1")
            # script(1) gives the command a terminal.
            shown = self.execute("script", "-qec", f"./stylet latency -T 0.01 target -p {program.pid}", "/dev/null")
            self.assertIn(f"stylet: attached to process {program.pid} (servant); Ctrl-C", shown.stdout)
            self.assertNotIn("so far", shown.stdout)
            shown = self.execute("script", "-qec", f"./stylet latency -T 0.01 tarket -p {program.pid}", "/dev/null")
            self.assertIn('so far, no function matches "tarket" in any module; did you mean "target"?', shown.stdout)
            self.assertNotIn("attached", self.stylet("latency", "-T", "0.01", "target", "-p", str(program.pid)).stderr)

    def test_threads_come_and_go_meanwhile(self) -> None:
        with self.running("./servant") as program:
            for _ in range(3):
                program.ask("churn")
            for _ in range(15):
                with self.attached(program.pid) as stylet:
                    program.ask("thread 5")
                    self.assertEqual(self.interrupt(stylet), "5")
            self.expect_clean(program.pid)
            self.expect_success(program)

    def test_processes_come_and_go_meanwhile(self) -> None:
        with self.running("./servant") as program:
            program.ask("churn 1")
            for _ in range(15):
                self.expect_round(program)
            self.expect_clean(program.pid)
            self.expect_success(program)

    def test_a_thread_makes_an_exec_meanwhile(self) -> None:
        with self.running(self.build("restless.c")) as program:
            for _ in range(30):
                # The attach may find the process between two programs, and fail.
                self.assertIn(self.stylet("run", "-e", COUNT, "-T", "0.005", "-p", str(program.pid)).status, (0, 125))
                self.assertIsNone(program.process.poll())
            self.expect_success(program)

    def test_a_process_is_listed_whatever_execs_it_makes(self) -> None:
        with self.running(self.build("restless.c")) as program:
            for _ in range(100):
                listed = self.stylet("list", "-p", str(program.pid), TARGET)
                self.assertEqual((listed.status, listed.stderr, listed.stdout.count('"target')), (0, "", 1))
            self.expect_success(program)

    def test_a_wrapper_is_given_time_to_become_the_program(self) -> None:
        dawdler = self.build("dawdler.c")
        for wrapper in ((dawdler, "./servant"), ("sh", "-c", f"({dawdler} /bin/true; true); exec ./servant")):
            with self.subTest(wrapper), self.running(*wrapper) as program:
                with self.attached(program.pid) as stylet:
                    self.assertEqual(program.line(), "ready")
                    program.ask("call 5")
                    self.assertEqual(self.interrupt(stylet), "5")
                self.expect_success(program)

    def test_no_wait_is_cut_short(self) -> None:
        self.build("blocked.c")
        for first in range(WAIT_KINDS):
            with self.subTest(first), self.running("./blocked", str(first)) as program:
                wait_until(lambda: all_threads_are(program.pid, "S"), "all threads wait")
                self.assertEqual(program.ask("send"), "sent")
                with self.attached(program.pid) as stylet:
                    self.assertEqual(self.interrupt(stylet), "0")
                with self.attached(program.pid) as stylet:
                    wait_until(lambda: all_threads_are(program.pid, "S"), "all threads wait again")
                    self.expect_success(program)
                    self.assertEqual(stylet.finish().stdout, str(WAIT_KINDS + 1))

    def test_threads_that_stand_in_the_replaced_bytes(self) -> None:
        script = ('global n, m probe process.function("spins"), process.function("waits") { n++ }'
                  'probe process.function("spins").return, process.function("waits").return { m++ }'
                  'probe end { printf("%d %d", n, m) }')
        # + attaches, and - detaches.
        courses = ("+ finish -", "+ - finish", "interrupt + finish -", "interrupt + - finish", "+ interrupt - finish",
                   "+ interrupt finish -", "+ interrupt - + finish -")
        for compiler in ("gcc", "musl-gcc"):
            self.build("standing.c", compiler=compiler)
            for course in courses:
                with self.subTest(compiler=compiler, course=course), self.running("./standing") as program:
                    self.follow_course(program, course.split(), script)

    def follow_course(self, program: Running, steps: list[str], script: str) -> None:
        with contextlib.ExitStack() as stack:
            for step in steps:
                if step == "+":
                    stylet = stack.enter_context(self.attached(program.pid, script))
                elif step == "-":
                    counts = self.interrupt(stylet)
                elif program.ask(step) != "done":
                    self.fail(program.finish())
        if steps[-1] == "-":
            self.assertEqual(counts, "4 8")
        self.expect_clean(program.pid)
        self.expect_success(program)

    def test_a_stopped_process_stays_stopped(self) -> None:
        with self.running("./servant") as program:
            program.ask("crowd 4")
            for detaches_while_stopped in (True, False):
                os.kill(program.pid, signal.SIGSTOP)
                wait_until(lambda: all_threads_are(program.pid, "T"), "it stops")
                program.tell("call 5")
                with self.attached(program.pid) as stylet:
                    if detaches_while_stopped:
                        self.assertEqual(self.interrupt(stylet), "0")
                    wait_until(lambda: all_threads_are(program.pid, "T"), "it is stopped again")
                    os.kill(program.pid, signal.SIGCONT)
                    self.assertEqual(program.line(), "5")
                    if not detaches_while_stopped:
                        self.assertEqual(self.interrupt(stylet), "5")
            self.expect_clean(program.pid)

    def test_the_main_thread_has_exited(self) -> None:
        with self.running("./servant") as program:
            self.assertEqual(program.ask("hand-over"), "ready")
            wait_until(lambda: status_of(program.pid, "State") == "Z", "the main thread has gone")
            self.expect_round(program)
            self.expect_family_is_followed(program, program.pid)

    def test_the_main_thread_exits_meanwhile(self) -> None:
        with self.running("./servant") as program, self.attached(program.pid) as stylet:
            self.assertEqual(program.ask("hand-over"), "ready")
            program.ask("call 4")
            self.assertEqual(self.interrupt(stylet), "4")
            self.expect_clean(threads_of(program.pid)[-1])

    def expect_family_is_followed(self, program: Running, pid: int) -> None:
        with self.attached(pid, WITH_PLUGIN) as stylet:
            for order in ("call 1", "fork 10", "thread 100", "plugin"):
                program.ask(order)
            self.assertEqual(program.ask("exec"), "ready")
            program.ask("call 1000")
            self.assertEqual(self.interrupt(stylet), "1113")  # the plugin's constructor makes a call too
        self.assertEqual(program.ask("fork 2"), "2")
        self.expect_success(program)

    def test_other_namespaces(self) -> None:
        unshare = ("unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc")
        if self.execute(*unshare, "true").status:
            self.skipTest("this system allows no user namespaces")
        (self.folder / "inside").mkdir()
        setup = "mount -t tmpfs none inside && cp servant libplugin.so inside && cd inside && exec ./servant"
        with self.running(*unshare, "sh", "-c", setup) as program:
            [pid] = children_of(program.pid)
            self.expect_round(program, pid)
            self.expect_family_is_followed(program, pid)

    @contextlib.contextmanager
    def attached_as_root(self, pid: int, script: str) -> Iterator[Running]:
        with subprocess.Popen(["./stylet", "run", "-e", f"{script} {ANNOUNCE}", "-p", str(pid)], cwd=self.folder,
                              env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                self.assertEqual(Running(process).line(), "attached")
                yield Running(process)
            finally:
                process.kill()

    @unittest.skipUnless(os.geteuid() == 0, "takes root")
    def test_root_attaches_to_another_users_process(self) -> None:
        for first_order in ("hide", "hand-over"):
            with self.subTest(first_order), self.running("./servant") as program:
                program.ask(first_order)
                with self.attached_as_root(program.pid, WITH_PLUGIN) as stylet:
                    self.assertEqual(os.listdir(f"/proc/{threads_of(program.pid)[-1]}/fd"), ["0", "1", "2"])
                    for order in ("call 1", "fork 10", "plugin", "exec", "call 100"):
                        program.ask(order)
                    self.assertEqual(self.interrupt(stylet), "113")
                self.expect_clean(program.pid)


class Programs(LiveTest):
    def test_every_way_of_linking(self) -> None:
        for compiler, *flags in (("gcc", "-no-pie"), ("gcc", "-static", "-Wl,--no-warnings"), ("musl-gcc",),
                                 ("musl-gcc", "-static")):
            with self.subTest(compiler=compiler, flags=flags):
                with self.running(self.build("servant.c", *flags, compiler=compiler)) as program:
                    program.ask("crowd 3")
                    program.ask("churn")
                    self.expect_round(program)
                    self.expect_round(program, script=TIMED)
                    self.expect_clean(program.pid)

    def test_files_that_were_deleted_or_replaced(self) -> None:
        for is_replaced in (False, True):
            self.build("plugin.c", "-shared", "-fPIC", name="libplugin.so")
            libc = next(path for path, _, _ in code_of(os.getpid()) if Path(path).name == "libc.so.6")
            shutil.copy(libc, self.folder)
            self.build("servant.c", f"-Wl,-rpath,{self.folder}")
            with self.subTest(is_replaced=is_replaced), self.running("./servant") as program:
                program.ask("plugin")
                for name in ("servant", "libplugin.so", "libc.so.6"):
                    (self.folder / name).unlink()
                    if is_replaced:
                        shutil.copy("/bin/true", self.folder / name)
                before = list(code_of(program.pid))
                with self.attached(program.pid, WITH_PLUGIN) as stylet:
                    for order in ("call 10", "plugin", "thread 100", "fork 200"):
                        program.ask(order)
                    self.assertEqual(self.interrupt(stylet), "311")
                self.assertTrue(list(code_of(program.pid)) == before)
        (self.folder / "libc.so.6").unlink()

    def test_an_ifunc_that_was_resolved_long_ago(self) -> None:
        script = ('global n probe process("libc.so.6").function("strnlen") { if (long_arg(2) == 12345) n++ }'
                  'probe process("libc.so.6").function("time") {} probe end { print(n) }')
        with self.running(self.build("servant.c")) as program:
            program.ask("measure 1")
            with self.attached(program.pid, script) as stylet:
                self.assertEqual(program.ask("measure 9"), "9")
                self.assertEqual(self.interrupt(stylet), "9")
            self.expect_clean(program.pid)

    def test_x_names_the_target(self) -> None:
        with self.running(self.build("servant.c")) as program:
            outcome = self.stylet("run", "-e", COUNT + " probe timer.ms(1) { println(target()); exit() }",
                                  "-x", str(program.pid))
            self.assertEqual((outcome.status, outcome.stdout), (0, f"{program.pid}\n0"))
