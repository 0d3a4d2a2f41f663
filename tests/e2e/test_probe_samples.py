"""The sample clients that probe and wrap, as the build leaves them."""
import signal

from support import ROOT, ClientTest, Outcome, tool_output

SAMPLES = "dynamorio/samples/bin64"
AVERAGES = f"{SAMPLES}/averages"
LINES = "1 3\n10\n4 5 6\n"


class Samples(ClientTest):
    def under(self, sample: str, *arguments: str, stdin: str = LINES) -> Outcome:
        return self.stylet("exec", "-c", f"{SAMPLES}/lib{sample}.so", *arguments, "--", AVERAGES, stdin=stdin)

    def test_counter(self) -> None:
        self.assertEqual(self.under("count_calls", "libc.so.6", "fgets"), Outcome(0, "2\n10\n5\n", "fgets: 4 calls\n"))

    def test_fault_injection(self) -> None:
        self.assertEqual(self.under("inject_faults", "fgets", "3", "0"), Outcome(0, "2\n10\n", "fgets: failed 1 of 3 calls\n"))

    def test_live_fix(self) -> None:
        self.assertEqual(self.execute(AVERAGES, stdin="\n").status, -signal.SIGFPE)
        with self.started(AVERAGES) as program:
            assert program.stdin and program.stdout
            print(8, file=program.stdin, flush=True)
            self.assertEqual(program.stdout.readline(), "8\n")
            attached = self.stylet("exec", "-p", str(program.pid), "-c", f"{SAMPLES}/liblive_fix.so")
            self.assertEqual(attached.status, 0, attached.stderr)
            stdout, stderr = program.communicate("\n" + LINES)
        self.assertEqual((program.returncode, stdout), (0, "0\n2\n10\n5\n"))
        self.assertRegex(stderr, "^stylet: event: .* action=change-control-flow name=average of nothing\n$")

    def test_probes_updated_by_a_nudge(self) -> None:
        self.write("probes.txt", "libc.so.6 fflush\n")
        with self.started("./stylet", "exec", "-c", f"{SAMPLES}/libnudged_probes.so", "probes.txt", "--", AVERAGES) as run:
            assert run.stdin and run.stderr
            self.assertEqual(run.stderr.readline(), "1 of 1 probes accepted\n")
            print(8, file=run.stdin, flush=True)
            event = dict(word.split("=") for word in run.stderr.readline().split()[2:])
            self.assertEqual(event["name"], "fflush")
            self.write("probes.txt", "libc.so.6 absent\r\nlibc.so.6 printf\r\n")
            self.assertEqual(self.stylet("nudge", event["pid"], "0").status, 0)
            self.assertEqual(run.stderr.readline(), "1 of 2 probes accepted\n")
            stdout, stderr = run.communicate(LINES)
        self.assertEqual(stdout, "8\n2\n10\n5\n")
        self.assertEqual([line.split()[-1] for line in stderr.splitlines()], ["name=printf"] * 3)
