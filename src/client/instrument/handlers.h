#pragma once

#include <stdbool.h>

// Whether the program may have a handler that is shown the context of a fault. If the answer is no, the cache
// is flushed before that changes.
bool handlers_see_faults(void);

// The program is about to make this rt_sigaction call. Only its general registers are saved.
void handlers_note_action(int signal, const void *action);
