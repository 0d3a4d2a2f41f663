find_program(PYTHON python3 REQUIRED)

# A few rounds of each; `make stress` runs a thousand.
foreach(class Redis Spinner Go)
	string(TOLOWER ${class} name)
	add_test(NAME stress.${name}
		COMMAND ${CMAKE_COMMAND} -E env STYLET=${CMAKE_BINARY_DIR}/bin/stylet ROUNDS=12
			PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/e2e ${PYTHON} -B -m unittest stress.${class}
		WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
	set_tests_properties(stress.${name} PROPERTIES LABELS stress TIMEOUT 600)
endforeach()

add_test(NAME stress.stock_in_cache
	COMMAND ${CMAKE_COMMAND} -E env STYLET=${CMAKE_BINARY_DIR}/bin/stylet
		PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/e2e ${PYTHON} -B -m unittest stock_in_cache.Programs
	WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(stress.stock_in_cache PROPERTIES LABELS stress TIMEOUT 600)
