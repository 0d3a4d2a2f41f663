find_package(Threads REQUIRED)
find_library(ZYDIS Zydis REQUIRED)
find_library(LIBDW dw REQUIRED)
find_library(LIBELF elf REQUIRED)
find_library(LIBIBERTY iberty REQUIRED)
find_library(LIBZ z REQUIRED)
find_library(LIBZSTD libzstd.a REQUIRED)
find_library(LIBXXHASH libxxhash.a REQUIRED)

# A library of all the C files in some folders.
function(stylet_part name)
	cmake_parse_arguments(PART "" "" "FOLDERS;USES" ${ARGN})
	list(TRANSFORM PART_FOLDERS APPEND "/*.c")
	file(GLOB sources CONFIGURE_DEPENDS ${PART_FOLDERS})
	add_library(${name} STATIC ${sources})
	target_link_libraries(${name} PUBLIC ${PART_USES})
endfunction()

# Adds a folder's .stp files to a target, as an array of the `struct embedded_file` of base/embedded.h.
function(stylet_embed target array folder name_prefix)
	file(GLOB paths CONFIGURE_DEPENDS ${folder}/*.stp)
	set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${paths})
	set(rows "")
	foreach(path ${paths})
		get_filename_component(name ${path} NAME)
		file(READ ${path} bytes HEX)
		string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
		string(APPEND rows "\t{ \"${name_prefix}${name}\", \"${bytes}\" },\n")
	endforeach()
	file(CONFIGURE OUTPUT ${array}.c @ONLY CONTENT [[
#include "base/embedded.h"

const struct embedded_file @array@[] = {
@rows@	{ 0 },
};
]])
	target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${array}.c)
endfunction()

stylet_part(base FOLDERS base)
if(STYLET_SANITIZE)
	# Coverage guides the fuzzers. Tracing comparisons as well would make all that runs up to twice as slow.
	target_compile_options(base PUBLIC -fsanitize=address,undefined -fno-sanitize-recover=all
		"$<$<C_COMPILER_ID:Clang>:-fsanitize=fuzzer-no-link;-fno-sanitize-coverage=trace-cmp>")
endif()
stylet_part(deploy FOLDERS deploy USES process)
stylet_part(arch FOLDERS arch/x86_64 USES base ${ZYDIS})
stylet_part(symbols FOLDERS symbols USES base ${LIBDW} ${LIBELF} ${LIBIBERTY})
stylet_part(debug_info FOLDERS symbols/debug USES symbols arch ${LIBZ} ${LIBZSTD} ${CMAKE_DL_LIBS})
stylet_part(patch FOLDERS patch patch/analysis patch/plan USES symbols process arch)
stylet_part(process FOLDERS process USES arch)
stylet_part(inject FOLDERS client/inject USES process)
add_subdirectory(client/boot)
target_sources(inject PRIVATE client/inject/boot_image.S)
set_source_files_properties(client/inject/boot_image.S PROPERTIES
	INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/client/boot
	OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/client/boot/boot.bin)
add_dependencies(inject boot_image)
stylet_part(codegen FOLDERS script/codegen USES arch)
stylet_part(script FOLDERS script script/compiled script/tree script/parse script/check script/lower script/target USES debug_info)
stylet_part(script_host FOLDERS script/host runtime USES script debug_info Threads::Threads)
stylet_part(trace_file FOLDERS trace/file USES arch ${LIBZSTD} ${LIBXXHASH} ${LIBIBERTY})
stylet_part(trace_report FOLDERS trace/report USES trace_file)
stylet_part(trace_export FOLDERS trace/export USES trace_report ${LIBZ} ${CMAKE_DL_LIBS})
stylet_part(trace_html FOLDERS trace/html USES trace_report)
stylet_part(trace_service FOLDERS trace/service USES trace_file process ${LIBIBERTY} Threads::Threads)

stylet_embed(script library_files script/library "<library>/")
include(trace/html/html.cmake)
add_subdirectory(agent)
add_subdirectory(trace/client)
add_subdirectory(client)
include(frontends/frontends.cmake)

stylet_part(control FOLDERS control control/select control/inject control/results USES patch codegen script_host trace_service Threads::Threads ${CMAKE_DL_LIBS})
target_sources(control PRIVATE control/inject/agent_image.S)
set_source_files_properties(control/inject/agent_image.S PROPERTIES
	INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/agent
	OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/agent/agent.bin)
add_dependencies(control agent_image)

file(GLOB commands CONFIGURE_DEPENDS cli/*.c cli/common/*.c)
add_executable(stylet ${commands})
target_compile_definitions(stylet PRIVATE STYLET_VERSION="${PROJECT_VERSION}")
target_link_libraries(stylet PRIVATE control frontends trace_file trace_export trace_html)
add_dependencies(product stylet)
stylet_embed(stylet shipped_scripts cli/scripts "")
