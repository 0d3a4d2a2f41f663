"""Runs the fuzz targets, one after another: briefly and with a fixed seed, or for a time.

A long run keeps its corpus beside the program. An input that fails is saved there too; to run it alone, give
its path in place of a target's name.
"""

import argparse
import ast
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
C_STRING = r'"(?:[^"\\\n]|\\.)*"'
SHORT_RUN_SCRIPTS = 120


def unquoted(literals: str) -> str:
    text = "".join(piece[1:-1] for piece in re.findall(C_STRING, literals))
    return re.sub(r"\\(.)", lambda escape: {"n": "\n", "t": "\t"}.get(escape[1], escape[1]), text)


def scripts() -> list[str]:
    """Those of the examples, the commands, the tests and the manual."""
    found = [path.read_text() for folder in ("examples", "src/cli") for path in (ROOT / folder).rglob("*.stp")]
    points = {"BEGIN": "begin", "ON_ENTRY": 'process.function("f")', "ON_RETURN": 'process.function("f").return'}
    for path in (ROOT / "tests/unit").rglob("*_test.c"):
        for macro, literals in re.findall(rf"(\w*)\(?((?:{C_STRING}\s*)+)", path.read_text()):
            text = unquoted(literals)
            found.append(f"probe {points[macro]} {{ {text} }}" if macro in points else text)
    for path in (ROOT / "tests/e2e").rglob("test_*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        found += [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    for path in (ROOT / "docs").rglob("*.md"):
        found += re.findall(r"^```\w*\n(.*?)^```", path.read_text(), re.M | re.S)
    return sorted({text for text in found if re.search(r"\bprobe .*\{", text) and len(text) < 4000})


def words(*folders: str) -> set[str]:
    """The short literals of a parser, and the functions of the script library."""
    found: set[str] = set()
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.*")):
        found.update(re.findall(r'"([!#-\[\]-~]{2,24})"', path.read_text()))
        found.update(re.findall(r"^(?:function |[A-Z]+\()(\w+)", path.read_text(), re.M))
    return {word for word in found if "/" not in word}


def gather(name: str, seeds: Path, is_short: bool) -> set[str]:
    """Writes the seeds that the target cannot make by itself, and returns its dictionary."""
    texts: list[str] = []
    dictionary: set[str] = set()
    own = (ROOT / "tests/fuzz/samples/scripts.txt").read_text().splitlines()
    if name == "script":
        texts = own + (random.Random(1).sample(scripts(), SHORT_RUN_SCRIPTS) if is_short else scripts())
        dictionary = words("src/script")
    elif name == "probe_point":
        texts = [point for line in own for point in re.findall(r"probe ([^{]*) \{", line)]
        dictionary = words("src/script/parse")
    elif name in ("configuration", "tool_file", "options"):
        texts = [path.read_text() for path in sorted(ROOT.glob("src/**/*.drrun64")) if name == "tool_file"]
        dictionary = words("src/deploy")
    for number, text in enumerate(texts):
        (seeds / f"gathered-{number}").write_text(text, errors="replace")
    return dictionary


def fuzz(program: Path, name: str, most_bytes: str, limit: list[str], is_short: bool) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        seeds = Path(folder, "seeds")
        seeds.mkdir()
        dictionary = {"a"} | gather(name, seeds, is_short)
        Path(folder, "words").write_text("".join(f'"{word}"\n' for word in sorted(dictionary)))
        corpus = Path(folder, "corpus") if is_short else program.parent / "corpus" / name
        corpus.mkdir(parents=True, exist_ok=True)
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        run = subprocess.run(
            [program, f"--target={name}", f"--seeds={seeds}", *limit, f"-max_len={most_bytes}", "-dict=words",
             "-timeout=120", "-rss_limit_mb=2048", "-malloc_limit_mb=512", "-close_fd_mask=2", "-reload=0",
             "-print_funcs=0", f"-artifact_prefix={program.parent}/{name}-", corpus, seeds],
            cwd=folder, stderr=subprocess.PIPE, text=True, errors="replace", check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = re.search(r"#(\d+)\s+DONE +cov: (\d+)", run.stderr)
    if run.returncode or not done:
        print(f"{name} FAILED:", *re.sub(r"(?m)^#\d+\t.*\n", "", run.stderr).splitlines()[-120:], sep="\n", flush=True)
        return False
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{name:18} {int(done[1]):10,} runs {int(done[2]):7,} edges {seconds:6.1f} CPU-s", flush=True)
    return True


def repeat(program: Path, saved: Path) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(program), "--target=" + saved.name.split("-")[0], str(saved.resolve())]
        return subprocess.run(command, cwd=folder, check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--seconds", type=int, help="for each target")
    parser.add_argument("targets", nargs="*")
    options = parser.parse_intermixed_args()
    program = options.program.resolve()
    os.environ.setdefault("UBSAN_OPTIONS", "print_stacktrace=1")
    listed = subprocess.run([program, "--list"], stdout=subprocess.PIPE, text=True, check=True).stdout
    targets = {line.split()[0]: line.split()[1:] for line in listed.splitlines()}
    passed = True
    for name in options.targets or targets:
        if name in targets:
            most_bytes, runs = targets[name]
            limit = [f"-max_total_time={options.seconds}"] if options.seconds else ["-seed=1", f"-runs={runs}"]
            passed &= fuzz(program, name, most_bytes, limit, is_short=not options.seconds)
        elif Path(name).is_file():
            passed &= repeat(program, Path(name))
        else:
            parser.error(f"{name} is no saved input and no target; the targets are {', '.join(targets)}")
    return 0 if passed and targets else 1


if __name__ == "__main__":
    sys.exit(main())
