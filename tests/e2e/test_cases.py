"""The programs of tests/cases, each under a plain and a demanding script, and recorded. CASE names one; by default all run."""
import configparser
import os
import re
import shutil
import subprocess
from pathlib import Path

from support import ROOT, StyletTest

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


class Cases(StyletTest):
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
        for name, script in (("counting", COUNTING), ("demanding", DEMANDING)):
            with self.subTest(case=source.name, script=name):
                outcome = self.probe_unharmed(script.replace("POINT", point), "./prog")
                counts = [int(line) for line in outcome.output.splitlines()]
                if case.get("at_least"):
                    counts = [min(count, least) for count, least in zip(counts, wanted, strict=True)]
                self.assertEqual(counts, wanted, outcome.stderr)
        with self.subTest(case=source.name, script="recording"):
            alone = self.execute("./prog")
            recorded = self.stylet("record", "-m", case["module"] or "prog", "-f", case["function"], "--", "./prog")
            self.assertEqual((recorded.status, recorded.stdout), (0, alone.stdout), recorded.stderr)
            info = self.stylet("info", "stylet.trace").stdout
            calls = int(re.findall(r"(?m)^calls: (\d+)$", info)[0])
            self.assertEqual(min(calls, wanted[0]) if case.get("at_least") else calls, wanted[0])
            self.assertLessEqual({"lost: 0", "complete: yes"}, set(info.splitlines()))

    def test_cases(self) -> None:
        sources = sorted(CASES.glob(os.environ.get("CASE", "*")))
        self.assertTrue(sources)
        for source in sources:
            self.check(source)
