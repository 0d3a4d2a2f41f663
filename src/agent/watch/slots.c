// The CPU's slots, which cells share. The controller moves a slot for all threads at once.
#include <linux/hw_breakpoint.h>

#include "agent/core/mailbox.h"
#include "agent/watch/internal.h"

static struct slot {
	struct range range;
	uint32_t users, readers;
} slots[WATCH_SLOTS];

bool slot_holds(uint32_t slot, uint64_t address, struct range *range_ret, bool *sees_reads_ret)
{
	*range_ret = slots[slot].range;
	*sees_reads_ret = slots[slot].readers;
	return slots[slot].users && range_ret->start == address;
}

struct range slot_range(uint32_t slot)
{
	return slots[slot].range;
}

uint32_t slots_count(struct range range, bool is_write)
{
	uint32_t count = 0;
	for (int i = 0; i < WATCH_SLOTS; i++)
		count += (is_write ? slots[i].users : slots[i].readers) &&
			 ranges_overlap(slots[i].range, range);
	return count;
}

static int64_t announce(struct thread *thread, const struct slot *slot)
{
	uint64_t type = slot->readers ? HW_BREAKPOINT_RW : slot->users ? HW_BREAKPOINT_W : 0;
	struct agent_request request = {
		.kind = REQUEST_SLOT,
		.arguments = { (uint64_t)(slot - slots), slot->range.start, slot->range.size, type },
	};
	return mailbox_ask(thread, &request, NULL);
}

// Takes off the range what one slot can cover.
static struct range take_piece(struct range *rest)
{
	struct range piece = { rest->start, watch_piece_size(rest->start, rest->size) };
	*rest = (struct range){ rest->start + piece.size, rest->size - piece.size };
	return piece;
}

static struct slot *slot_for(struct range piece)
{
	struct slot *free = NULL;
	for (uint32_t i = agent.script->watch_slots; i--;) {
		if (!slots[i].users)
			free = &slots[i];
		else if (slots[i].range.start == piece.start && slots[i].range.size == piece.size)
			return &slots[i];
	}
	return free;
}

void slots_remove(struct thread *thread, struct range range, bool with_reads)
{
	while (range.size) {
		struct slot *slot = slot_for(take_piece(&range));
		if (!slot || !slot->users)
			continue;
		slot->users--;
		slot->readers -= with_reads;
		if (!slot->users || (with_reads && !slot->readers))
			announce(thread, slot);
	}
}

const char *slots_add(struct thread *thread, struct range range, bool with_reads)
{
	for (struct range rest = range; rest.size;) {
		struct range piece = take_piece(&rest);
		struct slot *slot = slot_for(piece);
		if (!slot) {
			slots_remove(thread, (struct range){ range.start, piece.start - range.start },
				     with_reads);
			return "the CPU's 4 watch slots, of 8 aligned bytes each, are all in use; watch "
			       "less, or "
			       "run with --slow-watch";
		}
		bool changes = !slot->users || (with_reads && !slot->readers);
		slot->range = piece;
		slot->users++;
		slot->readers += with_reads;
		if (changes && announce(thread, slot) < 0)
			count_missed_process();
	}
	return NULL;
}

void slots_after_fork(struct thread *thread)
{
	for (int i = 0; i < WATCH_SLOTS; i++)
		if (slots[i].users)
			announce(thread, &slots[i]);
}

void slots_forget(void)
{
	memset(slots, 0, sizeof(slots));
}
