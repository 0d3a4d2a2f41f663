// The ELF files that a run has met, each opened once.
#pragma once

#include <sys/stat.h>

#include "patch/plan/head_start.h"
#include "process/mappings.h"

struct module_file {
	struct module *module;
	struct stat identity;
	uint32_t number;               // in the catalog
	struct head_start *head_start; // or NULL
};

// Which of the files that a program loads has a name.
struct needed_file {
	const struct module_file *program;
	char *name;
	struct module_file *file; // NULL if none
};

struct catalog {
	VECTOR(struct module_file *) files;
	bool is_own;                       // of the calling process's modules, which it depends on anyway
	VECTOR(struct needed_file) needed; // so that each search of the library path is made once
};

// `location` is where to open it, which may be a link in /proc; `path` is its name, or NULL for the real
// path.
struct module_file *catalog_open(struct catalog *catalog, const char *location, const char *path,
				 struct error *err);
// The file behind one of a process's mappings: the vDSO too, and a file that has been deleted.
struct module_file *catalog_open_mapped(struct catalog *catalog, pid_t pid, int memory,
					const mapping_list *mappings, const struct mapping *mapping,
					struct error *err);
void catalog_free(struct catalog *catalog);

// Whether a mapping of the file holds the last of its code, which a loader maps after the rest. If so, the
// bias.
bool mapping_completes_code(const struct module_file *file, uint64_t address, uint64_t offset, uint64_t size,
			    uint64_t *bias_ret);
// The bias of a file that has some of its code in the mapping.
bool mapping_bias(const struct module_file *file, const struct mapping *mapping, uint64_t *bias_ret);
