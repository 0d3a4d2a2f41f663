"""C clients under the patch engine. DynamoRIO joins when PEER_DYNAMORIO names a build of it."""
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from floors import floor_ns
from measure import BENCH, Bench, Command, Loop, Paired, Row, Times, busy_seconds

UNPROBED_CALLS, CALLS, PEER_CALLS = 150_000_000, 20_000_000, 2_000_000
ABSENT = "DynamoRIO is absent"


class Runtime:
    """An installation, with the counting client built against it."""

    def __init__(self, bench: Bench, root: Path, is_peer: bool) -> None:
        self.root = root
        self.launcher = (str(root / "bin64/drrun"),) if is_peer else (str(bench.stylet_path), "exec")
        self.client = str(bench.folder / f"libcounting{'_peer' * is_peer}.so")
        extensions = root / "ext/lib64/release"
        linking = ("-DPEER", f"-L{extensions}", f"-Wl,-rpath,{extensions}", "-ldrwrap", "-ldrmgr") if is_peer else ()
        Command(("gcc", "-O2", "-shared", "-fPIC", "-DLINUX", "-DX86_64", f"-I{root}/include", f"-I{root}/ext/include",
                 "-o", self.client, str(BENCH / "programs/counting_client.c"), *linking)).run()

    def counting(self, mode: str, function: str, command: Command, hits: int) -> Command:
        symbols = Command(("nm", *(("-D",) if command.argv[0].startswith("/usr") else ()), command.argv[0])).run()[1]
        offset = re.findall(rf"(?m)^(\w+) T {function}\b", symbols)[0]
        return replace(command, argv=(*self.launcher, "-c", self.client, mode, offset, "--", *command.argv),
                       expected=rf"hits: {hits}\n")

    def hot_loop(self, bench: Bench, mode: str, calls: int) -> Loop:
        busy, idle = (self.counting(mode, "hot", Command((bench.hot_call, str(n))), n * (2 if mode == "wrap" else 1))
                      for n in (calls, 0))
        return Loop(busy, idle, calls)


def runtimes(bench: Bench) -> tuple[Runtime, Runtime | None]:
    peer = os.environ.get("PEER_DYNAMORIO") if bench.wants_peer else None
    return (Runtime(bench, bench.stylet_path.parents[1] / "dynamorio", is_peer=False),
            Runtime(bench, Path(peer), is_peer=True) if peer else None)


def callbacks(bench: Bench) -> Iterator[Row]:
    ours, peer = runtimes(bench)
    plain = Loop(Command((bench.hot_call, str(UNPROBED_CALLS))), Command((bench.hot_call, "0")), UNPROBED_CALLS)
    for subject, limit, mode, peer_modes, wording in (
            ("a probe's C callback", 6, "probe", ("fastest", "pre"), "{:.0f} ns at its fastest, {:.0f} by default"),
            ("`drwrap` before and after", 15, "wrap", ("wrap",), "{:.0f} ns")):
        probed = ours.hot_loop(bench, mode, CALLS)
        peers = [peer.hot_loop(bench, peer_mode, PEER_CALLS) for peer_mode in peer_modes] if peer else []
        times = Times([plain, probed, *peers], bench.rounds)
        call = times.call_ns(plain)
        added, *by_peer = (times.call_ns(loop) - call for loop in (probed, *peers))
        yield Row(subject, f"adds at most {limit} times the unprobed call",
                  f"adds {added:.1f} ns: {added / call:.1f} times {call:.2f} ns", added <= limit * call,
                  "DynamoRIO's drwrap: " + wording.format(*by_peer) if peer else ABSENT,
                  f"{(1 + (mode == 'wrap')) * floor_ns(bench, 'callback'):.1f} ns: saving nine registers around each call")


def rest_of_program(bench: Bench) -> Iterator[Row]:
    """The probed function runs once, and start-up is subtracted."""
    ours, peer = runtimes(bench)
    commands = [Command(("/usr/bin/lua5.4", script)) for script in (str(BENCH / "workloads/tables.lua"), "/dev/null")]

    def under(runtime: Runtime, mode: str) -> Loop:
        busy, idle = (runtime.counting(mode, "luaL_openlibs", command, 1) for command in commands)
        return Loop(busy, idle, 1)

    alone = busy_seconds(Loop(commands[0], commands[1], 1), bench.rounds)
    paired = Paired(alone, busy_seconds(under(ours, "probe"), bench.rounds), 5 * bench.rounds)
    by_peer = peer and Paired(alone, busy_seconds(under(peer, "pre"), bench.PEER_ROUNDS), bench.PEER_ROUNDS)
    yield Row("the rest of lua5.4, with a C client", "within 1% of native",
              paired.describe("{:.3f}".format) + f" times {paired.alone:.2f} s", paired.ratio <= 1.01,
              f"DynamoRIO: {by_peer.ratio:.2f} times" if by_peer else ABSENT)


def client_start_up(bench: Bench) -> Iterator[Row]:
    ours, peer = runtimes(bench)
    alone, factor = Command((bench.hot_call, "1")), 3
    commands = [runtime.counting("wrap", "hot", alone, 2) for runtime in (ours, peer) if runtime]
    times = Times([alone, *commands], 4 * bench.rounds)
    added, *by_peer = (times.added_ms(command, alone) for command in commands)
    yield Row("start-up and exit with a C client", f"{factor} times faster than DynamoRIO",
              f"{added:.1f} ms" + (f": {by_peer[0] / added:.1f} times faster" if peer else ""),
              factor * added <= by_peer[0] if peer else None, f"DynamoRIO: {by_peer[0]:.0f} ms" if peer else ABSENT)
