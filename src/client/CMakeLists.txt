# libdynamorio: the host, both engines, the interface and its extensions. The build leaves a tree that stands in
# for a DynamoRIO installation.
set(DR_ROOT ${CMAKE_BINARY_DIR}/dynamorio CACHE INTERNAL "")
set(DR_LIB ${DR_ROOT}/lib64/release CACHE INTERNAL "")

add_library(client_headers INTERFACE)
target_include_directories(client_headers INTERFACE include include/ext ${DR_ROOT}/include)

file(MAKE_DIRECTORY ${DR_ROOT}/include ${DR_ROOT}/ext/include)
file(GLOB headers CONFIGURE_DEPENDS include/*.h)
foreach(header ${headers})
	configure_file(${header} ${DR_ROOT}/include/ COPYONLY)
endforeach()
file(GLOB headers CONFIGURE_DEPENDS include/ext/*.h)
foreach(header ${headers})
	configure_file(${header} ${DR_ROOT}/ext/include/ COPYONLY)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS
	host/core/*.c host/*.[cS] ir/*.c patching/*.c cache/*/*.c cache/*.[cS] footprint/*.c instrument/*.[cS] api/*.c probes/*.[cS]
	ext/*/*.[cS] lifecycle/*.[cS])
add_library(runtime OBJECT ${sources})
target_link_libraries(runtime PUBLIC client_headers deploy patch)

# For files that run while the program's vector registers and %fs are live.
set(PROGRAM_STATE_IS_LIVE -mgeneral-regs-only -fno-stack-protector -fno-builtin -fno-jump-tables -fno-strict-aliasing)

# A part that needs more than its sources says so in a part.cmake of its own.
file(GLOB parts CONFIGURE_DEPENDS */part.cmake ext/*/part.cmake tools/*/part.cmake)

add_library(dynamorio SHARED)
target_link_libraries(dynamorio PRIVATE runtime)
target_link_options(dynamorio PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:--build-id=sha1 LINKER:-Bsymbolic-functions LINKER:--exclude-libs,ALL)
set_target_properties(dynamorio PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${DR_LIB})
add_dependencies(product dynamorio)

foreach(part ${parts})
	include(${part})
endforeach()
include(package/package.cmake)
