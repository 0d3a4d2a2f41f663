"""For tests of DynamoRIO's commands. Each test has a home folder of its own."""
import contextlib
import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from live import LiveTest, Running
from support import ClientTest, Outcome, unprivileged


class DeployTest(ClientTest, LiveTest):
    """Lines run in the folder, where bin64/ and samples/ are the installation's. a.so and b.so are announce.c."""

    home: Path
    configs: Path
    program: str  # deployed.c, under a name that no other process has

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build_client("announce.c", name="a.so")
        shutil.copy(cls.folder / "a.so", cls.folder / "b.so")
        cls.program = f"deployed-{cls.folder.name}"
        cls.build("deployed.c", name=cls.program)
        for name in ("bin64", "samples"):
            (cls.folder / name).symlink_to(f"dynamorio/{name}")
        cls.home = cls.folder / "the home"
        cls.configs = cls.home / ".dynamorio"

    def setUp(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)
        self.make_folder(self.home)

    def make_folder(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        if user := unprivileged():
            os.chown(folder, user["user"], user["group"])

    def write_config(self, name: str, text: str) -> Path:
        self.make_folder(self.configs)
        self.write(str(self.configs / name), text)
        return self.configs / name

    def config_for(self, *arguments: str) -> str:
        return f"DYNAMORIO_OPTIONS=-client_lib64 '{self.folder}/a.so;0;{' '.join(arguments)}'\n"

    def command(self, line: str) -> list[str]:
        """Words are parted as a shell would, and the first may set variables."""
        return ["env", f"HOME={self.home}", *shlex.split(line)]

    def run_line(self, line: str, stdin: str = "") -> Outcome:
        return self.execute(*self.command(line), stdin=stdin)

    def expect_lines(self, line: str, *wanted: str, status: int = 0) -> None:
        outcome = self.run_line(line)
        self.assertEqual((outcome.status, outcome.stdout.splitlines(), outcome.stderr), (status, list(wanted), ""), line)

    def expect_error(self, line: str, *words: str, status: int = 1) -> None:
        outcome = self.run_line(line)
        self.assertEqual((outcome.status, outcome.stdout), (status, ""), f"{line}: {outcome.stderr}")
        self.assertRegex(outcome.stderr, "^(ERROR|stylet): ")
        for word in words:
            self.assertIn(word, outcome.stderr)

    @contextlib.contextmanager
    def waiting(self, line: str = "") -> Iterator[Running]:
        """deployed.c after the line, once it is ready."""
        with self.started(*self.command(f"{line} ./{self.program}")) as process:
            program = Running(process)
            while (said := program.line()) != "ready":
                if not said:
                    self.fail(f"{line}: {program.finish()}")
            yield program
