"""What attaching costs a process that is already running."""
import contextlib
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from floors import two_rdtsc_ns
from measure import ENVIRONMENT, Bench, Command, Failure, Paired, Row

REQUESTS, PIPELINE, ANNOUNCE_MS = 192_000, 64, 100


@contextlib.contextmanager
def running(*argv: str) -> Iterator["subprocess.Popen[str]"]:
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                          env=ENVIRONMENT, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def attached(argv: Sequence[str], expected: str) -> Iterator[None]:
    """For a tracer that says when it is attached, and prints its results on Ctrl-C."""
    with running(*argv) as tracer:
        assert tracer.stdout and tracer.stderr
        if not any(line == "attached\n" for line in iter(tracer.stdout.readline, "")):
            raise Failure(f"{Path(argv[0]).name} did not attach: {tracer.stderr.read()[-300:]}")
        yield
        tracer.send_signal(signal.SIGINT)
        if not re.search(expected, output := tracer.stdout.read()):
            raise Failure(f"{Path(argv[0]).name} printed {output[-100:]!r}")
        tracer.wait()


def stylet_on(bench: Bench, pid: int, script: str, announce_ms: int) -> list[str]:
    """Timers start once the probes are in."""
    announce = f'global announced probe timer.ms({announce_ms}) {{ if (!announced++) println("attached") }}'
    return [str(bench.stylet_path), "run", "-e", f"{script} {announce}", "-p", str(pid)]


def longest_pause_ms(program: "subprocess.Popen[str]") -> float:
    assert program.stdin and program.stdout
    print(file=program.stdin, flush=True)
    return int(program.stdout.readline()) / 1e6


def attach_pause(bench: Bench) -> Iterator[Row]:
    path = bench.build("programs/pauses.c")
    script = 'global n probe process.function("hot") { n++ } probe end { printf("hits: %d", n) }'
    for threads in (1, 64):
        attaches: list[float] = []
        detaches: list[float] = []
        under_gdb: list[float] = []
        for _ in range(2 * bench.rounds):
            # A new process each time, as the first attach has the most to do.
            with running(path, str(threads - 1)) as program:
                longest_pause_ms(program)
                with attached(stylet_on(bench, program.pid, script, announce_ms=1), "hits: [1-9]"):
                    attaches.append(longest_pause_ms(program))
                detaches.append(longest_pause_ms(program))
                if len(under_gdb) < bench.PEER_ROUNDS:
                    Command(("gdb", "-batch", "-nx", "-p", str(program.pid), "-ex", "break hot"), "Breakpoint 1").run()
                    under_gdb.append(longest_pause_ms(program))
        ours, theirs = min(attaches), min(under_gdb)
        yield Row(f"the longest pause on attach, {threads} thread{'s' * (threads > 1)}", "under a tenth of gdb's",
                  f"{ours:.2f} ms: 1/{theirs / ours:.0f} of it; {min(detaches):.2f} ms on detach", ours < theirs / 10,
                  f"gdb: {theirs:.0f} ms")


def redis_histogram(bench: Bench) -> Iterator[Row]:
    limit, socket = 0.03, bench.folder / "redis.socket"
    script = ('global t probe process.function("setCommand").return'
              "{ t <<< gettimeofday_ns() - @entry(gettimeofday_ns()) }"
              'probe end { printf("hits: %d\\n", @count(t)); print(@hist_log(t)) }')
    peer_script = ("uprobe:PROGRAM:setCommand { @start[tid] = nsecs }"
                   "uretprobe:PROGRAM:setCommand { @t = hist(nsecs - @start[tid]); @hits = count() }"
                   'interval:s:1 /!@announced/ { @announced = 1; printf("attached\\n") }')

    def request_seconds() -> float:
        load = ("redis-benchmark", "-s", str(socket), "-t", "set", "-P", str(PIPELINE), "-n", str(REQUESTS), "-c", "5", "-q")
        return 1 / float(re.findall(r"([\d.]+) requests per second", Command(load, "requests per second").run()[1])[-1])

    def traced(argv: Sequence[str], expected: str) -> float:
        with attached(argv, expected):
            return request_seconds()

    def alone() -> float:
        time.sleep(ANNOUNCE_MS / 1000)  # as long as the server rests before a probed run
        return request_seconds()

    # A uprobe goes into every process that maps the file, so the server runs from a copy.
    program = shutil.copy(Command(("which", "redis-server")).run()[1].strip(), bench.folder / "redis-server")
    with running(str(program), "--port", "0", "--unixsocket", str(socket), "--save", "", "--logfile", "/dev/null") as server:
        while not socket.exists():
            if server.poll() is not None:
                raise Failure("redis-server did not start")
            time.sleep(0.01)
        ours = stylet_on(bench, server.pid, script, ANNOUNCE_MS)
        theirs = ("bpftrace", "-B", "none", "-e", peer_script.replace("PROGRAM", f"/proc/{server.pid}/exe"), "-p", str(server.pid))
        paired = Paired(alone, lambda: traced(ours, f"hits: {REQUESTS}\n"), 15 * bench.rounds)
        peer = None if bench.peer_absence else Paired(alone, lambda: traced(theirs, "@hits: [1-9]"), bench.PEER_ROUNDS)
    yield Row("a latency histogram on redis's `setCommand`", f"costs under {limit:.0%} of pipelined throughput",
              paired.describe(lambda ratio: f"{1 - 1 / ratio:.1%}") + f" of {1 / paired.alone:,.0f} requests a second",
              1 - 1 / paired.ratio < limit, f"bpftrace: {1 - 1 / peer.ratio:.0%}" if peer else "bpftrace is absent",
              f"{1 - 1 / (1 + two_rdtsc_ns(bench) / 1e9 / paired.alone):.1%}: two `rdtsc` a request")
