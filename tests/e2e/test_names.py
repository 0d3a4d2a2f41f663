"""How functions are named, and `stylet list`."""
import shutil
import subprocess
import unittest

from support import PROGRAMS, StyletTest, tool_output


class Names(StyletTest):
    def test_cxx_names_match_mangled_or_demangled(self) -> None:
        program = self.build("names.cc")
        for name, calls in (("_ZN4shop4Cart3addEi", 1), ("shop::Cart::add(int)", 1), ("shop::Cart::add(char const*)", 2),
                            ("shop::Cart::add", 3), ("shop::twice<long>", 4), ("shop::*", 7)):
            with self.subTest(name):
                self.expect_counts(f'process.function("{name}")', [program], calls)

    @unittest.skipUnless(shutil.which("rustc"), "rustc is not installed")
    def test_rust_names_match_mangled_or_demangled(self) -> None:
        for flag in ("-g", "-Csymbol-mangling-version=v0"):
            subprocess.run(["rustc", "-O", flag, "-o", self.folder / "rusty", PROGRAMS / "names.rs"], check=True)
            mangled, = (word for word in tool_output("nm", self.folder / "rusty").split() if "4shop5total" in word)
            for name in (mangled, "names::shop::total"):
                with self.subTest(name):
                    self.expect_counts(f'process.function("{name}")', ["./rusty"], entries=5, returns=4)

    def test_a_function_without_a_symbol_goes_by_its_offset(self) -> None:
        program = self.build("calls.c", "-fpie", "-pie", name="bare")
        symbols = [line.split() for line in tool_output("nm", self.folder / program).splitlines()]
        name, = (f"bare+{int(fields[0], 16):#x}" for fields in symbols if fields[-1] == "target")
        tool_output("strip", self.folder / program)
        self.expect(f'probe process.function("{name}") {{ println(ppfunc()) }}', [program, "2"], f"{name}\n" * 2)
        self.assertIn(f'process("{self.folder}/bare").function("{name}")', self.listed('process("./bare").function("*")'))


class List(StyletTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("calls.c")

    def test_each_match_has_a_line(self) -> None:
        for suffix in ("", ".call", ".return"):
            with self.subTest(suffix):
                self.assertCountEqual(self.listed(f'process("./calls").function("ta*"){suffix}'),
                                      [f'process("{self.folder}/calls").function("{name}"){suffix}'
                                       for name in ("target", "takes_record")])

    def test_a_listed_line_is_a_probe_point(self) -> None:
        program = self.build("names.cc")
        line, = self.listed('process("./names").function("_ZN4shop4Cart3addEPKc")')
        self.expect_counts(line, [program], 2)

    def test_a_library_is_found_by_base_name(self) -> None:
        line, = self.listed('process("libsqlite3.so.0").function("sqlite3_step")')
        self.assertRegex(line, r'^process\("/.*/libsqlite3\.so\.0[.0-9]*"\)\.function\("sqlite3_step"\)$')

    def test_no_match_is_an_error_with_a_suggestion(self) -> None:
        self.expect_refusal(self.stylet("list", 'process("./calls").function("traget")'), "traget", "target")

    def test_a_site_that_cannot_be_patched_is_skipped_with_its_reason(self) -> None:
        source = self.write("odd.S", ".globl odd\n.type odd, @function\nodd: .fill 16, 1, 0x06\n.size odd, 16\n"
                                     '.section .note.GNU-stack, "", @progbits\n')
        program = self.build("calls.c", str(self.folder / source), name="undecodable")
        line, = self.listed('process("./undecodable").function("odd")')
        self.assertRegex(line, r'\.function\("odd"\)  # skipped: \w')
        outcome = self.probe_unharmed('global n probe process.function("odd"), process.function("target") { n++ }', program)
        self.assertEqual(outcome.output, "n=10\n")
        self.assertRegex(outcome.stderr, r"(?s)^stylet: .*skipped")

    def test_a_file_that_is_no_program_is_refused(self) -> None:
        self.write("notes.txt", "text\n")
        self.expect_refusal(self.stylet("list", 'process("./notes.txt").function("*")'), "notes.txt", "ELF")
