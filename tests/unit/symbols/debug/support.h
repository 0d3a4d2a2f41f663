// Opens the samples, and reads their variables as they run in this process.
#pragma once

#include "../support.h"
#include "symbols/debug/debug.h"

struct sample {
	const char *name;
	struct module *module;
	struct debug *debug;
};

// The builds of first.c and second.c, up to a NULL.
extern const char *const C_SAMPLES[];

struct sample sample_open(const char *name);
void sample_close(struct sample *sample);
const struct debug_site *entry_of(const struct sample *sample, const char *function);
struct debug_value variable_at(const struct sample *sample, const struct debug_site *site, const char *name);
struct debug_value global_in(const struct sample *sample, const char *name);
// The line of first.c that ends in this comment.
unsigned line_marked(const char *comment);

enum stop { STOP_THERE, STOP_ON_RETURN };

// Runs the sample until it first comes to an address, and gives up to 8 bytes of a value, zero-extended.
uint64_t observe(const struct sample *sample, uint64_t address, enum stop stop, struct debug_value value,
		 uint64_t offset, uint64_t size);
