#include "agent/core/arenas.h"

#include "agent/core/hooks.h"
#include "agent/core/mailbox.h"
#include "agent/core/system.h"

enum { REACH = 0x7ff00000, LOWEST_ADDRESS = 0x10000, HEAP_ROOM = 1 << 30 };

// Between mapping an arena and having it adopted, the controller may fail or die.
static struct {
	uint64_t start, size;
} unadopted;

void arena_drop_unadopted(void)
{
	if (unadopted.size)
		SYS(munmap, unadopted.start, unadopted.size);
	unadopted.size = 0;
}

static bool is_within_reach(const struct arena_entry *wanted, uint64_t start)
{
	uint64_t low = start < wanted->module_start ? start : wanted->module_start;
	uint64_t high = start + wanted->size > wanted->module_end ? start + wanted->size : wanted->module_end;
	return high - low < REACH;
}

static int64_t map_at(const struct arena_entry *wanted, uint64_t hint)
{
	int64_t start =
		SYS(mmap, hint, wanted->size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1UL);
	if (start < 0 || is_within_reach(wanted, start))
		return start;
	SYS(munmap, start, wanted->size);
	return -EEXIST;
}

// An executable's heap grows upwards from its end, so room is sought below a module first, and above only far
// off.
int64_t arena_map(const struct arena_entry *wanted)
{
	arena_drop_unadopted();
	uint64_t below = wanted->module_start & -PAGE_BYTES,
		 above = (wanted->module_end & -PAGE_BYTES) + HEAP_ROOM;
	for (uint32_t i = 0; i < agent_status.arena_count; i++) {
		const struct arena_entry *other = &agent_status.arenas[i];
		if (other->size && other->start + other->size == below)
			below = other->start;
	}
	int64_t start = -EEXIST;
	for (uint64_t gap = 0; start == -EEXIST && gap < REACH; gap = gap * 2 + wanted->size)
		if (below > LOWEST_ADDRESS + gap + wanted->size)
			start = map_at(wanted, below - gap - wanted->size);
	for (uint64_t gap = 0; start == -EEXIST && gap < REACH; gap = gap * 2 + wanted->size)
		start = map_at(wanted, above + gap);
	unadopted.start = (uint64_t)start;
	unadopted.size = start < 0 ? 0 : wanted->size;
	return start;
}

int64_t arena_adopt(const struct arena_entry *entry)
{
	agent_lock();
	uint32_t index = 0;
	while (index < agent_status.arena_count && agent_status.arenas[index].size)
		index++;
	if (index < ARENA_LIMIT) {
		// Signal handlers read the list without the lock, so the size comes last.
		struct arena_entry *slot = &agent_status.arenas[index], unsized = *entry;
		unsized.size = unadopted.size = 0;
		*slot = unsized;
		__atomic_store_n(&slot->size, entry->size, __ATOMIC_RELEASE);
		agent_status.arena_count += index == agent_status.arena_count;
	}
	agent_unlock();
	return index < ARENA_LIMIT ? (int64_t)index : -ENOSPC;
}

bool arenas_drop(uint64_t start, uint64_t end)
{
	bool dropped = false;
	for (uint32_t i = 0; i < agent_status.arena_count; i++) {
		struct arena_entry *arena = &agent_status.arenas[i];
		if (!arena->size || arena->module_start < start || arena->module_end > end)
			continue;
		uint64_t address = arena->start,
			 size = __atomic_exchange_n(&arena->size, 0, __ATOMIC_ACQ_REL);
		SYS(munmap, address, size);
		dropped = true;
	}
	return dropped;
}

const struct arena_entry *arena_holding(uint64_t address)
{
	for (uint32_t i = 0; i < agent_status.arena_count; i++)
		if (address - agent_status.arenas[i].start < agent_status.arenas[i].size)
			return &agent_status.arenas[i];
	return NULL;
}

static const struct arena_header *header_of(const struct arena_entry *arena)
{
	return (const struct arena_header *)arena->start;
}

static const struct code_mark *marks_of(const struct arena_entry *arena)
{
	return (const struct code_mark *)(arena->start + header_of(arena)->marks);
}

static const struct code_edit *edits_of(const struct arena_entry *arena)
{
	return (const struct code_edit *)(arena->start + header_of(arena)->edits);
}

const struct code_mark *arena_mark(const struct arena_entry *arena, uint64_t address)
{
	return mark_at(marks_of(arena), header_of(arena)->mark_count, address - arena->start);
}

uint64_t arenas_original(uint64_t address, uint64_t *sp)
{
	const struct arena_entry *arena = arena_holding(address);
	const struct code_mark *mark = arena ? arena_mark(arena, address) : NULL;
	if (!mark)
		return address;
	*sp += mark->sp_adjust;
	return arena->start + mark->original;
}

int64_t write_code(uint64_t address, const void *bytes, uint64_t size)
{
	uint64_t page = address & -PAGE_BYTES, length = address + size - page;
	int64_t result = SYS(mprotect, page, length, PROT_READ | PROT_WRITE | PROT_EXEC);
	if (result < 0)
		return result;
	memcpy((void *)address, bytes, size);
	return SYS(mprotect, page, length, PROT_READ | PROT_EXEC);
}

bool arenas_disarm_traps(void)
{
	bool found = false, all_are_out = true;
	agent_lock();
	agent.has_disarmed_traps = true;
	for (uint32_t i = 0; i < agent_status.arena_count; i++) {
		const struct arena_entry *arena = &agent_status.arenas[i];
		for (uint32_t j = 0; arena->size && j < header_of(arena)->edit_count; j++) {
			const struct code_edit *edit = &edits_of(arena)[j];
			uint64_t address = arena->start + edit->at;
			if (edit->kind != EDIT_TRAP || *(const uint8_t *)address != edit->patched[0])
				continue;
			found = true;
			all_are_out &= write_code(address, edit->original, edit->size) == 0;
		}
	}
	agent_unlock();
	if (found)
		count_missed_process();
	return all_are_out;
}

// A thread may have hit a trap just before it was taken out.
static bool is_in_force(const struct arena_entry *arena, const struct code_edit *edit)
{
	const char *bytes = (const char *)arena->start + edit->at;
	return memcmp(bytes, edit->patched, edit->size) == 0 ||
	       (edit->kind == EDIT_TRAP && agent.has_disarmed_traps &&
		memcmp(bytes, edit->original, edit->size) == 0);
}

// A function that was planned again has edits in two arenas, so only one whose bytes are in place counts, and
// the later arena first.
static const struct code_edit *edit_in_force(uint64_t address, const struct arena_entry **arena_ret)
{
	for (uint32_t i = agent_status.arena_count; i--;) {
		const struct arena_entry *arena = &agent_status.arenas[i];
		if (!arena->size || address < arena->module_start || address >= arena->module_end)
			continue;
		const struct code_edit *edit = edit_at(edits_of(arena), header_of(arena)->edit_count,
						       (int64_t)(address - arena->start));
		if (edit && is_in_force(arena, edit)) {
			*arena_ret = arena;
			return edit;
		}
	}
	return NULL;
}

bool arenas_is_edited(uint64_t address)
{
	const struct arena_entry *arena;
	const struct code_edit *edit = edit_in_force(address, &arena);
	edit = edit ? edit : edit_in_force(address + 7, &arena);
	return edit && edit->kind != EDIT_TRAP;
}

uint64_t arenas_target(uint64_t address, enum edit_kind kind)
{
	const struct arena_entry *arena;
	const struct code_edit *edit = edit_in_force(address, &arena);
	return edit && edit->kind == kind ? arena->start + edit->target : 0;
}

uint64_t arenas_landing(uint64_t address)
{
	const struct arena_entry *arena;
	const struct code_edit *edit = edit_in_force(address, &arena);
	if (!edit || arena->start + edit->at == address)
		return address;
	uint32_t landing = find_mark(marks_of(arena), header_of(arena)->mark_count,
				     (int64_t)(address - arena->start), MARK_LANDING);
	return landing ? arena->start + landing : address;
}

bool arena_resumes_at(const struct arena_entry *arena, uint64_t original, uint64_t address)
{
	return header_of(arena)->keystone &&
	       (arenas_landing(original) == address || arenas_target(original, EDIT_JUMP) == address);
}

// A goroutine that was preempted may be bound for the middle of a jump. Its stack has to show the original
// address until now, for the garbage collector.
void hook_end_preemption(struct thread *thread, struct hook *hook)
{
	uint64_t original = hook_return_address(thread, hook), landing = arenas_landing(original);
	if (!__atomic_compare_exchange_n(hook->return_slot, &original, landing, false, __ATOMIC_ACQ_REL,
					 __ATOMIC_RELAXED))
		thread->view.diverted_return = landing;
}
