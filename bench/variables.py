"""What the program's variables cost: at a hit, and at start-up."""
from collections.abc import Iterator

from measure import Bench, Command, Loop, Row, Times

CALLS = 100_000_000


def pointer_chain(bench: Bench) -> Iterator[Row]:
    program, limit = bench.build("programs/chain.c"), 2

    def loop(amount: str | None) -> Loop:
        script = f'global n probe process.function("hot") {{ n += {amount} }} probe end {{ printf("sum: %d\\n", n) }}'
        busy, idle = (bench.stylet(["-e", script], Command((program, str(calls))), rf"sum: {calls}\n") if amount
                      else Command((program, str(calls))) for calls in (CALLS, 0))
        return Loop(busy, idle, CALLS)

    plain, counting, reading = loop(None), loop("1"), loop("$p->a->b")
    times = Times([plain, counting, reading], bench.rounds)
    added, call = times.call_ns(reading) - times.call_ns(counting), times.call_ns(plain)
    yield Row("`n += $p->a->b` against `n += 1`", f"adds at most {limit} times the unprobed call",
              f"adds {added:.2f} ns: {added / call:.2f} times {call:.2f} ns", added <= limit * call, "not tried")


def start_up_with_variables(bench: Bench) -> Iterator[Row]:
    """Needs libc6-dbg. Both stop at the first call, and show its argument."""
    alone = Command((bench.hot_call, "1"))
    ours = bench.stylet(["-e", 'probe process("libc.so.6").function("malloc").call { println($$parms); exit() }'],
                        alone, r"bytes=0x")
    gdb = Command(("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "set breakpoint pending on",
                   "-ex", "break __libc_malloc", "-ex", "run", "--args", *alone.argv), r"malloc \(bytes=")
    times = Times([alone, ours, gdb], bench.rounds)
    ours_ms, gdb_ms = times.added_ms(ours, alone), times.added_ms(gdb, alone)
    yield Row("start-up and exit, `$$parms` in libc", "faster than gdb reaches that breakpoint",
              f"{ours_ms:.0f} ms: {gdb_ms / ours_ms:.1f} times faster than gdb's {gdb_ms:.0f} ms", ours_ms < gdb_ms, "not tried")
