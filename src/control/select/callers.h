// The functions that the globs of `.caller` and `.within` name.
#pragma once

#include "protocol/callers.h"
#include "symbols/module.h"

struct script;

typedef VECTOR(struct caller_range) caller_ranges;

// Each is sorted by address. Inlined copies count only where the module carries its own debug information.
struct callers {
	caller_ranges functions, inlined;
};

// Returns a bit for each glob that has matched.
uint32_t find_callers(const struct script *script, struct module *module, struct callers *callers);
