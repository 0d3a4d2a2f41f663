// The script's triggers; see protocol/triggers.h.
#pragma once

#include "agent/core/agent.h"

static inline const struct trigger *trigger_numbered(uint32_t index)
{
	return (const struct trigger *)script_part(agent.script->triggers) + index;
}

// Runs a handler of the trigger. The gate has been passed.
static inline void trigger_run(uint32_t index, uint32_t body, const struct registers *registers)
{
	struct registers copy = *registers;
	((handler_body *)(uint64_t)script_part(body))(&copy, NULL, index);
}
