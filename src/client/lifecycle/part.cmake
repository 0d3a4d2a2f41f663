set_property(SOURCE lifecycle/agent_link.c lifecycle/app_steps.c lifecycle/detaching.c lifecycle/ending.c lifecycle/following.c
	APPEND PROPERTY COMPILE_OPTIONS ${PROGRAM_STATE_IS_LIVE})

set_source_files_properties(lifecycle/agent_image.S PROPERTIES
	INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/src/agent OBJECT_DEPENDS ${PROJECT_BINARY_DIR}/src/agent/agent.bin)
add_dependencies(runtime agent_image)

# Its libraries must be the system's, whatever LD_LIBRARY_PATH the program has. Only DT_RPATH comes before that.
get_filename_component(system_libraries ${LIBELF} DIRECTORY)
add_executable(stylet-host lifecycle/program/main.c)
target_link_libraries(stylet-host PRIVATE dynamorio client_headers)
target_compile_options(stylet-host PRIVATE -fno-builtin)
target_link_options(stylet-host PRIVATE LINKER:--disable-new-dtags LINKER:-z,now)
set_target_properties(stylet-host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${DR_LIB} ENABLE_EXPORTS ON
	BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN;${system_libraries}")
add_dependencies(product stylet-host)
