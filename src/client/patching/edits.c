// Changes the program's code, and moves the threads that are in the way.
#include <fcntl.h>
#include <string.h>

#include "arch/x86_64/relocate.h"
#include "base/scoped.h"
#include "client/host/core/host.h"
#include "client/host/recovery.h"
#include "client/patching/patched.h"
#include "patch/apply.h"
#include "protocol/hosted.h"

static bool read_code(void *user, uint64_t address, void *to, size_t size)
{
	int memory = *(int *)user;
	return memory >= 0 ? memory_read(memory, address, to, size)
			   : host_safe_copy(to, (void *)address, size) == size;
}

static bool write_code(void *user, uint64_t address, const void *from, size_t size)
{
	int memory = *(int *)user;
	return (memory >= 0 && memory_write(memory, address, from, size)) ||
	       host_write_code(address, from, size);
}

// A thread at an island has begun a jump that is about to go.
static void step_off_islands(const struct arena *replaced, struct stopped_process *others)
{
	vector_each(tracee, &others->threads) {
		vector_each(edit, &replaced->edits) {
			if (edit->kind != EDIT_ISLAND ||
			    state_pc(&tracee->state) != replaced->start + edit->at)
				continue;
			state_move(&tracee->state, replaced->start + edit->target, 0);
			tracee->is_changed = true;
		}
	}
}

// A new trap in the same place must not lead to the old trampoline.
static void void_old_traps(const struct arena *replaced, const struct code_access *code)
{
	const struct arena_header *header = (const struct arena_header *)replaced->start;
	const struct code_edit *edits = (const struct code_edit *)(replaced->start + header->edits);
	vector_each(edit, &replaced->edits) {
		const struct code_edit *stored =
			edit->kind == EDIT_TRAP ? edit_at(edits, header->edit_count, edit->at) : NULL;
		if (stored)
			code->write(code->user, (uint64_t)&stored->size, "", 1);
	}
}

static bool apply(struct batch *batch, const struct code_access *code, struct stopped_process *others,
		  struct error *err)
{
	batch->is_applied = true;
	vector_each(replaced, &batch->replaced) {
		if (others)
			step_off_islands(replaced, others);
		if (!edits_undo(replaced, code, STAGE_ALL, err))
			return false;
		void_old_traps(replaced, code);
	}
	vector_each(change, &batch->exit_changes)
		code->write(code->user, change->at, &change->distance, sizeof(change->distance));
	for (size_t i = 0; others && i < others->threads.count; i++)
		others->threads.items[i].is_changed |=
			arena_move_in(&batch->arena, &others->threads.items[i].state);
	return edits_apply(&batch->arena, code, STAGE_ALL, err);
}

bool edits_make(struct patched_module *patched, struct stopped_process *others, struct error *err)
{
	scoped_fd memory = proc_open(getpid(), "mem", O_RDWR);
	struct code_access code = { read_code, write_code, &memory };
	bool ok = true;
	vector_each(batch, &patched->batches)
		if (!batch->is_applied)
			ok &= apply(batch, &code, others, err);
	return ok;
}

// One byte can be changed under a running thread, and the rest of each window stays good for those within it.
static bool turn_into_traps(struct batch *batch, const struct code_access *code)
{
	struct arena *arena = &batch->arena;
	const struct arena_header *header = (const struct arena_header *)arena->start;
	vector_each(edit, &arena->edits)
		if (edit->kind == EDIT_RETARGET)
			return false;
	if (batch->replaced.count || header->edit_count != arena->edits.count)
		return false;
	vector_each(edit, &arena->edits) {
		edit->size = edit->kind == EDIT_ISLAND ? 0 : TRAP_SIZE;
		edit->kind = EDIT_TRAP;
		edit->patched[0] = TRAP_BYTE;
	}
	return code->write(code->user, arena->start + header->edits, arena->edits.items,
			   arena->edits.count * sizeof(struct code_edit));
}

bool edits_make_as_traps(struct patched_module *patched, struct error *err)
{
	scoped_fd memory = proc_open(getpid(), "mem", O_RDWR);
	struct code_access code = { read_code, write_code, &memory };
	vector_each(batch, &patched->batches)
		if (!batch->is_applied && (!turn_into_traps(batch, &code) || !apply(batch, &code, NULL, err)))
			return false;
	return true;
}

bool edits_hold_thread(const struct patched_module *patched, const struct tracee *tracee)
{
	vector_each(batch, &patched->batches) {
		struct machine_state state = tracee->state;
		if (batch->is_applied && arena_move_out(&batch->arena, batch->size, &state) == ARENA_BUSY)
			return true;
	}
	return false;
}

void edits_take_out(struct patched_module *patched, struct stopped_process *others)
{
	scoped_fd memory = patched->batches.count ? proc_open(getpid(), "mem", O_RDWR) : -1;
	struct code_access code = { read_code, write_code, &memory };
	struct error ignored;
	vector_each(batch, &patched->batches) {
		vector_each(tracee, &others->threads)
			tracee->is_changed |=
				arena_move_out(&batch->arena, batch->size, &tracee->state) == ARENA_LEFT;
		for (size_t i = 0; !batch->is_applied && i < batch->replaced.count; i++)
			edits_undo(&batch->replaced.items[i], &code, STAGE_ALL, &ignored);
		if (batch->is_applied)
			edits_undo(&batch->arena, &code, STAGE_ALL, &ignored);
	}
}

static bool is_edited(const struct arena *arena, uint64_t address)
{
	return edit_at(arena->edits.items, (uint32_t)arena->edits.count, (int64_t)(address - arena->start));
}

bool edits_explain(const struct patched_module *patched, uint64_t address, const uint8_t *expected,
		   size_t size)
{
	scoped_memory uint8_t *found = reallocate(NULL, size, 1);
	if (host_safe_copy(found, (void *)address, size) != size)
		return false;
	for (size_t at = memcmp(found, expected, size) == 0 ? size : 0; at < size; at++) {
		bool is_explained = found[at] == expected[at];
		for (size_t i = 0; !is_explained && i < patched->batches.count; i++) {
			const struct batch *batch = &patched->batches.items[i];
			is_explained = is_edited(&batch->arena, address + at);
			vector_each(replaced, &batch->replaced)
				is_explained |= !batch->is_applied && is_edited(replaced, address + at);
		}
		if (!is_explained)
			return false;
	}
	return true;
}
