"""Builds programs in a scratch folder and runs them under Stylet, never as root."""
import contextlib
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import unittest
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/e2e/programs"
STYLET = Path(os.environ.get("STYLET", ROOT / "build/bin/stylet"))
# The system's own programs, whatever else the user has installed.
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LC_ALL": "C"}
PATIENCE_S = 60
STYLET_FAILED = 125
TARGET = 'process.function("target")'


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str
    output: str = ""  # the script's, when it went to a file


def tool_output(*argv: str | Path) -> str:
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT).stdout


def unprivileged() -> dict[str, Any]:
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def install(prefix: Path | str, stage: Path | str = "") -> None:
    """Naming the one component keeps CMake from the list of the user's own installation, which `make uninstall` reads."""
    subprocess.run(["env", f"DESTDIR={stage}", "cmake", "--install", STYLET.parents[1], "--prefix", prefix, "--component", "Unspecified"],
                   check=True, stdout=subprocess.DEVNULL)


class StyletTest(unittest.TestCase):
    """The tests of a class share a folder, which holds a copy of the command and nothing else of the build."""

    folder: Path
    maxDiff = 4000

    @classmethod
    def setUpClass(cls) -> None:
        os.umask(0o022)
        cls.folder = Path(tempfile.mkdtemp(prefix="stylet-test-")).resolve()
        cls.addClassCleanup(shutil.rmtree, cls.folder)
        if user := unprivileged():
            os.chown(cls.folder, user["user"], user["group"])
        shutil.copy(STYLET, cls.folder / "stylet")

    @classmethod
    def build(cls, source: str, *flags: str, name: str = "", compiler: str = "") -> str:
        """Returns the path to run it by."""
        name = name or Path(source).stem
        compiler = compiler or ("g++" if source.endswith(".cc") else "gcc")
        subprocess.run([compiler, "-O2", "-pthread", "-o", cls.folder / name, PROGRAMS / source, *flags], check=True)
        return f"./{name}"

    def write(self, name: str, content: str, mode: int = 0o644) -> str:
        (self.folder / name).write_bytes(content.encode())
        (self.folder / name).chmod(mode)
        return f"./{name}"

    @contextlib.contextmanager
    def started(self, *argv: str) -> Iterator["subprocess.Popen[str]"]:
        """In a process group of its own, as a shell would start it."""
        with subprocess.Popen(argv, cwd=self.folder, env=ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, text=True, errors="replace", start_new_session=True,
                              preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                              **unprivileged()) as process:
            try:
                yield process
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def execute(self, *argv: str, stdin: str = "") -> Outcome:
        with self.started(*argv) as process:
            stdout, stderr = process.communicate(stdin, timeout=PATIENCE_S)
        return Outcome(process.returncode, stdout, stderr)

    def stylet(self, *arguments: str, stdin: str = "") -> Outcome:
        return self.execute("./stylet", *arguments, stdin=stdin)

    def probe(self, script: str, *command: str, options: Sequence[str] = (), stdin: str = "") -> Outcome:
        """Keeps the script's output apart from the program's."""
        output = self.folder / "output"
        output.unlink(missing_ok=True)
        target = ("--", *command) if command else ()
        outcome = self.stylet("run", "-e", script, *options, "-o", output.name, *target, stdin=stdin)
        outcome.output = output.read_text() if output.exists() else ""
        return outcome

    def probe_unharmed(self, script: str, *command: str, options: Sequence[str] = (), stdin: str = "") -> Outcome:
        """Checks that the program succeeds, and prints what it prints alone."""
        alone = self.execute(*command, stdin=stdin)
        self.assertEqual(alone.status, 0, f"fails without Stylet: {alone.stderr}")
        probed = self.probe(script, *command, options=options, stdin=stdin)
        self.assertEqual((probed.status, probed.stdout), (0, alone.stdout), probed.stderr)
        return probed

    def expect(self, script: str, command: Sequence[str], wanted: str, options: Sequence[str] = ()) -> None:
        """Checks also that the program is unharmed and that Stylet has no complaint."""
        outcome = self.probe_unharmed(script, *command, options=options)
        self.assertEqual((outcome.output, outcome.stderr), (wanted, ""))

    def expect_counts(self, point: str, command: Sequence[str], entries: int, returns: int | None = None) -> None:
        self.expect(f"global entries, returns probe {point}.call {{ entries++ }} probe {point}.return {{ returns++ }}"
                    'probe end { printf("%d %d", entries, returns) }',
                    command, f"{entries} {entries if returns is None else returns}")

    def expect_refusal(self, outcome: Outcome, *words: str, status: int = STYLET_FAILED) -> None:
        self.assertEqual(outcome.status, status, outcome.stderr)
        self.assertRegex(outcome.stderr, "(?m)^stylet: ")
        for word in words:
            self.assertIn(word, outcome.stderr)

    def listed(self, point: str) -> list[str]:
        outcome = self.stylet("list", point)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        return outcome.stdout.splitlines()


class ClientTest(StyletTest):
    """The folder also holds the tree for C clients, laid out as the build has it."""

    root: Path

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.root = cls.folder / "dynamorio"
        shutil.copytree(STYLET.parents[1] / "dynamorio", cls.root, symlinks=True)
        (cls.folder / "bin").mkdir()
        (cls.folder / "stylet").rename(cls.folder / "bin/stylet")
        (cls.folder / "stylet").symlink_to("bin/stylet")

    @classmethod
    def build_client(cls, source: str, *flags: str, name: str = "") -> str:
        """The source is in tests/e2e/clients."""
        return cls.build(str(PROGRAMS.parent / "clients" / source), "-fPIC", "-shared", "-DLINUX", "-DX86_64", f"-I{cls.root}/include",
                         f"-I{cls.root}/ext/include", *flags, name=name or f"lib{Path(source).stem}.so")
