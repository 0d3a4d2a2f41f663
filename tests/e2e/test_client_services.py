"""The general part of the client interface, used by real clients."""
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from support import ENVIRONMENT, ClientTest, Outcome, tool_output, unprivileged

CALLS = 4 * 20000  # by `hosted threads`


class ServicesTest(ClientTest):
    engine = "probe"

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("hosted.c", "-rdynamic")
        cls.build("plugin.c", "-shared", "-fPIC", name="plugin.so")
        for source in ("services.c", "events.c", "modern.cc"):
            cls.build_client(source, "-O1")

    def command(self, client: str, *arguments: str, program: str = "plain", options: Sequence[str] = ()) -> list[str]:
        return [str(self.root / "bin64/drrun"), "-mode", self.engine, *options, "-c", f"./lib{client}.so", *arguments,
                "--", "./hosted", *program.split()]

    def host(self, client: str, *arguments: str, program: str = "plain", options: Sequence[str] = ()) -> Outcome:
        return self.execute(*self.command(client, *arguments, program=program, options=options))

    def checked(self, client: str, mode: str, *arguments: str, program: str = "plain",
                options: Sequence[str] = ()) -> list[str]:
        """The lines of output of a run in which none of the client's own checks fails."""
        outcome = self.host(client, mode, *arguments, program=program, options=options)
        self.assertEqual((outcome.status, outcome.stderr), (0, f"{mode} ran\n"))
        return outcome.stdout.splitlines()

    def test_text_files_memory_and_containers(self) -> None:
        for mode in ("text", "files", "memory", "containers"):
            with self.subTest(mode):
                self.assertEqual(self.checked("services", mode), ["3"])

    def test_options_time_and_processor(self) -> None:
        lines = self.checked("services", "facts", "two words",
                             options=("-stderr_mask", "0xc", "-no_follow_children", "-logdir", "/usr"))
        kernel = re.findall(r"(?m)^(?:cpu family|model|stepping)\s*: (\d+)", Path("/proc/cpuinfo").read_text())
        self.assertEqual(lines[0].split(), kernel[:3])

    def test_modules_are_as_binutils_sees_them(self) -> None:
        lines, path = self.checked("services", "modules"), self.folder / "hosted"
        headers = tool_output("readelf", "-lW", path)
        entry = re.findall(r"Entry point (\S+)", headers)[0]
        wanted = [f"hosted {path} {path.stat().st_ino} {entry}", "3"]
        for offset, address, size, flags in re.findall(r"LOAD +(\S+) (\S+) \S+ \S+ (\S+) (...)", headers):
            start = int(address, 16)
            bounds = (start & ~4095, (start + int(size, 16) + 4095) & ~4095, int(offset, 16) & ~4095)
            rights = ("R" in flags) + 2 * ("W" in flags) + 4 * ("E" in flags)
            wanted.append(f"segment {' '.join(hex(number) if number else '0' for number in bounds)} {rights}")
        for line in tool_output("nm", "-D", "--without-symbol-versions", path).splitlines():
            *address, _, name = line.split()
            wanted.append(f"export {name} {int(address[0], 16):x}" if address else f"import {name}")
        self.assertCountEqual(lines, wanted)

    def test_symbols_and_lines_are_as_binutils_sees_them(self) -> None:
        self.write("shapes.cc", "int counted[4];\nnamespace outer { template <class T> struct box {\n"
                   "T get(T it) { return it + counted[1]; } }; }\nstatic int inner(int it)\n{\n"
                   "return outer::box<int>().get(it);\n}\nint main(int argc, char **) { return inner(argc); }\n")
        whole, stripped = self.folder / "whole", self.folder / "stripped"
        tool_output("g++", "-g", "-no-pie", "-o", whole, self.folder / "shapes.cc")
        tool_output("objcopy", "--strip-all", f"--add-gnu-debuglink={whole}", whole, stripped)
        base = 0x400000
        offsets = {name: int(address, 16) - base
                   for address, _, name in map(str.split, tool_output("nm", "--defined-only", whole).splitlines())}
        rows = re.findall(r"(?m)^shapes.cc +(\d+) +(0x\w+)", tool_output("objdump", "--dwarf=decodedline", whole))
        get = "_ZN5outer3boxIiE3getEi"
        queries = [(get, get, "outer::box<>::get"), ("outer::box<>::get", get, "outer::box<>::get"),
                   ("any!outer::box<int>::get(int)", get, "outer::box<>::get"), ("inner", "_ZL5inneri", "inner")]
        wanted = ["3", f"found counted {offsets['counted']:x} :0"]
        for _, symbol, shown in queries:
            place = tool_output("addr2line", "-e", whole, hex(base + offsets[symbol] + 1)).strip()
            wanted.append(f"found {shown} {offsets[symbol]:x} {place}")
        wanted += [f"symbol {name} {offset:x}" for name, offset in offsets.items()]
        wanted += [f"line {line} {int(address, 16) - base:#x}" for line, address in rows]
        for path in (whole, stripped):
            with self.subTest(path.name):
                lines = self.checked("services", "symbols", str(path), "counted", *(query[0] for query in queries))
                self.assertCountEqual(lines, wanted)

    def test_misuse_names_the_call_and_the_client(self) -> None:
        for call in ("dr_mutex_unlock", "dr_mutex_lock", "dr_register_exit_event", "dr_get_tls_field", "dr_get_options",
                     "dr_get_mcontext", "dr_set_mcontext", "dr_open_file", "dr_custom_alloc", "drsym_module_has_symbols", "drmgr_exit"):
            with self.subTest(call):
                self.expect_refusal(self.host("services", "misuse", call), f"stylet: {call}: ", "in Clumsy")

    def test_masks_silence_a_message_or_wait_after_it(self) -> None:
        silent = self.host("services", "misuse", "drmgr_exit", options=("-stderr_mask", "0"))
        self.assertEqual((silent.status, silent.stderr), (125, ""))
        with self.started(*self.command("services", "misuse", "drmgr_exit", options=("-msgbox_mask", "8"))) as process:
            assert process.stderr
            self.assertIn("drmgr_exit", process.stderr.readline())
            self.assertIn("press Enter", process.stderr.readline())
            self.assertIsNone(process.poll())
            process.communicate("\n")
            self.assertEqual(process.returncode, 125)

    def test_events_come_in_order(self) -> None:
        start = ["main begins", "load hosted", "attached"]
        end = ["core_last", "minus", "before five", "five", "five too", "core_first"]
        self.assertEqual(self.checked("events", "order", program="library ./plugin.so"),
                         [*start, "load plugin.so", "unload plugin.so", "main ends", *end])
        self.assertEqual(self.checked("events", "order", "skip", program="thread"),
                         [*start, "other begins", "other ends", *end])

    def test_locks_and_thread_storage_lose_no_count(self) -> None:
        self.assertEqual(self.checked("events", "locks", program="threads"),
                         [f"{CALLS} {CALLS} {CALLS // 4} {CALLS} 5"])

    def test_a_child_gets_locks_that_another_thread_held(self) -> None:
        self.assertEqual(self.checked("events", "forking", program="fork"), ["the child has the locks", "child 0"])

    def test_suspended_threads_stand_still(self) -> None:
        self.assertEqual(self.checked("events", "suspending", program="spin"), ["resumed"])

    def test_registers_can_be_set(self) -> None:
        self.assertEqual(self.checked("events", "registers"), ["104"])

    def test_faults_go_to_the_innermost_except(self) -> None:
        self.assertEqual(self.checked("events", "trying"), ["12342"])

    def test_a_client_nudges_itself(self) -> None:
        self.assertEqual(self.checked("events", "nudging"), ["nudge fedcba9876543210", "nudge 2", "3"])

    def test_a_client_nudges_another_process(self) -> None:
        self.assertEqual(self.checked("events", "nudging_parent", program="fork"), ["nudge 3", "child 0"])

    def test_descriptors_stay_apart_from_the_programs(self) -> None:
        outcome = self.host("events", "descriptors", program="descriptors")
        self.assertEqual((outcome.stdout, outcome.stderr), ("3\nout\nlibc\n", "descriptors ran\nerror\n"))
        closing_all = self.command("events", "descriptors", program="descriptors all")
        self.assertEqual(self.execute("prlimit", "--nofile=256:512", *closing_all), outcome)

    def test_printing_to_a_closed_pipe_spares_the_program(self) -> None:
        with subprocess.Popen(["true"], stdin=subprocess.PIPE) as reader:
            reader.wait()
            status = subprocess.call(self.command("events", "order", program="thread"), cwd=self.folder,
                                     env=ENVIRONMENT, stdout=reader.stdin, stderr=reader.stdin, **unprivileged())
        self.assertEqual(status, 0)

    def test_an_assertion_ends_the_process_unless_listed(self) -> None:
        for wrong in ("events.c:100", "vents.c:1000", "events.c:10000"):
            self.expect_refusal(self.host("events", "asserting", options=("-ignore_assert_list", wrong)),
                                "events.c:1000: context->rdi == 0 (too large)")
        for right in ("*", "other.c:1;events.c:1000"):
            self.assertEqual(self.checked("events", "asserting", options=("-ignore_assert_list", right)), ["3"])

    def test_exit_runs_the_events_and_abort_does_not(self) -> None:
        for how, wanted in (("exit", (7, "core_last\n")), ("abort", (255, ""))):
            outcome = self.host("events", "exiting", how)
            self.assertEqual((outcome.status, outcome.stdout), wanted)

    def test_unsafe_static_behavior_is_caught_unless_allowed(self) -> None:
        self.expect_refusal(self.host("events", "allocating"), "malloc: ", "DR_DISALLOW_UNSAFE_STATIC")
        self.assertEqual(self.checked("events", "allocating", "allowed"), ["3"])
        self.assertEqual(self.checked("events", "allocating", program="library ./plugin.so"), [])

    def test_logs_follow_level_and_mask(self) -> None:
        self.execute("mkdir", "logs")
        options = ("-loglevel", "2", "-logmask", "0x40000", "-logdir", "logs")
        for run in ("hosted.000", "hosted.001"):
            self.checked("events", "logging", program="thread", options=options)
            logs = {path.name.rsplit(".", 2)[0]: path.read_text() for path in (self.folder / "logs" / run).iterdir()}
            thread = "<plaintext>\n<b>thread</b>\n"
            self.assertEqual(logs, {"hosted.0": "<plaintext>\nwanted\n", "log.0": thread, "log.1": thread})
        refused = self.host("events", "logging", options=("-loglevel", "1", "-logdir", "/proc"))
        self.assertEqual((refused.status, refused.stderr.count("name another folder with -logdir")), (0, 1))

    def test_a_cxx_client_has_streams_exceptions_and_thread_locals(self) -> None:
        self.assertEqual(self.checked("modern", "counting", program="threads"), [f"4 {CALLS - 80} 80"])

    def test_the_code_cache_gives_the_same(self) -> None:
        self.engine = "code"
        for test in (self.test_events_come_in_order, self.test_locks_and_thread_storage_lose_no_count,
                     self.test_a_child_gets_locks_that_another_thread_held, self.test_suspended_threads_stand_still,
                     self.test_registers_can_be_set, self.test_faults_go_to_the_innermost_except,
                     self.test_a_client_nudges_itself, self.test_exit_runs_the_events_and_abort_does_not):
            with self.subTest(test.__name__):
                test()
