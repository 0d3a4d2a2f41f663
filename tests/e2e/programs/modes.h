// For programs and clients that do one of several things, as an argument says.
#pragma once

#include <stdbool.h>
#include <string.h>

// clang-format off
#define MODE(name) { #name, name }
// clang-format on

struct mode {
	const char *name;
	void (*run)(void);
};

// The list ends with a zeroed mode. False if none has the name, which may be NULL.
static inline bool run_named(const struct mode *modes, const char *name)
{
	for (; name && modes->name; modes++) {
		if (strcmp(modes->name, name) == 0) {
			modes->run();
			return true;
		}
	}
	return false;
}
