add_library(drcov_tool SHARED tools/drcov/client.c tools/drcov/lcov.c)
target_link_libraries(drcov_tool PRIVATE client_headers base)
set_target_properties(drcov_tool PROPERTIES OUTPUT_NAME drcov LIBRARY_OUTPUT_DIRECTORY ${DR_ROOT}/tools/lib64/release)

add_executable(drcov2lcov tools/drcov/drcov2lcov.c tools/drcov/lcov.c)
target_link_libraries(drcov2lcov PRIVATE client_headers base dynamorio)
set_target_properties(drcov2lcov PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${DR_ROOT}/tools/bin64 BUILD_RPATH_USE_ORIGIN ON)
add_dependencies(product drcov_tool drcov2lcov)
