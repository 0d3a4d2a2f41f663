# DynamoRIO's commands, the libraries for other front ends, and the tool files.
stylet_part(frontends FOLDERS frontends USES inject deploy)

set(folder ${CMAKE_CURRENT_LIST_DIR})
add_library(command_line STATIC
	${folder}/commands/flags.c ${folder}/commands/launching.c ${folder}/commands/messages.c ${folder}/commands/request.c)
target_compile_definitions(command_line PRIVATE STYLET_VERSION="${PROJECT_VERSION}")
target_link_libraries(command_line PUBLIC frontends)
foreach(command drrun drconfig drinject drnudgeunix drview)
	add_executable(${command} ${folder}/commands/${command}.c)
	target_link_libraries(${command} PRIVATE command_line)
	target_link_options(${command} PRIVATE LINKER:--as-needed)
	set_target_properties(${command} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${DR_ROOT}/bin64)
	add_dependencies(product ${command})
endforeach()

# Each library is one object that holds all it needs. Only the interface stays global, so no name of ours can
# clash with a front end's.
set(parts frontends inject deploy process arch base)
list(TRANSFORM parts REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
foreach(library drconfiglib drinjectlib drfrontendlib)
	add_library(${library}_interface OBJECT ${folder}/libraries/${library}.c)
	target_link_libraries(${library}_interface PRIVATE client_headers)
	set(archive ${DR_ROOT}/lib64/lib${library}.a)
	add_custom_command(OUTPUT ${archive}
		COMMAND ${CMAKE_LINKER} -r -o ${library}.o $<TARGET_OBJECTS:${library}_interface> ${archives}
		COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${library}.o
		COMMAND ${CMAKE_AR} rcs ${archive} ${library}.o
		DEPENDS ${library}_interface $<TARGET_OBJECTS:${library}_interface> ${parts}
		VERBATIM)
	add_custom_target(${library} DEPENDS ${archive})
	add_dependencies(product ${library})
endforeach()

file(MAKE_DIRECTORY ${DR_ROOT}/lib64 ${DR_ROOT}/logs ${DR_ROOT}/tools)
file(GLOB_RECURSE tool_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/client/tools/*.drrun64)
set(tool_names "")
foreach(tool_file ${tool_files})
	configure_file(${tool_file} ${DR_ROOT}/tools/ COPYONLY)
	get_filename_component(name ${tool_file} NAME_WLE)
	string(APPEND tool_names "${name}\n")
endforeach()
file(WRITE ${DR_ROOT}/tools/list64 "${tool_names}")
