# Part of Stylet's build, and also a project of its own:
#     cmake -S samples -B out -DDynamoRIO_DIR=$PWD/build/dynamorio/cmake && cmake --build out
if(TARGET product)
	set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${DR_ROOT}/samples/bin64)
	set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${DR_ROOT}/samples/bin64)
else()
	cmake_minimum_required(VERSION 3.18)
	project(StyletSamples C)
	find_package(DynamoRIO REQUIRED)
endif()

# Builds NAME.c. Further arguments are the extensions that it uses.
function(add_sample name)
	add_library(${name} SHARED ${name}.c)
	if(TARGET product)
		target_link_libraries(${name} PRIVATE client_headers)
		add_dependencies(product ${name})
	else()
		configure_DynamoRIO_client(${name})
		foreach(extension ${ARGN})
			use_DynamoRIO_extension(${name} ${extension})
		endforeach()
	endif()
endfunction()

add_sample(count_calls)
add_sample(inject_faults drmgr drwrap)
add_sample(live_fix)
add_sample(nudged_probes)

add_executable(averages programs/averages.c)
if(TARGET product)
	add_dependencies(product averages)
endif()
