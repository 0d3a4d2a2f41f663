"""The CMake package, used by a project outside this one."""
import subprocess

from support import ENVIRONMENT, ROOT, ClientTest, Outcome


class PackageTest(ClientTest):
    def configure(self, version: str = "11.3", extension: str = "drmgr") -> "subprocess.CompletedProcess[str]":
        return subprocess.run(["cmake", "-S", ROOT / "tests/e2e/clients/project", "-B", self.folder / "my build",
                               f"-DDynamoRIO_DIR={self.root}/cmake", f"-DWANTED={version}", f"-DEXTENSION={extension}"],
                              env=ENVIRONMENT, capture_output=True, text=True, check=False)

    def test_each_way_of_linking_runs(self) -> None:
        configured = self.configure()
        self.assertEqual((configured.returncode, configured.stderr), (0, ""))
        subprocess.run(["cmake", "--build", self.folder / "my build"], env=ENVIRONMENT, stdout=subprocess.DEVNULL,
                       check=True)
        self.assertEqual(self.stylet("exec", "-c", "my build/libshared_client.so", "--", "true"),
                         Outcome(0, "threads: 1\n", ""))
        self.assertEqual(self.execute("my build/with_client"), Outcome(0, "threads: 1\n" * 2, ""))
        self.assertEqual(self.execute("my build/alone"), Outcome(0, "1 1 0\nin %rax\n", ""))
        self.assertEqual(self.execute("env", "HOME=.", "my build/front_end", str(self.root), "-ops", "",
                                      "my build/libshared_client.so", "--", "true"), Outcome(0, "threads: 1\n", ""))
        self.assertEqual(self.execute("env", "HOME=.", "dynamorio/bin64/drrun", "-static", "-mode", "probe", "my build/with_client"),
                         Outcome(0, "threads: 1\n", ""))
        self.assertEqual(self.execute("my build/decoder"), Outcome(0, "%rax", ""))

    def test_versions_and_extensions_are_checked(self) -> None:
        for version, is_accepted in (("2.9", False), ("3.0", True), ("11.91", True), ("12", False)):
            with self.subTest(version):
                self.assertEqual(self.configure(version).returncode == 0, is_accepted)
        self.assertIn('no extension "drnothing"', self.configure(extension="drnothing").stderr)
        self.assertIn("lacks the extension drbbdup", self.configure(extension="drbbdup").stderr)
