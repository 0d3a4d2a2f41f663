#include "process/signal_frames.h"

#include <string.h>
#include <sys/param.h>
#include <ucontext.h>

#include "base/scoped.h"

enum { SEARCHED_BYTES = 256 * 1024, MOST_STACKS = 8, CODE_SEGMENT_64 = 0x33 };

// As far as the kernel's frame and the C library's ucontext_t agree.
struct frame_start {
	uint64_t restorer, flags, link;
	stack_t stack;
	mcontext_t machine;
};

static bool is_frame(const struct frame_start *frame, uint64_t address)
{
	enum { KNOWN_FLAGS = 7, MOST_FRAME_BYTES = 512 };
	uint64_t vectors = (uint64_t)frame->machine.fpregs;
	return vectors - address - sizeof(*frame) < MOST_FRAME_BYTES - sizeof(*frame) && vectors % 64 == 0 &&
	       frame->flags <= KNOWN_FLAGS && frame->link == 0 &&
	       (uint16_t)frame->machine.gregs[REG_CSGSFS] == CODE_SEGMENT_64;
}

// Returns a stack pointer on another stack that a handler on this one has interrupted, or 0.
static uint64_t search_stack(signal_frame_list *frames, int memory, uint64_t sp, uint64_t end)
{
	// A frame's first word is aligned as a return address is. The handler may have just popped it.
	uint64_t start = (sp & -16) - 8, elsewhere = 0;
	size_t size = MIN(end - start, SEARCHED_BYTES);
	scoped_memory char *bytes = reallocate(NULL, size, 1);
	if (!memory_read(memory, start, bytes, size))
		return 0;
	for (size_t at = 0; at + sizeof(struct frame_start) <= size; at += 16) {
		const struct frame_start *frame = (const struct frame_start *)(bytes + at);
		if (!is_frame(frame, start + at))
			continue;
		vector_push(frames, (struct signal_frame){ start + at, frame->restorer,
							   (uint64_t)frame->machine.gregs[REG_RIP] });
		uint64_t interrupted = (uint64_t)frame->machine.gregs[REG_RSP];
		if (!elsewhere && interrupted - start >= size)
			elsewhere = interrupted;
	}
	return elsewhere;
}

void signal_frames_find(signal_frame_list *frames, int memory, const mapping_list *mappings, uint64_t sp)
{
	const struct mapping *stack;
	for (int i = 0; i < MOST_STACKS && (stack = mapping_at(mappings, sp)); i++)
		sp = search_stack(frames, memory, sp, stack->end);
}

// Whether the code at the address is just the system call that ends a handler.
static bool is_plain_restorer(int memory, uint64_t address)
{
	static const char wide[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05", narrow[] = "\xb8\x0f\0\0\0\x0f\x05";
	char code[sizeof(wide) - 1];
	return memory_read(memory, address, code, sizeof(code)) &&
	       (memcmp(code, wide, sizeof(wide) - 1) == 0 || memcmp(code, narrow, sizeof(narrow) - 1) == 0);
}

// What is left of a frame that is over may lie across a live one, whose word must then stay.
void signal_frame_take(int memory, const struct signal_frame *frame, uint64_t restorer)
{
	if (is_plain_restorer(memory, frame->restorer))
		memory_write(memory, frame->address, &restorer, sizeof(restorer));
}
