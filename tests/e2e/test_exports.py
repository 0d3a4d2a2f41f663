"""Each export, read back by a tool that is not ours, against the model that the trace was made from."""
import ast
import contextlib
import json
import os
import re
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from support import ENVIRONMENT, PATIENCE_S, PROGRAMS
from trace_model import (AWKWARD, AWKWARD_LABELS, AWKWARD_NAMES, MAIN, NAMESAKES, ODD, SMALL, Call, Function, Record, Thread,
                         TraceTest, bulk, each_call, figures_of, lines_of, random_threads)

FORMATS = ("chrome", "perfetto", "folded", "pprof", "callgrind", "sqlite")
RANDOM = random_threads(1)
AWKWARD_TIMES = {label: i + 1 for i, label in enumerate(AWKWARD_LABELS)}
Event = tuple[int, int, str, int, str]  # pid, tid, phase, time, name


def read_with(*argv: str | Path, stdin: bytes = b"") -> str:
    """The tool must not complain."""
    done = subprocess.run(argv, input=stdin, capture_output=True, env={**ENVIRONMENT, "HOME": "/nonexistent"})
    assert (done.returncode, done.stderr) == (0, b""), done.stderr
    return done.stdout.decode()


def events_of(threads: Sequence[Thread]) -> list[Event]:
    def within(thread: Thread, inside: Sequence[Call | Record]) -> Iterator[Event]:
        for each in inside:
            if isinstance(each, Record):
                yield thread.pid, thread.tid, "i", each.time, f"record {each.type}"
            else:
                yield thread.pid, thread.tid, "B", each.start, each.function.name.decode()
                yield from within(thread, each.inside)
                yield thread.pid, thread.tid, "E", each.end, ""

    return [event for thread in threads for event in within(thread, thread.inside)]


def self_time_by_stack(threads: Sequence[Thread]) -> Counter[tuple[str, ...]]:
    times: Counter[tuple[str, ...]] = Counter()
    for thread in threads:
        for stack, call in each_call(thread.inside):
            times[stack] += call.self_ns
    return times


class ExportTest(TraceTest):
    def exported(self, form: str, trace: str, *options: str) -> Path:
        self.assertEqual(self.printed("export", "--format", form, "-o", "out", *options, trace), "")
        return self.folder / "out"


class Timelines(ExportTest):
    """Both readers give the events, the threads' names, and the events' arguments."""

    def chrome(self, threads: Sequence[Thread]) -> tuple[list[Event], dict[int, str], list[dict[str, Any]]]:
        events = json.loads(self.exported("chrome", self.trace(threads)).read_text("utf-8"), parse_float=Decimal)["traceEvents"]
        timed = [each for each in events if each["ph"] != "M"]
        return ([(each["pid"], each["tid"], each["ph"], int(each["ts"] * 1000), "" if each["ph"] == "E" else each["name"])
                 for each in timed],
                {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"},
                [each["args"] for each in timed if "args" in each])

    def packets(self, threads: Sequence[Thread]) -> list[dict[str, Any]]:
        decoded = read_with("protoc", "-I", PROGRAMS, "--decode=Trace", "perfetto.proto",
                            stdin=self.exported("perfetto", self.trace(threads)).read_bytes())
        stack: list[dict[str, Any]] = [{}]
        for line in map(str.strip, decoded.splitlines()):
            self.assertFalse(line[0].isdigit(), "a field that the format lacks")
            name, _, value = line.partition(": ")
            if value:
                stack[-1][name] = ast.literal_eval("b" + value).decode() if value[0] == '"' else int(value) if value.isdigit() else value
            elif line == "}":
                stack.pop()
            else:
                stack.append({})
                stack[-2].setdefault(line.split()[0], []).append(stack[-1])
        return list(stack[0]["packet"])

    def perfetto(self, threads: Sequence[Thread]) -> tuple[list[Event], dict[int, str], list[dict[str, Any]]]:
        packets = self.packets(threads)
        self.assertEqual(packets[0]["sequence_flags"], 1)
        self.assertEqual({packet["trusted_packet_sequence_id"] for packet in packets}, {1})
        tracks: dict[int, Any] = {}
        names, events, arguments = {}, [], []
        for packet in packets:
            for interned in packet.get("interned_data", []):
                names.update({name["iid"]: name["name"] for name in interned["event_names"]})
            for track in packet.get("track_descriptor", []):
                self.assertNotIn(track["uuid"], tracks)
                tracks[track["uuid"]] = track.get("thread", [None])[0]
            for event in packet.get("track_event", []):
                thread = tracks[event["track_uuid"]]
                phase = {"TYPE_SLICE_BEGIN": "B", "TYPE_SLICE_END": "E", "TYPE_INSTANT": "i"}[event["type"]]
                events.append((thread["pid"], thread["tid"], phase, packet["timestamp"],
                               names[event["name_iid"]] if phase == "B" else event.get("name", "")))
                if notes := event.get("debug_annotations"):
                    arguments.append({note["name"]: note.get("string_value", note.get("uint_value")) for note in notes})
        return events, {thread["tid"]: thread["thread_name"] for thread in tracks.values() if thread}, arguments

    def test_every_call_is_there(self) -> None:
        for read in (self.chrome, self.perfetto):
            self.assertEqual(read(RANDOM), (events_of(RANDOM), {thread.tid: thread.name.decode() for thread in RANDOM}, []))
            self.assertEqual(read([]), ([], {}, []))

    def test_records_and_odd_endings(self) -> None:
        for read in (self.chrome, self.perfetto):
            self.assertEqual(read(ODD), (events_of(ODD), {10: "app"},
                                         [{"size": 0, "data": ""}, {"size": 10, "data": r'say "hi"\x0a\x00'},
                                          {"ending": "unwound"}, {"ending": "untimed"}, {"ending": "not ended"}]))

    def test_awkward_names(self) -> None:
        for read in (self.chrome, self.perfetto):
            events, threads, _ = read(AWKWARD)
            self.assertEqual(([event[4] for event in events[::2]], threads), (AWKWARD_LABELS, {10: r'=t\x0a"\xff'}))

    def test_perfetto_is_told_when_an_exec_gives_a_pid_to_another_program(self) -> None:
        threads = [Thread(10, b"shell", [Call(MAIN, 0, 900)]), Thread(20, b"before", [Call(MAIN, 100, 200)], pid=20),
                   Thread(30, b"other", [Call(MAIN, 250, 260)], pid=30),
                   Thread(21, b"helper", [Call(MAIN, 400, 500)], pid=20), Thread(20, b"after", [Call(MAIN, 300, 600)], pid=20)]
        self.assertEqual([(packet["timestamp"], track["thread"][0]["thread_name"] if "thread" in track else track["process"][0]["pid"])
                          for packet in self.packets(threads) for track in packet.get("track_descriptor", [])],
                         [(0, 10), (0, "shell"), (100, 20), (100, "before"), (250, 30), (250, "other"),
                          (300, 20), (400, "helper"), (300, "after")])

    def test_more_levels_than_perfetto_reads_are_pointed_out(self) -> None:
        trace = self.trace_from(bulk(1, "d 513"))
        for form in ("chrome", "perfetto"):
            self.assertIn("add --depth 512", self.stylet("export", "--format", form, "-o", "out", trace).stderr)
            self.exported(form, trace, "--depth", "512")


class Folded(ExportTest):
    def stacks(self, path: Path) -> Counter[tuple[str, ...]]:
        weights: Counter[tuple[str, ...]] = Counter()
        for line in path.read_text("utf-8").split("\n")[:-1]:
            stack, weight = line.rsplit(" ", 1)
            weights[tuple(stack.split(";"))] += int(weight)
        return weights

    def test_stacks_have_their_self_time(self) -> None:
        trace = self.trace(RANDOM)
        self.assertEqual(self.stacks(self.exported("folded", trace)), self_time_by_stack(RANDOM))
        self.assertEqual(self.stacks(self.exported("folded", trace, "-t", "20")), self_time_by_stack(RANDOM[2:]))

    def test_awkward_names(self) -> None:
        self.assertEqual(self.stacks(self.exported("folded", self.trace(AWKWARD))),
                         {(label.replace(";", r"\x3b").replace("f 12", r"f\x2012"),): ns for label, ns in AWKWARD_TIMES.items()})

    def test_calls_are_the_weight_if_there_are_no_times(self) -> None:
        outcome = self.stylet("export", "--format", "folded", "-o", "out", self.trace_from(lines_of(SMALL), "entries-only"))
        self.assertIn("only entries were recorded", outcome.stderr)
        self.assertEqual(self.stacks(self.folder / "out"), {(name,): calls for name, calls in figures_of(SMALL).calls.items()})

    def test_deep_recursion_is_cut_and_keeps_its_time(self) -> None:
        said = self.within_memory(150, "export", "--format", "folded", "-o", "out", self.trace_from(bulk(1, "d 1000000")))
        self.assertIn("999488 calls below", said)
        stacks = self.stacks(self.folder / "out")
        self.assertEqual((len(stacks), stacks.total()), (513, 1_999_999))
        self.assertEqual(stacks[(*["f0"] * 512, "(deeper calls)", "f0")], 1_999_999 - 2 * 512)


class Pprof(ExportTest):
    def top(self, path: Path, *options: str) -> dict[str, tuple[int, int]]:
        """Each function's flat and cumulative value."""
        listing = read_with("go", "tool", "pprof", "-top", "-nodefraction=0", "-nodecount=0", *options, path)
        return {name: (int(flat), int(whole))
                for flat, whole, name in re.findall(r"(?m)^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+%  (.*)$", listing)}

    def test_times_and_calls(self) -> None:
        path, figures = self.exported("pprof", self.trace(RANDOM)), figures_of(RANDOM)
        self.assertEqual(self.top(path, "-unit=ns"), {name: (figures.own[name], figures.total[name]) for name in figures.calls})
        self.assertEqual({name: flat for name, (flat, _) in self.top(path, "-sample_index=calls").items()}, figures.calls)
        self.assertRegex(read_with("go", "tool", "pprof", "-raw", path), r"/lib/lib1.so +\[FN\]")

    def test_the_program_is_the_first_mapping(self) -> None:
        in_library = Call(Function(b"f", b"/lib/first.so"), 0, 10)
        for calls in ([in_library], [in_library, Call(MAIN, 20, 30)]):
            self.assertIn("File: app\n", read_with("go", "tool", "pprof", "-top", self.exported("pprof", self.trace([Thread(10, b"app", calls)]))))

    def test_samples_have_their_period(self) -> None:
        self.stylet("profile", "--hz", "500", "--", self.build("workers.c"), "threads", "1", "30000000")
        self.stylet("export", "--format", "pprof", "-o", "out")
        self.assertIn("PeriodType: cpu nanoseconds\nPeriod: 2000000\n", read_with("go", "tool", "pprof", "-raw", self.folder / "out"))

    def test_awkward_names(self) -> None:
        self.assertEqual(self.top(self.exported("pprof", self.trace(AWKWARD)), "-unit=ns"),
                         {label: (ns, ns) for label, ns in AWKWARD_TIMES.items()})


class Callgrind(ExportTest):
    def costs(self, path: Path, *options: str) -> dict[str, tuple[int, int]]:
        """Each function's nanoseconds and calls."""
        listing = read_with("callgrind_annotate", "--threshold=100", "--show-percs=no", *options, path)
        return {name: (int(ns.replace(",", "")), int(calls.replace(",", "")))
                for ns, calls, name in re.findall(r"(?m)^ *([\d,]+) +([\d,]+) +\?\?\?:(.*) \[.*\]$", listing)}

    def test_own_and_inclusive_costs(self) -> None:
        path, figures = self.exported("callgrind", self.trace(RANDOM)), figures_of(RANDOM)
        self.assertEqual(self.costs(path), {name: (figures.own[name], figures.calls[name]) for name in figures.calls})
        self.assertEqual({name: ns for name, (ns, _) in self.costs(path, "--inclusive=yes").items()},
                         {**figures.total, "(no caller)": figures.own.total()})

    def test_callers(self) -> None:
        listing = read_with("callgrind_annotate", "--threshold=100", "--tree=caller", self.exported("callgrind", self.trace(SMALL)))
        [callers] = [part for part in listing.split("\n\n") if "*  ???:read" in part]
        self.assertEqual(dict(re.findall(r"< \?\?\?:(.*) \((\d+)x\)", callers)), {"(no caller)": "1", "parse": "2", "fib": "1"})

    def test_a_call_that_began_earlier_is_not_its_callers_own_cost(self) -> None:
        self.assertEqual(self.costs(self.exported("callgrind", self.trace(SMALL), "--from", "1500ns", "--to", "4500ns")),
                         {"main": (900, 0), "parse": (300, 0), "read": (1300, 0), "fib": (1500, 3)})

    def test_awkward_names(self) -> None:
        self.assertEqual(self.costs(self.exported("callgrind", self.trace(AWKWARD))),
                         {label: (ns, 1) for label, ns in AWKWARD_TIMES.items()})

    def test_more_arcs_than_are_held_at_once(self) -> None:
        written = self.exported("callgrind", self.trace_from(bulk(2000, "w 200000 20"))).read_text()
        self.assertEqual(sum(map(int, re.findall(r"(?m)^calls=(\d+)", written))), 200_000)


class Sqlite(ExportTest):
    def query(self, statement: str) -> list[Any]:
        with contextlib.closing(sqlite3.connect(self.folder / "out")) as database:
            return database.execute(statement).fetchall()

    def test_every_call_has_a_row(self) -> None:
        path = self.exported("sqlite", self.trace(RANDOM))
        self.assertEqual(read_with("sqlite3", path, "PRAGMA integrity_check; PRAGMA foreign_key_check"), "ok\n")
        self.assertEqual(
            self.query("""SELECT pid, tid, f.name, caller.name, c.depth, c.start_ns, c.duration_ns, c.self_ns FROM calls c
                          JOIN threads t ON t.id = c.thread JOIN processes p ON p.id = t.process JOIN functions f ON f.id = c.function
                          LEFT JOIN calls up ON up.id = c.parent LEFT JOIN functions caller ON caller.id = up.function ORDER BY c.id"""),
            [(thread.pid, thread.tid, stack[-1], (None, *stack)[-2], len(stack), call.start, call.end - call.start, call.self_ns)
             for thread in RANDOM for stack, call in each_call(thread.inside)])
        self.assertEqual({row[0]: row[1:] for row in self.query("SELECT name, calls, total_ns, self_ns FROM functions")},
                         figures_of(RANDOM).rows())

    def test_records_and_odd_endings(self) -> None:
        self.exported("sqlite", self.trace(ODD))
        self.assertEqual(self.query("SELECT call, time_ns, type, data FROM records"), [(None, 0, 3, b""), (2, 100, 7, b'say "hi"\n\0')])
        self.assertEqual([ending for ending, in self.query("SELECT ending FROM calls")], ["not ended", None, "unwound", "untimed", None])
        self.assertEqual(self.query("SELECT duration_ns, calls, lost, complete FROM trace"), [(900, 5, 0, 1)])

    def test_awkward_names(self) -> None:
        self.exported("sqlite", self.trace(AWKWARD))
        self.assertEqual([name for name, in self.query("SELECT name FROM functions ORDER BY self_ns")],
                         [*AWKWARD_NAMES.values(), *(function.name.decode() for function in NAMESAKES)])

    def test_calls_that_outlast_very_many_others(self) -> None:
        self.exported("sqlite", self.trace_from(bulk(3, "d 100000")))
        self.assertEqual(self.query("SELECT count(*), max(id) FROM calls WHERE duration_ns = 200001 - 2 * id AND depth = id"),
                         [(100_000, 100_000)])


class Files(ExportTest):
    def setUp(self) -> None:
        (self.folder / "out").unlink(missing_ok=True)
        self.exported("folded", self.trace(SMALL, name="small"))
        self.before = (self.folder / "out").read_bytes()

    def expect_untouched(self) -> None:
        self.assertEqual((self.folder / "out").read_bytes(), self.before)
        self.assertEqual(list(self.folder.glob(".*")), [])

    def test_a_failure_leaves_the_old_file(self) -> None:
        trace = self.trace_from(bulk(100, "w 20000 20"))
        for form in FORMATS:
            with self.subTest(form):
                self.expect_refusal(self.execute("prlimit", "--fsize=4096", "./stylet", "export", "--format", form, "-o", "out", trace),
                                    "cannot write")
                self.expect_untouched()

    def test_an_interruption_leaves_the_old_file(self) -> None:
        trace = self.trace_from(bulk(100, "w 3000000 20"))
        for number in (signal.SIGINT, signal.SIGTERM):
            with self.started("./stylet", "export", "--format", "sqlite", "-o", "out", trace) as process:
                while not list(self.folder.glob(".*")):
                    self.assertIsNone(process.poll())
                    time.sleep(0.001)
                process.send_signal(number)
                self.assertEqual(process.wait(PATIENCE_S), -number)
            self.expect_untouched()

    def test_the_trace_is_not_overwritten_under_any_name(self) -> None:
        (self.folder / "soft").symlink_to("small")
        os.link(self.folder / "small", self.folder / "hard")
        for name in ("small", "./small", "soft", "hard"):
            self.expect_refusal(self.stylet("export", "--format", "chrome", "-o", name, "small"), "would overwrite")
        self.assertEqual(self.figures("small"), figures_of(SMALL).rows())

    def test_a_file_keeps_its_mode_and_a_link_its_target(self) -> None:
        out = self.folder / "out"
        self.assertEqual(out.stat().st_mode & 0o777, 0o644)
        out.chmod(0o600)
        (self.folder / "link").symlink_to("out")
        self.printed("export", "--format", "chrome", "-o", "link", "small")
        self.assertEqual((out.stat().st_mode & 0o777, out.read_text()[0], (self.folder / "link").is_symlink()), (0o600, "{", True))

    def test_standard_output(self) -> None:
        self.assertEqual(self.printed("export", "--format", "folded", "-o", "-", "small"), self.before.decode())
        self.execute("sh", "-c", "./stylet export --format folded -o /dev/stdout small >> out")
        self.assertEqual((self.folder / "out").read_bytes(), 2 * self.before)

    def test_mistakes_are_refused_by_name(self) -> None:
        (self.folder / "out").chmod(0o444)
        for arguments, words in {"-o out": "--format must be", "--format svg -o out": "--format must be", "--format pprof": "with -o",
                                 "--format sqlite -o -": "regular file", "--format pprof -o absent/out": "absent/out",
                                 "--format pprof -o .": "directory", "--format pprof -o out": "Permission denied"}.items():
            with self.subTest(arguments):
                self.expect_refusal(self.stylet("export", *arguments.split(), "small"), words)
                self.expect_untouched()

    def test_memory_is_bounded_with_millions_of_stacks(self) -> None:
        trace = self.trace_from(bulk(3000, "w 2000000 12"))
        for form in FORMATS[:-1]:
            self.within_memory(80, "export", "--format", form, "-o", "/dev/null", trace)
