# The names of registers and opcodes are generated from Zydis's tables.
set(IR_GENERATED ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${IR_GENERATED})

add_executable(ir_names ir/generate/names.c)
target_link_libraries(ir_names PRIVATE ${ZYDIS})
set(names ${DR_ROOT}/include/dr_ir_registers_x86.h ${DR_ROOT}/include/dr_ir_opcodes_x86.h ${IR_GENERATED}/ir_names.h)
add_custom_command(OUTPUT ${names} COMMAND ir_names ${names} DEPENDS ir_names)
add_custom_target(ir_name_headers DEPENDS ${names})
add_dependencies(client_headers ir_name_headers)
set_target_properties(ir_names PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${IR_GENERATED})
