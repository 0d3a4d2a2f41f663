"""Points before any instruction, at marks and PLT stubs, and on the lives of processes and threads."""
import re
import signal

from live import LiveTest, Running
from support import tool_output

LIVES = ("probe process.begin, process.end, process.thread.begin, process.thread.end "
         '{ try { user_int(0) } catch { printf("%s %d %d %s\\n", pp(), pid(), tid(), execname()) } }')
LIBRARY = ("-DLIBRARY", "-shared", "-fPIC")


class Lives(LiveTest):
    def test_each_process_and_thread_begins_and_ends_once_with_its_own_ids(self) -> None:
        for compiler, flags in (("gcc", ()), ("gcc", ("-static",)), ("musl-gcc", ())):
            with self.subTest(compiler=compiler, flags=flags):
                outcome = self.probe(LIVES, self.build("lives.c", *flags, compiler=compiler))
                self.assertEqual((outcome.status, outcome.stderr), (0, ""))
                events = outcome.output.splitlines()
                self.assertCountEqual(events, outcome.stdout.splitlines())
                self.assertEqual([events[0], events[-1]], outcome.stdout.splitlines()[:2])

    def test_a_name_selects_the_program(self) -> None:
        outcome = self.probe('probe process("/bin/true").begin, process("/bin/true").end { println(execname()) }',
                             self.build("lives.c"))
        self.assertEqual((outcome.output, outcome.stderr), ("true\ntrue\n", ""))

    def test_attaching_begins_threads_that_are_blocked(self) -> None:
        with self.running(self.build("lives.c"), "wait") as program:
            wanted = [program.line() for _ in range(4)]
            with self.started("./stylet", "run", "-e", LIVES, "-p", str(program.pid)) as process:
                stylet = Running(process)
                self.assertCountEqual([stylet.line(), stylet.line()], wanted[::2])
                self.expect_success(program)
                self.assertEqual(stylet.finish().stdout.splitlines(), wanted[1::2])


class Instructions(LiveTest):
    def labels(self) -> dict[str, int]:
        symbols = tool_output("nm", self.folder / self.build("stepped.c", "-g"))
        return {name: int(address, 16) for address, name in re.findall(r"(?m)^(\w+) t ([a-z]+_\d+)$", symbols)}

    def test_each_instruction_fires_however_it_is_reached_and_changes_nothing(self) -> None:
        labels = self.labels()
        times = {"never": 0, "once": 1, "thrice": 3}
        script = ('global hits probe process.function("stepped").call, process.function("stepped").return { hits["call"]++ }'
                  + "".join(f'probe process.statement({address}) {{ hits[sprintf("%s", "{name}")]++ }}'
                            for name, address in labels.items())
                  + 'probe end { printf("%d", hits["call"]);' + "".join(f'printf(" %d", hits["{name}"]);' for name in labels) + "}")
        self.expect(script, ["./stepped"], " ".join(["2", *(str(times[name.split("_")[0]]) for name in labels)]))

    def test_the_stack_pointer_and_the_pc_are_the_programs(self) -> None:
        labels = self.labels()
        script = (f'global pc probe process.statement({labels["once_2"]}) {{ pc = register("rip") }}'
                  f'probe process.statement({labels["once_7"]}) '
                  '{ println(register("rsp") == register("r8"), " ", register("rip") - pc) }')
        self.expect(script, ["./stepped"], f'1 {labels["once_7"] - labels["once_2"]}\n')

    def test_the_middle_of_an_instruction_is_skipped(self) -> None:
        outcome = self.probe_unharmed(f'probe process.statement({self.labels()["once_2"] + 1}) {{ print(1) }}', "./stepped")
        self.assertEqual(outcome.output, "")
        self.assertIn("not the start of an instruction", outcome.stderr)

    def test_every_line_of_a_program_that_throws(self) -> None:
        outcome = self.probe_unharmed('global n probe process.statement("*@*:*") { n += strlen(pp()) > 0 } probe end { print(n) }',
                                      self.build("throws.cc", "-g"))
        self.assertGreater(int(outcome.output), 100)


class Marks(LiveTest):
    COUNT = 'global n probe process.mark("passed") { n++ } probe end { print(n) }'

    def test_semaphores_are_raised_once_after_exec_fork_and_dlopen(self) -> None:
        # musl never unloads, and so runs the constructor once.
        for compiler, reports in (("gcc", 5), ("musl-gcc", 4)):
            with self.subTest(compiler=compiler):
                library = self.build("marked.c", *LIBRARY, name="marked.so", compiler=compiler)
                script = f'{self.COUNT} probe process("{library}").mark("passed") {{ n++ }}'
                outcome = self.probe(script, self.build("marked.c", compiler=compiler), library)
                self.assertEqual((outcome.stdout, outcome.output, outcome.stderr), ("1\n" * reports, str(reports), ""))

    def test_a_semaphore_is_lowered_when_the_probes_come_out(self) -> None:
        with self.running(self.build("marked.c"), "wait") as program:
            with self.attached(program.pid, self.COUNT) as stylet:
                self.assertEqual(program.ask(""), "1")
                self.assertEqual(self.interrupt(stylet), "1")
            self.assertEqual(program.ask(""), "0")
            with self.attached(program.pid, self.COUNT) as stylet:
                stylet.finish(signal.SIGKILL)
            self.assertEqual(program.ask(""), "1")
            self.assertEqual(self.stylet("detach", str(program.pid)).status, 0)
            self.assertEqual(program.ask(""), "0")
            self.expect_clean(program.pid)


class Stubs(LiveTest):
    def test_calls_through_the_plt_enter_and_return(self) -> None:
        script = 'probe process.plt("printf") { println(ppfunc()) } probe process.plt("printf").return { println(returnval()) }'
        for flags in (["-Wl,-z,lazy"], ["-Wl,-z,now", "-no-pie"], ["-fcf-protection", "-Wl,-z,lazy,-z,ibtplt"]):
            with self.subTest(flags=flags):
                self.expect(script, [self.build("stepped.c", *flags)], "printf\n5\n")

    def test_a_result_can_be_changed_where_the_return_address_was_replaced(self) -> None:
        script = 'probe process.function("forward").return { $return += 1000 }'
        outcome = self.probe(script, self.build("forwarding.c", "-g"), options=["-g"])
        self.assertEqual((outcome.stdout, outcome.stderr), ("1042\n", ""))


class ThreadLocals(LiveTest):
    def test_a_thread_sees_its_own_copy_or_none(self) -> None:
        for compiler, model in (("gcc", "global-dynamic"), ("gcc", "initial-exec"), ("musl-gcc", "global-dynamic")):
            with self.subTest(compiler=compiler, model=model):
                first, second = (self.build("thread_locals.c", "-g", f"-ftls-model={model}", *LIBRARY, name=name, compiler=compiler)
                                 for name in ("first.so", "second.so"))
                program = self.build("thread_locals.c", "-g", compiler=compiler)
                script = (f'probe process.function("seen"), process("{second}").function("seen") {{ printf("%d ", $local) }}'
                          f'probe process("{second}").function("untouched") '
                          '{ try { printf("(%d) ", $local) } catch { print("none ") } }')
                fresh = "none" if (compiler, model) == ("gcc", "global-dynamic") else "(0)"
                self.expect(script, [program, first, second], f"100 110 200 {fresh} 201 210 {fresh} 211 ")
