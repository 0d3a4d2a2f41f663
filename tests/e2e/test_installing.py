"""An installation works wherever it is put, with the build out of reach."""
import re
import subprocess
from pathlib import Path

from support import STYLET, StyletTest


class Installed(StyletTest):
    prefix: Path

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        (cls.folder / "stylet").unlink()
        subprocess.run(["env", f"DESTDIR={cls.folder}/staged", "cmake", "--install", STYLET.parents[1], "--prefix", "/opt/tool"],
                       check=True, stdout=subprocess.DEVNULL)
        cls.prefix = (cls.folder / "staged/opt/tool").rename(cls.folder / "moved")
        (cls.folder / "stylet").symlink_to(cls.prefix / "bin/stylet")

    def commands(self) -> list[str]:
        return re.findall(r"(?m)^  ([a-z]+) ", self.stylet("--help").stdout)

    def test_a_script_and_a_recording(self) -> None:
        program = self.build("workers.c")
        self.expect_counts('process.function("target")', [program, "threads", "2", "50"], 100)
        self.assertEqual(self.stylet("record", "-f", "target", "--", program, "threads", "2", "50").status, 0)
        self.assertIn("calls: 100\n", self.stylet("info", "stylet.trace").stdout)

    def test_a_client_built_with_pkg_config(self) -> None:
        script = (f"export PKG_CONFIG_PATH={self.prefix}/lib/pkgconfig PATH={self.prefix}/bin:$PATH HOME=$PWD; set -e;"
                  "gcc -shared $(pkg-config --variable=dynamorio_home stylet-client)/samples/count_calls.c"
                  "    $(pkg-config --cflags --libs stylet-client) -o libcount.so;"
                  f"gcc {self.prefix}/share/doc/stylet/examples/trace_client.c $(pkg-config --cflags --libs stylet-trace);"
                  "drrun -c libcount.so libc.so.6 __libc_start_main -- true;"
                  "stylet exec -c libcount.so libc.so.6 __libc_start_main -- true")
        outcome = self.execute("sh", "-c", script)
        self.assertEqual((outcome.status, outcome.stderr), (0, "__libc_start_main: 1 calls\n" * 2))

    def test_each_command_has_a_page_with_an_example(self) -> None:
        self.assertIn("doctor", self.commands())
        for command in self.commands():
            with self.subTest(command):
                page = (self.prefix / f"share/man/man1/stylet-{command}.1").read_text()
                self.assertRegex(page, rf"(?s)\.SH SYNOPSIS\n.*stylet {command}.*\.SH EXAMPLES\n.*stylet {command}")

    def test_bash_completes_commands_and_options(self) -> None:
        script = (f'. {self.prefix}/share/bash-completion/completions/stylet; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1));'
                  '_stylet "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"')
        for words, wanted in ((["re"], "record replay report"), (["record", "--buf"], "--buffer-count --buffer-size"),
                              (["exec", "-no_f"], "-no_follow_children")):
            self.assertEqual(self.execute("bash", "-c", script, "bash", "./stylet", *words).stdout, wanted + "\n")

    def test_the_doctor_agrees_with_what_works(self) -> None:
        report = self.stylet("doctor")
        self.assertEqual(report.status, 0)
        self.assertRegex(report.stdout, r"(?m)^launching a program +yes$")
        self.assertRegex(report.stdout, r"(?m)^C clients +yes$")
        for subject, point in (("samples by time", "timer.profile"), ("samples by CPU counters", "perf.hw.cpu_cycles")):
            works = self.probe(f"probe {point} {{ }}", "true").status == 0
            self.assertRegex(report.stdout, rf"(?m)^{subject} +{'yes' if works else 'no: '}")
