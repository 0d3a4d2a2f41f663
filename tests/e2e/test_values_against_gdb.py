"""Every parameter and result of many generated functions, against the known values and against gdb."""
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from signatures import Program, Scalar
from support import ENVIRONMENT, StyletTest

# Set these for a longer run, and to see the figures.
FUNCTIONS = int(os.environ.get("VALUES_FUNCTIONS", 30))
SEED = int(os.environ.get("VALUES_SEED", 1))
BUILDS = [(compiler, f"-O{level}", f"-gdwarf-{4 + level % 2}") for compiler in ("gcc", "clang") for level in range(4)]

# gdb stops where it sees fit, which in unoptimised code is after the prologue.
GDB_SCRIPT = """
class Show(gdb.Breakpoint):
    def stop(self):
        for path, is_float in PATHS[self.name]:
            try:
                print("value", self.name, path, (float if is_float else int)(gdb.parse_and_eval(path)))
            except gdb.error:
                pass
        return False

for name in PATHS:
    Show(name, internal=True).name = name
gdb.execute("run")
"""

Shown = dict[tuple[str, str], list[str]]


def shown_in(text: str) -> Shown:
    shown = defaultdict(list)
    for line in text.splitlines():
        if line.startswith("value ") and not line.endswith("?"):
            _, function, path, value = line.split()
            shown[function, path].append(value)
    return shown


def is_right(scalar: Scalar, shown: Shown) -> bool:
    texts = shown[scalar.function, scalar.path]
    return len(texts) == len(scalar.values) and all(
        float(text) == value if scalar.is_float else (int(text, 0) - int(value)) % 2**(128 if scalar.is_text else 64) == 0
        for text, value in zip(texts, scalar.values))


def probes(scalars: Sequence[Scalar], suffix: str) -> str:
    bodies = defaultdict(list)
    for scalar in scalars:
        variable = "$" + scalar.path.replace(".", "->")
        bodies[scalar.function].append(f'if (@defined({variable}{"$" * scalar.is_text})) '
                                       f'println("value {scalar.function} {scalar.path} ", {variable}{"$" * scalar.is_text});')
    return "".join(f'probe process.function("{name}").{suffix} {{ {" ".join(body)} }}\n' for name, body in bodies.items())


class ValuesAgainstGdb(StyletTest):
    def compare(self, number: int) -> tuple[list[Scalar], int, int, int]:
        """Returns what Stylet has wrong, and counts: parameters, those right in gdb, and those right in both."""
        name = f"program{number}"
        program = Program(SEED * len(BUILDS) + number, FUNCTIONS)
        subprocess.run([*BUILDS[number], "-w", "-o", name, self.write(f"{name}.c", program.text)], cwd=self.folder, check=True)

        paths = {function: [(scalar.path, scalar.is_float) for scalar in program.parameters if scalar.function == function]
                 for function in program.functions}
        script = self.write(f"{name}.py", f"PATHS = {paths}\n{GDB_SCRIPT}")
        by_gdb = shown_in(subprocess.run(["gdb", "-nx", "-batch", "-iex", "set debug-file-directory", "-x", script, name],
                                         cwd=self.folder, env=ENVIRONMENT, capture_output=True, text=True, check=True).stdout)

        script = self.write(f"{name}.stp", probes(program.parameters, "call") + probes(program.results, "return"))
        outcome = self.stylet("run", script, "--", f"./{name}")
        self.assertEqual(outcome.status, 0, outcome.stderr)
        by_stylet = shown_in(outcome.stdout)

        wrong = [scalar for scalar in program.parameters + program.results
                 if by_stylet[scalar.function, scalar.path] and not is_right(scalar, by_stylet)]
        gdb = {scalar for scalar in program.parameters if is_right(scalar, by_gdb)}
        stylet = {scalar for scalar in program.parameters if is_right(scalar, by_stylet)}
        results = sum(is_right(scalar, by_stylet) for scalar in program.results)
        self.assertGreater(results, len(program.results) / 2, BUILDS[number])
        if "VALUES_SEED" in os.environ:
            print(*BUILDS[number], f"of {len(program.parameters)}: gdb {len(gdb)}, Stylet {len(stylet)}, both {len(gdb & stylet)};",
                  f"results {results} of {len(program.results)}; only gdb:",
                  *sorted(f"{scalar.function}:{scalar.path}" for scalar in gdb - stylet), file=sys.stderr)
        return wrong, len(program.parameters), len(gdb), len(gdb & stylet)

    def test_no_value_is_wrong_and_few_that_gdb_shows_are_missing(self) -> None:
        with ThreadPoolExecutor(2) as pool:
            wrong, parameters, by_gdb, by_both = zip(*pool.map(self.compare, range(len(BUILDS))))
        self.assertEqual({build: scalars for build, scalars in zip(BUILDS, wrong) if scalars}, {})
        self.assertGreater(sum(by_gdb), 0.6 * sum(parameters))
        self.assertGreaterEqual(sum(by_both), 0.98 * sum(by_gdb))

    def test_where_gdb_is_misled(self) -> None:
        self.expect('probe process.function("*@misdescribed.c").return { if (ppfunc() != "main") println($$parms$, " ", @choose_defined($return$, "?")) }',
                    [self.build("misdescribed.c", "-g")], "a=1 b=0x50000000000000000 0x50000000000000001\na=6 ?\na=? b=2 3\n")

    def test_types_on_which_compilers_differ_are_refused(self) -> None:
        script = ('probe process.function("*@misleading.c").return { if (ppfunc() != "main") '
                  'println(ppfunc(), " ", @choose_defined($return$, "?")) }'
                  'probe process.function("after_overlaid") { println($n, " ", @choose_defined($both->words[1], 7)) }')
        for compiler in ("gcc", "clang"):
            with self.subTest(compiler):
                self.expect(script, [self.build("misleading.c", "-g", "-Wno-psabi", compiler=compiler)],
                            "gap_after ?\ngap_before ?\ngap_within ?\npadded {.f=4, .d=2}\nflexible ?\n"
                            "8 7\nafter_overlaid 15\n")

    def test_split_files_change_no_location(self) -> None:
        def available(*flags: str) -> str:
            return self.stylet("list", "--variables", f'process("{self.build("values.c", *flags)}").statement("*@values.c:*")').stdout

        whole = available("-g")
        self.assertIn("$doubled", whole)
        for version in "45":
            self.assertEqual(available(f"-gdwarf-{version}", "-gsplit-dwarf"), whole)
