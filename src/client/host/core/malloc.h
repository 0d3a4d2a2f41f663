// The heap, as the library offers it to the program that a private loader runs.
#pragma once

#include "dr_defines.h"

// An alignment of 0 is the usual one.
DR_API void *stylet_allocate(size_t alignment, size_t size);
DR_API void *stylet_allocate_zeroed(size_t count, size_t size);
DR_API void *stylet_reallocate(void *block, size_t size);
DR_API void stylet_free(void *block);
DR_API size_t stylet_size_of(const void *block);
