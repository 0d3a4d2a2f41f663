// What the agent provides to the script runtime (see runtime/context.h) and to generated code.
#pragma once

#include "agent/core/agent.h"

#pragma GCC visibility push(hidden)

// Sets `agent.services`.
void host_prepare(void);

#pragma GCC visibility pop
