#!/usr/bin/env python3
"""Measures Stylet beside its peers, and prints a Markdown table. bpftrace needs root."""
import argparse
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

from measure import Bench, Command, Failure
from rows import ROWS, SECTIONS

VERDICTS = {True: "met", False: "**missed**", None: ""}


def describe_machine(bench: Bench) -> str:
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    peer = (f"bpftrace is absent: {bench.peer_absence}" if bench.peer_absence
            else Command(("bpftrace", "--version")).run()[1].strip())
    return f"{cpu}, {os.cpu_count()} CPUs, Linux {platform.release()}; {peer}."


def print_cells(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_rows(bench: Bench, name: str) -> bool:
    """False if a command failed."""
    try:
        for row in ROWS[name](bench):
            print_cells(row.subject, row.target, row.measured, VERDICTS[row.met], row.peer, row.floor)
    except Failure as failure:
        print_cells(name, "", " ".join(str(failure).split()), "**failed**", "", "")
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stylet", type=Path, help="the built command")
    parser.add_argument("rows", nargs="*", help=f"any of: {' '.join(ROWS)}; by default all")
    parser.add_argument("--rounds", type=int, default=7, help="of which the least time counts (default: 7)")
    parser.add_argument("--no-peer", action="store_true", help="leave the peers out, which is much quicker")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"there is no row '{unknown[0]}'; choose from: {' '.join(ROWS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not arguments.stylet.is_file():
        parser.error(f"{arguments.stylet} does not exist; run make first")

    failures = 0
    with tempfile.TemporaryDirectory(prefix="stylet-bench-") as folder:
        bench = Bench(arguments.stylet.resolve(), Path(folder), arguments.rounds, wants_peer=not arguments.no_peer)
        print(describe_machine(bench), end="\n\n")
        print_cells("", "Target", "Stylet", "", "The peers", "The floor")
        print("|---|---|---|---|---|---|")
        for title, section in SECTIONS.items():
            names = [name for name in section if name in (arguments.rows or ROWS)]
            if names:
                print_cells(f"**{title}**", "", "", "", "", "")
            failures += sum(not print_rows(bench, name) for name in names)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
