// What the agent provides to the script runtime (see runtime/context.h) and to generated code.
#pragma once

#include "agent/core/agent.h"

#pragma GCC visibility push(hidden)

void host_prepare(void);
const struct services *host_services(void);

#pragma GCC visibility pop
