// Without a client that wants to see it, code is copied in long runs, in its own order: on past conditional
// branches and calls, and up to code that has been copied already. A branch may lead into the middle of such
// a run, so nothing is copied twice, and the compiler's layout is kept with no counting.
#include "client/cache/translate/translate.h"

#include "client/cache/store/events.h"
#include "client/cache/store/heads.h"
#include "client/cache/store/stops.h"
#include "client/host/core/lock.h"

enum { RUN_ROOM = 1024, RUN_MOST_BYTES = 2048 };

static bool is_stop(struct place place)
{
	// Some returns are made by jumps.
	return (place.way == WAY_RETURN || place.way == WAY_JUMP) && stops_has_return(place.pc);
}

// For a place whose code is elsewhere, or is the dispatcher's to deal with.
static enum translation write_signpost(struct store *store, struct place place, enum way onward)
{
	struct writer w;
	if (!writer_begin(&w, store, zone_for(place.pc), place, 0))
		return TRANSLATE_AGAIN;
	if (place.way == WAY_DIRECT)
		writer_add_entry(&w, place);
	w.is_safe = false;
	write_exit(&w, (struct place){ place.pc, onward });
	writer_finish(&w, place.pc + 1, 0);
	return TRANSLATED;
}

// For the blocks from here up to a jump or a return.
static uint64_t gap_for(const struct store *store, uint64_t pc, unsigned inserted)
{
	enum { MOST_READ = 640, MOST_BYTES = 4096, PER_BLOCK = 9, PER_CALL = 26, SLACK = 112 };
	struct code_extent extent;
	if (!regions_peek(pc, &extent) || extent.is_changeable || extent.end - pc < MOST_READ + OUTLINE_READS)
		return 0;
	uint64_t bytes = 0, limit = pc + MOST_READ;
	for (bool is_last = false;
	     !is_last && pc < limit && !store_find(store, (struct place){ pc, WAY_DIRECT }).fragment;) {
		struct outline outline;
		do {
			outline = outline_of((const uint8_t *)pc);
			pc += outline.size;
			bytes += outline.size + outline.is_pc_relative * 4U;
		} while (!outline_is_transfer(outline) && pc < limit);
		bytes += inserted + PER_BLOCK + (outline.role >= ROLE_CALL ? PER_CALL : 0);
		is_last = outline.role >= ROLE_JUMP;
	}
	return !bytes ? 0 : bytes + inserted + SLACK < MOST_BYTES ? bytes + inserted + SLACK : MOST_BYTES;
}

void write_fall_through(struct writer *w, uint64_t pc, unsigned inserted)
{
	write_exit(w, (struct place){ pc, WAY_DIRECT });
	if (!cache_options.opt_memory)
		writer_leave_gap(w, pc, w->before ? 0 : gap_for(w->store, pc, inserted));
}

static uint64_t room_for_block(const struct reading *reading)
{
	uint64_t size = reading->end - reading->start;
	uint64_t bytes = reading->is_changeable ? size * CHECK_BYTES_PER_BYTE + SEQUENCE_BYTES : 0;
	for (const uint8_t *at = reading->bytes; at < reading->bytes + size;) {
		struct outline outline = outline_of(at);
		bytes += sequence_bytes(outline);
		at += outline.size;
	}
	return bytes;
}

struct run {
	const struct reading *reading;
	uint64_t pc, limit, line_end;
	unsigned blocks, instructions; // of the current block
};

static bool has_room(struct writer *w, struct run *run)
{
	if (run->pc >= run->line_end) {
		uint64_t from = run->pc & -(1 << LINE_SHIFT), start = run->reading->start;
		uint64_t next = store_next_start(w->store, from > start ? from : start + 1);
		run->limit = next < run->limit ? next : run->limit;
		run->line_end = from + (1 << LINE_SHIFT);
	}
	return run->pc < run->limit && !stops_has_site(run->pc) && w->end - w->at >= 2L * SEQUENCE_BYTES;
}

// Compilers jump over an `else`, and into the middle of a loop. Were the run to end there, the code between
// would be copied elsewhere, and need a jump at each of its ends.
static bool jumps_over_code(const struct run *run, const struct source *source)
{
	enum { MOST_PASSED_BYTES = 256 };
	if (source->outline.role != ROLE_JUMP)
		return false;
	uint64_t pc = source->next, target = outline_target(source->outline, source->bytes, source->origin);
	if (target - pc > MOST_PASSED_BYTES || target >= run->limit)
		return false;
	while (pc < target) {
		struct outline outline = outline_of(run->reading->bytes + (pc - run->reading->start));
		if (outline.role >= ROLE_JUMP)
			return false;
		pc += outline.size;
	}
	return pc == target;
}

static bool is_nop(const struct source *source)
{
	enum { NOP = 0x90, TWO_BYTE_NOP = 0x9066 };
	return outline_is_long_nop(source->outline, source->bytes) || source->bytes[0] == NOP ||
	       *(const loose16 *)source->bytes == TWO_BYTE_NOP;
}

// The size of its copy, if a loop starts here that calls nothing and fits in a cache line. Otherwise 0.
static unsigned small_loop_bytes(const struct run *run, uint64_t head)
{
	enum { LONG_BRANCH = 6 };
	unsigned copied = 0;
	for (uint64_t pc = head; pc < run->limit;) {
		const uint8_t *bytes = run->reading->bytes + (pc - run->reading->start);
		struct outline outline = outline_of(bytes);
		copied += outline.role == ROLE_BRANCH ? LONG_BRANCH : outline.size;
		if (copied > CACHE_LINE || (outline_is_transfer(outline) && outline.role != ROLE_BRANCH))
			break;
		if (outline.role == ROLE_BRANCH && outline_target(outline, bytes, pc) == head)
			return copied;
		pc += outline.size;
	}
	return 0;
}

static enum translation write_run(struct store *store, struct place place, struct reading *reading)
{
	bool is_one_block = reading->is_changeable || place.way == WAY_BARE || cache_options.disable_traces ||
			    blocks_are_watched();
	if (is_one_block)
		reading_cut(reading, place.way == WAY_BARE ? 1 : (unsigned)cache_options.max_bb_instrs);
	struct writer w;
	if (is_one_block ? !writer_begin_block(&w, store, zone_for(place.pc), place, room_for_block(reading))
			 : !writer_begin(&w, store, zone_for(place.pc), place, RUN_ROOM))
		return TRANSLATE_AGAIN;
	w.is_plain = true;
	writer_add_entry(&w, (struct place){ place.pc, w.fragment->way });
	if (reading->is_changeable)
		write_check(&w, reading->start, reading->bytes, reading->end - reading->start);

	struct run run = { reading, place.pc, place.pc + RUN_MOST_BYTES, 0, 1, 0 };
	run.limit = is_one_block || reading->end < run.limit ? reading->end : run.limit;
	bool goes_on;
	do {
		const uint8_t *bytes = reading->bytes + (run.pc - reading->start);
		struct source source = { .bytes = bytes, .outline = outline_of(bytes), .origin = run.pc };
		source.next = run.pc + source.outline.size;
		if (source.next > reading->end) {
			goes_on = true;
			break;
		}
		if (source.outline.role >= ROLE_CALL && !reading->is_changeable)
			shortcut(&w, &source, !blocks_are_watched());
		if (!is_one_block && is_nop(&source))
			source.loop_bytes = small_loop_bytes(&run, source.next);
		goes_on = write_instruction(&w, &source) || (!is_one_block && jumps_over_code(&run, &source));
		run.pc = source.next;
		if (outline_is_transfer(source.outline) ||
		    ++run.instructions == cache_options.max_bb_instrs) {
			if (!goes_on || is_one_block || run.blocks == cache_options.max_trace_bbs)
				break;
			run.blocks++;
			run.instructions = 0;
		}
	} while (goes_on && (is_one_block ? run.pc < run.limit : has_room(&w, &run)));
	if (goes_on && is_one_block)
		write_fall_through(&w, run.pc, 0);
	else if (goes_on)
		write_exit(&w, (struct place){ run.pc, WAY_DIRECT });
	bool is_open = !reading->is_changeable && place.way != WAY_BARE && !blocks_are_watched();
	writer_finish(&w, run.pc, is_open ? FRAGMENT_OPEN : 0);
	cache_statistics.blocks += run.blocks;
	cache_statistics.traces += run.blocks > 1;
	if (blocks_are_watched() && place.way != WAY_BARE) {
		host_unlock();
		blocks_report(place.pc, run.pc - place.pc);
		host_lock();
	}
	return TRANSLATED;
}

enum translation translate(struct store *store, struct place place, struct reading *reading)
{
	bool is_past = place.way == WAY_PAST_SITE || place.way == WAY_BARE;
	if (is_stop(place))
		return write_signpost(store, place, WAY_RETURNED);
	if (stops_sequence(place))
		return write_restartable(store, place, stops_sequence(place));
	if (!is_past && stops_has_site(place.pc))
		return write_signpost(store, place, WAY_SITE);
	if (!is_past && place.way != WAY_DIRECT &&
	    (store_search(store, (struct place){ place.pc, WAY_DIRECT }).fragment ||
	     (traces_are_on && heads_has(place.pc))))
		return write_signpost(store, place, WAY_DIRECT);
	if (!reading_open(reading, place.pc))
		return NOT_CODE;
	return lists_are_wanted() && place.way != WAY_BARE ? FOR_CLIENTS : write_run(store, place, reading);
}
