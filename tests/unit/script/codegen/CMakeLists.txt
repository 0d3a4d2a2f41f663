add_library(codegen_rig STATIC build.c random_program.c rig.c rig_entry.S)
target_link_libraries(codegen_rig PUBLIC codegen ${CMOCKA})
stylet_unit_tests(FILES codegen_random_test.c codegen_thunk_test.c USES codegen_rig script_host)
