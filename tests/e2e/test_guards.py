"""Where Stylet holds back rather than do harm."""
from support import TARGET, StyletTest


class Guards(StyletTest):
    def test_libunwind_is_never_shown_a_stub(self) -> None:
        program = self.build("tail_throw.cc", "-Wl,--no-as-needed", "-l:libunwind.so.8")
        outcome = self.probe_unharmed(f"probe {TARGET}.return {{ println(1) }}", program)
        self.assertEqual((outcome.stdout, outcome.output), ("caught\n", ""))
        self.assertRegex(outcome.stderr, "2 calls .*libunwind.so.8")

    def test_the_output_overwrites_neither_program_nor_script(self) -> None:
        program, script = self.build("calls.c"), self.write("script", "probe oneshot { }", 0o666)
        (self.folder / program).chmod(0o777)
        before = [(self.folder / name).read_bytes() for name in (program, script)]
        self.expect_refusal(self.stylet("record", "-o", "calls", "--", program), "overwrite the program")
        self.expect_refusal(self.stylet("run", script, "-o", "script"), "overwrite the script")
        self.assertEqual([(self.folder / name).read_bytes() for name in (program, script)], before)
