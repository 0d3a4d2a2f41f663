#pragma once

#include "trace/file/reader.h"

// For each function, the index of the first function in the same module. To be freed.
uint32_t *first_in_each_module(const struct trace *trace);
