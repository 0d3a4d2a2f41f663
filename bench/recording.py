"""`stylet record` and `stylet report` beside uftrace."""
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from floors import two_rdtsc_ns
from measure import BENCH, ENVIRONMENT, Bench, Command, Failure, Row, noting_memory

# fib(N) makes 2 * fib(N + 1) - 1 calls.
FIB_ARGUMENT, FIB_CALLS = "33", 11_405_773
LARGE_FIB_ARGUMENT, LARGE_FIB_CALLS = "38", 126_491_971
MEMORY_LIMIT_MB = 200


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float  # of the command and all its children
    resident_mb: float  # of the largest of them


def use(argv: Sequence[str]) -> Usage:
    with tempfile.NamedTemporaryFile("r") as memory:
        start = time.perf_counter()
        with subprocess.Popen(noting_memory(memory.name, argv), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                              env=ENVIRONMENT) as process:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise Failure(f"{' '.join(argv)}: status {process.returncode}")
        return Usage(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, int(memory.read()) / 1024)


def least(commands: Sequence[Sequence[str]], rounds: int) -> list[Usage]:
    """The commands take turns."""
    turns = [[use(argv) for argv in commands] for _ in range(rounds)]
    return [Usage(min(u.seconds for u in uses), min(u.cpu_seconds for u in uses), max(u.resident_mb for u in uses))
            for uses in zip(*turns)]


def record(bench: Bench, trace: Path, *command: str) -> list[str]:
    return [str(bench.stylet_path), "record", "-o", str(trace), "--", *command]


def report(bench: Bench, trace: Path) -> list[str]:
    return [str(bench.stylet_path), "report", str(trace)]


def recorded_calls(bench: Bench, trace: Path) -> int:
    info = Command((str(bench.stylet_path), "info", str(trace)), r"(?m)^lost: 0$").run()[1]
    return int(re.findall(r"(?m)^calls: (\d+)$", info)[0])


def uftrace_absence(bench: Bench) -> str | None:
    if not bench.wants_peer:
        return "uftrace was left out"
    return None if shutil.which("uftrace", path=ENVIRONMENT["PATH"]) else "uftrace is absent"


def beside_uftrace(bench: Bench) -> Iterator[Row]:
    ours, theirs, absence = bench.folder / "fib.trace", bench.folder / "uftrace.data", uftrace_absence(bench)

    def pair(front: Sequence[str]) -> list[list[str]]:
        return [[*front, bench.fib, "0"], [*front, bench.fib, FIB_ARGUMENT]]

    peer = [] if absence else pair(["uftrace", "record", "-d", str(theirs), "-P", "."])
    uses = least([*pair([]), *pair(record(bench, ours)), *peer], bench.rounds)
    plain, added, *peer_added = ((busy.cpu_seconds - idle.cpu_seconds) / FIB_CALLS * 1e9
                                 for idle, busy in zip(uses[::2], uses[1::2]))
    if recorded_calls(bench, ours) < FIB_CALLS:
        raise Failure("the recording lacks calls")
    added -= plain
    factor = (peer_added[0] - plain) / added if peer else None
    yield Row("CPU time added to a recorded call of fib.c, the writer's included", "5 times less than uftrace",
              f"{added:.1f} ns" + (f": {factor:.1f} times less" if factor else ""), factor >= 5 if factor else None,
              absence or f"uftrace: {peer_added[0] - plain:.0f} ns", f"{two_rdtsc_ns(bench):.1f} ns: two `rdtsc`")

    size = ours.stat().st_size / FIB_CALLS
    yield Row("bytes a call on disk, fib.c", "at most 3", f"{size:.2f}", size <= 3,
              absence or f"uftrace: {sum(file.stat().st_size for file in theirs.iterdir()) / FIB_CALLS:.0f}")

    reports = least([report(bench, ours), *([["uftrace", "report", "-d", str(theirs)]] if peer else [])], min(bench.rounds, 3))
    factor = reports[1].seconds / reports[0].seconds if peer else None
    yield Row(f"`report` on {FIB_CALLS / 1e6:.0f} million calls", "5 times faster than uftrace",
              f"{reports[0].seconds:.2f} s" + (f": {factor:.0f} times faster" if factor else ""),
              factor >= 5 if factor else None, absence or f"uftrace: {reports[1].seconds:.2f} s")


def growth(bench: Bench) -> Iterator[Row]:
    small, large = bench.folder / "small.trace", bench.folder / "large.trace"
    more = LARGE_FIB_CALLS / FIB_CALLS
    uses = least([record(bench, small, bench.fib, FIB_ARGUMENT), record(bench, large, bench.fib, LARGE_FIB_ARGUMENT),
                  report(bench, small), report(bench, large)], min(bench.rounds, 3))
    for name, few, many in (("record", uses[0], uses[1]), ("report", uses[2], uses[3])):
        slower = many.seconds / few.seconds
        yield Row(f"`{name}`, {more:.1f} times the calls", f"as many times the time at most; under {MEMORY_LIMIT_MB} MB",
                  f"{slower:.1f} times the time; {many.resident_mb:.0f} MB against {few.resident_mb:.0f} MB",
                  slower <= more and many.resident_mb < MEMORY_LIMIT_MB, "")


def stock_recordings(bench: Bench) -> Iterator[Row]:
    workloads, trace = BENCH / "workloads", bench.folder / "stock.trace"
    for command in (["lua5.4", str(workloads / "tables.lua")], ["python3", str(workloads / "calls_dicts.py")],
                    ["sqlite3", ":memory:", f".read '{workloads / 'insert_join.sql'}'"]):
        alone, recorded = least([command, record(bench, trace, *command)], min(bench.rounds, 2))
        calls = recorded_calls(bench, trace)
        size = trace.stat().st_size / calls
        yield Row(f"{command[0]}, every call recorded", "at most 3 bytes a call",
                  f"{size:.2f} bytes and {(recorded.cpu_seconds - alone.cpu_seconds) / calls * 1e9:.0f} ns of CPU a call; "
                  f"{recorded.seconds:.1f} s against {alone.seconds:.1f} s, for {calls:,} calls", size <= 3, "not tried")


def recording(bench: Bench) -> Iterator[Row]:
    yield from beside_uftrace(bench)
    yield from growth(bench)
