// What a client's function, and all that it calls, may touch. Whatever it leaves alone need not be saved.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "arch/x86_64/convention.h"
#include "client/host/core/needs.h"

struct footprint {
	enum needs needs;
	// General registers, by GPR_BIT(). Written ones include those that it saves and restores.
	uint16_t read, written;
	bool writes_flags;
	// If it is a small leaf, its size up to its final `ret`; otherwise 0. Such a function calls nothing,
	// has no needs, and branches only forwards and within itself.
	uint16_t leaf_bytes;
};

// `context` is the argument register that points to a dr_mcontext_t, or GPR_COUNT. Code that cannot be
// followed touches everything. Answers are cached. Any thread may ask, with or without host_lock().
struct footprint footprint_of(const void *function, enum gpr context);

// A function whose needs its code does not show, or shows to be more than they are.
struct known_function {
	void (*function)(void);
	enum needs needs;
	uint16_t passes_on; // the argument registers, by GPR_BIT(), that may point to memory which it uses
	bool never_returns;
};

// The list must last.
void footprint_know(const struct known_function *functions, size_t count);
