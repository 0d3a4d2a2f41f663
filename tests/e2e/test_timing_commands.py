"""`stylet trace` and `stylet latency`."""
import re

from support import StyletTest

DURATION = r" <\d+\.\d{3} us>\n"


class TimingCommands(StyletTest):
    program: str

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.program = cls.build("timed.c", "-g")

    def output(self, *arguments: str) -> str:
        outcome = self.stylet(*arguments)
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        return outcome.stdout

    def test_trace_shows_arguments_as_they_were_at_entry(self) -> None:
        self.assertRegex(self.output("trace", "shorten", "--", self.program, "hello"),
                         rf'\A\d+ shorten\(text="hello" by=2\) = -3{DURATION}\Z')

    def test_trace_shows_every_result(self) -> None:
        self.assertRegex(self.output("trace", "divide", "halve", "--", self.program),
                         rf"divide\(a=7 b=2\) = \{{.quot=3, .rem=1\}}{DURATION}\d+ halve\(x=3\) = \?{DURATION}")

    def test_a_long_string_is_whole_or_marked(self) -> None:
        whole, cut = self.output("trace", "shorten", "--", self.program, "a" * 3000, "b" * 9000).splitlines()
        self.assertIn(f'text="{"a" * 3000}" by=2)', whole)
        self.assertRegex(cut, r'bbb"?\.\.\..*\) = -8998')

    def test_trace_filters_and_has_no_result_for_void(self) -> None:
        output = self.output("trace", "-m", "timed", "-G", "min_ns=5000000", "nap", "--", self.program)
        self.assertEqual(len(re.findall(rf"nap\(ns=5000000\){DURATION}", output)), 3)

    def test_without_debug_information_trace_shows_registers(self) -> None:
        bare = self.build("timed.c", name="bare")
        self.assertRegex(self.output("trace", "shorten", "--", bare, "hello"), r"shorten\(0x\w+, 0x2, .*\) = 0x\w*fffffffd ")

    def test_latency(self) -> None:
        output = self.output("latency", "nap", "sh*rten", "-m", "timed", "--", self.program, "ab")
        count, median, p99, most = map(int, re.findall(r"nap: count (\d+), p50 (\d+) ns, p99 (\d+) ns, max (\d+) ns", output)[0])
        self.assertEqual(count, 200)
        self.assertTrue(median < 4960000 <= p99 <= most, output)
        self.assertIn("shorten: count 1,", output)
        self.assertNotIn("\033", output)

    def test_percentiles_are_as_exact_as_stated(self) -> None:
        script = self.output("latency", "--script")
        known = script.replace("gettimeofday_ns() - @entry(gettimeofday_ns())", "++n * n * n * 977") + "global n"
        point = 'process.function("nap").return'
        output = self.output("run", self.write("known.stp", known), point, "--", self.program)
        for percent, rank in (50, 100), (99, 198):
            shown = int(re.findall(rf"p{percent} (\d+)", output)[0])
            self.assertAlmostEqual(shown / (rank ** 3 * 977), 1, delta=0.008)

    def test_attach(self) -> None:
        with self.started("cat") as process:
            assert process.stdin and process.stdout
            print(file=process.stdin, flush=True)
            process.stdout.readline()
            self.assertEqual(self.output("latency", "-T", "0.1", "fopen", "-p", str(process.pid)), "No call returned.\n")

    def test_mistakes(self) -> None:
        self.expect_refusal(self.stylet("trace", "--", "true"), "function")
        self.expect_refusal(self.stylet("trace", "-m", "timed", 'a"b', "--", self.program), 'a"b')
