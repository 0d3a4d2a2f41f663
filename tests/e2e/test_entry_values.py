"""@entry gives each return the value from its own call, however calls overlap."""
from support import StyletTest

SCRIPT = """
global right, wrong
probe process.function("FUNCTION").return {
    n = @entry(long_arg(1))
    if (returnval() == 3 * n + 1 && @entry(sprint(long_arg(1))) == sprint(n)) right++ else wrong++
}
probe end { printf("%d right, %d wrong", right, wrong) }
"""


class EntryValues(StyletTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("nesting.c")

    def check(self, *command: str) -> None:
        """`forwards` tail-calls `target`; the program prints how often that returned."""
        returns = int(self.execute(*command).stdout)
        self.assertGreater(returns, 0)
        for function, wanted in (("target", returns), ("forwards", returns), ("[tf][ao]r[gw]*", 2 * returns)):
            with self.subTest(function):
                self.expect(SCRIPT.replace("FUNCTION", function), command, f"{wanted} right, 0 wrong")

    def test_recursion(self) -> None:
        self.check("./nesting", "recursion")

    def test_threads(self) -> None:
        self.check("./nesting", "threads")

    def test_longjmp(self) -> None:
        self.check("./nesting", "jumps")

    def test_signal_handlers_on_another_stack(self) -> None:
        self.check("./nesting", "signals")

    def test_coroutines(self) -> None:
        self.check("./nesting", "interleaved")

    def test_coroutines_that_change_threads(self) -> None:
        self.check("./nesting", "migrating")

    def test_coroutines_that_outlive_their_thread(self) -> None:
        self.check("./nesting", "orphaned")

    def test_exceptions(self) -> None:
        self.check(self.build("throws.cc"))

    def test_exceptions_in_a_static_program(self) -> None:
        self.check(self.build("throws.cc", "-static", name="throws-static"))
