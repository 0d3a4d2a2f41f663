// Unwinds the program's stack for a handler. The calls themselves are in runtime/calls.h.
#pragma once

#include "agent/core/arenas.h"

#pragma GCC visibility push(hidden)

#define GOLDEN 0x9e3779b97f4a7c15U

// A module has gone, and another may take its addresses.
void backtrace_forget(void);
void callers_forget(void);
// For the keys of caches by address: changes whenever that happens.
uint64_t backtrace_salt(void);

// The arena that has the tables for an address, and a copy of its notes; or NULL.
const struct arena_entry *backtrace_module(uint64_t address, struct module_notes *notes_ret);

// Gets the address in the process and the frame, from the innermost out. Returns whether to go on.
typedef bool frame_visitor(void *user, uint64_t pc, uint64_t frame);
void backtrace_visit(uint64_t sp, uint64_t bp, uint64_t bx, frame_visitor *visit, void *user);

#pragma GCC visibility pop
