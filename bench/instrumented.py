"""Clients that instrument every block. DynamoRIO joins when PEER_DYNAMORIO names a build of it."""
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from clients import ABSENT
from measure import Bench, Command, Failure, Row, Times
from stock import stock_commands

LIMITS = {"bbcount": ("counting blocks", 2.0), "inscount": ("counting instructions", 2.4), "drcov": ("coverage", 1.6)}


def launchers(bench: Bench, root: Path) -> dict[str, tuple[str, ...]]:
    """For the clients that are there. DynamoRIO's build tree has its samples elsewhere than an installation."""
    drrun = str(root / "bin64/drrun")
    found: dict[str, tuple[str, ...]] = {}
    for name in ("bbcount", "inscount"):
        for sample in (root / f"samples/bin64/lib{name}.so", root / f"api/bin/lib{name}.so"):
            if sample.exists():
                found[name] = (drrun, "-c", str(sample), "--")
    tool = {"drcov": (drrun, "-t", "drcov", "-logdir", str(bench.folder), "--")}
    return {**found, **(tool if (root / "tools/drcov.drrun64").exists() else {})}


def instrumented(bench: Bench) -> Iterator[Row]:
    peer = os.environ.get("PEER_DYNAMORIO") if bench.wants_peer else None
    ours = launchers(bench, bench.stylet_path.parents[1] / "dynamorio")
    theirs = launchers(bench, Path(peer)) if peer else {}
    ratios: dict[tuple[str, ...], dict[str, float]] = {launcher: {} for launcher in (*ours.values(), *theirs.values())}
    for program, alone in stock_commands(bench).items():
        commands: dict[tuple[str, ...], Command] = {
            launcher: replace(alone, argv=(*launcher, *alone.argv), most_rounds=5 if launcher in ours.values() else 1)
            for launcher in ratios}
        times = Times([alone, *commands.values()], min(bench.rounds, 5))
        for launcher, command in commands.items():
            if launcher in ours.values() and times.output[command] != times.output[alone]:
                raise Failure(f"{program} prints something else when it is instrumented")
            ratios[launcher][program] = times.least[command] / times.least[alone]
    for name, (subject, limit) in LIMITS.items():
        each = ratios[ours[name]]
        mean = geometric_mean(each.values())
        yield Row(f"{subject}, five stock programs", f"at most {limit} times native",
                  f"{mean:.2f} times: " + ", ".join(f"{program} {ratio:.2f}" for program, ratio in each.items()),
                  mean <= limit,
                  f"DynamoRIO's {name}: {geometric_mean(ratios[theirs[name]].values()):.2f} times" if name in theirs
                  else ABSENT)
