set(samples ${CMAKE_CURRENT_SOURCE_DIR}/samples)
file(GLOB sample_sources CONFIGURE_DEPENDS samples/*)
add_custom_command(
	OUTPUT samples.built
	COMMAND ${samples}/build
	COMMAND ${CMAKE_COMMAND} -E touch samples.built
	DEPENDS ${sample_sources}
	VERBATIM)
add_library(debug_support STATIC support.c ../support.c samples.built)
target_link_libraries(debug_support PUBLIC debug_info)
target_compile_definitions(debug_support PUBLIC DEBUG_SAMPLES="${CMAKE_CURRENT_BINARY_DIR}/" DEBUG_SOURCES="${samples}/")

stylet_unit_tests(FILES debug_values_test.c debug_facts_test.c debug_damage_test.c USES debug_support)
