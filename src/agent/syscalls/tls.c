// Finds thread-local data as a debugger does: by reading the loader's records, which may be changing or not
// yet there. On x86-64 the thread pointer leads to itself and then to the thread's vector of blocks.
#include <linux/elf.h>

#include "agent/syscalls/modules.h"

enum { MOST_MODULES = 1 << 16 }; // bounds the walks, whatever the memory holds

// The public start of a link map.
struct link_map {
	uint64_t bias, name, dynamic, next, previous;
};

static bool read_word(uint64_t address, uint64_t *word_ret)
{
	return safe_copy(word_ret, (const void *)address, sizeof(*word_ret));
}

// 0 while the thread has none.
static uint64_t thread_pointer(void)
{
	uint64_t pointer = 0;
	__asm__ volatile(".long %c1, 1f - . - 4; mov %%fs:0, %0; 1:" : "+r"(pointer) : "i"(SAFE_LOAD_MARKER));
	return pointer;
}

struct glibc_slot {
	uint64_t generation, map;
};

// A module's number is that of its slot. Returns 0 if it has none.
static uint64_t glibc_find_slot(const struct loader_facts *loader, uint64_t dynamic, struct glibc_slot *slot)
{
	struct {
		uint64_t length, next;
	} list;
	uint64_t at, number = 0;
	if (!read_word(loader->glibc_global + loader->glibc_slots, &at))
		return 0;
	for (; at && safe_copy(&list, (const void *)at, sizeof(list)) && list.length; at = list.next) {
		for (uint64_t i = 0; i < list.length; i++, number++) {
			uint64_t found;
			if (number == MOST_MODULES ||
			    !safe_copy(slot, (const void *)(at + sizeof(list) + i * sizeof(*slot)),
				       sizeof(*slot)))
				return 0;
			if (slot->map && read_word(slot->map + offsetof(struct link_map, dynamic), &found) &&
			    found == dynamic)
				return number;
		}
	}
	return 0;
}

// An entry of the vector is two words. Entry -1 holds its length and entry 0 its generation: a vector that is
// older than the slot may still hold the block of a module that has been unloaded.
static uint64_t glibc_find(const struct loader_facts *loader, uint64_t dynamic, uint64_t pointer,
			   uint64_t vector)
{
	enum { ENTRY_BYTES = 16 };
	struct glibc_slot slot;
	uint64_t number = glibc_find_slot(loader, dynamic, &slot), offset, length, generation, block;
	if (!number || !read_word(slot.map + loader->glibc_offset, &offset))
		return NO_ADDRESS;
	if ((int64_t)offset > 0)
		return pointer - offset;
	bool is_known = read_word(vector - ENTRY_BYTES, &length) && number <= length &&
			read_word(vector, &generation) && generation >= slot.generation &&
			read_word(vector + number * ENTRY_BYTES, &block);
	return is_known && block ? block : NO_ADDRESS; // glibc's own mark for no block is NO_ADDRESS too
}

struct musl_module {
	struct link_map map;
	uint64_t headers;
	uint32_t header_count;
};

// False if the record is not as expected.
static bool musl_has_tls(const struct musl_module *module, bool *has_ret)
{
	bool is_plausible = false;
	*has_ret = false;
	for (uint32_t i = 0; i < module->header_count && i < MOST_MODULES; i++) {
		Elf64_Phdr header;
		if (!safe_copy(&header, (const void *)(module->headers + i * sizeof(header)), sizeof(header)))
			return false;
		is_plausible |= header.p_type == PT_DYNAMIC &&
				module->map.bias + header.p_vaddr == module->map.dynamic;
		*has_ret |= header.p_type == PT_TLS && header.p_memsz;
	}
	return is_plausible;
}

// musl never unloads. It numbers the modules that have thread-local data in the order of its list, and gives
// every thread its blocks at once. Word 0 of the vector is their count.
static uint64_t musl_find(const struct loader_facts *loader, uint64_t dynamic, uint64_t vector)
{
	enum { FIRST_MAP_OFFSET = 8 };
	struct musl_module module;
	uint64_t at, number = 0, count, block;
	if (!read_word(loader->musl_debug, &at) || !read_word(at + FIRST_MAP_OFFSET, &at))
		return NO_ADDRESS;
	for (int n = 0; at && n < MOST_MODULES; n++, at = module.map.next) {
		bool has_tls;
		if (!safe_copy(&module, (const void *)at, sizeof(module)) || !musl_has_tls(&module, &has_tls))
			break;
		number += has_tls;
		if (module.map.dynamic == dynamic && has_tls && read_word(vector, &count) &&
		    number <= count && read_word(vector + number * sizeof(block), &block) && block)
			return block;
	}
	return NO_ADDRESS;
}

uint64_t tls_find(const struct loader_facts *loader, const struct module_notes *notes, uint64_t bias)
{
	uint64_t pointer = thread_pointer(), vector;
	if (!pointer || !read_word(pointer + sizeof(pointer), &vector))
		return NO_ADDRESS;
	// musl's loader starts on a thread of its own making, whose vector is empty.
	uint64_t count;
	if (loader->musl_debug && (!read_word(vector, &count) || count == 0))
		return NO_ADDRESS;
	if (notes->static_tls)
		return pointer - notes->static_tls;
	if (!notes->dynamic)
		return NO_ADDRESS;
	if (loader->glibc_global && loader->glibc_slots && loader->glibc_offset)
		return glibc_find(loader, bias + notes->dynamic, pointer, vector);
	return loader->musl_debug ? musl_find(loader, bias + notes->dynamic, vector) : NO_ADDRESS;
}
