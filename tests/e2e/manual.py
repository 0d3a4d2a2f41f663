"""Reads the manual's fenced blocks, and runs them as a reader would. A fence's first line says what a block is:

console         `$ ` commands, each followed by what it prints. A page's commands run in order in one shell, and each must
                succeed unless the next is `echo $?`. Numbers, units of time, spacing and a histogram's rows may vary,
                and `...` stands for any text or, alone, for any lines.
console exact   the same, but numbers must be as shown
console ranked  the lines that are shown must be there, in any order: for lists that are sorted by time
LANGUAGE FILE   is saved under that name, for a later command
stap, c, json   is compiled or parsed
sh              needs the checkout or root, so only its syntax and its make targets are checked
text            a synopsis, a format or a diagram
"""
import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from support import ENVIRONMENT, PATIENCE_S, ROOT, StyletTest, install

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"(?ms)^ *```([^\n]*)\n(.*?)^ *```$")
ANY = "..."


@dataclass
class Block:
    place: str
    language: str
    detail: str  # the rest of the fence's line
    text: str


@dataclass
class Step:
    place: str
    command: str
    shown: str = ANY
    manner: str = ""


def blocks_of(page: Path) -> list[Block]:
    text = page.read_text()
    blocks = []
    for fence in FENCE.finditer(text):
        language, _, detail = fence[1].partition(" ")
        line = text.count("\n", 0, fence.start()) + 1
        blocks.append(Block(f"{page.name}:{line}", language, detail, textwrap.dedent(fence[2])))
    return blocks


def prose_of(page: Path) -> str:
    return FENCE.sub("", page.read_text())


def is_whole(command: str) -> bool:
    checked = subprocess.run(["bash", "-n"], input=command, capture_output=True, text=True, env=ENVIRONMENT)
    return checked.returncode == 0 and not checked.stderr and not command.endswith("\\\n")


def steps_of(block: Block) -> list[Step]:
    steps = []
    lines = block.text.splitlines(keepends=True)
    while lines:
        assert lines[0].startswith("$ "), f"{block.place}: a console block begins with a command"
        command, shown = lines.pop(0)[2:], ""
        while not is_whole(command):
            assert lines, f"{block.place}: this command never ends: {command}"
            command += lines.pop(0)
        while lines and not lines[0].startswith("$ "):
            shown += lines.pop(0)
        steps.append(Step(block.place, command, shown, block.detail))
    return steps


def shape_of(text: str, keeps_numbers: bool) -> list[str]:
    if not keeps_numbers:
        text = re.sub(r"(?m)(^ *([<>]?-?\d+ \|@* +\d+|~)\n)+", "(rows)\n", text)
        text = re.sub(r"(?<![A-Za-z_\d])(0x[\da-f]+|\d+([,.]\d+)*)", "#", text)
        text = re.sub(r"# (ns|us|ms|s)\b", "# s", text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def fits(step: Step, printed: str) -> bool:
    shown, lines = (shape_of(text, step.manner == "exact") for text in (step.shown, printed))
    patterns = [r"(.*\n)*" if line == ANY else ".*".join(map(re.escape, line.split(ANY))) + "\n" for line in shown]
    whole = "".join(line + "\n" for line in lines)
    if step.manner == "ranked":
        return (ANY in shown or len(shown) == len(lines)) and all(re.search(f"(?m)^{pattern}", whole) for pattern in patterns)
    return bool(re.fullmatch("".join(patterns), whole))


class ReaderTest(StyletTest):
    """Stylet is installed in the class's folder. Each session has a folder that looks like a built checkout."""

    prefix: Path

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.prefix = cls.folder / "installed"
        install(cls.prefix)
        (cls.folder / "build").mkdir()
        for part in ("bin", "include", "lib", "lib/stylet/dynamorio"):
            (cls.folder / "build" / Path(part).name).symlink_to(cls.prefix / part)

    def script_for(self, steps: Sequence[Step], home: Path) -> str:
        start = (f"umask 022; mkdir {home} {home}.printed; mkdir -m 700 {home}.run; cd {home}\n"
                 f"ln -s {self.folder}/build {self.prefix}/share/doc/stylet/examples .\n"
                 f"export HOME={home} XDG_RUNTIME_DIR={home}.run PATH={self.prefix}/bin:$PATH PKG_CONFIG_PATH={self.prefix}/lib/pkgconfig\n"
                 "with_status() { return $1; }; last_status=0\n")
        return start + "".join(f"with_status $last_status\n{{ {step.command}\n}} </dev/null &>{home}.printed/{number}\n"
                               "last_status=$?; echo $last_status\n" for number, step in enumerate(steps)) + "jobs -r >&2\n"

    def follow(self, steps: Sequence[Step]) -> None:
        handle, script = tempfile.mkstemp(".sh", dir=self.folder)
        os.close(handle)
        home = Path(script).with_suffix("")
        self.write(Path(script).name, self.script_for(steps, home))
        with self.started("bash", script) as shell:
            try:
                statuses, left = shell.communicate(timeout=3 * PATIENCE_S)
            except subprocess.TimeoutExpired:
                self.fail("the last of these never ended:\n" + "".join(
                    f"$ {step.command}{output.read_text(errors='replace')[:1000]}" for number, step in enumerate(steps)
                    if (output := Path(f"{home}.printed/{number}")).exists()))
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
        self.assertEqual(len(statuses.split()), len(steps), f"the shell ended early: {left}")
        for number, (step, status) in enumerate(zip(steps, statuses.split())):
            printed = Path(f"{home}.printed/{number}").read_text(errors="replace")
            may_fail = [later.command for later in steps[number + 1:number + 2]] == ["echo $?\n"]
            with self.subTest(step.place):
                self.assertTrue((status == "0" or may_fail) and fits(step, printed),
                                f"\n$ {step.command.strip()}\nended with {status}, and printed:\n{printed[:4000]}")
        self.assertEqual(left, "", "these were left running")


def saving(block: Block, name: str) -> Step:
    return Step(block.place, f"printf %s {shlex.quote(block.text)} >{shlex.quote(name)}", "")
