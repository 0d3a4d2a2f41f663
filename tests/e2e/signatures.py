"""Generates a C program whose functions have many signatures, and knows every value that they pass."""
import random
from dataclasses import dataclass

CALLS = 2
# Each with its bits, and whether it is signed.
INTEGERS = {"signed char": (8, True), "unsigned char": (8, False), "short": (16, True), "unsigned short": (16, False),
            "int": (32, True), "unsigned": (32, False), "long": (64, True), "unsigned long": (64, False),
            "_Bool": (1, False), "void *": (47, False), "__int128": (127, False)}
FLOATS = ["float", "double"]
SCALARS = [*INTEGERS, *FLOATS, "int", "long", "double"]
STRUCTURES = {"struct bytes": ["signed char"] * 3, "struct word": ["int", "short"], "struct pair": ["long", "long"],
              "struct point": ["float", "float"], "struct mixed": ["double", "int"], "struct three": ["float"] * 3,
              "struct packed_up": ["int", "float", "unsigned char"], "struct large": ["long", "double", "int", "long"]}
PRELUDE = """
volatile double sink;
__int128 wide_sink;
volatile int zero;
__attribute__((noinline)) void escape(void *address) { __asm__ volatile("" : : "r"(address) : "memory"); }
"""


@dataclass(frozen=True)
class Scalar:
    """A parameter or a result, or one of its members."""

    function: str
    path: str
    is_float: bool
    is_text: bool  # Stylet has no number for it
    values: tuple[float, ...]  # one for each call


def literal(kind: str, value: float) -> str:
    if kind == "__int128":
        return f"(__int128){int(value) >> 64}UL << 64 | {int(value) % 2**64}UL"
    return f"({kind}){value}{'' if kind in FLOATS else 'UL'}"


class Program:
    def __init__(self, seed: int, count: int) -> None:
        self.random = random.Random(seed)
        self.parameters: list[Scalar] = []
        self.results: list[Scalar] = []
        self.functions = [f"f{number}" for number in range(count)]
        self.calls: list[str] = []
        types = [f"{name} {{ {' '.join(f'{member} m{i};' for i, member in enumerate(members))} }};"
                 for name, members in STRUCTURES.items()]
        definitions = [self.define(name) for name in self.functions]
        self.text = "\n".join([PRELUDE, *types, *definitions, "int main(void)\n{", *self.calls, "return 0;\n}\n"])

    def number(self, kind: str) -> float:
        if kind in FLOATS:
            return self.random.randrange(-4000, 4000) / 4
        bits, is_signed = INTEGERS[kind]
        return self.random.getrandbits(bits) - (1 << bits - 1 if is_signed else 0)

    def invent(self, function: str, name: str, kind: str, is_fixed: bool, into: list[Scalar]) -> list[str]:
        """Returns the value for each call, in C."""
        parts = [(f"{name}.m{i}", member) for i, member in enumerate(STRUCTURES.get(kind, []))] or [(name, kind)]
        columns = []
        for path, member in parts:
            values = [self.number(member)] * CALLS if is_fixed else [self.number(member) for _ in range(CALLS)]
            into.append(Scalar(function, path, member in FLOATS, member in (*FLOATS, "__int128"), tuple(values)))
            columns.append([literal(member, value) for value in values])
        return [f"({kind}){{ {', '.join(row)} }}" for row in zip(*columns)]

    def opening(self, kinds: list[str], changeable: list[int]) -> str:
        """What a function does first decides where the compiler keeps its parameters."""
        if not changeable:
            return ""
        first, second = self.random.choice(changeable), self.random.choice(changeable)
        choices = ["", "escape(0);", f"escape(&p{first});", "if (zero) escape(0);",
                   "_Alignas(64) char aligned[64]; escape(aligned);",
                   "_Alignas(64) char aligned[64], sized[zero + 9]; escape(aligned); escape(sized);"]
        if kinds[first] in ("int", "unsigned", "long", "unsigned long"):
            choices += [f"p{first} += 3;", f"p{first} = zero;"] * 2
        if kinds[first] == kinds[second]:
            choices.append(f"p{first} = p{second}; escape(&p{first});")
        return self.random.choice(choices)

    def define(self, name: str) -> str:
        pick = self.random
        kinds = [pick.choice(SCALARS if pick.random() < 0.75 else list(STRUCTURES)) for _ in range(pick.randint(1, 11))]
        is_static = pick.random() < 0.35
        fixed = [is_static and pick.random() < 0.25 for _ in kinds]
        first = len(self.parameters)
        arguments = [self.invent(name, f"p{i}", kind, fixed[i], self.parameters) for i, kind in enumerate(kinds)]
        uses = [f"sink = {'' if scalar.is_float else '(long)'}{scalar.path};"
                for scalar in self.parameters[first:] if pick.random() < 0.9]
        result = pick.choice([*SCALARS, *STRUCTURES])
        results = self.invent(name, "return", result, False, self.results)
        is_result_used = pick.random() < 0.8
        for row in zip(*arguments):
            keep = f"static volatile __typeof__({result}) kept; kept = " if is_result_used else ""
            self.calls.append(f"{{ {keep}{name}({', '.join(row)}); }}")
        attributes = "noinline, ms_abi" if pick.random() < 0.2 else "noinline"
        parameters = ", ".join(f"{kind} p{i}" for i, kind in enumerate(kinds))
        # With no prototype, a float arrives as a double.
        if pick.random() < 0.1:
            names = ", ".join(f"p{i}" for i in range(len(kinds)))
            head = f"{name}({names}) {parameters.replace(',', ';')};"
        else:
            head = f"{name}({parameters})"
        # In one sum, a compiler moves the parameters about less than it says.
        if pick.random() < 0.3:
            uses = ["wide_sink = " + " + ".join(scalar.path if scalar.is_text != scalar.is_float else f"(long){scalar.path}"
                                                for scalar in self.parameters[first:]) + ";"]
        return "\n".join([
            f"{'static ' * is_static}__attribute__(({attributes})) {result} {head}", "{",
            self.opening(kinds, [i for i in range(len(kinds)) if not fixed[i]]), *uses,
            "static volatile int calls;", f"return calls++ ? {results[1]} : {results[0]};", "}"])
