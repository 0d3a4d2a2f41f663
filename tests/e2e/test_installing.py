"""An installation works wherever it is put. `make test-packages` does the rest: a clone, the tarball and the Debian package."""
import contextlib
import os
import pty
import re
import select
import shutil
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

from support import ENVIRONMENT, PATIENCE_S, ROOT, StyletTest, install, unprivileged

# What is typed before a tab, and the line that it becomes.
COMPLETIONS = {"stylet doc": "stylet doctor", "stylet --vers": "stylet --version", "stylet run --prom": "stylet run --prometheus",
               "stylet exec -no_f": "stylet exec -no_follow_children", "stylet service sp": "stylet service spawn",
               "stylet export --format cal": "stylet export --format callgrind", "stylet report --format h": "stylet report --format html",
               "stylet trace --format=j": "stylet trace --format=json", "stylet record -- sha256s": "stylet record -- sha256sum",
               "stylet report a-long": "stylet report a-long-name.trace"}


class Installed(StyletTest):
    prefix: Path

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        (cls.folder / "stylet").unlink()
        install("/opt/tool", cls.folder / "staged")
        cls.prefix = (cls.folder / "staged/opt/tool").rename(cls.folder / "moved away")
        (cls.folder / "stylet").symlink_to(cls.prefix / "bin/stylet")

    def commands(self) -> list[str]:
        return re.findall(r"(?m)^  ([a-z]+) ", self.stylet("--help").stdout)

    def test_scripts_recordings_and_clients_work(self) -> None:
        shutil.copy(ROOT / "tests/packaging/use", self.folder)
        outcome = self.execute("./use", str(self.prefix), "running", "building")
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))

    def test_nothing_leads_back_to_the_checkout(self) -> None:
        for path in self.prefix.rglob("*"):
            self.assertTrue(path.resolve(strict=True).is_relative_to(self.prefix), path)
            if path.is_file() and b"\0" not in (content := path.read_bytes()):
                self.assertNotIn(bytes(ROOT), content, path)

    def test_the_examples_in_the_help_work(self) -> None:
        """Process 1234 stands for one with a client that takes nudges."""
        samples = self.prefix / "lib/stylet/dynamorio/samples/bin64"
        shutil.copy(samples / "libcount_calls.so", self.folder)
        self.execute("mkdir", "run")
        examples = {command: re.findall(r"(?m)^example: (.*)", self.stylet(command, "--help").stdout) for command in self.commands()}
        with self.started("./stylet", "exec", "-c", f"{samples}/libnudged_probes.so", "/dev/null", "--", "sh", "-c", "echo $$; read line") as hosted:
            assert hosted.stdout
            pid = hosted.stdout.readline().strip()
            for command in sorted(examples, key=lambda name: name != "record"):
                self.assertTrue(examples[command], command)
                for example in examples[command]:
                    with self.subTest(example):
                        self.assertIn(f"stylet {command}", example)
                        outcome = self.execute("env", f"PATH={self.folder}:/usr/bin:/bin", f"XDG_RUNTIME_DIR={self.folder}/run",
                                               "bash", "-o", "pipefail", "-c", example.replace("1234", pid))
                        self.assertEqual(outcome.status, 0, outcome.stderr)

    def test_each_page_renders_with_all_that_the_help_says(self) -> None:
        helps = {"stylet": self.stylet("--help").stdout.split("\n", 1)[1],
                 **{f"stylet-{command}": self.stylet(command, "--help").stdout for command in self.commands()},
                 **{path.name: self.execute(str(path), "-help").stdout for path in self.prefix.glob("bin/dr*")}}
        for name, text in helps.items():
            page = self.execute("groff", "-man", "-ww", "-Tascii", "-P-cbou", f"{self.prefix}/share/man/man1/{name}.1")
            self.assertEqual((page.status, page.stderr), (0, ""), name)
            self.assertEqual(set(text.replace("`", "").split()) - set(page.stdout.split()) - {"usage:", "example:"}, set(), name)

    @contextlib.contextmanager
    def terminal(self, *shell: str) -> Iterator[Callable[[str], str]]:
        """Gives a function that types, and returns the next text that is printed between << and >>."""
        master, slave = pty.openpty()
        environment = {**ENVIRONMENT, "PATH": f"{self.folder}:/usr/bin:/bin", "HOME": str(self.folder), "TERM": "vt100"}

        def answer(keys: str) -> str:
            os.write(master, keys.encode())
            shown = ""
            while not (found := re.search("<<(.*)>>", shown)):
                self.assertTrue(select.select([master], [], [], PATIENCE_S)[0], shown)
                shown += os.read(master, 4096).decode()
            return found[1].strip()

        with subprocess.Popen(["setsid", "--ctty", *shell], stdin=slave, stdout=slave, stderr=slave, cwd=self.folder, env=environment,
                              **unprivileged()) as process:
            try:
                yield answer
            finally:
                process.kill()
                os.close(master)
                os.close(slave)

    def test_the_shells_complete(self) -> None:
        self.write("a-long-name.trace", "")
        share = self.prefix / "share"
        for shell, setup in ((("bash", "--norc"), f". '{share}/bash-completion/completions/stylet'"),
                             (("zsh", "-f"), f"bindkey -e; fpath+=('{share}/zsh/site-functions'); autoload compinit; compinit -uD")):
            with self.subTest(shell[0]), self.terminal(*shell) as answer:
                self.assertEqual(answer(f"{setup}; show() {{ echo '<'\"<$*>\"'>'; }}; show ready\n"), "ready")
                self.assertEqual({typed: answer(f"{typed}\t\x01show \n") for typed in COMPLETIONS}, COMPLETIONS)

    def test_the_doctor_agrees_with_what_works(self) -> None:
        report = self.stylet("doctor")
        self.assertEqual(report.status, 0)
        self.assertRegex(report.stdout, r"(?m)^launching a program +yes$")
        self.assertRegex(report.stdout, r"(?m)^C clients +yes$")
        for subject, point in (("samples by time", "timer.profile"), ("samples by CPU counters", "perf.hw.cpu_cycles")):
            works = self.probe(f"probe {point} {{ }}", "true").status == 0
            self.assertRegex(report.stdout, rf"(?m)^{subject} +{'yes' if works else 'no: '}")
