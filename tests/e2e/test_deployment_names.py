"""Every Linux function, macro and sample that DynamoRIO's manual on deployment names."""
import subprocess

from support import ClientTest

FUNCTIONS = """disassemble_set_syntax dr_allow_unsafe_static_behavior dr_app_cleanup dr_app_running_under_dynamorio
dr_app_setup dr_app_setup_and_start dr_app_start dr_app_stop dr_app_stop_and_cleanup dr_app_stop_and_cleanup_with_stats
dr_app_take_over dr_custom_alloc dr_fprintf dr_get_option_array dr_global_alloc dr_insert_call_instrumentation
dr_insert_cbr_instrumentation dr_insert_clean_call dr_insert_mbr_instrumentation dr_insert_ubr_instrumentation
dr_is_notify_on dr_log dr_messagebox dr_nonheap_alloc dr_prepare_for_call dr_printf dr_register_nudge_event
dr_register_process dr_register_trace_event dr_set_process_exit_behavior dr_swap_to_clean_stack dr_thread_alloc
dr_unlink_flush_region""".split()
VALUES = ("DR_ALLOC_CACHE_REACHABLE", "DR_LOG_ALL", "sizeof(dr_disasm_flags_t)", "sizeof(tracedump_file_header_t)",
          "sizeof(&dr_client_main)")
HEADERS = ("dr_api.h", "dr_config.h", "dr_frontend.h", "dr_inject.h", "dr_tools.h")
FILES = ("bin64/drconfig", "bin64/drinject", "bin64/drnudgeunix", "bin64/drrun", "cmake/DynamoRIOConfig.cmake",
         "samples/CMakeLists.txt", "samples/bbsize.c", "samples/bin64/libbbsize.so", "samples/bin64/tracedump")
CMAKE_FUNCTIONS = ("configure_DynamoRIO_client", "configure_DynamoRIO_static", "use_DynamoRIO_extension",
                   "use_DynamoRIO_static_client")


class DeploymentNames(ClientTest):
    def test_a_program_that_uses_them_all_links(self) -> None:
        source = "".join(f'#include "{header}"\n' for header in HEADERS) + f"""DR_DISALLOW_UNSAFE_STATIC
            void *functions[] = {{ {", ".join(f"(void *){name}" for name in FUNCTIONS)} }};
            size_t values[] = {{ {", ".join(VALUES)} }};
            int main(void) {{ return 0; }}"""
        built = subprocess.run(["gcc", "-Werror", "-DLINUX", "-DX86_64", "-Iinclude", "-xc", "-", "-o", "../all", "-Llib64",
                                "-Llib64/release", "-ldynamorio", "-ldrconfiglib"],
                               cwd=self.root, input=source, capture_output=True, text=True)
        self.assertEqual((built.returncode, built.stderr), (0, ""))

    def test_the_files_are_there(self) -> None:
        self.assertEqual([name for name in FILES if not (self.root / name).is_file()], [])

    def test_the_package_has_its_functions(self) -> None:
        package = (self.root / "cmake/DynamoRIOConfig.cmake").read_text()
        for name in CMAKE_FUNCTIONS:
            self.assertRegex(package, rf"(?m)^(function|macro)\({name}\b")
