# The rest of a DynamoRIO installation: the CMake package, the static library, and the names by which clients
# link to extensions. Those are all in the one library, so their own files are links or empty.
set(DR_EXTENSIONS drmgr drreg drx drutil drwrap drsyms drcovlib)
set(folder ${DR_ROOT}/ext/lib64/release)
file(MAKE_DIRECTORY ${folder} ${DR_LIB})
file(CREATE_LINK release ${DR_ROOT}/lib64/debug SYMBOLIC)
file(CREATE_LINK release ${DR_ROOT}/ext/lib64/debug SYMBOLIC)
set(empty_archives drcontainers)
foreach(name ${DR_EXTENSIONS})
	file(CREATE_LINK ../../../lib64/release/libdynamorio.so ${folder}/lib${name}.so SYMBOLIC)
	list(APPEND empty_archives ${name}_static ${name}_drstatic)
endforeach()
foreach(name ${empty_archives})
	file(GENERATE OUTPUT ${folder}/lib${name}.a CONTENT "!<arch>\n")
endforeach()

# Appends the archives that a target links to, at any depth, and the system's shared libraries.
function(gather_archives target)
	get_target_property(used ${target} INTERFACE_LINK_LIBRARIES)
	foreach(library ${used})
		if(library MATCHES "\\.a$")
			list(APPEND archives ${library})
		elseif(library MATCHES "/lib([^/]*)\\.so$")
			list(APPEND DR_SYSTEM_LIBRARIES ${CMAKE_MATCH_1})
		elseif(TARGET ${library})
			get_target_property(type ${library} TYPE)
			if(type STREQUAL STATIC_LIBRARY)
				list(APPEND archives $<TARGET_FILE:${library}>)
				gather_archives(${library})
			endif()
		endif()
	endforeach()
	list(REMOVE_DUPLICATES archives)
	list(REMOVE_DUPLICATES DR_SYSTEM_LIBRARIES)
	set(archives ${archives} PARENT_SCOPE)
	set(DR_SYSTEM_LIBRARIES ${DR_SYSTEM_LIBRARIES} PARENT_SCOPE)
endfunction()

set(archives "")
set(DR_SYSTEM_LIBRARIES "")
gather_archives(runtime)
get_target_property(wraps dynamorio LINK_OPTIONS)
list(FILTER wraps INCLUDE REGEX "--wrap")
list(TRANSFORM wraps REPLACE "^LINKER:" "-Wl,")
add_custom_command(OUTPUT ${DR_LIB}/libdynamorio_static.a
	COMMAND ${CMAKE_COMMAND} -E env CC=${CMAKE_C_COMPILER} ${PROJECT_SOURCE_DIR}/scripts/static-library
		${DR_LIB}/libdynamorio_static.a $<TARGET_FILE:dynamorio>
		${wraps} $<TARGET_OBJECTS:runtime> -Wl,--start-group ${archives} -Wl,--end-group
	DEPENDS dynamorio ${PROJECT_SOURCE_DIR}/scripts/static-library
	COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(dynamorio_static DEPENDS ${DR_LIB}/libdynamorio_static.a)
add_dependencies(product dynamorio_static)

foreach(file DynamoRIOConfig.cmake DynamoRIOConfigVersion.cmake)
	configure_file(package/${file}.in ${DR_ROOT}/cmake/${file} @ONLY)
endforeach()
