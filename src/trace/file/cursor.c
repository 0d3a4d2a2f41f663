// Decodes segments of steps, and keeps each thread's steps well nested across gaps and the selection's edges.
#include <sys/param.h>

#include "trace/file/reading.h"

// A batch stays in the first-level cache.
enum { BATCH_STEPS = 1024 };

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

// As decode_step(), for as long as steps are plain calls and returns. It does not branch on which they are,
// since that is hard to predict.
static size_t decode_plain_steps(struct trace_cursor *cursor, uint64_t limit_ns, struct trace_step *steps,
				 size_t room)
{
	const struct thread_facts *facts = &cursor->facts;
	struct thread_state *thread = cursor->thread;
	const unsigned shift = (unsigned)facts->shift;
	const struct time_line line =
		timebase_line(clock_of(cursor->walk.reader, cursor->segment), cursor->time << shift);
	uint64_t time = cursor->time, last_time = MIN(facts->first + facts->span, line.last >> shift);
	const uint16_t *codes = cursor->codes + cursor->position;
	const uint8_t *deltas = cursor->deltas + cursor->position;
	const uint32_t function_count = (uint32_t)cursor->walk.reader->functions.count;
	uint32_t *open = thread->open.items;
	size_t depth = thread->open.count, most_depth = MIN(thread->open.capacity, TRACE_MOST_DEPTH);
	size_t count = 0, most = MIN(room, facts->count - cursor->position);
	for (; count < most; count++) {
		uint32_t code = codes[count], is_return = code == CODE_RETURN;
		uint32_t function = (code - CODE_FIRST_CALL) & (is_return - 1);
		uint64_t next_time = time + deltas[count], ns = time_line_ns(&line, next_time << shift);
		size_t level = depth - is_return;
		if (__builtin_expect(function >= function_count || deltas[count] == DELTA_ESCAPE ||
					     next_time > last_time || ns > limit_ns || depth >= most_depth ||
					     level > depth,
				     0))
			break;
		open[depth] = function;
		steps[count] = (struct trace_step){ ns, open[level], is_return * STEP_RETURN };
		depth = level + 1 - is_return;
		time = next_time;
	}
	if (count)
		thread->ns = steps[count - 1].ns;
	thread->open.count = depth;
	cursor->time = time;
	cursor->position += count;
	return count;
}

// Fills the batch, up to the segment's end or the step that `outcome_ret` tells of.
static size_t decode_steps(struct trace_cursor *cursor, uint64_t limit_ns, enum outcome *outcome_ret)
{
	size_t count = 0;
	*outcome_ret = STEP_TAKEN;
	while (*outcome_ret <= STEP_SKIPPED) {
		count += decode_plain_steps(cursor, limit_ns, cursor->steps + count, BATCH_STEPS - count);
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

static bool unpack_steps(struct trace_cursor *cursor)
{
	struct loaded_segment *loaded = &cursor->loaded;
	struct byte_source codes, deltas;
	if (!segment_load(cursor->walk.reader, cursor->segment, loaded, &cursor->facts) ||
	    !segment_unpack(loaded, cursor->codes, sizeof(cursor->codes), &codes) ||
	    !segment_unpack(loaded, cursor->deltas, sizeof(cursor->deltas), &deltas) ||
	    !segment_unpack(loaded, cursor->extra_bytes, sizeof(cursor->extra_bytes), &cursor->extras))
		return false;
	cursor->position = 0;
	cursor->time = cursor->facts.first;
	return take_bytes(&codes, cursor->facts.count * sizeof(*cursor->codes)) &&
	       take_bytes(&deltas, cursor->facts.count);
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
	if (thread->has_ended || (start_ns > selection->to_ns && !thread->open.count))
		return;
	cursor->segment = segment;
	cursor->thread = thread;
	cursor->reopened = thread->open.count;
	bool is_in_order = !thread->has_begun || segment->first_ns >= thread->ns;
	uint64_t ns = thread->ns;
	if (!is_in_order || !unpack_steps(cursor) || !take_open_calls(cursor) || !skip_early_steps(cursor)) {
		thread->open.count = MIN(thread->open.count, cursor->reopened);
		thread->ns = ns;
		give_up_segment(cursor);
		return;
	}
	if (!cursor->reopened)
		thread->ns = start_ns;
	thread->has_begun = true;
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
