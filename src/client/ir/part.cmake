# Two programs generate sources from Zydis's tables: first the names of registers and opcodes, then with their help
# the macros and what the encoder needs.
set(IR_GENERATED ${CMAKE_BINARY_DIR}/generated CACHE INTERNAL "")
file(MAKE_DIRECTORY ${IR_GENERATED})

add_executable(ir_names ir/generate/names.c)
target_link_libraries(ir_names PRIVATE ${ZYDIS})
set(names ${DR_ROOT}/include/dr_ir_registers_x86.h ${DR_ROOT}/include/dr_ir_opcodes_x86.h ${IR_GENERATED}/ir_names.h)
add_custom_command(OUTPUT ${names} COMMAND ir_names ${names} DEPENDS ir_names)
add_custom_target(ir_name_headers DEPENDS ${names})

add_executable(ir_shapes ir/generate/shapes.c ir/generate/macros.c ir/generate/survey.c ir/meaning.c)
target_include_directories(ir_shapes PRIVATE include ${DR_ROOT}/include ${IR_GENERATED})
target_link_libraries(ir_shapes PRIVATE base ${ZYDIS})
add_dependencies(ir_shapes ir_name_headers)
set(shapes ${DR_ROOT}/include/dr_ir_macros_x86.h ${IR_GENERATED}/ir_shapes.c ${IR_GENERATED}/ir_macro_calls.h)
add_custom_command(OUTPUT ${shapes} COMMAND ir_shapes ${shapes} DEPENDS ir_shapes)
add_custom_target(ir_headers DEPENDS ${shapes})

set_target_properties(ir_names ir_shapes PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${IR_GENERATED})
add_dependencies(client_headers ir_headers)
target_include_directories(runtime PRIVATE ${IR_GENERATED})
target_sources(runtime PRIVATE ${IR_GENERATED}/ir_shapes.c)

# The same objects with no host, for programs that only decode and encode.
add_library(drdecode STATIC ir/alone/alone.c
	"$<FILTER:$<FILTER:$<TARGET_OBJECTS:runtime>,INCLUDE,/ir/[a-z_]+[.]c[.]o$|/ir_shapes[.]c>,EXCLUDE,/hosted[.]c[.]o$>")
target_link_libraries(drdecode PUBLIC client_headers base ${ZYDIS})
set_target_properties(drdecode PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${DR_LIB})
add_dependencies(drdecode runtime)
add_dependencies(product drdecode)
