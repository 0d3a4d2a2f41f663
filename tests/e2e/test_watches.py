"""Variables, conditions and `stylet watch`: each guarantee in the manual's table of probe points."""
import os
import re
import signal
from pathlib import Path

from live import LiveTest, all_threads_are, wait_until
from support import tool_output

SLOW = ("--slow-watch",)
BOTH_METHODS = ((), SLOW)
HAS_KEYS = " ospke" in Path("/proc/cpuinfo").read_text()
CHANGES = '{ printf("%d>%d ", $old, $value) }'
LEVELS = "100>70 70>40 40>30 30>30 30>60 60>20 20>-5 -5>90 "
COUNT_TOTAL = 'global n probe process.variable("total").write { n++ } probe end { print(n) }'


def variable(name: str, access: str = "write") -> str:
    return f'probe process.variable("{name}").{access}'


class WatchTest(LiveTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("variables.c", "-g")
        tool_output("strip", "--strip-debug", "-o", cls.folder / "bare", cls.folder / "variables")
        cls.build("variables.c", "-g", "-shared", "-fPIC", name="libvariables.so")

    def sees(self, script: str, mode: str, wanted: str, program: str = "./variables", *options: str) -> None:
        """By either method."""
        for method in BOTH_METHODS:
            with self.subTest(script=script, method=method):
                self.expect(script, (program, *mode.split()), wanted, (*method, *options))

    def symbol(self, name: str) -> int:
        return int(re.findall(rf"(?m)^(\w+) . {name}$", tool_output("nm", self.folder / "variables"))[0], 16)

    def test_every_write_has_both_values(self) -> None:
        self.sees(variable("level") + CHANGES, "levels", LEVELS)

    def test_statics_members_elements_and_bit_fields(self) -> None:
        self.sees('probe process.variable("tank.level").write, process.variable("hidden@variables.c").write,'
                  'process.variable("inner").write, process.variable("many[3]").write' + CHANGES,
                  "kinds", "100>7 -1>-300 0>4 0>4 ")
        self.sees(variable("tank.high") + CHANGES, "kinds", "0>9 ")
        self.sees(variable("tank") + '{ printf("%d,%d ", $old->level, $value->level) }', "kinds", "100,100 100,7 7,7 7,7 ")

    def test_symbols_and_addresses_need_no_debug_information(self) -> None:
        self.sees(variable("level") + CHANGES, "levels", LEVELS, "./bare")
        self.sees(variable("main.dotted") + CHANGES, "kinds", "0>6 ", "./bare")
        self.sees('probe process.condition(level < 0) { print($level) }', "levels", "-5", "./bare")
        self.sees(f'probe process.variable({self.symbol("level"):#x}).length(4).write' + CHANGES, "levels", LEVELS, "./bare")

    def test_the_place_is_the_accessing_instruction(self) -> None:
        script = ('probe process.variable("pair[0]").access, process.variable("pair[1]").access,'
                  'process.variable("hook").read { printf("%x %s %d %d %s\\n", uaddr() - &$level + ' f'{self.symbol("level")},'
                  '$$name, $is_write, place_is_exact() && uaddr() == register("rip"), usymname(ustack(1))) }')
        hits = (("wide", "pair[0] 1"), ("wide", "pair[1] 1"), ("load", "pair[1] 0"), ("add", "pair[0] 1"),
                ("string", "pair[0] 1"), ("string", "pair[1] 1"), ("call", "hook 0"))
        self.sees(script, "instructions", "".join(f"{self.symbol('at_' + at):x} {hit} 1 main\n" for at, hit in hits))

    def test_a_moved_instruction_shows_at_its_own_place(self) -> None:
        self.sees('global n probe process.function("set_level").{call,return} { n++ } probe end { print(n) }' + variable("level") +
                  f'{{ print(uaddr() - &$level + {self.symbol("level")} == {self.symbol("set_level")}) }}', "levels", "1" * 8 + "16")

    def test_same_hits_as_gdb(self) -> None:
        for command, access in (("watch", "write"), ("rwatch", "read"), ("awatch", "access")):
            orders = self.write("orders", f"break main\nrun\n{command} level\nwhile $_isvoid($_exitcode)\ncontinue\nend\n")
            shown = self.execute("gdb", "-nx", "-batch", "-x", orders, "--args", "./variables", "mixed").stdout
            values = re.findall(r"(?m)^(?:New v|V)alue = (\d+)$", shown)
            self.assertGreater(len(values), 20, shown)
            self.sees(variable("level", access) + "{ println($value) }", "mixed", "".join(f"{value}\n" for value in values))

    def test_counts_are_exact_in_threads(self) -> None:
        script = ('global by probe process.variable("total").write { by[tid()]++ }'
                  'probe end { foreach (n = [t] in by) printf("%d ", n) }')
        for method in BOTH_METHODS if HAS_KEYS else ((),):
            self.expect(script, ("./variables", "threads", "2000"), "2000 " * 4, method)

    def test_the_slower_method_without_protection_keys(self) -> None:
        run = ("./variables", "without_keys", "./stylet", "run", *SLOW, "-e")
        outcome = self.execute(*run, variable("level", "access") + CHANGES, "--", "./variables", "levels")
        self.assertEqual((outcome.stdout.replace("total=0 traps=0\n", ""), outcome.stderr), (LEVELS, ""))
        outcome = self.execute(*run, COUNT_TOTAL, "--", "./variables", "threads", "200")
        self.assertIn("total=800 ", outcome.stdout)
        self.assertIn("could pass a watch unseen", outcome.stderr)

    def test_children_are_watched_over_fork_and_exec(self) -> None:
        for method in BOTH_METHODS if HAS_KEYS else ((),):
            self.expect(COUNT_TOTAL + variable("level") + CHANGES, ("./variables", "family", "50"), LEVELS + "300", method)

    def test_attaching_covers_old_and_new_threads_and_leaves_no_descriptor(self) -> None:
        script = COUNT_TOTAL + variable("current->level") + CHANGES
        with self.running("./variables", "waiting", "500") as program, self.attached(program.pid, script) as stylet:
            self.assertEqual(sorted(os.listdir(f"/proc/{program.pid}/fd")), ["0", "1", "2"])
            self.expect_success(program, "total=4000 traps=0\n")
            self.expect_success(stylet, "100>1 4000")

    def test_a_busy_program_outlives_every_kind_of_end(self) -> None:
        announce = 'global once probe process.variable("total").access { if (++once == 100) println("hit") }'
        with self.running("./variables", "endless") as program:
            for method in BOTH_METHODS * 3:
                for ending in (signal.SIGINT, signal.SIGKILL):
                    with self.started("./stylet", "run", "-e", announce, *method, "-p", str(program.pid)) as stylet:
                        self.assertEqual(stylet.stdout and stylet.stdout.readline(), "hit\n")
                        stylet.send_signal(ending)
                        self.assertEqual(stylet.communicate()[1], "")
                outcome = self.stylet("run", "-e", variable("total") + "{ exit() }", *method, "-p", str(program.pid))
                self.assertEqual((outcome.status, outcome.stderr), (0, ""))
                self.expect_clean(program.pid)
            self.expect_success(program, "total=0 traps=0\n")

    def test_a_condition_fires_at_the_start_and_after_each_change(self) -> None:
        show = '{ printf("%d ", $level) }'
        self.sees("probe process.condition(level < 50)" + show, "levels", "40 30 20 -5 ")
        self.sees("probe process.condition($level < 50).edge" + show, "levels", "40 20 ")
        self.sees("probe process.condition(level > 80)" + show, "levels", "100 90 ")
        self.sees('probe process.condition(level < limit).edge { printf("%s:%d>%d ", $$name, $old, $value) }',
                  "levels", "level:70>40 level:60>20 limit:50>95 ")
        self.sees("probe process.condition(level == 90 || limit < 0)" + show, "levels", "90 90 ")
        self.sees("probe process.condition(level < floor)" + show + "global floor = 25", "levels", "20 -5 ")
        self.sees('probe process.condition(level > 80) { print(probefunc(), ";") }', "levels", ";set_level;")
        self.sees("probe process.condition(tank.low == 0) { print(1) }", "kinds", "1")

    def test_a_condition_is_checked_on_attach_without_waking_the_thread(self) -> None:
        with self.running("./variables", "asleep") as program:
            for point in ("process.condition(level == 100)", "process.begin") * 5:
                wait_until(lambda: all_threads_are(program.pid, "SZ"), "it sleeps")
                outcome = self.stylet("run", "-e", f"probe {point} {{ print(pp()); exit() }}", "-p", str(program.pid))
                self.assertEqual((outcome.stdout, outcome.stderr), (point, ""))
            self.assertEqual(program.finish(signal.SIGKILL).stdout, "")

    def test_constraints_compose_with_watches(self) -> None:
        self.sees(variable("level") + '.caller("levels") if ($value < 0)' + CHANGES, "levels", "20>-5 ")
        self.sees('probe process.condition(level < 50).edge.within("set_level") if ($level != 40) { print($level) }', "levels", "20")

    def test_the_handler_sees_what_the_test_saw(self) -> None:
        self.expect("global wrong, hits probe process.condition(level < 50) {"
                    "hits++; for (i = 0; i < 200; i++) if ($level >= 50) wrong++ } probe end { print(wrong, hits > 0) }",
                    ("./variables", "race", "2000"), "01")

    def test_pointers_are_followed(self) -> None:
        self.sees('probe process.condition(current->level < 50) { printf("%d ", $current->level) }', "pointers", "20 11 12 ")
        self.sees(variable("current->level") + CHANGES, "pointers", "100>20 11>12 ")

    def test_conditions_are_written_as_in_c(self) -> None:
        self.sees("probe process.condition(BUSY == state && current == NULL) { print($state, $$name) }", "kinds", "5state")
        self.sees("probe process.condition(*many == 1 && true) { print($$name) }" + variable("*many") + CHANGES, "kinds", "*many0>1 ")
        self.build("throws.cc", "-g")
        self.expect("probe process.condition(counts::mode != counts::Mode::quiet) { print($$name) }", ["./throws"], "counts::mode")

    def test_a_bit_field_has_not_changed_with_its_neighbour(self) -> None:
        self.sees('probe process.variable("tank.low").write, process.variable("tank.high").write { print($has_changed) }', "kinds", "01")

    def test_handlers_set_and_clear_watches(self) -> None:
        watching = 'probe process.function("made") { watch_set("level", &$object->level, 8) } probe process.watch("level").write'
        self.sees(watching + CHANGES + 'probe process.function("ending") { print(watch_clear("level", &$object->level)) }',
                  "pointers", "100>20 10>11 20>21 11>12 12>13 1")
        self.sees(watching + '{ print($old); watch_clear("level", $address) }', "objects 6", "012345")
        self.expect(watching + "{ print($old) }", ("./variables", "objects", "6"), "012345", SLOW)
        outcome = self.probe(watching + "{ print($old) }", "./variables", "objects", "6")
        self.expect_refusal(outcome, "watch slots", "--slow-watch")
        self.assertEqual((outcome.output, outcome.stdout), ("0123", "total=0 traps=0\n"))

    def test_a_library_is_watched_each_time_it_is_loaded(self) -> None:
        self.sees('probe process("./libvariables.so").variable("level").write' + CHANGES, "library", "100>1 100>2 ")
        self.assertIn("never loaded", self.probe('probe process("./libvariables.so").condition(level) {}', "./variables", "levels").stderr)

    def test_a_handlers_own_accesses_fire_nothing(self) -> None:
        self.sees('probe process.function("set_level") { x = $level }' + variable("level", "read") + "{ print(1) }", "levels", "")
        self.sees(variable("level") + '{ printf("%d ", $old); $level = 1 }', "levels", "100 " + "1 " * 7, "./variables", "-g")

    def test_too_many_watches_need_the_slower_method(self) -> None:
        script = "global n " + variable("many") + "{ n++ } probe end { print(n) }"
        outcome = self.probe(script, "./variables", "kinds")
        self.expect_refusal(outcome, "4 watch slots", "--slow-watch")
        self.assertEqual(outcome.stdout, "")
        self.expect(script, ("./variables", "kinds"), "12", SLOW)

    def test_where_perf_events_are_forbidden(self) -> None:
        confined = ("./variables", "without_perf", "./stylet", "run", "-e", variable("level") + CHANGES, "-o", "output")
        self.expect_refusal(self.execute(*confined, "--", "./variables", "levels"), "forbidden", "--slow-watch")
        self.assertEqual(self.execute(*confined, *SLOW, "--", "./variables", "levels").status, 0)
        self.assertEqual((self.folder / "output").read_text(), LEVELS)

    def test_the_programs_own_sigtrap_and_masks(self) -> None:
        self.sees(COUNT_TOTAL, "own_traps 5", "7")

    def test_hits_while_a_sigtrap_is_pending_are_counted_as_lost(self) -> None:
        outcome = self.probe_unharmed(COUNT_TOTAL, "./variables", "pending_trap", "5")
        self.assertEqual(outcome.output, "1")
        self.assertIn("5 hits of watches were lost", outcome.stderr)

    def test_a_sigtrap_that_is_pending_for_several_threads_ends_the_watch_aloud(self) -> None:
        outcome = self.probe_unharmed(COUNT_TOTAL, "./variables", "shared_trap", "5")
        self.assertEqual(outcome.output, "5")
        self.assertIn("no samples or watches from here on", outcome.stderr)
        # With nothing to do first, the signal meets the other thread as it is born.
        for method in BOTH_METHODS * 5:
            self.probe_unharmed(COUNT_TOTAL, "./variables", "shared_trap", "0", options=method)

    def test_an_old_kernel_is_refused(self) -> None:
        for point in (variable("level"), "probe timer.profile"):
            self.expect_refusal(self.execute("setarch", "--uname-2.6", "./stylet", "run", "-e", point + "{}", "--", "./variables"), "Linux 5.19")

    def test_signals_lose_no_hit(self) -> None:
        for method in BOTH_METHODS:
            outcome = self.probe_unharmed(COUNT_TOTAL, "./variables", "interrupted", "8000", options=method)
            self.assertEqual(int(outcome.output), int(outcome.stderr) + 1)

    def test_the_kernels_writes_are_not_seen(self) -> None:
        self.expect(variable("level") + CHANGES, ("./variables", "by_kernel"), "100>34 ")

    def test_refusals(self) -> None:
        for point, words in (('variable("levl").write', "did you mean 'level'"), ('variable("level")', ".read, .write or .access"),
                             ('variable("tank.depth").write', "before"), ('variable("own").write', "thread-local"),
                             ('variable("&current").write', "expected a variable"), ('variable("many[12]").write', "no element 12"),
                             ('variable("optind").write', 'process("LIBRARY")'), ("condition(*1 > level)", "pointers"),
                             ("variable(64).length(0).read", "length"),
                             ("condition(level = 5)", "=="), ("condition(1 < 2)", "none of the program's variables"),
                             ("condition(tank < 2)", "no 64-bit value"), ("condition(many[pid()] > 0)", "watch_set"),
                             ('condition("level < 5")', "no quotes"),
                             ("condition", "needs an expression"), ('begin { watch_set("x", 1, 1) } probe begin', "no probe has this watch")):
            with self.subTest(point):
                outcome = self.probe(f"probe process.{point} {{}}", "./variables", "levels")
                self.expect_refusal(outcome, words)
                self.assertEqual(outcome.stdout, "")

    def watch(self, *arguments: str) -> str:
        outcome = self.stylet("watch", "-o", "output", *arguments)
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        return (self.folder / "output").read_text()

    def test_the_command(self) -> None:
        shown = self.watch("level", "--", "./variables", "levels")
        changes = re.findall(r"(?m)^variables\[\d+\] level: (\S+) -> (\S+)\n +set_level\+0x0 at \S*variables.c:\d+ .*\n +levels\+", shown)
        self.assertEqual("".join(f"{old}>{new} " for old, new in changes), LEVELS.replace("30>30 ", ""))
        self.assertRegex(self.watch("level<0 || level>99", "--", "./bare", "levels"),
                         r"^bare\[\d+\] level < 0 \|\| level > 99 holds from the start\n"
                         r"bare\[\d+\] level: 20 -> -5, so level < 0 \|\| level > 99\n +set_level")
        self.assertRegex(self.watch("current", "--", "./variables", "pointers"), r"^\S+ current: 0x0 -> 0x\w+\n")
        self.assertRegex(self.watch("tank", *SLOW, "--", "./variables", "kinds"), r"^\S+ tank: \{\.before=0, .* -> \{\.before=1, ")
        self.assertRegex(self.watch("current != NULL", "--", "./variables", "pointers"), r"^\S+ current: 0x0 -> 0x\w+, so")
        self.assertRegex(self.watch("fp_to_long(ratio) > 1", "--", "./variables", "kinds"), r"^\S+ ratio: 0 -> 2.5, so")
        self.assertRegex(self.stylet("watch", "optind", "--", "./variables").stderr, r"^stylet: \S+ has no .*\n.*-m LIBRARY\n$")
        self.expect_refusal(self.stylet("watch", "--", "./variables"), "name a variable")
