"""Samples and `stylet profile`. Page faults are exact in number; CPU time is checked only roughly."""
import csv
import re
from collections import Counter
from pathlib import Path

from live import LiveTest

PAGES = 300
FAULTS = 'global n probe perf.sw.page_faults.sample(1).within("touch").caller("work") { n[tid()]++ } ' \
         'probe end { foreach (count = t in n+) printf("%d ", count) }'
# The first thread, a second, and a child before and after its exec.
FAMILY = f"{PAGES} {PAGES} {2 * PAGES} "


class SampleTest(LiveTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("busy.c", "-fomit-frame-pointer")

    def setUp(self) -> None:
        if "forbidden" in self.probe("probe timer.profile { }", "true").stderr:
            self.skipTest("perf events are forbidden here")


class Samples(SampleTest):
    def test_every_thread_and_child_is_sampled(self) -> None:
        self.expect(FAULTS, ["./busy", "faults", "family"], FAMILY)

    def test_attach(self) -> None:
        with self.running("./busy", "wait", "faults", "family") as program, self.attached(program.process.pid, FAULTS) as stylet:
            program.tell("")
            self.assertEqual(stylet.finish().stdout, FAMILY)
            self.expect_success(program)

    def test_points_that_fall_together_all_fire(self) -> None:
        script = "global a, b, c " + "".join(f"probe perf.sw.page_faults.sample({period}) {{ {name}++ }} " for name, period in zip("abc", (3, 1, 1)))
        a, b, c = map(int, self.probe_unharmed(script + 'probe end { printd(" ", a, b, c) }', "./busy", "faults").output.split())
        self.assertGreaterEqual(b, PAGES)
        self.assertEqual((a, c), (b // 3, b))

    def test_lost_samples_are_counted(self) -> None:
        outcome = self.probe_unharmed("probe perf.sw.page_faults.sample(1) { }", self.build("confined.c"), "memory")
        self.assertRegex(outcome.stderr, r"[1-9]\d* samples were lost")

    def test_counters_that_overlap_are_warned_of(self) -> None:
        self.assertIn("fires only one", self.probe_unharmed("probe perf.sw.page_faults, perf.sw.page_faults_min { }", "true").stderr)

    def test_one_in_so_many_events(self) -> None:
        # The handler's own faults count too.
        count = int(self.probe_unharmed(FAULTS.replace("sample(1)", "sample(10)"), "./busy", "faults").output)
        self.assertIn(count, range(PAGES // 10, PAGES // 10 + 5))

    def test_frequency_and_place(self) -> None:
        for point, per_ms in (("timer.profile.freq.hz(2000)", 2), ("perf.sw.task_clock.sample(1000000)", 1)):
            script = f"""global n, exact
                         probe {point}.within("heavy") if (user_mode()) {{ n++; exact += place_is_exact() }}
                         probe process.function("light") {{ exact += 1000 * place_is_exact() }}
                         probe end {{ printd(" ", n, exact) }}"""
            count, exact = map(int, self.probe_unharmed(script, "./busy", "split").output.split())
            self.assertTrue(30 * per_ms < count < 130 * per_ms, count)
            self.assertEqual(exact, 1000)

    def test_samples_add_up_by_name(self) -> None:
        script = """global names, same
                    probe timer.profile.freq.hz(5000) { names[probefunc(), umodname(uaddr())]++ }
                    probe process.function("light") { same = probefunc() == "light" && usymname(ustack(1)) == "work" }
                    probe end { foreach ([name, module] in names) println(name, " ", module); print(same) }"""
        *names, same = self.probe_unharmed(script, "./busy", "split").output.splitlines()
        self.assertIn(f"burn {self.folder}/busy", names)
        self.assertEqual((sorted(names), same), (sorted(set(names)), "1"))

    def test_waits_and_masks_are_as_they_were(self) -> None:
        self.expect('global n probe timer.profile.freq.hz(10000) { n++ } probe end { print(n > 50) }', ["./busy", "nap"], "1")

    def test_a_missing_counter(self) -> None:
        if list(Path("/sys/bus/event_source/devices").glob("cpu*")):
            self.skipTest("this machine has hardware counters")
        self.expect_refusal(self.probe("probe perf.hw.cache_misses.sample(100) { }", "true"), "perf.hw.cache_misses", "no such counter")
        self.expect(FAULTS.replace("probe perf", "probe perf.hw.instructions!, perf"), ["./busy", "faults"], f"{PAGES} ")

    def test_a_final_point_turns_off_the_rest(self) -> None:
        self.expect("probe perf.sw.emulation_faults!, perf.sw.page_faults.sample(1) { print(1) }", ["./busy", "faults"], "")

    def test_misuse(self) -> None:
        for point, words in (("perf.sw.page_fault", "did you mean 'page_faults'"), ("perf.sw.context_switches", "kernel"),
                             ("perf.sw.page_faults.sample(0)", "at least 1"), ("timer.profile.freq.hz(20000)", "100 microseconds"),
                             ('perf.hw.instructions.counter("n")', ".counter")):
            self.expect_refusal(self.probe(f"probe {point} {{ }}", "true"), words)
        self.expect_refusal(self.probe("probe timer.profile { }"), "-p PID")
        self.expect_refusal(self.probe("probe timer.profile { print(long_arg(1)) }", "true"), "long_arg")
        self.expect_refusal(self.probe("probe timer.profile { print($x) }", "true"), "@var")


class Profile(SampleTest):
    def stacks(self) -> Counter[str]:
        """In milliseconds."""
        self.assertEqual(self.stylet("export", "--format", "folded", "-o", "folded", "stylet.trace").status, 0)
        lines = (line.rpartition(" ") for line in (self.folder / "folded").read_text().splitlines())
        return Counter({stack: int(ns) // 10**6 for stack, _, ns in lines})

    def profile(self, *command: str) -> Counter[str]:
        outcome = self.stylet("profile", "--", *command)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        return self.stacks()

    def test_no_exec_is_taken_for_an_unknown_end(self) -> None:
        self.profile(*["env"] * 60, "true")
        self.assertEqual(self.stylet("info", "stylet.trace").stdout.count("replaced by exec"), 60)

    def test_reports(self) -> None:
        stacks = self.profile("./busy", "split", "family")
        info = self.stylet("info", "--threads", "stylet.trace").stdout
        for line in ("complete: yes", "processes: 3", "threads: 4", f"samples: {stacks.total()}", "replaced by exec", "named busy"):
            self.assertIn(line, info)
        self.assertRegex(" ".join(stacks), r"_start;\S*main;work;heavy;burn")
        rows = {row["function"]: row for row in csv.DictReader(self.stylet("report", "--format", "csv").stdout.splitlines())}
        self.assertGreater(int(rows["heavy"]["total_ns"]), 1.5 * int(rows["light"]["total_ns"]))
        self.assertGreater(int(rows["burn"]["self_ns"]), 0.8e6 * stacks.total())
        self.assertIn(f"{stacks.total()} samples in", self.stylet("report").stdout)
        self.assertIn(f'"samples":{stacks.total()}', self.stylet("report", "--format", "html", "-o", "page.html").stdout
                      + (self.folder / "page.html").read_text())

    def test_deep_stacks_and_the_vdso(self) -> None:
        stacks = self.profile("./busy", "odd")
        self.assertIn("(more frames);" + "descend;" * 255 + "burn", stacks)
        self.assertRegex(" ".join(stacks), r"main;work;read_clock;\w*clock_gettime( \(libc.so.6\))?;\S")

    def test_go(self) -> None:
        stacks = self.profile(self.build_go("goroutines.go"), "chase")
        ours = [stack for stack in stacks if re.search(r"main\.[\w.]+$", stack)]
        self.assertTrue(ours)
        self.assertEqual([stack for stack in ours if not stack.startswith("runtime.goexit")], [])

    def test_attach_and_leave(self) -> None:
        with self.running("lua5.4", "-e", "print('ready') io.flush() while true do end") as program:
            outcome = self.stylet("profile", "-T", "0.3", "-F", "500", "-p", str(program.process.pid))
            self.assertEqual((outcome.status, outcome.stderr), (0, ""))
            self.expect_clean(program.process.pid)
        self.assertIn("lua_pcallk", self.stacks().most_common(1)[0][0])

    def test_misuse(self) -> None:
        self.expect_refusal(self.stylet("profile"), "-p PID")
        self.expect_refusal(self.stylet("profile", "-F", "0", "--", "true"), "--hz")
        self.expect_refusal(self.stylet("profile", "-o", "busy", "--", "./busy"), "overwrite")
        self.expect_refusal(self.stylet("profile", "-o", "absent/x", "--", "true"), "absent/x")
