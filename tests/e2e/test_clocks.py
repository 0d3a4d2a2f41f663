"""Times are right by either clock, whatever the program forbids. The test's own readings give the bounds."""
import csv
import itertools
import time

from live import ANNOUNCE, LiveTest, Running
from support import TARGET, ClientTest, Outcome

CLOCKS = ("tsc", "kernel")
RESTRICTIONS = ((), ("rdtsc",), ("rdtsc", "prctl"), ("clock_gettime",), ("rdtsc", "clock_gettime"), ("strict",))
TIMES = f"probe {TARGET}.return {{ if (returnval() & 1) println(gettimeofday_ns(), \" \", local_clock_ns()) }}"
MS = 1000000
# The counter's rate is measured, and the coarse clock waits for the kernel's tick.
FINE_NS, COARSE_NS = MS, 50 * MS


def is_coarse(clock: str, restrictions: tuple[str, ...]) -> bool:
    return "strict" in restrictions or (clock == "kernel" and "clock_gettime" in restrictions)


class Clocks(ClientTest, LiveTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("timeless.c", "-rdynamic")

    def bounds_of_a_call(self, program: Running) -> list[tuple[int, int]]:
        """For the time of day and the monotonic time at which one call ends and the next begins."""
        before = time.time_ns(), time.monotonic_ns()
        self.assertEqual(program.ask(""), "ready")
        return list(zip(before, (time.time_ns(), time.monotonic_ns()), strict=True))

    def expect_within(self, printed: str, bounds: list[tuple[int, int]], slack: int = FINE_NS) -> None:
        for shown, (low, high) in zip(map(int, printed.split()), bounds, strict=True):
            self.assertTrue(low - slack <= shown <= high + FINE_NS, f"{shown} is not from {low} to {high}")

    def test_scripts(self) -> None:
        for clock, restrictions in itertools.product(CLOCKS, RESTRICTIONS):
            with self.subTest(clock=clock, restrictions=restrictions):
                with self.running("env", f"STYLET_CLOCK={clock}", "./stylet", "run", "-e", TIMES, "-o", "times", "--",
                                  "./timeless", *restrictions) as program:
                    bounds = self.bounds_of_a_call(program) + self.bounds_of_a_call(program)
                    outcome = program.finish()
                coarse = is_coarse(clock, restrictions)
                self.assertEqual(outcome.status, 0, outcome.stderr)
                self.assertRegex(outcome.stderr, "forbids clock_gettime" if coarse else "^$")
                self.expect_within((self.folder / "times").read_text(), bounds, COARSE_NS if coarse else FINE_NS)

    def test_recordings(self) -> None:
        for clock, restrictions in itertools.product(CLOCKS, RESTRICTIONS):
            with self.subTest(clock=clock, restrictions=restrictions):
                slack = COARSE_NS if is_coarse(clock, restrictions) else FINE_NS
                start = time.monotonic_ns()
                with self.running("env", f"STYLET_CLOCK={clock}", "./stylet", "record", "-f", "target", "-o", "trace", "--",
                                  "./timeless", *restrictions) as program:
                    time.sleep((slack + 20 * MS) / 1e9)
                    self.assertEqual(program.finish().status, 0)
                elapsed = time.monotonic_ns() - start
                [row] = csv.DictReader(self.stylet("report", "--format", "csv", "trace").stdout.splitlines())
                self.assertEqual(row["calls"], "1")
                self.assertTrue(20 * MS <= int(row["total_ns"]) <= elapsed + slack, row)

    def test_attaching_where_the_counter_is_already_forbidden(self) -> None:
        with self.running("./timeless", "rdtsc") as program:
            for clock in CLOCKS:
                with self.subTest(clock), self.running("env", f"STYLET_CLOCK={clock}", "./stylet", "run", "-p", str(program.pid),
                                                       "-e", TIMES + ANNOUNCE.replace("attached", "ready")) as stylet:
                    bounds = self.bounds_of_a_call(program)
                    self.expect_within(self.interrupt(stylet), bounds)
            client = self.build_client("timing.c")
            self.expect_refusal(self.stylet("exec", "-p", str(program.pid), "-c", client), "forbids rdtsc")
            self.bounds_of_a_call(program)
            self.expect_success(program)

    def test_clients(self) -> None:
        client = self.build_client("timing.c")
        for engine in ("patch", "cache"):
            with self.subTest(engine), self.running("./stylet", "exec", "--engine", engine, "-c", client, "--", "./timeless",
                                                    "rdtsc") as program:
                bounds = self.bounds_of_a_call(program)
                self.assertEqual(self.stylet("detach", str(program.pid)), Outcome(0, "", ""))
                self.bounds_of_a_call(program)
                outcome = program.finish()
                self.assertEqual(outcome.status, 0, outcome.stderr)
                self.expect_within(outcome.stderr.split()[1], bounds[:1])

    def test_detaching_while_threads_are_in_the_vdso(self) -> None:
        script = f"global t probe {TARGET} {{ for (i = 0; i < 20; i++) t <<< gettimeofday_ns() }} probe end {{ print(@count(t)) }}"
        with self.running(self.build("servant.c")) as program:
            program.tell(f"call {10 ** 15}")
            for _ in range(5):
                outcome = self.execute("env", "STYLET_CLOCK=kernel", "./stylet", "run", "-e", script, "-T", "0.03", "-p", str(program.pid))
                self.assertEqual((outcome.status, outcome.stderr), (0, ""))
            self.expect_clean(program.pid)

    def test_samples_that_come_while_a_handler_is_in_the_vdso(self) -> None:
        script = (f"global t, stacks probe {TARGET} {{ t <<< gettimeofday_ns() }} probe timer.profile {{ stacks[ubacktrace()]++ }}"
                  "probe end { print(@count(t)); delete stacks }")
        outcome = self.execute("env", "STYLET_CLOCK=kernel", "./stylet", "run", "-e", script, "--", self.build("servant.c"),
                               stdin="call 2000000\n")
        self.assertEqual(outcome, Outcome(0, "ready\n2000000\n2000000", ""))

    def test_an_unknown_clock_is_refused(self) -> None:
        self.expect_refusal(self.execute("env", "STYLET_CLOCK=hpet", "./stylet", "run", "-e", TIMES, "--", "./timeless"),
                            "STYLET_CLOCK", "tsc or kernel")
