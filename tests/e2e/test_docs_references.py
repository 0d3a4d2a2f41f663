"""The manual's references list what the product has, and nothing that it lacks."""
import ctypes
import fnmatch
import re
import struct
import unittest
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from manual import PAGES, prose_of
from support import ROOT, STYLET, StyletTest

BUILD = STYLET.parents[1]


def sources(pattern: str) -> str:
    return "".join(path.read_text() for path in sorted(ROOT.glob(pattern)))


def page(name: str) -> str:
    return prose_of(ROOT / "docs" / name)


def code_in(text: str) -> list[str]:
    return re.findall(r"`([^`\n]+)`", text)


def column(text: str, heading: str, number: int) -> str:
    """Of each table whose top line begins so."""
    rows = [row for table in text.split("\n\n") if table.startswith(heading) for row in table.splitlines()[2:]]
    return "".join(row.split("|")[number] for row in rows)


class Language(unittest.TestCase):
    def test_the_library(self) -> None:
        code = sources("src/script/**/*.c")
        real = set(re.findall(r"(?m)^function ([a-z]\w*)", sources("src/script/library/*.stp")))
        real |= set(re.findall(r'"function ([a-z]\w*)', code))
        for table, entry in (("builtins", r'\{ "([a-z]\w*)", "'), ("printers", r'"(\w+)"')):
            real |= set(re.findall(entry, re.findall(rf"(?s)\b{table}\[\] = \{{(.*?)\}};", code)[0]))
        text = page("library.md")
        listing = column(text, "| Function |", 1) + re.findall(r"(?m)^.* stand for their", text)[0]
        listed = {words.partition("(")[0] for words in code_in(listing) if re.fullmatch(r"[a-z]\w*(\(.*\))?", words)}
        self.assertEqual(listed, real)

    def test_the_words_of_probe_points(self) -> None:
        parser = sources("src/script/parse/point.c") + sources("src/script/parse/periodic.c")
        lists = re.findall(r'(?:take|take_word|read_counter|read_once|refuse_component)\(\s*reader,\s*((?:"[a-z_ ]+"\s*)+)', parser)
        real = set(re.findall(r"[a-z_]+", " ".join(lists))) | {"caller", "within"}
        points, sampling = page("probe-points.md"), page("sampling.md")
        listing = "".join((column(points, "| Point | Fires |", 1),
                           column(points, "| In a probe point |", 1), column(points, "| Constraint |", 1), column(sampling, "| Point |", 1),
                           column(sampling, "| | Counters |", 2), re.findall(r"So (.*) are refused", sampling)[0],
                           column(page("watches.md"), "| Point |", 1)))
        listed = {word for words in code_in(listing) for word in re.findall(r"[a-z_]+", re.sub(r"\(.*?\)", "", words))}
        self.assertEqual(listed - {"if"}, real)


class ClientInterface(unittest.TestCase):
    headers = [*sorted(BUILD.glob("dynamorio/include/*.h")), *sorted(BUILD.glob("dynamorio/ext/include/*.h"))]
    code = re.sub(r"(?s)//[^\n]*|/\*.*?\*/", "", "".join(header.read_text() for header in headers))
    declared = set(re.findall(r"\w+", code))

    def names_in(self, text: str) -> list[str]:
        """As globs: NAME and * stand for any part."""
        prefixes = "dr|drmgr|drwrap|drreg|drx|drutil|drsym|drcovlib|drmodtrack|instr|instrlist|opnd|decode|disassemble|proc|stylet"
        pattern = rf"(?<![-\w/.])(?:{prefixes}|DR|DRX|DRWRAP|DRMGR|STYLET_PROBE|INSTR|OPND|OP)_[\w*]+(?![\w*]*\.[a-z])"
        return [re.sub(r"NAME|(?<=_)$", "*", name) for words in code_in(text) for name in re.findall(pattern, words)]

    def test_each_header_is_in_the_reference(self) -> None:
        named = set(re.findall(r"\w+\.h\b", page("client-api.md") + page("instruction-api.md")))
        self.assertEqual(named, {header.name for header in self.headers})

    def test_what_the_manual_names_is_declared_unless_it_says_absent(self) -> None:
        for topic in ("clients", "client-api", "probe-api", "code-cache", "instrumentation", "instruction-api", "tools", "service",
                      "coming-from-dynamorio", "limits"):
            present, _, absent = page(f"{topic}.md").partition("\n## Absent\n")
            with self.subTest(topic):
                self.assertEqual([name for name in self.names_in(present) if not fnmatch.filter(self.declared, name)], [])
                absent = re.sub(r"other than .*|\(use .*?\)", "", absent)
                self.assertEqual([name for name in self.names_in(absent) if fnmatch.filter(self.declared, name)], [])

    def test_stylets_own_calls_are_all_in_the_manual(self) -> None:
        manual = "".join(path.read_text() for path in PAGES)
        self.assertEqual([name for name in re.findall(r"(?m)^(?!static|#)\w.*\b(stylet_\w+)\(", self.code) if name not in manual], [])


class Bytes:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, size: int) -> bytes:
        self.at += size
        assert self.at <= len(self.data)
        return self.data[self.at - size:self.at]

    def number(self) -> int:
        byte = self.take(1)[0]
        return byte if byte < 128 else byte - 128 | self.number() << 7

    def numbers(self, count: int) -> list[int]:
        return [self.number() for _ in range(count)]

    def text(self) -> str:
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1].decode()

    def is_spent(self) -> bool:
        return self.at == len(self.data)


class DescribedReader:
    """Follows docs/trace-format.md, and shares no code with the product."""

    def __init__(self, path: Path) -> None:
        self.zstd, self.xxhash = ctypes.CDLL("libzstd.so.1"), ctypes.CDLL("libxxhash.so.0")
        self.run: list[int] = []
        self.programs: dict[int, tuple[int, int, str]] = {}
        self.functions: dict[int, str] = {}
        self.calls: Counter[int] = Counter()
        self.records: list[tuple[int, bytes]] = []
        file = Bytes(path.read_bytes())
        assert self.checked(file, 12) == b"\x89STYLET\n\1\0\0\0" and self.checked(file, 12) == bytes(12)
        sequence = 0
        while not file.is_spent():
            marker, _, number, kind, fact_size, part_size, check = struct.unpack("<4s6I", self.checked(file, 28))
            body = file.take(fact_size + part_size)
            assert (marker, number, check) == (b"\xf5SEG", sequence, self.check_of(body))
            facts, parts = Bytes(body[:fact_size]), list(self.parts_of(body[fact_size:]))
            (self.read_run, self.read_process, self.read_functions, self.read_steps, self.read_records)[kind - 1](facts, *parts)
            assert facts.is_spent() and all(part.is_spent() for part in parts), f"a segment of kind {kind} holds more"
            sequence += 1

    def check_of(self, data: bytes) -> int:
        return int(self.xxhash.XXH64(data, ctypes.c_size_t(len(data)), ctypes.c_uint64(0))) & 0xffffffff

    def checked(self, file: Bytes, size: int) -> bytes:
        data = file.take(size)
        assert file.take(4) == self.check_of(data).to_bytes(4, "little")
        return data

    def parts_of(self, data: bytes) -> Iterator[Bytes]:
        content = ctypes.create_string_buffer(256 << 10)
        while data:
            packed = self.zstd.ZSTD_findFrameCompressedSize(data, ctypes.c_size_t(len(data)))
            size = self.zstd.ZSTD_decompress(content, ctypes.c_size_t(len(content)), data, ctypes.c_size_t(packed))
            assert packed > 0 and size >= 0
            yield Bytes(content.raw[:size])
            data = data[packed:]

    def read_run(self, facts: Bytes) -> None:
        self.run = facts.numbers(13)
        for _ in range(facts.number()):
            facts.number()
            facts.text()
        if not facts.is_spent():
            self.run += facts.numbers(2)

    def read_process(self, facts: Bytes) -> None:
        number, _, end, status = facts.numbers(4)
        self.programs[number] = end, status, facts.text()
        facts.text()

    def read_functions(self, facts: Bytes, part: Bytes) -> None:
        first, count = facts.numbers(2)
        for number in range(first, first + count):
            flags, _ = part.numbers(2)
            self.functions[number] = part.text()
            if flags & 2:
                part.text()

    def read_steps(self, facts: Bytes, *parts: Bytes) -> None:
        *_, span, _, _, _, count, calls, _, _ = facts.numbers(15)
        facts.text()
        if not count:
            return
        extras, before, elapsed = parts[3], self.calls.total(), 0
        extras.numbers(extras.number())
        for low, high, delta in zip(*(part.take(count) for part in parts[:3])):
            elapsed += delta + (extras.number() if delta == 255 else 0)
            code = high << 8 | low
            function = extras.number() if code in (6, 7) else code - 8
            self.calls[function] += code >= 7
        assert (elapsed, self.calls.total() - before) == (span, calls)

    def read_records(self, facts: Bytes, part: Bytes) -> None:
        count = facts.numbers(15)[11]
        facts.text()
        for _ in range(count):
            kind, _, size = part.numbers(3)
            self.records.append((kind, part.take(size)))

    def calls_by_name(self) -> dict[str, int]:
        return {self.functions[number]: count for number, count in self.calls.items() if count}


class TraceFormat(StyletTest):
    def test_a_recording(self) -> None:
        program = self.build("workers.c")
        self.assertEqual(self.stylet("record", "-f", "target", "--", program, "threads", "2", "70000").status, 0)
        trace = DescribedReader(self.folder / "stylet.trace")
        self.assertEqual(trace.calls_by_name(), {"target": 140000})
        self.assertEqual((trace.run[0], trace.run[6:8]), (1, [140000, 0]))  # final; calls, lost
        self.assertEqual(list(trace.programs.values()), [(1, 0, str(self.folder / "workers"))])

    def test_a_clients_records(self) -> None:
        program = self.build(str(ROOT / "examples/trace_client.c"), f"-I{BUILD}/include", f"{BUILD}/lib/libstylet-trace.a")
        self.execute("mkdir", "-m", "700", "run")
        outcome = self.execute("env", f"XDG_RUNTIME_DIR={self.folder}/run", "./stylet", "service", "start", "--directory", "out", "--", program)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        trace = DescribedReader(next(self.folder.glob("out/*.trace")))
        self.assertEqual(trace.calls_by_name(), {"main": 1, "fibonacci": 177 + 1973 + 21891})
        self.assertEqual(trace.records, [(1, struct.pack("<2i", *pair)) for pair in ((10, 55), (15, 610), (20, 6765))])

    def test_a_profile(self) -> None:
        self.assertEqual(self.stylet("profile", "-F", "500", "--", "lua5.4", "-e", "for i = 1, 1e7 do end").status, 0)
        period, samples = DescribedReader(self.folder / "stylet.trace").run[13:]
        self.assertEqual(period, 2_000_000)
        self.assertIn(f"samples: {samples}\n", self.stylet("info").stdout)

    def test_the_keys_of_info(self) -> None:
        printed = re.findall(r'(?:print_\w+\(json, |printf\()"([a-z_]+)[":]', sources("src/cli/**/info.c"))
        self.assertEqual(set(code_in(column(page("trace-format.md"), "| Key |", 1))), set(printed))
