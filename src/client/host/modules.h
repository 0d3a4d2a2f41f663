// The program's modules. All of this needs host_lock(), but a module's fields never change.
#pragma once

#include <sys/stat.h>

#include "symbols/module.h"

struct loaded_module {
	const char *path;
	const char *name; // its DT_SONAME, or else the file's base name
	uint64_t start, end, bias;
	bool is_program, is_loader;
	bool is_private;      // the host or a client, which is never probed
	struct module *file;  // NULL if it cannot be read
	struct stat identity; // of that; its size is -1 if it was read from memory
	struct patched_module *patched;
	void *cache; // the code cache's
	// The host's own.
	bool has_run; // before the host came
	bool is_announced, owns_file;
};

size_t modules_count(void);
// In the order of loading.
struct loaded_module *modules_at(size_t index);
struct loaded_module *modules_holding(uint64_t address);
// By path, name or the file's base name.
struct loaded_module *modules_named(const char *name);
struct loaded_module *modules_program(void);

// The address of a symbol that the module exports, function or data; or 0. An IFUNC gives its chosen
// function, or its resolver while the module has yet to be relocated: a site there stands for the choice.
uint64_t modules_export(struct loaded_module *module, const char *symbol);
// The same for an address that may be a resolver's.
uint64_t modules_resolve(struct loaded_module *module, uint64_t address);

// For the host's own life.

// Brings the list up to date with the memory map.
void modules_survey(void);
// Runs the events for those that are new.
void modules_announce(void);
void modules_code_mapped(uint64_t address, uint64_t size, int fd, uint64_t offset);
void modules_closing(int fd);
void modules_unmapping(uint64_t start, uint64_t end);
void modules_forget(void);
