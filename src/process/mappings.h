// What a process has mapped, from /proc/PID/maps.
#pragma once

#include "process/procfs.h"

struct mapping {
	uint64_t start, end, offset;
	dev_t device;
	ino_t inode;
	bool is_readable, is_writable, is_executable, is_shared;
	bool is_deleted;
	char *path; // "" for anonymous memory
};

typedef VECTOR(struct mapping) mapping_list;

bool proc_mappings(pid_t pid, mapping_list *mappings, struct error *err);
const struct mapping *mapping_at(const mapping_list *mappings, uint64_t address);
const struct mapping *mapping_named(const mapping_list *mappings, const char *path);
void mappings_free(mapping_list *mappings);
// Removes the kernel's note from the path of a deleted file, and says whether there was one.
bool strip_deleted(char *path);

#define scoped_mappings __attribute__((cleanup(mappings_free))) mapping_list
