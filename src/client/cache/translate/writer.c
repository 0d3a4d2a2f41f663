#include "client/cache/translate/writer.h"

#include "client/cache/store/events.h"

enum { MOST_ENTRIES = 1024, PIECE_MOST_BYTES = 255 };
// For the last exit, and for what a copy writes past its end.
enum { GAP_MARGIN = 32 };

// Records are made at the end, since the pieces must follow the fragment's own.
static struct pending exits[USUAL_EXIT_ROOM], entries[MOST_ENTRIES];

static uint64_t dependencies[64];

static void start(struct writer *w, struct store *store, struct zone *zone, struct place place,
		  struct stream room)
{
	struct fragment *fragment = (struct fragment *)((char *)store + store->used);
	bool has_own_way = place.way == WAY_PAST_SITE || place.way == WAY_BARE;
	*fragment = (struct fragment){ .tag = place.pc,
				       .code = room.at,
				       .landing = place.way,
				       .way = has_own_way ? place.way : WAY_DIRECT };
	*w = (struct writer){ .store = store,
			      .zone = zone,
			      .fragment = fragment,
			      .at = room.at,
			      .end = room.end,
			      .piece = fragment->pieces,
			      .piece_start = room.at,
			      .pc = place.pc,
			      .exits = exits,
			      .exit_room = USUAL_EXIT_ROOM };
	if (place.way != fragment->way)
		write_landing(w, place);
	w->body = w->at;
	w->is_safe = true;
}

bool writer_begin(struct writer *w, struct store *store, struct zone *zone, struct place place,
		  uint64_t bytes)
{
	struct stream *hot = &store->in[zone - zones].hot;
	bytes += 2UL * SEQUENCE_BYTES;
	if (!store_has_room(store, bytes))
		return false;
	if (!zone_supply(zone, store, hot, bytes, false))
		cache_give_up("the code cache is full, and threads will not leave it: raise -cache_size",
			      place.pc);
	start(w, store, zone, place, *hot);
	return true;
}

// A gap begins with its size.
bool writer_begin_block(struct writer *w, struct store *store, struct zone *zone, struct place place,
			uint64_t bytes)
{
	struct spot gap = place.way == WAY_DIRECT ? store_find(store, (struct place){ place.pc, WAY_GAP })
						  : (struct spot){ 0 };
	uint8_t *at = (uint8_t *)gap.code;
	if (!at || zone_holding((uint64_t)at) != zone || *(loose16 *)at < bytes + GAP_MARGIN)
		return writer_begin(w, store, zone, place, bytes);
	if (!store_has_room(store, 0))
		return false;
	start(w, store, zone, place, (struct stream){ at, at + *(loose16 *)at });
	w->before = gap.fragment;
	store_drop_place(store, (struct place){ place.pc, WAY_GAP });
	return true;
}

void writer_leave_gap(struct writer *w, uint64_t pc, uint64_t wanted)
{
	uint64_t left = (uint64_t)(w->end - w->at);
	w->gap = (uint16_t)(w->before || left < wanted ? left : wanted);
	w->gap_pc = pc;
}

static void add_piece(struct writer *w, unsigned kind, unsigned completed, unsigned length)
{
	w->last_piece = w->piece;
	*(loose32 *)w->piece = kind | completed << 8 | length << 16;
	w->piece += 3;
}

void writer_end_piece(struct writer *w, enum piece_kind kind, unsigned completed)
{
	unsigned length = (unsigned)(w->at - w->piece_start);
	if (!length && !completed)
		return;
	if (kind == PIECE_COPY && !w->is_plain && w->is_safe)
		kind = PIECE_INTACT;
	unsigned marked = kind | (w->is_safe ? PIECE_SAFE : 0);
	uint8_t *last = w->last_piece;
	w->piece_start = w->at;
	w->pc += completed;
	w->is_safe = false;
	if ((kind == PIECE_COPY || (marked == PIECE_INSERTED && last && !last[1])) && last &&
	    last[0] == marked && last[2] + length <= PIECE_MOST_BYTES) {
		last[1] += completed;
		last[2] += length;
		return;
	}
	for (; length > PIECE_MOST_BYTES; length -= PIECE_MOST_BYTES, marked = kind)
		add_piece(w, marked, 0, PIECE_MOST_BYTES);
	add_piece(w, marked, completed, length);
}

void writer_note(struct writer *w, enum piece_kind kind, uint64_t value)
{
	*w->piece = kind;
	*(loose64 *)(w->piece + 1) = value;
	w->piece += 9;
	w->last_piece = NULL;
}

void writer_add_entry(struct writer *w, struct place place)
{
	if (w->entry_count < MOST_ENTRIES)
		entries[w->entry_count++] = (struct pending){ .place = place, .code = w->at };
}

bool writer_depend(struct writer *w, uint64_t address)
{
	address &= -(1UL << LINE_SHIFT);
	for (unsigned i = 0; i < w->dependency_count; i++)
		if (dependencies[i] == address)
			return true;
	if (w->dependency_count == COUNT(dependencies))
		return false;
	dependencies[w->dependency_count++] = address;
	return true;
}

void writer_expect_return(struct writer *w, uint64_t callee)
{
	if (w->entry_count && entries[w->entry_count - 1].place.way == WAY_RETURN)
		entries[w->entry_count - 1].callee = callee;
}

void writer_add_exit(struct writer *w, struct place place, bool is_jmp)
{
	if (w->exit_count == w->exit_room)
		cache_give_up("a fragment has more exits than were foreseen", w->fragment->tag);
	w->exits[w->exit_count++] = (struct pending){ place, w->at, is_jmp, 0 };
}

// A fragment's lines include those of the gap after it.
static void add_to_index(struct writer *w, const uint8_t *end)
{
	struct store *store = w->store;
	uint64_t offset = (uint64_t)(w->fragment->code - w->zone->start);
	ref before = w->before ? ref_of(store, w->before) : w->zone->index[offset >> INDEX_SHIFT];
	w->fragment->previous = offset % (1 << INDEX_SHIFT) ? before : 0;
	for (uint64_t i = offset >> INDEX_SHIFT; i <= (uint64_t)(end - 1 - w->zone->start) >> INDEX_SHIFT;
	     i++) {
		// A gap's last line may have later fragments.
		ref *link = &w->zone->index[i];
		while (w->before && *link != before)
			link = &((struct fragment *)record_at(store, *link))->previous;
		__atomic_store_n(link, ref_of(store, w->fragment), __ATOMIC_RELEASE);
	}
}

static void settle_exit(struct writer *w, const struct pending *pending)
{
	struct store *store = w->store;
	struct spot target = { 0 };
	bool is_within = (w->fragment->flags & FRAGMENT_OPEN) && pending->place.way == WAY_DIRECT &&
			 pending->place.pc - w->fragment->tag - 1 < w->fragment->span - 1U;
	if (is_within && (target.code = pieces_find_copy(w->fragment, pending->place.pc)))
		target.fragment = w->fragment;
	else if (pending->place.way < WAY_SITE && !w->is_scout && !store->keeps_unlinked)
		target = store_search(store, pending->place);
	// No thread can stay in a dead fragment by branching forwards.
	if (target.fragment == w->fragment && target.code >= pending->code) {
		*(loose32 *)(pending->code - 4) = (uint32_t)(target.code - pending->code);
		return;
	}
	struct exit *exit = store_allocate(store, sizeof(*exit));
	*exit = (struct exit){ .pc = (int64_t)pending->place.pc,
			       .way = pending->place.way,
			       .zone = (uint64_t)(w->zone - zones),
			       .is_jmp = pending->is_jmp,
			       .end = (uint32_t)(pending->code - w->zone->start) };
	// The dispatcher finds the heads of traces, by the branches that lead backwards.
	if (target.fragment && !(traces_are_on && pending->place.pc <= w->fragment->tag &&
				 (target.fragment->flags & FRAGMENT_BLOCK)))
		exit_link(store, exit, target);
	if (!exit->is_linked)
		exit_unlink(store, exit);
	if (!exit->is_linked && store->keeps_unlinked) {
		exit->next = store->unlinked;
		store->unlinked = ref_of(store, exit);
	}
}

struct spot writer_finish(struct writer *w, uint64_t end, enum fragment_flags flags)
{
	struct store *store = w->store;
	struct fragment *fragment = w->fragment;
	*w->piece++ = PIECE_END;
	store_allocate(store, (uint32_t)(w->piece + 1 - (uint8_t *)fragment));
	fragment->size = (uint32_t)(w->at - fragment->code);
	fragment->span = (uint16_t)(end - fragment->tag);
	fragment->flags = flags;
	fragment->older = store->newest;
	store->newest = ref_of(store, fragment);
	if (!w->before)
		store->in[w->zone - zones].hot.at = w->at + w->gap;
	store->bytes += (w->before ? 0 : fragment->size + w->gap) + (uint64_t)w->exit_count * STUB_BYTES / 2;
	cache_statistics.fragments++;
	cache_statistics.code_bytes += fragment->size;
	add_to_index(w, w->before ? w->end : w->at + w->gap);
	if (!w->is_scout)
		store_add_cover(store, fragment, fragment->tag, end);
	for (unsigned i = 0; i < w->dependency_count; i++)
		store_add_cover(store, fragment, dependencies[i], dependencies[i] + (1 << LINE_SHIFT));

	// Other threads find entries without the lock, so the exits must be whole before there are any.
	for (unsigned i = 0; i < w->exit_count; i++)
		settle_exit(w, &w->exits[i]);
	for (unsigned i = 0; i < w->entry_count && !w->is_scout; i++) {
		struct spot spot = { fragment, entries[i].code };
		store_add_entry(store, entries[i].place, spot);
		if (entries[i].callee)
			*table_slot(store, entries[i].place, return_table_for(entries[i].callee)) = spot.code;
	}
	if (w->gap > GAP_MARGIN) {
		*(loose16 *)w->at = w->gap;
		store_add_entry(store, (struct place){ w->gap_pc, WAY_GAP },
				(struct spot){ fragment, w->at });
	}
	return (struct spot){ fragment, w->body };
}
