// A thread's state for the script runtime. Generated code reads some of it.
#pragma once

#include "protocol/shared.h"

// One for each thread. All fields are private to the process, and so trusted.
struct script_context {
	struct shared_header *shared;
	const struct shared_layout *layout;
	uint8_t *globals;
	const uint8_t *constants; // the program's strings, formats and descriptions of arrays
	int64_t pid, tid;
	uint64_t lock_name;     // the thread's shard index + 1; SHARD_LIMIT + 1 in the controller
	int64_t failed;         // nonzero while an error is on its way to a catch
	int64_t place;          // where it arose
	int64_t is_approximate; // the hit's place may not be the instruction that caused it
	// Owned by the runtime and by lowered code, and zero when a thread starts.
	int64_t scratch[8];
	char message[512];
};
