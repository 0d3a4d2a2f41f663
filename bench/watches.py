"""What a watch costs: at a write of its variable, and at writes beside it."""
from collections.abc import Iterator

from floors import floor_ns
from measure import Bench, Command, Loop, Row, Times

WRITES, GDB_WRITES, NEIGHBOUR_ROUNDS = 30_000, 5_000, 500_000_000


def watches(bench: Bench) -> Iterator[Row]:
    program, least_ratio, most_added_ns = bench.build("workloads/watched.c"), 10, 0.5

    def ours(writes: int, *options: str) -> Command:
        """The condition holds at the last write alone, which shows that it was tested to the end."""
        script = f'probe process.condition(state.watched == {writes}) {{ printf("hit %d\\n", $state->watched) }}'
        return bench.stylet([*options, "-e", script], Command((program, str(writes))), rf"hit {writes}\n")

    def gdb(writes: int) -> Command:
        orders = ("break main", "run", f"watch state.watched if state.watched == {writes}", "continue")
        return Command(("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                        *(word for order in orders for word in ("-ex", order)), "--args", program, str(writes)),
                       rf"(?s)Hardware watchpoint.*New value = {writes}\n", most_rounds=bench.PEER_ROUNDS)

    usual = Loop(ours(WRITES + 1), ours(1), WRITES)
    slow = Loop(ours(GDB_WRITES + 1, "--slow-watch"), ours(1, "--slow-watch"), 3 * GDB_WRITES)
    peer = Loop(gdb(GDB_WRITES + 1), gdb(1), GDB_WRITES)
    times = Times([usual, slow, peer], bench.rounds)
    ours_us, slow_us, gdb_us = (times.call_ns(loop) / 1000 for loop in (usual, slow, peer))
    yield Row("a write under a conditional watch", f"{least_ratio} times cheaper than gdb's",
              f"{ours_us:.1f} µs: {gdb_us / ours_us:.1f} times cheaper", gdb_us >= least_ratio * ours_us, f"gdb: {gdb_us:.0f} µs",
              f"{floor_ns(bench, 'watch') / 1000:.1f} µs: the kernel's signal")
    yield Row("a write to a page under `--slow-watch`", "", f"{slow_us:.1f} µs", None, "")

    busy, idle = (Command((program, str(rounds), str(rounds))) for rounds in (NEIGHBOUR_ROUNDS, 1))
    script = ["-e", 'probe process.variable("state.watched").write { printf("hit %d\\n", $value) }']
    alone = Loop(busy, idle, 2 * NEIGHBOUR_ROUNDS)
    watched = Loop(bench.stylet(script, busy, "hit 1\n"), bench.stylet(script, idle, "hit 1\n"), alone.calls)
    times = Times([alone, watched], bench.rounds)
    alone_ns, watched_ns = times.call_ns(alone), times.call_ns(watched)
    yield Row("a write beside a watched variable", f"free: no trap, so adds under {most_added_ns} ns",
              f"adds {watched_ns - alone_ns:.2f} ns to {alone_ns:.2f} ns",
              watched_ns - alone_ns < most_added_ns, "not tried")

    # A whole run's time also shows what the core's other thread was doing.
    bursts, limit = Command((bench.build("programs/neighbours.c"),)), 3
    pairs = [(float(bursts.run()[1]), float(bench.stylet(script, bursts, "").run()[1])) for _ in range(4 * bench.rounds)]
    alone_ns, watched_ns = min(ns for ns, _ in pairs), min(ns for _, ns in pairs)
    percent = 100 * (watched_ns / alone_ns - 1)
    yield Row("the same, in the quickest of many short bursts", f"free: under {limit}% slower", f"{percent:.1f}%", percent < limit, "not tried")
