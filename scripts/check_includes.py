#!/usr/bin/env python3
"""Checks the includes under src/ against the table of folders in docs/architecture.md.

A folder may include those that its row names, and whatever they may include.
"""
import argparse
import graphlib
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PAGE = "docs/architecture.md"
HEADING = "| Under `src/` | Job | Builds on |"
SOURCE_SUFFIXES = {".c", ".cc", ".h", ".S"}
# The build's -I options, from src/.
SEARCH_PATH = [".", "client/include", "client/include/ext", "trace/client"]

COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
DIRECTIVE = re.compile(r'\s*#\s*include\b\s*(?:"(?P<quoted>[^"]*)"|<(?P<angled>[^>]*)>)?')


@dataclass
class Row:
    place: str
    folders: list[str]
    bases: list[str]


@dataclass
class Include:
    place: str
    folder: str
    target: str  # the included file's folder


def read_rows(root: Path) -> Iterator[Row]:
    def folders_in(cell: str) -> list[str]:
        return [name.rstrip("/") for name in re.findall(r"`([^`]+)`", cell)]

    in_table = False
    for number, line in enumerate((root / PAGE).read_text(encoding="utf-8-sig").splitlines(), 1):
        in_table = line.strip() == HEADING or in_table and line.startswith("|")
        if in_table and line.startswith("| `"):
            cells = line.split("|")
            yield Row(f"{PAGE}:{number}", folders_in(cells[1]), folders_in(cells[-2]))


def without_comments(text: str) -> str:
    """Keeps the lines' numbers."""
    return COMMENT_OR_LITERAL.sub(lambda m: "\n" * m[0].count("\n") or " " if m[0][0] == "/" else m[0], text)


class Checker:
    def __init__(self, root: Path) -> None:
        self.src = root.resolve() / "src"
        self.rows = list(read_rows(root))
        self.sources = sorted(path for path in self.src.rglob("*") if path.suffix in SOURCE_SUFFIXES)
        self.complaints: list[str] = []

    def folder_of(self, file: Path) -> str:
        return os.path.relpath(file.resolve().parent, self.src)

    def includes_of(self, file: Path) -> Iterator[Include]:
        text = without_comments(file.read_text(encoding="utf-8-sig", errors="replace"))
        for number, line in enumerate(text.split("\n"), 1):
            if not (directive := DIRECTIVE.match(line)):
                continue
            place = f"{file.relative_to(self.src.parent)}:{number}"
            if not (name := directive["quoted"] or directive["angled"]):
                self.complaints.append(f"{place}: an include must name its file")
                continue
            search = [file.parent] * bool(directive["quoted"]) + [self.src / folder for folder in SEARCH_PATH]
            # What is not found is the system's, or is generated.
            if found := next((folder / name for folder in search if (folder / name).is_file()), None):
                yield Include(place, self.folder_of(file), self.folder_of(found))

    def read_bases(self) -> dict[str, list[str]]:
        bases: dict[str, list[str]] = {}
        for row in self.rows:
            for folder in row.folders:
                if folder in bases:
                    self.complaints.append(f"{row.place}: {folder}/ has a row already")
                if not (self.src / folder).is_dir():
                    self.complaints.append(f"{row.place}: there is no folder {folder}/")
                bases[folder] = row.bases
        for folder in sorted({self.folder_of(file) for file in self.sources} - bases.keys()):
            self.complaints.append(f"{PAGE}: src/{folder}/ needs a row in the table of folders")
        return bases

    def check(self) -> None:
        bases = self.read_bases()
        allowed: dict[str, set[str]] = {}
        try:
            for folder in graphlib.TopologicalSorter(bases).static_order():
                allowed[folder] = {folder}.union(*(allowed[base] for base in bases.get(folder, [])))
        except graphlib.CycleError as cycle:
            self.complaints.append(f"{PAGE}: the folders form a cycle: {' -> '.join(reversed(cycle.args[1]))}")
            return

        includes = [include for file in self.sources for include in self.includes_of(file)]
        for include in includes:
            if include.folder in bases and include.target not in allowed[include.folder]:
                self.complaints.append(f"{include.place}: {include.folder}/ may not include {include.target}/")
        used = {(include.folder, include.target) for include in includes}
        for row in self.rows:
            for base in row.bases:
                if not any((folder, base) in used for folder in row.folders):
                    self.complaints.append(f"{row.place}: nothing in this row includes {base}/")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parents[1], help="the checkout")
    checker = Checker(parser.parse_args().root)
    checker.check()
    for complaint in checker.complaints:
        print(complaint, file=sys.stderr)
    return bool(checker.complaints)


if __name__ == "__main__":
    sys.exit(main())
