set_property(SOURCE instrument/frame.c instrument/handlers.c APPEND PROPERTY COMPILE_OPTIONS -mgeneral-regs-only -fno-stack-protector)
