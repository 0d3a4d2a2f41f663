add_library(memtrace_tool SHARED tools/memtrace/tracer.c tools/memtrace/records.c)
target_link_libraries(memtrace_tool PRIVATE client_headers base)
set_target_properties(memtrace_tool PROPERTIES OUTPUT_NAME memtrace LIBRARY_OUTPUT_DIRECTORY ${DR_ROOT}/tools/lib64/release)

add_executable(memtrace tools/memtrace/front_end.c tools/memtrace/records.c)
target_link_libraries(memtrace PRIVATE trace_report)
set_target_properties(memtrace PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${DR_ROOT}/tools/bin64)
add_dependencies(product memtrace_tool memtrace)
