// Calls between modules go through a stub and a table of addresses. Once the loader has sealed the table,
// they can go straight to their targets, which is quicker than the program is by itself.
#include "client/cache/store/stops.h"
#include "client/cache/translate/translate.h"

// Where an indirect branch leads, or 0 if that may change.
static uint64_t sealed_target(struct writer *w, struct outline outline, const uint8_t *bytes, uint64_t pc)
{
	// The one prefix that is known to change nothing is `bnd`.
	if (!outline.is_pc_relative || outline.opcode_at > (bytes[0] == 0xf2))
		return 0;
	uint64_t slot = outline_operand(outline, bytes, pc);
	if (slot % sizeof(slot) || !regions_is_sealed(slot))
		return 0;
	uint64_t target = *(const uint64_t *)slot;
	return target >> 47 == 0 && writer_depend(w, slot) ? target : 0;
}

static uint64_t past_stub(struct writer *w, uint64_t pc)
{
	struct code_extent extent;
	if (!regions_may_be_stub(pc) || !regions_peek(pc, &extent) || extent.is_changeable ||
	    extent.end - pc < 2UL * OUTLINE_READS)
		return 0;
	const uint8_t *jump = (const uint8_t *)pc + (*(const loose32 *)pc == ENDBR64 ? 4 : 0);
	if (*(const loose16 *)(jump + (*jump == 0xf2)) != 0x25ff || stops_has_site(pc) ||
	    stops_has_site((uint64_t)jump))
		return 0;
	uint64_t target = sealed_target(w, outline_of(jump), jump, (uint64_t)jump);
	return target && writer_depend(w, pc) ? target : 0;
}

void shortcut(struct writer *w, struct source *source, bool skips_stubs)
{
	struct outline *outline = &source->outline;
	if (outline->role == ROLE_CALL_INDIRECT || outline->role == ROLE_JUMP_INDIRECT) {
		source->target = sealed_target(w, *outline, source->bytes, source->origin);
		if (source->target)
			outline->role = outline->role == ROLE_CALL_INDIRECT ? ROLE_CALL : ROLE_JUMP;
	} else if (skips_stubs && (outline->role == ROLE_CALL || outline->role == ROLE_JUMP) &&
		   outline->immediate_size == 4) {
		source->target = past_stub(w, outline_target(*outline, source->bytes, source->origin));
	}
}
