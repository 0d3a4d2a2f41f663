"""The five stock workloads."""
from measure import BENCH, Bench, Command


def cc1_path() -> str:
    return Command(("gcc", "-print-prog-name=cc1")).run()[1].strip()


def stock_commands(bench: Bench) -> dict[str, Command]:
    workloads = BENCH / "workloads"
    text, source = (bench.write(name, Command(("python3", str(workloads / generator))).run()[1])
                    for name, generator in (("text.txt", "gen_text.py"), ("big.c", "gen_c.py")))
    return {
        "python3": Command(("python3", str(workloads / "calls_dicts.py"))),
        "sqlite3": Command(("sqlite3", ":memory:"), stdin=str(workloads / "insert_join.sql")),
        "lua5.4": Command(("lua5.4", str(workloads / "tables.lua"))),
        "gzip": Command(("gzip", "-c", text)),
        "cc1": Command((cc1_path(), "-quiet", "-O2", source, "-o", "-")),
    }
