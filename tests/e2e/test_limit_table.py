"""Goes past the limits in docs/limits.md, with the values that the table gives, under a cap on memory and CPU time."""
import csv
import functools
import json
import random
import re
import shutil
import subprocess
import unittest
from collections.abc import Callable, Sequence
from typing import Any

from support import ROOT, STYLET, TARGET, ClientTest, Outcome

UNITS = {"KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30}
LIMITS = {name: int(number.replace(",", "")) * UNITS.get(unit, 1) for name, number, unit in
          re.findall(r"(?m)^\| ([^|*]+) \| ([\d,]+) ?(\w*) \|", (ROOT / "docs/limits.md").read_text())}
MANY = str(ROOT / "bench/programs/many.c")
SKIPS_NAMED, CALLS_A_THREAD = 5, 1000
PRINT_N = "probe end { print(n) }"
CAP = 'ulimit -v 2000000; ulimit -t 20; exec "$@"'


def each(count: int, text: str, separator: str = " ") -> str:
    return separator.join(text.replace("#", str(number)) for number in range(count))


def chain(count: int, link: str) -> str:
    return " ".join(link.replace("#", str(number)).replace("^", str(number + 1)) for number in range(count))


# Each gives a script that has so much of something. One too large is refused as it is compiled.
REFUSED: dict[str, Callable[[int], str]] = {
    "Text of a script or a library": lambda n: "probe begin { }".ljust(n),
    "Nesting of macros and conditionals": lambda n: chain(n - 1, "@define m#  %( @m^ %)") + f"@define m{n - 1} %( 1 %) probe begin {{ print(@m0) }}",
    "Nesting of aliases": lambda n: chain(n - 1, "probe a# = a^ { }") + f"probe a{n - 1} = begin {{ }} probe a0 {{ }}",
    "Globals": lambda n: each(n, "global g#") + " probe begin { }",
    "Functions": lambda n: each(n, "function f#() { }") + " probe begin { }",
    "Parameters of a function or macro": lambda n: f"function f({each(n, 'p#', ',')}) {{ }} probe begin {{ f({each(n, '#', ',')}) }}",
    "Values in one print": lambda n: f"probe begin {{ print({each(n, '#', ',')}) }}",
    "Keys of an array": lambda n: f"global a probe begin {{ a[{each(n, '#', ',')}] = 1 }}",
    "`@entry` values of a probe": lambda n: f"probe {TARGET}.return {{ {each(-(-n // 8), 'x += @entry(long_arg(1) + #);')} print(x) }}",
    "Buckets of a linear histogram": lambda n: f"global s probe begin {{ s <<< 1; print(@hist_linear(s, 0, {n - 3}, 1)) }}",
    "Linear histograms of one aggregate": lambda n: f"global s probe begin {{ s <<< 1; {each(n, 'print(@hist_linear(s, #, 1#0, 100));')} }}",
    "Groups of a regular expression": lambda n: f'probe begin {{ print(execname() =~ "{"(a)" * n}") }}',
    "Globs in `.caller` and `.within`": lambda n: each(n, f'probe {TARGET}.caller("m#*") {{ print(1) }}'),
    "Points that watch or sample": lambda n: each(n, "probe timer.profile { }"),
}
# The same, where the script's own size is only near the measure.
REFUSED_BY_TWICE: dict[str, Callable[[int], str]] = {
    "Tokens, once macros are expanded": lambda n: f"@define m %( {';' * 1000} %) probe begin {{ {'@m ' * (n // 1000)} }}",
    "Nesting of statements and operators": lambda n: f"probe begin {{ {'{' * n}{'}' * n} }}",
    "Steps of a regular expression, with its repeats written out": lambda n: f'probe begin {{ print(execname() =~ "{"a" * n}") }}',
    "Address space of all globals": lambda n: each(n >> 24, "global a#[32000] probe begin { a#[1] = execname() }"),
    "Strings and `foreach` copies of a handler in the program": lambda n: f"global a[{n // 8}] probe {TARGET} {{ a[1] = 1; foreach (k in a+) print(k) }}",
}
# These fail as they run.
RAISED: dict[str, tuple[str, Callable[[int], str]]] = {
    "Rows of an array": ("MAXMAPENTRIES", lambda n: f"global a probe {TARGET} {{ for (i = 0; i < {n}; i++) a[i] = 1 }} probe end {{ print(a[0]) }}"),
    "Loop rounds and calls in one run of a handler": ("MAXACTION", lambda n: f"probe {TARGET} {{ for (i = 0; i < {n}; i++) x += i; print(x) }}"),
    "Depth of calls between a script's functions": ("MAXNESTING", lambda n: f"function f(n) {{ return n > 1 ? f(n - 1) + 1 : 1 }} probe {TARGET} {{ print(f({n})) }}"),
    "Bytes of one `%m`": ("", lambda n: f'probe {TARGET} {{ printf("%*M", {n}, register("rsp") - 2048) }}'),
}
TAKEN_BY_GREEDY = ["Pairs of callbacks that wrap one function", "Thread fields of drmgr", "Buffers of drx", "Bytes of a return probe's pouch"]
# Rows that the classes below go past.
REACHED = {"Probes on functions in a run or recording", "Probes on one function's entry, or on its return", "Names of probed functions and modules",
           "Distinct return addresses replaced in a process", "Records of calls in flight in a process", "Threads that record at once",
           "Depth of recorded calls", "Bytes of a string, with its NUL", "Frames of a backtrace", "Watch slots, of 8 aligned bytes each",
           "Watches in a process", "Watched pages in a process", "Clients of a process", *TAKEN_BY_GREEDY,
           "Memory of all sessions", "Sessions of a process", "Pools and large buffers of a session", "Bytes of a pool or a record",
           "Function names of a process", "Text of those names", "Frames of all distinct backtraces", "Bytes of a name",
           "Frames of a stack, in folded stacks and pprof", "Stacks in the flame graph", "Rows in the flame graph", "Rows in the timeline",
           "Threads in the timeline", "Functions on the page", "Modules on the page"}
# The rest are compared with the source: a folder, a constant, and how much less the table says.
CONSTANTS: dict[str, tuple[str, str, int]] = {
    "Text of all libraries": ("script", "MOST_INCLUDED_BYTES", 0),
    "Size once compiled": ("script/lower", "MOST_STEPS", 0),
    "Size of handlers compiled for each site": ("script", "MOST_SITE_INSTRUCTIONS", 0),
    "Parts of a probe point": ("script", "MOST_COMPONENTS", 0),
    "Width or precision in a format": ("runtime", "FORMAT_MOST_WIDTH", 0),
    "Commands of `system()` that wait": ("control", "MOST_WAITING", 0),
    "Probed modules in a process": ("protocol", "ARENA_LIMIT", 0),
    "Live threads, in all processes of a run": ("protocol", "SHARD_LIMIT", 0),
    "Wait for a new process to become its program, before an attach": ("process", "START_PATIENCE_NS", 0),
    "Wait for the lock on a script's globals": ("runtime", "LOCK_PATIENCE_NS", 0),
    "Wait for room to print": ("runtime", "OUTPUT_PATIENCE_NS", 0),
    "Frames that `.within` looks through": ("agent", "MOST_FRAMES", 0),
    "Bytes of a watch": ("protocol", "WATCH_MOST_BYTES", 0),
    "Variables of a condition": ("protocol", "WATCH_MOST_INPUTS", 0),
    "Samples a second": ("cli", "MOST_HZ", 0),
    "Memory of all buffers": ("cli", "MOST_BUFFER_MEMORY", 0),
    "Functions in a file": ("trace/file", "MOST_FUNCTIONS", 0),
    "Sessions of a service": ("trace", "MOST_SESSIONS", 0),
    "Threads of a session": ("trace/service", "MOST_THREADS", 0),
    "Bytes of a record, in Chrome's and Perfetto's formats": ("trace", "EXPORT_MOST_RECORD_BYTES", 0),
    "Boxes in the timeline": ("trace/html", "TIMELINE_MOST_SPANS", 0),
    "Bytes of a name on the page": ("trace/html", "MOST_NAME_BYTES", 0),
    "Printed line in one JSON object": ("control", "LONGEST_PIECE", 0),
    "Rows of an array that is given histograms unasked": ("script", "MOST_ROWS_GIVEN_BUCKETS", 0),
    "Connections to `--listen`": ("control", "MOST_CONNECTIONS", 0),
    "Probed sites": ("protocol", "SITE_LIMIT", 0),
    "Registrations and module loads that patch a new function": ("protocol", "ARENA_LIMIT", 0),
    "Arguments of a clean call": ("client", "MOST_ARGUMENTS", 0),
    "Code and its records": ("deploy", "cache_size", 0),
    "Blocks that `-t inscount` counts for each thread apart": ("client/tools", "ARRAY_BLOCKS", 0),
    "Bytes of a client's path": ("deploy", "MOST_PATH_BYTES", 1),
    "Bytes of all options and clients, as written in a file": ("deploy", "MOST_SETTINGS_BYTES", 1),
    "A configuration or tool file": ("deploy", "MOST_FILE_BYTES", 0),
}


@functools.cache
def source_of(folder: str) -> str:
    return "".join(path.read_text() for path in (ROOT / "src" / folder).rglob("*.[ch]"))


def values_of(folder: str, constant: str) -> list[int]:
    """Of each definition as an enumerator, a macro or an option. Times are in seconds."""
    found = re.findall(rf"(?:\b{constant} =\s*|#define {constant} \(?|SIZE\({constant}, )(?:UINT64_C\()?(\d+)\)?(?: << (\d+))?", source_of(folder))
    return [int(number) << int(shift or 0) for number, shift in found]


class Table(unittest.TestCase):
    def test_every_row_is_checked(self) -> None:
        self.assertEqual(set(LIMITS), {*REFUSED, *REFUSED_BY_TWICE, *RAISED, *REACHED, *CONSTANTS})

    def test_it_agrees_with_the_source(self) -> None:
        for name, (folder, constant, less) in CONSTANTS.items():
            with self.subTest(name):
                self.assertEqual(values_of(folder, constant), [LIMITS[name] + less])


def says(outcome: Outcome, limit: int) -> bool:
    spellings = [str(limit), *(f"{limit // size} {unit}" for unit, size in UNITS.items() if limit % size == 0)]
    return any(re.search(rf"\b{spelling}\b", outcome.stderr) for spelling in spellings)


class Capped(ClientTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build(MANY)

    def capped(self, *arguments: str) -> Outcome:
        return self.execute("sh", "-c", CAP, "sh", "./stylet", *arguments)

    def run_capped(self, script: str, *command: str) -> Outcome:
        (self.folder / "output").unlink(missing_ok=True)
        outcome = self.capped("run", self.write("script.stp", script), "-o", "output", "--", *command)
        outcome.output = (self.folder / "output").read_text() if (self.folder / "output").exists() else ""
        return outcome


class Scripts(Capped):
    def check(self, script: str) -> Outcome:
        return self.capped("run", "--check", self.write("script.stp", script), "--", "./many")

    def expect_edge(self, name: str, script: Callable[[int], str], below: int, above: int) -> None:
        with self.subTest(name):
            accepted, refused = self.check(script(below)), self.run_capped(script(above), "./many", "calls", "1")
            self.assertEqual(accepted.status, 0, accepted.stderr[:500])
            self.assertEqual((refused.status, refused.stdout), (125, ""))
            self.assertTrue(says(refused, LIMITS[name]), refused.stderr[:500])

    def test_one_past_is_refused(self) -> None:
        for name, script in REFUSED.items():
            self.expect_edge(name, script, LIMITS[name], LIMITS[name] + 1)

    def test_twice_as_much_is_refused(self) -> None:
        for name, script in REFUSED_BY_TWICE.items():
            self.expect_edge(name, script, LIMITS[name] // 2, LIMITS[name] * 2)

    def test_an_error_leaves_the_program_running(self) -> None:
        for name, (setting, script) in RAISED.items():
            with self.subTest(name):
                within, past = (self.run_capped(script(LIMITS[name] + more), "./many", "calls", "2") for more in (0, 1))
                self.assertEqual((within.status, within.stderr), (0, ""))
                self.assertEqual((past.status, past.stdout), (125, "made: 2\n"))
                self.assertTrue(setting in past.stderr if setting else says(past, LIMITS[name]), past.stderr)

    def test_a_string_is_cut(self) -> None:
        limit = LIMITS["Bytes of a string, with its NUL"]
        self.expect(f'probe {TARGET} {{ print(strlen(execname() . "{"x" * (limit - 1)}")) }}', ["./many", "calls", "1"], str(limit - 1))

    def test_a_backtrace_is_cut(self) -> None:
        outcome = self.run_capped('probe process.function("descend") { if (long_arg(1) == 1) print_ubacktrace() }', "./many", "depth", "300")
        self.assertEqual(outcome.output.count("descend"), LIMITS["Frames of a backtrace"])

    def test_one_watch_slot_too_many(self) -> None:
        size = 8 * LIMITS["Watch slots, of 8 aligned bytes each"]
        watch = 'probe process.variable(0x10000).length({}).write {{ }}'
        self.assertEqual(self.check(watch.format(size)).status, 0)
        self.expect_refusal(self.check(watch.format(size + 1)), "--slow-watch")


class Probes(Capped):
    """The program's own count shows that it ran as it does alone."""

    def expect_losses(self, script: str, command: Sequence[str], seen: int, lost: int, limit: int) -> None:
        outcome = self.run_capped(f"global n {script} {PRINT_N}", *command)
        self.assertEqual((outcome.status, outcome.stdout, outcome.output), (0, f"made: {command[2]}\n", str(seen)), outcome.stderr)
        self.assertRegex(outcome.stderr, rf"\b{lost}\b")
        self.assertTrue(says(outcome, limit), outcome.stderr)

    def test_probes_in_a_run(self) -> None:
        limit = LIMITS["Probes on functions in a run or recording"]
        program = self.build(MANY, f"-DFUNCTIONS={limit // 64}", name="functions")
        self.expect_losses(each(65, 'probe process.function("f[0-9]*") { n++ }'), [program, "functions", str(limit // 64)],
                           limit, limit // 64 - SKIPS_NAMED, limit)

    def test_probes_on_one_function(self) -> None:
        limit = LIMITS["Probes on one function's entry, or on its return"]
        self.expect_losses(each(limit + SKIPS_NAMED + 77, f"probe {TARGET} {{ n++ }}"), ["./many", "calls", "1"], limit, 77, limit)

    def test_names(self) -> None:
        limit, length = LIMITS["Names of probed functions and modules"], 1 << 16
        count = limit // length + 1
        source = self.write("names.c", each(count, f"void f#{'x' * length}(void) {{ }}") + "int main(void) { }")
        outcome = self.run_capped('probe process.function("f*x") { print(ppfunc()) }', self.build(str(self.folder / source), "-O0", name="names"))
        self.assertEqual(outcome.status, 0)
        self.assertTrue(says(outcome, limit) and "ppfunc()" in outcome.stderr, outcome.stderr[:500])

    def test_return_addresses(self) -> None:
        limit = LIMITS["Distinct return addresses replaced in a process"]
        program = self.build(MANY, f"-DCALLERS={limit + 77}", name="callers")
        self.expect_losses('probe process.function("relay").return { n++ }', [program, "callers", str(limit + 77)], limit, 77, limit)

    def test_calls_in_flight(self) -> None:
        limit = LIMITS["Records of calls in flight in a process"]
        depth = limit // 40
        outcome = self.run_capped(f'global n probe process.function("descend").return {{ n += @entry(long_arg(1)) > 0 }} {PRINT_N}',
                                  "./many", "depth", str(depth))
        self.assertEqual((outcome.status, outcome.stdout), (0, f"made: {depth}\n"))
        self.assertIn(f"{depth - int(outcome.output)} calls lost", outcome.stderr)
        self.assertAlmostEqual(int(outcome.output) * (40 + 8) / limit, 1, places=2)
        self.assertTrue(says(outcome, limit), outcome.stderr)

    def test_distinct_backtraces(self) -> None:
        depth = 250
        count = LIMITS["Frames of all distinct backtraces"] // depth + 77
        source = self.write("paths.c", "void target(void) { } int go(int way, int left) { if (!left) target(); else if (way & 1) return go(way / 2, left - 1) + 1;"
                                       f"else go(way / 2, left - 1); return 0; }} int main(void) {{ for (int i = 0; i < {count}; i++) go(i, {depth - 1}); }}")
        outcome = self.capped("run", "-D", "MAXBACKTRACE=256", "-e", f"global n probe {TARGET} {{ n += !ubacktrace_id() }} {PRINT_N}",
                              "--", self.build(str(self.folder / source), "-O0", name="paths"))
        self.assertEqual(outcome.status, 0)
        self.assertIn(f" {outcome.stdout} backtraces are empty", outcome.stderr)
        self.assertTrue(77 <= int(outcome.stdout) < count // 20, outcome.stdout)

    def test_watches(self) -> None:
        program = self.build(str(self.folder / self.write("wide.c", "char wide[1 << 29]; int main(void) { }")), "-g", name="wide")
        for name, stride, size in (("Watches in a process", 8, 8), ("Watched pages in a process", 1 << 24, 1 << 24)):
            with self.subTest(name):
                script = ('global n probe process.watch("w").write { } probe process.function("main") { start = (&@var("wide")[0] + 4095) & -4096;'
                          f'try {{ while (1) {{ watch_set("w", start + n * {stride}, {size}); n++ }} }} catch (why) {{ warn(why) }} }} {PRINT_N}')
                outcome = self.capped("run", "--slow-watch", "-e", script, "--", program)
                self.assertEqual((outcome.status, int(outcome.stdout) * max(size // 4096, 1)), (0, LIMITS[name]), outcome.stderr)
                self.assertTrue(says(outcome, LIMITS[name]), outcome.stderr)

    def test_an_access_finds_its_watches_among_many(self) -> None:
        choose = random.Random(1)
        sizes = {start: choose.randint(1, 1 << choose.randint(0, 11)) for start in choose.sample(range(1 << 15), 600)}
        cleared, places = choose.sample(sorted(sizes), 200), choose.sample(range(1 << 15), 300)
        writes = "".join(f"wide[{place}] = 1;" for place in places)
        source = self.write("scattered.c", f"volatile char wide[1 << 16] __attribute__((aligned(4096))); int main(void) {{ {writes} }}")
        changes = [f'watch_set("w", base + {start}, {size});' for start, size in sizes.items()] + [f'watch_clear("w", base + {start});' for start in cleared]
        script = (f'global n, base probe process.function("main") {{ base = &@var("wide")[0]; {" ".join(changes)} }}'
                  f'probe process.watch("w").write {{ n++ }} {PRINT_N}')
        hits = sum(start <= place < start + size for start, size in sizes.items() if start not in cleared for place in places)
        self.expect(script, [self.build(str(self.folder / source), "-g", "-O0", name="scattered")], str(hits), ["--slow-watch"])

    def test_a_crowd_of_processes_is_followed(self) -> None:
        self.expect(f"global n probe {TARGET} {{ n++ }} {PRINT_N}", ["./many", "processes", "150"], "150")

    def record(self, pattern: str, what: str, count: int) -> tuple[Outcome, dict[str, str]]:
        outcome = self.capped("record", "-f", pattern, "-o", "trace", "--", "./many", what, str(count))
        self.assertEqual((outcome.status, outcome.stdout.splitlines()[-1]), (0, f"made: {count}"))
        return outcome, dict(line.split(": ", 1) for line in self.stylet("info", "trace").stdout.splitlines())

    def test_threads_that_record(self) -> None:
        limit = LIMITS["Threads that record at once"]
        outcome, facts = self.record("target", "threads", limit + 1)
        self.assertEqual((int(facts["calls"]), int(facts["lost"])), (limit * CALLS_A_THREAD, CALLS_A_THREAD))
        self.assertIn("--buffer-count", outcome.stderr)

    def test_depth_of_recorded_calls(self) -> None:
        limit = LIMITS["Depth of recorded calls"]
        facts = self.record("descend", "depth", limit + 77)[1]
        self.assertEqual((int(facts["calls"]), facts["lost"]), (limit + 77, "0"))
        [row] = csv.DictReader(self.stylet("report", "--format", "csv", "trace").stdout.splitlines())
        self.assertEqual(row["untimed_calls"], "77")


class Service(Capped):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("service_glutton.c", f"-I{ROOT}/src", str(STYLET.parents[1] / "lib/libstylet-trace.a"), name="glutton")

    def ask(self, what: str, count: int, size: int = 0, options: Sequence[str] = ()) -> tuple[int, Outcome]:
        """Returns how many it got, and why no more, as if that were an error."""
        shutil.rmtree(self.folder / "traces", ignore_errors=True)
        outcome = self.execute("sh", "-c", f'export XDG_RUNTIME_DIR="$(mktemp -d -p "$PWD")"; {CAP}', "sh", "./stylet", "service", "start",
                               "--directory", "traces", *options, "--", "./glutton", what, str(count), str(size))
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        return int(outcome.stdout.split()[0]), Outcome(0, "", outcome.stdout.partition(" ")[2])

    def test_sessions_and_pools(self) -> None:
        for name, what, had in ("Sessions of a process", "sessions", 0), ("Pools and large buffers of a session", "large", 1):
            with self.subTest(name):
                got, why = self.ask(what, LIMITS[name] + 1, 100)
                self.assertEqual(had + got, LIMITS[name])
                self.assertTrue(says(why, LIMITS[name]), why)

    def test_a_process_gets_half_of_the_memory(self) -> None:
        got, why = self.ask("large", 99, LIMITS["Memory of all sessions"] // 21)
        self.assertEqual(got, 10)
        self.assertIn("--memory", why.stderr)

    def test_a_record_too_large(self) -> None:
        limit = LIMITS["Bytes of a pool or a record"]
        within, past = (self.ask("large", 1, size, ("--memory", "3G")) for size in (limit - 8192, limit + 1))
        self.assertEqual((within[0], past[0]), (1, 0))
        self.assertTrue(says(past[1], limit), past)

    def test_calls_without_a_name_still_count(self) -> None:
        for length, named in (7, LIMITS["Function names of a process"]), (1000, LIMITS["Text of those names"] // 1001):
            with self.subTest(length):
                self.assertEqual(self.ask("names", named + 77, length)[0], named)
                [trace] = (self.folder / "traces").iterdir()
                report = self.capped("report", "--format", "csv", "--sort", "calls", str(trace)).stdout
                first = next(csv.DictReader(report.splitlines()))
                self.assertEqual((first["function"], first["calls"]), ("(unknown)", "77"))


class Reports(Capped):
    def page_of(self, plot: Sequence[str]) -> Any:
        subprocess.run([STYLET.with_name("plotted_trace"), self.folder / "trace"], input="\n".join(plot), text=True, check=True)
        [data] = re.findall(r'(?s)id="data">(.*?)</script>', self.capped("report", "--format", "html", "trace").stdout)
        return json.loads(data)

    def test_a_wide_trace(self) -> None:
        count, threads = LIMITS["Functions on the page"] + 77, LIMITS["Threads in the timeline"] + 7
        plot = [*(f"f /{number % (LIMITS['Modules on the page'] + 7)}.so f{number}" for number in range(count)), "p wide"]
        for thread in range(threads):
            plot += [f"t {100 + thread} worker", *(f"+ {10 * number + 10} {number}\n- {10 * number + 15}" for number in range(thread, count, threads))]
        page = self.page_of(plot)
        self.assertEqual((page["functionsLeftOut"], page["timeline"]["threadsLeftOut"]), (77, 7))
        self.assertEqual(page["modules"][LIMITS["Modules on the page"]:], ["(other modules)"])
        self.assertEqual(len(page["tree"]["nodes"]), LIMITS["Stacks in the flame graph"])
        self.assertEqual(sum(node[2] for node in page["tree"]["nodes"]) + page["tree"]["mergedCalls"], count)

    def test_a_deep_trace_with_long_names(self) -> None:
        depth, name = LIMITS["Frames of a stack, in folded stacks and pprof"] + 77, "x" * (LIMITS["Bytes of a name"] + 1)
        page = self.page_of(["f /m f", f"f /m {name}a", f"f /m {name}b", "p deep", "t 100 deep", "+ 1 1", "- 2", "+ 3 2", "- 4",
                             *(f"+ {10 + level} 0" for level in range(depth)), *(f"- {5000 + level}" for level in range(depth))])
        self.assertEqual((page["tree"]["deeperCalls"], page["namesCut"]), (depth - LIMITS["Rows in the flame graph"], 2))
        self.assertEqual(len({span[0] for span in page["timeline"]["threads"][0]["spans"]}), LIMITS["Rows in the timeline"])
        self.assertIn("77 calls below", self.capped("export", "--format", "folded", "-o", "folded", "trace").stderr)
        self.assertEqual(len(set(re.findall(r"x+\.\.\. \(.*\)", self.capped("report", "trace").stdout))), 2)
        self.assertEqual(self.capped("report", "--format", "csv", "trace").stdout.count(name), 2)


class Hosts(Capped):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build_client(str(ROOT / "bench/programs/many_probes.c"))

    def test_a_client_that_takes_all_there_is(self) -> None:
        outcome = self.capped("exec", "-c", self.build_client("greedy.c"), "--", "./many", "calls", "3")
        self.assertEqual(outcome, Outcome(0, " ".join(str(LIMITS[name]) for name in TAKEN_BY_GREEDY) + "\nmade: 3\n", ""))

    def test_a_block_may_have_any_number_of_branches(self) -> None:
        outcome = self.capped("exec", "--engine", "cache", "-c", self.build_client("branching.c"), "20000", "--", "./many", "calls", "3")
        self.assertEqual(outcome, Outcome(0, "branches: 20000\nmade: 3\n", ""))

    def test_instructions_are_counted_without_room_for_each_thread(self) -> None:
        outcome = self.execute("sh", "-c", CAP, "sh", "dynamorio/bin64/drrun", "-t", "inscount", "-top", "0", "--", "./many", "threads", "300")
        self.assertEqual((outcome.status, outcome.stdout), (0, "ready\nmade: 300\n"), outcome.stderr)
        self.assertRegex(outcome.stderr, rf"(?m)^ *{300 * CALLS_A_THREAD * 2} .* target$")

    def test_one_client_too_many(self) -> None:
        limit, words = LIMITS["Clients of a process"], []
        for number in range(limit + 1):
            shutil.copy(self.folder / "libmany_probes.so", self.folder / f"{number}.so")
            words += ["-client", f"./{number}.so", f"{number:x}", "wrap target"]
        outcome = self.execute("dynamorio/bin64/drrun", *words, "--", "./many", "calls", "1")
        self.assertTrue(outcome.status and not outcome.stdout and says(outcome, limit), outcome)

    def test_hundreds_of_modules_take_little_address_space(self) -> None:
        self.build(MANY, "-shared", "-fPIC", name="module.so")
        for number in range(200):
            shutil.copy(self.folder / "module.so", self.folder / f"module{number}.so")
        outcome = self.capped("exec", "--engine", "patch", "-c", "./libmany_probes.so", "modules", "target", "--", "./many", "modules", "200")
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        self.assertIn("hits: 200\n", outcome.stdout)

    def test_a_thread_with_no_room_for_its_own_cache(self) -> None:
        outcome = self.capped("exec", "--engine", "cache", "-thread_private", "--", "./many", "threads", "100")
        self.assertEqual((outcome.status, outcome.stdout), (0, "ready\nmade: 100\n"))
        self.assertIn("-thread_private", outcome.stderr)

    def test_clients_end_when_a_thread_has_no_room(self) -> None:
        outcome = self.capped("exec", "--engine", "patch", "-stack_size", "64M", "-c", "./libmany_probes.so", "wrap", "target", "--", "./many", "threads", "100")
        self.assertEqual((outcome.status, outcome.stdout), (0, "hits: 0\nrefused: 0\nready\nmade: 100\n"), outcome.stderr)
        self.assertIn("runs natively from here", outcome.stderr)

    def test_the_code_cache_is_attached_again_and_again(self) -> None:
        with self.started("./many", "threads", "1") as program:
            assert program.stdout
            program.stdout.readline()
            for _ in range(16):
                self.assertEqual(self.stylet("exec", "--engine", "cache", "-p", str(program.pid)), Outcome(0, "", ""))
                self.assertEqual(self.stylet("detach", str(program.pid)).status, 0)
            self.assertEqual(program.communicate("")[0], "made: 1\n")
