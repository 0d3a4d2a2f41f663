"""Launched programs of every kind, and the processes and libraries that they bring in."""
from support import TARGET, StyletTest

PRINT_ARGUMENT = "probe POINT.return { print(@entry(long_arg(1)), \" \") }"


class Kinds(StyletTest):
    def test_every_way_of_linking(self) -> None:
        kinds = {
            "pie": ("gcc", "-fpie", "-pie"),
            "fixed": ("gcc", "-fno-pie", "-no-pie"),
            "static": ("gcc", "-static"),
            "static-pie": ("gcc", "-fpie", "-static-pie"),
            "stripped": ("gcc", "-rdynamic", "-s"),
            "unoptimised": ("gcc", "-O0"),
            "no-unwind-tables": ("gcc", "-fno-asynchronous-unwind-tables"),
            "clang": ("clang",),
            "musl-dynamic": ("musl-gcc",),
            "musl-static": ("musl-gcc", "-static"),
        }
        for name, (compiler, *flags) in kinds.items():
            with self.subTest(name):
                program = self.build("calls.c", *flags, name=name, compiler=compiler)
                self.expect_counts(TARGET, [program], 10)
                self.expect_counts('process.function("construct")', [program], 1)

    def test_threads_of_musl_and_static_programs(self) -> None:
        for compiler, *flags in (("musl-gcc",), ("musl-gcc", "-static"), ("gcc", "-static")):
            with self.subTest(compiler=compiler, flags=flags):
                program = self.build("workers.c", *flags, compiler=compiler)
                self.expect_counts(TARGET, [program, "threads", "4", "50000"], 200000)

    def test_a_script_with_an_interpreter_line(self) -> None:
        self.build("calls.c")
        script = self.write("twice.sh", "#!/bin/sh\n./calls 3\n./calls 4\n", mode=0o755)
        self.expect_counts('process("./calls").function("target")', [script], 7)

    def test_the_program_sees_nothing_new(self) -> None:
        for command in (["env"], ["ls", "/proc/self/fd"], ["readlink", "/proc/self/exe"],
                        ["grep", "-E", "^(TracerPid|Threads|SigIgn)", "/proc/self/status"]):
            with self.subTest(command[0]):
                self.expect('probe process("libc.so.6").function("exit") { print("hit") }', command, "hit")


class Following(StyletTest):
    def check_family(self, compiler: str, *flags: str) -> None:
        program = self.build("family.c", *flags, compiler=compiler)
        script = PRINT_ARGUMENT.replace("POINT", TARGET)
        for mode in ("fork", "vfork", "exec", "thread-exec", "spawn", "shell", "failed-exec"):
            with self.subTest(mode):
                self.expect(script, [program, mode], "1 2 3 ")
        with self.subTest("daemon"):
            self.expect(script, [program, "daemon"], "1 3 2 ")

    def test_relatives_under_glibc(self) -> None:
        self.check_family("gcc")

    def test_relatives_of_a_static_program(self) -> None:
        self.check_family("gcc", "-static")

    def test_relatives_under_musl(self) -> None:
        self.check_family("musl-gcc")

    def test_each_process_and_thread_has_its_own_ids(self) -> None:
        script = (f"global pids, tids probe {TARGET} {{ pids[pid()] = 1; tids[tid()] = 1 }}"
                  'probe end { foreach (p in pids) a++; foreach (t in tids) b++; printf("%d %d", a, b) }')
        program = self.build("workers.c")
        self.expect(script, [program, "threads", "5", "1"], "1 5")
        self.expect(script, [program, "processes", "5", "1"], "5 5")
        self.expect(script, [self.build("family.c"), "vfork"], "2 2")

    def test_a_library_is_probed_each_time_it_is_loaded(self) -> None:
        script = PRINT_ARGUMENT.replace("POINT", 'process("libplugin.so").function("plugged")')
        # musl never unloads a library, so its constructor runs once.
        for compiler, wanted in (("gcc", "100 0 100 1 100 2 "), ("musl-gcc", "100 0 1 2 ")):
            with self.subTest(compiler):
                library = self.build("plugin.c", "-shared", "-fPIC", name="libplugin.so", compiler=compiler)
                self.expect(script, [self.build("loads.c", compiler=compiler), library, "3"], wanted)

    def test_a_library_that_never_comes_gets_a_warning(self) -> None:
        outcome = self.probe_unharmed('probe process("libnever.so").function("f") { print("hit") }'
                                      'probe end { print("end") }', "true")
        self.assertEqual(outcome.output, "end")
        self.assertRegex(outcome.stderr, r"^stylet: .*libnever\.so")
