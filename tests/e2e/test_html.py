"""The HTML report, in a real browser. The traces are plotted here, so every figure is known beforehand."""
import itertools
import json
import random
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from browser import CONTROL, Browser, Point
from support import STYLET, StyletTest

MS = 1_000_000
START = 5000 * MS
ROW = 18  # pixels
HEADING = 20  # of a thread's lane


def call(function: int, start: int, end: int, *callees: list[str]) -> list[str]:
    return [f"+ {START + start} {function}", *itertools.chain(*callees), f"- {START + end}"]


MAIN, PARSE, READ, EVALUATE, COMPRESS = range(5)
FUNCTIONS = ["f /bin/calc main", "f /bin/calc parse", "f /lib/libio.so read_block", "f /bin/calc evaluate",
             "f /lib/libio.so compress", "p calc input.txt"]
# 80 ms on one thread, and 20 ms on another.
CALC = [*FUNCTIONS, "t 100 calc",
        *call(MAIN, 0, 80 * MS,
              call(PARSE, 0, 20 * MS, call(READ, 2 * MS, 6 * MS), call(READ, 8 * MS, 12 * MS), call(READ, 14 * MS, 18 * MS)),
              call(EVALUATE, 24 * MS, 74 * MS, call(EVALUATE, 30 * MS, 60 * MS, call(READ, 40 * MS, 45 * MS)))),
        "t 101 packer", *call(COMPRESS, 50 * MS, 70 * MS)]


class PageTest(StyletTest):
    browser: Browser

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self) -> None:
        self.assertEqual(self.browser.complaints, [])
        self.assertEqual([url for url in self.browser.requests if not url.startswith("data:")][1:], [])

    def plot(self, lines: Iterable[str], *options: str) -> Path:
        subprocess.run([STYLET.with_name("plotted_trace"), self.folder / "trace", *options], check=True,
                       input="\n".join(lines).encode(errors="surrogateescape"))
        return self.folder / "trace"

    def show(self, trace: Path, width: int = 1200, scheme: str = "light") -> Path:
        outcome = self.stylet("report", "--format", "html", "-o", "page.html", trace.name)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        self.browser.open(self.folder / "page.html", width=width, scheme=scheme)
        return self.folder / "page.html"

    def data(self) -> Any:
        return json.loads(self.browser.each("#data", "node.text")[0])

    def in_flame(self, across: float, row: int) -> Point:
        return self.browser.point("#flame canvas", across, (row + 0.5) * ROW)

    def in_timeline(self, across: float, row: float) -> Point:
        """Rows are counted in the first lane."""
        return self.browser.point("#timeline canvas", across, HEADING + (row + 0.5) * ROW)

    def hover(self, at: Point) -> list[str]:
        self.browser.mouse("Moved", at)
        return self.browser.texts("#tooltip div")

    def pixel(self, chart: str, across: float, y: int) -> Any:
        return self.browser.each(f"{chart} canvas", f"""{{
            const copy = new OffscreenCanvas(node.width, node.height).getContext("2d");
            copy.drawImage(node, 0, 0);
            return [...copy.getImageData({across} * node.width, {y}, 1, 1).data]; }}""")[0]

    def names(self) -> list[str]:
        return self.browser.texts("tbody button")

    def facts(self) -> dict[str, str]:
        return dict(zip(self.browser.texts("#facts dt"), self.browser.texts("#facts dd")))

    def time_range(self) -> list[float]:
        return [float(ms) for ms in re.findall(r"([\d.]+) ms", self.browser.text("#timeline-range"))]

    def test_header_says_what_was_recorded(self) -> None:
        page = self.show(self.plot(CALC))
        self.assertEqual(self.browser.text("h1"), "calc input.txt")
        self.assertLessEqual({"Calls": "9", "Duration": "80.0 ms", "Time in calls": "100 ms", "Functions": "5",
                              "Threads": "2", "Processes": "1"}.items(), self.facts().items())
        self.assertEqual(self.browser.texts("#warnings, .note"), [])
        self.assertEqual(self.browser.texts("#legend li"), ["calc", "libio.so"])
        self.assertIn("Mike Bostock", self.browser.each("footer pre", "node.textContent")[0])
        self.assertEqual(self.stylet("report", "--format", "html", "trace").stdout, page.read_text())

    def test_lost_calls_and_a_cut_file_are_announced(self) -> None:
        self.show(self.plot([*CALC, "l 3"]))
        self.assertIn("Lost while recording: 3 calls, 25.0% of all", self.browser.text("#warnings"))
        trace = self.plot(CALC)
        trace.write_bytes(trace.read_bytes()[:-8])
        self.show(trace)
        self.assertIn("The file is incomplete", self.browser.text("#warnings"))

    def test_flame_graph_zooms_and_comes_back(self) -> None:
        self.show(self.plot(CALC))
        self.assertEqual(self.hover(self.in_flame(0.9, 1)),
                         ["compress", "libio.so", "20.0 ms, 20.0% of all", "20.0 ms self", "1 call"])
        self.assertEqual(self.hover(self.in_flame(0.75, 2)), [])
        self.browser.click(self.in_flame(0.6, 2))
        self.assertEqual(self.hover(self.in_flame(0.55, 3)),
                         ["read_block", "libio.so", "12.0 ms, 12.0% of all, 60.0% of the view", "12.0 ms self", "3 calls"])
        self.assertEqual([self.pixel("#flame", across, 3 * ROW + 1)[3] for across in (0.59, 0.61)], [255, 0])
        self.browser.click(self.in_flame(0.1, 3))
        self.assertEqual(self.hover(self.in_flame(0.99, 3))[0], "read_block")
        self.browser.click("#flame-back")
        self.assertEqual([self.hover(self.in_flame(0.99, row))[:1] for row in (2, 3)], [["parse"], []])
        self.browser.click("#flame-reset")
        self.assertEqual(self.hover(self.in_flame(0.99, 1))[0], "compress")

    def test_flame_graph_can_measure_calls(self) -> None:
        self.show(self.plot(CALC))
        self.browser.each("#flame-measure", "node.focus()")
        self.browser.press("c")
        self.assertEqual(self.hover(self.in_flame(0.1, 2))[:3], ["parse", "calc", "4 calls here and below, 44.4% of all"])

    def test_search_counts_nested_matches_once(self) -> None:
        self.show(self.plot(CALC))
        before = [self.pixel("#flame", across, 2 * ROW + 1) for across in (0.3, 0.6)]
        self.browser.press("/", "E", "v")
        self.assertEqual(self.browser.text("#matches"), "1 function: 2 calls, 50.0% of the time")
        after = [self.pixel("#flame", across, 2 * ROW + 1) for across in (0.3, 0.6)]
        self.assertEqual([old == new for old, new in zip(before, after)], [True, False])
        self.browser.fill("#search", "/^(eval|read)/")
        self.assertEqual(self.browser.text("#matches"), "2 functions: 6 calls, 62.0% of the time")
        self.assertEqual(self.names(), ["evaluate", "read_block"])
        self.browser.fill("#search", "m.in")
        self.assertEqual((self.browser.text("#matches"), self.names()), ("No function matches", []))
        self.browser.fill("#search", "/(/")
        self.assertIn("Invalid regular expression", self.browser.text("#matches"))
        self.browser.click("#clear")
        self.assertEqual((self.browser.text("#matches"), len(self.names())), ("", 5))

    def test_table_sorts_filters_and_picks(self) -> None:
        self.show(self.plot(CALC))
        self.assertEqual(self.names(), ["evaluate", "compress", "read_block", "main", "parse"])
        self.assertEqual(self.browser.texts("tbody tr:first-child td"),
                         ["evaluate", "calc", "2", "50.0 ms50.0%", "45.0 ms45.0%", "22.5 ms"])
        self.browser.click("th:nth-child(3) button")
        self.assertEqual(self.names()[:2], ["read_block", "evaluate"])
        self.browser.click("th:nth-child(1) button")
        self.assertEqual(self.names(), sorted(self.names()))
        self.browser.press("Enter")
        self.assertEqual(self.names(), sorted(self.names(), reverse=True))
        self.browser.each("#table-module", "node.focus()")
        self.browser.press("l")
        self.assertEqual(self.names(), ["read_block", "compress"])
        before = self.pixel("#timeline", 0.95, HEADING + 1)
        self.browser.click("tbody tr:first-child button")
        self.assertEqual(self.browser.text("#matches"), "read_block: 4 calls, 17.0% of the time")
        self.assertNotEqual(self.pixel("#timeline", 0.95, HEADING + 1), before)

    def test_timeline_zooms_pans_and_folds(self) -> None:
        self.show(self.plot(CALC))
        self.assertEqual(self.hover(self.in_timeline(42 / 80, 3)),
                         ["read_block", "libio.so", "5.00 ms from 40.00 ms", "thread calc 100"])
        self.assertEqual(self.hover(self.in_timeline(22 / 80, 1)), [])
        self.browser.click(self.in_timeline(10 / 80, 2))
        self.assertEqual(self.time_range(), [7.5, 12.5])
        self.browser.drag(self.in_timeline(0.75, 0), self.in_timeline(0.25, 0))
        self.assertAlmostEqual(self.time_range()[0], 10, delta=0.02)
        self.assertEqual(self.hover(self.in_timeline(0.9, 2))[2], "4.00 ms from 14.00 ms")
        self.browser.click("#timeline-reset")
        self.browser.mouse("Wheel", self.in_timeline(0.5, 0), deltaX=0, deltaY=-500, modifiers=CONTROL)
        self.browser.settle()
        first, last = self.time_range()
        self.assertAlmostEqual(first + last, 80, delta=0.2)
        self.assertLess(last - first, 60)
        self.browser.click(self.in_timeline(0.5, -1))
        self.assertEqual(self.hover(self.in_timeline(0.5, 2.4))[0], "packer 101")
        self.browser.fill("#thread-filter", "pack")
        self.browser.click("#timeline-reset")
        self.assertEqual(self.hover(self.in_timeline(0.75, 0))[0], "compress")

    def test_keyboard_reaches_both_charts(self) -> None:
        self.show(self.plot(CALC))
        self.browser.each("#flame-measure", "node.focus()")
        self.browser.press("Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter", "ArrowDown", "f")
        self.assertIn("read_block · libio.so · 12.0 ms, 12.0% of all, 60.0% of the view", self.browser.text("#flame .details"))
        self.assertEqual(self.browser.texts("[aria-pressed=true]"), ["read_block"])
        self.browser.press("Backspace")
        self.assertEqual(self.browser.text("#flame .details"), "all · 100 ms, 100.0% of all")
        self.browser.each("#timeline-reset", "node.focus()")
        self.browser.press("Tab", "ArrowDown", "ArrowDown", "ArrowLeft", "ArrowDown", "ArrowRight", "Enter")
        self.assertEqual(self.time_range(), [13.5, 18.5])
        self.browser.press("-")
        self.assertEqual(self.time_range(), [11, 21])
        self.browser.press("Escape", "ArrowDown", "ArrowDown")
        self.assertEqual((self.time_range(), self.browser.text("#timeline .details b")), ([0, 80], "compress"))

    def test_narrow_and_dark(self) -> None:
        self.show(self.plot(CALC), width=360, scheme="dark")
        self.assertEqual(self.browser.each("html", "node.scrollWidth - node.clientWidth"), [0])
        background = self.browser.each("body", "getComputedStyle(node).backgroundColor")[0]
        self.assertLess(max(int(part) for part in re.findall(r"\d+", background)), 64)
        self.assertEqual(self.hover(self.in_flame(0.9, 1))[0], "compress")

    def test_names_stay_text(self) -> None:
        shown = {name: name for name in ("</script><script>alert(1)</script>", "<!--<script>", '"><img src=x onerror=alert(1)>',
                                         "'`${alert(1)}`&amp;", "__proto__", "größe<T>")}
        shown |= {"bad\udcff\udcc3": r"bad\xff\xc3", "a\u2028b\x1b": r"a\xe2\x80\xa8b\x1b", 'end\\"': r'end\x5c"',
                  "": "(unnamed)", "x" + "é" * 5000: "x" + "é" * 249 + "…"}
        tag = "<!--<script><img>"
        self.show(self.plot([*(f"f {tag} {name}" for name in shown), f"p {tag}</script>", "t 100 </script><img>",
                             *itertools.chain(*(call(i, i * MS, (i + 1) * MS) for i in range(len(shown))))]))
        self.assertCountEqual(self.names(), shown.values())
        self.assertEqual([self.hover(self.in_timeline((i + 0.5) / len(shown), 0))[:2] for i in range(len(shown))],
                         [[name, tag] for name in shown.values()])
        self.assertEqual(self.hover(self.in_timeline(0.5, -1))[0], "</script><img> 100")
        self.assertEqual(self.browser.text("h1"), f"{tag}</script>")
        self.assertEqual(self.browser.each("script, img", "node.localName"), ["script", "script"])

    def test_policy_refuses_markup_from_text(self) -> None:
        self.show(self.plot(CALC))
        with self.assertRaisesRegex(RuntimeError, "TrustedHTML"):
            self.browser.evaluate("document.body.innerHTML = '<b>'")
        self.browser.settle()
        self.browser.complaints.clear()

    def test_no_calls_and_no_times(self) -> None:
        self.show(self.plot(FUNCTIONS))
        self.browser.each("#timeline .chart", "node.focus()")
        self.browser.press("ArrowDown", "+")
        self.assertEqual((self.facts()["Calls"], self.names()), ("0", []))
        self.show(self.plot([line for line in CALC if line[0] != "-"], "entries-only"))
        self.assertIn("Only entries", self.browser.text("#filters"))
        self.assertEqual(self.browser.texts("tbody tr:first-child td"), ["read_block", "libio.so", "4", "–", "–", "–"])
        self.assertEqual(self.hover(self.in_flame(0.1, 1))[:3], ["read_block", "libio.so", "4 calls here and below, 44.4% of all"])

    def test_merging_keeps_every_call_and_nanosecond(self) -> None:
        rounds, slow = 100_000, 20 * MS

        def lines() -> Iterator[str]:
            yield from (*FUNCTIONS, "t 100 calc", f"+ {START} {MAIN}")
            for start in range(0, 400 * rounds, 400):
                yield from call(PARSE, start, start + 100, call(READ, start + 10, start + 50))
            yield from (*call(COMPRESS, 40 * MS, 40 * MS + slow), f"- {START + 80 * MS}")

        self.show(self.plot(lines()))
        runs = [span for span in self.data()["timeline"]["threads"][0]["spans"] if span[0] and span[2] != slow]
        calls = sum(span[5] if len(span) == 7 else 2 for span in runs)
        busy = sum(span[6] if len(span) == 7 else span[2] for span in runs)
        self.assertEqual((calls, busy), (2 * rounds, 100 * rounds))
        self.assertLess(max(span[2] for span in runs), self.data()["timeline"]["grain"])
        self.assertIn("are merged with their neighbours", self.browser.text("#timeline-note"))
        self.assertRegex(" | ".join(self.hover(self.in_timeline(0.25, 1))), r"^\d+ calls, merged \|.* longest: parse")
        self.assertEqual(self.hover(self.in_timeline(0.6, 1))[:3], ["compress", "libio.so", "20.0 ms from 40.0 ms"])

    def test_deep_recursion(self) -> None:
        depth = 50_000
        self.show(self.plot([*FUNCTIONS, "t 100 calc", *(f"+ {START + i} {EVALUATE}" for i in range(depth)),
                             *(f"- {START + MS - i}" for i in reversed(range(depth)))]))
        self.assertIn(f"more than 500 deep ({depth - 500:,} of them)", self.browser.text("#flame-note"))
        self.assertIn("more than 128 deep", self.browser.text("#timeline-note"))
        self.assertEqual(self.browser.texts("tbody td")[2:4], ["50,000", "1.00 ms100.0%"])
        for chart, wanted in ("#flame", f"{depth - 500:,} calls"), ("#timeline", f"{depth - 128:,} calls inside, not drawn"):
            self.browser.each(f"{chart} .chart", "node.scrollTop = node.scrollHeight")
            self.browser.settle()
            x, y = self.browser.point(f"{chart} .chart", down=self.browser.each(f"{chart} .chart", "node.clientHeight")[0] - 12)
            self.assertIn(wanted, self.hover((x, y)))

    def test_size_is_bounded_and_omissions_are_stated(self) -> None:
        functions, threads, each = 52_000, 2600, 20
        choose = random.Random(1)

        def lines() -> Iterator[str]:
            yield from (f"f /lib{i % 1100}.so f{i}_{'<x>' * choose.randrange(40)}" for i in range(functions))
            yield "p crowd"
            for thread in range(threads):
                yield f"t {100 + thread} worker"
                for i in range(thread * each, (thread + 1) * each):
                    yield from call(i, i * MS, i * MS + 1 + i)

        page = self.show(self.plot(lines()))
        self.assertLess(page.stat().st_size, 7_000_000)
        self.assertEqual(self.facts()["Functions"], f"{functions:,}")
        self.assertEqual(self.data()["tree"]["time"], functions * (functions + 1) // 2)
        self.assertIn("smallest branches (27,001 calls", self.browser.text("#flame-note"))
        self.assertIn("the other 600 count", self.browser.text("#timeline-note"))
        self.assertRegex(self.browser.text("#table-note"), "the other 2,000.*Long names")
        self.browser.click("#table-next")
        self.assertEqual(self.browser.text("#table-range"), "26 to 50 of 50,000")
        self.assertRegex(self.names()[0], f"^f{functions - 26}_")
        self.browser.fill("#search", "f5199")
        self.assertRegex(self.browser.text("#matches"), "^11 functions: 11 calls, at least ")

    def test_a_real_recording(self) -> None:
        program = self.write("sum.lua", "for i = 1, 777 do string.rep('x', i) end")
        outcome = self.stylet("record", "-o", "recorded", "--", "lua5.4", program)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        self.show(self.folder / "recorded")
        self.assertIn(f"calls: {self.facts()['Calls'].replace(',', '')}\n", self.stylet("info", "recorded").stdout)
        self.browser.fill("#search", "luaL_buffinitsize")
        self.assertEqual(self.browser.texts("tbody td")[:3], ["luaL_buffinitsize", "lua5.4", "777"])
