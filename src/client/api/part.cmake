# A callback is quickest if all that it calls keeps to the general registers and leaves %fs alone.
set_property(SOURCE api/quick.c api/locks.c api/memory.c api/try.c ext/drmgr/storage.c
	APPEND PROPERTY COMPILE_OPTIONS -mgeneral-regs-only -fno-stack-protector -fno-builtin -fno-jump-tables)
# The runtime uses the public headers, but is no client.
target_compile_definitions(runtime PRIVATE STYLET_RUNTIME)
