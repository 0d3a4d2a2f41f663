#pragma once

// Keeps a function whole, and its callers on the standard calling convention.
#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa))
#endif
