"""The programs of tests/cases, each under a plain and a demanding script, the like in C, and recorded. CASE names one; by default all run."""
import configparser
import os
import re
import shutil
import struct
import subprocess
from collections.abc import Sequence
from pathlib import Path

from support import ROOT, STYLET, ClientTest

CASES = ROOT / "tests/cases/probes"

COUNTING = """
global entries, returns
probe POINT.call { entries++ }
probe POINT.return { returns++ }
probe end { println(entries); println(returns) }
"""

# The same counts by way of a shared array, a read that faults, and a value kept from the entry.
DEMANDING = """
global by_thread[10000], returns
probe POINT.call { try { by_thread[0] = user_long(8) } catch { by_thread[tid()]++ } }
probe POINT.return { if (@entry(gettimeofday_ns()) > 0) returns++ }
probe end { foreach (n = [t] in by_thread) entries += n; println(entries); println(returns) }
"""


class Cases(ClientTest):
    def check(self, source: Path) -> None:
        settings = configparser.ConfigParser(interpolation=None)
        settings.read(source / "case.ini")
        case = settings["case"]
        for file in source.iterdir():
            shutil.copyfile(file, self.folder / file.name)
        subprocess.run(case["build"], shell=True, cwd=self.folder, check=True)

        module = f'("{case["module"]}")' if case["module"] else ""
        point = f'process{module}.function("{case["function"]}")'
        wanted = [int(case["entries"]), int(case["returns"])]

        def expect(counts: Sequence[int], complaints: str) -> None:
            if case.get("at_least"):
                counts = [min(count, least) for count, least in zip(counts, wanted, strict=True)]
            self.assertEqual(list(counts), wanted, complaints)

        for name, script in (("counting", COUNTING), ("demanding", DEMANDING)):
            with self.subTest(case=source.name, script=name):
                outcome = self.probe_unharmed(script.replace("POINT", point), "./prog")
                expect([int(line) for line in outcome.output.splitlines()], outcome.stderr)
        alone = self.execute("./prog")
        for weight, engine in (("light", "patch"), ("heavy", "patch"), ("heavy", "cache")):
            with self.subTest(case=source.name, client=weight, engine=engine):
                self.write("counts", "\0" * 16, mode=0o666)
                outcome = self.stylet("exec", "--engine", engine, "-c", "./libcases.so", weight, case["module"] or "prog",
                                      case["function"], str(self.folder / "counts"), "--", "./prog")
                self.assertEqual((outcome.status, outcome.stdout), (0, alone.stdout), outcome.stderr)
                expect(struct.unpack("2q", (self.folder / "counts").read_bytes()), outcome.stderr)
        with self.subTest(case=source.name, script="recording"):
            recorded = self.stylet("record", "-m", case["module"] or "prog", "-f", case["function"], "--", "./prog")
            self.assertEqual((recorded.status, recorded.stdout), (0, alone.stdout), recorded.stderr)
            info = self.stylet("info", "stylet.trace").stdout
            calls = int(re.findall(r"(?m)^calls: (\d+)$", info)[0])
            self.assertEqual(min(calls, wanted[0]) if case.get("at_least") else calls, wanted[0])
            self.assertLessEqual({"lost: 0", "complete: yes"}, set(info.splitlines()))

    def test_cases(self) -> None:
        sources = sorted(CASES.glob(os.environ.get("CASE", "*")))
        self.assertTrue(sources)
        shutil.copy(STYLET.parents[1] / "tests/e2e/libcases.so", self.folder)
        for source in sources:
            self.check(source)
