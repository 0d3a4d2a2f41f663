"""The check of which folder may include which, on small trees that break each rule; and the map's file names."""
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from support import ROOT

ROWS = {"`low/`": "", "`mid/`": "`low`", "`top/`, `side/`": "`mid`"}
FILES = {
    "low/low.h": "#include <stdio.h>\n",
    "mid/mid.h": '#include "low/low.h"\n',
    "top/top.h": '#include "mid/mid.h"\n#include "low/low.h"\n#include "generated.h"\n',
    "side/side.c": "",
}


class Includes(unittest.TestCase):
    def complaints(self, rows: dict[str, str], files: dict[str, str]) -> list[str]:
        """Of the sound tree above, with these changes."""
        with tempfile.TemporaryDirectory(prefix="with space ") as root:
            table = "".join(f"| {folders} | uses `other/` | {bases} |\n" for folders, bases in (ROWS | rows).items())
            texts = {f"src/{name}": text for name, text in (FILES | files).items()}
            texts["docs/architecture.md"] = f"| Under `src/` | Job | Builds on |\n|---|---|---|\n{table}\n| `not/` | a | rule |\n"
            for name, text in texts.items():
                Path(root, name).parent.mkdir(parents=True, exist_ok=True)
                Path(root, name).write_bytes(text.encode())
            done = subprocess.run([sys.executable, ROOT / "scripts/check_includes.py", root], capture_output=True, text=True)
        self.assertEqual(done.returncode, 1 if done.stderr else 0)
        return done.stderr.splitlines()

    def test_a_sound_tree_passes(self) -> None:
        self.assertEqual(self.complaints({}, {}), [])

    def test_reaching_up_fails_however_it_is_spelt(self) -> None:
        for text in ['#include "top/top.h"', "#include <top/top.h>", '#include "../top/top.h"',
                     '#include "low/../top/top.h"', ' #  include"top/top.h"\r\n', '\ufeff#include "top/top.h"',
                     '/* */ #include /* */ "top/top.h"']:
            with self.subTest(text):
                self.assertEqual(self.complaints({}, {"low/a.S": text}), ["src/low/a.S:1: low/ may not include top/"])

    def test_only_real_includes_count(self) -> None:
        text = '/*\n#include "top/top.h"\n*/ char *s = "/*";\n#include "mid/mid.h" // */\n'
        self.assertEqual(self.complaints({}, {"low/a.c": text}), ["src/low/a.c:4: low/ may not include mid/"])

    def test_a_file_beside_the_includer_comes_first(self) -> None:
        files = {"mid/low/low.h": "", "mid/a.c": "#include <low/low.h>"}
        self.assertEqual(self.complaints({"`mid/low/`": ""}, files), ["src/mid/mid.h:1: mid/ may not include mid/low/"])

    def test_folders_of_one_row_are_apart(self) -> None:
        self.assertEqual(self.complaints({}, {"side/side.c": '#include "top/top.h"'}),
                         ["src/side/side.c:1: side/ may not include top/"])

    def test_leaving_src_fails(self) -> None:
        self.assertEqual(self.complaints({}, {"../tests/t.h": "", "low/a.c": '#include "../../tests/t.h"'}),
                         ["src/low/a.c:1: low/ may not include ../tests/"])

    def test_a_computed_include_fails(self) -> None:
        self.assertEqual(self.complaints({}, {"low/a.c": "#include NAME"}), ["src/low/a.c:1: an include must name its file"])

    def test_a_new_folder_needs_a_row(self) -> None:
        self.assertEqual(self.complaints({}, {"low/new/a.c": ""}),
                         ["docs/architecture.md: src/low/new/ needs a row in the table of folders"])

    def test_a_cycle_in_the_rules_fails(self) -> None:
        [complaint] = self.complaints({"`low/`": "`top`"}, {"low/a.c": '#include "top/top.h"'})
        self.assertRegex(complaint, "form a cycle: .*low -> top")

    def test_an_unused_allowance_fails(self) -> None:
        self.assertEqual(self.complaints({}, {"mid/mid.h": ""}), ["docs/architecture.md:4: nothing in this row includes low/"])

    def test_a_stale_or_second_row_fails(self) -> None:
        self.assertEqual(self.complaints({"`gone/`, `low/`": ""}, {}),
                         ["docs/architecture.md:6: there is no folder gone/", "docs/architecture.md:6: low/ has a row already"])


class Map(unittest.TestCase):
    def test_the_files_and_folders_that_it_names_exist(self) -> None:
        text = "".join((ROOT / "docs" / page).read_text() for page in ("architecture.md", "internals.md"))
        names = set(re.findall(r"`(\w[\w/]*(?:\.[chS]|/))`", text))
        self.assertIn("patch/apply.c", names)
        paths = [f"{path}/" if path.is_dir() else str(path) for top in ("src", "tests", "bench")
                 for path in [ROOT / top, *(ROOT / top).rglob("*")]]
        self.assertEqual([name for name in sorted(names) if not any(path.endswith(f"/{name}") for path in paths)], [])
