// Decodes segments of steps, and keeps each thread's steps well nested across gaps and the selection's edges.
#include <string.h>
#include <sys/param.h>

#include "trace/file/reading.h"

// A batch stays in the first-level cache.
enum { BATCH_STEPS = 1024 };
// So many steps can be decoded without a look at the room for open calls.
enum { SPARE_LEVELS = 256 };

struct thread_state {
	VECTOR(uint32_t) open; // functions
	uint64_t ns;           // of its latest step
	bool has_begun, has_ended;
};

enum phase { PHASE_LOAD, PHASE_REOPEN, PHASE_DECODE, PHASE_CLOSE };

struct trace_cursor {
	struct segment_walk walk;
	struct thread_state *threads;
	uint64_t unreadable_offset; // or 0

	const struct segment *segment;
	struct thread_state *thread;
	enum phase phase;
	size_t reopened;        // of the thread's open calls
	enum step_kind closing; // in PHASE_CLOSE

	struct loaded_segment loaded;
	struct thread_facts facts;
	size_t position;
	uint64_t time; // in units, of the step before `position`
	struct byte_source extras;
	uint16_t codes[MOST_SEGMENT_STEPS];
	uint8_t deltas[MOST_SEGMENT_STEPS], extra_bytes[MOST_PART_BYTES];
	struct trace_step steps[BATCH_STEPS];
};

enum outcome { STEP_TAKEN, STEP_SKIPPED, STEP_TOO_LATE, STEP_BAD };

// Any step. It is left unread if it is later than `limit_ns`.
static enum outcome decode_step(struct trace_cursor *cursor, uint64_t limit_ns, struct trace_step *step_ret)
{
	const struct thread_facts *facts = &cursor->facts;
	struct thread_state *thread = cursor->thread;
	struct byte_source extras = cursor->extras;
	uint64_t code = cursor->codes[cursor->position], delta = cursor->deltas[cursor->position];
	if (delta == DELTA_ESCAPE)
		delta += take_number(&extras);
	uint64_t function =
		code == CODE_CALL || code == CODE_REOPEN ? take_number(&extras) : code - CODE_FIRST_CALL;
	bool is_enter = code >= CODE_REOPEN;
	if (extras.is_bad || delta > facts->first + facts->span - cursor->time ||
	    (is_enter &&
	     (function >= cursor->walk.reader->functions.count || thread->open.count == TRACE_MOST_DEPTH)))
		return STEP_BAD;
	uint64_t ns = timebase_ns(clock_of(cursor->walk.reader, cursor->segment), (cursor->time + delta)
											  << facts->shift);
	if (ns > limit_ns)
		return STEP_TOO_LATE;
	cursor->extras = extras;
	cursor->time += delta;
	cursor->position++;
	thread->ns = ns;
	if (is_enter) {
		vector_push(&thread->open, (uint32_t)function);
		*step_ret = (struct trace_step){ ns, (uint32_t)function,
						 code == CODE_REOPEN ? STEP_REOPEN : STEP_CALL };
		return STEP_TAKEN;
	}
	if (!thread->open.count)
		return STEP_SKIPPED; // the call lay too deep to be listed after a gap
	*step_ret = (struct trace_step){ ns, thread->open.items[--thread->open.count],
					 STEP_RETURN + (uint32_t)code };
	return STEP_TAKEN;
}

// The times of the steps ahead, in 64-bit arithmetic that agrees exactly with timebase_ns().
struct near_time {
	uint64_t ns, fraction, unit; // now; the last two are shifted by RATE_SHIFT
	uint64_t reach;              // it holds for fewer units ahead than this
};

static struct near_time near_time_of(const struct trace_cursor *cursor, uint64_t limit_ns)
{
	const struct thread_facts *facts = &cursor->facts;
	uint64_t ticks = cursor->time << facts->shift;
	struct time_line line = timebase_line(clock_of(cursor->walk.reader, cursor->segment), ticks);
	struct near_time near = { .ns = time_line_ns(&line, ticks),
				  .fraction = (uint32_t)((ticks - line.start.ticks) * line.start.rate),
				  .unit = line.start.rate << facts->shift };
	if (!near.unit || near.unit >> facts->shift != line.start.rate || near.ns > limit_ns)
		return near;
	uint64_t last = MIN(facts->first + facts->span, line.last >> facts->shift);
	near.reach =
		MIN(last - cursor->time + 1, (MIN(limit_ns - near.ns, INT32_MAX) << RATE_SHIFT) / near.unit);
	return near;
}

// As decode_step(), for as long as steps are plain calls and exits. It does not branch on which they are,
// since that is hard to predict.
static __attribute__((noinline)) size_t decode_plain_steps(struct trace_cursor *cursor, uint64_t limit_ns,
							   struct trace_step *steps, size_t room)
{
	struct thread_state *thread = cursor->thread;
	const struct near_time near = near_time_of(cursor, limit_ns);
	const uint16_t *codes = cursor->codes + cursor->position;
	const uint8_t *deltas = cursor->deltas + cursor->position;
	const uint64_t function_count = cursor->walk.reader->functions.count;
	uint32_t *open = thread->open.items;
	size_t depth = thread->open.count;
	size_t most = MIN(MIN(room, cursor->facts.count - cursor->position),
			  MIN(thread->open.capacity, TRACE_MOST_DEPTH) - depth);
	size_t count = 0;
	uint64_t ahead = 0;
	for (; count < most; count++) {
		uint64_t code = codes[count], delta = deltas[count];
		uint64_t is_exit = (code - CODE_REOPEN) >> 63,
			 function = (code - CODE_FIRST_CALL) & (is_exit - 1);
		if (function >= function_count || delta == DELTA_ESCAPE || ahead + delta >= near.reach ||
		    depth < is_exit)
			break;
		ahead += delta;
		open[depth] = (uint32_t)function;
		// One store for the function and the kind.
		uint64_t rest = open[depth - is_exit] | ((STEP_RETURN + code) & -is_exit) << 32;
		steps[count].ns = near.ns + ((near.fraction + ahead * near.unit) >> RATE_SHIFT);
		memcpy((char *)&steps[count] + offsetof(struct trace_step, function), &rest, sizeof(rest));
		depth += 1 - 2 * is_exit;
	}
	if (count)
		thread->ns = steps[count - 1].ns;
	thread->open.count = depth;
	cursor->time += ahead;
	cursor->position += count;
	return count;
}

static bool is_plain_step_next(const struct trace_cursor *cursor)
{
	return cursor->position < cursor->facts.count && cursor->deltas[cursor->position] != DELTA_ESCAPE;
}

// Fills the batch, up to the segment's end or the step that `outcome_ret` tells of.
static size_t decode_steps(struct trace_cursor *cursor, uint64_t limit_ns, enum outcome *outcome_ret)
{
	size_t count = 0;
	*outcome_ret = STEP_TAKEN;
	while (*outcome_ret <= STEP_SKIPPED) {
		vector_reserve(&cursor->thread->open, SPARE_LEVELS);
		if (is_plain_step_next(cursor))
			count += decode_plain_steps(cursor, limit_ns, cursor->steps + count,
						    BATCH_STEPS - count);
		if (count == BATCH_STEPS || cursor->position == cursor->facts.count)
			break;
		*outcome_ret = decode_step(cursor, limit_ns, &cursor->steps[count]);
		count += *outcome_ret == STEP_TAKEN;
	}
	return count;
}

static void begin_closing(struct trace_cursor *cursor, enum step_kind kind)
{
	cursor->phase = PHASE_CLOSE;
	cursor->closing = kind;
}

static void give_up_segment(struct trace_cursor *cursor)
{
	cursor->unreadable_offset = cursor->segment->offset;
	begin_closing(cursor, STEP_CUT);
}

// A part with a byte for each step.
static bool unpack_column(struct trace_cursor *cursor, uint8_t *to)
{
	struct byte_source part;
	return segment_unpack(&cursor->loaded, to, MOST_SEGMENT_STEPS, &part) &&
	       take_bytes(&part, cursor->facts.count);
}

static bool unpack_steps(struct trace_cursor *cursor)
{
	// The halves of the codes borrow the room of the parts after them.
	uint8_t *low = cursor->deltas, *high = cursor->extra_bytes;
	if (!segment_load(cursor->walk.reader, cursor->segment, &cursor->loaded, &cursor->facts) ||
	    !unpack_column(cursor, low) || !unpack_column(cursor, high))
		return false;
	join_codes(low, high, cursor->facts.count, cursor->codes);
	cursor->position = 0;
	cursor->time = cursor->facts.first;
	return unpack_column(cursor, cursor->deltas) &&
	       segment_unpack(&cursor->loaded, cursor->extra_bytes, sizeof(cursor->extra_bytes),
			      &cursor->extras);
}

// The list of open calls matters only if the thread has none.
static bool take_open_calls(struct trace_cursor *cursor)
{
	bool is_wanted = !cursor->thread->open.count;
	uint64_t count = take_number(&cursor->extras);
	if (count > MOST_LISTED_CALLS)
		return false;
	for (uint64_t i = 0; i < count; i++) {
		uint64_t function = take_number(&cursor->extras);
		if (function >= cursor->walk.reader->functions.count)
			return false;
		if (is_wanted)
			vector_push(&cursor->thread->open, (uint32_t)function);
	}
	return !cursor->extras.is_bad;
}

static bool skip_early_steps(struct trace_cursor *cursor)
{
	uint64_t from_ns = cursor->walk.selection.from_ns;
	enum outcome outcome = STEP_TAKEN;
	if (cursor->segment->first_ns >= from_ns)
		return true;
	while (outcome <= STEP_SKIPPED && cursor->position < cursor->facts.count)
		decode_steps(cursor, from_ns - 1, &outcome);
	return outcome != STEP_BAD;
}

static void begin_segment(struct trace_cursor *cursor, const struct segment *segment)
{
	const struct trace_selection *selection = &cursor->walk.selection;
	struct thread_state *thread = &cursor->threads[selection->one_thread ? 0 : segment->thread];
	// If only the selection kept the segment before this one out, its calls were open all the while.
	uint64_t start_ns = segment->follows && !thread->has_begun
				    ? selection->from_ns
				    : MAX(segment->first_ns, selection->from_ns);
	thread->has_ended |= start_ns > selection->to_ns && !thread->open.count;
	if (thread->has_ended)
		return;
	thread->has_begun = true;
	cursor->segment = segment;
	cursor->thread = thread;
	cursor->reopened = thread->open.count;
	bool is_in_order = segment->first_ns >= thread->ns;
	uint64_t ns = thread->ns;
	if (!is_in_order || !unpack_steps(cursor) || !take_open_calls(cursor) || !skip_early_steps(cursor)) {
		thread->open.count = MIN(thread->open.count, cursor->reopened);
		thread->ns = ns;
		give_up_segment(cursor);
		return;
	}
	if (!cursor->reopened)
		thread->ns = start_ns;
	cursor->phase = PHASE_REOPEN;
}

static size_t reopen_calls(struct trace_cursor *cursor)
{
	const struct thread_state *thread = cursor->thread;
	size_t count = 0;
	while (count < BATCH_STEPS && cursor->reopened < thread->open.count)
		cursor->steps[count++] =
			(struct trace_step){ thread->ns, thread->open.items[cursor->reopened++],
					     STEP_REOPEN };
	if (cursor->reopened == thread->open.count)
		cursor->phase = PHASE_DECODE;
	return count;
}

static size_t decode_batch(struct trace_cursor *cursor)
{
	uint64_t to_ns = cursor->walk.selection.to_ns;
	enum outcome outcome;
	size_t count = decode_steps(cursor, to_ns, &outcome);
	if (outcome == STEP_BAD) {
		give_up_segment(cursor);
	} else if (outcome == STEP_TOO_LATE) {
		cursor->thread->ns = to_ns;
		cursor->thread->has_ended = true;
		begin_closing(cursor, STEP_STILL_OPEN);
	} else if (cursor->position == cursor->facts.count) {
		cursor->phase = PHASE_LOAD;
		if (cursor->segment->closing)
			begin_closing(cursor, cursor->segment->closing);
	}
	return count;
}

static size_t close_calls(struct trace_cursor *cursor)
{
	struct thread_state *thread = cursor->thread;
	size_t count = 0;
	while (count < BATCH_STEPS && thread->open.count)
		cursor->steps[count++] =
			(struct trace_step){ thread->ns, thread->open.items[--thread->open.count],
					     cursor->closing };
	if (!thread->open.count) {
		vector_free(&thread->open);
		cursor->phase = PHASE_LOAD;
	}
	return count;
}

struct trace_cursor *trace_cursor_open(const struct trace *trace, const struct trace_selection *selection)
{
	// Not zeroed, so that a cursor for each of many small threads is cheap.
	struct trace_cursor *cursor = reallocate(NULL, 1, sizeof(*cursor));
	cursor->walk = walk_begin(trace, selection);
	cursor->threads = allocate(cursor->walk.selection.one_thread ? 1 : trace->thread_count + 1,
				   sizeof(*cursor->threads));
	cursor->unreadable_offset = 0;
	cursor->phase = PHASE_LOAD;
	cursor->loaded = (struct loaded_segment){ 0 };
	return cursor;
}

bool trace_cursor_next(struct trace_cursor *cursor, struct trace_batch *batch_ret)
{
	size_t count = 0, depth = 0;
	while (!count) {
		if (cursor->phase == PHASE_LOAD) {
			const struct segment *segment = walk_next(&cursor->walk, SEGMENT_STEPS);
			if (!segment)
				return false;
			begin_segment(cursor, segment);
		} else if (cursor->phase == PHASE_REOPEN) {
			depth = cursor->reopened;
			count = reopen_calls(cursor);
		} else {
			depth = cursor->thread->open.count;
			count = cursor->phase == PHASE_DECODE ? decode_batch(cursor) : close_calls(cursor);
		}
	}
	*batch_ret = (struct trace_batch){ cursor->segment->thread, (uint32_t)depth, cursor->steps, count };
	return true;
}

bool trace_cursor_close(struct trace_cursor *cursor, struct error *err)
{
	const struct reader *reader = cursor->walk.reader;
	uint64_t unreadable_offset = cursor->unreadable_offset;
	for (size_t i = 0; i < (cursor->walk.selection.one_thread ? 1 : reader->threads.count); i++)
		vector_free(&cursor->threads[i].open);
	segment_free(&cursor->loaded);
	free(cursor->threads);
	free(cursor);
	return !unreadable_offset || fail_unreadable(reader, unreadable_offset, err);
}
