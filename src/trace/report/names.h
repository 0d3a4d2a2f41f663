// Names come from the recorded program and may hold anything. What these functions return is valid UTF-8 that
// stays on its line and cannot steer a terminal, and different names stay different.
#pragma once

#include "trace/file/reader.h"

enum { LABEL_MOST_BYTES = 1024 }; // of a name; the rest becomes "..."

// A copy, to be freed, with \xNN for backslashes, control characters, bytes that are not UTF-8, a space at
// either end, and the characters in `also`.
char *bytes_escaped(const void *bytes, size_t size, const char *also);
char *name_escaped(const char *name);
// The same, but cut at LABEL_MOST_BYTES.
char *name_shortened(const char *name, const char *also);

// A label for each function, unlike all the others and never empty: its shortened name, and as much of
// "name (module+0xaddress)" as it takes. The array ends with NULL.
char **labels_create(const struct trace *trace, const char *also);
void labels_free(char **labels);
// Also takes FUNCTION_NONE and FUNCTION_DEEPER.
const char *label_of(char *const *labels, uint32_t function);
