// What an arena tells the agent about its module, besides the code. Addresses are the process's.
#pragma once

#include "protocol/callers.h"

// How to find a library's thread-local data. The loader's and the C library's arenas each have a part of it,
// and 0 for the rest.
struct loader_facts {
	uint64_t musl_debug;   // a pointer to the loader's `struct r_debug`
	uint64_t glibc_global; // _rtld_global
	uint32_t glibc_slots;  // the offset in that of the list of TLS slots
	uint32_t glibc_offset; // the offset in a link map of its place in the static TLS
};

enum life_event {
	LIFE_PROCESS_BEGIN,
	LIFE_PROCESS_END,
	LIFE_THREAD_BEGIN,
	LIFE_THREAD_END,
	LIFE_FORMER_END, // of the program that made the exec, which only the next can know to have succeeded
};

struct life_probe {
	uint32_t event; // enum life_event
	uint32_t body;  // in the script image
	uint32_t site;
};

enum { PROGRAM_NAME_BYTES = 16 };

struct module_notes {
	uint64_t static_tls; // for the program: how far below the thread pointer its block starts, or 0
	uint64_t dynamic;    // its dynamic section, in the file; 0 if it has no thread-local data
	struct loader_facts loader;
	char former_name[PROGRAM_NAME_BYTES];
	// For backtraces, or 0: the module's number in frames, and the offset in the arena of its unwind
	// table.
	uint32_t frame_module, unwind_rows, unwind_row_count;
	struct caller_table callers, inlined_callers;
	uint32_t semaphore_count, life_probe_count;
	uint64_t semaphores[]; // ascending; the life probes follow
};

static inline const struct life_probe *life_probes_of(const struct module_notes *notes)
{
	return (const struct life_probe *)(notes->semaphores + notes->semaphore_count);
}
