# These run while the program's vector registers are live.
set_property(SOURCE host/core/heap.c host/core/lock.c host/core/malloc.c host/core/opening.c host/core/host.c host/exits.c host/recovery.c host/site_hits.c host/threads.c
	host/modules.c host/sites.c host/nudges.c patching/engine.c
	APPEND PROPERTY COMPILE_OPTIONS -mgeneral-regs-only -fno-stack-protector -fno-builtin -fno-jump-tables -fno-strict-aliasing)

# Recovery from a fault knows where __builtin_setjmp() keeps the stack pointer.
target_compile_options(runtime PRIVATE -fcf-protection=none)

target_link_libraries(runtime PUBLIC inject)
foreach(name malloc calloc realloc reallocarray free strdup)
	target_link_options(dynamorio PRIVATE LINKER:--wrap=${name})
endforeach()
