"""For tests that attach: programs that take orders on their standard input, and what /proc shows of them."""
import contextlib
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from support import ENVIRONMENT, PATIENCE_S, PROGRAMS, TARGET, Outcome, StyletTest

COUNT = f"global n probe {TARGET} {{ n++ }} probe end {{ print(n) }}"
TIMED = (f"global t probe {TARGET}.return {{ t <<< gettimeofday_ns() - @entry(gettimeofday_ns()) }}"
         "probe end { print(@count(t)) }")
# Timers start once the probes are in.
ANNOUNCE = 'global announced probe timer.ms(1) { if (!announced++) println("attached") }'


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting until {what}")
        time.sleep(0.001)


def read_line(stream: IO[str] | None) -> str:
    """Unbuffered, so that communicate() gets the rest."""
    assert stream
    line = b""
    while not line.endswith(b"\n"):
        if not select.select([stream], [], [], PATIENCE_S)[0]:
            raise AssertionError(f"gave up waiting for a line, after {line!r}")
        if not (byte := os.read(stream.fileno(), 1)):
            break
        line += byte
    return line.decode(errors="replace").rstrip("\n")


def threads_of(pid: int) -> list[int]:
    return sorted(map(int, os.listdir(f"/proc/{pid}/task")))


def status_of(tid: int, key: str) -> str:
    return str(re.findall(rf"(?m)^{key}:\s*(\S+)", Path(f"/proc/{tid}/status").read_text())[0])


def children_of(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def all_threads_are(pid: int, states: str) -> bool:
    return all(status_of(tid, "State") in states for tid in threads_of(pid))


def mappings_of(pid: int) -> list[list[str]]:
    return [line.split(maxsplit=5) for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]


def code_of(pid: int) -> Iterator[tuple[str, int, bytes]]:
    """The path, file offset and bytes of each mapping of the program's own code."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for span, rights, offset, _, _, *path in mappings_of(pid):
            if "x" in rights and path and path[0] != "[vsyscall]" and "stylet-agent" not in path[0]:
                start, end = (int(address, 16) for address in span.split("-"))
                yield path[0], int(offset, 16), os.pread(memory.fileno(), end - start, start)


def changed_modules(pid: int) -> list[str]:
    changed = []
    for path, offset, code in code_of(pid):
        if path == "[vdso]":
            original = next(ours for name, _, ours in code_of(os.getpid()) if name == path)
        else:
            with open(path, "rb") as file:
                original = os.pread(file.fileno(), len(code), offset).ljust(len(code), b"\0")
        if code != original:
            changed.append(path)
    return changed


class Running:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process, self.pid = process, process.pid

    def line(self) -> str:
        return read_line(self.process.stdout)

    def tell(self, order: str) -> None:
        assert self.process.stdin
        os.write(self.process.stdin.fileno(), f"{order}\n".encode())

    def ask(self, order: str) -> str:
        self.tell(order)
        return self.line()

    def finish(self, signal_number: int = 0) -> Outcome:
        """Closes its input, and waits."""
        if signal_number:
            self.process.send_signal(signal_number)
        stdout, stderr = self.process.communicate(timeout=PATIENCE_S)
        return Outcome(self.process.returncode, stdout, stderr)


class LiveTest(StyletTest):
    @classmethod
    def build_go(cls, source: str, *flags: str, name: str = "") -> str:
        name = name or Path(source).stem
        cache = Path(os.environ.get("STYLET_GO_CACHE", cls.folder / "go-cache"))
        subprocess.run(["go", "build", *flags, "-o", cls.folder / name, PROGRAMS / source], check=True,
                       env={**ENVIRONMENT, "GOCACHE": str(cache), "HOME": str(cls.folder)})
        return f"./{name}"

    @contextlib.contextmanager
    def running(self, *argv: str) -> Iterator[Running]:
        with self.started(*argv) as process:
            program = Running(process)
            if (line := program.line()) != "ready":
                self.fail(f"{argv} said {line!r}: {program.finish(signal.SIGKILL)}")
            yield program

    @contextlib.contextmanager
    def attached(self, pid: int, script: str = COUNT, *options: str) -> Iterator[Running]:
        with self.started("./stylet", "run", "-e", f"{script} {ANNOUNCE}", *options, "-p", str(pid)) as process:
            stylet = Running(process)
            if (line := stylet.line()) != "attached":
                self.fail(f"did not attach: {line} {stylet.finish(signal.SIGKILL)}")
            yield stylet

    def interrupt(self, stylet: Running) -> str:
        """Ends the run as Ctrl-C does. Returns what the script printed."""
        outcome = stylet.finish(signal.SIGINT)
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        return outcome.stdout

    def expect_clean(self, pid: int) -> None:
        self.assertEqual(changed_modules(pid), [])
        self.assertEqual(status_of(pid, "TracerPid"), "0")
        self.assertNotIn("stylet-run", Path(f"/proc/{pid}/maps").read_text())
        self.assertEqual([span for span, rights, _, _, _, *path in mappings_of(pid) if "x" in rights and not path], [])
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                self.assertNotIn("memfd:stylet", os.readlink(descriptor))

    def expect_success(self, program: Running, stdout: str = "") -> None:
        self.assertEqual(program.finish(), Outcome(0, stdout, ""))

    def expect_round(self, program: Running, pid: int = 0, script: str = COUNT) -> None:
        """For servant.c: calls are counted while Stylet is attached, and work before and after."""
        self.assertEqual(program.ask("call 3"), "3")
        with self.attached(pid or program.pid, script) as stylet:
            self.assertEqual(program.ask("call 7"), "7")
            self.assertEqual(self.interrupt(stylet), "7")
        self.assertEqual(program.ask("call 2"), "2")
