// The modules that a process has loaded.
#pragma once

#include "control/select/subject.h"
#include "process/mappings.h"

struct loaded_module {
	struct module_file *file;
	uint64_t bias;
	enum module_role role;
};

struct loaded_modules {
	VECTOR(struct loaded_module) all;
	struct module_file *program;
};

// Code that is in no ELF file is left out.
bool loaded_find(struct loaded_modules *loaded, struct catalog *catalog, pid_t pid, int memory,
		 const mapping_list *mappings, struct error *err);
// The same for a process that is not stopped, as a list of files.
bool loaded_survey(struct loaded_modules *loaded, file_list *files, struct catalog *catalog, pid_t pid,
		   struct error *err);
