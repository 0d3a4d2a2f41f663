// The arguments of an inserted call. Those that the call's own code would disturb are first *staged*: read
// into slots while the program's state is whole.
#pragma once

#include "client/instrument/place.h"

enum { MOST_ARGUMENTS = 32, REGISTER_ARGUMENTS = 6 };

struct arguments {
	const char *caller; // for messages
	unsigned count, staged;
	opnd_t of[MOST_ARGUMENTS];
};

// Both check what they take.
void arguments_add(struct arguments *arguments, opnd_t opnd);
void arguments_add_list(struct arguments *arguments, unsigned count, va_list list);
// The next free slot.
int arguments_take_slot(struct arguments *arguments);

// The registers that they are read from, and those that they are passed in.
uint32_t arguments_sources(const struct arguments *arguments);
uint32_t arguments_targets(const struct arguments *arguments);

// `lost` are the registers that will have changed by the time that they are passed.
void arguments_stage(const struct place *at, struct arguments *arguments, uint32_t lost);
// Changes no flag, and keeps the stack's alignment. Returns the bytes that it pushed.
unsigned arguments_pass(const struct place *at, const struct arguments *arguments);
