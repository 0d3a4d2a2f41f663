#include "client/cache/lists/building.h"
#include "client/cache/lists/lists.h"
#include "client/cache/store/events.h"
#include "client/cache/store/stops.h"
#include "client/host/core/lock.h"

// As much of a form as a list needs. Zydis is asked only if a client wants more.
static struct instruction_form form_of(struct outline outline, const uint8_t *bytes)
{
	struct instruction_form form = {
		.size = outline.size,
		.flow = outline.role == ROLE_JUMP      ? FLOW_JUMP
			: outline_is_transfer(outline) ? FLOW_STOP
						       : FLOW_NEXT,
		.immediate_at = outline.size - outline.immediate_size,
		.immediate_size = outline.immediate_size,
		.is_pc_relative = outline.is_pc_relative,
		.is_direct = outline.role == ROLE_JUMP ||
			     (outline.role >= ROLE_BRANCH && outline.role <= ROLE_CALL),
	};
	if (outline.modrm_at) {
		uint8_t modrm = bytes[outline.modrm_at];
		form.displacement_at = outline.modrm_at + 1 + (modrm < 0xc0 && (modrm & 7) == 4);
		form.displacement_size = form.immediate_at - form.displacement_at;
	}
	return form;
}

// Returns the last instruction.
static struct instruction append(instrlist_t *list, const struct reading *reading)
{
	struct instruction decoded = { 0 };
	for (uint64_t pc = reading->start; pc < reading->end; pc += decoded.form.size) {
		const uint8_t *bytes = reading->bytes + (pc - reading->start);
		decoded = (struct instruction){ pc, bytes, form_of(outline_of(bytes), bytes) };
		ir_append_decoded(thread_self(), list, &decoded);
	}
	return decoded;
}

static bool may_go_on_at(const struct draft *draft, struct reading *reading, uint64_t pc)
{
	for (size_t i = 0; i < draft->extent_count; i++)
		if (pc >= draft->extents[i].start && pc < draft->extents[i].end)
			return false;
	return draft->extent_count < BLOCK_MOST_EXTENTS && !stops_has_site(pc) && reading_open(reading, pc) &&
	       reading->bytes != reading->copy;
}

static void decode_block(struct draft *draft, struct reading *reading)
{
	unsigned left = (unsigned)cache_options.max_bb_instrs;
	for (struct reading onward;; reading = &onward) {
		left -= reading_cut(reading, left);
		struct instruction last = append(draft->list, reading);
		draft->extents[draft->extent_count++] = (struct extent){ reading->start, reading->end };
		draft->fall_through = reading->end;
		if (!cache_options.opt_speed || draft->checked || last.form.flow != FLOW_JUMP || !left ||
		    !may_go_on_at(draft, &onward, instruction_target(&last)))
			return;
		instr_t *jump = instrlist_last(draft->list);
		instrlist_remove(draft->list, jump);
		instr_destroy(thread_self(), jump);
	}
}

// A client may cut a block short by removing its last instructions, which then begin the next block.
static uint64_t end_of_kept(const struct draft *draft, app_pc last)
{
	app_pc kept = NULL;
	for (instr_t *instr = draft->list->last; instr; instr = instr->prev) {
		if (instr_is_meta(instr) || instr_is_label(instr))
			continue;
		if (instr->translation == last)
			return draft->fall_through;
		kept = kept ?: instr->translation;
	}
	for (size_t i = 0; i < draft->extent_count; i++)
		if ((uint64_t)kept >= draft->extents[i].start && (uint64_t)kept < draft->extents[i].end)
			return address_after(kept);
	return draft->fall_through;
}

unsigned block_draft(struct draft *draft, struct reading *reading, bool for_trace)
{
	draft->list = instrlist_create(thread_self());
	draft->checked = reading->is_changeable ? reading : NULL;
	host_lock();
	decode_block(draft, reading);
	host_unlock();
	app_pc last = draft->list->last ? draft->list->last->translation : NULL;
	unsigned flags = cache_upcalls->block(reading->start, draft->list, for_trace);
	draft->fall_through = (uint64_t)draft->list->fall_through_target ?: end_of_kept(draft, last);
	return flags;
}

void block_build(void *user)
{
	const struct block_order *order = user;
	struct extent extents[BLOCK_MOST_EXTENTS];
	struct draft draft = { .extents = extents,
			       .flush_count = order->flush_count,
			       .flags = FRAGMENT_BLOCK };
	block_draft(&draft, order->reading, false);
	if (blocks_are_watched())
		for (size_t i = 0; i < draft.extent_count; i++)
			blocks_report(extents[i].start, extents[i].end - extents[i].start);
	host_lock();
	// Another thread may have been quicker.
	struct place body = { order->place.pc,
			      order->place.way == WAY_PAST_SITE ? WAY_PAST_SITE : WAY_DIRECT };
	if (store_search(order->store, body).fragment ||
	    !draft_write(&draft, order->store, order->place).fragment)
		deletions_note(&(struct fragment){ .tag = order->place.pc });
	else
		cache_statistics.blocks++;
	host_unlock();
	instrlist_clear_and_destroy(thread_self(), draft.list);
}
