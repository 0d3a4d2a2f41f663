"""Inserted code: clean calls, drmgr's phases, drreg, drx and drutil, and the samples and tools built on them."""
import re
import shutil
from collections import Counter
from collections.abc import Sequence

from support import STYLET_FAILED, ClientTest, Outcome, tool_output


class InstrumentedTest(ClientTest):
    def drrun(self, *arguments: str) -> Outcome:
        return self.execute(str(self.root / "bin64/drrun"), *arguments)

    def sample(self, name: str, *command: str, options: Sequence[str] = ()) -> str:
        outcome = self.drrun(*options, "-c", str(self.root / f"samples/bin64/lib{name}.so"), "--", *command)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        return outcome.stderr


class AgainstSingleStepping(InstrumentedTest):
    accesses: list[str]
    instructions: int
    taken: int

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("stepper.c", "-lZydis")
        cls.build("repeatable.c", "-static", "-nostdlib", "-fno-stack-protector", "-mno-red-zone")
        *cls.accesses, counts = tool_output(cls.folder / "stepper", cls.folder / "repeatable").splitlines()
        cls.instructions, cls.taken = map(int, counts.split())

    def test_instructions_at_each_level_of_optimisation(self) -> None:
        for options in [("-opt_cleancall", str(level)) for level in range(4)] + [("-disable_traces",)]:
            with self.subTest(options):
                self.assertEqual(self.sample("inscount", "./repeatable", options=options),
                                 f"{self.instructions} instructions executed\n")

    def test_taken_branches(self) -> None:
        self.assertIn(f"conditional: {self.taken} taken", self.sample("branches", "./repeatable"))

    def test_instructions_by_function(self) -> None:
        report = self.drrun("-t", "inscount", "-top", "0", "--", "./repeatable").stderr
        counts = {name: int(count) for count, name in re.findall(r"(?m)^ *(\d+) .*% +repeatable +(\w+)$", report)}
        self.assertTrue(report.startswith(f"{self.instructions} instructions in repeatable"), report)
        self.assertEqual((sum(counts.values()), counts["_start"]), (self.instructions, 5))
        self.assertEqual(next(iter(counts)), "fibonacci")

    def test_functions_of_a_stripped_program(self) -> None:
        tool_output("strip", "-o", self.folder / "stripped", self.folder / "repeatable")
        address = re.findall(r"(\w+) t fibonacci", tool_output("nm", self.folder / "repeatable"))[0]
        named, unnamed = (self.drrun("-t", "inscount", "-top", "1", "--", program).stderr.splitlines()[2].split()
                          for program in ("./repeatable", "./stripped"))
        self.assertEqual(unnamed, [*named[:2], "stripped", f"+{int(address, 16) - 0x400000:#x}"])

    def test_memory_accesses(self) -> None:
        outcome = self.drrun("-t", "memtrace", "-outdir", "the traces", "--", "./repeatable")
        self.assertEqual(outcome.status, 0, outcome.stderr)
        trace, = (self.folder / "the traces").iterdir()
        printed = self.drrun("-t", "memtrace", "-print", str(trace)).stdout.splitlines()
        self.assertGreater(len(self.accesses), 5000)
        self.assertEqual([line.split(" ", 1)[1] for line in printed if line[0] != "#"], self.accesses)
        self.assertTrue(any(line.startswith("# module 0x400000 ") for line in printed))


class WholeState(InstrumentedTest):
    def test_the_program_sees_only_its_own_state(self) -> None:
        client, program = self.build_client("disturbing.c"), self.build("whole_state.c", "-mno-red-zone", "-lm")
        alone = self.execute(program)
        self.assertEqual((alone.status, alone.stdout.count("code")), (0, 6))
        for level, ways in ((2, "reserve after"), (2, "hold count"), (2, "expand reserve late"), (2, "expand hold"),
                            (2, "count"), (2, "hand redirect"), (0, "call"), (1, "call"), (2, "reserve call"), (3, "call")):
            with self.subTest(level=level, ways=ways):
                self.assertEqual(self.drrun("-opt_cleancall", str(level), "-c", client, *ways.split(), "--", program),
                                 alone)


class Interface(InstrumentedTest):
    UNCHANGED = "d1 51 33 1\n"

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build_client("inserting.c")
        cls.build("known_values.c", "-mno-red-zone")

    def check(self, mode: str, said: str, printed: str = UNCHANGED, rounds: int = 1) -> None:
        self.assertEqual(self.drrun("-c", "libinserting.so", mode, "--", "./known_values", str(rounds)),
                         Outcome(0, printed, said))

    def test_every_kind_of_argument(self) -> None:
        self.check("arguments", "51 d1 77 fffffffffffffffe 6463 70ca1 123456789a 55667788 2ed\n")

    def test_a_callee_reads_and_changes_the_context_behind_reservations(self) -> None:
        self.check("context", "d1 1 33 2ed 1\n99\n", "d2 52 34 0\n")

    def test_inline_access_to_thread_storage(self) -> None:
        self.check("storage", "d1 51 1122334455667788 1122334455667788\n")

    def test_phases_run_in_order_with_their_own_data(self) -> None:
        self.check("phases", "1:early 1:begin+shared 1:late 2:own+own 2:shared+shared 3:at+own 3:at+shared 3:at+nop "
                             "4:shared+shared 5:shared+shared 5:late ")

    def test_a_tool_that_only_rewrites_sees_hot_code_again(self) -> None:
        self.check("rewrite", "", rounds=10)
        self.check("rewrite", "1:hot ", rounds=1000)

    def test_buffers_keep_records_whole(self) -> None:
        self.check("buffers", f"5003 5002 abcdefg {5003 * 15 % 65536} 5002 abcdefg {3 * 80}\n", rounds=5003)

    def test_a_counter_is_exact_in_events_and_clean_calls(self) -> None:
        self.check("counter", "1000\n", rounds=1000)
        self.check("watched", "", rounds=1000)

    def test_soft_kills(self) -> None:
        self.check("kill", "spared 1\n", "0\n0 0 0 0\n", rounds=-1)

    def test_unique_files_need_no_code_cache(self) -> None:
        outcome = self.stylet("exec", "--engine", "patch", "-c", "libinserting.so", "files", "--", "./known_values")
        stem = "./a.known_values.00007"
        self.assertEqual(outcome.stderr, f"{stem}.0000.log {stem}.0001.log {stem}.0002.log/b.0000.txt 0 -1\n")

    def test_a_misuse_names_the_call(self) -> None:
        for call in ("drreg_reserve_register", "dr_insert_clean_call", "dr_insert_cbr_instrumentation", "dr_save_reg",
                     "drutil_expand_rep_string"):
            with self.subTest(call):
                outcome = self.drrun("-c", "libinserting.so", call, "--", "./known_values")
                self.assertEqual(outcome.status, STYLET_FAILED)
                self.assertIn(f"{call}: ", outcome.stderr)

    def test_the_log_says_how_each_call_was_made(self) -> None:
        for level, how in ((0, "out of line, saving all general registers and flags, "), (1, "called as a leaf, saving"),
                           (2, "inlined")):
            with self.subTest(level):
                logs = self.folder / "logs"
                logs.mkdir()
                logs.chmod(0o777)
                self.sample("branches", "./known_values", options=(
                    "-logdir", "logs", "-loglevel", "2", "-logmask", "0x02000000", "-opt_cleancall", str(level)))
                text = "".join(log.read_text() for log in logs.rglob("*") if log.is_file())
                shutil.rmtree(logs)
                self.assertRegex(text, f"CLEANCALL: 0x\\w+ is (called )?{how}")
                self.assertEqual("inlined" in text, level == 2)


class SamplesAndTools(InstrumentedTest):
    def test_the_first_example(self) -> None:
        self.assertRegex(self.sample("bbsize", "ls"),
                         r"^Number of basic blocks seen: \d{4}\n +Maximum size: \d+ instructions\n +Average size: +\d\.\d ")

    def test_a_further_round_is_so_many_blocks(self) -> None:
        program = self.build("known_values.c", "-static")
        few, many = (int(self.sample("bbcount", program, rounds).split()[0]) for rounds in ("100000", "300000"))
        self.assertAlmostEqual(many - few, 2 * 200000, delta=100)  # the C library's paths depend on addresses

    def test_tools_lose_nothing_with_threads_and_children(self) -> None:
        program = self.build("../../../bench/workloads/hot_call.c", "-no-pie")
        command = ("sh", "-c", f"{program} 100000 3; :")
        listing = tool_output("objdump", "--disassemble=hot", "--no-show-raw-insn", self.folder / program)
        body = re.findall(r"(?m)^ +(\w+):\t", listing)
        report = self.drrun("-t", "inscount", "--", *command).stderr
        self.assertRegex(report, rf"(?m)^ +{300000 * len(body)} .* hot_call +hot$")
        self.assertIn("instructions in dash", report.replace(" sh ", " dash "))

        self.assertEqual(self.drrun("-t", "memtrace", "-outdir", "traces", "--", *command).status, 0)
        trace, = (self.folder / "traces").glob("hot_call-*")
        printed = self.drrun("-t", "memtrace", "-print", str(trace)).stdout
        returns = Counter(re.findall(rf"(?m)^(\d+) 0x{body[-1]} r 8 ", printed))
        self.assertEqual(list(returns.values()), [100000] * 3)

    def test_the_memory_tracer_takes_no_low_descriptor(self) -> None:
        command = ("sh", "-c", "cd /proc/self/fd; echo ?")
        self.assertEqual(self.drrun("-t", "memtrace", "--", *command).stdout, self.execute(*command).stdout)

    def test_tools_refuse_bad_options(self) -> None:
        for tool, *options, word in (("inscount", "-top", "x", "-top needs a number"), ("inscount", "-top", "must follow"),
                                     ("inscount", "-logdir", "absent", "no folder absent"),
                                     ("memtrace", "-x", "-outdir FOLDER")):
            with self.subTest(options):
                outcome = self.drrun("-t", tool, *options, "--", "echo", "ran")
                self.assertEqual((outcome.status, outcome.stdout), (STYLET_FAILED, ""))
                self.assertIn(word, outcome.stderr)
