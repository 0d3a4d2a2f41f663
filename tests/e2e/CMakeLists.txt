find_program(PYTHON python3 REQUIRED)

# Runs a unittest module or class. Further arguments are NAME=VALUE, for its environment.
function(stylet_e2e_test name unit)
	add_test(NAME ${name}
		COMMAND ${CMAKE_COMMAND} -E env STYLET=${CMAKE_BINARY_DIR}/bin/stylet ${ARGN} ${PYTHON} -B -m unittest ${unit}
		WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
	set_tests_properties(${name} PROPERTIES LABELS e2e TIMEOUT 600)
endfunction()

add_executable(plotted_trace programs/plotted_trace.c)
target_link_libraries(plotted_trace PRIVATE trace_file)

file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
list(REMOVE_ITEM modules test_cases.py)
foreach(module ${modules})
	string(REGEX REPLACE "^test_(.*)\\.py$" "\\1" name ${module})
	stylet_e2e_test(e2e.${name} test_${name})
endforeach()

add_library(cases MODULE clients/cases.c)
target_link_libraries(cases PRIVATE client_headers)

set(case_folder ${PROJECT_SOURCE_DIR}/tests/cases/probes)
file(GLOB cases CONFIGURE_DEPENDS RELATIVE ${case_folder} ${case_folder}/*)
foreach(case ${cases})
	stylet_e2e_test(case.${case} test_cases CASE=${case})
endforeach()
