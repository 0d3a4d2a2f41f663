"""A script's globals as metrics, read by the parser of Prometheus's own Python client."""
import contextlib
import http.client
import json
import re
import signal
import socket
import subprocess
from collections.abc import Iterator

from live import LiveTest, Running, wait_until
from support import PATIENCE_S, TARGET, Outcome

PARSER = """import json, sys
from prometheus_client.parser import text_string_to_metric_families as read
json.dump([(f.type, s.name, s.labels, s.value) for f in read(sys.stdin.buffer.read().decode()) for s in f.samples], sys.stdout)"""
Sample = tuple[str, str, dict[str, str], float]  # its family's type, its name, its labels and its value
# Each handler moves its globals in step. The first has a lock and the second has shards.
IN_STEP = f"""global calls, rows, a, b, sizes
    probe {TARGET} {{ calls++; rows[long_arg(2) % 7]++ }} probe {TARGET}.return {{ a++; sizes <<< 3; b += 2 }}"""


def parsed(text: bytes) -> list[Sample]:
    done = subprocess.run(["/usr/bin/python3", "-c", PARSER], input=text, stdout=subprocess.PIPE, check=True)
    return [(kind, name, labels, value) for kind, name, labels, value in json.loads(done.stdout)]


def buckets(samples: list[Sample]) -> dict[str, float]:
    return {labels["le"]: value for _, _, labels, value in samples if "le" in labels}


class Format(LiveTest):
    def metrics(self, script: str) -> list[Sample]:
        outcome = self.stylet("run", "-o", "/dev/null", "--prometheus", "m.prom", "-e", script + " probe begin { exit() }")
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        return parsed((self.folder / "m.prom").read_bytes())

    def test_types_and_names(self) -> None:
        self.assertEqual(self.metrics("""global calls, depth, reset, bytes_total, limit_of = 7, name, _hidden, unused, by, odd$name
            probe begin { calls++; calls += 2; depth++; depth -= 3; reset++; delete reset; bytes_total += limit_of; name = "x"
                          _hidden++; job = 1; kind = "k"; by[kind, job, ctime(0) == "", kind]++; odd$name = 1 }"""), [
            ("counter", "stylet_calls_total", {}, 3), ("gauge", "stylet_depth", {}, -2), ("gauge", "stylet_reset", {}, 0),
            ("counter", "stylet_bytes_total", {}, 7), ("gauge", "stylet_limit_of", {}, 7),
            ("gauge", "stylet_name_info", {"value": "x"}, 1),
            ("counter", "stylet_by_total", {"kind": "k", "key2": "1", "key3": "0", "key4": "k"}, 1),
            ("gauge", "stylet_odd_name", {}, 1)])

    def test_every_byte_gives_a_label_of_its_own(self) -> None:
        samples = self.metrics(r"""global a probe begin { for (i = 1; i < 256; i++) a[sprintf("%c", i)] = i
                                                          a["\\xff"] = 256; a["é\\n\"}"] = 257 }""")
        keys = {int(value): labels["key1"] for _, _, labels, value in samples}
        self.assertEqual(len(set(keys.values())), 257)
        self.assertEqual([keys[i] for i in (10, 27, 34, 92, 255, 256, 257)], ["\n", r"\x1b", '"', "\\", r"\xff", r"\x5cxff", 'é\\n"}'])

    def test_buckets_count_the_samples_up_to_their_bounds(self) -> None:
        usual, extreme = [0, 1, 2, 3, 4, 9, 10, 1023, 1024], [-2**63 + 1, -9, -8, -7, -1, 0, 2**50, 2**63 - 1]
        for values, asked, bounds in ((usual, "", 42), (extreme, "", 127), (usual + [-1], "@hist_linear(t, 0, 20, 5)", 7)):
            with self.subTest(values=values, asked=asked):
                samples = self.metrics(f"global t probe begin {{ {' '.join(f't <<< {value};' for value in values)} }}" +
                                       (f"probe end {{ print({asked}) }}" if asked else ""))
                found = buckets(samples)
                self.assertEqual(found, {bound: sum(bound == "+Inf" or value <= int(bound) for value in values) for bound in found})
                self.assertEqual(len(found), bounds)
                self.assertEqual(samples[-2:], [("histogram", "stylet_t_sum", {}, sum(values)),
                                                ("histogram", "stylet_t_count", {}, len(values))])

    def test_keys_that_come_to_one_name_are_one_series(self) -> None:
        script = f"global n probe {TARGET}, {TARGET}.return {{ n[usymname(uaddr())]++ }} probe {TARGET} {{ n[\"target\"]++ }}"
        self.stylet("run", "--prometheus", "m.prom", "-e", script, "--", self.build("workers.c"), "threads", "1", "5")
        samples = parsed((self.folder / "m.prom").read_bytes())
        self.assertEqual(len({labels["key1"] for _, _, labels, _ in samples}), len(samples))
        self.assertEqual(sum(value for _, _, _, value in samples), 15)

    def test_mistakes_are_refused_before_the_program_starts(self) -> None:
        def run(*options: str, script: str = "global n probe begin { n++ }") -> Outcome:
            return self.stylet("run", self.write("s.stp", script), *options, "--", "touch", "started")

        self.expect_refusal(run("--prometheus", "m", script="global t, t_sum probe begin { t <<< 1; t_sum = 1 }"), "stylet_t_sum")
        self.expect_refusal(run("--prometheus", "m", script="probe begin { }"), "no global")
        self.execute("sh", "-c", "echo precious >earlier")
        self.expect_refusal(run("--prometheus", "absent/m", "-o", "earlier"), "absent/m")
        self.expect_refusal(run("--prometheus", "."), "regular file")
        self.expect_refusal(run("--prometheus", "s.stp"), "overwrite the script")
        for output in ("m", "./m", str(self.folder / "m")):
            self.expect_refusal(run("--prometheus", "m", "-o", output), "same file")
        self.expect_refusal(run("--interval", "1s"), "--prometheus")
        for address in ("9100", ":9100", "127.0.0.1", "127.0.0.1:65536", "::1"):
            self.expect_refusal(run("--listen", address), "HOST:PORT")
        with socket.create_server(("127.0.0.1", 0)) as taken:
            self.expect_refusal(run("--listen", f"127.0.0.1:{taken.getsockname()[1]}", "-o", "earlier"), "in use")
        self.assertEqual((self.folder / "earlier").read_text(), "precious\n")
        self.assertFalse((self.folder / "started").exists())


class WhileRunning(LiveTest):
    @contextlib.contextmanager
    def exporting(self, *options: str) -> Iterator[Running]:
        with self.started(self.build("workers.c"), "threads", "2", str(10**13)) as program, \
                self.attached(program.pid, IN_STEP, *options) as stylet:
            yield stylet
            self.assertIsNone(program.poll())

    def calls_in(self, text: bytes) -> int:
        """Checks that the globals agree."""
        values = {name: int(value) for name, value in re.findall(r"(?m)^stylet_(\S+) (\d+)$", text.decode())}
        self.assertEqual(values["calls_total"], sum(value for name, value in values.items() if name.startswith("rows")))
        self.assertEqual([values[name] for name in ("b_total", "sizes_sum", "sizes_count", 'sizes_bucket{le="3"}')],
                         [factor * values["a_total"] for factor in (2, 3, 1, 1)])
        return values["calls_total"]

    def test_the_file_is_always_whole_and_ends_as_the_script_does(self) -> None:
        path, seen = self.folder / "live.prom", 0
        with self.exporting("--prometheus", path.name, "--interval", "10ms") as stylet:
            wait_until(path.exists, "there is a file")
            for _ in range(15):
                wait_until(lambda: self.calls_in(path.read_bytes()) > seen, "it has changed")
                seen = self.calls_in(path.read_bytes())
            outcome = stylet.finish(signal.SIGINT)
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        self.assertIn(f"calls={self.calls_in(path.read_bytes())}\n", outcome.stdout)
        self.assertEqual((path.stat().st_mode & 0o777, list(self.folder.glob(".stylet*"))), (0o644, []))

    def test_each_scrape_is_of_one_moment(self) -> None:
        with self.exporting("--listen", "127.0.0.1:0") as stylet:
            assert stylet.process.stderr
            port = int(re.findall(r"^stylet: serving http://127.0.0.1:(\d+)/metrics$", stylet.process.stderr.readline())[0])

            def ask(method: str, path: str) -> tuple[int, str | None, bytes]:
                with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)) as connection:
                    connection.request(method, path)
                    answer = connection.getresponse()
                    return answer.status, answer.getheader("Content-Type"), answer.read()

            with socket.create_connection(("127.0.0.1", port)):  # a client that never asks holds up nobody
                counts = [self.calls_in(ask("GET", "/metrics")[2]) for _ in range(15)]
            self.assertEqual(counts, sorted(counts))
            self.assertLess(counts[0], counts[-1])
            status, kind, text = ask("GET", "/metrics")
            self.assertEqual((status, kind), (200, "text/plain; version=0.0.4; charset=utf-8"))
            self.assertEqual(parsed(text)[0][:2], ("counter", "stylet_calls_total"))
            self.assertEqual((ask("GET", "/")[0], ask("POST", "/metrics")[0]), (404, 405))
            self.assertEqual(stylet.finish(signal.SIGINT).status, 0)

    def test_a_file_that_cannot_be_written_does_not_end_the_run(self) -> None:
        self.execute("mkdir", "kept")
        with self.running("./stylet", "run", "-e", 'global n probe begin { n++; println("ready") }', "--prometheus", "kept/m.prom",
                          "--interval", "10ms") as stylet:
            assert stylet.process.stderr
            wait_until((self.folder / "kept/m.prom").exists, "there is a file")
            (self.folder / "kept").rename(self.folder / "away")
            self.assertIn("the metrics are out of date", stylet.process.stderr.readline())
            self.execute("mkdir", "kept")
            wait_until((self.folder / "kept/m.prom").exists, "the file is back")
            self.assertEqual(stylet.finish(signal.SIGINT).status, 0)
