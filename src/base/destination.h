// Where a report, an export or metrics go. A regular file appears whole or not at all: it is written under
// another name in the same folder, and then renamed.
#pragma once

#include <stdio.h>

#include "base/error.h"

struct destination {
	FILE *file;
	char *draft; // the path being written; NULL for standard output, a pipe or a device
	char *path;  // that the draft will get
};

// A `path` of NULL or "-" is standard output. Refuses to write over any of the `inputs`, which end with NULL.
bool destination_open(struct destination *output, const char *path, const char *const *inputs,
		      struct error *err);
// Both close the output.
bool destination_commit(struct destination *output, struct error *err);
void destination_discard(struct destination *output);
