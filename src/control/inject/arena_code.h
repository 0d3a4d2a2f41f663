// What a subject's trampolines do at each of their points: run handlers, record events, call the agent.
#pragma once

#include "control/inject/placement.h"

// For an arena at `start`, beside a module with that bias.
struct arena arena_code_build(struct trampolines *out, const struct destination *to,
			      const struct subject *subject, const function_list *functions, uint64_t start,
			      uint64_t bias);
