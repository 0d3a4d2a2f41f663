// Where a body's return address is at each instruction: by its unwind data, or else by following its
// instructions.
#pragma once

#include "patch/analysis/body.h"

enum frame_state {
	FRAME_IS_UNKNOWN,
	FRAME_IS_EMPTY, // the return address is on top of the stack
	FRAME_IS_LIVE,
};

enum frame_state frame_state_at(struct body *body, uint64_t address);
// Whether the body reads, changes or pops its return address other than by returning.
bool frame_uses_return_address(struct body *body);
