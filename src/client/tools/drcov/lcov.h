// From drcov's logs to the lines that ran, in lcov's format.
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/vector.h"

struct offset_range {
	uint64_t start, end;
};

struct covered_module {
	char *path;
	VECTOR(struct offset_range) ranges; // from the module's start
};

// A zeroed one is empty.
typedef VECTOR(struct covered_module) coverage;

// A path is taken if it contains `wanted` and does not contain `unwanted`. Either may be NULL.
struct path_filter {
	const char *wanted, *unwanted;
};

// The log may be binary or text.
bool coverage_add_log(coverage *modules, const char *path, struct error *err);
// It fails if no module has a line table.
bool coverage_write_lcov(coverage *modules, struct path_filter module_filter,
			 struct path_filter source_filter, const char *path, struct error *err);
void coverage_free(coverage *modules);
