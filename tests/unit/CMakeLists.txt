find_library(CMOCKA cmocka REQUIRED)

# One test program for each C file named.
function(stylet_unit_tests)
	cmake_parse_arguments(UNIT "" "" "FILES;USES" ${ARGN})
	foreach(file ${UNIT_FILES})
		get_filename_component(name ${file} NAME_WE)
		add_executable(${name} ${file})
		set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
		target_link_libraries(${name} PRIVATE ${UNIT_USES} ${CMOCKA})
		add_test(NAME ${name} COMMAND ${name})
		set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 300)
	endforeach()
endfunction()

# The folders here are those of src/.
file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt */*/CMakeLists.txt)
foreach(part ${parts})
	get_filename_component(folder ${part} DIRECTORY)
	add_subdirectory(${folder})
endforeach()
