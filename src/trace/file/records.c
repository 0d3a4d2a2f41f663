// Reads clients' own records.
#include <sys/param.h>

#include "base/scoped.h"
#include "trace/file/reading.h"

struct record_visit {
	struct segment_walk walk;
	bool (*visit)(void *user, const struct trace_record *record);
	void *user;
	bool is_stopped;
	// A record that spans segments. They stand in a row, so there is one at a time. It grows with the
	// bytes that arrive, whatever size it claims.
	struct trace_record large;
	byte_list gathered;
};

static void offer(struct record_visit *visit, const struct trace_record *record)
{
	const struct trace_selection *selection = &visit->walk.selection;
	if (record->ns >= selection->from_ns && record->ns <= selection->to_ns)
		visit->is_stopped = !visit->visit(visit->user, record);
}

static void gather(struct record_visit *visit, const struct byte_source *part)
{
	bytes_append(&visit->gathered, part->at,
		     MIN((size_t)(part->end - part->at), visit->large.size - visit->gathered.count));
	if (visit->gathered.count < visit->large.size)
		return;
	visit->large.bytes = visit->gathered.items;
	offer(visit, &visit->large);
	visit->large.size = 0;
}

static bool visit_part(struct record_visit *visit, const struct segment *segment,
		       const struct thread_facts *facts, struct byte_source *part)
{
	if (segment->is_piece && segment->follows && visit->large.size &&
	    visit->large.thread == segment->thread) {
		gather(visit, part);
		return true;
	}
	visit->large.size = visit->gathered.count = 0;
	while (!segment->is_piece && part->at < part->end && !visit->is_stopped) {
		uint64_t type = take_number(part), time = take_number(part), size = take_number(part);
		if (part->is_bad || time - facts->first > facts->span || size > TRACE_MOST_RECORD_BYTES)
			return false;
		struct trace_record record = { .thread = segment->thread,
					       .type = (uint32_t)type,
					       .ns = timebase_ns(clock_of(visit->walk.reader, segment),
								 time << facts->shift),
					       .bytes = take_bytes(part, size),
					       .size = size };
		if (!record.bytes) {
			visit->large = record;
			gather(visit, part);
			break;
		}
		offer(visit, &record);
	}
	return true;
}

bool trace_each_record(const struct trace *trace, const struct trace_selection *selection,
		       bool (*visit)(void *user, const struct trace_record *record), void *user,
		       struct error *err)
{
	struct record_visit state = { .walk = walk_begin(trace, selection), .visit = visit, .user = user };
	scoped_memory void *bytes = reallocate(NULL, MOST_PART_BYTES, 1);
	struct loaded_segment loaded = { 0 };
	bool is_whole = true;
	for (const struct segment *segment;
	     !state.is_stopped && (segment = walk_next(&state.walk, SEGMENT_RECORDS));) {
		struct thread_facts facts;
		struct byte_source part;
		if (segment->first_ns > state.walk.selection.to_ns)
			continue;
		if (segment_load(state.walk.reader, segment, &loaded, &facts) &&
		    segment_unpack(&loaded, bytes, MOST_PART_BYTES, &part) &&
		    visit_part(&state, segment, &facts, &part))
			continue;
		state.large.size = 0;
		is_whole = fail_unreadable(state.walk.reader, segment->offset, err);
	}
	segment_free(&loaded);
	vector_free(&state.gathered);
	return is_whole;
}
