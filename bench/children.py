"""What following a child costs."""
from collections.abc import Iterator
from dataclasses import replace

from clients import ABSENT, runtimes
from measure import BENCH, Bench, Command, Failure, Row, Times

COMMANDS, FACTOR = 1000, 3


def shell_loop(commands: int) -> tuple[str, ...]:
    return ("/bin/sh", "-c", f"i=0; while [ $i -lt {commands} ]; do /bin/true; i=$((i + 1)); done")


def followed_children(bench: Bench) -> Iterator[Row]:
    alone = Command(shell_loop(COMMANDS))
    followed: list[Command] = []
    for runtime in filter(None, runtimes(bench)):
        client = f"{runtime.client}.idle.so"
        Command(("gcc", "-O2", "-shared", "-fPIC", "-DLINUX", "-DX86_64", f"-I{runtime.root}/include", "-o", client,
                 str(BENCH / "programs/idle_client.c"))).run()
        drrun = ("env", f"DYNAMORIO_CONFIGDIR={bench.folder}", str(runtime.root / "bin64/drrun"),
                 *(() if followed else ("-mode", "probe")), "-c", client)
        if Command((*drrun, "speak", "--", *shell_loop(3))).run()[1].count("started") != 4:
            raise Failure(f"{runtime.root} does not follow each child")
        followed.append(replace(alone, argv=(*drrun, "--", *alone.argv), most_rounds=bench.PEER_ROUNDS))
    times = Times([alone, *followed], min(bench.rounds, 3))
    ours, *by_peer = (times.least[command] for command in followed)
    comparison = f": {by_peer[0] / ours:.1f} times faster" if by_peer else ""
    yield Row(f"a shell loop of {COMMANDS:,} commands, followed by an idle client", f"{FACTOR} times faster than DynamoRIO",
              f"{ours:.1f} s, and {times.least[alone]:.1f} s alone{comparison}", FACTOR * ours <= by_peer[0] if by_peer else None,
              f"DynamoRIO: {by_peer[0]:.1f} s" if by_peer else ABSENT)
