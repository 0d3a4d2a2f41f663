"""SystemTap's own examples, run unchanged from where the systemtap-doc package puts them."""
import re
import shutil
from pathlib import Path

from support import Outcome, StyletTest, tool_output

EXAMPLES = Path("/usr/share/systemtap/examples")
TUTORIAL = Path("/usr/share/doc/systemtap/examples/tutorial")
LIBC = "/lib/x86_64-linux-gnu/libc.so.6"
LUA = "/usr/bin/lua5.4"


class PublicScripts(StyletTest):
    def example(self, name: str | Path, *arguments: str, stdin: str = "") -> Outcome:
        if not (EXAMPLES / name).exists():
            self.skipTest("needs the package systemtap-doc")
        outcome = self.stylet("run", "-o", "output", str(EXAMPLES / name), *arguments, stdin=stdin)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        outcome.output = (self.folder / "output").read_text(errors="replace")
        return outcome

    def need_program(self, program: str, package: str) -> None:
        if not shutil.which(program):
            self.skipTest(f"needs the package {package}")

    def need_libc_types(self) -> None:
        build_id = tool_output("readelf", "-n", LIBC).split("Build ID: ")[1].split()[0]
        if not Path(f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug").exists():
            self.skipTest("needs the package libc6-dbg")

    def need_tapsets(self) -> None:
        if not (EXAMPLES.parent / "tapset/livepatch.stp").exists():
            self.skipTest("needs the package systemtap-common")

    def test_hello_world(self) -> None:
        for name in (EXAMPLES / "general/helloworld.stp", TUTORIAL / "hello-world.stp"):
            self.assertEqual(self.example(name).output, "hello world\n")

    def test_ansi_colors(self) -> None:
        self.assertIn("\033[0;37;47m", self.example("general/ansi_colors.stp").output)

    def test_lifegame(self) -> None:
        self.assertIn("\033[1;1H", self.example("stapgames/lifegame.stp", "-T", "0.2").output)

    def test_tapset(self) -> None:
        outcome = self.example(TUTORIAL / "tapset-time-user.stp", "-I", str(TUTORIAL / "tapset"))
        self.assertRegex(outcome.output, r"\A[1-9]\d* cycles\n\Z")

    def test_callgraph(self) -> None:
        self.need_program(LUA, "lua5.4")
        output = self.example("general/callgraph.stp", f'process("{LUA}").function("lua_*")',
                              "-c", "lua5.4 -e 'print(1)'").output
        self.assertIn("->lua_pcallk", output)
        self.assertEqual(output.count("->"), output.count("<-"))

    def test_para_callgraph(self) -> None:
        self.need_libc_types()
        output = self.example("general/para-callgraph.stp", f'process("{LIBC}").function("*alloc")', "-c", "ls /").output
        self.assertRegex(output, r"->\w*malloc bytes=0x")
        self.assertRegex(output, r"<-\w*malloc return=0x")

    def test_func_time_stats(self) -> None:
        self.need_program("sqlite3", "sqlite3")
        query = "with recursive c(x) as (select 1 union all select x+1 from c where x<5000) select x from c"
        output = self.example("general/func_time_stats.stp", 'process("libsqlite3.so.0").function("sqlite3_step")',
                              "--", "sqlite3", ":memory:", query).output
        self.assertGreaterEqual(sum(map(int, re.findall(r"(?m)\|[@ ]+(\d+)$", output))), 5001)

    def test_linetimes(self) -> None:
        self.need_libc_types()
        output = self.example("profiling/linetimes.stp", f'process("{LIBC}")', "_IO_new_file_fopen",
                              "-c", "sha256sum /etc/os-release").output
        self.assertRegex(output, r"fileops\.c:\d+")
        self.assertIn("control flow graph", output)

    def test_sizeof(self) -> None:
        self.need_libc_types()
        self.need_program("gdb", "gdb")
        size = tool_output("gdb", "-batch", "-ex", "output sizeof(struct malloc_state)", LIBC)
        self.assertIn(f"byte-size: {size}\n", self.example("general/sizeof.stp", "malloc_state", LIBC).output)

    def test_ltrace(self) -> None:
        self.assertRegex(self.example("process/ltrace.stp", "-c", "ls /").output, r"(?m)^opendir \(0x")
        self.assertIn("% time", self.example("process/ltrace.stp", "-G", "count=1", "-c", "ls /").output)

    def test_php_trace(self) -> None:
        self.need_program("php", "php8.2-cli")
        output = self.example("apps/php-trace.stp", "--", "env", "USE_ZEND_DTRACE=1", "php", "-n", "-r",
                              "function f(){} f();").output
        self.assertIn("Probe function__entry", output)

    def test_last_100_frees(self) -> None:
        self.need_libc_types()
        self.assertRegex(self.example("memory/last_100_frees.stp", "-c", "ls /").output, r"free\+0x")

    def test_watchdog(self) -> None:
        self.need_program(LUA, "lua5.4")
        if shutil.which("pstack"):
            self.skipTest("pstack would attach to the program")
        point = f'process("{LUA}").function("lua_pcallk")'
        outcome = self.example("general/watchdog.stp", point, point + ".return", "20",
                               "--", LUA, "-e", "os.execute('sleep 0.5')")
        self.assertIn("/usr/bin/pstack", outcome.stderr)

    def test_those_that_probe_stap(self) -> None:
        """Debian's has no debug information, so a program with the same names stands in for it."""
        self.need_tapsets()
        stap = self.build("stand_in.cc", "-g", "-O0", "-femit-class-debug-always", name="stap")
        self.assertEqual(self.example("general/floatingpoint.stp", "--", stap).output.splitlines(),
                         ["a : 1.50000, b : 3.14000, c : 2.00000", "round 3.14 to long : 3", "a + b * c = 7.78000",
                          "sqrt(b) < b / c : 0"])
        self.assertRegex(self.example("apps/stap_time.stp", "--", stap).output,
                         r"\Aa script with a long name.stp( \d+){5}\n\Z")

    def test_band_aids(self) -> None:
        self.need_tapsets()
        self.need_libc_types()
        output = self.example("security-band-aids/cve-2018-6485-templatized.stp", "-g", "-c", "ls /").output
        self.assertEqual(output.splitlines(), [f"cve-2018-6485-templatized mitigation {word}" for word in ("loaded", "unloaded")])
        self.example("security-band-aids/cve-2018-6485.stp", "-g", "-c", "ls /")
        self.example("process/threadstacks.stp", "-g", "-G", "size=65536", "-c", "ls /")

    def test_eventcount(self) -> None:
        output = self.example("general/eventcount.stp", "process.end", "-c", "true").output
        self.assertRegex(output, r"true\(\d+\) +1 .* process.end")
        output = self.example("general/eventcount.stp", "timer.jiffies(1)", "-T", "0.2", stdin="j").output
        self.assertIn("Sorting by tid", output)
        self.assertRegex(output, r"\) +[1-9].* timer.jiffies\(1\)")

    def test_sizeof_interactive(self) -> None:
        # An empty line is echoed, and starts no stap.
        self.assertEqual(self.example("general/sizeof_interactive.stp", "-T", "0.1", stdin=" \n").output, "Ready\n \n")

    def test_varwatch_and_measureinterval(self) -> None:
        program = self.build("reassigned.c", "-g")
        point = 'process.function("untouched")'
        self.assertRegex(self.example("general/varwatch.stp", point, "$b", "--", program).output, r":\n6\n.*:\n16\n")
        self.assertEqual(self.example("general/measureinterval.stp", "$a", "tid()", "@max", point, "--", program).output,
                         "\nid=0\n10\n")
        self.assertIn("->untouched a=15 b=16 c=17", self.example("general/para-callgraph-verbose.stp", point, "--", program).output)

    def test_those_that_only_wait(self) -> None:
        for name in (f"{TUTORIAL}/timer-jiffies.stp", "general/ansi_colors2.stp", "io/switchfile.stp",
                     "virtualization/qemu_count.stp", "virtualization/qemu_io.stp"):
            with self.subTest(name=name):
                self.example(name, "-T", "0.02")

    def test_those_that_sample(self) -> None:
        program = self.build("busy.c", "-g")
        if "forbidden" in self.probe("probe timer.profile { }", "true").stderr:
            self.skipTest("perf events are forbidden here")
        for name, wanted in (("pf2", ""), ("pf3", ""), ("pf4", r"hits on cpu \d+\nburn\+0x\w+ \[busy\]\nheavy\+"),
                             ("fileline-profile", r"u:\S*busy.c:\d+\s+\d+"), ("thread-times", r"busy +\d+ 100.00% +0.00%")):
            with self.subTest(name=name):
                self.assertRegex(self.example(f"profiling/{name}.stp", "--", program, "split").output, wanted or r"\A\Z")
