add_library(runtime_rig OBJECT rig.c)
target_link_libraries(runtime_rig PUBLIC script_host m)
foreach(name host_pause host_clock host_read host_read_string script_describe_place)
	target_link_options(runtime_rig INTERFACE LINKER:--wrap=${name})
endforeach()

stylet_unit_tests(USES runtime_rig FILES
	runtime_aggregate_test.c runtime_array_test.c runtime_floating_test.c runtime_queue_test.c runtime_text_test.c)
