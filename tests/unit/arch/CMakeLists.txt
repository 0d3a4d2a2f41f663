stylet_unit_tests(FILES access_test.c relocate_test.c USES arch)
