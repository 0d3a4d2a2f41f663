"""The program's variables in scripts, with expected values from the test programs' sources."""
import configparser
import re
import shutil
import subprocess
from collections.abc import Sequence

from support import ENVIRONMENT, PROGRAMS, ROOT, Outcome, StyletTest

CASES = ROOT / "tests/cases/values"
STATEMENT_LINE = 1 + next(number for number, line in enumerate((PROGRAMS / "values.c").read_text().splitlines())
                          if "// the statement" in line)
FIRST = '.id=11, .label="first", .corner={}, .cells=[{}], .low=5, .middle=-9, .flag=1}}'

# A point, an expression, and what it prints at each hit. Addresses are written as ADDRESS.
READINGS = [
    ('function("scalars")', '$c, " ", $u, " ", $i, " ", $big, " ", $e, " ", $b', ["-5 65000 -70000 -1 -2 1"]),
    ('function("scalars")', "$$parms",
     ["c=0xfffffffffffffffb u=0xfde8 i=0xfffffffffffeee90 big=0xffffffffffffffff e=0xfffffffffffffffe b=0x1 s=ADDRESS"]),
    ('function("scalars")', "$$parms$", [r"""c='\373' u=65000 i=-70000 big=18446744073709551615 e=BLUE b=1 s="hi\n""" '"']),
    ('function("walk")', '$p->next->id, " ", $p->corner->y, " ", $p->cells[$at], " ", $p[0]->label[1]', ["22 -2 -30 105"]),
    ('function("walk")', '$p->low, " ", $p->middle, " ", $p->flag, " ", user_string($p->next->label)', ["5 -9 1 last"]),
    ('function("walk")', '&$p->corner->y - $p, " ", @offsetof("node", corner->y), " ", @cast_sizeof("point")', ["28 28 8"]),
    ('function("walk")', '@cast(long_arg(1), "struct node")->next->id, @container_of(&$p->id, "node", id) == $p', ["221"]),
    ('function("walk")', "$p$", ["{.next=ADDRESS, " + FIRST.format("{...}", "...")]),
    ('function("walk")', "$p$$", ["{.next=ADDRESS, " + FIRST.format("{.x=1, .y=-2}", "0, 10, 20, -30, 0, 0, 0, 0, ...")]),
    ('function("walk")', '$p->next->next$, " ", @cast(8, "node")$, " ", @cast(8, "node")->corner$', ["0x0 0x8 {.x=?, .y=?}"]),
    ('function("walk").return', '$p->id, " ", @entry($p)->id, " ", $return, " ", $$return', ["11 7 11 return=0xb"]),
    ('function("floats")', '$$parms$, " ", $d, " ", sprintf("%.3f", $f), " ", fp_to_long($d)',
     ["f=0.1 d=-2.75 wide=1.5 -2.75 0.100 -2"]),
    ('function("split")', '$at->y, " ", $pair->part, " ", $$parms$', ["-8 0.25 at={.x=7, .y=-8} pair={.whole=100, .part=0.25}"]),
    ('function("split").return', '$return->whole, " ", $$return$', ["99 return={.whole=99, .part=0.5}"]),
    ('function("large").return', '$n, " ", $return->c, " ", $return$', ["50 52 {.a=50, .b=51, .c=52}"]),
    ('function("shout").return', '$$parms$, $$return, " ", @defined($return), @defined($$return)',
     [r'text="quiet \"one\"" times=1 01', "text=0x0 times=2 01", 'text="MANY"... times=3 01']),
    ('function("twice")', '$total, " ", $origin->y, " ", @var("origin@values.c")$, " ", $per_thread, " ", $calls',
     ["40 -4 {.x=3, .y=-4} 9 100"]),
    ('function("twice").return', '$calls, " ", @entry($calls), " ", $n', ["101 100 21"]),
    ('function("twice")', '@choose_defined($absent, $n), @defined($n->x), @defined($absent) ? $absent : -1', ["210-1"]),
    ('function("twice").return', "@choose_defined(@entry($absent), $n)", ["21"]),
    (f'statement("lines@values.c:{STATEMENT_LINE}")', '$doubled, " ", $$locals', ["8 doubled=0x8"]),
    ('function("note")', "$amount", ["4", "8"]),
    ('function("note").inline', "ppfunc()", ["note", "note"]),
    ('plt("printf")', 'user_string($arg1) == "%d\\n" ? sprint($$name, $arg2 & 255) : ""', ["printf42"]),
]


class Cases(StyletTest):
    def test_cases(self) -> None:
        sources = sorted(CASES.iterdir())
        self.assertTrue(sources)
        for source in sources:
            settings = configparser.ConfigParser(interpolation=None)
            settings.read(source / "case.ini")
            case = settings["case"]
            for file in source.iterdir():
                shutil.copyfile(file, self.folder / file.name)
            point = f'process.function("{case["function"]}")' + ("" if case.get("point") == "entry" else ".return")
            for compiler, version in (("gcc", "4"), ("gcc", "5"), ("clang", "4"), ("clang", "5")):
                with self.subTest(case=source.name, compiler=compiler, dwarf=version):
                    subprocess.run(case["build"], shell=True, cwd=self.folder, check=True,
                                   env=ENVIRONMENT | {"CC": compiler, "DWARF": version})
                    self.expect(f"probe {point} {{ println({case['expression']}) }}", ["./prog"],
                                case["expect"].replace("|", "\n") + "\n")


class Values(StyletTest):
    builds: list[str]

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.builds = [cls.build("values.c", "-g", level, name=compiler + level, compiler=compiler)
                      for compiler in ("gcc", "clang") for level in ("-O2", "-O0")]

    def attempt(self, point: str, body: str, options: Sequence[str] = (), program: str = "") -> Outcome:
        return self.probe(f"probe process.{point} {{ {body} }}", program or self.builds[0], options=options)

    def test_readings(self) -> None:
        script = "\n".join(f'probe process.{point} {{ println("{number}:", {expression}) }}'
                           for number, (point, expression, _) in enumerate(READINGS))
        for program in self.builds:
            outcome = self.probe_unharmed(script, program)
            output = re.sub(r"0x[0-9a-f]{12}\b", "ADDRESS", re.sub("x{400,}", "MANY", outcome.output))
            for number, (point, expression, wanted) in enumerate(READINGS):
                with self.subTest(program=program, point=point, expression=expression):
                    self.assertEqual(re.findall(rf"(?m)^{number}:(.+)$", output), wanted, outcome.stderr)

    def test_a_local_and_a_function_keep_a_pointers_type(self) -> None:
        script = """function id_of(address) { return @cast(address, "node", "gcc-O2")->id }
                    probe process.function("walk") { other = $p->next; println(other->label$, id_of(other)) }
                    probe begin { println(@cast_module_sizeof("gcc-O2", "struct large")) }"""
        self.expect(script, self.builds[:1], '24\n"last"22\n')

    def test_a_bad_pointer_is_an_error_where_it_is_used(self) -> None:
        body = "try { println($p->next->next->id) } catch (why) { println(why) }"
        for point in ('function("walk")', 'function("walk").return'):
            self.assertEqual(self.attempt(point, body).output, "read fault at address 0x8\n")

    def test_text_that_is_cut_is_marked(self) -> None:
        outcome = self.attempt('function("split")', "print($$parms$)", ["-D", "MAXSTRINGLEN=16"])
        self.assertEqual(outcome.output, "at={.x=7, .y...")

    def test_changes(self) -> None:
        script = """probe process.function("scalars") { $c = 257; $i += 70000 }
                    probe process.function("walk") { $p->middle = -1; $p->low++ }
                    probe process.function("split") { $at->x = 1000 }
                    probe process.function("large").return { $return->c = -1 }
                    probe process.function("twice").return { $return = -$return; $total = 0; $per_thread-- }"""
        for program in self.builds:
            with self.subTest(program=program):
                outcome = self.probe(script, program, options=["-g"])
                self.assertEqual((outcome.stdout.splitlines(), outcome.stderr),
                                 (["65103", "11", "16", "-1.15", "1092 0.5", "-1", "-42", "8", "12 8"], ""))

    def test_refusals(self) -> None:
        for point, body, words in (
                ('function("walk")', "println($q)", ["$q is unavailable", "$p:struct node * $at:int"]),
                ('function("walk")', "println($p->absent)", ["$p->absent", "corner"]),
                ('function("walk")', "println($at->x)", ["$at has no members"]),
                ('function("walk")', "println($p->corner)", ["struct point", "$p->corner$"]),
                ('function("walk")', "println(&$at)", ["$at has no address"]),
                ('function("walk")', "println($return)", [".return probe"]),
                ('function("walk")', "$at = 1", ["-g"]),
                ('function("walk").return', "i = 1; println($p->cells[i])", ["@entry($p)[i]"]),
                ('function("shout").return', "println($return)", ["$return is unavailable"]),
                ('function("floats")', "println($d + 1)", ["fp_to_long"]),
                ('function("floats")', 'printf("%d", $d)', ["%f"]),
                ('function("wakl")', "println($p)", ['did you mean "walk"']),
                ('function("walk@other.c")', "", ["no function matches"]),
                ('mark("absent")', "", ["no mark matches"]),
                ('library("libabsent.so").function("f")', "println($p)", ["give its path"])):
            with self.subTest(point=point, body=body):
                self.expect_refusal(self.attempt(point, body), *words)
        self.expect_refusal(self.attempt('function("walk").return', "$at = 1", ["-g"]), "gone")
        self.expect_refusal(self.attempt('function("floats")', "$d = 1", ["-g"]), "cannot be changed")

    def test_optional_and_final_points(self) -> None:
        self.expect('probe process.function("absent")?, process.library("libabsent.so").function("f")!, '
                    'process.function("large")!, process.function("twice") { println($n) }', self.builds[:1], "50\n")

    def test_one_script_serves_functions_without_debug_information(self) -> None:
        bare = self.build("values.c", name="bare")
        body = ('println(@defined($$parms) ? $$parms$ : sprint(@entry(int_arg(1))), " ", '
                "@defined($return) ? $return$ : sprint(returnval() & 255))")
        for program, wanted in ((self.builds[0], "n=21 42\n"), (bare, "21 42\n")):
            self.assertEqual(self.attempt('function("twice").return', body, program=program).output, wanted)
        self.expect_refusal(self.attempt('function("twice")', "println($n)", program=bare), "debug information")

    def test_a_plain_function_includes_inlined_copies(self) -> None:
        self.expect('global n probe process.function("note") { n++ }', self.builds[:1], "n=2\n")

    def test_listing(self) -> None:
        def listed(point: str, *options: str) -> list[str]:
            outcome = self.stylet("list", *options, f'process("{self.builds[0]}").{point}')
            self.assertEqual(outcome.status, 0, outcome.stderr)
            return [re.sub(r"@[^\"]*values.c:\d+", "@FILE", line.partition(").")[2]) for line in outcome.stdout.splitlines()]

        self.assertEqual(listed('function("shout")', "--variables"), ['function("shout@FILE") $text:char * $times:int'])
        self.assertEqual(listed('function("large").return', "--variables")[0].split()[1:3], ["$return:struct", "large"])
        self.assertEqual(listed('function("note")'), 2 * ['function("note@FILE").inline'])
        self.assertEqual(listed(f'statement("*@values.c:{STATEMENT_LINE}")'), ['statement("lines@FILE")'])
        self.assertEqual(listed('plt("print*").return'), ['plt("printf").return'])
        self.assertEqual(listed("thread.end"), ["thread.end"])

    def test_listing_says_why_it_has_no_variables(self) -> None:
        point = f'process("{self.build("values.c", "-g0", name="bare")}").function("shout")'
        plain, asked = self.stylet("list", point), self.stylet("list", "--variables", point)
        self.assertEqual((plain.stderr, asked.status, asked.stdout), ("", 0, plain.stdout))
        self.assertRegex(asked.stderr, r"^stylet: warning: no variables are listed: .* has no debug information; build it with -g.*\n$")


class OtherSources(StyletTest):
    def test_marks_and_references(self) -> None:
        script = """probe process.mark("mixed") { printdln(" ", $arg1, $arg2, $arg3, user_string($arg4), $arg5, $arg6, @defined($arg7)) }
                    probe process.function("refer").call { printdln(" ", $number, $both->right, $moved$, $text$) }
                    probe process.function("refer").return { printdln(" ", $number, $return) }"""
        for compiler, level in (("g++", "-O0"), ("clang++", "-O2")):
            with self.subTest(compiler=compiler):
                self.expect(script, [self.build("stand_in.cc", "-g", level, compiler=compiler)],
                            '-5 4294967295 -2 words -300 -7 0\n41 -2 {.left=3, .right=4} "words"\n41 42\n')

    def test_rust(self) -> None:
        if not shutil.which("rustc"):
            self.skipTest("needs rustc")
        script = """probe process.function("scale").return {
                        printdln(" ", $small, $large, $at->y, user_string_n($text->data_ptr, $text->length), $ratio, $return) }
                    probe process.function("choose") { println($choice$) }"""
        for level in "02":
            with self.subTest(level=level):
                subprocess.run(["rustc", "-g", f"-Copt-level={level}", "-o", self.folder / "rust", PROGRAMS / "values.rs"], check=True)
                self.expect(script, ["./rust"], "{?}\n-5 1000 -4 abc 2.5 1085\n")

    def test_a_parameter_that_is_assigned_at_once_is_never_wrong(self) -> None:
        values = ", ".join(f"@choose_defined(${name} % 10, 0)" for name in "abc")
        script = f'probe process.function("*ed*").call {{ printdln(" ", ppfunc(), {values}) }}'
        for compiler in ("clang", "gcc"):
            output = self.probe(script, self.build("reassigned.c", "-g", compiler=compiler)).output
            self.assertEqual(output.count("untouched 5 6 7\n"), 2)
            self.assertEqual(len(re.findall(r"(?m)^\S+ [05] [06] [07]$", output)), 18, output)
            self.assertEqual(len(re.findall(r"constant_unchanged\S* 5 6 7", output)), 2, output)

    def test_unusual_layouts_are_right_or_unknown(self) -> None:
        shared = 'probe process.function("make_shared").return { println($$return$, " ", $count) }'
        for compiler in ("clang", "gcc"):
            program = self.build("laid_out.c", "-g", "-O0", compiler=compiler)
            self.assertIn(self.probe(shared, program).output, ("return=? 41\n", "return={.count=0, .limit=42} 41\n"))
        header = 'probe process.function("length_of") {{ println({}) }}'
        self.expect(header.format("$header$"), [program], "{.version='\\004', .length=?}\n")
        self.expect_refusal(self.probe(header.format("$header->length"), program), "big-endian")

    def test_a_dwp_package_is_refused_by_name(self) -> None:
        program = self.build("reassigned.c", "-gdwarf-4", "-gsplit-dwarf", name="packed")
        subprocess.run(["dwp", "-e", program], cwd=self.folder, check=True)
        for part in self.folder.glob("*.dwo"):
            part.unlink()
        self.expect_refusal(self.probe('probe process.function("untouched") { println($a) }', program), "packed.dwp")
