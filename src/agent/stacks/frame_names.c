// The names of addresses, for handlers in the program; see protocol/backtrace.h.
#include "agent/core/mailbox.h"
#include "agent/stacks/backtrace.h"
#include "protocol/backtrace.h"
#include "runtime/calls.h"
#include "runtime/sink.h"

enum { CACHE_BITS = 15 };

// As in backtrace.c, a torn entry misses.
static struct cached_name {
	uint64_t check, offset;
} cache[1 << CACHE_BITS];

// NAME_BYTES or more if the controller has not given it.
static uint64_t find_name(uint64_t frame, uint8_t style)
{
	uint64_t key = (frame * GOLDEN + style) * GOLDEN;
	struct cached_name *entry = &cache[key >> (64 - CACHE_BITS)];
	uint64_t offset = __atomic_load_n(&entry->offset, __ATOMIC_RELAXED);
	key ^= backtrace_salt();
	if ((entry->check ^ offset) == key)
		return offset;
	offset = (uint64_t)mailbox_ask(
		this_thread(), &(struct agent_request){ REQUEST_NAME, .arguments = { frame, style } }, NULL);
	*entry = (struct cached_name){ key ^ offset, offset };
	return offset;
}

int64_t runtime_name(struct script_context *context, char *to, int64_t capacity, const char *style,
		     uint64_t number)
{
	// An address in no module is its own name, and there may be any number of those.
	bool is_asked = is_shared_name((uint8_t)*style) && number >> FRAME_MODULE_SHIFT;
	uint64_t offset = is_asked ? find_name(number, (uint8_t)*style) : NAME_BYTES;
	if (offset >= NAME_BYTES)
		return runtime_name_token(context, to, capacity, style,
					  *style == STYLE_MODULE && !is_asked ? 0 : number);
	const struct stack_table *table = shared_part(context->layout->stacks);
	struct sink sink = sink_for_string(to, capacity);
	for (; offset < NAME_BYTES && table->names[offset] && sink.at != sink.end; offset++)
		sink_byte(&sink, table->names[offset]);
	return sink_end_string(&sink);
}
