#include "patch/arena.h"

#include <string.h>

#include "process/procfs.h"
#include "protocol/controller.h"

void arena_begin(struct trampolines *out, uint64_t start, uint64_t bias)
{
	*out = (struct trampolines){ .code.origin = start, .bias = bias };
	emit_bytes(&out->code, &(struct arena_header){ 0 }, sizeof(struct arena_header));
}

static int compare_edits(const void *left, const void *right)
{
	int32_t a = ((const struct code_edit *)left)->at, b = ((const struct code_edit *)right)->at;
	return (a > b) - (a < b);
}

struct arena arena_finish(struct trampolines *out, uint64_t keystone)
{
	vector_sort(&out->edits, compare_edits);
	emit_align(&out->code, 64);
	struct arena_header header = { .marks = (uint32_t)out->code.bytes.count,
				       .mark_count = (uint32_t)out->marks.count,
				       .edit_count = (uint32_t)out->edits.count,
				       .keystone = keystone ? (int32_t)(keystone - out->code.origin) : 0 };
	emit_bytes(&out->code, out->marks.items, out->marks.count * sizeof(struct code_mark));
	header.edits = (uint32_t)out->code.bytes.count;
	emit_bytes(&out->code, out->edits.items, out->edits.count * sizeof(struct code_edit));
	memcpy(out->code.bytes.items, &header, sizeof(header));

	struct arena arena = { out->code.origin,
			       { out->marks.items, out->marks.count, out->marks.capacity },
			       { out->edits.items, out->edits.count, out->edits.capacity },
			       header.keystone };
	memset(&out->marks, 0, sizeof(out->marks));
	memset(&out->edits, 0, sizeof(out->edits));
	return arena;
}

bool arena_read(struct arena *arena, int memory, uint64_t start, uint64_t size, struct error *err)
{
	struct arena_header header;
	*arena = (struct arena){ .start = start };
	bool ok = memory_read(memory, start, &header, sizeof(header)) &&
		  header.mark_count <= size / sizeof(struct code_mark) &&
		  header.edit_count <= size / sizeof(struct code_edit);
	if (ok) {
		vector_reserve(&arena->marks, header.mark_count);
		vector_reserve(&arena->edits, header.edit_count);
		arena->keystone = header.keystone;
		arena->marks.count = header.mark_count;
		arena->edits.count = header.edit_count;
		ok = memory_read(memory, start + header.marks, arena->marks.items,
				 header.mark_count * sizeof(struct code_mark)) &&
		     memory_read(memory, start + header.edits, arena->edits.items,
				 header.edit_count * sizeof(struct code_edit));
	}
	for (size_t i = 0; ok && i < arena->edits.count; i++)
		ok = arena->edits.items[i].size <= EDIT_MOST_BYTES &&
		     (i == 0 || arena->edits.items[i - 1].at <= arena->edits.items[i].at);
	if (!ok)
		arena_free(arena);
	return ok || fail(err, "the record of the changed code at %#lx is damaged", start);
}

void arena_free(struct arena *arena)
{
	vector_free(&arena->marks);
	vector_free(&arena->edits);
}

static const struct code_edit *edit_of(const struct arena *arena, uint64_t address)
{
	return edit_at(arena->edits.items, (uint32_t)arena->edits.count, (int64_t)(address - arena->start));
}

bool arena_covers(const struct arena *arena, uint64_t address)
{
	const struct code_edit *edit = edit_of(arena, address);
	return edit && arena->start + (uint64_t)edit->at != address;
}

static uint64_t marked(const struct arena *arena, uint64_t original, enum mark_flags flag)
{
	uint32_t offset = find_mark(arena->marks.items, (uint32_t)arena->marks.count,
				    (int64_t)(original - arena->start), flag);
	return offset ? arena->start + offset : 0;
}

static bool follows_an_edit(const struct arena *arena, uint64_t address)
{
	enum { LONGEST_WINDOW = 128 };
	for (uint64_t back = 1; back <= LONGEST_WINDOW; back++)
		if (edit_of(arena, address - back))
			return true;
	return false;
}

bool arena_move_in(const struct arena *arena, struct machine_state *state)
{
	uint64_t pc = state_pc(state), target = 0;
	if (!follows_an_edit(arena, pc))
		return false;
	const struct code_edit *edit = edit_of(arena, pc);
	if (state_may_restart(state)) {
		// The kernel will look for the instruction directly before the place where the thread goes
		// on.
		target = marked(arena, pc, MARK_PAST_CALL);
		if (!target && (target = marked(arena, pc - SYSCALL_BYTES, MARK_LANDING)))
			target += SYSCALL_BYTES;
	} else if (!edit || arena->start + (uint64_t)edit->at != pc) {
		target = marked(arena, pc, MARK_LANDING);
	}
	if (target)
		state_move(state, target, 0);
	return target;
}

enum whereabouts arena_move_out(const struct arena *arena, uint64_t size, struct machine_state *state)
{
	uint64_t pc = state_pc(state);
	const struct code_edit *here = edit_of(arena, pc), *behind = edit_of(arena, pc - 1);
	// The signal of a trap that has just been hit has yet to come.
	if (behind && behind->kind == EDIT_TRAP)
		return ARENA_BUSY;
	if (here && here->kind == EDIT_ISLAND)
		pc = arena->start + here->target;
	if (pc - arena->start >= size)
		return ARENA_ELSEWHERE;
	const struct code_mark *mark =
		mark_at(arena->marks.items, (uint32_t)arena->marks.count, pc - arena->start);
	uint64_t verdict = mark && (mark->flags & MARK_VERDICT) ? state_verdict(state) : VERDICT_PASS;
	if (!mark || (mark->flags & MARK_OPAQUE) || verdict == VERDICT_WATCH)
		return ARENA_BUSY;
	state_move(state,
		   arena->start + (uint64_t)mark->original + (verdict == VERDICT_DONE ? SYSCALL_BYTES : 0),
		   mark->sp_adjust);
	return ARENA_LEFT;
}
