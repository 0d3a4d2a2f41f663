"""What a failing `.caller` test costs, and what sampling does."""
from collections.abc import Iterator
from statistics import median

from floors import jumps
from measure import Bench, Command, Loop, Paired, Row, Times, busy_seconds

CALLS = 200_000_000


def failing_caller(bench: Bench) -> Iterator[Row]:
    def loop(is_probed: bool) -> Loop:
        script = 'global n probe process.function("hot").caller("_start") { n++ } probe end { printf("hits: %d\\n", n) }'
        busy, idle = (bench.stylet(["-e", script], Command((bench.hot_call, str(calls))), r"hits: 0\n") if is_probed
                      else Command((bench.hot_call, str(calls))) for calls in (CALLS, 0))
        return Loop(busy, idle, CALLS)

    plain, probed = loop(False), loop(True)
    times = Times([plain, probed], bench.rounds)
    call = times.call_ns(plain)
    added = times.call_ns(probed) - call
    yield Row("a probe whose `.caller` test fails", "adds at most the unprobed call's time",
              f"adds {added:.2f} ns: {added / call:.2f} times {call:.2f} ns", added <= call, "not tried", jumps(bench, 1))


def profile_slowdown(bench: Bench) -> Iterator[Row]:
    """Start-up is left out, by the difference from a run that does next to nothing."""
    program, rounds, limit = bench.build("workloads/watched.c"), 300_000_000, 2
    profile = (str(bench.stylet_path), "profile", "-o", str(bench.folder / "profile.trace"), "--")
    plain, sampled = (Loop(Command((*prefix, program, str(rounds))), Command((*prefix, program, "0")), rounds)
                      for prefix in ((), profile))
    paired = Paired(busy_seconds(plain, bench.rounds), busy_seconds(sampled, bench.rounds), 9 * bench.rounds)
    yield Row("`stylet profile` at 1 kHz", f"slows the program by under {limit}%",
              paired.describe(lambda ratio: f"{ratio - 1:.1%}"), paired.ratio < 1 + limit / 100, "not tried")

    watcher = bench.build("programs/interruptions.c")
    ours, bare = (median(float(Command(argv).run()[1]) - float(Command((watcher,)).run()[1]) for _ in range(2 * bench.rounds))
                  for argv in ((*profile, watcher), (watcher, "sampled")))
    yield Row("the same, as interruptions that a program sees", f"under {limit}% of its time", f"{ours:.1f}%",
              ours < limit, "not tried", f"{bare:.1f}%: the kernel's signals")
