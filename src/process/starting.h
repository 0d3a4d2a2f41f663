// After `program &`, the process is first a copy of the shell, perhaps then a wrapper, and then half loaded.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/clock.h"

#define START_PATIENCE_NS (3 * NS_PER_SECOND)

// It runs a program, or is between two.
bool process_lives(pid_t pid);
bool process_is_in_exec(pid_t pid);
// Waits until it is the program, or for START_PATIENCE_NS.
void process_await_start(pid_t pid);
