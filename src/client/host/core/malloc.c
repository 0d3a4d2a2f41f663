// Leads the allocations of this library (by the linker's --wrap) and of the private C library to the heap. In
// a linked host, the program's C library may return blocks of its own.
#include "client/host/core/malloc.h"

#include <string.h>

#include "client/host/core/heap.h"

void *__real_realloc(void *block, size_t size);
void __real_free(void *block);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *block, size_t size);
void *__wrap_reallocarray(void *block, size_t count, size_t size);
void __wrap_free(void *block);
char *__wrap_strdup(const char *text);

void *__wrap_malloc(size_t size)
{
	return heap_allocate(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return heap_allocate_zeroed(count, size);
}

void *__wrap_realloc(void *block, size_t size)
{
	return !block || heap_owns(block) ? heap_reallocate(block, size) : __real_realloc(block, size);
}

void *__wrap_reallocarray(void *block, size_t count, size_t size)
{
	return __builtin_mul_overflow(count, size, &size) ? NULL : __wrap_realloc(block, size);
}

void __wrap_free(void *block)
{
	if (!block || heap_owns(block))
		heap_free(block);
	else
		__real_free(block);
}

char *__wrap_strdup(const char *text)
{
	size_t size = strlen(text) + 1;
	char *copy = heap_allocate(size);
	return copy ? memcpy(copy, text, size) : NULL;
}

void *stylet_allocate(size_t alignment, size_t size)
{
	return heap_allocate_aligned(alignment, size);
}

void *stylet_allocate_zeroed(size_t count, size_t size)
{
	return heap_allocate_zeroed(count, size);
}

void *stylet_reallocate(void *block, size_t size)
{
	return heap_reallocate(block, size);
}

void stylet_free(void *block)
{
	heap_free(block);
}

size_t stylet_size_of(const void *block)
{
	return heap_size_of(block);
}
