// The addresses at which clients have asked for a trace to begin. All of this needs host_lock().
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool heads_has(uint64_t pc);
// These two need thread_call_freely().
void heads_add(uint64_t pc);
void heads_forget(void);
