"""`--format json` of each command, read by Python's parser."""
import json
import re
from typing import Any

from live import LiveTest
from support import TARGET, ClientTest, Outcome
from trace_model import AWKWARD, AWKWARD_NAMES, NAMESAKES, ODD, TraceTest, each_call, figures_of, random_threads


def objects(text: str) -> list[Any]:
    assert "\ufffd" not in text and not re.search("[\0-\t\v-\x1f\x7f-\x9f\u2028-\u202e]", text), "it could steer a terminal"
    return [json.loads(line) for line in text.split("\n")[:-1]]


def results(outcome: Outcome) -> list[Any]:
    assert (outcome.status, outcome.stderr) == (0, ""), outcome
    return objects(outcome.stdout)


class Scripts(LiveTest):
    def script(self, text: str, *rest: str) -> list[Any]:
        return results(self.stylet("run", "--json", "-e", text, *rest))

    def test_each_kind_of_global(self) -> None:
        script = f"""global calls, by, ns, none, label = "fixed", step = 1, names, _hidden
            probe {TARGET} {{ calls += step; by[long_arg(1), label]++; ns <<< long_arg(2); _hidden++; if (0) none <<< 1 }}
            probe end {{ names[-1] = "last" }}"""
        self.assertEqual(self.script(script, "-G", "step=2", "--", self.build("workers.c"), "processes", "2", "4"), [{"globals": {
            "calls": 16, "by": [{"keys": [0, "fixed"], "value": 4}, {"keys": [1, "fixed"], "value": 4}],
            "ns": {"count": 8, "sum": 12, "min": 0, "max": 3, "avg": 1, "histogram": [
                {"min": 0, "max": 0, "count": 2}, {"min": 1, "max": 1, "count": 2}, {"min": 2, "max": 3, "count": 4}]},
            "none": {"count": 0, "sum": 0, "min": None, "max": None, "avg": None, "histogram": []},
            "label": "fixed", "step": 2, "names": [{"keys": [-1], "value": "last"}]}}])

    def test_any_bytes_are_printed_and_kept(self) -> None:
        *lines, last = self.script("""global s probe oneshot { for (i = 1; i < 256; i++) s .= sprintf("%c", i); s .= "é\u2028"
                                                               printf("%c%s", 0, s) }""")
        wanted = bytes(range(1, 256)).decode(errors="backslashreplace") + "é\u2028"
        self.assertEqual((lines, last), ([{"output": "\0" + wanted[:10]}, {"output": wanted[10:]}], {"globals": {"s": wanted}}))

    def test_an_endless_line_is_cut_between_characters(self) -> None:
        *lines, _ = self.script('probe oneshot { for (i = 0; i < 50000; i++) print("€") }')
        self.assertGreater(len(lines), 1)
        self.assertEqual("".join(line["output"] for line in lines), "€" * 50000)

    def test_errors_and_commands_leave_it_whole(self) -> None:
        outcome = self.stylet("run", "--format", "json", "-e", 'global n probe begin { n = 5; system("echo aside"); error("stop") }')
        self.expect_refusal(outcome, "stop", "aside")
        self.assertEqual(objects(outcome.stdout), [{"globals": {"n": 5}}])
        self.expect_refusal(self.stylet("run", "--json", "-o", "/dev/full", "-e", "probe oneshot { }"), "No space")

    def test_a_script_prints_json_of_its_own(self) -> None:
        script = r'probe oneshot { printf("[%J,%#J]\n", "a\"\033\377", " b\n c\n") }'
        self.assertEqual(results(self.stylet("run", "-e", script)), [['a"\x1b\\xff', ["b", "c"]]])
        self.expect_refusal(self.stylet("run", "-e", 'probe oneshot { s = sprintf("%J", "") }'), "printf() only")

    def test_list_trace_and_latency(self) -> None:
        command = ("--", self.build("workers.c", "-g"), "threads", "1", "3")
        [site] = results(self.stylet("list", "--json", "--variables", 'process("./workers").function("target")'))
        self.assertEqual((site["skipped"], site["variables"]), (None, [{"name": "$worker", "type": "long int"}, {"name": "$n", "type": "long int"}]))
        calls = results(self.stylet("trace", "--json", "-m", "workers", "target", *command))
        self.assertEqual([(call["function"], call["arguments"], call["result"]) for call in calls],
                         [("target", f"worker=0 n={n}", str(3 * n)) for n in range(3)])
        [[times]] = [each["functions"] for each in results(self.stylet("latency", "--json", "-m", "workers", "target", *command))]
        first, last = times["histogram"][0], times["histogram"][-1]
        self.assertEqual((times["function"], times["count"], sum(each["count"] for each in times["histogram"])), ("target", 3, 3))
        self.assertTrue(first["min"] <= times["min_ns"] <= first["max"] and last["min"] <= times["max_ns"] <= last["max"], times)

    def test_watch(self) -> None:
        events = results(self.stylet("watch", "--json", "calls", "calls == 0", "--", self.build("workers.c", "-g"), "threads", "1", "3"))
        self.assertEqual([(each["event"], each["condition"], each.get("old"), each.get("new")) for each in events],
                         [("holds", "calls == 0", None, None), ("write", "", "0", "3")])
        self.assertRegex(events[1]["backtrace"][0], r"^main\+0x\w+ at \S*workers.c:\d+")

    def test_leaks(self) -> None:
        [leaks] = results(self.stylet("leaks", "--json", "--", self.build("leaky.cc", "-g")))
        self.assertEqual(leaks["bytes"], sum(each["bytes"] for each in leaks["largest"]))
        self.assertEqual([(each["bytes"], each["blocks"]) for each in leaks["largest"] if "leak_malloc" in "".join(each["backtrace"])],
                         [(3003, 3)])

    def test_profile_ends_with_its_report(self) -> None:
        [report] = objects(self.stylet("profile", "--json", "--", self.build("workers.c"), "threads", "1", "30000000").stdout)
        self.assertGreater(report["samples"], 0)
        self.assertEqual([report], objects(self.stylet("report", "--json").stdout))

    def test_ps(self) -> None:
        with self.running("sh", "-c", "echo ready; read line") as program, self.attached(program.process.pid, 'probe process("libc.so.6").function("write") { }') as stylet:
            self.assertIn({"pid": program.process.pid, "command": "sh", "stylet": stylet.process.pid, "engine": None, "clients": None},
                          results(self.stylet("ps", "--json")))

    def test_doctor_says_the_same_as_in_text(self) -> None:
        [report] = results(self.stylet("doctor", "--json"))
        self.assertEqual([(each["subject"], "yes" if each["ok"] else f"no: {each['advice']}") for each in report["findings"]],
                         re.findall(r"(?m)^(.+?) +(yes|no: .*)$", self.stylet("doctor").stdout))

    def test_service_status(self) -> None:
        instance = ("--instance", str(self.folder.stat().st_ino))
        self.assertEqual(objects(self.stylet("service", "status", "--json", *instance).stdout), [{"state": "not running"}])
        self.stylet("service", "spawn", "--directory", "a\nsessions: 9", *instance)
        self.addCleanup(self.stylet, "service", "stop", *instance)
        [status] = results(self.stylet("service", "status", "--json", *instance))
        self.assertEqual([status[key] for key in ("state", "instance", "buffer_count", "sessions", "directory")],
                         ["running", instance[1], 16, 0, rf"{self.folder}/a\x0asessions: 9"])

    def test_another_format_is_refused(self) -> None:
        for command in "run list trace latency watch leaks profile info report replay ps doctor service exec".split():
            self.expect_refusal(self.stylet(command, "--format", "yaml"), "--format must be text")


class Traces(TraceTest):
    def test_info_report_and_replay_agree_with_the_model(self) -> None:
        threads = random_threads(2)
        trace, calls = self.trace(threads), [(thread.tid, len(stack), call) for thread in threads for stack, call in each_call(thread.inside)]
        [info] = objects(self.printed("info", "--json", "--threads", trace))
        self.assertEqual((info["calls"], info["complete"], [each["tid"] for each in info["thread_list"]]),
                         (len(calls), True, [thread.tid for thread in threads]))
        for options, prefix in (((), ""), (("--compare", trace), "base_")):
            [report] = objects(self.printed("report", "--json", *options, trace))
            self.assertEqual({row["function"]: tuple(row[prefix + key] for key in ("calls", "total_ns", "self_ns")) for row in report["functions"]},
                             figures_of(threads).rows())
        exits = [each for each in objects(self.printed("replay", "--json", trace)) if each["event"] == "exit"]
        self.assertCountEqual([(each["tid"], each["depth"], each["function"], each["time_ns"], each["duration_ns"]) for each in exits],
                              [(tid, depth, call.function.name.decode(), call.end, call.end - call.start) for tid, depth, call in calls])

    def test_awkward_names_and_records(self) -> None:
        for threads, raw_names in ((AWKWARD, [*AWKWARD_NAMES, *(each.name for each in NAMESAKES)]),
                                   (ODD, [call.function.name for _, call in each_call(ODD[0].inside)])):
            trace = self.trace(threads)
            names = {name.decode(errors="backslashreplace") for name in raw_names}
            [report] = objects(self.stylet("report", "--json", "--by-thread", trace).stdout)
            events = objects(self.stylet("replay", "--json", trace).stdout)
            self.assertEqual({row["function"] for row in report["functions"]}, names)
            self.assertEqual({each["function"] for each in events if each["event"] == "entry"}, names)
            self.assertEqual(len(objects(self.stylet("info", "--json", "--threads", trace).stdout)), 1)


class Clients(ClientTest):
    def test_statistics_of_each_engine(self) -> None:
        for engine in ("patch", "cache"):
            [counters] = objects(self.stylet("exec", "--engine", engine, "--json", "--", "true").stderr)
            text = self.stylet("exec", "--engine", engine, "--stats", "--", "true").stderr
            self.assertEqual(list(counters), re.findall(r"(?m)^(\w+): ", text))
            self.assertEqual((counters["blocks"] > 0, counters.get("exits", 0) > 0), (engine == "cache",) * 2)
