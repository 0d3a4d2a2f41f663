add_library(script_support STATIC dump.c support.c pretend.c)
target_link_libraries(script_support PUBLIC script_host)
# Most rows of the tables have no options.
target_compile_options(script_support PUBLIC -Wno-missing-field-initializers)

stylet_unit_tests(FILES language_test.c library_test.c complaint_test.c lowering_test.c script_limits_test.c
	USES script_support)

# It reads its own debug information.
stylet_unit_tests(FILES target_test.c USES script_support)
target_compile_options(target_test PRIVATE -g -O2 -fno-sanitize=all)
