// The host's memory. malloc() in the host, and in a private host's libraries and clients, is this too: it
// never moves the program's break, survives a fork, and needs neither %fs nor a vector register.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Not zeroed; NULL when there is no memory. The first 256 MB lie within 32 bits' reach of the host and the
// clients.
void *heap_allocate(size_t size);
void *heap_allocate_zeroed(size_t count, size_t size);
void *heap_allocate_aligned(size_t alignment, size_t size);
void *heap_reallocate(void *block, size_t size);
void heap_free(void *block);
size_t heap_size_of(const void *block);
bool heap_owns(const void *address);
// How often a free block was freed, which does nothing.
uint64_t heap_second_frees(void);

// Whole pages, for munmap(), within that reach too; or NULL.
void *heap_map_near(size_t size, int protection);
// Whether a 32-bit displacement leads from anywhere in such pages to the address.
bool heap_can_reach(const void *address);

// Keeps other threads out of the heap.
void heap_hold(void);
void heap_release(void);
