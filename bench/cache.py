"""The code cache with no client, beside Valgrind. DynamoRIO joins when PEER_DYNAMORIO names a build of it."""
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from clients import ABSENT
from measure import ENVIRONMENT, Bench, Command, Failure, Paired, Row, Times, noting_memory
from stock import stock_commands

LIMITS = {"python3": 1.4, "sqlite3": 1.4, "lua5.4": 1.3, "gzip": 1.05, "cc1": 2.0}
MOST_MB = 35


def under(command: Command, *launcher: str, rounds: int = 1000) -> Command:
    return replace(command, argv=(*launcher, *command.argv), most_rounds=rounds)


def cached(bench: Bench, command: Command, *options: str) -> Command:
    return under(command, str(bench.stylet_path.parents[1] / "dynamorio/bin64/drrun"), *options, "--")


def peers(bench: Bench, command: Command) -> dict[str, list[Command]]:
    """Each with the settings of which the best counts."""
    found: dict[str, list[Command]] = {}
    if bench.wants_peer and (root := os.environ.get("PEER_DYNAMORIO")):
        found["DynamoRIO"] = [under(command, f"{root}/bin64/drrun", *options, "--", rounds=2) for options in ((), ("-disable_traces",))]
    if bench.wants_peer and shutil.which("valgrind", path=ENVIRONMENT["PATH"]):
        found["Valgrind"] = [under(command, "valgrind", "-q", "--tool=none", rounds=1)]
    return found


def compare(bench: Bench, subject: str, alone: Command, limits: dict[tuple[str, ...], float], pairs: int) -> Iterator[Row]:
    others = peers(bench, alone)
    times = Times([alone, *(command for settings in others.values() for command in settings)], 2)
    by_peers = "; ".join(f"{name}: {min(times.least[command] for command in settings) / times.least[alone]:.2f} times"
                         for name, settings in others.items())

    def seconds(command: Command) -> float:
        taken, output = command.run()
        if output != times.output[alone]:
            raise Failure(f"{subject} prints something else in the cache")
        return taken

    for options, limit in limits.items():
        paired = Paired(partial(seconds, alone), partial(seconds, cached(bench, alone, *options)), pairs)
        yield Row(f"{subject} in the code cache" + (f", with `{options[0]}`" if options else ""), f"at most {limit} times native",
                  paired.describe("{:.2f}".format) + f" times {paired.alone:.3f} s", paired.ratio <= limit, by_peers or ABSENT)


def peak_mb(bench: Bench, command: Command) -> float:
    peak = bench.folder / "peak"
    Command(noting_memory(str(peak), command.argv)).run()
    return int(peak.read_text()) / 1024


def code_cache(bench: Bench) -> Iterator[Row]:
    commands = stock_commands(bench)
    for name, alone in commands.items():
        # A narrow margin takes more runs to see.
        yield from compare(bench, name, alone, {(): LIMITS[name]}, bench.rounds * (5 if LIMITS[name] < 1.1 else 1))
    cc1 = commands["cc1"]
    alone_mb = peak_mb(bench, cc1)
    added = peak_mb(bench, cached(bench, cc1)) - alone_mb
    by_peer = [peak_mb(bench, command) - alone_mb for command in peers(bench, cc1).get("DynamoRIO", [])]
    yield Row("memory that the code cache adds to cc1", f"at most {MOST_MB} MB", f"{added:.0f} MB", added <= MOST_MB,
              f"DynamoRIO: {min(by_peer):.0f} MB" if by_peer else ABSENT)


def code_cache_start(bench: Bench) -> Iterator[Row]:
    limits: dict[tuple[str, ...], float] = {(): 6, ("-persist", "-persist_dir", str(bench.folder / "persisted")): 3}
    yield from compare(bench, "`python3 -c pass`", Command(("python3", "-c", "pass")), limits, 4 * bench.rounds)
