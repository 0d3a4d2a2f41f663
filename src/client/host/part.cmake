set_property(SOURCE host/core/heap.c host/core/host.c host/core/lock.c host/core/malloc.c host/core/opening.c
	host/exits.c host/fault_signals.c host/modules.c host/nudges.c host/recovery.c host/site_hits.c host/sites.c host/threads.c
	APPEND PROPERTY COMPILE_OPTIONS ${PROGRAM_STATE_IS_LIVE})

# Recovery from a fault knows where __builtin_setjmp() keeps the stack pointer.
target_compile_options(runtime PRIVATE -fcf-protection=none)

target_link_libraries(runtime PUBLIC inject)
foreach(name malloc calloc realloc reallocarray free strdup)
	target_link_options(dynamorio PRIVATE LINKER:--wrap=${name})
endforeach()
