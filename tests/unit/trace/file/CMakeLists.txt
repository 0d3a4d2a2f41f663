add_library(trace_file_support STATIC support.c model.c)
target_link_libraries(trace_file_support PUBLIC trace_file)
target_compile_definitions(trace_file_support PUBLIC SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/samples/")

stylet_unit_tests(FILES trace_nesting_test.c trace_round_trip_test.c trace_damage_test.c trace_sample_test.c
	USES trace_file_support)
