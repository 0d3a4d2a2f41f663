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
    def example(self, name: str | Path, *arguments: str) -> Outcome:
        if not (EXAMPLES / name).exists():
            self.skipTest("needs the package systemtap-doc")
        outcome = self.stylet("run", "-o", "output", str(EXAMPLES / name), *arguments)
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
