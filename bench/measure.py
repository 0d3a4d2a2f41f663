"""Runs commands against each other.

On a shared machine one command's time varies up to twofold. So contenders take turns, and each keeps its least time;
or, where the difference is a few percent, neighbouring runs are compared and the median counts.
"""
import math
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

BENCH = Path(__file__).resolve().parent
# The system's own programs, whatever else the user has installed.
ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "LC_ALL": "C"}


class Failure(Exception):
    """A command failed or gave a wrong answer, so its time means nothing."""


@dataclass(frozen=True)
class Row:
    subject: str
    target: str
    measured: str
    met: bool | None  # None where there is no target, or nothing to compare with
    peer: str
    floor: str = ""  # what the bare mechanism costs


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    expected: str = ""  # a pattern that its output must have
    stdin: str = "/dev/null"
    most_rounds: int = 1000  # fewer for what is slow

    def run(self) -> tuple[float, str]:
        """Returns the seconds taken and the output."""
        with open(self.stdin, "rb") as stdin:
            start = time.perf_counter()
            done = subprocess.run(self.argv, stdin=stdin, capture_output=True, env=ENVIRONMENT)
            seconds = time.perf_counter() - start
        output = done.stdout.decode(errors="replace")
        if done.returncode or not re.search(self.expected, output):
            complaint = done.stderr.decode(errors="replace").strip()[-300:] or f"printed {output[-100:]!r}"
            raise Failure(f"{Path(self.argv[0]).name}, status {done.returncode}: {complaint}")
        return seconds, output


def noting_memory(path: str, argv: Sequence[str]) -> tuple[str, ...]:
    """Writes the peak in KB there. Python's own memory would count as its child's, so time(1) stands between them."""
    return ("time", "-f", "%M", "-o", path, *argv)


@dataclass(frozen=True)
class Loop:
    """A command that makes many calls, and the same making next to none."""

    busy: Command
    idle: Command
    calls: int  # how many more the first makes, on each thread


class Times:
    def __init__(self, contenders: Iterable[Command | Loop], rounds: int) -> None:
        commands = dict.fromkeys(command for contender in contenders for command in
                                 ((contender.busy, contender.idle) if isinstance(contender, Loop) else (contender,)))
        self.least = {command: float("inf") for command in commands}
        self.output: dict[Command, str] = {}
        for turn in range(rounds):
            for command in commands:
                if turn < command.most_rounds:
                    seconds, self.output[command] = command.run()
                    self.least[command] = min(self.least[command], seconds)

    def call_ns(self, loop: Loop) -> float:
        return (self.least[loop.busy] - self.least[loop.idle]) / loop.calls * 1e9

    def added_ms(self, probed: Command, alone: Command) -> float:
        return (self.least[probed] - self.least[alone]) * 1e3


class Paired:
    """How many times as long one thing takes as another. Each returns the time of one run."""

    def __init__(self, alone: Callable[[], float], probed: Callable[[], float], pairs: int) -> None:
        times = []
        for turn in range(pairs):
            # Neither always goes first.
            times.append((alone(), probed()) if turn % 2 else (probed(), alone())[::-1])
        ratios = sorted(second / first for first, second in times)
        self.alone = median(first for first, _ in times)
        self.ratio = median(ratios)
        # The ranks between which the true median lies, with 95% confidence.
        outside = max(0, math.floor(pairs / 2 - 0.98 * math.sqrt(pairs) - 0.5))
        self.low, self.high = ratios[outside], ratios[-1 - outside]

    def describe(self, show: Callable[[float], str]) -> str:
        return f"{show(self.ratio)} ({show(self.low)} to {show(self.high)})"


def busy_seconds(loop: Loop, rounds: int) -> Callable[[], float]:
    """Times a run, less the usual time of one that does next to nothing."""
    idle = median(loop.idle.run()[0] for _ in range(rounds))
    return lambda: loop.busy.run()[0] - idle


class Bench:
    """The programs, the two tracers, and a folder to work in."""

    PEER_ROUNDS = 3

    def __init__(self, stylet: Path, folder: Path, rounds: int, wants_peer: bool) -> None:
        self.stylet_path, self.folder, self.rounds = stylet, folder, rounds
        self.wants_peer = wants_peer
        self.hot_call, self.fib = self.build("workloads/hot_call.c"), self.build("workloads/fib.c")
        self.peer_absence = self.try_peer() if wants_peer else "it was left out"

    def build(self, source: str) -> str:
        program = str(self.folder / Path(source).stem)
        Command(("gcc", "-O2", "-g", "-pthread", "-o", program, str(BENCH / source))).run()
        return program

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def stylet(self, script: Sequence[str], command: Command, expected: str) -> Command:
        return replace(command, argv=(str(self.stylet_path), "run", *script, "--", *command.argv), expected=expected)

    def bpftrace(self, script: str, command: Command, expected: str) -> Command:
        argv = ("bpftrace", "-e", script.replace("PROGRAM", command.argv[0]), "-c", shlex.join(command.argv))
        return replace(command, argv=argv, expected=expected, most_rounds=self.PEER_ROUNDS)

    def try_peer(self) -> str | None:
        """Why bpftrace cannot run here, if it cannot."""
        if not shutil.which("bpftrace", path=ENVIRONMENT["PATH"]):
            return "it is not installed"
        try:
            self.bpftrace("uprobe:PROGRAM:hot { @n++ }", Command((self.hot_call, "5")), r"@n: 5\n").run()
        except Failure as failure:
            return " ".join(str(failure).split())
        return None
