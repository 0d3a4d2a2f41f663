// A compiled regular expression: a nondeterministic automaton, of which all paths are followed at once.
#pragma once

#include <stdint.h>

enum { REGEX_MOST_STEPS = 1024, REGEX_MOST_GROUPS = 32 };

enum regex_op {
	REGEX_BYTE,     // takes one byte of the set
	REGEX_SPLIT,    // goes on at `first`, and with less priority at `second`
	REGEX_JUMP,     // goes on at `first`
	REGEX_SAVE,     // notes the position as bound number `first`: two for each group
	REGEX_AT_START, // goes on only there
	REGEX_AT_END,
	REGEX_ACCEPT,
};

struct regex_step {
	int16_t op;
	int16_t first, second; // targets are relative to this step
	uint8_t set[32];
};

struct regex {
	uint32_t step_count;
	uint32_t group_count; // the whole match is group 0
	struct regex_step steps[];
};

// The last match in a handler.
struct regex_match {
	int64_t group_count; // 0 unless it succeeded
	uint16_t bounds[2 * REGEX_MOST_GROUPS];
	char text[]; // as long as any string
};

// Two lists of paths, a mark for each step, a stack, and the bounds of the path being followed.
static inline uint64_t regex_work_bytes(const struct regex *regex)
{
	uint64_t steps = regex->step_count, path = 1 + 2 * regex->group_count;
	return sizeof(uint16_t) * (2 * steps * path + steps + 2 * (steps + 1) + path);
}
