// Which of the program's memory may be run, and whether it can change unseen. This follows the program's
// system calls, and reads /proc only for what they did not tell. All of it needs host_lock().
#pragma once

#include "client/cache/store/state.h"

struct code_extent {
	uint64_t end;
	// It is writable, or may be through another mapping, so its copies must check it each time they run.
	bool is_changeable;
};

// False if the address may not be run.
bool regions_find(uint64_t pc, struct code_extent *extent_ret);
// The same, but by what is known already.
bool regions_peek(uint64_t pc, struct code_extent *extent_ret);
// Whether it lies among the PLT stubs of the module whose code was last found.
bool regions_may_be_stub(uint64_t pc);
// Whether it is a module's data that cannot change without a flush, as the loader makes its table of
// addresses.
bool regions_is_sealed(uint64_t address);
void regions_mapped(uint64_t start, uint64_t end, int protection, int flags);
void regions_protected(uint64_t start, uint64_t end, int protection);
void regions_unmapped(uint64_t start, uint64_t end);
// Its contents are gone, but the mapping stays.
void regions_emptied(uint64_t start, uint64_t end);
// Whether any of it is executable, shared or sealed.
bool regions_matter(uint64_t start, uint64_t end);
// After a change that is too rare to follow: /proc is to be read again.
void regions_doubt(void);
