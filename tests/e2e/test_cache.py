"""The code cache: programs that could tell it from the CPU, its options, and the events that only it has."""
import re
import struct
from collections.abc import Sequence
from pathlib import Path

from support import PROGRAMS, ClientTest, Outcome, tool_output

ALL_BUT_SLOW = ("branches", "faults", "timer", "changes", "children", "loop")
# In counted(): two before the loop, six in each of 1000 rounds, and the return.
LOOP_INSTRUCTIONS = 6003


class CacheTest(ClientTest):
    program: str

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.program = cls.build("translated.c", str(PROGRAMS / "translated.S"), "-rdynamic")

    def cached(self, options: Sequence[str], *modes: str, program: str = "") -> Outcome:
        outcome = self.stylet("exec", "--engine", "cache", "--stats", *options, "--", program or self.program, *modes)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        self.assertNotRegex(outcome.stderr, r"(?m)^line \d+:")
        return outcome

    def unharmed(self, options: Sequence[str], *modes: str, program: str = "") -> dict[str, int]:
        """Returns the statistics, and the client's counts, of the process that ended last."""
        outcome = self.cached(options, *modes, program=program)
        self.assertEqual(outcome.stdout, self.execute(program or self.program, *modes).stdout)
        return self.counts(outcome)

    @staticmethod
    def counts(outcome: Outcome) -> dict[str, int]:
        return {name: int(count) for name, count in re.findall(r"(\w+):? (\d+)", outcome.stderr)}


class Programs(CacheTest):
    def test_behave_as_alone(self) -> None:
        for mode in (*ALL_BUT_SLOW, "restart", "steps", "threads"):
            with self.subTest(mode):
                self.assertGreater(self.unharmed((), mode)["blocks"], 0)

    def test_at_a_fixed_address_and_static(self) -> None:
        for flag in ("-no-pie", "-static"):
            with self.subTest(flag):
                program = self.build("translated.c", str(PROGRAMS / "translated.S"), flag, name=f"translated{flag}")
                self.unharmed((), *ALL_BUT_SLOW, program=program)

    def test_what_is_jumped_over_and_loops_that_are_moved(self) -> None:
        program = self.build("passing.c")
        for mode in ("over_data", "into_loops", "over_changes"):
            with self.subTest(mode):
                self.unharmed((), mode, program=program)
        # Of 10,000 jumps, few end a fragment.
        self.assertLess(self.unharmed((), "over_code", program=program)["fragments"], 3000)

    def test_with_the_checks_of_other_cpus(self) -> None:
        self.unharmed(["-no_quick_checks"], *ALL_BUT_SLOW)

    def test_restartable_sequences_are_aborted(self) -> None:
        self.unharmed((), "sequences")

    def test_full_cache_begins_anew(self) -> None:
        self.assertGreater(self.unharmed(["-cache_size", "256K"], "threads", "timer")["resets"], 3)


class Options(CacheTest):
    def test_traces_and_their_length(self) -> None:
        usual, short, none = (self.unharmed(options, "branches") for options in ((), ("-max_trace_bbs", "2"), ["-disable_traces"]))
        self.assertGreater(usual["blocks"], 2 * usual["fragments"])
        self.assertLessEqual(short["blocks"], 2 * short["fragments"])
        self.assertEqual((short["traces"] > 0, none["traces"]), (True, 0))

    def test_disable_rseq(self) -> None:
        self.assertEqual(self.cached(["-disable_rseq"], "sequences").stdout, "no rseq\n")

    def test_translate_fpu_pc(self) -> None:
        if self.execute(self.program, "x87").stdout != "own 1\n":
            self.skipTest("this CPU does not save the address")
        self.assertEqual([self.cached(options, "x87").stdout for options in ((), ["-translate_fpu_pc"])], ["own 0\n", "own 1\n"])

    def test_opt_memory(self) -> None:
        for options, has_huge_pages in (((), True), (["-opt_memory"], False)):
            flags = re.findall(r"VmFlags:.*", self.cached(options, "/proc/self/smaps", program="cat").stdout)
            self.assertEqual(any(" hg" in line for line in flags), has_huge_pages)

    def test_persist(self) -> None:
        options = ("-persist", "-persist_dir", "kept")
        first, second = (self.unharmed(options, "loop") for _ in range(2))
        self.assertEqual(first["persisted"], 0)
        self.assertGreater(second["persisted"], 100)
        self.assertLess(second["exits"], first["exits"] / 2)
        self.assertEqual(self.unharmed((*options, "-disable_traces"), "loop")["persisted"], 0)

        build_id = re.findall(r"Build ID: (\w+)", tool_output("readelf", "-n", self.folder / self.program))[0]
        files = list(self.folder.glob("kept/*/*"))
        self.assertEqual(sum(file.name.startswith(build_id) for file in files), 2)
        for file in files:
            content = file.read_bytes()
            file.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        self.assertEqual(self.unharmed(options, "loop")["persisted"], 0)
        # The C library's paths vary a little with the addresses of a run.
        self.assertGreater(self.unharmed(options, "loop")["persisted"], 0.9 * second["persisted"])

    def test_persisted_places_are_only_hints(self) -> None:
        options = ("-persist", "-persist_dir", "hints")
        scramble = self.build("scramble_places.c", "-liberty")
        self.unharmed(options, "branches")
        for seed in range(5):
            files = (str(file) for file in self.folder.glob("hints/*/*"))
            self.assertEqual(self.execute(scramble, str(seed), *files).status, 0)
            self.assertGreater(self.unharmed(options, "branches", "faults")["persisted"], 100)

    def test_persist_keeps_within_the_limit_on_file_size(self) -> None:
        outcome = self.execute("prlimit", "--fsize=0", "./stylet", "exec", "-persist", "-persist_dir", "limited", "--", self.program, "loop")
        self.assertEqual(outcome, self.execute(self.program, "loop"))
        self.assertEqual([folder.is_dir() for folder in self.folder.glob("limited/**/*")], [True])

    def dump(self, *options: str) -> bytes:
        folder = "".join(options)
        self.unharmed((*options, "-logdir", f"logs{folder}"), "loop")
        (file,) = Path(self.folder / f"logs{folder}").glob("*/traces-shared.0.*.html")
        return file.read_bytes()

    def test_trace_dumps(self) -> None:
        origins, text = self.dump("-tracedump_origins").decode(), self.dump("-tracedump_text").decode()
        self.assertRegex(origins, r"Tag = (\w+)\nBasic block 0: tag \1\nBasic block 1: .*\nBasic block 2: .*\nEND")
        self.assertRegex(text, r"Body:\n.*48 83 c0 02 +add .*\n.*48 ff c0 +inc ")
        self.assertNotIn("Basic block", text)

        binary, at, blocks = self.dump("-tracedump_binary", "-tracedump_origins"), 12, []
        while at < len(binary):
            _, _, _, _, exits, size, block_count, _ = struct.unpack_from("iPPiiiI?", binary, at)
            at += 48
            for _ in range(block_count):
                _, length = struct.unpack_from("=Qi", binary, at)
                blocks.append(binary[at + 12:at + 12 + length])
                at += 12 + length
            at += 32 * exits + size
        self.assertEqual(at, len(binary))
        self.assertIn(b"\x48\x83\xc0\x02\xeb\x00", blocks)


class Events(CacheTest):
    client: str

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.client = cls.build_client("caching.c")

    def saw(self, mode: str, *modes: str, options: Sequence[str] = ()) -> dict[str, int]:
        return self.unharmed((*options, "-c", self.client, mode), *modes)

    def expect_counts_of(self, counts: dict[str, int], **wanted: int) -> None:
        self.assertEqual({name: counts[name] for name in wanted}, wanted)

    def test_blocks(self) -> None:
        self.expect_counts_of(self.saw("blocks", *ALL_BUT_SLOW, options=["-disable_traces"]),
                              hits=LOOP_INSTRUCTIONS, shown=5, deleted=5, longest=3)

    def test_max_bb_instrs(self) -> None:
        self.expect_counts_of(self.saw("blocks", "loop", options=("-max_bb_instrs", "1")), hits=LOOP_INSTRUCTIONS, shown=9, longest=1)

    def test_opt_speed(self) -> None:
        self.expect_counts_of(self.saw("blocks", "loop", options=["-opt_speed"]), hits=4002, shown=3, longest=5)

    def test_thread_private(self) -> None:
        self.assertEqual([self.saw("by_thread", "threads", options=options)["shown"] for options in ((), ["-thread_private"])], [1, 5])

    def test_traces(self) -> None:
        for options, length in (((), 6), (("-max_trace_bbs", "2"), 3), (["-disable_traces"], 0)):
            with self.subTest(options):
                self.expect_counts_of(self.saw("traces", "loop", options=options), hits=LOOP_INSTRUCTIONS, other=length)

    def test_custom_traces(self) -> None:
        counts = self.saw("long_traces", *ALL_BUT_SLOW, options=("-max_trace_bbs", "12"))
        self.expect_counts_of(counts, hits=LOOP_INSTRUCTIONS, other=24)

    def test_flush_and_redirect(self) -> None:
        self.expect_counts_of(self.saw("flushing", "loop"), hits=1010, shown=11, other=7)

    def test_changed_instruction(self) -> None:
        self.assertEqual(self.cached(("-c", self.client, "rewriting"), "loop").stdout, "1001000\n")

    def test_blocks_that_are_cut_short(self) -> None:
        self.expect_counts_of(self.saw("truncating", "loop", "branches"), hits=LOOP_INSTRUCTIONS, longest=1)

    def test_module_that_is_not_instrumented(self) -> None:
        self.expect_counts_of(self.saw("exempting", "loop"), hits=0, shown=0)

    def test_jump_to_a_label_in_no_list(self) -> None:
        outcome = self.stylet("exec", "-c", self.client, "straying", "--", self.program, "loop")
        self.assertIn("`jmp` leads to an instruction that is not in the block", outcome.stderr)

    def test_no_system_call_escapes(self) -> None:
        """From generated code, and twice from a signal handler."""
        self.expect_counts_of(self.saw("calls", "changes", "restart"), hits=3)

    def test_changed_system_calls(self) -> None:
        another, skipped = (self.cached(("-c", self.client, mode), "changes") for mode in ("another_call", "skipped_call"))
        self.assertEqual((another.stdout.splitlines()[-1], self.counts(another)["other"]), ("raw 0", 1))
        self.assertEqual(skipped.stdout.splitlines()[-1], "raw 1")

    def test_signals(self) -> None:
        outcome = self.cached(("-c", self.client, "signals"), "terminated", "faults", "restart")
        self.assertIn("alive\n", outcome.stdout)
        self.assertIn("be_illegal(): signal 5,", outcome.stdout)
        # Ten faults and two alarms reach a handler, and only the alarms' return.
        self.expect_counts_of(self.counts(outcome), hits=14, shown=12, other=2)

    def test_restored_state(self) -> None:
        self.expect_counts_of(self.saw("restoring", "faults"), hits=1)
