"""Configuration files, children, nudges, attach and detach, and the libraries for front ends."""
import os
import shlex
import shutil
from pathlib import Path

from deploying import DeployTest
from live import Running, changed_modules, wait_until
from support import STYLET_FAILED, Outcome


class Configuration(DeployTest):
    def test_register_and_unregister(self) -> None:
        self.expect_error("bin64/drinject true", "no configuration")
        self.expect_lines("bin64/drconfig -reg true -stats -c a.so -x 'two words'")
        self.assertEqual(os.listdir(self.configs), ["true.config64"])
        lines = ("DYNAMORIO_RUNUNDER=1", f"DYNAMORIO_LOGDIR={self.root}/logs",
                 f"DYNAMORIO_AUTOINJECT={self.root}/lib64/release/libdynamorio.so",
                 f"""DYNAMORIO_OPTIONS=-code_api -stats -client_lib64 '{self.folder}/a.so;0;"-x" "two words"'""")
        self.assertEqual(tuple((self.configs / "true.config64").read_text().splitlines()), lines)
        self.expect_lines("bin64/drconfig -isreg true", *lines)
        with open(self.configs / "true.config64") as opened_before:
            self.assertIn("WARNING: replaced", self.run_line("bin64/drconfig -reg true -c a.so new").stderr)
            self.assertEqual(tuple(opened_before.read().splitlines()), lines)
        self.expect_error("bin64/drconfig -reg true -c absent.so", "absent.so")
        self.expect_error("bin64/drconfig -reg true -c a.so 'line\nbreak'", "line break")
        self.expect_lines("bin64/drinject true", "true 0 [new]")
        self.expect_lines("bin64/drrun -c a.so own -- true", "true 0 [own]")
        self.expect_lines("bin64/drconfig -unreg true")
        for flag in ("-unreg", "-isreg"):
            self.expect_error(f"bin64/drconfig {flag} true", "not registered")

    def test_a_file_that_dynamorio_wrote(self) -> None:
        (self.folder / "a client.so").symlink_to("a.so")
        text = ("DYNAMORIO_RUNUNDER=1\nDYNAMORIO_LOGDIR=/opt/dr/bin64/../logs\n"
                "DYNAMORIO_AUTOINJECT=/opt/dr/bin64/../lib64/release/libdynamorio.so\n"
                f"""DYNAMORIO_OPTIONS=-code_api "-stack_size" "64K" -client_lib64 '{self.folder}/a client.so;0;"-x" "two words"' """
                f"""-client_lib32 "/a32.so;0;" -client_lib "{self.folder}/b.so;a1;?stack_size"\n""")
        for form in (text, "\ufeff" + "\r\n \r\n".join(reversed(text.splitlines())), f"# Mine\nOTHER=1\n\n{text}"):
            self.write_config("true.config64", form)
            self.expect_lines("bin64/drinject true", "true 0 [-x] [two words]", "true a1 [?stack_size]", "stack_size 65536")

    def test_a_wrong_line_is_named(self) -> None:
        for line, words in (("just words", "NAME=value"), ("DYNAMORIO_RUNUNDER=yes", "decimal"),
                            ("DYNAMORIO_OPTIONS=-fast", "-fast"), ("DYNAMORIO_OPTIONS='open", "not closed")):
            self.write_config("echo.config64", f"# A comment\r\n\r\n{line}\r\n")
            self.expect_error("bin64/drinject echo", "echo.config64:3: ", words)
        outcome = self.run_line("bin64/drrun -c a.so -- env echo native")
        self.assertEqual((outcome.status, outcome.stdout), (0, "env 0\nnative\n"))
        self.assertIn("echo.config64:3: ", outcome.stderr)

    def test_precedence(self) -> None:
        def run() -> str:
            once = f"[ ! -e '{self.configs}/once' ] || mv '{self.configs}/once' '{self.configs}'/true.$$.1config64"
            variable = self.config_for("environment").strip()
            return self.execute(*self.command("sh -c"), f'{once}; exec env "$0" bin64/drinject true', variable).stdout

        self.write_config("once", self.config_for("once"))
        self.write_config("true.config64", self.config_for("local"))
        self.write_config("default.0config64", self.config_for("default"))
        self.assertEqual([run(), run()], ["true 0 [once]\n", "true 0 [local]\n"])
        self.write_config("true.config64", "DYNAMORIO_RUNUNDER=1\n")
        self.assertEqual(run(), "true 0 [default]\n")
        (self.configs / "default.0config64").unlink()
        self.assertEqual(run(), "true 0 [environment]\n")

    def test_the_global_folder(self) -> None:
        if self.execute("unshare", "-rm", "mount", "-t", "tmpfs", "none", "/etc").status:
            self.skipTest("no user namespaces")
        script = """mount -t tmpfs none /etc
            bin64/drconfig -global -reg default -c a.so global-default
            mv /etc/dynamorio/default.config64 /etc/dynamorio/default.0config64; bin64/drinject true
            bin64/drconfig -reg default -c a.so default
            mv ~/.dynamorio/default.config64 ~/.dynamorio/default.0config64; bin64/drinject true
            bin64/drconfig -global -reg true -c a.so global; bin64/drinject true
            bin64/drrun -c a.so -- env -i /bin/true | tail -1
            bin64/drconfig -reg true -c a.so local; bin64/drinject true"""
        self.expect_lines(f"unshare -rm bash -ec {shlex.quote(script)}",
                          *(f"true 0 [{source}]" for source in ("global-default", "default", "global", "global", "local")))

    def test_where_the_folder_is(self) -> None:
        self.make_folder(self.home / "other")
        self.expect_lines("DYNAMORIO_CONFIGDIR='the home/other' bin64/drconfig -reg true -c a.so other")
        self.assertEqual(os.listdir(self.home / "other/.dynamorio"), ["true.config64"])
        self.expect_error("bin64/drinject true", "no configuration")
        self.expect_lines("DYNAMORIO_CONFIGDIR='the home/other' bin64/drrun -c a.so -- env -C / -i /bin/true",
                          "env 0", "true 0 [other]")
        self.expect_error("env -u HOME bin64/drconfig -reg true", "HOME")
        self.expect_lines("env -u HOME TMPDIR='the home' bin64/drrun -no_inject -c a.so -- printenv DYNAMORIO_CONFIGDIR",
                          str(self.home))
        self.assertEqual(len(list(self.configs.glob("printenv.*.1config64"))), 1)

    def test_a_program_that_links_the_runtime_starts_it(self) -> None:
        libraries = self.root / "lib64/release"
        linked = self.build("deployed.c", f"-L{libraries}", f"-Wl,--no-as-needed,-rpath,{libraries}", "-ldynamorio", name="linked")
        self.expect_lines(linked, "ready")
        self.expect_lines(f"bin64/drrun -static -c a.so exits -- {linked}", "linked 0 [exits]", "ready", "exit 0")
        self.assertEqual(os.listdir(self.configs), [])

    def test_what_another_user_could_have_planted_is_refused(self) -> None:
        file = self.write_config("true.config64", self.config_for())
        for path in (file, self.configs):
            before = path.stat()
            path.chmod(0o1777)
            self.expect_error("bin64/drinject true", f"refusing {path},", "other users")
            path.chmod(before.st_mode)
            if os.geteuid() == 0:
                os.chown(path, 12345, -1)
                self.expect_error("bin64/drinject true", f"refusing {path},", "another user")
                os.chown(path, before.st_uid, -1)
        self.expect_lines("bin64/drinject true", "true 0")
        self.configs.chmod(0o777)
        self.expect_error("bin64/drconfig -reg ls", "refusing")

    def test_children_inherit_unless_they_have_their_own(self) -> None:
        family = "-c a.so parent -- bash -c '(/bin/true); env -i /bin/echo; /bin/false; :'"
        self.expect_lines(f"bin64/drrun {family}", "bash 0 [parent]", "true 0 [parent]", "env 0 [parent]",
                          "echo 0 [parent]", "", "false 0 [parent]")
        self.expect_lines("bin64/drconfig -reg echo -c b.so own")
        self.expect_lines("bin64/drconfig -reg false -norun")
        for command in ("bin64/drrun", "./stylet exec"):
            self.expect_lines(f"{command} {family}", "bash 0 [parent]", "true 0 [parent]", "env 0 [parent]", "echo 0 [own]", "")
        self.expect_lines("bin64/drrun -no_follow_children -c a.so -- bash -c '/bin/true; /bin/echo; :'",
                          "bash 0", "echo 0 [own]", "")
        self.write_config("default.0config64", "DYNAMORIO_RUNUNDER=3\n")
        self.expect_lines("bin64/drrun -no_follow_children -c a.so -- env true", "env 0", "true 0")

    def test_a_link_goes_by_both_names(self) -> None:
        (self.folder / "link").symlink_to("/bin/true")
        for name in ("true", "link"):
            self.expect_lines(f"bin64/drconfig -reg {name} -c a.so {name}")
            self.assertIn(f" 0 [{name}]\n", self.run_line("bin64/drinject ./link").stdout)

    def test_a_script_goes_by_its_interpreter_too(self) -> None:
        self.write("script", "#!/bin/bash\n", 0o755)
        for name in ("bash", "script"):
            self.expect_lines(f"bin64/drconfig -reg {name} -c a.so {name}")
            self.expect_lines("bin64/drrun -c a.so -- env ./script", "env 0", f"bash 0 [{name}]")

    def test_a_32_bit_program(self) -> None:
        program = self.build("exit32.S", "-m32", "-nostdlib", "-static")
        self.expect_error(f"bin64/drrun -c a.so -- {program}", "32-bit")
        alone, child = self.execute(program), self.run_line(f"bin64/drrun -c32 absent.so -- -c64 a.so -- env {program}")
        self.assertEqual((child.status, child.stdout), (alone.status, f"env 0\n{alone.stdout}"))
        self.assertIn("32-bit", child.stderr)

    def test_nudges(self) -> None:
        with (self.waiting("bin64/drrun -client a.so 0 '' -client b.so 1f '' --") as first,
              self.waiting("./stylet exec -c a.so --") as second):
            for line, wanted in ((f"bin64/drnudgeunix -pid {first.pid} -client 0 5", "0 5"),
                                 (f"bin64/drnudgeunix -pid {first.pid} -client 1f ffffffffffffffff", "1f ffffffffffffffff"),
                                 (f"bin64/drconfig -nudge_pid {first.pid} 0 10", "0 10"),
                                 (f"./stylet nudge {first.pid} --client 31 16", "1f 10")):
                self.expect_lines(line)
                self.assertEqual(first.line(), f"nudge {wanted}")
            self.expect_lines(f"./stylet nudge {second.pid} 0x20")
            self.assertEqual(second.line(), "nudge 0 20")
            self.expect_lines(f"bin64/drconfig -nudge {self.program} 0 5")
            self.expect_error(f"bin64/drnudgeunix -pid {first.pid} -client 2 5", status=255)
            self.expect_error(f"bin64/drnudgeunix -pid {first.pid} -type reset", "not supported")
            for program in (first, second):
                self.expect_success(program, "nudge 0 5\n")

    def test_nudging_all_in_a_namespace(self) -> None:
        isolated = "unshare -rpf --mount-proc"
        if self.run_line(f"{isolated} true").status:
            self.skipTest("no user namespaces")
        script = f"""coproc bin64/drrun -c a.so -- ./{self.program}
            read -u $COPROC; read -u $COPROC; bin64/drconfig -nudge_all 0 7; head -1 <&$COPROC"""
        self.expect_lines(f"{isolated} bash -ec {shlex.quote(script)}", "nudge 0 7")

    def test_a_namespace_takes_no_other_users_folder(self) -> None:
        stranger, folder = "unshare --map-user=54321", Path("/tmp/stylet-54321")
        if self.run_line(f"{stranger} true").status:
            self.skipTest("no user namespaces")
        self.addCleanup(shutil.rmtree, folder, ignore_errors=True)
        self.assertEqual(self.run_line(f"{stranger} bin64/drrun -c a.so -- true").status, 0)
        self.assertFalse(folder.exists())

    def test_a_process_without_a_host_is_unharmed(self) -> None:
        with self.waiting() as program:
            for line, status in ((f"bin64/drnudgeunix -pid {program.pid} -client 0 5", 255),
                                 (f"bin64/drconfig -detach {program.pid}", 1), (f"bin64/drconfig -nudge {self.program} 0 5", 1),
                                 (f"./stylet nudge {program.pid} 5", STYLET_FAILED)):
                self.expect_error(line, "client", status=status)
            self.expect_lines(f"bin64/drview -pid {program.pid}", f"PID {program.pid}, Process {self.program}, running natively")
            self.expect_success(program)

    def test_attach_and_detach(self) -> None:
        with self.waiting() as program:
            pid = program.pid
            for attach, detach in ((f"bin64/drrun -attach {pid} -skip_syscall -no_wait", f"bin64/drconfig -detach {pid}"),
                                   (f"./stylet exec -p {pid}", f"./stylet detach {pid}")):
                self.expect_lines(f"{attach} -c a.so exits")
                self.assertEqual(program.line(), f"{self.program} 0 [exits]")
                self.expect_lines(f"bin64/drview -exe {self.program} -nopid", f"Process {self.program}, running Stylet (patch: a.so)")
                self.assertRegex(self.stylet("ps").stdout, rf"\b{pid} +- deployed.* \(patch: a.so\)\n")
                self.expect_lines(detach)
                self.assertEqual((program.line(), program.ask(""), changed_modules(pid)), ("exit 0", str(pid), []))
            with self.started(*self.command(f"bin64/drrun -attach {pid} -pidfile attached -c a.so")) as drrun:
                self.assertEqual(program.line(), f"{self.program} 0")
                wait_until((self.folder / "attached").exists, "it has attached")
                self.assertIsNone(drrun.poll())
                self.expect_success(program)
                self.assertEqual(Running(drrun).finish(), Outcome(0, "", ""))

    def test_attaching_the_code_cache(self) -> None:
        with self.waiting() as program:
            with self.started(*self.command(f"bin64/drrun -attach {program.pid} -no_wait -c samples/bin64/libbbsize.so")) as drrun:
                self.assertEqual(Running(drrun).finish(), Outcome(0, "", ""))
            self.assertEqual(program.ask(""), str(program.pid))
            self.expect_lines(f"bin64/drnudgeunix -pid {program.pid} -type detach")
            outcome = program.finish()
            self.assertEqual(outcome.status, 0)
            self.assertRegex(outcome.stdout + outcome.stderr, r"blocks\D*[1-9]")

    def test_a_waiting_exec_stands_for_its_program(self) -> None:
        with self.waiting("./stylet exec -c a.so exits --") as program:
            pid = program.ask("")
            self.assertRegex(self.stylet("ps").stdout, rf"\b{pid} +{program.pid} deployed")
            self.expect_lines(f"./stylet detach {program.pid}")
            self.assertEqual((program.line(), program.ask("")), ("exit 0", pid))
            self.expect_success(program)

    def test_the_libraries(self) -> None:
        calls = self.build("front_end_calls.c", "-O0", f"-I{self.root}/include", f"-L{self.root}/lib64", "-ldrconfiglib",
                           "-ldrinjectlib", "-ldrfrontendlib")
        self.expect_lines(f"{calls} files {self.root} a.so")
        self.expect_lines(f"{calls} exec {self.root} a.so", "false 7 [by] [library]", status=1)
        with self.waiting() as program:
            self.expect_lines(f"{calls} attach {self.root} a.so {program.pid}")
            self.expect_success(program, f"{self.program} 7 [by] [library]\nnudge 7 1\nnudge 7 2\n")
