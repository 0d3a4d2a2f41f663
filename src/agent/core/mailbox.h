// Requests to the controller.
#pragma once

#include "agent/core/agent.h"

#pragma GCC visibility push(hidden)

bool controller_is_alive(void);
// Returns the answer, having run the controller's commands, or -1 if none will come. `text` may be NULL.
int64_t mailbox_ask(struct thread *thread, const struct agent_request *request, const char *text);
void ring(uint32_t *bell);

// For a request that went unanswered. Once the run is over, nothing is missed by that.
void count_missed_process(void);

#pragma GCC visibility pop
