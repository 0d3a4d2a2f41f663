"""`stylet leaks` beside valgrind's memcheck, on a program that calls malloc for every object."""
import shutil
from collections.abc import Iterator

from measure import BENCH, ENVIRONMENT, Bench, Command, Row, Times

FACTOR = 10


def leaks(bench: Bench) -> Iterator[Row]:
    setting, program = ("env", "PYTHONMALLOC=malloc"), ("python3", str(BENCH / "workloads/calls_dicts.py"))
    alone = Command((*setting, *program))
    checksum = alone.run()[1]
    ours = Command((*setting, str(bench.stylet_path), "leaks", "--", *program), rf"(?s){checksum}.*outstanding: [1-9]")
    has_peer = bench.wants_peer and shutil.which("valgrind", path=ENVIRONMENT["PATH"])
    peers = [Command((*setting, "valgrind", "-q", "--leak-check=full", *program), checksum, most_rounds=1)]
    times = Times([alone, ours, *(peers if has_peer else [])], min(bench.rounds, 3))
    seconds, peer = times.least[ours], times.least.get(peers[0])
    comparison = f"; {peer / seconds:.1f} times faster" if peer else ""
    yield Row("`leaks` on python3, with `PYTHONMALLOC=malloc`", f"{FACTOR} times faster than memcheck",
              f"{seconds:.2f} s: {seconds / times.least[alone]:.2f} times {times.least[alone]:.2f} s{comparison}",
              FACTOR * seconds <= peer if peer else None, f"memcheck: {peer:.1f} s" if peer else "absent")
