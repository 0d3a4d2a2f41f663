"""Traces made from trees of calls, and the figures that follow from those trees."""
import csv
import random
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from support import STYLET, StyletTest

START = 7_000_000_000  # of every trace, on the recording machine's clock


@dataclass(frozen=True)
class Function:
    name: bytes
    module: bytes = b"/bin/app"
    address: int = 0
    has_exits: bool = True


@dataclass
class Record:
    time: int
    type: int
    data: bytes


@dataclass
class Call:
    function: Function
    start: int
    end: int
    inside: Sequence["Call | Record"] = ()
    returns: bool = True  # if not, `end` is the time of the thread's next event, or else of its last

    @property
    def callees(self) -> list["Call"]:
        return [each for each in self.inside if isinstance(each, Call)]

    @property
    def self_ns(self) -> int:
        return self.end - self.start - sum(callee.end - callee.start for callee in self.callees)


@dataclass
class Thread:
    tid: int
    name: bytes
    inside: Sequence[Call | Record]
    pid: int = 10


@dataclass
class Figures:
    """By function name."""
    calls: Counter[str] = field(default_factory=Counter)
    total: Counter[str] = field(default_factory=Counter)
    own: Counter[str] = field(default_factory=Counter)

    def rows(self) -> dict[str, tuple[int, int, int]]:
        return {name: (self.calls[name], self.total[name], self.own[name]) for name in self.calls}


def each_call(inside: Sequence[Call | Record], above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Call]]:
    """With the names on its stack, its own last."""
    for call in inside:
        if isinstance(call, Call):
            stack = (*above, call.function.name.decode())
            yield stack, call
            yield from each_call(call.inside, stack)


def figures_of(threads: Iterable[Thread]) -> Figures:
    figures = Figures()
    for thread in threads:
        for stack, call in each_call(thread.inside):
            figures.calls[stack[-1]] += 1
            figures.own[stack[-1]] += call.self_ns
            figures.total.update(dict.fromkeys(stack, call.self_ns))
    return figures


def random_threads(seed: int) -> list[Thread]:
    """Three threads of two processes, which recurse among eight functions. The first call is at time 0."""
    chance = random.Random(seed)
    functions = [Function(b"f%d" % i, b"/lib/lib%d.so" % (i % 3), 16 * i) for i in range(8)]

    def call_at(start: int, depth: int) -> Call:
        callees, time = [], start + chance.randrange(1, 900)
        for _ in range(chance.randrange(2 if depth < 3 else 0, 4) if depth < 7 else 0):
            callees.append(call_at(time, depth + 1))
            time = callees[-1].end + chance.choice((0, 1, 40, 3000))
        return Call(chance.choice(functions), start, time, callees)

    return [Thread(tid, b"worker-%d" % tid, [call_at(100 * (tid - 10), 0)], pid) for tid, pid in ((10, 10), (11, 10), (20, 20))]


MAIN, PARSE, READ, FIB = (Function(name, address=address) for address, name in enumerate((b"main", b"parse", b"read", b"fib")))
WORK, NEXT, LEAF = Function(b"work", address=5), Function(b"next", address=6), Function(b"leaf", address=7, has_exits=False)
SMALL = [Thread(10, b"app", [Call(MAIN, 0, 10_000, [
                Call(PARSE, 100, 2100, [Call(READ, 200, 700), Call(READ, 1000, 1800)]),
                Call(FIB, 3000, 9000, [Call(FIB, 3500, 8000, [Call(FIB, 4000, 5000), Call(READ, 6000, 6100)])])])]),
         Thread(11, b"loader", [Call(READ, 500, 2500)])]
# A record, a call that is unwound, one without exits, and one that never ends.
ODD = [Thread(10, b"app", [Record(0, 3, b""), Call(MAIN, 10, 900, [
    Call(WORK, 100, 400, [Record(100, 7, b'say "hi"\n\0'), Call(PARSE, 200, 400, returns=False)]),
    Call(LEAF, 500, 500, returns=False), Call(NEXT, 600, 900)], returns=False)])]

# Each with the way that it is spelled.
AWKWARD_NAMES = {
    b"two\nlines\r": r"two\x0alines\x0d", b"\x1b[2Jclear": r"\x1b[2Jclear", b"bad\xff\xc3": r"bad\xff\xc3",
    b"back\\x41": r"back\x5cx41", b" padded ": r"\x20padded\x20", b"\tcell": r"\x09cell",
    **{name.encode(): name for name in ('say "a,b"', "it's", "a;b", "=1+1", "+1", "-1", "@SUM(1)", "a;=1", "'=1", "(1)",
                                        "(2) two", "fn=x", "# no", "f 12", "größe", "%s%n", "'); DROP TABLE calls;--",
                                        "v<a>::f(int)", "v<b>::f(char)")}}
NAMESAKES = [Function(b"init", b"/lib/a.so", 0x10), Function(b"init", b"/lib/b.so", 0x10), Function(b"init", b"/lib/b.so", 0x20),
             Function(b"L" * 50_000 + b"1", address=0x100), Function(b"L" * 50_000 + b"2", address=0x200), Function(b"")]
NAMESAKE_LABELS = ["init (a.so)", "init (b.so+0x10)", "init (b.so+0x20)", "L" * 1024 + "... (app+0x100)",
                   "L" * 1024 + "... (app+0x200)", "(unnamed)"]
AWKWARD_LABELS = [*AWKWARD_NAMES.values(), *NAMESAKE_LABELS]
# The Nth function takes N nanoseconds.
AWKWARD = [Thread(10, b'=t\n"\xff', [
    Call(function, 100 * i, 100 * i + i + 1)
    for i, function in enumerate([*(Function(name, b"=(3) m\n\xff.so") for name in AWKWARD_NAMES), *NAMESAKES])])]


def text(value: bytes) -> str:
    return "x" + value.hex()


def lines_of(threads: Iterable[Thread]) -> list[str]:
    numbers: dict[Function, int] = {}
    lines: list[str] = []

    def add(inside: Sequence[Call | Record]) -> None:
        for each in inside:
            if isinstance(each, Record):
                lines.append(f"r {START + each.time} {each.type} {text(each.data)}")
                continue
            if (function := each.function) not in numbers:
                numbers[function] = len(numbers)
                lines.append(f"f {function.address} {function.has_exits:d} {text(function.name)} {text(function.module)}")
            lines.append(f"+ {START + each.start} {numbers[function]}")
            add(each.inside)
            lines.append(f"- {START + each.end}" if each.returns else "x")

    pid = 0
    for thread in threads:
        if thread.pid != pid:
            lines.append(f"p {(pid := thread.pid)} {text(b'/bin/app')}")
        lines.append(f"t {thread.tid} {text(thread.name)}")
        add(thread.inside)
    return lines


def bulk(functions: int, *commands: str) -> list[str]:
    return [*(f"f {i} 1 {text(b'f%d' % i)} {text(b'/bin/app')}" for i in range(functions)),
            f"p 10 {text(b'/bin/app')}", f"t 10 {text(b'app')}", *commands]


class TraceTest(StyletTest):
    def trace_from(self, lines: Iterable[str], *options: str, name: str = "trace") -> str:
        subprocess.run([STYLET.with_name("modelled_trace"), self.folder / name, *options], check=True,
                       input="\n".join([*lines, ""]), text=True)
        (self.folder / name).chmod(0o644)
        return name

    def trace(self, threads: Iterable[Thread], name: str = "trace") -> str:
        return self.trace_from(lines_of(threads), name=name)

    def printed(self, *arguments: str) -> str:
        outcome = self.stylet(*arguments)
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        return outcome.stdout

    def table(self, *arguments: str) -> list[dict[str, str]]:
        return list(csv.DictReader(self.printed("report", "--format", "csv", *arguments).split("\n"), strict=True))

    def figures(self, *arguments: str) -> dict[str, tuple[int, int, int]]:
        return {row["function"]: (int(row["calls"]), int(row["total_ns"]), int(row["self_ns"])) for row in self.table(*arguments)}

    def within_memory(self, megabytes: int, *arguments: str) -> str:
        """Returns what Stylet said on standard error."""
        outcome = self.execute("prlimit", f"--data={megabytes << 20}", "./stylet", *arguments)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        return outcome.stderr
