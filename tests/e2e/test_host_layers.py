"""The check of includes cannot see a call upwards through a public header or an `extern`. The objects show it."""
import graphlib
import unittest
from collections import defaultdict

from support import ROOT, STYLET, tool_output

SOURCES = ROOT / "src/client"
OBJECTS = STYLET.parents[1] / "src/client/CMakeFiles/runtime.dir"


class Layers(unittest.TestCase):
    def test_no_folder_of_the_library_names_a_symbol_of_one_above_it(self) -> None:
        folder_of = {}
        for source in SOURCES.rglob("*.[cS]"):
            if (built := OBJECTS / f"{source.relative_to(SOURCES)}.o").exists():
                folder_of[str(built)] = str(source.parent.relative_to(SOURCES))
        homes = {}
        uses = set()
        for line in tool_output("nm", "--extern-only", "--print-file-name", *folder_of).splitlines():
            place, kind, symbol = line.rsplit(maxsplit=2)
            folder = folder_of[place.rpartition(":")[0]]
            if kind in "Uw":
                uses.add((folder, symbol))
            else:
                homes[symbol] = folder
        below: dict[str, dict[str, str]] = defaultdict(dict)
        for folder, symbol in uses:
            if homes.get(symbol, folder) != folder:
                below[folder][homes[symbol]] = symbol
        self.assertIn("host", below["lifecycle"])
        try:
            graphlib.TopologicalSorter(below).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1]
            self.fail("; ".join(f"{user} uses {below[user][home]} of {home}" for home, user in zip(cycle, cycle[1:])))
