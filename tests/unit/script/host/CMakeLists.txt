stylet_unit_tests(FILES script_host_test.c USES runtime_rig)
