find_package(Threads REQUIRED)
find_library(ZYDIS Zydis REQUIRED)
find_library(LIBDW dw REQUIRED)
find_library(LIBELF elf REQUIRED)
find_library(LIBIBERTY iberty REQUIRED)

# A library of all the C files in some folders.
function(stylet_part name)
	cmake_parse_arguments(PART "" "" "FOLDERS;USES" ${ARGN})
	list(TRANSFORM PART_FOLDERS APPEND "/*.c")
	file(GLOB sources CONFIGURE_DEPENDS ${PART_FOLDERS})
	add_library(${name} STATIC ${sources})
	target_link_libraries(${name} PUBLIC ${PART_USES})
endfunction()

stylet_part(base FOLDERS base)
if(STYLET_SANITIZE)
	target_compile_options(base PUBLIC -fsanitize=address,undefined -fno-sanitize-recover=all)
	target_link_options(base PUBLIC -fsanitize=address,undefined)
endif()
stylet_part(arch FOLDERS arch/x86_64 USES base ${ZYDIS})
stylet_part(symbols FOLDERS symbols USES base ${LIBDW} ${LIBELF} ${LIBIBERTY})
stylet_part(patch FOLDERS patch USES symbols process arch)
stylet_part(process FOLDERS process USES arch)
stylet_part(codegen FOLDERS script/codegen USES arch)
stylet_part(script FOLDERS script script/parse script/check script/lower USES base)
stylet_part(script_host FOLDERS script/host agent/runtime USES script)

include(script/library/library.cmake)
add_subdirectory(agent)

stylet_part(control FOLDERS control control/select control/inject USES patch codegen script_host Threads::Threads)
target_sources(control PRIVATE control/inject/agent_image.S)
set_source_files_properties(control/inject/agent_image.S PROPERTIES
	INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/agent
	OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/agent/agent.bin)
add_dependencies(control agent_image)

file(GLOB commands CONFIGURE_DEPENDS cli/*.c)
add_executable(stylet ${commands})
target_compile_definitions(stylet PRIVATE STYLET_VERSION="${PROJECT_VERSION}")
target_link_libraries(stylet PRIVATE control)
