"""`.caller`, `.within` and `if`, on a program whose calls are known by construction."""
import re

from live import LiveTest
from support import TARGET, tool_output

ROUNDS = 3
# What follows the point, and the ways of programs/callers.c that pass it.
CONSTRAINTS = {
    '.caller("left")': "15", '.caller("[lr]*t")': "12458", '.caller("by_tail_call")': "3", '.caller("outer")': "7",
    '.caller("target")': "", '.caller("descend")': "", '.within("descend")': "5", '.within("outer")': "4567",
    '.within("qsort")': "6", '.within("by_tail_call")': "3", '.within("run")': "12345678",
    '.caller("right").within("outer")': "4", '.within("outer").within("descend")': "5",
    '.within("folded")': "4", '.caller("folded")': "",
    '.caller("left").caller("right")': "", '.within("outer") if ($way % 2)': "57", " if ($way > 6)": "78",
}


class Constraints(LiveTest):
    program: str

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.program = cls.build("callers.c", "-g")

    def check(self, point: str, way: str, constraints: dict[str, str]) -> None:
        script = "".join(f'probe {point}{text} {{ println({number}, ":", {way}) }}\n' for number, text in enumerate(constraints))
        outcome = self.probe_unharmed(script, self.program)
        self.assertEqual(outcome.stderr, "")
        self.assertEqual({text: "".join(re.findall(rf"(?m)^{number}:(\d)$", outcome.output)) for number, text in enumerate(constraints)},
                         {text: ways * ROUNDS for text, ways in constraints.items()})

    def test_at_each_place_in_a_function(self) -> None:
        for point in (TARGET, TARGET + ".return", 'process.statement("target@callers.c+2")'):
            with self.subTest(point=point):
                self.check(point, "$way", CONSTRAINTS)

    def test_a_return_that_keeps_nothing_from_its_entry(self) -> None:
        self.check(TARGET + ".return", "returnval()", {text: ways for text, ways in CONSTRAINTS.items() if "$" not in text})

    def test_recursion_inlined_copies_and_other_modules(self) -> None:
        self.expect("""global a, b, c, d, e
                       probe process.function("right").caller("folded"), process.function("inlined").caller("inlined") { e++ }
                       probe process.function("descend").caller("descend") { a++ }
                       probe process.function("by_tail_call").return.caller("run") { b++ }
                       probe process.function("inlined").caller("outer") { c++ }
                       probe process("libc.so.6").function("qsort").caller("outer") { d++ }
                       probe end { printd(" ", a, b, c, d, e) }""", [self.program], "3000 3 3 3 3")

    def test_on_watches(self) -> None:
        script = """global a, b, c
                    probe process.variable("sink").write.caller("right") { a = a * 10 + $value }
                    probe process.condition(sink == 5).within("descend") { b++ }
                    probe process.condition(sink == 2).edge.caller("left") { c++ }
                    probe end { printd(" ", a, b, c) }"""
        outcome = self.probe_unharmed(script, self.program, options=["--slow-watch"])
        self.assertEqual(outcome.output, "248" * ROUNDS + f" {ROUNDS} 0", outcome.stderr)

    def test_lists_and_aliases(self) -> None:
        self.expect(f'probe low = {TARGET}.within("outer") {{ }} '
                    f'probe low.return.caller("left"), low.return.caller("right") {{ print(returnval()) }}',
                    [self.program], "45" * ROUNDS)
        self.expect(f"probe {TARGET} if (long_arg(1) == 2), {TARGET} if (long_arg(1) == 8) {{ print(long_arg(1)) }}",
                    [self.program], "28" * ROUNDS)

    def test_a_condition_that_never_holds_patches_nothing(self) -> None:
        script = f"""global on = 0 probe {TARGET} if (on) {{ }}
                     probe process.function("main") {{ print(user_uint8(register("rip") + OFFSET) == 0xe9) }}"""
        symbols = dict(line.split()[::-2] for line in self.execute("nm", "--defined-only", self.program).stdout.splitlines())
        script = script.replace("OFFSET", str(int(symbols["target"], 16) - int(symbols["main"], 16)))
        for value in "01":
            self.expect(script, [self.program], value, ["-G", f"on={value}"])

    def test_signals_see_the_programs_registers(self) -> None:
        self.expect(f'probe {TARGET}.caller("left") {{ print("no") }}', [self.program, "signals"], "")

    def test_a_call_that_began_before_the_attach(self) -> None:
        with self.running("lua5.4", "-e", "print('ready') io.flush() io.read() os.getenv('A')") as program:
            script = 'probe process("libc.so.6").function("getenv").within("lua_pcallk") { print(user_string(long_arg(1))) }'
            with self.attached(program.process.pid, script) as stylet:
                program.tell("")
                self.assertEqual(stylet.finish().stdout, "A")

    def test_names_from_a_separate_debug_file(self) -> None:
        tool_output("objcopy", "--only-keep-debug", self.folder / "callers", self.folder / "callers.debug")
        tool_output("objcopy", "--strip-all", f"--add-gnu-debuglink={self.folder}/callers.debug", self.folder / "callers", self.folder / "bare")
        self.expect(f'probe {TARGET}.caller("left") {{ print($way) }}', ["./bare"], "15" * ROUNDS)

    def test_misuse(self) -> None:
        self.expect_refusal(self.probe('probe timer.s(1).within("f") { }'), ".within", "timer.profile")
        self.expect_refusal(self.probe(f"probe {TARGET}.caller {{ }}", self.program), 'caller("NAME")')
        many = "".join(f'probe {TARGET}.caller("f{number}") {{ }}' for number in range(33))
        self.expect_refusal(self.probe(many, self.program), "at most 32")
        self.assertIn('no function matches "lfet"', self.probe(f'probe {TARGET}.caller("lfet") {{ }}', self.program).stderr)
