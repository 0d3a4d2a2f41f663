// Functions by name. These need host_lock().
#pragma once

#include "client/host/modules.h"

struct found_function {
	const char *name; // lasts as long as the module
	uint64_t address;
};

typedef VECTOR(struct found_function) found_functions;

// The program for NULL; NULL if it is not loaded.
struct loaded_module *lookup_module(const char *name);
void lookup_functions(struct loaded_module *module, const char *glob, found_functions *found);
