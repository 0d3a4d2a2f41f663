// Allocation, and safe access. It uses neither libc nor a vector register.
#include "client/api/services.h"
#include "client/host/core/heap.h"
#include "client/host/recovery.h"

_Static_assert(DR_MEMPROT_READ == PROT_READ && DR_MEMPROT_WRITE == PROT_WRITE && DR_MEMPROT_EXEC == PROT_EXEC,
	       "the rights need no translation");

// DR_MEMPROT_* as PROT_*.
static int protection_of(uint prot)
{
	return (int)prot & (PROT_READ | PROT_WRITE | PROT_EXEC);
}

void *map_pages(void *address, size_t size, uint prot, int flags, int fd, uint64_t offset)
{
	int64_t result = RAW(mmap, address, size, protection_of(prot), flags, fd, offset);
	return result < 0 ? NULL : (void *)result;
}

static inline void *allocated(size_t size, const char *caller)
{
	void *block = heap_allocate(size);
	if (!block)
		host_misuse("%s: there is no memory for %zu bytes", caller, size);
	return block;
}

void *dr_global_alloc(size_t size)
{
	return allocated(size, __func__);
}

void dr_global_free(void *mem, size_t size)
{
	(void)size;
	heap_free(mem);
}

void *dr_thread_alloc(void *drcontext, size_t size)
{
	(void)drcontext;
	return allocated(size, __func__);
}

void dr_thread_free(void *drcontext, void *mem, size_t size)
{
	(void)drcontext, (void)size;
	heap_free(mem);
}

void *dr_nonheap_alloc(size_t size, uint prot)
{
	return size ? heap_map_near(ROUND_UP(size, PAGE_BYTES), protection_of(prot)) : NULL;
}

void dr_nonheap_free(void *mem, size_t size)
{
	require(dr_raw_mem_free(mem, size), "these are not pages from dr_nonheap_alloc()");
}

static void *map_anonymous(void *address, size_t size, uint prot, int flags)
{
	flags |= MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED_NOREPLACE : 0);
	return map_pages(address, size, prot, flags, -1, 0);
}

void *dr_raw_mem_alloc(size_t size, uint prot, void *addr)
{
	require((uintptr_t)addr % PAGE_BYTES == 0, "the address is not that of a page");
	return map_anonymous(addr, size, prot, 0);
}

bool dr_raw_mem_free(void *addr, size_t size)
{
	return addr && RAW(munmap, addr, size) == 0;
}

void *dr_raw_mremap(void *old_address, size_t old_size, size_t new_size, int flags, void *new_address)
{
	return (void *)RAW(mremap, old_address, old_size, new_size, flags, new_address);
}

void *dr_custom_alloc(void *drcontext, dr_alloc_flags_t flags, size_t size, uint prot, void *addr)
{
	uint placement = flags & (DR_ALLOC_CACHE_REACHABLE | DR_ALLOC_FIXED_LOCATION | DR_ALLOC_LOW_2GB);
	require(flags < 2 * DR_ALLOC_NON_DR, "unknown flags");
	require(drcontext || !(flags & DR_ALLOC_THREAD_PRIVATE), "DR_ALLOC_THREAD_PRIVATE needs a drcontext");
	require(!addr == !(flags & DR_ALLOC_FIXED_LOCATION),
		"an address and DR_ALLOC_FIXED_LOCATION go together");
	require((uintptr_t)addr % PAGE_BYTES == 0, "the address is not that of a page");
	require(!(placement & (placement - 1)), "the flags ask for two different places");
	if (!(flags & DR_ALLOC_NON_HEAP)) {
		require(flags < DR_ALLOC_FIXED_LOCATION, "these flags need DR_ALLOC_NON_HEAP");
		return heap_allocate(size);
	}
	if (flags & DR_ALLOC_CACHE_REACHABLE)
		return dr_nonheap_alloc(size, prot);
	return map_anonymous(addr, size, prot, flags & DR_ALLOC_LOW_2GB ? MAP_32BIT : 0);
}

bool dr_custom_free(void *drcontext, dr_alloc_flags_t flags, void *addr, size_t size)
{
	(void)drcontext;
	if (flags & DR_ALLOC_NON_HEAP)
		return dr_raw_mem_free(addr, size);
	heap_free(addr);
	return true;
}

size_t dr_page_size(void)
{
	return PAGE_BYTES;
}

bool dr_memory_protect(void *base, size_t size, uint new_prot)
{
	size_t into_page = (uintptr_t)base % PAGE_BYTES;
	return RAW(mprotect, (uintptr_t)base - into_page, size + into_page, protection_of(new_prot)) == 0;
}

static inline bool copy_safely(void *to, const void *from, size_t size, size_t *copied_ret)
{
	size_t copied = host_safe_copy(to, from, size);
	if (copied_ret)
		*copied_ret = copied;
	return copied == size;
}

bool dr_safe_read(const void *base, size_t size, void *out_buf, size_t *bytes_read)
{
	return copy_safely(out_buf, base, size, bytes_read);
}

bool dr_safe_write(void *base, size_t size, const void *in_buf, size_t *bytes_written)
{
	return copy_safely(base, in_buf, size, bytes_written);
}

bool dr_memory_is_readable(const byte *pc, size_t size)
{
	byte sample;
	for (uintptr_t at = (uintptr_t)pc; at - (uintptr_t)pc < size; at = (at | (PAGE_BYTES - 1)) + 1)
		if (!host_safe_copy(&sample, (const void *)at, 1))
			return false;
	return true;
}
