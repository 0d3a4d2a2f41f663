"""What scripts cost, beside bpftrace: a hit, start-up and memory."""
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from floors import jumps, two_rdtsc_loop
from measure import Bench, Command, Failure, Loop, Row, Times
from stock import cc1_path, stock_commands

ABSENT = "bpftrace is absent"


@dataclass(frozen=True)
class Handler:
    """One job in both languages. Both scripts end by printing how many hits they saw."""

    subject: str
    stylet: str
    bpftrace: str
    calls: int  # enough for about a third of a second under Stylet
    hits_a_call: int = 1


HOT = 'process.function("hot")'
PRINT_N = 'probe end { printf("hits: %d\\n", n) }'

ENTRY = Handler("`n++` at entry", f"global n probe {HOT} {{ n++ }} {PRINT_N}",
                "uprobe:PROGRAM:FUNCTION { @hits = count() }", 100_000_000)
BOTH = Handler("`n++` at entry and at return", f"global n probe {HOT}, {HOT}.return {{ n++ }} {PRINT_N}",
               "uprobe:PROGRAM:FUNCTION, uretprobe:PROGRAM:FUNCTION { @hits = count() }", 60_000_000, hits_a_call=2)
LATENCY = Handler("a latency histogram",
                  f"global t probe {HOT}.return {{ t <<< gettimeofday_ns() - @entry(gettimeofday_ns()) }}"
                  'probe end { printf("hits: %d\\n", @count(t)); if (@count(t)) print(@hist_log(t)) }',
                  "uprobe:PROGRAM:FUNCTION { @start[tid] = nsecs }"
                  "uretprobe:PROGRAM:FUNCTION { @t = hist(nsecs - @start[tid]); @hits = count() }", 10_000_000)
ARRAY = Handler("`a[long_arg(1) & 1023]++`",
                f"global a probe {HOT} {{ a[long_arg(1) & 1023]++ }}"
                'probe end { foreach (count = [k] in a) n += count; printf("hits: %d\\n", n) }',
                "uprobe:PROGRAM:FUNCTION { @a[arg0 & 1023]++; @hits = count() }", 20_000_000)
AGGREGATE = Handler("`s <<< long_arg(1)`",
                    f'global s probe {HOT} {{ s <<< long_arg(1) }} probe end {{ printf("hits: %d\\n", @count(s)) }}',
                    "uprobe:PROGRAM:FUNCTION { @s = stats(arg0); @hits = count() }", 60_000_000)

UNPROBED_CALLS, PEER_CALLS = 150_000_000, 100_000
# fib(N) makes 2 * fib(N + 1) - 1 calls.
FIB_ARGUMENT, FIB_CALLS = 26, 392_835

Tracer = Callable[[Command, int], Command]  # given a program and its number of calls


def unprobed(command: Command, _calls: int) -> Command:
    return command


def hits(handler: Handler, calls: int) -> str:
    return rf"hits: {calls * handler.hits_a_call}\n"


def under_stylet(bench: Bench, handler: Handler) -> Tracer:
    return lambda command, calls: bench.stylet(["-e", handler.stylet], command, hits(handler, calls))


def under_bpftrace(bench: Bench, handler: Handler, function: str = "hot") -> Tracer:
    script = handler.bpftrace.replace("FUNCTION", function)
    return lambda command, calls: bench.bpftrace(script, command, hits(handler, calls) if calls else "")


def hot_loop(bench: Bench, tracer: Tracer, calls: int, threads: int = 1) -> Loop:
    busy, idle = (tracer(Command((bench.hot_call, str(n), str(threads))), n * threads) for n in (calls, 0))
    return Loop(busy, idle, calls)


def peer_loops(bench: Bench, handler: Handler) -> list[Loop]:
    """A uprobe is cheapest on a `push`, which the kernel emulates and `fib` starts with."""
    if bench.peer_absence:
        return []
    on_fib = under_bpftrace(bench, handler, "fib")
    return [hot_loop(bench, under_bpftrace(bench, handler), PEER_CALLS),
            Loop(on_fib(Command((bench.fib, str(FIB_ARGUMENT))), FIB_CALLS), on_fib(Command((bench.fib, "0")), 1),
                 FIB_CALLS - 1)]


def hit_cost(handler: Handler, limit: float, bench: Bench, against_rdtsc: bool = False) -> Iterator[Row]:
    plain = hot_loop(bench, unprobed, UNPROBED_CALLS)
    floor = two_rdtsc_loop(bench) if against_rdtsc else plain
    probed, peers = hot_loop(bench, under_stylet(bench, handler), handler.calls), peer_loops(bench, handler)
    times = Times([plain, floor, probed, *peers], bench.rounds)

    added, floor_ns = times.call_ns(probed) - times.call_ns(plain), times.call_ns(floor)
    floor_name = "two `rdtsc`" if against_rdtsc else "the unprobed call"
    peer = "bpftrace: {:,.0f} ns; {:,.0f} on fib.c".format(*map(times.call_ns, peers)) if peers else ABSENT
    yield Row(handler.subject, f"adds at most {limit:g} times {floor_name}",
              f"adds {added:.2f} ns: {added / floor_ns:.2f} times {floor_ns:.2f} ns", added <= limit * floor_ns, peer,
              f"{floor_ns:.1f} ns: two `rdtsc`" if against_rdtsc else jumps(bench, handler.hits_a_call))


def two_threads(bench: Bench) -> Iterator[Row]:
    limit = 1.2
    for subject, handler in (("counter", ENTRY), ("aggregate", AGGREGATE)):
        plain = [hot_loop(bench, unprobed, UNPROBED_CALLS, threads) for threads in (1, 2)]
        probed = [hot_loop(bench, under_stylet(bench, handler), handler.calls, threads) for threads in (1, 2)]
        peers = [hot_loop(bench, under_bpftrace(bench, handler), PEER_CALLS, threads)
                 for threads in (1, 2) if not bench.peer_absence]
        # A fraction of a nanosecond shows only in a run in which both CPUs were undisturbed.
        times = Times([*plain, *probed, *peers], 3 * bench.rounds)
        one, two = (times.call_ns(a) - times.call_ns(b) for a, b in zip(probed, plain))
        peer = "bpftrace: {1:,.0f} ns against {0:,.0f} ns".format(*map(times.call_ns, peers)) if peers else ABSENT
        yield Row(f"two threads on one {subject}", f"at most {limit} times one thread's cost a hit",
                  f"{two:.2f} ns: {two / one:.2f} times {one:.2f} ns", two <= limit * one, peer, jumps(bench, 1))


def many_probes_script(bench: Bench, program: str, count: int) -> str:
    """Names that many different functions, spread over the whole program."""
    symbols = Command(("nm", "-D", "--defined-only", program)).run()[1]
    names = list({address: name for address, name in re.findall(r"(?m)^(\w+) T (_Z\w+)$", symbols)}.values())
    if len(names) < count:
        raise Failure(f"{program} exports only {len(names)} functions")
    points = ",\n".join(f'process.function("{names[i * len(names) // count]}")' for i in range(count))
    return bench.write("many.stp", f"global n probe {points} {{ n++ }} {PRINT_N}")


def start_up(bench: Bench) -> Iterator[Row]:
    small, large = Command((bench.hot_call, "1")), Command((cc1_path(), "-quiet", "/dev/null", "-o", "/dev/null"))
    one = under_stylet(bench, ENTRY)(small, 1)
    many = bench.stylet([many_probes_script(bench, large.argv[0], 10_000)], large, r"hits: [1-9]")
    peers = [] if bench.peer_absence else [replace(under_bpftrace(bench, ENTRY)(small, 1), most_rounds=2 * bench.rounds)]
    times = Times([small, large, one, many, *peers], 2 * bench.rounds)

    peer_ms = times.added_ms(peers[0], small) if peers else None
    for subject, target, factor, added_ms in (
            ("one probe", "20 times faster than bpftrace", 20, times.added_ms(one, small)),
            ("10,000 probes in cc1", "faster than bpftrace's one", 1, times.added_ms(many, large))):
        comparison = f": {peer_ms / added_ms:.1f} times faster" if peer_ms else ""
        yield Row(f"start-up and exit, {subject}", target, f"{added_ms:.1f} ms{comparison}",
                  factor * added_ms <= peer_ms if peer_ms else None,
                  f"bpftrace: {peer_ms:.0f} ms, one probe" if peer_ms else ABSENT)


def memory(bench: Bench) -> Iterator[Row]:
    program, threads = bench.build("programs/resident.c"), 64

    def resident_kb(tracer: Tracer, extra_threads: int) -> int:
        command = tracer(Command((program, str(extra_threads))), 1000 * (extra_threads + 1))
        sizes = sorted(int(re.findall(r"Rss: +(\d+)", command.run()[1])[0]) for _ in range(min(5, command.most_rounds)))
        return sizes[len(sizes) // 2]

    def added_kb(tracer: Tracer) -> tuple[float, float]:
        alone, crowded = (resident_kb(tracer, n) - resident_kb(unprobed, n) for n in (0, threads))
        return alone, (crowded - alone) / threads

    ours = added_kb(under_stylet(bench, ENTRY))
    peers = None if bench.peer_absence else added_kb(under_bpftrace(bench, ENTRY))
    for index, (subject, limit) in enumerate((("one probe", 1024), ("each further thread", 64))):
        yield Row(f"resident memory added, {subject}", f"at most {limit:,} KB", f"{ours[index]:,.0f} KB",
                  ours[index] <= limit, f"bpftrace: {peers[index]:,.0f} KB, and the kernel's" if peers else ABSENT)


def stock_programs(bench: Bench) -> Iterator[Row]:
    every, counted = 'process("*").function("*")', bench.folder / "hits"
    script = ["-e", f"global n probe {every}, {every}.return {{ n++ }} probe end {{ print(n) }}", "-o", str(counted)]
    for name, alone in stock_commands(bench).items():
        probed = bench.stylet(script, alone, "")
        times = Times([alone, probed], min(bench.rounds, 3))
        if times.output[probed] != times.output[alone]:
            raise Failure(f"{name} prints something else when it is probed")
        yield Row(f"{name}, `n++` at every entry and return", "",
                  f"{times.least[probed]:.2f} s: {times.least[probed] / times.least[alone]:.2f} times "
                  f"{times.least[alone]:.2f} s, for {int(counted.read_text()):,} hits", None, "not tried")
