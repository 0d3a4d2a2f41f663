stylet_unit_tests(FILES clock_test.c USES control)
