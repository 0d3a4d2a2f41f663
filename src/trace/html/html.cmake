# Embeds the page in the library, with the modules of d3 that it needs, each after those that it needs itself.
set(d3_modules array collection color dispatch ease format time timer interpolate selection time-format
	drag transition axis hierarchy scale zoom)
set(STYLET_NODE_MODULES /usr/share/nodejs CACHE PATH "The folder that holds d3-zoom and the other modules of d3 5")

set(d3_files "")
foreach(module ${d3_modules})
	set(folder ${STYLET_NODE_MODULES}/d3-${module})
	if(NOT EXISTS ${folder}/dist/d3-${module}.min.js)
		message(FATAL_ERROR "${folder} is missing: install node-d3-${module}, or set STYLET_NODE_MODULES")
	endif()
	# Debian moves a package's licence.
	set(licence ${folder}/LICENSE)
	if(NOT EXISTS ${licence})
		set(licence /usr/share/doc/node-d3-${module}/copyright)
	endif()
	list(APPEND d3_files ${folder}/dist/d3-${module}.min.js ${licence})
endforeach()

set(page ${CMAKE_CURRENT_BINARY_DIR}/page.html)
file(GLOB page_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/page/*)
add_custom_command(OUTPUT ${page}
	COMMAND ${CMAKE_CURRENT_LIST_DIR}/assemble ${page} ${d3_files}
	DEPENDS ${CMAKE_CURRENT_LIST_DIR}/assemble ${page_sources} ${d3_files}
	VERBATIM)
target_sources(trace_html PRIVATE ${CMAKE_CURRENT_LIST_DIR}/page.S ${page})
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/page.S PROPERTIES
	INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}
	OBJECT_DEPENDS ${page})
