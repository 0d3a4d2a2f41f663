// Unwinds the program's stack for a handler. The calls themselves are in agent/runtime/calls.h.
#pragma once

#pragma GCC visibility push(hidden)

// A module has gone, and another may take its addresses.
void backtrace_forget(void);

#pragma GCC visibility pop
