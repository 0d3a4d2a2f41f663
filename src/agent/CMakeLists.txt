# The agent is freestanding, and is embedded in the controller as a flat image.
file(GLOB sources CONFIGURE_DEPENDS *.c *.S */*.c */*.S ../runtime/*.c)
add_executable(agent ${sources})
set_target_properties(agent PROPERTIES
	RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
	LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/image.ld)
target_compile_options(agent PRIVATE $<$<COMPILE_LANGUAGE:C>:
	-O2 -ffreestanding -fPIE -fvisibility=hidden -mgeneral-regs-only -mno-red-zone -fno-stack-protector
	-fcf-protection=none -fno-strict-aliasing -fasynchronous-unwind-tables -U_FORTIFY_SOURCE>)
target_link_options(agent PRIVATE -nostdlib -static-pie -fno-sanitize=all
	LINKER:-T,${CMAKE_CURRENT_SOURCE_DIR}/image.ld LINKER:--eh-frame-hdr LINKER:--build-id=none)

add_custom_command(OUTPUT agent.bin DEPENDS agent
	COMMAND ${CMAKE_OBJCOPY} -O binary $<TARGET_FILE:agent> agent.bin)
add_custom_target(agent_image DEPENDS agent.bin)
