add_library(inscount_tool SHARED tools/inscount/count.c tools/inscount/report.c)
target_link_libraries(inscount_tool PRIVATE client_headers base)
set_target_properties(inscount_tool PROPERTIES OUTPUT_NAME inscount LIBRARY_OUTPUT_DIRECTORY ${DR_ROOT}/tools/lib64/release)
add_dependencies(product inscount_tool)
