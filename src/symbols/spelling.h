// The ways in which people may write a symbol's name.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum demangling {
	DEMANGLE_SHORT,     // no parameters, ABI tags or hash
	DEMANGLE_SIGNATURE, // with parameters, but no return type
	DEMANGLE_FULL,      // as `nm -C` shows it
	DEMANGLE_VERBOSE,   // as `c++filt` shows it: no abbreviations, and Rust's hash
};

bool name_is_mangled(const char *name);
// To be freed; NULL if the name is not C++'s or Rust's.
char *name_demangled(const char *name, enum demangling style);
// The length without a version or suffixes such as `.constprop.0`.
size_t name_base_length(const char *name);
bool name_is_cold_part(const char *name);
// The longest piece of a glob that must be in a mangled name for the demangled one to match. To be freed.
char *glob_mangled_clue(const char *glob);
