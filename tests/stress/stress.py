"""Attaches, detaches and is killed, over and over. ROUNDS says how often, and SEED varies the moments."""
import contextlib
import ctypes
import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator

from live import LiveTest, Running, children_of, status_of, wait_until
from support import PATIENCE_S, STYLET_FAILED

ROUNDS = int(os.environ.get("ROUNDS", "1000"))
SEED = int(os.environ.get("SEED", "1"))
MOST_GROWTH_KB = 512
PR_SET_CHILD_SUBREAPER = 36


def script_for(*functions: str) -> str:
    entries = ", ".join(f'process.function("{name}")' for name in functions)
    returns = ", ".join(f'process.function("{name}").return' for name in functions)
    return (f"global calls, times probe {entries} {{ calls++ }}"
            f"probe {returns} {{ times <<< gettimeofday_ns() - @entry(gettimeofday_ns()) }}"
            "probe end { print(calls * (@count(times) > 0)) }")


class Client(threading.Thread):
    """Keeps a server busy with pipelined requests, and checks every reply."""

    def __init__(self, path: str, key: str) -> None:
        super().__init__(daemon=True)
        self.path, self.key = path, key
        self.batches, self.failure, self.is_wanted = 0, "", True

    def run(self) -> None:
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(PATIENCE_S)
                connection.connect(self.path)
                replies = connection.makefile("rb")
                while self.is_wanted:
                    value = f"{self.batches:09}"
                    connection.sendall(f"SET {self.key} {value}\r\nGET {self.key}\r\n".encode() * 50)
                    wanted = f"+OK\r\n$9\r\n{value}\r\n".encode() * 50
                    if (reply := replies.read(len(wanted))) != wanted:
                        raise OSError(f"the reply was {reply[:60]!r}")
                    self.batches += 1
        except OSError as error:
            self.failure = str(error)

    def await_progress(self) -> None:
        before = self.batches
        wait_until(lambda: self.batches > before + 1 or self.failure, "the server answers")
        if self.failure:
            raise AssertionError(f"a request failed: {self.failure}")


class Stress(LiveTest):
    def report(self, text: str) -> None:
        print(f"{self.id()}: {text}", file=sys.stderr)

    def expect_hits(self, stylet: Running) -> None:
        outcome = stylet.finish(signal.SIGINT)
        self.assertEqual(outcome.status, 0, outcome.stderr)
        # Calls were under way when the probes came.
        self.assertRegex(outcome.stderr, r"\A(.* as their entry had not been seen\n)?\Z")
        self.assertGreater(int(outcome.stdout), 0)

    def go_round(self, pid: int, script: str, await_progress: Callable[[], None], rounds: int = ROUNDS) -> None:
        sizes = []
        for _ in range(rounds):
            with self.attached(pid, script) as stylet:
                await_progress()
                self.expect_hits(stylet)
            sizes.append(int(status_of(pid, "RssAnon")) + int(status_of(pid, "RssShmem")))
        await_progress()
        self.expect_clean(pid)
        early, late = max(sizes[:len(sizes) // 4 + 1]), min(sizes[-(len(sizes) // 4 + 1):])
        self.report(f"{rounds} rounds; resident memory {early} KB early on, and {late} KB at the end")
        self.assertLess(late - early, MOST_GROWTH_KB)

    def kill_at_random(self, pid: int, script: str, await_progress: Callable[[], None], rounds: int = ROUNDS) -> None:
        """The work is over in milliseconds, so each kill is timed from the moment that a phase is seen to begin."""
        moments, left_behind = random.Random(SEED), 0
        for _ in range(rounds):
            phase, delay = moments.choice(("attach", "attach", "run", "detach", "clean-up")), moments.expovariate(600)
            if phase == "attach":
                with self.started("./stylet", "run", "-e", script, "-p", str(pid)) as process:
                    self.kill_once_tracing(process, pid, delay, attaches=True)
            else:
                with self.attached(pid, script) as stylet:
                    if phase == "detach":
                        stylet.process.send_signal(signal.SIGINT)
                        self.kill_once_tracing(stylet.process, pid, delay / 2)
                    else:
                        stylet.finish(signal.SIGKILL)
            if phase == "clean-up":
                with self.started("./stylet", "detach", str(pid)) as process:
                    self.kill_once_tracing(process, pid, delay / 2)
            await_progress()
            outcome = self.stylet("detach", str(pid))
            self.assertTrue(outcome.status == 0 or "is not probed" in outcome.stderr, (phase, outcome))
            left_behind += outcome.status == 0
            self.expect_clean(pid)
        await_progress()
        self.report(f"{rounds} kills, of which {left_behind} left something to clean up")

    @staticmethod
    def kill_once_tracing(process: "subprocess.Popen[str]", pid: int, delay: float, attaches: bool = False) -> None:
        # A busy machine may let us miss the moment. After an attach the script's thread starts.
        while (process.poll() is None and status_of(pid, "TracerPid") == "0"
               and not (attaches and status_of(process.pid, "Threads") != "1")):
            pass
        time.sleep(delay)
        Running(process).finish(signal.SIGKILL)

    def liveness_of(self, program: Running) -> Callable[[], None]:
        def await_progress() -> None:
            if program.process.poll() is not None or program.ask("") != "alive":
                self.fail(f"the program died: {program.finish()}")
        return await_progress


class Redis(Stress):
    SCRIPT = script_for("setCommand", "getCommand", "processCommand")

    @contextlib.contextmanager
    def loaded_server(self) -> Iterator[tuple[int, Callable[[], None]]]:
        path = self.folder / "redis.socket"
        path.unlink(missing_ok=True)
        with self.started("redis-server", "--port", "0", "--unixsocket", str(path), "--save", "",
                          "--logfile", "redis.log") as server:
            wait_until(lambda: path.exists() and "ready to accept" in (self.folder / "redis.log").read_text().lower(),
                       "redis listens")
            client = Client(str(path), "key")
            client.start()
            yield server.pid, client.await_progress
            client.is_wanted = False
            client.join()
            self.assertEqual((client.failure, server.poll()), ("", None))
            self.report(f"{100 * client.batches:,} requests, none failed")
        (self.folder / "redis.log").unlink()

    def test_rounds(self) -> None:
        with self.loaded_server() as (pid, await_progress):
            self.go_round(pid, self.SCRIPT, await_progress)

    def test_kills(self) -> None:
        with self.loaded_server() as (pid, await_progress):
            self.kill_at_random(pid, self.SCRIPT, await_progress)


class Spinner(Stress):
    SCRIPT = script_for("target", "tail", "tiny")

    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("spinner.c")
        cls.build("spinner.c", "-static", name="musl", compiler="musl-gcc")

    def test_rounds(self) -> None:
        with self.running("./spinner", "64") as program:
            self.go_round(program.pid, self.SCRIPT, self.liveness_of(program))

    def test_kills(self) -> None:
        with self.running("./spinner", "64") as program:
            self.kill_at_random(program.pid, self.SCRIPT, self.liveness_of(program))

    def test_in_a_storm_of_signals_and_threads(self) -> None:
        for name in ("./spinner", "./musl"):
            with self.subTest(name), self.running(name, "4", "storm") as program:
                self.go_round(program.pid, self.SCRIPT, self.liveness_of(program), ROUNDS // 4)
                self.kill_at_random(program.pid, self.SCRIPT, self.liveness_of(program), ROUNDS // 4)

    def test_kills_during_a_launch(self) -> None:
        moments = random.Random(SEED)
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
        for _ in range(ROUNDS // 2):
            with self.started("./stylet", "run", "-e", self.SCRIPT, "--", "./spinner", "2", "storm") as process:
                while not (children := children_of(process.pid)):
                    self.assertIsNone(process.poll())
                time.sleep(moments.expovariate(200))
                process.kill()
                process.wait()
                program = Running(process)
                if has_started := program.line() == "ready":
                    self.assertEqual(program.ask(""), "alive")
                    outcome = self.stylet("detach", str(children[0]))
                    self.assertTrue(outcome.status == 0 or "is not probed" in outcome.stderr, outcome)
                    self.expect_clean(children[0])
                    self.assertEqual(program.ask(""), "alive")
                self.assertEqual(program.finish().stderr, "")
                # Killed early enough, Stylet has not started the program.
                self.assertEqual(os.waitpid(children[0], 0)[1], 0 if has_started else STYLET_FAILED << 8)


class Go(Stress):
    SCRIPT = script_for("main.target", "main.load")

    def test_rounds_and_kills(self) -> None:
        with self.running(self.build_go("goroutines.go")) as program:
            for _ in range(ROUNDS // 10):
                with self.attached(program.pid, self.SCRIPT) as stylet:
                    self.liveness_of(program)()
                    self.expect_hits(stylet)
            self.kill_at_random(program.pid, self.SCRIPT, self.liveness_of(program), ROUNDS // 10)
