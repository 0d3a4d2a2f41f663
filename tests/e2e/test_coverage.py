"""drcov and drcov2lcov, droption, the options for syntax, and the reader of trace dumps."""
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from support import PROGRAMS, STYLET_FAILED, ClientTest, Outcome, tool_output

DRRUN = "dynamorio/bin64/drrun"
CONVERTER = "dynamorio/tools/bin64/drcov2lcov"


class Log:
    """Read as DynamoRIO's format is described, with nothing of ours."""

    def __init__(self, path: Path) -> None:
        head, _, rest = path.read_bytes().partition(b"BB Table: ")
        count, _, body = rest.partition(b" bbs\n")
        self.lines = head.decode().splitlines()
        self.segments = [[field.strip() for field in row.split(",", 7)] for row in self.lines[4:]]
        if body.startswith(b"module id"):
            self.blocks = [(int(start, 16), int(size), int(segment))
                           for segment, start, size in re.findall(rb"module\[ *(\d+)\]: (\w+), +(\d+)\n", body)]
        else:
            self.blocks = [(start, size, segment) for start, size, segment in struct.iter_unpack("<IHH", body)]
        assert len(self.blocks) == int(count)

    def functions_run(self, program: Path) -> set[str]:
        starts = {int(self.segments[segment][6], 16) + start for start, _, segment in self.blocks
                  if segment < len(self.segments) and self.segments[segment][7] == str(program)}
        symbols = [line.split() for line in tool_output("nm", "--defined-only", program).splitlines()]
        return {name for address, _, name in symbols if int(address, 16) in starts} & {"taken", "not_taken", "in_child"}


class Coverage(ClientTest):
    program: Path

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.program = cls.folder / "covered program"
        # From a relative path, as builds do.
        subprocess.run(["gcc", "-g", "-o", cls.program, "programs/covered.c"], cwd=PROGRAMS.parent, check=True)

    def setUp(self) -> None:
        self.logs = Path(tempfile.mkdtemp(dir=self.folder))
        self.logs.chmod(0o777)

    def cover(self, mode: str, *options: str) -> list[Log]:
        outcome = self.execute(DRRUN, "-t", "drcov", "-logdir", self.logs.name, *options, "--", str(self.program), mode)
        self.assertEqual(outcome, Outcome(0, "", ""))
        return [Log(path) for path in sorted(self.logs.glob("*.log"))]

    def expect_lines(self, info: Path, *modes: str) -> None:
        record = info.read_text().split(f"SF:{PROGRAMS}/covered.c\n")[1].split("end_of_record")[0]
        counts = {int(line): int(count) for line, count in re.findall(r"DA:(\d+),(\d+)", record)}
        wanted = {number: int(line.split()[-1] in ("always", *modes))
                  for number, line in enumerate((PROGRAMS / "covered.c").read_text().splitlines(), 1) if "; // runs" in line}
        self.assertEqual({number: counts[number] for number in wanted}, wanted)
        self.assertIn(f"LF:{len(counts)}\nLH:{sum(counts.values())}\n", record)

    def test_both_forms_of_log_have_the_functions_that_ran(self) -> None:
        self.cover("plain", "-logprefix", "a")
        binary, text = self.cover("plain", "-dump_text", "-logprefix", "b")
        self.assertEqual(binary.lines[:4], ["DRCOV VERSION: 3", "DRCOV FLAVOR: drcov-64",
                                            f"Module Table: version 5, count {len(binary.segments)}",
                                            "Columns: id, containing_id, start, end, entry, offset, preferred_base, path"])
        self.assertEqual([log.functions_run(self.program) for log in (binary, text)], [{"taken"}] * 2)

    def test_a_program_may_take_the_logs_descriptor(self) -> None:
        self.assertEqual([log.functions_run(self.program) for log in self.cover("close")], [{"taken"}])

    def test_a_killed_child_is_asked_for_its_log_and_still_dies_of_the_signal(self) -> None:
        self.assertIn({"taken", "in_child"}, [log.functions_run(self.program) for log in self.cover("kill", "-nudge_kills")])

    def test_each_process_has_a_log(self) -> None:
        self.assertCountEqual([log.functions_run(self.program) for log in self.cover("fork")], [{"taken"}, {"taken", "in_child"}])

    def test_logs_from_before_and_after_an_exec_merge_into_lines(self) -> None:
        self.assertEqual(len(self.cover("exec")), 2)
        self.cover("fork", "-dump_text")
        for log in self.logs.glob("*.log"):
            if b"module id" in log.read_bytes():
                log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b"\n", b"\r\n"))
        outcome = self.execute(CONVERTER, "-dir", self.logs.name, "-mod_filter", "covered", "-output", "all.info")
        self.assertEqual(outcome, Outcome(0, "", ""))
        self.expect_lines(self.folder / "all.info", "exec", "fork")

    def test_a_header_that_is_reached_by_two_paths_is_one_file(self) -> None:
        self.execute("mkdir", "one", "two")
        self.write("both.h", "static int zero(void) { return 0; }\n")
        self.write("one/a.c", '#include "../both.h"\nint b(void);\nint main(void) { return zero() + b(); }\n')
        self.write("two/b.c", '#include "./../both.h"\nint b(void) { return zero(); }\n')
        self.execute("gcc", "-g", "one/a.c", "one/../two/b.c", "-o", "twice")
        self.execute(f"{self.root}/bin64/drrun", "-t", "drcov", "-logdir", "one", "--", "./twice")
        self.execute(CONVERTER, "-dir", "one", "-mod_filter", "twice", "-output", "twice.info")
        self.assertEqual([line for line in (self.folder / "twice.info").read_text().splitlines() if line.startswith("SF:")],
                         [f"SF:{self.folder}/{name}" for name in ("both.h", "one/a.c", "two/b.c")])

    def test_the_tool_writes_lines_itself(self) -> None:
        log, = self.cover("reload", "-lcov")
        self.assertTrue(any("libm.so" in log.segments[segment][7] for _, _, segment in log.blocks))
        self.expect_lines(next(self.logs.glob("*.proc.info")), "reload")

    def test_bad_input_is_explained(self) -> None:
        self.cover("plain")
        log = next(self.logs.glob("*.log"))
        shutil.copy(log, self.folder / "whole.log")
        (self.folder / "cut.log").write_bytes(log.read_bytes()[:-3])
        for arguments, words in ((("-input", "cut.log"), "not a whole drcov log"), (("-input", self.write("none.log", "")), "is empty"),
                                 (("-dir", "dynamorio"), "has no logs"), (("-input",), "needs a value"),
                                 (("-input", "whole.log", "-mod_filter", "nothing"), "compile with -g")):
            outcome = self.execute(CONVERTER, *arguments)
            self.assertEqual(outcome.status, 1)
            self.assertIn(words, outcome.stderr)
        for options, words in ((("-logdir", "nowhere"), "cannot create a log in nowhere"), (("-thread",), "cannot use -thread")):
            outcome = self.execute(DRRUN, "-t", "drcov", *options, "--", "true")
            self.assertEqual(outcome.status, STYLET_FAILED)
            self.assertIn(words, outcome.stderr)

    def test_a_client_in_cxx_has_options_and_a_syntax(self) -> None:
        client = self.build_client("options.cc", "-O0", "-std=c++11", "-Wall", "-Wextra", "-Werror")

        def run(runtime: str, options: str) -> list[str]:
            return self.execute(DRRUN, *runtime.split(), "-c", client, *options.split(), "--", "true").stdout.splitlines()

        self.assertEqual(run("", ""), ["1 2 1048576 [] [] [] 0", " mov    (%rdi)[8byte] -> %rax", "column 100"])
        self.assertEqual(run("-syntax_intel", "-no_quick --d 0x9 -limit 3k -tag a -pair b c -ratio 2 -tag d")[:2],
                         ["0 9 3072 [a d] [c] [-ratio 2] 1", " mov    rax, qword ptr [rdi]"])
        self.assertEqual(run("-syntax_att", "")[1], " mov    (%rdi), %rax")
        self.assertEqual(run("-disasm_mask 8", "")[1], " mov    (%rdi) -> %rax")
        self.assertEqual(run("", "-depth 10")[:4], ["Option depth value out of range", " -quick               [  true]  Be quick",
                                                    " -depth               [     2]  How deep", " -limit               [    1M]  How much"])
        for options, error in (("-depth -1", "out of range"), ("-limit 3x", "out of range"), ("-pair a", "missing value"), ("-x", "Unknown")):
            self.assertIn(error, run("", options)[0])

    def test_a_binary_trace_dump_is_read(self) -> None:
        outcome = self.execute(DRRUN, "-tracedump_binary", "-tracedump_origins", "-logdir", self.logs.name,
                               "-c", "dynamorio/samples/bin64/libbbsize.so", "--", str(self.program), "plain")
        self.assertEqual(outcome.status, 0, outcome.stderr)
        dump = next(self.logs.glob("**/traces*"))
        listing = self.execute("dynamorio/samples/bin64/tracedump", str(dump))
        self.assertEqual((listing.status, listing.stderr), (0, ""))
        # The last loop's test, in the program and in the cache.
        self.assertGreaterEqual(len(re.findall(r"cmp .*\$0x000003e7", listing.stdout)), 2)
        (self.folder / "cut.dump").write_bytes(dump.read_bytes()[:-1])
        self.assertIn("ends in the middle", self.execute("dynamorio/samples/bin64/tracedump", "cut.dump").stderr)
