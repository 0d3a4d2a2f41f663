"""Backtraces, against gdb's and against how the program is built."""
import re
import unittest
from pathlib import Path

from support import PROGRAMS, TARGET, StyletTest, tool_output

CHAIN = ["target", "with_alloca", "realigned", "recurse", "recurse", "main"]
PUBLIC_SCRIPT = Path("/usr/share/systemtap/examples/memory/last_100_frees.stp")


def names(trace: str) -> list[str]:
    return re.findall(r"(?m)^(?: 0x\w+ : )?([\w.]+)\+0x", trace)


def line_of(comment: str) -> int:
    lines = (PROGRAMS / "stacks.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(comment))


class Backtraces(StyletTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("stacks.c", "-g")
        cls.build("stacks.c", "-no-pie", "-s", name="stripped")
        cls.build("stacks.c", "-no-pie", name="fixed")

    def output(self, script: str, *command: str, options: tuple[str, ...] = ()) -> str:
        outcome = self.probe(script, *command or ("./stacks",), options=options)
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        return outcome.output

    def test_a_stripped_program_has_the_frames_that_gdb_finds(self) -> None:
        address = int(re.findall(r"(\w+) T target", tool_output("nm", self.folder / "fixed"))[0], 16)
        # gdb would add frames for tail calls and inlined functions if it had the C library's DWARF.
        walk = "f = gdb.newest_frame()\nwhile f: print('frame', f.pc()); f = f.older()"
        for way in ("sort", "signal", "thread"):
            with self.subTest(way):
                shown = self.execute("gdb", "-nx", "-batch", "-iex", "set debug-file-directory /nonexistent",
                                     "-ex", "set backtrace past-main", "-ex", "handle SIGSEGV nostop",
                                     "-ex", f"break *{address}", "-ex", "run", "-ex", f"python exec({walk!r})",
                                     "--args", "./stripped", way).stdout
                wanted = [int(pc) for pc in re.findall(r"(?m)^frame (\d+)", shown)]
                point = f'process.function("stripped+{address - 0x400000:#x}")'
                found = [int(pc, 16) for pc in self.output(f"probe {point} {{ print(ubacktrace()) }}",
                                                           "./stripped", way).split()]
                self.assertGreater(len(wanted), 4, shown)
                # Libraries move by whole pages.
                self.assertEqual(*([pc if pc < 1 << 32 else pc % 4096 for pc in pcs] for pcs in (found, wanted)))

    def test_return_probes_leave_no_trace(self) -> None:
        alone = self.output(f"probe {TARGET} {{ print(sprint_ubacktrace()) }}")
        self.assertEqual(names(alone)[:6], CHAIN)
        self.assertEqual(self.output(f'probe {TARGET} {{ print(sprint_ubacktrace()) }} global n '
                                     'probe process.function("*").return { n++ } probe end { delete n }'), alone)

    def test_a_return_starts_in_the_caller(self) -> None:
        for function, entry, rest in (("target", "target", CHAIN[1:]), ("jumps", "jumps", ["main"])):
            found = self.output(f'probe process.function("{function}").return '
                                '{ printf("%s|%s", sprint_ubacktrace(), @entry(sprint_ubacktrace())) }').split("|")
            self.assertEqual(names(found[0])[:len(rest)], rest)
            self.assertEqual(names(found[1]), [entry, *names(found[0])])

    def test_within_a_function(self) -> None:
        point = f'process.statement("with_alloca@stacks.c:{line_of("calls target")}")'
        self.assertEqual(names(self.output(f"probe {point} {{ print_ubacktrace_brief() }}"))[:5], CHAIN[1:])

    def test_lines_from_compressed_debug_information(self) -> None:
        for form in ("zlib", "zlib-gnu"):
            program = self.build("variables.c", "-g", f"-gz={form}", name=form)
            outcome = self.probe_unharmed('probe process.function("set_level") { print(usymfileline(uaddr())); exit() }',
                                          program, "levels")
            self.assertRegex(outcome.output, r"variables.c:\d+$")

    def test_formats(self) -> None:
        path, line = re.escape(str(self.folder / "stacks")), line_of("calls target")
        full = rf"with_alloca\+0x\w+/0x\w+ \[{path}\]"
        wanted = {
            "print_ubacktrace()": rf"\n 0x\w+ : {full}\n",
            "print_ustack(ubacktrace())": rf"\n 0x\w+ : {full}\n",
            "print_ubacktrace_brief()": r"^target\+0x0\nwith_alloca\+0x\w+\n",
            "print_ubacktrace_fileline()": rf" : with_alloca\+0x\w+/0x\w+ at \S*stacks.c:{line} \[{path}\]\n",
            "print(sprint_usyms(ucallers(2)))": r"^target\+0x0 \[stacks\]\nwith_alloca\+0x\w+ \[stacks\]\n$",
            'printf("%-8s|%s", usymname(uaddr()), usymdata(ustack(1)))': rf"^target  \|{full}$",
            "print(usymfileline(ustack(1) - 1))": rf"stacks.c:{line}$",
            'printd(" ", umodname(uaddr()), umodname(8), usymname(8), ustack(19))': rf"^{path} <unknown> 0x8 0$",
        }
        printed = self.output(f"probe {TARGET} {{" + 'print("@") '.join(wanted) + "}").split("@")
        for text, pattern in zip(printed, wanted.values(), strict=True):
            self.assertRegex(text, pattern)

    def test_processes_agree_and_names_outlive_them(self) -> None:
        found = self.output('global n, last probe process("stacks").function("target") '
                            "{ n[sprint_ubacktrace()]++; last = uaddr() }"
                            'probe end { foreach (s in n) printf("%d %d\\n%s", n[s], usymname(last) == "target", s) }',
                            "sh", "-c", "./stacks && ./stacks && ./stacks")
        self.assertEqual((found.splitlines()[0], names(found)[:6]), ("3 1", CHAIN))

    def test_depth_is_limited_by_maxbacktrace_alone(self) -> None:
        script = f"probe {TARGET} {{ print(sprint_ubacktrace()) }}"
        self.assertEqual(len(names(self.output(script, "./stacks", "deep"))), 20)
        deep = self.output(script, "./stacks", "deep", options=("-DMAXBACKTRACE=200", "-DMAXSTRINGLEN=32"))
        self.assertEqual(names(deep).count("recurse"), 101)
        self.expect_refusal(self.probe(script, "./stacks", options=("-DMAXBACKTRACE=257",)), "1 to 256")
        self.expect_refusal(self.probe("probe begin { print_ubacktrace() }"), "print_ubacktrace")

    def test_forged_tokens_are_harmless(self) -> None:
        tokens = [f"\\037{style}{number}\\037" for style in "SLdw?"
                  for number in ("", "0", "2", "3fffff", "1" + "f" * 12, "f" * 16, "f" * 40)]
        prints = " ".join(f'print("{token}" . execname())' for token in tokens)
        found = self.output(f'probe {TARGET} {{ ubacktrace_id() {prints} print("end") }}')
        self.assertTrue(found.endswith("end"), found)

    @unittest.skipUnless(PUBLIC_SCRIPT.exists(), "needs systemtap-doc")
    def test_systemtaps_own_script(self) -> None:
        outcome = self.stylet("run", str(PUBLIC_SCRIPT), "--", "ls", "/")
        self.assertEqual(outcome.status, 0, outcome.stderr)
        self.assertRegex(outcome.stdout, r"pointer 0x\w+:\n\w*free\+0x0 \[libc.so.6\]\n(.+\n)*.+ \[ls\]\n")
