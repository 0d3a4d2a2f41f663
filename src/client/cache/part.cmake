# The dispatcher saves no vector register, and runs with the program's %fs.
file(GLOB core CONFIGURE_DEPENDS cache/*.c cache/store/*.c cache/translate/*.c)
set_property(SOURCE ${core} APPEND PROPERTY COMPILE_OPTIONS -mgeneral-regs-only -mfsgsbase -fno-stack-protector -fno-builtin
	-fno-strict-aliasing -U_FORTIFY_SOURCE)
