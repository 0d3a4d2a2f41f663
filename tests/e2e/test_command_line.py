"""Options, streams and exit statuses."""
import os
import signal

from support import PATIENCE_S, TARGET, Outcome, StyletTest

COUNT = f"global n probe {TARGET} {{ n++ }}"
IDLE = "probe begin { }"


class CommandLine(StyletTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("calls.c")

    def test_output_goes_to_standard_output_by_default(self) -> None:
        self.assertEqual(self.stylet("run", "-e", COUNT, "--", "./calls", "2"), Outcome(0, "sum=5\nn=2\n", ""))

    def test_closed_streams_stay_closed_and_take_the_place_of_no_file(self) -> None:
        script = 'probe begin { warn("w"); printf("%300d\\n", 1) } probe process.begin { }'
        for closing, status, streams in (("<&- 2>&-", 0, "1\n"), (">&-", 125, "0\n2\n"), ("<&- >&-", 125, "2\n")):
            with self.subTest(closing):
                self.write("show", 'for fd in 0 1 2; do [ ! -e /proc/$$/fd/$fd ] || open="$open $fd"; done; printf "%s\\n" $open >seen')
                outcome = self.execute("sh", "-c", f'./stylet run -e "$0" -- sh show {closing}', script)
                self.assertEqual((outcome.status, (self.folder / "seen").read_text()), (status, streams))
                self.assertEqual(outcome.stderr, "WARNING: w\nstylet: cannot write the script's output: Bad file descriptor\n" * bool(status))

    def test_the_program_keeps_its_streams(self) -> None:
        outcome = self.probe(IDLE, "sh", "-c", "cat; echo aside >&2", stdin="typed\n")
        self.assertEqual(outcome, Outcome(0, "typed\n", "aside\n"))

    def test_c_takes_a_command_with_quoting(self) -> None:
        self.assertEqual(self.stylet("run", "-e", COUNT, "-c", "./calls '2'"), Outcome(0, "sum=5\nn=2\n", ""))

    def test_arguments_are_pasted_as_tokens_or_strings(self) -> None:
        self.expect('probe $1.return { printf("%d %s %d", $2 * 2, @2, $#) }', ["./calls", "1"], "5 1+2 2",
                    options=[TARGET, "1+2"])

    def test_g_sets_globals(self) -> None:
        self.expect(f'global least = 1, label = "unset" probe {TARGET} {{ if (long_arg(1) >= least) print(label) }}',
                    ["./calls"], "x yx y", options=["-G", "least=8", "-G", "label=x y"])
        self.expect_refusal(self.probe(COUNT, "./calls", options=["-G", "unknown=1"]), "unknown")

    def test_d_sets_limits(self) -> None:
        script = f"global a probe {TARGET} {{ a[long_arg(1)] = 1 }} probe end {{ foreach (k in a) n++; print(n) }}"
        self.expect_refusal(self.probe(script, "./calls", "3000", options=["-D", "MAXMAPENTRIES=2999"]), "overflow")
        self.expect(script, ["./calls", "3000"], "3000", options=["-D", "MAXMAPENTRIES=3000"])
        self.expect_refusal(self.probe(COUNT, "./calls", options=["-D", "MAXNOTHING=1"]), "MAXNOTHING")

    def test_check_runs_nothing(self) -> None:
        outcome = self.stylet("run", "--check", "-e", f'probe begin, {TARGET} {{ print("ran") }}', "--", "./calls")
        self.assertEqual((outcome.status, outcome.stdout), (0, ""))
        self.expect_refusal(self.stylet("run", "--check", "-e", "probe begin { 1 + }"))
        self.expect_refusal(self.stylet("run", "--check", "--listen", "9100", "-e", "global n probe begin { n++ }"), "HOST:PORT")
        self.expect_refusal(self.stylet("run", "--check", "-e", 'probe process("./calls").function("absent") { }'), "absent")

    def test_pass_numbers_are_not_pids(self) -> None:
        for number in range(1, 6):
            self.expect_refusal(self.stylet("run", f"-p{number}", "-e", IDLE), "--check")

    def test_mistakes_are_named(self) -> None:
        self.expect_refusal(self.stylet("rnu"), "rnu", "`run`? See")
        self.expect_refusal(self.stylet("run", "--nonsense", "-e", IDLE), "--nonsense")
        self.expect_refusal(self.stylet("run", "missing.stp"), "missing.stp")
        self.expect_refusal(self.stylet("run", "-e", IDLE, "-T", "soon"), "soon")
        self.expect_refusal(self.stylet("run", "-e", IDLE, "-o", "/no/such/folder/out", "--", "true"), "/no/such/folder/out")

    def test_the_programs_status_is_passed_on(self) -> None:
        outcome = self.probe(COUNT, "./calls", "2", "42")
        self.assertEqual((outcome.status, outcome.output), (42, "n=2\n"))

    def test_death_by_a_signal_is_128_and_its_number(self) -> None:
        for death in (signal.SIGTERM, signal.SIGSEGV, signal.SIGKILL):
            with self.subTest(death.name):
                outcome = self.probe('global n probe process("libc.so.6").function("kill") { n++ }',
                                     "sh", "-c", f"ulimit -c 0; kill -{death.value} $$")
                self.assertEqual((outcome.status, outcome.output), (128 + death, "n=1\n"))

    def test_a_program_that_cannot_start_is_reported_as_by_a_shell(self) -> None:
        self.expect_refusal(self.probe(IDLE, "no-such-program"), "no-such-program", status=127)
        self.expect_refusal(self.probe(IDLE, "./no-such-program"), "no-such-program", status=127)
        self.expect_refusal(self.probe(IDLE, self.write("data", "text\n")), "data", status=126)

    def test_a_scripts_file_may_come_from_another_system(self) -> None:
        path = self.write("my script.stp", f"\ufeff# a comment\r\n\r\nglobal\u00a0n\r\nprobe {TARGET} {{\r\n\tn += $1\r\n}}\r\n")
        self.assertEqual(self.stylet("run", path, "3", "--", "./calls", "2"), Outcome(0, "sum=5\nn=6\n", ""))
        for encoding in ("utf-16", "utf-16-le", "utf-16-be"):
            (self.folder / path).write_bytes("probe begin { exit() }".encode(encoding))
            self.expect_refusal(self.stylet("run", path), "save the script as UTF-8")

    def test_help_takes_a_command(self) -> None:
        self.assertEqual(self.stylet("help", "run"), self.stylet("run", "--help"))
        self.expect_refusal(self.stylet("help", "rnu"), "no command")

    def test_a_programs_option_is_told_where_it_belongs(self) -> None:
        self.expect_refusal(self.stylet("latency", "malloc", "ls", "-l"), "no option -l", "after --")


class CtrlC(StyletTest):
    def interrupt(self, *arguments: str) -> tuple[int, str]:
        """As a terminal does: to the whole process group."""
        with self.started("./stylet", "run", *arguments) as process:
            assert process.stdout
            self.assertEqual(process.stdout.readline(), "ready\n")
            os.killpg(process.pid, signal.SIGINT)
            stdout, _ = process.communicate(timeout=PATIENCE_S)
        return process.returncode, stdout

    def test_it_ends_the_program_and_runs_the_end_probes(self) -> None:
        self.assertEqual(self.interrupt("-e", COUNT, "--", self.build("interrupted.c")), (128 + signal.SIGINT, "n=5\n"))

    def test_the_program_may_handle_it(self) -> None:
        self.assertEqual(self.interrupt("-e", COUNT, "--", self.build("interrupted.c"), "handle"), (9, "n=5\n"))

    def test_it_ends_a_script_without_a_program(self) -> None:
        self.assertEqual(self.interrupt("-e", 'probe begin { println("ready") } probe timer.s(100) { }'
                                              'probe end { println("end") }'), (0, "end\n"))
