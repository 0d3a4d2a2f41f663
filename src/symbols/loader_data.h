// What a module's headers and exported data say about thread-local storage.
#pragma once

#include "symbols/module.h"

struct tls_segment {
	uint64_t address, size, alignment; // a size of 0 if there is none
	uint64_t dynamic; // the address of the dynamic section, by which loaders know the module
};

struct tls_segment module_tls_segment(const struct module *module);
// The address of an object that the module exports, or 0. It reads all dynamic symbols.
uint64_t module_exported_object(const struct module *module, const char *name);
