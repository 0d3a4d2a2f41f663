"""Debian's own stripped programs."""
import functools
import re

from frames import count_entries
from support import ROOT, StyletTest, tool_output

WORKLOADS = ROOT / "bench/workloads"

HEADLINE = """global t
probe process("libsqlite3.so.0").function("sqlite3_step").return { t <<< gettimeofday_ns() - @entry(gettimeofday_ns()) }
probe end { printf("%d calls\\n", @count(t)); print(@hist_log(t)) }"""

EVERY_FUNCTION = """global entries, returns
probe process("*").function("*").call { entries++ }
probe process("*").function("*").return { returns++ }
probe end { println(entries); println(returns) }"""


class Headline(StyletTest):
    def test_the_count_is_gdbs(self) -> None:
        command = ("sqlite3", ":memory:", "select 1 union select 2")
        steps = ("set breakpoint pending on", "break sqlite3_step", "ignore 1 1000000", "run", "info breakpoints")
        report = self.execute("gdb", "-nx", "-batch", *(f"-ex={step}" for step in steps), "--args", *command)
        calls, = re.findall(r"already hit (\d+) time", report.stdout)

        outcome = self.probe_unharmed(HEADLINE, *command)
        self.assertEqual(outcome.output.splitlines()[0], f"{calls} calls")
        buckets = {int(label): int(count) for label, count in re.findall(r"(?m)^ *(-?\d+) \|@* +(\d+)$", outcome.output)}
        self.assertEqual(sum(buckets.values()), int(calls))
        self.assertGreater(min(label for label, count in buckets.items() if count), 0)


class EveryFunction(StyletTest):
    def check(self, program: str, *arguments: str, stdin: str = "") -> None:
        outcome = self.probe_unharmed(EVERY_FUNCTION, program, *arguments, stdin=stdin)
        entries, returns = map(int, outcome.output.split())
        self.assertGreater(entries, 1_000_000)
        self.assertAlmostEqual(returns / entries, 1, delta=0.02)

    def test_python(self) -> None:
        self.check("python3", self.write("calls_dicts.py", (WORKLOADS / "calls_dicts.py").read_text()))

    def test_sqlite(self) -> None:
        self.check("sqlite3", ":memory:", stdin=(WORKLOADS / "insert_join.sql").read_text())

    def test_lua(self) -> None:
        self.check("lua5.4", self.write("tables.lua", (WORKLOADS / "tables.lua").read_text()))


class Coverage(StyletTest):
    def probed_count(self, path: str) -> int:
        lines = self.listed(f'process("{path}").function("*").return')
        return sum("# skipped" not in line for line in lines)

    def test_nearly_every_entry_can_be_probed(self) -> None:
        entry_count, probed_count = functools.cache(count_entries), functools.cache(self.probed_count)
        for program in ("/usr/bin/python3", "/usr/bin/sqlite3", "/usr/bin/lua5.4"):
            with self.subTest(program):
                modules = [program, *re.findall(r"(/\S+) \(0x", tool_output("ldd", program))]
                counts = {module: (probed_count(module), entry_count(module)) for module in modules}
                probed, entries = map(sum, zip(*counts.values()))
                self.assertTrue(0.985 <= probed / entries <= 1.005, counts)
