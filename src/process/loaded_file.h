// For a module whose file cannot be opened.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define MOST_COPIED_BYTES (INT64_C(2) << 30)

// Writes to `fd` a file of the segments loaded from `start` to `end`, which hold all but the section headers
// and the full symbol table.
bool rebuild_loaded_file(int fd, int memory, uint64_t start, uint64_t end);
