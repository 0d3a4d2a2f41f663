# Embeds the library's .stp files in the compiler.
file(GLOB library_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.stp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${library_files})

set(library_rows "")
foreach(path ${library_files})
	get_filename_component(name ${path} NAME)
	file(READ ${path} bytes HEX)
	string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
	string(APPEND library_rows "\t{ \"<library>/${name}\", \"${bytes}\" },\n")
endforeach()
file(CONFIGURE OUTPUT library_files.c @ONLY CONTENT [[
#include "script/library/library.h"

const struct library_file library_files[] = {
@library_rows@	{ 0 },
};
]])

target_sources(script PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/library_files.c)
target_link_libraries(script PUBLIC ${LIBIBERTY})
