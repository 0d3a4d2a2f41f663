# Freestanding, and embedded as a flat image in whatever injects a host.
add_executable(boot boot.c entry.S)
set_target_properties(boot PROPERTIES
	RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
	LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/image.ld)
target_compile_options(boot PRIVATE $<$<COMPILE_LANGUAGE:C>:
	-Os -ffreestanding -mgeneral-regs-only -fno-stack-protector -fcf-protection=none -U_FORTIFY_SOURCE>)
target_link_options(boot PRIVATE -nostdlib -static-pie -fno-sanitize=all
	LINKER:-T,${CMAKE_CURRENT_SOURCE_DIR}/image.ld LINKER:--build-id=none)

add_custom_command(OUTPUT boot.bin DEPENDS boot COMMAND ${CMAKE_OBJCOPY} -O binary $<TARGET_FILE:boot> boot.bin)
add_custom_target(boot_image DEPENDS boot.bin)
