// The objects that the host's own loader has mapped: the host, the clients and their libraries.
#pragma once

#include <stdbool.h>

#include "base/vector.h"

struct object_range {
	uint64_t start, end;
};

struct objects {
	VECTOR(struct object_range) code, bound;
};

void objects_list(struct objects *objects);
void objects_free(struct objects *objects);
// How many bytes of code there are from the address on; 0 if it is none of theirs, or may change.
size_t objects_code_at(const struct objects *objects, uint64_t address);
// Whether only the loader writes the pointer at that address.
bool objects_is_bound_slot(const struct objects *objects, uint64_t address);
// Changes whenever one is unloaded.
uint64_t objects_unloads(void);
