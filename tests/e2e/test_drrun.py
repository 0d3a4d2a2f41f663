"""drrun and `stylet exec`: clients and their options, flags, statuses, tools and runtime options."""
import os
import re
import signal
from pathlib import Path

from deploying import DeployTest
from live import read_line, status_of, wait_until
from support import ROOT, STYLET_FAILED, Outcome

SPACES = "[-op1] [-op2] [value with spaces]"


class Clients(DeployTest):
    def test_each_documented_way_to_pass_options(self) -> None:
        for client in (r'-c a.so -op1 -op2 \"value with spaces\"', "-c a.so -op1 -op2 'value with spaces'",
                       """-client a.so 0 '-op1 -op2 "value with spaces"'""",
                       "-c32 absent.so other -- -c64 a.so -op1 -op2 'value with spaces'"):
            self.expect_lines(f"bin64/drrun {client} -- ls -d .", f"ls 0 {SPACES}", ".")
            self.expect_lines(f"bin64/drconfig -quiet -reg ls {client}")
            self.expect_lines("bin64/drinject ls -d .", f"ls 0 {SPACES}", ".")

    def test_the_documented_lines_for_the_code_cache(self) -> None:
        outcome = self.run_line("bin64/drrun -c samples/bin64/libbbsize.so -- ls -d .")
        self.assertEqual(outcome.status, 0, outcome.stderr)
        self.assertRegex(outcome.stdout + outcome.stderr, r"(?ms)^\.$.*blocks\D*[1-9]\d\d")
        self.write("myscript.sh", "/bin/echo $0; exit 3\n")
        self.expect_lines("bin64/drrun -- /bin/bash myscript.sh", "myscript.sh", status=3)
        for flags, engine in (("", "cache: no client"), ("-c a.so", "patch: a.so"), ("-mode code -c a.so", "cache: a.so")):
            with self.waiting(f"bin64/drrun {flags} --") as program:
                self.assertIn(f"({engine})", self.run_line(f"bin64/drview -pid {program.pid}").stdout)

    def test_words_arrive_as_they_were_given(self) -> None:
        words = "'' ' ' 'a\"b' 'say \"x y\"' '$HOME %s \\' -c é"
        for command in ("bin64/drrun", "./stylet exec"):
            self.expect_lines(f"{command} -c a.so {words} -- true",
                              'true 0 [] [ ] [a"b] [say "x y"] [$HOME %s \\] [-c] [é]')
        self.expect_lines("./stylet exec -c a.so '\"x\"' -- true", 'true 0 ["x"]')

    def test_clients_start_by_priority_and_end_in_reverse(self) -> None:
        self.expect_lines("bin64/drrun -client b.so 1f exits -client a.so 2 exits true",
                          "true 1f [exits]", "true 2 [exits]", "exit 2", "exit 1f")

    def test_mistakes_are_named(self) -> None:
        many = " ".join(f"-client a.so {n} ''" for n in range(17))
        for flags, words in (("-c absent.so", "absent.so"), ("-c a.so 'a;b'", "semicolon"),
                             ("""-c a.so '"' "'" '`'""", "all three"), (f"-c a.so {'x' * 2048}", "2047"),
                             (f"-c {'x' * 512}", "511"), (many, "16 clients"), ("-client a.so zz ''", "hexadecimal"),
                             ("-client a.so 1 '' -client b.so 1 ''", "id 1"), ("-client a.so 1 '' -c b.so", "-client"),
                             ("-c64 a.so -- -c32 a.so", "-c32 before -c64"), ("-c32 a.so", "-c64"), ("-32", "64-bit"),
                             ("-client a.so 0 '\"open'", "not closed"), ("-logdir absent", "absent"),
                             ("-root /usr", "libdynamorio.so"), ("-s soon", "soon"), ("-reg ls", "drconfig"),
                             ("-syswide_on", "Windows"), ("-t absent", "record")):
            self.expect_error(f"bin64/drrun {flags} -- true", words)
        self.expect_error("bin64/drrun -c a.so", "no program")
        self.expect_error("bin64/drrun -c a.so -- no-such-program", "no-such-program")

    def test_a_client_that_cannot_load_is_an_error(self) -> None:
        self.write("text.so", "no library")
        for command, status in (("bin64/drrun", 1), ("./stylet exec", STYLET_FAILED)):
            outcome = self.run_line(f"{command} -c text.so -- echo ran")
            self.assertEqual((outcome.status, outcome.stdout), (status, ""))
            self.assertIn("text.so", outcome.stderr)

    def test_drrun_becomes_the_program(self) -> None:
        with self.waiting("bin64/drrun -pidfile pid -c a.so --") as program:
            self.assertEqual(program.ask(""), str(program.pid))
            self.assertEqual((self.folder / "pid").read_text(), f"{program.pid}\n")
            self.assertEqual(program.finish(signal.SIGTERM).status, -signal.SIGTERM)
        self.expect_lines("bin64/drrun -c a.so -- bash -c 'exit 7'", "bash 0", status=7)
        self.expect_lines("env -i A=b bin64/drrun -c a.so -- /usr/bin/env", "env 0", "A=b")

    def test_statuses_when_it_waits(self) -> None:
        for flags, script, status in (("-s 600", "exit 7", 7), ("-m 10", "kill $$", 143), ("-h 1 -exit0", "exit 7", 0),
                                      ("-killpg -early -late -use_ptrace -force -64 -debug", "exit 0", 0)):
            self.expect_lines(f"bin64/drrun {flags} -c a.so -- bash -c '{script}'", "bash 0", status=status)
        self.assertRegex(self.run_line("bin64/drrun -mem -c a.so -- true").stderr, r"elapsed [1-9]\d+maxresident")

    def test_a_time_limit_ends_the_group(self) -> None:
        # The output ends only when the child has.
        outcome = self.run_line("bin64/drrun -no_inject -s 1 -killpg -- sh -c 'sleep 600; :'")
        self.assertEqual(outcome.status, 9)
        self.assertIn("time limit", outcome.stderr)

    def test_no_wait(self) -> None:
        with self.waiting("bin64/drrun -no_wait -pidfile pid -c a.so --") as program:
            self.assertEqual(program.process.wait(), 0)
            self.assertEqual(program.ask("") + "\n", (self.folder / "pid").read_text())
            program.finish()

    def test_exec_exits_as_the_contract_says(self) -> None:
        self.expect_lines("./stylet exec --engine patch -c a.so -- bash -c 'exit 7'", "bash 0", status=7)
        self.expect_lines("./stylet exec -c a.so -- bash -c 'kill -USR1 $$'", "bash 0", status=138)
        self.write("orphan", "#!/no/such/interpreter\n", 0o755)
        for words, status in (("-c a.so -- no-such-program", 127), ("-c a.so -- ./orphan", 127), ("-c a.so -- /etc", 126),
                              ("-c absent.so -- true", 125), ("--engine jet -- true", 125), ("-c a.so", 125),
                              ("-p 1 -- true", 125), ("-stack_size", 125), ("true", 125)):
            self.expect_error(f"./stylet exec {words}", status=status)

    def test_each_signal_reaches_the_program_once(self) -> None:
        with self.waiting("./stylet exec -c a.so --") as program:
            for send in (os.kill, os.killpg, os.kill):
                send(program.pid, signal.SIGRTMIN)
                os.kill(program.pid, signal.SIGRTMIN + 1)
                self.assertEqual([program.line(), program.line()], ["0", "1"])
            program.process.terminate()
            self.assertEqual(program.process.wait(), 128 + signal.SIGTERM)

    def test_the_program_outlives_exec(self) -> None:
        with self.waiting("./stylet exec -c a.so exits --") as program:
            pid = program.ask("")
            program.process.kill()
            wait_until(lambda: status_of(int(pid), "PPid") != str(program.pid), "it is an orphan")
            self.assertEqual(program.ask(""), pid)
            self.assertEqual(program.finish().stdout, "exit 0\n")

    def test_help_and_version(self) -> None:
        number = re.findall(r"define _USES_DR_VERSION_ (\d\d)(\d\d)", (self.root / "include/dr_api.h").read_text())[0]
        for command in ("drrun", "drconfig", "drinject"):
            self.assertIn(f"{command} version {'.'.join(number)}.", self.run_line(f"bin64/{command} -version").stdout)
            bare, asked = self.run_line(f"bin64/{command}"), self.run_line(f"bin64/{command} -h")
            self.assertEqual((bare.status, asked.status, bare.stdout), (1, 0, asked.stdout))
            self.assertIn("DYNAMORIO_CONFIGDIR", asked.stdout)
        tools = sorted((self.root / "tools/list64").read_text().split())
        self.assertIn(f"Tools for -t: {', '.join(tools)}\n", self.run_line("bin64/drrun -help").stdout)

    def test_the_manual_lists_the_options_of_the_table(self) -> None:
        listing = re.findall(r"(?s)Runtime options, .*?\n(?=\n|$)", self.run_line("bin64/drrun -help").stdout + "\n")[0]
        self.assertIn(f"```text\n{listing}```", (ROOT / "docs/runtime-options.md").read_text(), "run scripts/options-page")
        self.assertIn(listing, self.run_line("./stylet exec --help").stdout)

    def test_options_reach_the_host(self) -> None:
        self.expect_lines("bin64/drrun -signal_stack_size 64 -ops '-stack_size 4M' -c a.so ?signal_stack_size deep -- true",
                          "true 0 [?signal_stack_size] [deep]", "signal_stack_size 65536", "used 2000 KB")
        self.expect_lines("bin64/drrun -stderr_mask 0 -c a.so notify -- true", "true 0 [notify]", "notify 0")

    def test_wrong_options_are_named(self) -> None:
        for option, words in (("-stack_sise 64K", "did you mean -stack_size"), ("-stack_size 66K", "multiple of 4K"),
                              ("-no_hide", "Windows only"), ("-no_ldstex2cas", "ARM"), ("-xarch_root /", "QEMU"),
                              ("-mode fast", "probe or code"), ("-stderr_mask 0x10", "0xf")):
            self.expect_error(f"bin64/drrun {option} -- true", words)
            self.expect_error(f"./stylet exec {option} -- true", words, status=STYLET_FAILED)

    def test_threads_at_exit(self) -> None:
        for options, count in (("", 2), ("-multi_thread_exit -skip_thread_exit_at_exit", 0)):
            outcome = self.run_line(f"bin64/drrun {options} -c a.so threads exits -- ./{self.program} thread")
            self.assertEqual(outcome.stdout.splitlines()[1:], ["thread exit"] * count + ["exit 0"])

    def test_logs(self) -> None:
        for options, is_logged in (("-loglevel 2", True), ("-loglevel 1", False), ("-loglevel 2 -logmask 0x1", False)):
            self.setUp()
            self.expect_lines(f"bin64/drrun -logdir 'the home' {options} -c a.so log -- true", "true 0 [log]")
            text = "".join(file.read_text() for file in self.home.glob("true.*/*"))
            self.assertEqual("the client's line" in text, is_logged, options)

    def test_assertions(self) -> None:
        failed = self.run_line("bin64/drrun -c a.so assert -- echo ran")
        self.assertNotEqual(failed.status, 0)
        place = re.findall(r"announce\.c:\d+", failed.stderr)[0]
        for ignored in ("*", f"other.c:1;{place}"):
            outcome = self.run_line(f"bin64/drrun -ignore_assert_list '{ignored}' -c a.so assert -- echo ran")
            self.assertEqual((outcome.status, outcome.stdout), (0, "echo 0 [assert]\nran\n"))

    def test_a_message_can_wait(self) -> None:
        self.assertEqual(self.run_line("bin64/drrun -stderr_mask 0 -c a.so assert -- true").stderr, "")
        for options, words in (("", "Enter"), ("-pause_via_loop", "debugger")):
            with self.started(*self.command(f"bin64/drrun -msgbox_mask 0xf {options} -c a.so assert -- true")) as process:
                while words not in (line := read_line(process.stderr)):
                    self.assertTrue(line)
                self.assertIsNone(process.poll())
                if not options:
                    process.communicate("\n")

    def write_tool(self, *lines: str) -> None:
        self.write("dynamorio/tools/mytool.drrun64", "".join(f"{line}\n" for line in lines))
        self.addCleanup((self.root / "tools/mytool.drrun64").unlink, missing_ok=True)

    def test_each_line_for_a_tools_client(self) -> None:
        for clients in ((f"CLIENT_ABS={self.folder}/a.so",), ("CLIENT_REL=../a.so",),
                        ("CLIENT32_ABS=/absent.so", f"CLIENT64_ABS={self.folder}/a.so"),
                        ("CLIENT64_REL=../a.so", "CLIENT32_REL=../b.so")):
            self.write_tool("# A comment", *clients, "DR_OP=-stack_size", "DR_OP=128K", "DR_OP=", "TOOL_OP=?stack_size",
                            "TOOL_OP=two words", "TOOL_OP=", "USER_NOTICE=Take care.")
            self.assertEqual(self.run_line("bin64/drrun -stack_size 64K -t mytool -tool_option1 -tool_option2 -- true"),
                             Outcome(0, "true 0 [?stack_size] [two words] [-tool_option1] [-tool_option2]\n"
                                     "stack_size 131072\n", "WARNING: Take care.\n"))
        self.expect_lines("bin64/drconfig -quiet -reg true -t mytool")
        self.expect_lines("bin64/drinject true", "true 0 [?stack_size] [two words]", "stack_size 131072")

    def test_each_line_for_a_tools_front_end(self) -> None:
        self.write("front end", "#!/bin/sh\nprintf '[%s]' \"$@\"; echo\n", 0o755)
        for front_end in (f"FRONTEND_ABS={self.folder}/front end", "FRONTEND_REL=../front end"):
            self.write_tool(front_end, "TOOL_OP=-dr", "TOOL_OP_DR_PATH", "DR_OP=-stats", "TOOL_OP_DR_BUNDLE=-dr_ops",
                            "CLIENT_REL=x.so", "CLIENT32_REL=y.so")
            self.expect_lines("bin64/drrun -loglevel 0 -t mytool 'a;b' -- ls -l",
                              f'[-dr][{self.root}][-dr_ops]["-loglevel" "0" "-stats"][{self.root}/x.so][][a;b][--][ls][-l]')
        self.assertRegex(self.run_line("bin64/drrun -t mytool -help").stdout, r"\[-help\]\[--\]\n")
        self.expect_error("bin64/drconfig -reg ls -t mytool", "only drrun")

    def test_a_tool_file_as_windows_saves_it(self) -> None:
        folder = self.folder / "my tools"
        folder.mkdir()
        (folder / "a client.so").symlink_to("../a.so")
        self.write("my tools/x.drrun64", f"\ufeffCLIENT_ABS={folder}/a client.so \r\n\r\n \r\nTOOL_OP=one\r\nTOOL_OP=two")
        self.expect_lines("bin64/drrun -tool_dir 'my tools' -t x -- true", "true 0 [one] [two]")

    def test_a_wrong_line_of_a_tool_is_named(self) -> None:
        for line, words in (("TOOL_OPT=x", "did you mean TOOL_OP"), ("TOOL_OP", "needs an ="), ("DR_OP=-fast", "-fast"),
                            ("DR_OP=-stack_size", "needs a value"), ('DR_OP="-stats"', "leave out the quotes"),
                            ("CLIENT_ABS=", "needs a path")):
            self.write_tool("# A comment\r", "", line, "CLIENT_REL=../a.so")
            self.expect_error("bin64/drrun -t mytool -- true", "mytool.drrun64:3: ", words)
        self.write_tool("CLIENT32_REL=../a.so")
        self.expect_error("bin64/drrun -t mytool -- true", "no 64-bit client")

    def test_the_recorder_is_a_tool(self) -> None:
        outcome = self.run_line(f"bin64/drrun -t record -f idle -o calls.trace -- ./{self.program} thread")
        self.assertEqual(outcome.status, 0, outcome.stderr)
        self.assertIn("calls: 1\n", self.stylet("info", "calls.trace").stdout)

    def test_the_example_front_end(self) -> None:
        front_end = Path(self.build(str(ROOT / "examples/front_end.c"), f"-I{self.root}/include", f"-L{self.root}/lib64",
                                    "-ldrinjectlib", "-ldrconfiglib", "-ldrfrontendlib"))
        self.write_tool(f"FRONTEND_REL=../{front_end}", "TOOL_OP_DR_PATH", "TOOL_OP_DR_BUNDLE=-ops", "CLIENT_REL=../a.so")
        self.expect_lines("bin64/drrun -stack_size 64K -t mytool ?stack_size 'a b' -- false",
                          "false 0 [?stack_size] [a b]", "stack_size 65536", status=1)
        self.assertEqual(list(self.configs.iterdir()), [])
