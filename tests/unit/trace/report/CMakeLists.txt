stylet_unit_tests(FILES trace_profile_test.c trace_text_test.c USES trace_export)

# For the end-to-end tests.
add_executable(modelled_trace modelled_trace.c)
target_link_libraries(modelled_trace PRIVATE trace_file)
