// The arenas of this process, and what they say about addresses.
#pragma once

#include "agent/core/agent.h"
#include "protocol/notes.h"

#pragma GCC visibility push(hidden)

static inline const struct module_notes *notes_of(const struct arena_entry *arena)
{
	return __atomic_load_n(&arena->size, __ATOMIC_ACQUIRE) && arena->notes
		       ? (const struct module_notes *)(arena->start + arena->notes)
		       : NULL;
}

// Maps room within a 32-bit jump of the whole module. Returns its address or a negative errno.
int64_t arena_map(const struct arena_entry *wanted);
// Returns its index, or a negative errno.
int64_t arena_adopt(const struct arena_entry *entry);
void arena_drop_unadopted(void);
// Unmaps the arenas of modules that lie within the range. Returns whether there were any.
bool arenas_drop(uint64_t start, uint64_t end);

// Other threads may be running in the pages, so they stay executable.
int64_t write_code(uint64_t address, const void *bytes, uint64_t size);
// Takes the traps out, as one would kill a thread that really has SIGTRAP blocked. Returns whether all are.
bool arenas_disarm_traps(void);

// The arena whose trampolines hold the address, or NULL.
const struct arena_entry *arena_holding(uint64_t address);
const struct code_mark *arena_mark(const struct arena_entry *arena, uint64_t address);
// The address itself, or in a trampoline the one that it stands for; `*sp` is then made the program's.
uint64_t arenas_original(uint64_t address, uint64_t *sp);
// Whether a jump lies at the address or in the few bytes after it.
bool arenas_is_edited(uint64_t address);
// Where the edit at this address leads, or 0 if there is none of that kind.
uint64_t arenas_target(uint64_t address, enum edit_kind kind);
// The address itself, unless a jump has overwritten the instruction there: then its copy.
uint64_t arenas_landing(uint64_t address);

// Whether a goroutine that is preempted at the original address will go on at this one in the arena.
bool arena_resumes_at(const struct arena_entry *arena, uint64_t original, uint64_t address);

#pragma GCC visibility pop
