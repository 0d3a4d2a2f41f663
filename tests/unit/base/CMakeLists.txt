stylet_unit_tests(FILES base_test.c USES base)
