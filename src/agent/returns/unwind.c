// Leads the program's unwinder to the agent's unwind tables when, and only when, it asks about the agent's
// code.
#include <linux/elf.h>

#include "agent/core/hooks.h"

// glibc's struct dl_find_object, and the part of struct dl_phdr_info that every libc has.
struct found_object {
	uint64_t flags;
	const void *start, *end, *link_map, *unwind_index;
};

struct object_info {
	uint64_t base;
	const char *name;
	const Elf64_Phdr *headers;
	uint16_t header_count;
};

typedef int object_visitor(struct object_info *info, size_t size, void *data);
typedef int object_iterator(object_visitor *visit, void *data);

enum { UNWIND_INDEX_SEGMENT = 0x6474e550 };

static int find_agent(const void *address, struct found_object *found)
{
	(void)address;
	*found = (struct found_object){ .start = image_start, .end = text_end, .unwind_index = unwind_index };
	return 0;
}

void hook_find_object(struct thread *thread, struct hook *hook)
{
	(void)thread;
	bool is_ours = lies_in(hook->registers.value[RDI], image_start, text_end);
	hook->registers.value[RCX] = is_ours ? (uint64_t)find_agent : 0;
}

static int visit_agent_first(object_visitor *visit, void *data, object_iterator *iterate)
{
	uint64_t index = (uint64_t)unwind_index - (uint64_t)image_start;
	uint64_t size = (uint64_t)text_end - (uint64_t)image_start;
	const Elf64_Phdr headers[] = {
		{ .p_type = PT_LOAD, .p_flags = PF_R | PF_X, .p_filesz = size, .p_memsz = size },
		{ .p_type = UNWIND_INDEX_SEGMENT, .p_vaddr = index, .p_memsz = size - index },
	};
	struct object_info info = { (uint64_t)image_start, "", headers, 2 };
	int result = visit(&info, sizeof(info), data);
	return result ? result : iterate(visit, data);
}

// An unwinder looks up a return address less one, a value that nothing else is likely to hold.
static bool is_sought_return(uint64_t value)
{
	uint64_t in_stubs = value + 1 - (uint64_t)stubs;
	return value + 1 == (uint64_t)agent_restorer ||
	       (in_stubs < (uint64_t)STUB_COUNT * STUB_BYTES && in_stubs % STUB_BYTES == STUB_RETURN);
}

// libgcc and libunwind keep the address in the first word of the callback's data, LLVM's unwinder in the
// third.
void hook_iterate_objects(struct thread *thread, struct hook *hook)
{
	(void)thread;
	uint64_t data[3];
	const void *from = (const void *)hook->registers.value[RSI];
	bool is_ours = (uint64_t)from >= PAGE_BYTES && safe_copy(data, from, sizeof(data)) &&
		       (is_sought_return(data[0]) || is_sought_return(data[2]));
	hook->registers.value[RCX] = is_ours ? (uint64_t)visit_agent_first : 0;
}
