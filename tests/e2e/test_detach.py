"""Every way of ending a run leaves the process as it was."""
import signal

from live import COUNT, TIMED, LiveTest, Running, changed_modules, mappings_of, status_of
from support import TARGET, Outcome


class Detach(LiveTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("servant.c")

    def end(self, way: str, stylet: Running, program: Running) -> None:
        if way == "exit()":
            program.ask("call 100")
        if way == "kill":
            stylet.finish(signal.SIGKILL)
            self.assertEqual(program.ask("fork 3"), "3")
        if way in ("detach", "kill"):
            self.assertEqual(self.stylet("detach", str(program.pid)), Outcome(0, "", ""))
        if way != "kill":
            outcome = stylet.finish(signal.SIGINT if way == "Ctrl-C" else 0)
            self.assertEqual((outcome.status, outcome.stderr), (0, ""))

    def test_code_and_signals_are_restored(self) -> None:
        script = f'{COUNT} probe {TARGET} {{ if (long_arg(1) == 99) exit() }} probe process("*").function("*") {{}}'
        for way in ("Ctrl-C", "exit()", "detach", "kill"):
            with self.subTest(way), self.running("./servant") as program:
                program.ask("take-signals")
                before = program.ask("signals"), status_of(program.pid, "SigCgt")
                with self.attached(program.pid, script) as stylet:
                    self.assertIn(str(self.folder / "servant"), changed_modules(program.pid))
                    self.assertEqual(program.ask("signals"), before[0])
                    self.assertEqual(program.ask(f"raise {signal.SIGUSR1}"), "1")
                    self.end(way, stylet, program)
                self.expect_clean(program.pid)
                self.assertEqual((program.ask("signals"), status_of(program.pid, "SigCgt")), before)
                self.assertEqual(program.ask(f"raise {signal.SIGSEGV}"), "2")

    def test_detach_waits_until_the_run_has_let_go(self) -> None:
        with self.running("./servant") as program:
            program.ask("crowd 300")  # so that letting go takes a while
            for _ in range(5):
                with self.attached(program.pid) as stylet:
                    self.end("detach", stylet, program)
                self.expect_clean(program.pid)

    def test_a_time_limit_restores_them_too(self) -> None:
        with self.running("./servant") as program:
            program.ask("take-signals")
            before = program.ask("signals")
            self.assertEqual(self.stylet("run", "-e", COUNT, "-T", "0.01", "-p", str(program.pid)), Outcome(0, "0", ""))
            self.expect_clean(program.pid)
            self.assertEqual(program.ask("signals"), before)

    def test_what_the_program_set_meanwhile_stays(self) -> None:
        with self.running("./servant") as program:
            with self.attached(program.pid) as stylet:
                program.ask("take-signals")
                program.ask(f"raise {signal.SIGALRM}")
                probed = program.ask("signals")
                self.interrupt(stylet)
            self.assertEqual(program.ask("signals"), probed)

    def test_calls_in_flight_end_correctly(self) -> None:
        with self.running(self.build("in_flight.cc")) as program:
            for depth, order, wanted in ((5, "return", "5"), (5, "throw", "thrown"), (5000, "throw", "thrown")):
                with self.subTest(depth=depth, order=order):
                    with self.attached(program.pid, TIMED) as stylet:
                        self.assertEqual(program.ask(str(depth)), "deep")
                        self.assertEqual(self.interrupt(stylet), "0")
                    self.assertEqual(program.ask(order), wanted)

    def test_calls_in_flight_end_correctly_in_the_next_run(self) -> None:
        with self.running(self.build("in_flight.cc")) as program:
            with self.attached(program.pid, TIMED) as stylet:
                program.ask("5")
                self.interrupt(stylet)
            with self.attached(program.pid, TIMED) as stylet:
                self.assertEqual([program.ask(order) for order in ("return", "2", "return")], ["5", "deep", "2"])
                self.assertEqual(self.interrupt(stylet), "3")

    def test_attaching_again_takes_no_more_memory(self) -> None:
        with self.running("./servant") as program:
            program.ask("crowd 8")
            sizes = set()
            for _ in range(10):
                self.expect_round(program, script=TIMED)
                sizes.add((status_of(program.pid, "VmSize"), len(mappings_of(program.pid))))
            self.assertEqual(len(sizes), 1, sizes)

    def listing(self, pid: int) -> list[list[str]]:
        header, *rows = (line.split() for line in self.stylet("ps").stdout.splitlines())
        self.assertEqual(header, ["PID", "STYLET", "COMMAND"])
        return [row[1:] for row in rows if row[0] == str(pid)]

    def test_ps_follows_the_state_of_a_process(self) -> None:
        with self.running("./servant") as program:
            self.assertEqual(self.listing(program.pid), [])
            with self.attached(program.pid) as stylet:
                self.assertEqual(self.listing(program.pid), [[str(stylet.pid), "servant"]])
                self.assertEqual(self.listing(stylet.pid), [])
                stylet.finish(signal.SIGKILL)
            self.assertEqual(self.listing(program.pid), [["gone", "servant"]])
            self.expect_round(program)
            self.assertEqual(self.listing(program.pid), [])
            self.expect_refusal(self.stylet("detach", str(program.pid)), "is not probed")

    def test_a_second_stylet_is_refused_by_name(self) -> None:
        with self.running("./servant") as program, self.attached(program.pid) as first:
            self.expect_refusal(self.stylet("run", "-e", COUNT, "-p", str(program.pid)),
                                f"already probed by Stylet (process {first.pid})", "stylet detach")
            self.expect_refusal(self.stylet("detach", str(first.pid)), "is not probed")
            program.ask("call 3")
            self.assertEqual(self.interrupt(first), "3")


class KilledEarly(LiveTest):
    def test_a_first_attach_that_is_cut_short_bars_no_later_one(self) -> None:
        self.build("spinner.c")
        for step in ("borrowed_give_file", "link_command", "place_subject", "link_send_thread", "link_await_threads"):
            with self.subTest(step), self.running("./spinner", "2") as program:
                killed = self.execute("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", f"break {step}", "-ex", "run",
                                      "-ex", "kill", "--args", "./stylet", "run", "-e", COUNT, "-p", str(program.pid))
                self.assertIn("Breakpoint 1, ", killed.stdout)
                self.assertEqual(program.ask(""), "alive")
                self.stylet("detach", str(program.pid))
                self.expect_clean(program.pid)
                with self.attached(program.pid, COUNT) as stylet:
                    self.assertEqual(program.ask(""), "alive")
                    self.assertEqual(stylet.finish(signal.SIGINT).status, 0)
