// The commands of system(). They run one at a time, in order, while the script goes on.
//
// Every probed process can forge a command, or the globals that one is made from. So a command gets no more
// rights than those processes have.
#pragma once

#include "control/run.h"

struct commands *commands_create(const struct run_options *options, const struct script *script);
void commands_add(struct commands *commands, const char *text);
// Starts the next if the last has ended. Never waits.
void commands_advance(struct commands *commands);
// Waits up to ten seconds for all of them, and frees `commands`.
void commands_finish(struct commands *commands);
