"""Handlers are atomic over their globals, and their output arrives whole."""
import time

from support import PATIENCE_S, TARGET, StyletTest

WORKERS, CALLS = 4, 100_000
HITS = WORKERS * CALLS


class Concurrency(StyletTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("workers.c")
        cls.build("calls.c")

    def check(self, script: str, wanted: str) -> None:
        for kind in ("threads", "processes"):
            with self.subTest(kind):
                self.expect(script, ["./workers", kind, str(WORKERS), str(CALLS)], wanted)

    def test_counters_and_aggregates_lose_nothing(self) -> None:
        self.check(f"global n, s probe {TARGET} {{ n++; s <<< long_arg(2) }}"
                   'probe end { printf("%d %d %d %d %d", n, @count(s), @sum(s), @min(s), @max(s)) }',
                   f"{HITS} {HITS} {WORKERS * sum(range(CALLS))} 0 {CALLS - 1}")

    def test_arrays_lose_nothing(self) -> None:
        self.check(f"global a, s probe {TARGET} {{ a[long_arg(2) % 2]++; s[\"all\"] <<< 1 }}"
                   'probe end { printf("%d %d %d", a[0], a[1], @count(s["all"])) }', f"{HITS // 2} {HITS // 2} {HITS}")

    def test_no_handler_sees_another_half_done(self) -> None:
        self.check(f"global a, b, text, torn probe {TARGET}, {TARGET}.return {{"
                   'if (a != b || (a && text != sprint(a))) torn++; was = a; a = was + 1; text = sprint(a); b = was + 1 }'
                   'probe end { printf("%d %d", b, torn) }', f"{2 * HITS} 0")

    def test_no_timer_sees_a_handler_half_done(self) -> None:
        self.check(f"global a, b, torn probe {TARGET} {{ a[0]++; b[0]++ }} probe timer.ms(1) {{ if (a[0] != b[0]) torn++ }}"
                   "probe end { print(torn) }", "0")

    def test_no_timer_sees_two_counters_apart(self) -> None:
        self.check(f"global a, b, torn probe {TARGET} {{ a++; b++ }} probe timer.ms(1) {{ if (a != b) torn++ }}"
                   "probe end { print(torn) }", "0")

    def test_a_timer_that_resets_loses_nothing(self) -> None:
        script = (f"global n, s, counted, sampled probe {TARGET} {{ n++; s <<< 1 }}"
                  "probe timer.ms(1), end(1) { counted += n; n = 0; sampled += @count(s); delete s }"
                  'probe end(2) { printf("%d %d", counted, sampled) }')
        self.expect(script, ["./workers", "threads", "2", "10000000"], "20000000 20000000")

    def test_much_output_arrives_whole_and_in_each_workers_order(self) -> None:
        for kind in ("threads", "processes"):
            with self.subTest(kind):
                outcome = self.probe_unharmed(f'probe {TARGET} {{ print(long_arg(1)); printf(" %d\\n", long_arg(2)) }}',
                                              "./workers", kind, str(WORKERS), str(CALLS))
                seen: list[list[int]] = [[] for _ in range(WORKERS)]
                for line in outcome.output.splitlines():
                    worker, n = map(int, line.split())
                    seen[worker].append(n)
                self.assertTrue(seen == [list(range(CALLS))] * WORKERS, [len(numbers) for numbers in seen])

    def test_a_slow_reader_loses_nothing(self) -> None:
        with self.started("./stylet", "run", "-e", f'probe {TARGET} {{ printf("%099d\\n", long_arg(2)) }}',
                          "--", "./workers", "threads", "1", str(HITS)) as process:
            time.sleep(0.5)
            stdout, stderr = process.communicate(timeout=PATIENCE_S)
        self.assertEqual((process.returncode, stderr, len(stdout)), (0, "", 100 * HITS))

    def test_a_full_disk_is_reported_and_the_program_finishes(self) -> None:
        for calls in ("1", str(CALLS)):
            with self.subTest(calls):
                outcome = self.stylet("run", "-e", f"probe {TARGET} {{ println(long_arg(1)) }}", "-o", "/dev/full",
                                      "--", "./calls", calls)
                self.expect_refusal(outcome, "No space left")
                self.assertEqual(outcome.stdout, self.execute("./calls", calls).stdout)
