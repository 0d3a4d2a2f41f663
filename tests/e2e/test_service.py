"""`stylet service` and the client library. Each test has its own runtime folder, and so its own services."""
import contextlib
import csv
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
import unittest
from collections.abc import Iterator, Sequence
from pathlib import Path

from live import read_line, wait_until
from support import PATIENCE_S, ROOT, STYLET, Outcome, StyletTest, tool_output, unprivileged

BUILD = STYLET.parents[1]
STATIC = (f"-I{ROOT}/src", f"{BUILD}/lib/libstylet-trace.a")
SMALL = ("--buffer-size", "4K", "--buffer-count", "2")
SLOW_DISK = ("ASAN_OPTIONS=verify_asan_link_order=0", "LD_PRELOAD=./slow_disk.so")
STOP_REQUEST = struct.pack("=II24x", 1, 7)
needs_root = unittest.skipUnless(unprivileged(), "needs two users")


def go_on(client: "subprocess.Popen[str]") -> None:
    assert client.stdin
    client.stdin.write("\n")
    client.stdin.flush()


def fields(text: str) -> dict[str, str]:
    return dict(re.findall(r"(?m)^([^:]+): (.*)$", text))


class ServiceTest(StyletTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("service_client.c", *STATIC, name="client")

    def setUp(self) -> None:
        self.runtime = Path(tempfile.mkdtemp(dir=self.folder))
        self.give(self.runtime)
        self.traces = self.runtime / "traces"
        self.variables = [f"XDG_RUNTIME_DIR={self.runtime}"]

    def give(self, path: Path) -> None:
        if user := unprivileged():
            os.chown(path, user["user"], user["group"])

    @contextlib.contextmanager
    def started(self, *argv: str) -> Iterator["subprocess.Popen[str]"]:
        with super().started("env", *self.variables, *argv) as process:
            yield process

    def succeed(self, *argv: str) -> str:
        outcome = self.execute(*argv)
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        return outcome.stdout

    def status(self, *options: str) -> dict[str, str]:
        return fields(self.stylet("service", "status", *options).stdout)

    @contextlib.contextmanager
    def service(self, *options: str, prefix: Sequence[str] = ()) -> Iterator["subprocess.Popen[str]"]:
        """Stops it at the end, unless the test has."""
        with self.started(*prefix, "./stylet", "service", "start", "--directory", str(self.traces),
                          *options) as service:
            wait_until(lambda: self.status()["state"] == "running" or service.poll() is not None, "it listens")
            yield service
            if service.returncode is None:
                self.succeed("./stylet", "service", "stop")
                self.assertEqual((*service.communicate(timeout=PATIENCE_S), service.returncode), ("", "", 0))

    def served(self, *command: str, options: Sequence[str] = ()) -> Outcome:
        return self.stylet("service", "start", "--directory", str(self.traces), *options, "--", *command)

    def serve(self, *command: str, options: Sequence[str] = ()) -> str:
        outcome = self.served(*command, options=options)
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        return outcome.stdout

    def reach(self, client: "subprocess.Popen[str]") -> None:
        if read_line(client.stdout) != "ready":
            self.fail(client.communicate(timeout=PATIENCE_S)[1])

    def finish(self, client: "subprocess.Popen[str]") -> None:
        self.assertEqual((client.communicate(timeout=PATIENCE_S)[1], client.returncode), ("", 0))

    def files(self, program: str = "*") -> list[Path]:
        return sorted(self.traces.glob(f"{program}-*.trace"))

    def info(self, file: Path) -> dict[str, str]:
        return fields(self.stylet("info", str(file)).stdout)

    def calls(self, file: Path) -> dict[str, int]:
        rows = csv.DictReader(self.stylet("report", "--format", "csv", str(file)).stdout.splitlines())
        return {row["function"]: int(row["calls"]) for row in rows}

    def expect_file(self, program: str = "*", **wanted: object) -> dict[str, str]:
        (file,) = self.files(program)
        info = self.info(file)
        wanted = {"complete": "yes", **wanted}
        self.assertEqual({key: info.get(key) for key in wanted}, {key: str(it) for key, it in wanted.items()})
        return info


class Commands(ServiceTest):
    def test_the_example_runs_with_either_library_and_without_a_service(self) -> None:
        shutil.copy(BUILD / "lib/libstylet-trace.so.0", self.folder)
        source = str(ROOT / "examples/trace_client.c")
        shared = (f"-L{BUILD}/lib", "-lstylet-trace", f"-Wl,-rpath,{self.folder}")
        for name, flags in ("static", (STATIC[1], "-static")), ("shared", shared):
            program = self.build(source, f"-I{BUILD}/include", *flags, name=name)
            self.assertEqual(self.serve(program), self.succeed(program))
            self.expect_file(name, records=3, lost=0)
            # fibonacci(n) makes 2 F(n + 1) - 1 calls.
            self.assertEqual(self.calls(self.files(name)[0]), {"main": 1, "fibonacci": 2 * (89 + 987 + 10946) - 3})

    def test_the_library_needs_only_libc_and_exports_only_its_header(self) -> None:
        library = BUILD / "lib/libstylet-trace.so"
        self.assertEqual(re.findall(r"NEEDED\s+(\S+)", tool_output("objdump", "-p", library)), ["libc.so.6"])
        declared = re.findall(r"(stylet_trace_\w+)\(", (BUILD / "include/stylet_trace.h").read_text())
        self.assertEqual(set(tool_output("nm", "-Dj", "--defined-only", library).split()), set(declared))
        for name in tool_output("nm", "-gj", "--defined-only", STATIC[1]).split():
            self.assertRegex(name, "^stylet_trace_|:$")

    def test_spawn_status_and_stop(self) -> None:
        instance = ("--instance", "mine")
        self.succeed("./stylet", "service", "spawn", *instance, "--directory", str(self.traces), "--drop",
                     "--entries-only", "--buffer-size", "8K", "--buffer-count", "3", "--memory", "1M")
        try:
            status = self.status(*instance)
            self.assertEqual((status["directory"], status["memory cap"]), (str(self.traces), str(1 << 20)))
            self.expect_refusal(self.stylet("service", "spawn", *instance), "running already")
            self.assertEqual(self.succeed("./client", "calls", "1"), "off\n")
            self.assertEqual(self.succeed("STYLET_TRACE_INSTANCE=mine", "./client", "creates"),
                             "done, flags 5, size 8192 of 24576\n")
        finally:
            self.succeed("./stylet", "service", "stop", *instance)
        self.expect_file(exits="no")
        self.assertEqual(self.stylet("service", "status", *instance), Outcome(1, "state: not running\n", ""))
        self.expect_refusal(self.stylet("service", "stop", *instance), "not running")
        self.assertEqual(list((self.runtime / "stylet").iterdir()), [])

    def test_a_command_keeps_its_status(self) -> None:
        self.assertEqual(self.served("sh", "-c", "exit 7").status, 7)
        self.assertEqual(self.served("sh", "-c", "kill -TERM $$").status, 128 + signal.SIGTERM)
        self.expect_refusal(self.served("no-such-command"), "no such command", status=127)

    def test_bad_options_are_refused(self) -> None:
        for arguments, word in ((), "say start"), (("stop", "--drop"), "no option"), \
                (("spawn", "--", "true"), "only start"), (("start", "--instance", "../x"), "no instance id"), \
                (("start", "--buffer-count", "1"), "--buffer-count"), (("start", "--memory", "1M"), "--memory"), \
                (("start", "--directory", "client"), "cannot write traces"):
            with self.subTest(arguments):
                self.expect_refusal(self.stylet("service", *arguments), word)

    def test_stop_completes_the_file_of_a_client_that_runs_on(self) -> None:
        with self.service() as service, self.started("./client", "paused", "100000") as client:
            self.reach(client)
            self.succeed("./stylet", "service", "stop")
            self.assertIn("left the recording", self.expect_file(calls=1)["process"])
            self.assertEqual(service.wait(PATIENCE_S), 0)
            self.finish(client)

    def test_a_signal_stops_it_as_cleanly(self) -> None:
        with self.service() as service, self.started("./client", "paused", "1") as client:
            self.reach(client)
            service.terminate()
            self.finish(service)
            self.expect_file(calls=1)

    def test_a_client_can_stop_it(self) -> None:
        self.assertEqual(self.serve("./client", "stops", "5"), "done\n")
        self.expect_file(calls=5)

    def test_a_recording_takes_clients_into_its_file(self) -> None:
        file = self.runtime / "both.trace"
        self.succeed("STYLET_TRACE_INSTANCE=both", "./stylet", "record", "-q", "-f", "main", "--instance", "both",
                     "-o", str(file), "--", "./client", "calls", "50000")
        self.assertEqual(self.calls(file), {"main": 1, "outer": 1, "inner": 50000})

    def test_a_folder_that_others_can_use_is_refused(self) -> None:
        with self.service():
            (self.runtime / "stylet").chmod(0o755)
            self.assertIn("another user's", self.succeed("./client", "creates"))
            self.expect_refusal(self.stylet("service", "start", "--instance", "other"), "only you can use")
            (self.runtime / "stylet").chmod(0o700)

    def test_without_a_runtime_folder_it_makes_a_private_one(self) -> None:
        self.variables = []
        path = Path(fields(self.serve("./stylet", "service", "status"))["socket"])
        user = unprivileged().get("user", os.geteuid())
        self.assertEqual((path.parent, path.parent.stat().st_mode & 0o777), (Path(f"/tmp/stylet-{user}"), 0o700))

    @needs_root
    def test_the_service_refuses_another_user(self) -> None:
        with self.service(), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
            stranger.connect(self.status()["socket"])
            with contextlib.suppress(ConnectionError):
                stranger.send(STOP_REQUEST)
                self.assertEqual(stranger.recv(100), b"")
            self.assertEqual(self.status()["state"], "running")

    @needs_root
    def test_a_client_refuses_another_users_service(self) -> None:
        path = self.runtime / "stylet/default.socket"
        path.parent.mkdir(0o700)
        self.give(path.parent)
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as impostor:
            impostor.bind(str(path))
            impostor.listen()
            path.chmod(0o777)
            self.assertIn("another user's", self.succeed("./client", "creates"))
            self.expect_refusal(self.stylet("service", "stop"), "another user")
            with impostor.accept()[0] as connection:
                self.assertEqual(connection.recv(100), b"")


class Clients(ServiceTest):
    def test_more_threads_than_buffers_lose_nothing(self) -> None:
        self.serve("./client", "threads", "3000", options=SMALL)
        self.expect_file(threads=20, lost=0)
        self.assertEqual(self.calls(self.files()[0]), {"outer": 20, "inner": 60000})

    def test_threads_beyond_the_cap_are_counted_and_never_stuck(self) -> None:
        self.serve("./client", "threads", "1000", options=(*SMALL, "--memory", "32K"))
        info = self.expect_file()
        self.assertGreaterEqual(int(info["lost"]), 16)
        self.assertEqual(int(info["calls"]) + int(info["lost"]), 20 * 1001)

    def test_entries_only(self) -> None:
        self.serve("./client", "calls", "1000", options=("--entries-only",))
        self.expect_file(calls=1001, exits="no")

    def test_an_exit_ends_the_calls_that_longjmp_left(self) -> None:
        self.serve("./client", "jumps")
        folded = self.runtime / "folded"
        self.succeed("./stylet", "export", "--format", "folded", "-o", str(folded), str(self.files()[0]))
        self.assertEqual({line.split()[0] for line in folded.read_text().splitlines()}, {"outer", "outer;inner"})

    def test_a_killed_client_loses_nothing_though_its_child_holds_the_socket(self) -> None:
        with self.service(), self.started("./client", "killed", "20000") as client:
            self.reach(client)
            self.assertEqual(client.wait(PATIENCE_S), -signal.SIGKILL)
            wait_until(lambda: self.status()["finished files"] == "1", "it is run down")
            self.assertIn("end unknown", self.expect_file(calls=20000, records=1, lost=0)["process"])
            self.assertEqual(self.status()["memory used"], "0")

    def test_a_child_has_its_own_session(self) -> None:
        self.serve("./client", "forks", "1000")
        self.assertCountEqual(map(self.calls, self.files()), [{"outer": 3}, {"inner": 1000}, {"inner": 2000}])

    def test_exec_ends_a_session_while_the_process_lives(self) -> None:
        with self.service(), self.started("./client", "execs", "7", "./client", "paused", "1") as client:
            self.reach(client)
            wait_until(lambda: self.status()["finished files"] == "1", "the first has ended")
            self.finish(client)
        self.assertCountEqual([(info["calls"], info["process"].split(", ")[1]) for info in map(self.info, self.files())],
                              [("7", "replaced by exec"), ("3", "exited with 0")])

    def test_a_client_that_closes_its_descriptors_keeps_its_buffer_and_counts_the_rest(self) -> None:
        with self.service(*SMALL), self.started("./client", "closes", "1000") as client:
            self.reach(client)
            wait_until(lambda: self.info(self.files()[0]).get("calls") == "1", "a quiet thread's call is written")
            self.assertEqual(self.status()["sessions"], "1")
            self.finish(client)
        fitting = (4096 - 64) // 32
        self.expect_file(calls=fitting, lost=1001 - fitting)

    def test_calls_in_signal_handlers_are_written_or_counted(self) -> None:
        made, handled = map(int, self.serve("./client", "signals", "500", options=SMALL).split())
        info = self.expect_file()
        calls = self.calls(self.files()[0])
        self.assertEqual((calls["inner"], calls.get("outer", 0) + int(info["lost"])), (made, handled))

    def test_a_client_at_its_descriptor_limit_recovers(self) -> None:
        self.serve("./client", "limited", options=SMALL)
        self.expect_file(records=3)


class Trouble(ServiceTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("service_liar.c", f"-I{ROOT}/src", name="liar")
        cls.build("slow_disk.c", "-shared", "-fPIC", name="slow_disk.so")
        shutil.copy(cls.folder / "client", cls.folder / "slow")

    @contextlib.contextmanager
    def stalled(self, client: "subprocess.Popen[str]") -> Iterator[None]:
        """For a service with the slow disk, and a client that shuts its gate."""
        self.reach(client)
        wait_until((self.folder / "stalled").exists, "the disk stalls")
        go_on(client)
        yield
        (self.folder / "gate").unlink()

    def setUp(self) -> None:
        super().setUp()
        for name in "gate", "stalled":
            (self.folder / name).unlink(missing_ok=True)

    def test_a_slow_disk_holds_up_only_usual_buffers_of_its_own_client(self) -> None:
        with self.service(*SMALL, "--memory", "16M", prefix=SLOW_DISK), \
                self.started("./slow", "large", "20000", "gate") as client:
            with self.stalled(client):
                self.reach(client)
                self.succeed("./client", "calls", "20000")
                wait_until(lambda: self.status()["finished files"] == "1", "the other client's file is done")
                self.expect_file("client", calls=20001)
                go_on(client)
                self.reach(client)
            self.finish(client)
            self.expect_file("slow", records=20002)

    def test_dropping_counts_every_call_and_stop_waits_for_the_disk(self) -> None:
        with self.service(*SMALL, "--drop", prefix=SLOW_DISK) as service, \
                self.started("./slow", "paused", "100000", "gate") as client, contextlib.ExitStack() as stack:
            with self.stalled(client):
                self.finish(client)
                stop = stack.enter_context(self.started("./stylet", "service", "stop"))
                wait_until(lambda: self.status()["state"] == "stopping", "it is stopping")
                self.assertIsNone(stop.poll())
            self.finish(stop)
            info = self.expect_file()
            self.finish(service)
        self.assertLessEqual(int(info["calls"]), 2 * 4096 // 32)
        self.assertEqual(int(info["calls"]) + int(info["lost"]), 100002)

    def test_a_waiting_client_outlives_the_service_whose_socket_is_then_reused(self) -> None:
        with self.service(*SMALL, prefix=SLOW_DISK) as service, \
                self.started("./slow", "paused", "100000", "gate") as client:
            with self.stalled(client):
                wait_until(lambda: "futex" in Path(f"/proc/{client.pid}/wchan").read_text(), "the client waits")
                service.kill()
                service.wait()
            self.finish(client)
        self.expect_file(complete="no")
        self.assertEqual(self.succeed("./client", "calls", "1"), "off\n")
        with self.service():
            self.assertEqual(self.succeed("./client", "calls", "1"), "on\n")

    def test_a_full_disk_leaves_the_client_running_and_the_file_incomplete(self) -> None:
        # Shared memory counts as a file too, so the limit is set once the session has its own.
        with self.service() as service, self.started("./client", "paused", "1000000") as client:
            self.reach(client)
            self.succeed("prlimit", "--pid", str(service.pid), "--fsize=50000")
            self.finish(client)
            self.expect_refusal(self.stylet("service", "stop"), "could not write")
            self.assertIn("File too large", service.communicate(timeout=PATIENCE_S)[1])
        self.assertLess(int(self.expect_file(complete="no")["calls"]), 1000000)

    def test_a_liar_hurts_only_itself(self) -> None:
        for way in "buffers", "noise", "garbage", "deaf", "connections", "hoard":
            with self.subTest(way):
                shutil.rmtree(self.traces, ignore_errors=True)
                with self.service(*SMALL, "--memory", "256K"), self.started("./liar", way) as liar:
                    self.reach(liar)
                    self.succeed("./client", "calls", "5000")
                    self.assertLessEqual(int(self.status()["memory used"]), 256 << 10)
                    self.finish(liar)
                self.expect_file("client", calls=5001, lost=0)
                for file in self.files("liar"):
                    self.assertEqual(self.info(file)["complete"], "yes")
                if way == "buffers":
                    self.expect_file("liar", records=1)
                    losses = self.stylet("info", str(self.files("liar")[0])).stdout
                    self.assertIn("loss: 1, buffers that claimed more", losses)
                    self.assertIn("loss: 1, buffers with a record that runs past", losses)
