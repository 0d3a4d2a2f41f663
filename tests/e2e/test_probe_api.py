"""The Probe API, Stylet's own additions to it, and drwrap."""
import os
import re
import shutil
import signal
from collections.abc import Sequence

from support import ClientTest, Outcome, tool_output

ALONE = "target 2 3 8 hidden 4 halve 1.5 differ 2 eight 12345678 five 12345\n"
WAITING, INJECTED = 9, 11


class Probes(ClientTest):
    engine, swaps = "patch", 2000

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("probed.c", "-rdynamic")
        cls.build("probed.c", "-DPLUGIN", "-shared", "-fPIC", name="libplugin.so")
        cls.build_client("probing.c")
        cls.build_client("wrapping.c")

    @property
    def not_run(self) -> int:
        return WAITING if self.engine == "cache" else INJECTED

    def command(self, client: str, program: str, options: Sequence[str] = ()) -> list[str]:
        return ["./stylet", "exec", "--engine", self.engine, *options, "-c", *client.split(), "--", "./probed", program]

    def probing(self, mode: str, program: str = "", options: Sequence[str] = ()) -> Outcome:
        return self.execute(*self.command(f"./libprobing.so {mode}", program, options))

    def expect_probing(self, mode: str, program: str, stdout: str) -> None:
        self.assertEqual(self.probing(mode, program), Outcome(0, stdout, ""))

    def expect_wrapping(self, mode: str, stdout: str, stderr: str = "", program: str = "") -> None:
        self.assertEqual(self.execute(*self.command(f"./libwrapping.so {mode}", program)), Outcome(0, stdout, stderr))

    def test_every_kind_of_site_goes_with_every_kind_of_callback(self) -> None:
        self.expect_probing("kinds", "", ALONE + "hits 27, status" + " 11" * 9 + "\n")

    def test_a_bad_entry_fails_alone(self) -> None:
        dropped = {"null site": 3, "kernel site": 3, "null callback": 3, "unmapped callback": 3, "null library": 4,
                   "bad library": 4, "absent callbacks": 4, "far site": 5, "far callback": 5, "bad function": 6,
                   "unexported": 6, "absent callback": 6}
        self.expect_probing("refusals", "", "".join(f"{name}: {status}, dropped\n" for name, status in dropped.items()) +
                            "data site: 7, kept\ndata callback: 7, kept\nabsent library: 8, kept\n"
                            "unknown kind: 12, dropped\nown code: 12, dropped\n" + ALONE + "hits 3, status 11 2\n")

    def test_probes_follow_a_library(self) -> None:
        self.expect_probing("reload", "reload", "hits 0, status 8 8\nhits 1, status 11 6\nhits 1, status 10 10\n"
                            "hits 2, status 11 6\nhits 2, status 10 10\n")

    def test_addresses_of_sites_and_callbacks_follow_a_library(self) -> None:
        self.expect_probing("reload_addresses", "reload", f"hits 0, status\nhits 0, status {self.not_run} {self.not_run}\n"
                            "hits 0, status 10 10\nhits 1, status 11 11\nhits 1, status 10 10\n")

    def test_status_follows_protection(self) -> None:
        self.expect_probing("protect", "protect",
                            f"hits 0, status 7\nhits 0, status {self.not_run}\n8\nhits 1, status 11\nhits 1, status 7\n")

    def test_changes_to_registers_take_effect(self) -> None:
        self.expect_probing("registers", "", "target 12 13 28 hidden 14 halve 4.5 differ 1 eight 12345078 five 12345\n"
                            "hits 6, status" + " 11" * 7 + "\n")

    def test_a_callback_sees_and_changes_the_direction_flag(self) -> None:
        self.expect_probing("backwards", "backwards", "400 440 0 400 440 ")

    def test_the_programs_choice_of_ptracer_is_put_back(self) -> None:
        if self.engine == "cache":
            self.skipTest("only patching stops the threads")
        self.assertEqual(self.execute(self.build("other_kernel.c"), *self.command("./libprobing.so late", "ptracer")),
                         Outcome(0, "ptracer 1, borrowed 1, then 1\n" * 2, ""))

    def test_a_callback_that_faults_is_disabled(self) -> None:
        outcome = self.probing("faults")
        self.assertEqual((outcome.status, outcome.stdout), (0, ALONE + "hits 1103, status 1 11 1\n"))
        self.assertEqual(outcome.stderr.count("action=disabled-by-fault name=fault\n"), 1)

    def test_control_flow_changes_only_when_asked(self) -> None:
        self.expect_probing("action jump", "", ALONE.replace("2 3 8", "100 200 600"))
        self.expect_probing("action mixture", "", ALONE)

    def test_killing(self) -> None:
        self.expect_probing("action thread", "thread", "joined after 0 calls\n")
        outcome = self.probing("action process", "thread")
        self.assertEqual((outcome.status, outcome.stdout), (1, "exit event\n"))
        self.assertRegex(outcome.stderr, r"^stylet: event: .* action=kill-process name=two\\x0alines\n$")

    def test_a_killed_thread_can_be_joined_under_musl(self) -> None:
        client = self.build_client("killing.c")
        for flags in ((), ("-static",)):
            with self.subTest(flags):
                program = self.build("joining.c", *flags, compiler="musl-gcc")
                self.assertEqual(self.stylet("exec", "--engine", self.engine, "-c", client, "--", program),
                                 Outcome(0, "joined 20, survived 0\n", "exit events 21\n"))

    def test_raising(self) -> None:
        self.expect_probing("action raise", "catch", f"signal {signal.SIGSEGV:d} at target\n")
        self.expect_probing("action signal", "catch", f"signal {signal.SIGUSR1:d} at target\n")
        self.assertIn(self.probing("action raise").status, (-signal.SIGSEGV, 128 + signal.SIGSEGV))

    def test_events_go_to_the_log_folder(self) -> None:
        self.assertEqual(self.probing("action log", options=("-logdir", ".")), Outcome(0, ALONE, ""))
        [log] = self.folder.glob("probed.*.events")
        pid = log.name.split(".")[1]
        self.assertRegex(log.read_text(), rf"^(time=\d+\.\d{{6}} pid={pid} tid={pid} probe=1 site=0x\w+ action=none .*\n){{3}}$")

    def test_a_callback_replaces_its_own_list(self) -> None:
        self.expect_probing("from_callback", "", ALONE.replace("target 2", "target 12") + "hits 1, status 2\n")

    def test_a_newer_library_of_callbacks_is_picked_up(self) -> None:
        library = self.folder / "libversion.so"
        versions = [self.folder / self.build_client("probing.c", f"-DVERSION={n}", name=f"{n}.so") for n in (10, 20)]
        shutil.copy(versions[0], library)
        with self.started(*self.command("./libprobing.so upgrade", "lines")) as process:
            def result() -> int:
                assert process.stdin and process.stdout
                print(0, file=process.stdin, flush=True)
                return int(process.stdout.readline()) - 1

            self.assertEqual([result(), result()], [10, 10])
            library.write_bytes(versions[1].read_bytes())
            self.assertEqual(result(), 20)
            library.write_bytes(versions[1].read_bytes()[:5000])
            self.assertEqual(result(), 0)
            os.rename(versions[0], library)
            self.assertEqual(result(), 10)

    def test_lists_are_swapped_under_busy_threads(self) -> None:
        outcome = self.probing(f"swap {self.swaps}", "spin")
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        self.assertRegex(outcome.stdout, r"^joined after ([1-9]\d*) calls\ncounted \1 calls, 0 late\n$")

    def test_return_probes(self) -> None:
        self.expect_probing("returns", "descend", "0 gave 0\n2 gave 12\n3 gave 23\n33\nabandoned 5\n")

    def test_a_return_probe_sees_calls_that_are_skipped_or_replaced(self) -> None:
        self.expect_probing("diverted", "", "1 gave 100\n2 gave -7\n3 gave 300\n" + ALONE.replace("2 3 8", "110 3 620"))

    def test_lookup_agrees_with_nm(self) -> None:
        symbols = re.findall(r"(?m)^0*(\w+) [Tt] (halve|hidden)$", tool_output("nm", "-n", self.folder / "probed"))
        self.expect_probing("lookup", "", "".join(f"{name} {address}\n" for address, name in symbols) + ALONE)

    def test_a_client_writes_to_the_trace_service(self) -> None:
        for program, calls in (("", 3), ("thread", 1)):
            outcome = self.stylet("service", "start", "--directory", f"traces{calls}", "--",
                                  *self.command("./libprobing.so trace", program))
            self.assertEqual(outcome.status, 0, outcome.stderr)
            [trace] = (self.folder / f"traces{calls}").iterdir()
            self.assertRegex(self.stylet("report", "--format", "csv", str(trace)).stdout, rf"(?m)^traced,[^,]*,{calls},")
            self.assertRegex(self.stylet("info", str(trace)).stdout, "(?s)complete: yes.*, exited with 0,")

    def test_wraps_see_and_change_values(self) -> None:
        self.expect_wrapping("values", "target 103 105 214 hidden 4 halve -1.5 differ 2 eight 87654321 five 54321\n",
                             "target(2) = 103\ntarget(4) = 105\ntarget(6) = 107 to the_call\n")

    def test_a_skipped_call_runs_no_further_callback(self) -> None:
        self.expect_wrapping("skip", ALONE.replace("2 3 8", "102 -7 208"), "target(1) = 102\ntarget(3) = 104 to the_call\n")

    def test_a_post_callback_repeats_the_call(self) -> None:
        self.expect_wrapping("redirect", ALONE.replace("2 3 8", "5 5 10"))

    def test_unwrapping_and_wrapping_again(self) -> None:
        self.expect_wrapping("unwrap", ALONE.replace("2 3 8", "102 3 208"))

    def test_abandoned_calls_get_their_post_callback(self) -> None:
        self.expect_wrapping("abandon", "3\n", "0 1 2 3 abandoned 7\n", program="descend")

    def test_a_wrap_that_faults_is_removed(self) -> None:
        outcome = self.execute(*self.command("./libwrapping.so fault", ""))
        self.assertEqual((outcome.status, outcome.stdout), (0, ALONE))
        self.assertEqual(outcome.stderr.count("no longer wrapped"), 1)

    def test_replacing(self) -> None:
        self.expect_wrapping("replace", ALONE.replace("2 3 8", "300 500 1400").replace("1.5", "9"))

    def test_replacing_natively(self) -> None:
        self.expect_wrapping("native", ALONE.replace("3 8", "3 -6").replace("1.5", "9").replace("12345678", "1036"))


class ProbesInTheCache(Probes):
    engine, swaps = "cache", 100
