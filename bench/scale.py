"""Each job at a usual size and at ten times that. Cost should grow no faster than the work."""
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from measure import BENCH, ENVIRONMENT, Bench, Command, Failure, Row, noting_memory

# Ten times, and half as much again for the logarithm of a sort and for the CPU's caches.
MOST_GROWTH = 15
# A job that is this slow runs once.
SLOW_SECONDS = 1
CALLS_A_THREAD = 1000
PRINT_N = 'probe end { printf("hits: %d\\n", n) }'
COUNT = f'global n probe process("*").function("target") {{ n++ }} {PRINT_N}'


@dataclass(frozen=True, order=True)
class Cost:
    cpu_seconds: float  # of the command and all its children
    resident_mb: float  # of the largest of them


class Jobs:
    """Each method does a job of the given size, checks its result, and returns the cost."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.stylet, self.folder = bench, str(bench.stylet_path), bench.folder
        self.program = cache(self.build)
        self.many = self.program("")
        self.module = self.program("-shared")
        root = bench.stylet_path.parents[1] / "dynamorio"
        self.client = str(self.folder / "libmany_probes.so")
        Command(("gcc", "-O2", "-shared", "-fPIC", "-DLINUX", "-DX86_64", f"-I{root}/include", f"-I{root}/ext/include",
                 "-o", self.client, str(BENCH / "programs/many_probes.c"))).run()

    def build(self, flag: str) -> str:
        program = str(self.folder / f"many{flag}")
        Command(("gcc", "-O2", "-fPIC", "-pthread", *flag.split(), "-o", program, str(BENCH / "programs/many.c"))).run()
        return program

    def cost(self, argv: Sequence[str], expected: str, meanwhile: Callable[["subprocess.Popen[bytes]"], None] | None = None) -> Cost:
        with tempfile.NamedTemporaryFile("r") as memory, tempfile.TemporaryFile("w+") as out:
            with subprocess.Popen(noting_memory(memory.name, argv), stdin=subprocess.DEVNULL,
                                  stdout=subprocess.PIPE if meanwhile else out, stderr=out, cwd=self.folder, env=ENVIRONMENT) as process:
                if meanwhile and process.stdout:
                    meanwhile(process)
                    out.write(process.stdout.read().decode())
                _, process.returncode, usage = os.wait4(process.pid, 0)
            out.seek(0)
            output = out.read()
            if process.returncode or "warning" in output or not re.search(expected, output):
                raise Failure(f"stylet {argv[1]}: wanted {expected!r}, and got {output[-300:]!r}")
            return Cost(usage.ru_utime + usage.ru_stime, int(memory.read()) / 1024)

    def command(self, what: str, count: int) -> list[str]:
        for number in range(count if what == "modules" else 0):
            shutil.copy(self.module, self.folder / f"module{number}.so")
        return [self.program(f"-D{what.upper()}={count}") if what in ("functions", "callers") else self.many, what, str(count)]

    def run(self, script: str, what: str, hits_each: int, count: int, options: Sequence[str] = ()) -> Cost:
        return self.cost([self.stylet, "run", self.bench.write("scale.stp", script), *options, "--", *self.command(what, count)],
                         f"made: {count}\nhits: {count * hits_each}\n")

    def compile(self, shape: Callable[[int], str], count: int) -> Cost:
        """The script adds `count` to n at each call of target()."""
        script = self.bench.write("scale.stp", f"global n {shape(count)} {PRINT_N}")
        return self.cost([self.stylet, "run", script, "--", self.many, "calls", "1"], f"hits: {count}\n")

    def name_each(self, count: int) -> Cost:
        return self.run("global n " + each(count, 'probe process.function("f#") { n++ }\n') + PRINT_N, "functions", 1, count)

    def fill(self, loop: str, count: int) -> Cost:
        script = (f'global a[{count}], n probe process.function("target") {{ i = long_arg(1); a[i * 2654435761 % 4294967296] = i * 7919 % 10007 }} '
                  f"probe end {{ {loop} }} {PRINT_N}")
        return self.run(script, "calls", 1, count)

    def attach(self, count: int) -> Cost:
        with subprocess.Popen(self.command("threads", count), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
            def release(stylet: "subprocess.Popen[bytes]") -> None:
                assert stylet.stdout
                stylet.stdout.readline()
                program.communicate()

            assert program.stdout
            program.stdout.readline()
            script = COUNT + ' global told probe timer.ms(1) { if (!told++) println("attached") }'
            return self.cost([self.stylet, "run", "-e", script, "-p", str(program.pid)], f"hits: {count * CALLS_A_THREAD}\n", release)

    def host(self, engine: str, how: str, pattern: str, what: str, hits_each: int, count: int) -> Cost:
        return self.cost([self.stylet, "exec", "--engine", engine, "-c", self.client, how, pattern, "--", *self.command(what, count)],
                         f"hits: {count * hits_each}\nrefused: 0\n")

    def trace(self, what: str, count: int) -> str:
        return str(self.folder / f"{what}{count}.trace")

    def record(self, pattern: str, what: str, calls_each: int, count: int) -> Cost:
        cost = self.cost([self.stylet, "record", "-f", pattern, "-o", self.trace(what, count), "--", *self.command(what, count)], f"made: {count}\n")
        self.info(what, calls_each, count)
        return cost

    def info(self, what: str, calls_each: int, count: int) -> Cost:
        return self.cost([self.stylet, "info", self.trace(what, count)], rf"(?ms)^calls: {count * calls_each}$.*^lost: 0$")

    def report(self, what: str, expected: Callable[[int], str], count: int) -> Cost:
        return self.cost([self.stylet, "report", "--format", "csv", self.trace(what, count)], expected(count))

    def export(self, what: str, expected: Callable[[int], str], count: int) -> Cost:
        return self.cost([self.stylet, "export", "--format", "callgrind", "-o", "-", self.trace(what, count)], expected(count))


def each(count: int, text: str) -> str:
    return "".join(text.replace("#", str(number)) for number in range(count))


TARGET = 'probe process.function("target")'
SHAPES: list[tuple[str, int, Callable[[int], str]]] = [
    ("probes on one function", 400, lambda n: each(n, f"{TARGET} {{ n += long_arg(1) != -1 - # }}\n")),
    ("functions", 400, lambda n: each(n, "function g#(x) { return x + 1 }\n") + f"{TARGET} {{ {each(n, 'n = g#(n); ')} }}"),
    ("globals", 400, lambda n: each(n, "global g# ") + f"{TARGET} {{ {each(n, 'n += ++g#; ')} }}"),
    ("statements", 2500, lambda n: f"{TARGET} {{ x = long_arg(1); {each(n, 'if (x != -1 - #) n++; ')} }}"),
    ("locals", 2500, lambda n: f"{TARGET} {{ x = long_arg(1); {each(n, 'v# = x + 1; ')} {each(n, 'n += v#; ')} }}"),
    ("macros", 2000, lambda n: each(n, "@define m#(x) %( @x++ %)\n") + f"{TARGET} {{ {each(n, '@m#(n); ')} }}"),
    ("aliases", 1000, lambda n: each(n, "probe a# = begin { n++ } probe a# { }\n")),
    ("strings of 400 bytes", 200, lambda n: f'{TARGET} {{ ' + each(n, f'n += execname() != "#{"x" * 400}"; ') + "}"),
]


def cases(jobs: Jobs) -> Iterator[tuple[str, int, Callable[[int], Cost]]]:
    """What is counted, the usual size, and the job. A job may read the trace of one before it."""
    for name, size, shape in SHAPES:
        yield f"{name} in a script", size, partial(jobs.compile, shape)
    yield "functions, each named in a script", 2000, jobs.name_each
    yield "functions, `n++` at entry and return", 10_000, partial(
        jobs.run, f'global n probe process.function("f[0-9]*"), process.function("f[0-9]*").return {{ n++ }} {PRINT_N}', "functions", 2)
    yield "functions, recorded", 10_000, partial(jobs.record, "f[0-9]*", "functions", 1)
    yield "functions, `report`", 10_000, partial(jobs.report, "functions", lambda n: f"(?m)^f{n - 1},[^,]*,1,")
    for how, subject in (("glob", "one C probe for all"), ("list", "a C probe for each"), ("wrap", "a wrap for each")):
        yield f"functions, {subject}", 10_000, partial(jobs.host, "patch", how, "f[0-9]*", "functions", 1)
    yield "functions, a C probe for each in the code cache", 10_000, partial(jobs.host, "cache", "list", "f[0-9]*", "functions", 1)
    yield "threads, a script", 100, partial(jobs.run, COUNT, "threads", CALLS_A_THREAD)
    yield "threads, attached to", 100, jobs.attach
    yield "threads, recorded", 100, partial(jobs.record, "target", "threads", CALLS_A_THREAD)
    yield "threads, a C client", 100, partial(jobs.host, "patch", "wrap", "target", "threads", CALLS_A_THREAD)
    yield "threads, a C client in the code cache", 100, partial(jobs.host, "cache", "wrap", "target", "threads", CALLS_A_THREAD)
    returns = 'global n probe process.function("{}").return {{ n += @entry(long_arg(1)) || 1 }} '
    yield "nested calls, `@entry`", 100_000, partial(jobs.run, returns.format("descend") + PRINT_N, "depth", 1)
    yield "nested calls, recorded", 100_000, partial(jobs.record, "descend", "depth", 1)
    yield "nested calls, `report`", 100_000, partial(jobs.report, "depth", lambda n: f"descend,[^,]*,{n},")
    yield "nested calls, a wrap", 100_000, partial(jobs.host, "patch", "wrap", "descend", "depth", 1)
    yield "replaced return addresses", 6000, partial(jobs.run, returns.format("relay") + PRINT_N, "callers", 1)
    yield "rows, `foreach`", 200_000, partial(jobs.fill, "foreach (k in a) n++")
    yield "rows, sorted", 200_000, partial(jobs.fill, "foreach (k in a-) n++")
    yield "modules, a script", 100, partial(jobs.run, COUNT, "modules", 1)
    yield "modules, a C client", 100, partial(jobs.host, "patch", "modules", "target", "modules", 1)
    yield "modules, a C client in the code cache", 100, partial(jobs.host, "cache", "modules", "target", "modules", 1)
    yield "processes, a script", 100, partial(jobs.run, COUNT, "processes", 1)
    yield "processes, recorded", 100, partial(jobs.record, "target", "processes", 1)
    yield "calls, recorded", 10**8, partial(jobs.record, "target", "calls", 1)
    yield "calls, `info`", 10**8, partial(jobs.info, "calls", 1)
    yield "calls, `report`", 10**8, partial(jobs.report, "calls", lambda n: f"target,[^,]*,{n},")
    yield "calls, `export` for callgrind", 10**8, partial(jobs.export, "calls", lambda n: f"target\ncalls={n} ")


def compare(subject: str, size: int, job: Callable[[int], Cost], rounds: int) -> Row:
    turns = [(job(size), job(10 * size))]
    while len(turns) < rounds and turns[0][1].cpu_seconds < SLOW_SECONDS:
        turns.append((job(size), job(10 * size)))
    few, many = min(turn[0] for turn in turns), min(turn[1] for turn in turns)
    slower, larger = many.cpu_seconds / few.cpu_seconds, many.resident_mb / few.resident_mb
    return Row(f"{size:,} and {10 * size:,} {subject}", f"at most {MOST_GROWTH} times the CPU time and memory",
               f"{few.cpu_seconds:.3f} and {many.cpu_seconds:.3f} s: {slower:.1f} times; {few.resident_mb:.0f} and {many.resident_mb:.0f} MB",
               max(slower, larger) <= MOST_GROWTH, "")


def scale(bench: Bench) -> Iterator[Row]:
    for subject, size, job in cases(Jobs(bench)):
        yield compare(subject, size, job, min(bench.rounds, 3))
