"""`stylet record`, read back through `info`, `report` and the folded export."""
import csv
import io
import os
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

from live import wait_until
from support import PATIENCE_S, ROOT, Outcome, StyletTest


class RecordTest(StyletTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("shapes.c")

    def setUp(self) -> None:
        (self.folder / "stylet.trace").unlink(missing_ok=True)

    def record(self, *arguments: str, status: int = 0) -> Outcome:
        outcome = self.stylet("record", *arguments)
        self.assertEqual(outcome.status, status, outcome.stderr)
        return outcome

    def rows(self) -> list[dict[str, str]]:
        return list(csv.DictReader(io.StringIO(self.stylet("report", "--format", "csv").stdout)))

    def calls(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for row in self.rows():
            counts[row["function"]] += int(row["calls"])
        return counts

    def info(self) -> dict[str, str]:
        return dict(re.findall(r"(?m)^([^:]+): (.*)$", self.stylet("info", "stylet.trace").stdout))

    def order(self, program: "subprocess.Popen[str]", calls: int) -> None:
        assert program.stdin and program.stdout
        print(calls, file=program.stdin, flush=True)
        self.assertEqual(program.stdout.readline(), "done\n")

    def await_ready(self, program: "subprocess.Popen[str]") -> None:
        assert program.stdout
        self.assertEqual(program.stdout.readline(), "ready\n")


class Shapes(RecordTest):
    NAMES = [f"-f{name}" for name in ("outer", "tail_caller", "catcher", "abandoned", "jumper", "leaf", "nap")]

    def test_tail_calls_and_longjmp_nest_as_written(self) -> None:
        self.record("-m", "shapes", *self.NAMES, "--", "./shapes", "nest")
        self.stylet("export", "--format", "folded", "-o", "folded", "stylet.trace")
        stacks = {line[line.index("outer"):].rsplit(" ", 1)[0] for line in (self.folder / "folded").read_text().splitlines()}
        self.assertEqual(stacks, {"outer", "outer;tail_caller", "outer;tail_caller;leaf", "outer;catcher", "outer;nap",
                                  "outer;catcher;abandoned", "outer;catcher;abandoned;jumper", "outer;catcher;leaf"})

    def test_a_sleep_counts_for_its_callers_but_is_its_own(self) -> None:
        self.record("-m", "shapes", *self.NAMES, "--", "./shapes", "nest")
        rows = {row["function"]: row for row in self.rows()}
        self.assertGreaterEqual(int(rows["nap"]["self_ns"]), 2_000_000)
        self.assertEqual(int(rows["outer"]["total_ns"]), sum(int(row["self_ns"]) for row in rows.values()))

    def test_the_runtimes_are_left_out_unless_asked_for(self) -> None:
        self.record("--", "./shapes", "nest")
        self.assertEqual({Path(row["module"]).name for row in self.rows()}, {"shapes"})
        self.record("-f", "usleep", "--", "./shapes", "nest")
        self.assertEqual(self.calls(), {"usleep": 1})

    def test_filters(self) -> None:
        for options, wanted in (
                (["-F", "*a*"], {"outer": 1, "jumper": 1}),
                (["--depth", "2"], {"outer": 1, "tail_caller": 1, "catcher": 1, "nap": 1}),
                (["-M", "shapes"], {}),
                (["--entries-only"], dict(outer=1, tail_caller=1, catcher=1, abandoned=1, jumper=1, leaf=2, nap=1))):
            with self.subTest(options):
                self.record("-m", "shapes", *self.NAMES, *options, "--", "./shapes", "nest")
                self.assertEqual(self.calls(), wanted)

    def test_a_least_duration_keeps_only_long_calls(self) -> None:
        self.record("-m", "shapes", "--min-duration", "2ms", "--", "./shapes", "nest", "1000")
        self.assertEqual((self.calls()["nap"], self.calls()["outer"]), (1, 1))
        self.assertLess(self.calls()["leaf"], 100)

    def test_threads_forks_and_execs(self) -> None:
        self.record("-f", "leaf", "--", "./shapes", "family")
        self.assertEqual(self.calls(), {"leaf": 1011})

    def test_exceptions_close_their_calls(self) -> None:
        case = ROOT / "tests/cases/probes/cxx-exception/main.cc"
        self.record("-f", "target", "--", self.build(str(case), name="throwing"))
        self.stylet("export", "--format", "folded", "-o", "folded", "stylet.trace")
        deepest = max(line.count("target") for line in (self.folder / "folded").read_text().splitlines())
        self.assertEqual((self.calls(), deepest), ({"target": 30}, 3))

    def test_patterns_that_match_nothing_are_named(self) -> None:
        outcome = self.record("-f", "leaf", "-f", "lief", "-m", "shapes", "-m", "libabsent.so", "--", "./shapes")
        self.assertEqual(re.findall(r'"(.*?)"', outcome.stderr), ["libabsent.so", "lief"])

    def test_the_file_holds_no_environment(self) -> None:
        self.execute("env", "SECRET=swordfish", "./stylet", "record", "--", "./shapes", "nest")
        self.assertIn("shapes nest", self.stylet("info", "stylet.trace").stdout)
        self.assertNotIn("swordfish", self.stylet("info", "stylet.trace").stdout)


class Troubles(RecordTest):
    def test_a_killed_program_loses_no_call(self) -> None:
        self.record("-f", "leaf", "--", "./shapes", "kill", "12345", status=128 + signal.SIGKILL)
        self.assertEqual((self.calls(), self.info()["complete"]), ({"leaf": 12345}, "yes"))
        self.assertRegex(self.info()["process"], "killed.*9")

    def test_with_few_buffers_the_program_waits(self) -> None:
        self.record("-f", "leaf", "--buffer-count", "2", "--buffer-size", "4K", "--", "./shapes", "many", "50000")
        self.assertEqual((self.info()["calls"], self.info()["lost"]), ("50000", "0"))

    def test_dropped_calls_are_counted(self) -> None:
        with self.started("./stylet", "record", "-f", "leaf", "--drop", "--buffer-count", "2", "--buffer-size", "4K", "--",
                          "./shapes", "obey") as run:
            self.await_ready(run)
            os.kill(run.pid, signal.SIGSTOP)
            self.order(run, 100_000)
            os.kill(run.pid, signal.SIGCONT)
            self.assertIn("lost", run.communicate(timeout=PATIENCE_S)[1])
        calls, lost = int(self.info()["calls"]), int(self.info()["lost"])
        self.assertEqual((calls + lost, lost > 0), (100_000, True))

    def test_the_program_outlives_the_recorder(self) -> None:
        with self.started("./stylet", "record", "-f", "leaf", "--buffer-count", "2", "--", "./shapes", "obey") as run:
            self.await_ready(run)
            self.order(run, 77)
            wait_until(lambda: self.info().get("calls") == "77", "the recording")
            os.kill(run.pid, signal.SIGKILL)
            self.order(run, 1_000_000)
            run.communicate(timeout=PATIENCE_S)
        self.assertEqual((self.info()["calls"], self.info()["complete"]), ("77", "no"))

    def test_a_full_disk_leaves_the_program_running_and_the_file_readable(self) -> None:
        with self.started("./stylet", "record", "-f", "leaf", "--", "./shapes", "obey") as run:
            self.await_ready(run)
            self.order(run, 77)
            wait_until(lambda: self.info().get("calls") == "77", "the recording")
            self.execute("prlimit", "--pid", str(run.pid), f"--fsize={(self.folder / 'stylet.trace').stat().st_size + 9}")
            self.order(run, 3_000_000)
            self.order(run, 1)
            self.assertIn("File too large", run.communicate(timeout=PATIENCE_S)[1])
        self.assertEqual((run.returncode, self.info()["calls"], self.info()["complete"]), (125, "77", "no"))

    def test_attaching(self) -> None:
        with self.started("./shapes", "obey") as program:
            self.await_ready(program)
            with self.started("./stylet", "record", "-f", "leaf", "-p", str(program.pid)) as run:
                wait_until(lambda: re.search(rf"(?m)^ *{program.pid} ", self.stylet("ps").stdout), "the recording")
                self.order(program, 4321)
                run.send_signal(signal.SIGINT)
                self.assertEqual(run.wait(PATIENCE_S), 0)
            self.order(program, 5)
        self.assertEqual((self.calls(), self.info()["complete"]), ({"leaf": 4321}, "yes"))

    def test_the_flight_recorder_keeps_the_end_and_writes_on_request(self) -> None:
        trace = self.folder / "stylet.trace"
        with self.started("./stylet", "record", "-f", "leaf", "--flight", "64K", "--", "./shapes", "obey") as run:
            self.await_ready(run)
            self.order(run, 9)
            run.send_signal(signal.SIGUSR1)
            wait_until(lambda: self.info().get("calls") == "9", "the recording")
            self.order(run, 5_000_000)
            run.communicate(timeout=PATIENCE_S)
        self.assertLess(trace.stat().st_size, 512 * 1024)
        self.assertIn(int(self.info()["calls"]), range(1, 5_000_000))


class Stock(RecordTest):
    def test_counts_equal_callgrinds_on_lua(self) -> None:
        # Lua seeds its hashes from addresses and the time, so the script keeps clear of tables with string keys.
        command = ["lua5.4", "-e", "local s = 0 for i = 1, 500 do s = s + #tostring(i) + select(2, pcall(error, i)) end"]
        self.execute("valgrind", "--tool=callgrind", "--compress-strings=no", "--callgrind-out-file=callgrind", *command)
        wanted: Counter[str] = Counter()
        for name, count in re.findall(r"(?m)^cfn=(lua\w+)(?:'\d+)?\ncalls=(\d+)", (self.folder / "callgrind").read_text()):
            wanted[name] += int(count)
        self.record("--", *command)
        self.assertGreater(len(wanted), 30)
        self.assertEqual({name: count for name, count in self.calls().items() if re.fullmatch(r"lua\w+", name)}, wanted)
