"""`stylet info` on the stored sample trace."""
from support import ROOT, StyletTest

SAMPLE = ROOT / "tests/unit/trace/file/samples/version-1.trace"


class Info(StyletTest):
    def setUp(self) -> None:
        (self.folder / "sample.trace").write_bytes(SAMPLE.read_bytes())

    def lines(self, *arguments: str) -> list[str]:
        outcome = self.stylet("info", *arguments)
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        return outcome.stdout.splitlines()

    def test_it_says_what_the_trace_holds(self) -> None:
        lines = self.lines("sample.trace")
        self.assertEqual(lines[:4], ["calls: 7", "lost: 3", "threads: 3", "processes: 2"])
        self.assertIn("complete: yes", lines)
        self.assertIn("loss: 2, functions that could not be probed", lines)
        self.assertIn("process: 50, exited with 3, /bin/child, run as child", lines)

    def test_the_default_file_is_the_one_that_record_writes(self) -> None:
        (self.folder / "stylet.trace").write_bytes(SAMPLE.read_bytes())
        self.assertEqual(self.lines(), self.lines("sample.trace"))

    def test_text_from_the_file_stays_text(self) -> None:
        lines = self.lines("--threads", "sample.trace")
        self.assertIn(r"process: 40, killed by signal 9, /bin/sample, run as sample -x \x1b[2J\x0acalls: 0", lines)
        self.assertIn(r"thread: 40, process 40, 6 calls, named main\x07", lines)

    def test_a_cut_file_says_what_is_missing(self) -> None:
        cut = self.folder / "cut.trace"
        cut.write_bytes(SAMPLE.read_bytes()[:-1])
        lines = self.lines(str(cut))
        self.assertIn("calls: 7", lines)
        self.assertIn("complete: no", lines)
        self.assertIn("missing: the end: the recording is still going on, or was cut short", lines)

    def test_other_files_are_refused(self) -> None:
        self.expect_refusal(self.stylet("info", self.write("text", "hello\n")), "not a Stylet trace")
        self.expect_refusal(self.stylet("info", "absent"), "cannot open absent")
        self.expect_refusal(self.stylet("info", "."), "not a regular file")
        self.expect_refusal(self.stylet("info", "one", "two"), "one trace file")
