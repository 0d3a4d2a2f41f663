# The public library, which other people's programs link: it uses libc alone.
add_library(trace_client OBJECT calls.c events.c)
set_target_properties(trace_client PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)

add_library(stylet-trace-static STATIC $<TARGET_OBJECTS:trace_client>)
add_library(stylet-trace SHARED $<TARGET_OBJECTS:trace_client>)
set_target_properties(stylet-trace stylet-trace-static PROPERTIES OUTPUT_NAME stylet-trace
	ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
set_target_properties(stylet-trace PROPERTIES SOVERSION 0)
# Its handlers for exit and for the end of a thread must outlast dlclose().
target_link_options(stylet-trace PRIVATE LINKER:-z,nodelete LINKER:-z,defs -fno-sanitize=all)

configure_file(stylet_trace.h ${CMAKE_BINARY_DIR}/include/stylet_trace.h COPYONLY)
