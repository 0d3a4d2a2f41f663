"""What the manual's table of probe points promises for points in code, on lives and in the controller."""
import re

from support import StyletTest, tool_output

TOTAL = '@var("total", "./variables")'


class GuaranteeTest(StyletTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("variables.c", "-g")

    def test_an_entry_is_before_the_first_instruction_and_a_return_after_the_last(self) -> None:
        """The function is one store."""
        self.expect('probe process.function("set_level") { if ($to == 40) print($level, " ") }'
                    'probe process.function("set_level").return { if ($to == 40) print($level) }', ("./variables", "levels"), "70 40")

    def test_a_statement_is_before_its_instruction(self) -> None:
        address = re.findall(r"(?m)^(\w+) . at_wide$", tool_output("nm", self.folder / "variables"))[0]
        self.expect(f'probe process.statement(0x{address}) {{ print($pair[0], " ") }}'
                    'probe process.variable("pair[1]").write { print($value); exit() }', ("./variables", "instructions"), "0 -1")

    def test_a_thread_begins_before_its_work_and_ends_after(self) -> None:
        self.expect('global by probe process.variable("total").write { by[tid()]++ }'
                    'probe process.thread.begin { print(by[tid()] ? "late" : "") } probe process.thread.end { print(by[tid()], " ") }'
                    f'probe process.begin, process.end {{ print({TOTAL}, " ") }}', ("./variables", "threads", "9"), "0 9 9 9 9 36 ")

    def test_a_timer_is_never_early_and_sees_whole_hits(self) -> None:
        self.expect('global a, b, start, ticks, wrong probe begin { start = local_clock_ns() }'
                    'probe process.variable("total").write { a++; for (i = 0; i < 2000; i++) x += user_int($address); b++ }'
                    "probe timer.ms(1) { wrong += a != b || local_clock_ns() - start < ++ticks * 990000 }"
                    "probe end { print(wrong, ticks > 0) }", ("./variables", "threads", "1000"), "01")

    def test_no_hit_comes_before_begin_or_after_end(self) -> None:
        self.expect('global n probe begin { print(n) } probe process.variable("total").write { if (++n == 50) exit() }'
                    'probe end { print(" ", n) }', ("./variables", "threads", "1000"), "0 50")
