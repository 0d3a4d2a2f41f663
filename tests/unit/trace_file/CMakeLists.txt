add_library(trace_literal STATIC literal.c)
target_include_directories(trace_literal PUBLIC ..)
target_link_libraries(trace_literal PUBLIC trace_file)
