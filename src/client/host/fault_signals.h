// Who has SIGSEGV and its kin. While an engine runs they are the agent's. At other times the program runs
// natively and must find its own handlers, so they are borrowed only for work that has to recover.
#pragma once

#include "client/host/core/thread.h"

// For an engine's start and stop. The first takes `others` too, where the program has handlers for them.
void fault_signals_keep(uint64_t others);
void fault_signals_let_go(void);

// Returns whether they have to be returned.
bool fault_signals_borrow(const struct host_thread *thread);
void fault_signals_return(void);

// For a short copy, which can do without them: whether they are the agent's until the second call. These
// need neither %fs nor a vector register.
bool fault_signals_pin(const struct host_thread *thread);
void fault_signals_unpin(const struct host_thread *thread);
