"""`stylet report` and `stylet replay`, on traces whose every figure is known beforehand."""
import csv
import textwrap
from collections import Counter

from trace_model import (AWKWARD, AWKWARD_LABELS, AWKWARD_NAMES, FIB, MAIN, NAMESAKES, ODD, PARSE, READ, SMALL, Call, Function,
                         Record, Thread, TraceTest, bulk, each_call, figures_of, lines_of, random_threads)


def block(text: str) -> str:
    return textwrap.dedent(text).lstrip("\n")


class Report(TraceTest):
    def test_the_table_of_the_default_trace(self) -> None:
        self.trace(SMALL, name="stylet.trace")
        self.assertEqual(self.printed("report", "-n", "3"), block("""
            /bin/app: 9 calls in 10.000 us on 2 threads

                      calls       total               self            longest  module  function
                          3    6.000 us  50.0%    5.900 us  49.2%    6.000 us  app     fib
                          4    3.400 us  28.3%    3.400 us  28.3%    2.000 us  app     read
                          1   10.000 us  83.3%    2.000 us  16.7%   10.000 us  app     main
                        ... and 1 more
            """))

    def test_csv_begins_with_the_promised_columns(self) -> None:
        self.assertEqual(self.printed("report", "--format", "csv", "-n", "1", self.trace(SMALL)),
                         "function,module,calls,total_ns,self_ns,longest_ns,untimed_calls,address\n"
                         "fib,/bin/app,3,6000,5900,6000,0,0x3\n")

    def test_the_files_name_implies_a_format_unless_one_is_given(self) -> None:
        trace = self.trace(SMALL)
        for name, options, start in (("a.csv", (), "function,"), ("a.html", (), "<!doctype"), ("a.txt", (), "/bin/app: "),
                                     ("b.html", ("--format", "text"), "/bin/app: ")):
            self.printed("report", *options, "-o", name, trace)
            self.assertEqual((self.folder / name).read_text()[:len(start)].lower(), start)

    def test_random_traces_match_the_model(self) -> None:
        for seed in range(4):
            with self.subTest(seed=seed):
                threads = random_threads(seed)
                trace = self.trace(threads)
                self.assertEqual(self.figures(trace), figures_of(threads).rows())
                self.assertEqual(self.figures("-t", "11", trace), figures_of(threads[1:2]).rows())
                self.assertEqual(self.figures("-t", "*-11", "-t", "20", trace), figures_of(threads[1:]).rows())
                self.assertEqual(self.figures("--process", "10", trace), figures_of(threads[:2]).rows())
                self.assertEqual(
                    {(row["pid"], row["tid"], row["thread"], row["function"]): int(row["total_ns"])
                     for row in self.table("--by-thread", trace)},
                    {(str(thread.pid), str(thread.tid), thread.name.decode(), name): total
                     for thread in threads for name, total in figures_of([thread]).total.items()})

    def test_a_window_of_time_holds_the_parts_of_the_calls_within_it(self) -> None:
        self.assertEqual(self.figures("--from", "1500ns", "--to", "4.5us", self.trace(SMALL)),
                         {"main": (0, 3000, 900), "parse": (0, 600, 300), "read": (0, 1300, 1300), "fib": (3, 1500, 1500)})

    def test_a_function_brings_the_calls_within_it(self) -> None:
        trace = self.trace(SMALL)
        self.assertEqual(self.figures("-f", "p*", trace), {"parse": (1, 2000, 700), "read": (2, 1300, 1300)})
        self.assertEqual(self.figures("-f", "fib", "--depth", "2", trace), {"fib": (2, 6000, 6000)})

    def test_every_column_sorts(self) -> None:
        trace = self.trace(SMALL)
        for column, order in {"self": "fib read main parse", "total": "main fib read parse", "calls": "read fib main parse",
                              "longest": "main fib read parse", "function": "fib main parse read"}.items():
            self.assertEqual(list(self.figures("--sort", column, trace)), order.split(), column)
            self.assertEqual(list(self.figures("--sort", column, "-r", "-n", "2", trace)), order.split()[:1:-1], column)
        modules = [row["module"] for row in self.table("--sort", "module", self.trace(random_threads(0)))]
        self.assertEqual(modules, sorted(modules))

    def test_callers_and_callees(self) -> None:
        trace = self.trace(SMALL)
        self.assertEqual(self.figures("--callers", "read", trace),
                         {"(no caller)": (1, 2000, 2000), "parse": (2, 1300, 1300), "fib": (1, 100, 100)})
        self.assertEqual(self.figures("--callers", "fib", trace), {"main": (1, 6000, 1500), "fib": (2, 4500, 4400)})
        self.assertEqual(self.figures("--callees", "main", trace), {"fib": (1, 6000, 1500), "parse": (1, 2000, 700)})
        self.assertRegex(self.printed("report", "--callees", "parse", trace), r"parse\ncalls:\n.*\n +2 +1.300 us .* read\n$")
        self.assertIn("calls no recorded function", self.printed("report", "--callees", "read", trace))
        threads = random_threads(5)
        callers = Counter(("(no caller)", *stack)[-2] for thread in threads for stack, _ in each_call(thread.inside)
                          if stack[-1] == "f3")
        self.assertEqual({name: row[0] for name, row in self.figures("--callers", "f3", self.trace(threads)).items()}, callers)

    def test_threads_have_titles(self) -> None:
        self.assertRegex(self.printed("report", "--by-thread", self.trace(SMALL)),
                         r'\n\nthread 11 "loader" of process 10 \(/bin/app\)\n.*\n +1 +2.000 us 100.0% .* read\n$')

    def test_calls_without_a_return_are_timed_as_far_as_is_known(self) -> None:
        trace = self.trace(ODD)
        self.assertEqual(self.figures(trace), figures_of(ODD).rows())
        self.assertEqual([row["function"] for row in self.table(trace) if row["untimed_calls"] != "0"], ["leaf"])
        self.assertRegex(self.printed("report", trace), r" 1 +- +- +-  app +leaf\n")

    def test_a_comparison_follows_functions_that_moved(self) -> None:
        def one_by_one(*calls: tuple[Function, int]) -> list[Thread]:
            return [Thread(10, b"app", [Call(function, 1000 * i, 1000 * i + ns) for i, (function, ns) in enumerate(calls)])]

        self.trace(one_by_one((Function(b"main", b"/old/v1", 1), 100), (READ, 500), (PARSE, 7), (NAMESAKES[0], 10),
                              (NAMESAKES[1], 20), (NAMESAKES[2], 30)), name="base")
        self.trace(one_by_one((MAIN, 100), (MAIN, 200), (READ, 100), (FIB, 50), (Function(b"init", b"/new/a.so", 0x99), 11),
                              (NAMESAKES[2], 33), (NAMESAKES[1], 22)))
        self.assertEqual([(row["function"], *(int(row[key]) for key in ("calls", "self_ns", "base_calls", "base_self_ns")))
                          for row in self.table("--compare", "base", "trace")],
                         [("read", 1, 100, 1, 500), ("main", 2, 300, 1, 100), ("fib", 1, 50, 0, 0), ("parse", 0, 0, 1, 7),
                          ("init", 1, 33, 1, 30), ("init", 1, 22, 1, 20), ("init", 1, 11, 1, 10)])
        lines = [" ".join(line.split()) for line in self.printed("report", "--compare", "base", "trace").splitlines()]
        self.assertEqual(lines[4:8], ["1 0 100 ns -400 ns 100 ns -400 ns app read", "2 +1 300 ns +200 ns 300 ns +200 ns app main",
                                      "1 +1 50 ns +50 ns 50 ns +50 ns app fib [new]", "0 -1 0 ns -7 ns 0 ns -7 ns app parse [gone]"])

    def test_no_name_breaks_a_line_or_steers_a_terminal(self) -> None:
        trace = self.trace(AWKWARD)
        lines = self.printed("report", "-r", "--by-thread", trace).split("\n")
        self.assertEqual(lines[2], r'thread 10 "=t\x0a\x22\xff" of process 10 (/bin/app)')
        self.assertEqual([line[lines[3].index("function"):] for line in lines[4:-1]], AWKWARD_LABELS)
        self.assertEqual([line[28:] for line in self.printed("replay", trace).split("\n")[2:-1]], AWKWARD_LABELS)
        self.assertEqual([row["self_ns"] for row in self.table("-f", "init (b.so+0x20)", trace)], [str(len(AWKWARD_NAMES) + 3)])

    def test_no_name_becomes_a_formula(self) -> None:
        trace = self.trace(AWKWARD)
        rows = self.table("-r", "--by-thread", trace)
        guarded = {"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(1)": "'@SUM(1)", "a;=1": "a;'=1", "'=1": "''=1",
                   "'); DROP TABLE calls;--": "''); DROP TABLE calls;'--"}
        self.assertEqual([row["function"] for row in rows],
                         [*(guarded.get(name, name) for name in AWKWARD_NAMES.values()), *(each.name.decode() for each in NAMESAKES)])
        self.assertEqual((rows[0]["module"], rows[0]["thread"]), (r"'=(3) m\x0a\xff.so", "'=t\\x0a\"\\xff"))
        for cells in csv.reader(self.printed("report", "--format", "csv", trace).splitlines(), delimiter=";"):
            self.assertFalse([cell for cell in cells if cell.startswith(("=", "+", "-", "@"))])

    def test_what_is_missing_is_said_and_the_rest_reported(self) -> None:
        lossy = self.trace_from([*lines_of(SMALL), "l 42"], name="lossy")
        whole = (self.folder / self.trace_from(bulk(50, "w 300000 20"))).read_bytes()
        middle = len(whole) // 2
        (self.folder / "cut").write_bytes(whole[:middle])
        (self.folder / "damaged").write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1:])
        for trace, warning, least, most in ((lossy, "calls lost while recording: 42", 9, 9), ("cut", "incomplete: ", 1, 299_999),
                                            ("damaged", "incomplete: ", 150_000, 299_999)):
            for command in (["replay", "-d", "1"], ["export", "--format", "callgrind", "-o", "-"], ["report", "--format", "csv"]):
                outcome = self.stylet(*command, trace)
                self.assertEqual(outcome.status, 0)
                self.assertIn(f"stylet: warning: {trace}: {warning}", outcome.stderr)
            self.assertIn(sum(int(row["calls"]) for row in csv.DictReader(outcome.stdout.splitlines())), range(least, most + 1))

    def test_an_empty_trace_has_an_empty_report(self) -> None:
        trace = self.trace([])
        self.assertEqual(self.table(trace), [])
        self.assertEqual(self.table("--compare", trace, trace), [])
        self.assertIn("0 calls", self.printed("report", "--by-thread", trace))
        self.assertEqual(self.printed("replay", trace), "")

    def test_mistakes_are_refused_by_name(self) -> None:
        trace = self.trace(SMALL)
        for arguments, words in {"--sort size": '"size"', "--format xml": "text, csv, json or html", "-n 0": "--top", "-t 12": '"12"',
                                 "--process 9": "no process 9", "--callers prase": 'did you mean "parse"', "-f x*": '"x*"',
                                 "--from soon": "soon", "--from 2us --to 1us": "earlier", "--from 1s": "the trace ends at",
                                 "--callers a --callees b": "only one", "--compare trace --by-thread": "cannot be combined",
                                 "--compare absent": "absent", "--format html -n 3": "no option but -o", "trace": "one trace",
                                 "-o trace": "would overwrite", "-o /dev/full": "No space"}.items():
            with self.subTest(arguments):
                self.expect_refusal(self.stylet("report", *arguments.split(), trace), words)
        self.expect_refusal(self.stylet("report", "stylet"), "trace")

    def test_memory_is_bounded_at_the_greatest_depth(self) -> None:
        trace = self.trace_from(bulk(3, "d 1000000"))
        self.assertEqual(self.figures(trace)["f0"][:2], (333_334, 1_999_999))
        for command in (["report", "--callers", "f1"], ["replay"]):
            self.within_memory(150, *command, "-o", "/dev/null", trace)


class Replay(TraceTest):
    def calls(self, *arguments: str) -> list[str]:
        return [line[28:] for line in self.printed("replay", *arguments).splitlines()[2:]]

    def test_calls_are_indented_thread_after_thread(self) -> None:
        self.assertEqual(self.printed("replay", "--depth", "3", self.trace(SMALL)), block("""
            thread 10 "app" of process 10 (/bin/app)
                   seconds    duration  call
               0.000000000              main {
               0.000000100                parse {
               0.000000200      500 ns      read
               0.000001000      800 ns      read
               0.000002100    2.000 us    } parse
               0.000003000                fib {
               0.000003500    4.500 us      fib
               0.000009000    6.000 us    } fib
               0.000010000   10.000 us  } main

            thread 11 "loader" of process 10 (/bin/app)
                   seconds    duration  call
               0.000000500    2.000 us  read
            """))

    def test_records_and_odd_endings_are_shown(self) -> None:
        trace = self.trace(ODD)
        work = ["work {", r'  * record 7, 10 bytes: "say \x22hi\x22\x0a\x00"', "  parse  [unwound]", "} work"]
        self.assertEqual(self.calls(trace), ['* record 3, 0 bytes: ""', "main {", *("  " + line for line in work),
                                             "  leaf  [untimed]", "  next", "} main  [not ended]"])
        self.assertEqual(self.calls("-f", "work", trace), work)

    def test_records_keep_their_place_among_many_calls(self) -> None:
        inside: list[Call | Record] = []
        for i in range(40_000):
            inside.append(Call(READ, 10 * i, 10 * i + 5) if i % 9_999 else Record(10 * i, i, b"x" * 300))
        trace = self.trace([Thread(9, b"quiet", [Record(5, 1, b"a")]), Thread(10, b"app", inside), SMALL[1]])
        self.assertEqual(self.calls("-t", "10", trace),
                         ["read" if i % 9_999 else f'* record {i}, 300 bytes: "{"x" * 256}"...' for i in range(40_000)])
        self.assertEqual([line.split()[1] for line in self.printed("replay", trace).splitlines() if line.startswith("thread")],
                         ["9", "10", "11"])

    def test_calls_that_cross_a_window_are_marked(self) -> None:
        self.assertEqual(self.calls("-t", "app", "--from", "1500ns", "--to", "3200ns", self.trace(SMALL)),
                         ["main {  [began earlier]", "  parse {  [began earlier]", "    read  [began earlier]", "  } parse",
                          "  fib  [not ended]", "} main  [not ended]"])

    def test_deep_recursion_is_numbered_instead_of_indented(self) -> None:
        lines = self.calls(self.trace_from(bulk(1, "d 20000")))
        self.assertEqual((len(lines), lines[39], lines[40], lines[19_999]),
                         (39_999, " " * 78 + "f0 {", " " * 80 + "[41] f0 {", " " * 80 + "[20000] f0"))

    def test_a_closed_pipe_ends_it_quietly(self) -> None:
        trace = self.trace_from(bulk(5, "w 100000 10"))
        outcome = self.execute("bash", "-o", "pipefail", "-c", f"./stylet replay {trace} | head -n 1")
        self.assertEqual((outcome.status, outcome.stdout, outcome.stderr), (0, 'thread 10 "app" of process 10 (/bin/app)\n', ""))
