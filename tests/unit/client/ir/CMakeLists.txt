stylet_unit_tests(FILES ir_round_trip_test.c ir_macros_test.c ir_interface_test.c USES drdecode base)
target_include_directories(ir_macros_test PRIVATE ${IR_GENERATED})
# It has a function for each macro.
target_compile_options(ir_macros_test PRIVATE -O0 -g0 -fno-sanitize=all)
