# Only the one file, so that the sanitized build needs no agent.
stylet_unit_tests(FILES clock_test.c USES arch)
target_sources(clock_test PRIVATE ${PROJECT_SOURCE_DIR}/src/control/clock.c)
