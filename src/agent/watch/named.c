// The watches that handlers set and clear.
#include "agent/core/threads.h"
#include "agent/core/triggers.h"
#include "agent/watch/internal.h"
#include "runtime/calls.h"

static int64_t clear_before(struct thread *thread, uint64_t name, uint64_t address, uint32_t end)
{
	bool was_set = false;
	for (uint32_t i = 0; i < end; i++) {
		struct cell *cell = trigger_numbered(i)->name == name
					    ? cell_find(i, CELL_TARGET, (struct range){ address, 0 })
					    : NULL;
		if (cell)
			cell_remove(thread, cell, cell->range);
		was_set |= cell != NULL;
	}
	return was_set;
}

int64_t watch_clear_named(struct thread *thread, uint64_t name, uint64_t address)
{
	return clear_before(thread, name, address, agent.script->trigger_count);
}

int64_t watch_set_named(struct thread *thread, uint64_t name, struct range range)
{
	if (range.size < 1 || range.size > WATCH_MOST_BYTES)
		return runtime_raise(&thread->view.context, "a watch's length is from 1 byte to 16 MB");
	watch_clear_named(thread, name, range.start);
	for (uint32_t i = 0; i < agent.script->trigger_count; i++) {
		const char *failure =
			trigger_numbered(i)->name == name ? cell_add(thread, i, CELL_TARGET, range) : NULL;
		if (failure && watch_is_active()) {
			clear_before(thread, name, range.start, i);
			return runtime_raise(&thread->view.context, failure);
		}
	}
	return 0;
}
