"""The host of C clients leaves the program as it is: its signals, relatives and limits, and through attach and detach."""
import contextlib
import os
import signal
import subprocess
import unittest
from collections.abc import Iterator
from pathlib import Path

from live import COUNT, LiveTest, Running, all_threads_are, changed_modules, status_of, threads_of, wait_until
from support import ENVIRONMENT, PATIENCE_S, ClientTest, Outcome

SIGNAL_SCENES = ("actions", "mistakes", "stacks", "overflow", "order", "jumps", "backtraces", "cancellation", "faults",
                 "inheritance", "backwards", "small_stacks", "piles", "storm")


class HostTest(ClientTest, LiveTest):
    engine = "patch"

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build_client("hosted.c")

    def setUp(self) -> None:
        self.log = self.folder / "log"
        self.log.unlink(missing_ok=True)

    def host(self, *functions: str) -> list[str]:
        return ["./stylet", "exec", "--engine", self.engine, "-c", "./libhosted.so", str(self.log), *functions]

    def reports(self) -> list[tuple[int, ...]]:
        """Calls, returns, threads begun, threads ended and threads that called, for each process."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        self.log.unlink(missing_ok=True)
        return [tuple(map(int, line.split())) for line in lines]

    def expect_unharmed(self, *command: str, functions: tuple[str, ...] = ("target",), stdin: str = "") -> str:
        alone, hosted = self.execute(*command, stdin=stdin), self.execute(*self.host(*functions), "--", *command, stdin=stdin)
        status = 128 - alone.status if alone.status < 0 else alone.status
        self.assertEqual((hosted.status, hosted.stdout), (status, alone.stdout), hosted.stderr)
        return hosted.stderr

    def attach(self, program: Running, *functions: str) -> None:
        host = self.host(*functions)
        self.assertEqual(self.execute(*host[:4], "-p", str(program.pid), *host[4:]), Outcome(0, "", ""))

    def detach(self, program: Running) -> tuple[int, ...]:
        self.assertEqual(self.stylet("detach", str(program.pid)), Outcome(0, "", ""))
        [report] = self.reports()
        return report


class Launched(HostTest):
    def test_signals_are_as_they_are_alone(self) -> None:
        self.build("signals.c", "-fexceptions", "-fnon-call-exceptions", "-no-pie")
        has_avx = "avx" in Path("/proc/cpuinfo").read_text().split()
        for scene in (*SIGNAL_SCENES[:None if has_avx else -1], "crash", "crash_blocked", "crash_aborting"):
            with self.subTest(scene):
                functions = ("target", "loads", "divides", "illegal", "breaks")
                self.assertEqual(self.expect_unharmed("./signals", scene, functions=functions), "")
                self.assertGreater(self.reports()[-1][0], 0)

    def test_each_relative_has_its_own_client(self) -> None:
        self.build("family.c")
        wanted = {"fork": [1, 2], "vfork": [3], "exec": [1, 2], "thread-exec": [1, 2], "spawn": [1, 2], "shell": [1, 2],
                  "failed-exec": [3], "daemon": [2, 1]}
        for mode, calls in wanted.items():
            with self.subTest(mode):
                self.assertEqual(self.expect_unharmed("./family", mode), "")
                self.assertEqual([report[0] for report in self.reports() if report[0]], calls)

    def test_each_thread_has_its_own_data_and_events(self) -> None:
        self.expect_unharmed(self.build("workers.c"), "threads", "40", "500")
        self.assertEqual(self.reports(), [(20000, 20000, 41, 41, 40)])

    def test_the_program_sees_nothing_of_the_helpers(self) -> None:
        script = ("import os, signal, sys\n"
                  "print(sorted(os.listdir('/proc/self/fd')), sorted(os.environ), signal.sigpending(), os.readlink('/proc/self/exe'))\n"
                  "print(open(f'/proc/self/task/{os.getpid()}/children').read(), len(os.listdir('/proc/self/task')), flush=True)\n"
                  "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])\n"
                  "if len(sys.argv) == 1: os.execv(sys.executable, [*sys.orig_argv, 'again'])")
        self.assertEqual(self.expect_unharmed("python3", "-S", "-c", script), "")

    def test_programs_that_confine_themselves(self) -> None:
        self.build("confined.c")
        for scene in ("strict", "allow-list", "deny-list", "mild", "no-sockets", "closed", "descriptors", "memory"):
            for command in ((), ("/bin/echo", "next")):
                with self.subTest(scene=scene, command=command):
                    # With no functions, the client itself makes no system call before the exit.
                    quiet = ["./stylet", "exec", "--engine", self.engine, "-c", self.quiet, "--", "./confined", scene, *command]
                    alone, hosted = self.execute(*quiet[7:], stdin="ab"), self.execute(*quiet, stdin="ab")
                    self.assertEqual((hosted.status, hosted.stdout), (alone.status, alone.stdout), hosted.stderr)

    def test_limits_on_files_and_address_space(self) -> None:
        for limit in ("-f 0", "-v 40000", "-n 4", "-s 64"):
            with self.subTest(limit):
                script = f"ulimit {limit}; exec echo fine"
                outcome = self.stylet("exec", "--engine", self.engine, "-c", self.quiet, "--", "sh", "-c", script)
                self.assertEqual((outcome.status, outcome.stdout), (0, "fine\n"), outcome.stderr)

    def test_a_program_that_sets_gs_goes_on_natively(self) -> None:
        stderr = self.expect_unharmed(self.build("servant.c"), stdin="call 2\nuse-gs\ncall 3\nthread 1\n")
        self.assertIn("%gs", stderr)
        self.assertEqual(self.reports(), [(2, 2, 1, 1, 1)])

    @unittest.skipUnless(os.geteuid() == 0, "takes root")
    def test_the_thread_for_nudges_gives_up_rights_with_the_program(self) -> None:
        script = ("import os; os.setgroups([7]); os.setgid(8); os.setuid(9)\n"
                  "print({line for tid in os.listdir('/proc/self/task') for line in open(f'/proc/self/task/{tid}/status')\n"
                  "       if line.startswith(('Uid', 'Gid', 'Groups', 'Threads'))} == {\n"
                  "    'Uid:' + 4 * '\\t9' + '\\n', 'Gid:' + 4 * '\\t8' + '\\n', 'Groups:\\t7 \\n', 'Threads:\\t2\\n'})")
        host = [*self.host("+nudges")[:6], os.devnull, "+nudges"]
        self.assertEqual(subprocess.check_output([*host, "--", "python3", "-S", "-c", script], cwd=self.folder,
                                                 env=ENVIRONMENT, timeout=PATIENCE_S), b"True\n")

    def test_a_fatal_signal_runs_the_exit_events(self) -> None:
        with self.running(*self.host("target"), "--", self.build("servant.c")) as program:
            program.ask("call 4")
            program.process.terminate()
            self.assertEqual(program.process.wait(PATIENCE_S), 128 + signal.SIGTERM)
        self.assertEqual(self.reports(), [(4, 4, 1, 1, 1)])

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        (cls.folder / "quiet.c").write_text('#include "dr_api.h"\nDR_EXPORT void dr_init(client_id_t id) {}\n')
        cls.quiet = cls.build_client(str(cls.folder / "quiet.c"))

    quiet: str


class Attached(HostTest):
    def expect_native(self, program: Running) -> None:
        self.assertEqual([path for path in changed_modules(program.pid) if "dynamorio" not in path], [])
        self.assertEqual(status_of(program.pid, "TracerPid"), "0")

    def test_attach_and_detach_leave_code_and_signals_as_they_were(self) -> None:
        with self.running(self.build("servant.c")) as program:
            program.ask("take-signals")
            program.ask("crowd 70")
            before = program.ask("signals"), status_of(program.pid, "SigCgt"), threads_of(program.pid)
            for _ in range(3):
                self.attach(program, "target", "+nudges")
                self.assertEqual(program.ask("signals"), before[0])
                program.ask("call 5")
                program.ask("turn")
                self.assertEqual(self.detach(program), (75, 75, 71, 71, 71))
                self.expect_native(program)
                wait_until(lambda: threads_of(program.pid) == before[2], "our threads have gone")
                self.assertEqual((program.ask("signals"), status_of(program.pid, "SigCgt")), before[:2])
            self.expect_round(program)
            self.expect_success(program)

    def test_a_wrapper_is_given_time_to_become_the_program(self) -> None:
        servant = self.build("servant.c")
        with self.running(self.build("dawdler.c"), servant) as program:
            self.attach(program, "target")
            self.assertEqual(program.line(), "ready")
            program.ask("call 5")
            self.assertEqual(self.detach(program)[:2], (5, 5))
            self.expect_success(program)

    def test_one_stylet_at_a_time(self) -> None:
        with self.running(self.build("servant.c")) as program:
            host = self.host("target")
            with self.attached(program.pid) as stylet:
                self.expect_refusal(self.execute(*host[:4], "-p", str(program.pid), *host[4:]), "already probed")
                program.ask("call 2")
                self.assertEqual(self.interrupt(stylet), "2")
            self.attach(program, "target")
            self.expect_refusal(self.execute(*host[:4], "-p", str(program.pid), *host[4:]), "already runs clients")
            self.expect_refusal(self.stylet("run", "-e", "probe process.function(\"target\") {}", "-p", str(program.pid)),
                                "stylet detach")
            for command in (("latency", "--json", "target"), ("leaks",), ("run", "--json", "-e", COUNT)):
                outcome = self.stylet(*command, "-p", str(program.pid))
                self.assertEqual((outcome.status, outcome.stdout), (125, ""))
            self.expect_success(program)

    def test_no_system_call_is_cut_short(self) -> None:
        with self.running(self.build("blocked.c"), "0") as program:
            for _ in range(3):
                wait_until(lambda: all_threads_are(program.pid, "S"), "all threads wait")
                self.assertEqual(program.ask("send"), "sent")
                self.attach(program, "target")
                self.detach(program)
            self.expect_success(program)

    def test_busy_threads_survive_patching_anew(self) -> None:
        self.build("spinner.c")
        for storm in ((), ("storm",)):
            with self.subTest(storm), self.running("./spinner", "3", *storm) as program:
                for _ in range(2):
                    self.attach(program, "target", "tiny", "+nudges")
                    for instruction in (2, 1, 3):
                        self.assertEqual(self.stylet("nudge", str(program.pid), str(instruction)), Outcome(0, "", ""))
                        self.assertEqual(program.ask(""), "alive")
                    self.assertGreater(self.detach(program)[1], 0)
                    self.assertEqual(program.ask(""), "alive")
                self.expect_native(program)
                self.expect_success(program)

    def test_calls_in_flight_end_correctly(self) -> None:
        with self.running(self.build("in_flight.cc")) as program:
            for order, wanted in (("return", "5"), ("throw", "thrown")):
                self.attach(program, "target")
                self.assertEqual(program.ask("5"), "deep")
                self.assertEqual(self.detach(program)[:2], (6, 0))
                self.assertEqual(program.ask(order), wanted)


class Awkward(HostTest):
    """Whatever a client does as it comes or goes, a program that was running goes on as it was."""

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build_client("awkward.c")
        cls.build_client("awkward.c", "-DEARLY", name="libearly.so")
        cls.build("servant.c")

    @contextlib.contextmanager
    def unharmed(self) -> Iterator[Running]:
        def state() -> object:
            return program.ask("signals"), status_of(program.pid, "SigCgt"), sorted(os.listdir(f"/proc/{program.pid}/fd"))

        with self.running("./servant") as program:
            program.ask("take-signals")
            before = state()
            yield program
            wait_until(lambda: threads_of(program.pid) == [program.pid], "our threads have gone")
            self.assertEqual(state(), before)
            self.expect_round(program)
            self.attach(program, "target")
            program.ask("call 5")
            self.assertEqual(self.detach(program)[:2], (5, 5))
            self.outcome = program.finish()
            self.assertEqual(self.outcome.status, 0)

    def try_attach(self, program: Running, *deeds: str, client: str = "./libawkward.so", engine: str = "") -> Outcome:
        return self.stylet("exec", "--engine", engine or self.engine, "-p", str(program.pid), "-c", client, *deeds)

    def test_a_failure_at_the_start_ends_only_the_attach(self) -> None:
        gave_up = "gave up with status 7"
        for deed, cause in (("aborts", gave_up), ("aborts-at-module", gave_up), ("exits", gave_up), ("exits-process", gave_up),
                            ("asserts", "gave up with status 125"), ("faults", "crashed"), ("exits-at-once", gave_up),
                            ("aborts-in-c", "crashed"), ("asserts-in-c", "crashed")):
            with self.subTest(deed), self.unharmed() as program:
                self.expect_refusal(self.try_attach(program, "prints", "threads", deed), f"libawkward.so {cause}")
                self.assertEqual((program.line(), program.line()), ("bare", "buffered"))
        with self.unharmed() as program:
            self.expect_refusal(self.try_attach(program, client="./libearly.so"), f"libearly.so {gave_up}")
        with self.unharmed() as program:
            self.expect_refusal(self.try_attach(program, "threads", "wants-blocks", engine="patch"), "needs the code cache")

    def test_a_detach_recovers_from_faults_and_ends_the_threads(self) -> None:
        with self.unharmed() as program:
            self.assertEqual(self.try_attach(program, "threads", "reads-at-exit"), Outcome(0, "", ""))
            wait_until(lambda: len(threads_of(program.pid)) == 4, "the client has its three threads")
            self.assertEqual(self.stylet("detach", str(program.pid)), Outcome(0, "", ""))
            self.assertEqual(program.line(), "read")

    def test_a_thread_is_ended_with_streams_locked(self) -> None:
        for _ in range(3):
            with self.unharmed() as program:
                self.assertEqual(self.try_attach(program, "flushes"), Outcome(0, "", ""))
                self.assertEqual(self.stylet("detach", str(program.pid)), Outcome(0, "", ""))

    def test_the_programs_own_faults_stay_its_own(self) -> None:
        with self.running(self.build("faulter.c")) as program:
            self.assertEqual(program.ask("go"), "ok")
            self.assertEqual(self.stylet("run", "-T", "0.01", "-e", COUNT, "-p", str(program.pid)).status, 0)
            for _ in range(5):
                self.assertEqual(self.try_attach(program), Outcome(0, "", ""))
                self.assertEqual(program.ask("renew"), "ok")
                self.assertEqual(self.stylet("detach", str(program.pid)), Outcome(0, "", ""))
            self.assertEqual(self.try_attach(program, "lingers"), Outcome(0, "", ""))
            with self.started("./stylet", "detach", str(program.pid)) as detach:
                self.assertEqual((program.line(), program.ask("renew")), ("lingering", "ok"))
                (self.folder / "go-on").write_text("")
                self.assertEqual((program.line(), detach.wait(PATIENCE_S)), ("read", 0))
            self.assertEqual(program.ask("renew"), "ok")
            self.expect_success(program)

    def test_a_second_free_is_counted_and_does_nothing(self) -> None:
        with self.unharmed() as program:
            self.assertEqual(self.try_attach(program, "frees-twice", "frees-twice"), Outcome(0, "", ""))
            self.assertEqual(self.stylet("detach", str(program.pid)), Outcome(0, "", ""))
        self.assertIn("freed memory that was free already, 2 times", self.outcome.stderr)


class StartedByTheProgram(HostTest):
    def check(self, *flags: str, options: str) -> None:
        includes = (f"-I{self.root}/include", f"-I{self.root}/ext/include", "-DLINUX", "-DX86_64")
        program = self.build("start_stop.c", *includes, *flags)
        mode = "probe" if self.engine == "patch" else "code"
        self.assertEqual(self.execute("env", f"DYNAMORIO_OPTIONS=-mode {mode} {options}", program), Outcome(0, "", ""))
        self.assertEqual([report[:4] for report in self.reports()], [(620, 620, 5, 5)] * 3 + [(310, 310, 5, 5)] * 3)
        self.assertEqual(self.execute("env", f"DYNAMORIO_OPTIONS=-mode {mode} {options}", program, "rivals"), Outcome(0, "", ""))

    def test_a_shared_runtime_loads_a_client(self) -> None:
        libraries = self.root / "lib64/release"
        self.check(f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ldynamorio",
                   options=f"-client_lib '{self.folder}/libhosted.so;0;{self.log} target'")

    def test_a_static_runtime_has_the_client_linked_in(self) -> None:
        client = str(Path(__file__).parent / "clients/hosted.c")
        self.check(client, "-DLINKED", f"{self.root}/lib64/release/libdynamorio_static.a", "-ldw", "-lelf", "-lZydis", "-lz",
                   options=f"-client_lib ';0;{self.log} target'")


class LaunchedInTheCache(Launched):
    engine = "cache"


class AttachedInTheCache(Attached):
    engine = "cache"


class AwkwardInTheCache(Awkward):
    engine = "cache"


class StartedInTheCache(StartedByTheProgram):
    engine = "cache"
