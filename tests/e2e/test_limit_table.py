"""Goes past the limits in docs/limits.md, with the values that the table gives, under a cap on memory and CPU time."""
import re
import shutil
import unittest
from collections.abc import Callable

from support import ROOT, TARGET, ClientTest, Outcome

UNITS = {"KB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30}
LIMITS = {name: int(number.replace(",", "")) * UNITS.get(unit, 1) for name, number, unit in
          re.findall(r"(?m)^\| ([^|*]+) \| ([\d,]+) ?(\w*) \|", (ROOT / "docs/limits.md").read_text())}
MANY = str(ROOT / "bench/programs/many.c")
CAP = 'ulimit -v 1000000; ulimit -t 20; exec "$@"'


def each(count: int, text: str, separator: str = " ") -> str:
    return separator.join(text.replace("#", str(number)) for number in range(count))


def chain(count: int, link: str) -> str:
    return " ".join(link.replace("#", str(number)).replace("^", str(number + 1)) for number in range(count))


# Each gives a script that has so much of something. One too large is refused as it is compiled.
REFUSED: dict[str, Callable[[int], str]] = {
    "Text of a script or a library": lambda n: "probe begin { }".ljust(n),
    "Nesting of macros and conditionals": lambda n: chain(n - 1, "@define m#  %( @m^ %)") + f"@define m{n - 1} %( 1 %) probe begin {{ print(@m0) }}",
    "Nesting of aliases": lambda n: chain(n - 1, "probe a# = a^ { }") + f"probe a{n - 1} = begin {{ }} probe a0 {{ }}",
    "Globals": lambda n: each(n, "global g#") + " probe begin { }",
    "Functions": lambda n: each(n, "function f#() { }") + " probe begin { }",
    "Parameters of a function or macro": lambda n: f"function f({each(n, 'p#', ',')}) {{ }} probe begin {{ f({each(n, '#', ',')}) }}",
    "Values in one print": lambda n: f"probe begin {{ print({each(n, '#', ',')}) }}",
    "Keys of an array": lambda n: f"global a probe begin {{ a[{each(n, '#', ',')}] = 1 }}",
    "`@entry` values of a probe": lambda n: f"probe {TARGET}.return {{ {each(-(-n // 8), 'x += @entry(long_arg(1) + #);')} print(x) }}",
    "Buckets of a linear histogram": lambda n: f"global s probe begin {{ s <<< 1; print(@hist_linear(s, 0, {n - 3}, 1)) }}",
    "Linear histograms of one aggregate": lambda n: f"global s probe begin {{ s <<< 1; {each(n, 'print(@hist_linear(s, #, 1#0, 100));')} }}",
    "Groups of a regular expression": lambda n: f'probe begin {{ print(execname() =~ "{"(a)" * n}") }}',
    "Globs in `.caller` and `.within`": lambda n: each(n, f'probe {TARGET}.caller("m#*") {{ print(1) }}'),
    "Points that watch or sample": lambda n: each(n, "probe timer.profile { }"),
}
# The same, where the script's own size is only near the measure.
REFUSED_BY_TWICE: dict[str, Callable[[int], str]] = {
    "Tokens, once macros are expanded": lambda n: f"@define m %( {';' * 1000} %) probe begin {{ {'@m ' * (n // 1000)} }}",
    "Nesting of statements and operators": lambda n: f"probe begin {{ {'{' * n}{'}' * n} }}",
    "Steps of a regular expression, with its repeats written out": lambda n: f'probe begin {{ print(execname() =~ "{"a" * n}") }}',
    "Address space of all globals": lambda n: each(n >> 24, "global a#[32000] probe begin { a#[1] = execname() }"),
    "Strings and `foreach` copies of a handler in the program": lambda n: f"global a[{n // 8}] probe {TARGET} {{ a[1] = 1; foreach (k in a+) print(k) }}",
}
# These fail as they run.
RAISED: dict[str, tuple[str, Callable[[int], str]]] = {
    "Rows of an array": ("MAXMAPENTRIES", lambda n: f"global a probe {TARGET} {{ for (i = 0; i < {n}; i++) a[i] = 1 }} probe end {{ print(a[0]) }}"),
    "Loop rounds and calls in one run of a handler": ("MAXACTION", lambda n: f"probe {TARGET} {{ for (i = 0; i < {n}; i++) x += i; print(x) }}"),
    "Depth of calls between a script's functions": ("MAXNESTING", lambda n: f"function f(n) {{ return n > 1 ? f(n - 1) + 1 : 1 }} probe {TARGET} {{ print(f({n})) }}"),
    "Bytes of one `%m`": ("", lambda n: f'probe {TARGET} {{ printf("%*M", {n}, register("rsp") - 2048) }}'),
}
# What would take too long to reach is compared with the source: a folder, a constant, and what the table has more.
CONSTANTS = {
}


def says(outcome: Outcome, limit: int) -> bool:
    spellings = [str(limit), *(f"{limit // size} {unit}" for unit, size in UNITS.items() if limit % size == 0)]
    return any(re.search(rf"\b{spelling}\b", outcome.stderr) for spelling in spellings)


class Capped(ClientTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build(MANY)

    def capped(self, *arguments: str) -> Outcome:
        return self.execute("sh", "-c", CAP, "sh", "./stylet", *arguments)

    def run_capped(self, script: str, *command: str) -> Outcome:
        outcome = self.capped("run", self.write("script.stp", script), "-o", "output", "--", *command)
        outcome.output = (self.folder / "output").read_text() if (self.folder / "output").exists() else ""
        return outcome


class Scripts(Capped):
    def check(self, script: str) -> Outcome:
        return self.execute("sh", "-c", CAP.replace("1000000", "2000000"), "sh", "./stylet", "run", "--check", self.write("script.stp", script), "--", "./many")

    def expect_edge(self, name: str, script: Callable[[int], str], below: int, above: int) -> None:
        with self.subTest(name):
            accepted, refused = self.check(script(below)), self.run_capped(script(above), "./many", "calls", "1")
            self.assertEqual(accepted.status, 0, accepted.stderr[:500])
            self.assertEqual((refused.status, refused.stdout), (125, ""))
            self.assertTrue(says(refused, LIMITS[name]), refused.stderr[:500])

    def test_one_past_is_refused(self) -> None:
        for name, script in REFUSED.items():
            self.expect_edge(name, script, LIMITS[name], LIMITS[name] + 1)

    def test_twice_as_much_is_refused(self) -> None:
        for name, script in REFUSED_BY_TWICE.items():
            self.expect_edge(name, script, LIMITS[name] // 2, LIMITS[name] * 2)

    def test_an_error_leaves_the_program_running(self) -> None:
        for name, (setting, script) in RAISED.items():
            with self.subTest(name):
                within, past = (self.run_capped(script(LIMITS[name] + more), "./many", "calls", "2") for more in (0, 1))
                self.assertEqual((within.status, within.stderr), (0, ""))
                self.assertEqual((past.status, past.stdout), (125, "made: 2\n"))
                self.assertTrue(setting in past.stderr if setting else says(past, LIMITS[name]), past.stderr)
