"""What the bare mechanisms cost, with no Stylet."""
from functools import cache

from measure import Bench, Command, Loop, Times

RDTSC_PAIRS = 10_000_000


@cache
def floor_ns(bench: Bench, mechanism: str) -> float:
    command = Command((bench.build("programs/floors.c"), mechanism))
    return min(float(command.run()[1]) for _ in range(bench.rounds))


def jumps(bench: Bench, count: int) -> str:
    return f"{count * floor_ns(bench, 'jump'):.2f} ns: {'a jump' if count == 1 else f'{count} jumps'} out and back"


def two_rdtsc_loop(bench: Bench) -> Loop:
    program = bench.build("programs/two_rdtsc.c")
    return Loop(Command((program, str(RDTSC_PAIRS))), Command((program, "0")), RDTSC_PAIRS)


@cache
def two_rdtsc_ns(bench: Bench) -> float:
    loop = two_rdtsc_loop(bench)
    return Times([loop], bench.rounds).call_ns(loop)
