# Every build compiles the targets, so that they keep up with the code. Running them takes clang's sanitizers.
file(GLOB targets CONFIGURE_DEPENDS *.c)
add_library(fuzz_targets OBJECT ${targets})
target_compile_definitions(fuzz_targets PRIVATE SAMPLES="${CMAKE_CURRENT_BINARY_DIR}/")
target_link_libraries(fuzz_targets PUBLIC base client_headers)
if(NOT STYLET_SANITIZE OR NOT CMAKE_C_COMPILER_ID STREQUAL Clang)
	return()
endif()

set(src ${PROJECT_SOURCE_DIR}/src)
set(samples ${CMAKE_CURRENT_SOURCE_DIR}/samples)
set(debug_samples ${PROJECT_SOURCE_DIR}/tests/unit/symbols/debug/samples)
set(small -g -shared -fPIC -nostartfiles -Wl,-z,noseparate-code,-z,norelro)
file(GLOB sample_sources CONFIGURE_DEPENDS samples/*.S ${debug_samples}/*)
add_custom_command(
	OUTPUT gcc.so clang.so objects.so holes.so go.so
	COMMAND gcc -O2 ${small} -o gcc.so ${debug_samples}/first.c ${debug_samples}/second.c
	COMMAND clang -O1 -gdwarf-4 ${small} -o clang.so ${debug_samples}/first.c ${debug_samples}/second.c
	COMMAND g++ -O1 -fnon-call-exceptions ${small} -o objects.so ${debug_samples}/objects.cc
	COMMAND gcc ${small} -g0 -o holes.so ${samples}/holes.S
	COMMAND gcc ${small} -g0 -DTEXT_ADDRESS=0x400 -Wl,-Ttext=0x400 -o go.so ${samples}/go_table.S
	DEPENDS ${sample_sources}
	VERBATIM)

add_executable(fuzz gcc.so
	# The product builds these into libraries that cannot have sanitizers, or that need a host.
	${src}/trace/client/calls.c ${src}/trace/client/events.c
	${src}/client/cache/store/outline.c ${src}/client/host/kept_files.c
	${src}/client/tools/drcov/lcov.c ${src}/client/ext/drcovlib/table.c
	${src}/client/tools/memtrace/records.c)
set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fuzz PRIVATE fuzz_targets control deploy trace_export trace_html)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
# Those files also have functions that no target calls, and that need these.
foreach(name dr_write_file modules_print drsym_init drsym_exit drsym_enumerate_lines drsym_free_resources
	hashtable_init_ex hashtable_add hashtable_lookup hashtable_delete)
	target_link_options(fuzz PRIVATE LINKER:--defsym=${name}=expectation_failed)
endforeach()
foreach(name host_pause host_read host_read_string
	catalog_open find_process tracee_interrupt place_subject place_choice remove_probes exec_watch)
	target_link_options(fuzz PRIVATE LINKER:--wrap=${name})
endforeach()

add_test(NAME fuzz COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py $<TARGET_FILE:fuzz>)
set_tests_properties(fuzz PROPERTIES LABELS fuzz TIMEOUT 900)
