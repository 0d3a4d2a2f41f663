"""Stock programs behave in the code cache as they do alone."""
import re
import unittest
from pathlib import Path

from live import LiveTest, wait_until
from stress import Client
from support import ClientTest

IN_CACHE = ("./stylet", "exec", "--engine", "cache", "--stats", "--")


class InCache(ClientTest, LiveTest):
    def expect_same(self, *command: str, wanted: str, natively: int = 0) -> None:
        alone, cached = self.execute(*command), self.execute(*IN_CACHE, *command)
        self.assertIn(wanted, alone.stdout, alone.stderr)
        self.assertEqual((cached.status, cached.stdout), (alone.status, alone.stdout), cached.stderr)
        self.assertRegex(cached.stderr, r"(?m)^blocks: [1-9]")
        self.assertEqual(cached.stderr.count("stylet:"), natively, cached.stderr)


class Programs(InCache):
    def test_bash(self) -> None:
        script = 'for i in 1 2; do echo $i | sed s/1/a/; done; trap "echo got" USR1; kill -USR1 $$; (exit 3) & wait $!; echo $?'
        self.expect_same("bash", "-c", script, wanted="a\n2\ngot\n3\n")

    def test_gcc_and_gdb(self) -> None:
        self.write("sum.c", "int sum(int n) { return n ? n + sum(n - 1) : 0; }\nint main(void) { return sum(4); }\n")
        self.expect_same("sh", "-c", "gcc -g sum.c -o sum && cksum <sum && { ./sum; echo status $?; }", wanted="status 10")
        # What gdb traces, Stylet cannot.
        self.expect_same("gdb", "-batch", "-ex", "break sum if n == 2", "-ex", "run", "-ex", "print n * 21", "-ex", "bt",
                         "./sum", wanted="$1 = 42", natively=1)

    def test_node_with_its_compilers(self) -> None:
        script = ("function mix(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) | 0; return s }"
                  "let all = 0; for (let k = 0; k < 2000; k++) all ^= mix(5000 + k);"
                  "console.log(all, mix(2.5), /a+b/.test('caab'))")
        self.expect_same("node", "-e", script, wanted=" 33 true")

    def test_go_with_preemption(self) -> None:
        program = self.build_go("goroutines.go")
        for mode in ("count", "chase"):
            self.expect_same(program, mode, wanted="")

    def test_redis_under_load(self) -> None:
        path, log = self.folder / "redis.socket", self.folder / "redis.log"
        with self.started(*IN_CACHE, "redis-server", "--port", "0", "--unixsocket", str(path), "--save", "",
                          "--logfile", str(log)) as server:
            wait_until(lambda: path.exists() and "ready to accept" in log.read_text().lower(), "redis listens")
            clients = [Client(str(path), f"key{number}") for number in range(3)]
            for client in clients:
                client.start()
            wait_until(lambda: all(client.failure or client.batches > 100 for client in clients), "all are served")
            for client in clients:
                client.is_wanted = False
                client.join()
            self.assertEqual([client.failure for client in clients], ["", "", ""])
            server.terminate()
            self.assertEqual(server.wait(), 0)


@unittest.skipUnless(Path("/usr/lib/python3.11/test/test_signal.py").exists(), "takes libpython3.11-testsuite")
class PythonsOwnTests(InCache):
    """These take minutes."""

    def failures(self, *command: str) -> list[str]:
        with self.started(*command) as process:
            output = process.communicate()[0]
        self.assertRegex(output, r"(?m)^Ran \d+ tests")
        return sorted(set(re.findall(r"(?m)^(?:FAIL|ERROR): (\S+ \S+)", output)))

    def test_none_fails_that_passes_alone(self) -> None:
        for name in ("signal", "threading", "subprocess", "ctypes"):
            with self.subTest(name):
                command = ("python3", "-m", "test", "-v", f"test_{name}")
                self.assertEqual(self.failures(*(word for word in IN_CACHE if word != "--stats"), *command),
                                 self.failures(*command))
