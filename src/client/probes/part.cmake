# These run between the program and a callback for which only the general registers may have been saved.
set_source_files_properties(probes/running.c ext/drwrap/callbacks.c PROPERTIES
	COMPILE_OPTIONS "-mgeneral-regs-only;-fno-stack-protector;-fno-builtin;-fno-strict-aliasing")

# Clients write to the trace service through a copy of its library.
target_sources(runtime PRIVATE ../trace/client/calls.c ../trace/client/events.c)
# A client's connection keeps away from the descriptors that the program gets.
set_property(SOURCE ../trace/client/calls.c APPEND PROPERTY COMPILE_DEFINITIONS LOWEST_CONNECTION=768)
configure_file(../trace/client/stylet_trace.h ${DR_ROOT}/include/ COPYONLY)
