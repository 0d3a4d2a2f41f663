"""The manual's commands do what it shows, and what it points to is there. manual.py says how blocks are marked."""
import json
import re
import unittest
from collections.abc import Callable
from pathlib import Path

from manual import PAGES, Block, ReaderTest, Step, blocks_of, fits, is_whole, prose_of, saving, steps_of
from support import ROOT, StyletTest

COMPILE = "-Wall -Werror -fsyntax-only -DLINUX -DX86_64 -Ibuild/include -Ibuild/dynamorio/include -Ibuild/dynamorio/ext/include"
CHECKERS = {"stap": "stylet run --check snippet", "c": f"gcc {COMPILE} -x c snippet", "c++": f"g++ {COMPILE} -x c++ snippet"}
NEEDS_CHECKOUT_OR_ROOT = r"\b(make|cmake|ctest|git|sudo|apt|apt-get|dpkg|tar)\b|scripts/|bench/|tests/"


class Pages(ReaderTest):
    def check_shell(self, block: Block) -> None:
        self.assertTrue(is_whole(block.text), block.place)
        self.assertRegex(block.text, NEEDS_CHECKOUT_OR_ROOT, f"{block.place} can be run, so make it a console block")
        for target in re.findall(r"\bmake ([a-z][-a-z]*)", re.sub("#.*", "", block.text)):
            self.assertIn(f"\n{target}:", (ROOT / "Makefile").read_text(), block.place)

    def steps_for(self, block: Block, later: list[Block]) -> list[Step]:
        if block.language == "console":
            self.assertIn(block.detail, ("", "exact", "ranked"), block.place)
            return steps_of(block)
        if block.detail:
            use = "cmake " if block.detail == "CMakeLists.txt" else block.detail
            self.assertTrue(any(use in other.text for other in later), f"{block.place}: nothing uses {block.detail}")
            return [saving(block, block.detail)]
        if block.language in CHECKERS:
            return [saving(block, "snippet"), Step(block.place, CHECKERS[block.language], "")]
        if block.language == "json":
            json.loads(block.text)
        elif block.language == "sh":
            self.check_shell(block)
        else:
            self.assertEqual(block.language, "text", f"{block.place}: nothing would check this block; see manual.py")
        return []

    def read(self, page: Path) -> None:
        blocks = blocks_of(page)
        self.assertNotIn("```", prose_of(page), "a fence is not closed")
        self.follow([step for number, block in enumerate(blocks) for step in self.steps_for(block, blocks[number + 1:])])


def reading(page: Path) -> Callable[[Pages], None]:
    return lambda test: test.read(page)


for each_page in PAGES:
    setattr(Pages, "test_" + each_page.stem.lower().replace("-", "_"), reading(each_page))


class Examples(ReaderTest):
    def test_each_runs_as_its_first_comment_says(self) -> None:
        for example in sorted((ROOT / "examples").iterdir()):
            with self.subTest(example.name):
                session = "".join(re.findall(r"(?m)^(?:#|//|--)   (.*\n)", example.read_text()))
                self.assertIn(f"examples/{example.name}", session)
                self.follow(steps_of(Block(example.name, "console", "", session)))


class Matching(unittest.TestCase):
    def test_only_what_may_vary_does(self) -> None:
        for shown, manner, printed, wanted in (
                ("took 1,200 ns at 0x1f\n", "", " took  3.5 ms at 0xabc\n", True),
                ("took 12 ns\n", "", "takes 12 ns\n", False),
                ("in sqlite3\n", "", "in sqlite4\n", False),
                ("3 calls\n", "exact", "4 calls\n", False),
                ("", "", "warning\n", False),
                ("a\n...\nd ... f\n", "", "a\nb\nc\nd e f\n", True),
                ("a\n...\nd\n", "", "d\na\n", False),
                ("a\nd\n", "ranked", "d\na\n", True),
                ("a\nd\n", "ranked", "d\nb\n", False),
                (" 1 |@@  2\n", "", " 1 |@  2\n  ~\n 8 |   0\n", True),
                (" 1 |@@  2\n", "", "", False)):
            self.assertEqual(fits(Step("", "", shown, manner), printed), wanted, (shown, printed))


def anchors_of(page: Path) -> list[str]:
    return [re.sub(r"[^-\w ]", "", heading.lower()).replace(" ", "-") for heading in re.findall(r"(?m)^#+ (.*)", prose_of(page))]


def links_of(page: Path) -> list[str]:
    return re.findall(r"\]\((?!https?:)([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))


class Pointers(StyletTest):
    def test_links_lead_somewhere(self) -> None:
        broken = []
        for page in PAGES:
            for link in links_of(page):
                name, _, anchor = link.partition("#")
                target = page.parent / name if name else page
                if not target.exists() or (anchor and anchor not in anchors_of(target)):
                    broken.append(f"{page.name}: {link}")
        self.assertEqual(broken, [])

    def test_the_readme_leads_to_every_page(self) -> None:
        linked = {link.partition("#")[0] for link in links_of(PAGES[0])}
        self.assertEqual([page.name for page in PAGES[1:] if f"docs/{page.name}" not in linked], [])

    def test_paths_in_the_checkout_exist(self) -> None:
        self.assertEqual([f"{page.name}: {path}" for page in PAGES
                          for path in re.findall(r"`((?:src|tests|bench|scripts|examples|packaging)/[-\w./*]*)", prose_of(page))
                          if not any(ROOT.glob(path))], [])

    def test_commands_in_prose_and_synopses_have_the_options_that_they_are_given(self) -> None:
        commands = re.findall(r"(?m)^  ([a-z]+) ", self.stylet("--help").stdout)
        helps = {command: self.stylet(command, "--help").stdout for command in commands}
        unknown = []
        for page in PAGES:
            synopses = "".join(block.text for block in blocks_of(page) if block.language == "text")
            for command, rest in (re.findall(r"`stylet ([a-z]+)([^`]*)`", prose_of(page)) +
                                  re.findall(r"(?m)^stylet ([a-z]+)( .*)", synopses)):
                options = re.findall(r"(?<![\w-])--?[A-Za-z][-\w]*", rest.partition(" -- ")[0])
                if command not in helps or any(option not in helps[command] + " --help" for option in options):
                    unknown.append(f"{page.name}: stylet {command}{rest}")
        self.assertEqual(unknown, [])
