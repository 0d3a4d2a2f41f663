// Hot traces, for clients that work on them. Once a head has been reached often enough, the thread runs block
// by block through scouts, and the blocks that it takes are joined.

#include "client/cache/lists/building.h"
#include "client/cache/lists/lists.h"
#include "client/cache/store/events.h"
#include "client/cache/store/stops.h"
#include "client/host/core/lock.h"
#include "dr_cache_events.h"

struct recording {
	struct store *store;
	instrlist_t *list;
	VECTOR(struct extent) extents;
	uint64_t tag, last_tag, fall_through, flush_count;
	unsigned blocks;
	bool must_end;
};

void trace_abandon(void *user)
{
	struct cache_thread *thread = user;
	instrlist_clear_and_destroy(thread_self(), thread->recording->list);
	vector_free(&thread->recording->extents);
	free(thread->recording);
	thread->recording = NULL;
}

// Whether the last block's own end leads there, rather than a branch within it.
static bool leads_to(const struct recording *recording, uint64_t pc)
{
	instr_t *last = instrlist_last(recording->list);
	if (!last || instr_is_meta(last) || !instr_is_cti(last))
		return pc == recording->fall_through;
	if (instr_is_mbr(last))
		return true;
	return (opnd_is_pc(instr_get_target(last)) && (uint64_t)instr_get_branch_target_pc(last) == pc) ||
	       (instr_is_cbr(last) && pc == recording->fall_through);
}

static bool wants_more(const struct recording *recording, struct place place)
{
	if (place.way > WAY_CALL || recording->must_end || recording->blocks >= cache_options.max_trace_bbs ||
	    !leads_to(recording, place.pc))
		return false;
	int wish = cache_upcalls->end_trace(recording->tag, place.pc);
	if (wish != CUSTOM_TRACE_DR_DECIDES)
		return wish == CUSTOM_TRACE_CONTINUE;
	host_lock();
	bool is_head = store_find_tagged(recording->store, place.pc, FRAGMENT_HEAD | FRAGMENT_TRACE);
	host_unlock();
	return !is_head && ((place.way == WAY_CALL && traces_are_thorough) ||
			    (place.way == WAY_DIRECT && place.pc > recording->last_tag));
}

static void join(struct recording *recording, struct draft *block, uint64_t tag)
{
	void *drcontext = thread_self();
	if (recording->blocks++) {
		instr_t *joint = instr_set_translation(INSTR_CREATE_label(drcontext), (app_pc)tag);
		joint->marks |= MARK_JOINT | INSTR_MARK_META;
		instrlist_append(recording->list, joint);
	}
	instr_t *first = instrlist_first(block->list);
	if (first) {
		instrlist_cut(block->list, first);
		instrlist_append(recording->list, first);
	}
	for (size_t i = 0; i < block->extent_count; i++)
		vector_push(&recording->extents, block->extents[i]);
	recording->list->return_target = block->list->return_target;
	recording->must_end |= block->list->return_target || block->list->fall_through_target;
	recording->fall_through = block->fall_through;
	recording->last_tag = tag;
}

// Returns its scout, or NULL if the block cannot be part of a trace.
static const uint8_t *add_block(struct recording *recording, uint64_t pc)
{
	struct reading reading;
	struct extent extents[BLOCK_MOST_EXTENTS];
	struct draft block = { .extents = extents, .flush_count = recording->flush_count };
	host_lock();
	bool is_fit = !stops_has_site(pc) && !stops_has_return(pc) && reading_open(&reading, pc) &&
		      reading.bytes != reading.copy;
	host_unlock();
	if (!is_fit)
		return NULL;
	recording->must_end = block_draft(&block, &reading, true) & DR_EMIT_MUST_END_TRACE;
	host_lock();
	struct spot scout = draft_write(&block, recording->store, (struct place){ pc, WAY_DIRECT });
	host_unlock();
	if (scout.fragment)
		join(recording, &block, pc);
	instrlist_clear_and_destroy(thread_self(), block.list);
	return scout.code;
}

static void complete(struct recording *recording)
{
	struct store *store = recording->store;
	struct draft trace = { .list = recording->list,
			       .extents = recording->extents.items,
			       .extent_count = recording->extents.count,
			       .fall_through = recording->fall_through,
			       .flush_count = recording->flush_count,
			       .flags = FRAGMENT_TRACE };
	cache_upcalls->trace(recording->tag, recording->list);
	host_lock();
	struct fragment *head = store_find_tagged(store, recording->tag, FRAGMENT_HEAD);
	if (head && !store_find_tagged(store, recording->tag, FRAGMENT_TRACE) &&
	    draft_write(&trace, store, (struct place){ recording->tag, WAY_DIRECT }).fragment)
		cache_statistics.traces++;
	else
		deletions_note(&(struct fragment){ .tag = recording->tag });
	host_unlock();
}

void trace_step(void *user)
{
	struct trace_step *step = user;
	struct cache_thread *thread = step->thread;
	struct recording *recording = thread->recording;
	if (!recording) {
		recording = thread->recording = allocate(1, sizeof(*recording));
		*recording =
			(struct recording){ .store = thread->inside,
					    .list = instrlist_create(thread_self()),
					    .tag = step->place.pc,
					    .flush_count = __atomic_load_n(&flush_count, __ATOMIC_RELAXED) };
	}
	bool is_current = recording->store == thread->inside;
	if (is_current && (!recording->blocks || wants_more(recording, step->place)))
		step->code = add_block(recording, step->place.pc);
	if (step->code)
		return;
	if (is_current && recording->blocks)
		complete(recording);
	trace_abandon(thread);
}
