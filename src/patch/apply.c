#include "patch/apply.h"

#include <string.h>

#include "protocol/shared.h"

enum { RUN_BYTES = 16 * PAGE_BYTES };

static bool is_of_stage(const struct arena *arena, const struct code_edit *edit, enum edit_stage stage)
{
	if (stage == STAGE_ALL || stage == STAGE_ALL_BUT_TRAPS)
		return stage == STAGE_ALL || edit->kind != EDIT_TRAP;
	if (edit->kind == EDIT_ISLAND || edit->kind == EDIT_RETARGET)
		return stage == STAGE_SERVING;
	if (edit->kind == EDIT_TRAP)
		return stage == STAGE_TRAPS;
	return stage == (edit->function == arena->keystone ? STAGE_KEYSTONE : STAGE_JUMPS);
}

static void change(uint8_t *bytes, const struct code_edit *edit, bool undo)
{
	if (!undo)
		memcpy(bytes, edit->patched, edit->size);
	else if (memcmp(bytes, edit->patched, edit->size) == 0)
		memcpy(bytes, edit->original, edit->size);
}

// Edits on neighbouring pages share one read and one write. A page without edits is never copied.
static bool rewrite(const struct arena *arena, const struct code_access *code, enum edit_stage stage,
		    bool undo, struct error *err)
{
	uint8_t bytes[RUN_BYTES + EDIT_MOST_BYTES];
	const struct code_edit *edits = arena->edits.items;
	for (size_t first = 0, next; first < arena->edits.count; first = next) {
		next = first + 1;
		if (!is_of_stage(arena, &edits[first], stage))
			continue;
		int64_t start = edits[first].at, end = start + edits[first].size;
		for (; next < arena->edits.count && edits[next].at - start < RUN_BYTES &&
		       edits[next].at - end < PAGE_BYTES;
		     next++)
			if (edits[next].at + (int64_t)edits[next].size > end)
				end = edits[next].at + (int64_t)edits[next].size;
		uint64_t address = arena->start + (uint64_t)start;
		if (!code->read(code->user, address, bytes, (size_t)(end - start)))
			return fail(err, "cannot read the code at %#lx", address);
		for (size_t i = first; i < next; i++)
			if (is_of_stage(arena, &edits[i], stage))
				change(bytes + (edits[i].at - start), &edits[i], undo);
		if (!code->write(code->user, address, bytes, (size_t)(end - start)))
			return fail(err, "cannot write the code at %#lx", address);
	}
	return true;
}

bool edits_apply(const struct arena *arena, const struct code_access *code, enum edit_stage stage,
		 struct error *err)
{
	return rewrite(arena, code, stage, false, err);
}

bool edits_undo(const struct arena *arena, const struct code_access *code, enum edit_stage stage,
		struct error *err)
{
	return rewrite(arena, code, stage, true, err);
}
