"""`stylet leaks` on a program whose leaks are known by construction."""
import re

from live import changed_modules, status_of, wait_until
from support import PATIENCE_S, StyletTest

# By function: bytes and blocks.
LEAKS = {"malloc": (3003, 3), "calloc": (2002, 1), "realloc": (3003, 1), "realloc_null": (4004, 1),
         "reallocarray": (5005, 1), "aligned_alloc": (6016, 1), "memalign": (7007, 1), "valloc": (8008, 1),
         "pvalloc": (9009, 1), "new": (10010, 1), "failed_realloc": (11011, 1), "failed_reallocarray": (12012, 1),
         "posix_memalign": (13013, 1), "in_child": (14014, 1)}


class Leaks(StyletTest):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        cls.build("leaky.cc", "-g")

    def check(self, report: str) -> None:
        stacks = [(int(size), int(blocks), frames) for size, blocks, frames in
                  re.findall(r"(?m)^(\d+) bytes? in (\d+) blocks?\n((?: .*\n)+)", report)]
        ours = [(name, (size, blocks)) for size, blocks, frames in stacks
                for name in re.findall(r"leak_(\w+)\+0x\w+ at \S*leaky.cc:\d+", frames)]
        self.assertEqual(sorted(ours), sorted(LEAKS.items()))
        self.assertNotIn("churn", report)
        sizes = [size for size, _, _ in stacks]
        self.assertEqual(sizes, sorted(sizes, reverse=True))
        self.assertIn(f"outstanding: {sum(sizes)} bytes in {sum(blocks for _, blocks, _ in stacks)} blocks", report)

    def test_launch(self) -> None:
        outcome = self.stylet("leaks", "--", "./leaky")
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))
        self.check(outcome.stdout)

    def test_attach_with_a_copy_of_the_script(self) -> None:
        script = self.stylet("leaks", "--script").stdout + 'probe timer.ms(1) { if (!told++) warn("attached") }'
        with self.started("./leaky", "wait") as program:
            assert program.stdout
            program.stdout.readline()
            with self.started("./stylet", "run", self.write("copy.stp", "global told\n" + script),
                              "-p", str(program.pid)) as stylet:
                assert stylet.stderr
                self.assertIn("attached", stylet.stderr.readline())
                program.communicate("\n", timeout=PATIENCE_S)
                self.check(stylet.communicate(timeout=PATIENCE_S)[0])
        self.assertEqual(program.returncode, 0)

    def test_attach(self) -> None:
        with self.started("./leaky", "wait") as program:
            assert program.stdout
            program.stdout.readline()
            with self.started("./stylet", "leaks", "-p", str(program.pid)) as stylet:
                wait_until(lambda: changed_modules(program.pid) and status_of(program.pid, "TracerPid") == "0",
                           "the probes are in")
                program.communicate("\n", timeout=PATIENCE_S)
                self.check(stylet.communicate(timeout=PATIENCE_S)[0])
        self.assertEqual((program.returncode, stylet.returncode), (0, 0))

    def test_smaller_stacks_are_counted(self) -> None:
        report = self.stylet("leaks", "-G", "top=2", "--", "./leaky").stdout
        self.assertEqual(len(re.findall(r"(?m)^\d+ bytes in", report)), 2)
        self.assertRegex(report, r"1\d smaller stacks not shown")

    def test_misuse(self) -> None:
        self.expect_refusal(self.stylet("leaks"), "-p PID")
        self.expect_refusal(self.stylet("leaks", "./leaky"), "after --")
