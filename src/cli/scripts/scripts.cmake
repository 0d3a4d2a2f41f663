# Embeds the short commands' .stp files in the executable.
file(GLOB script_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.stp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script_files})

set(script_rows "")
foreach(path ${script_files})
	get_filename_component(name ${path} NAME)
	file(READ ${path} bytes HEX)
	string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
	string(APPEND script_rows "\t{ \"${name}\", \"${bytes}\" },\n")
endforeach()
file(CONFIGURE OUTPUT shipped_scripts.c @ONLY CONTENT [[
#include "cli/short_command.h"

const struct shipped_script shipped_scripts[] = {
@script_rows@	{ 0 },
};
]])

target_sources(stylet PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/shipped_scripts.c)
