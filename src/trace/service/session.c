#include "trace/service/session.h"

#include <string.h>
#include <sys/param.h>

#include "trace/client/protocol.h"

// More than can be true, and little enough that sums do not wrap.
#define MOST_DROPS (UINT64_C(1) << 48)
#define READ_ONCE(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

void session_open(struct session *session, struct trace_writer *writer,
		  const struct writer_process_facts *facts, size_t most_streams)
{
	*session = (struct session){ .writer = writer,
				     .process = trace_writer_add_process(writer, facts),
				     .streams = table_by_number(NULL),
				     .most_streams = most_streams };
}

static int free_stream(void **slot, void *unused)
{
	(void)unused;
	free(*slot);
	return true;
}

void session_close(struct session *session, enum trace_process_end end, int status)
{
	trace_writer_end_process(session->writer, session->process, trace_writer_now(session->process), end,
				 status);
	htab_traverse_noresize(session->streams, free_stream, NULL);
	htab_delete(session->streams);
}

bool buffer_read_facts(const struct queue_buffer *buffer, size_t size, struct buffer_facts *facts_ret)
{
	if (!READ_ONCE(buffer->is_ready))
		return false;
	uint32_t bytes = READ_ONCE(buffer->bytes);
	uint64_t lost_calls = READ_ONCE(buffer->lost_calls);
	bool is_overlong = bytes > size - sizeof(*buffer);
	*facts_ret =
		(struct buffer_facts){ .stream = READ_ONCE(buffer->stream),
				       .sequence = READ_ONCE(buffer->sequence),
				       .pid = READ_ONCE(buffer->pid),
				       .tid = READ_ONCE(buffer->tid),
				       .lost_calls = MIN(lost_calls, MOST_DROPS),
				       .bytes = is_overlong ? 0 : bytes - bytes % sizeof(struct trace_event),
				       .is_last = READ_ONCE(buffer->is_last),
				       .is_overlong = is_overlong };
	memcpy(facts_ret->thread_name, buffer->thread_name, sizeof(facts_ret->thread_name));
	return true;
}

static int find_quietest(void **slot, void *argument)
{
	struct stream *stream = *slot, **quietest = argument;
	if (!*quietest || stream->last_use < (*quietest)->last_use)
		*quietest = stream;
	return true;
}

struct stream *session_stream(struct session *session, const struct buffer_facts *facts)
{
	struct stream *stream = htab_find(session->streams, &facts->stream);
	if (!stream) {
		if (htab_elements(session->streams) >= session->most_streams) {
			htab_traverse_noresize(session->streams, find_quietest, &stream);
			session_end_stream(session, stream);
		}
		stream = allocate(1, sizeof(*stream));
		stream->number = facts->stream;
		stream->output = trace_writer_add_stream(session->writer, session->process, facts->tid,
							 facts->thread_name);
		table_add(session->streams, stream);
	}
	stream->last_use = ++session->uses;
	return stream;
}

void session_end_stream(struct session *session, struct stream *stream)
{
	trace_writer_end_stream(session->writer, stream->output, 0);
	htab_remove_elt(session->streams, stream);
	free(stream);
}

static uint64_t drops_unwritten(struct drop_count *drops, uint64_t total)
{
	total = MIN(total, MOST_DROPS);
	uint64_t count = total > drops->written ? total - drops->written : 0;
	drops->written += count;
	return count;
}

void drops_settle(struct drop_count *drops, struct trace_writer *writer, uint64_t total)
{
	uint64_t count = drops_unwritten(drops, total);
	if (count)
		trace_writer_lose_calls(writer, NULL, count);
}

static void add_mixed(struct trace_writer *writer, struct stream *stream, const struct trace_event *next,
		      const struct trace_event *end)
{
	while (next < end) {
		const struct trace_event *first = next;
		uint64_t what = 0;
		while (next < end && !is_record(what = __atomic_load_n(&next->what, __ATOMIC_RELAXED)))
			next++;
		if (next > first)
			trace_writer_add_events(writer, stream->output, first, (size_t)(next - first));
		if (next == end)
			return;
		size_t size = record_size(what), length = record_length(size) / sizeof(*next);
		if (length > (size_t)(end - next)) {
			trace_writer_note_loss(writer, "buffers with a record that runs past their end", 1);
			return;
		}
		trace_writer_add_record(writer, stream->output, record_type(what), next->ticks, next + 1,
					size);
		next += length;
	}
}

void session_commit(struct session *session, struct stream *stream, const struct commit *commit)
{
	const struct buffer_facts *facts = &commit->facts;
	struct buffer_cursor *cursor = commit->cursor;
	if (!cursor->has_begun && facts->lost_calls) {
		commit->drops->placed = MIN(commit->drops->placed + facts->lost_calls, MOST_DROPS);
		trace_writer_lose_calls(session->writer, stream->output,
					drops_unwritten(commit->drops, commit->drops->placed));
	}
	cursor->has_begun = true;
	if (facts->thread_name[0])
		trace_writer_name_stream(stream->output, facts->thread_name);
	if (facts->is_overlong && commit->is_final)
		trace_writer_note_loss(session->writer, "buffers that claimed more than they can hold", 1);
	if (facts->bytes <= cursor->bytes)
		return;
	const struct trace_event *first = commit->buffer->events + cursor->bytes / sizeof(*first),
				 *end = commit->buffer->events + facts->bytes / sizeof(*first);
	cursor->bytes = facts->bytes;
	if (commit->has_records)
		add_mixed(session->writer, stream, first, end);
	else
		trace_writer_add_events(session->writer, stream->output, first, (size_t)(end - first));
}
