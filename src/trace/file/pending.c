#include <string.h>
#include <sys/param.h>

#include "trace/file/writing.h"

enum { FIRST_CAPACITY = 256, FULL_EXTRA_BYTES = MOST_PART_BYTES - 32, MOST_RECORD_HEAD_BYTES = 32 };

static void begin_segment(struct writer_stream *stream, struct thread_facts facts)
{
	struct trace_writer *writer = stream->writer;
	const struct writer_process *process = stream->process;
	facts.stream = stream->number;
	facts.process = process->facts.process;
	facts.pid = process->facts.pid;
	facts.tid = (uint32_t)stream->tid;
	facts.shift = process->shift;
	if (process->ticks_are_cycles)
		facts.clock = clock_point_now(&writer->first_point);
	byte_list *to = output_begin(&writer->output);
	put_numbers(to, &facts, sizeof(facts));
	put_text(to, stream->name);
	writer->has_news = true;
}

static void seal_steps(struct writer_stream *stream)
{
	struct trace_writer *writer = stream->writer;
	struct output *output = &writer->output;
	struct pending_steps *steps = &stream->steps;
	if (!writer->options.flight_bytes) {
		function_table_write(&writer->functions, writer->functions_written, output);
		writer->functions_written = writer->functions.all.count;
	}
	begin_segment(stream, (struct thread_facts){ .sequence = steps->sequence++,
						     .first = steps->first,
						     .span = steps->last - steps->first,
						     .count = steps->count,
						     .calls = steps->calls,
						     .function_bound = writer->functions.all.count });
	if (steps->count) {
		split_codes(steps->codes, steps->count, writer->low_bytes, writer->high_bytes);
		output_pack(output, writer->low_bytes, steps->count, PART_REPEATS);
		output_pack(output, writer->high_bytes, steps->count, PART_REPEATS);
		output_pack(output, steps->deltas, steps->count, PART_NOISE);
		output_pack(output, steps->extras.items, steps->extras.count, PART_REPEATS);
	}
	output_commit(output, SEGMENT_STEPS, steps->calls);
	steps->count = steps->extras.count = steps->calls = 0;
	steps->first = steps->last;
}

// A reader that lacks the segment before this one learns here which calls are open.
static void list_open_calls(struct writer_stream *stream)
{
	const struct nesting *nesting = &stream->nesting;
	size_t listed = MIN(nesting->shown, MOST_LISTED_CALLS);
	bytes_append_varint(&stream->steps.extras, listed);
	for (size_t i = nesting->shown - listed; i < nesting->shown; i++)
		bytes_append_varint(&stream->steps.extras, nesting->calls.items[i].function);
}

static void make_room(struct writer_stream *stream, uint64_t time)
{
	struct pending_steps *steps = &stream->steps;
	size_t most = stream->writer->most_steps;
	if (steps->count == most || steps->extras.count > FULL_EXTRA_BYTES)
		seal_steps(stream);
	if (steps->count == steps->capacity) {
		steps->capacity = MIN(MAX(2 * steps->capacity, FIRST_CAPACITY), most);
		steps->codes = reallocate(steps->codes, steps->capacity, sizeof(*steps->codes));
		steps->deltas = reallocate(steps->deltas, steps->capacity, 1);
	}
	if (!steps->count) {
		steps->first = steps->last = time;
		list_open_calls(stream);
	}
}

void pending_add_step(struct writer_stream *stream, enum step_code code, uint32_t function, uint64_t time)
{
	struct pending_steps *steps = &stream->steps;
	if (!steps->count || steps->count == steps->capacity || steps->extras.count > FULL_EXTRA_BYTES)
		make_room(stream, time);
	uint64_t delta = time - steps->last;
	steps->last = time;
	if (delta >= DELTA_ESCAPE)
		bytes_append_varint(&steps->extras, delta - DELTA_ESCAPE);
	steps->deltas[steps->count] = (uint8_t)MIN(delta, DELTA_ESCAPE);

	uint32_t stored = code;
	if (code == CODE_CALL) {
		steps->calls++;
		stream->writer->calls++;
		if (CODE_FIRST_CALL + function <= UINT16_MAX)
			stored = CODE_FIRST_CALL + function;
	}
	if (stored == CODE_CALL || stored == CODE_REOPEN)
		bytes_append_varint(&steps->extras, function);
	steps->codes[steps->count++] = (uint16_t)stored;
}

static void seal_records(struct writer_stream *stream)
{
	struct pending_records *records = &stream->records;
	struct output *output = &stream->writer->output;
	if (!records->bytes.count)
		return;
	begin_segment(stream, (struct thread_facts){ .sequence = records->sequence++,
						     .first = records->first,
						     .span = records->last - records->first,
						     .count = records->count,
						     .piece = records->piece });
	output_pack(output, records->bytes.items, records->bytes.count, PART_REPEATS);
	output_commit(output, SEGMENT_RECORDS, 0);
	records->bytes.count = records->count = records->piece = 0;
}

// A record too large for a segment gets a row of them to itself.
void pending_add_record(struct writer_stream *stream, uint32_t type, uint64_t time, const uint8_t *bytes,
			size_t size)
{
	struct pending_records *records = &stream->records;
	size_t most = stream->writer->most_record_bytes;
	if (records->bytes.count + MOST_RECORD_HEAD_BYTES + size > most)
		seal_records(stream);
	if (!records->bytes.count)
		records->first = records->last = time;
	records->first = MIN(records->first, time);
	records->last = MAX(records->last, time);
	bytes_append_varint(&records->bytes, type);
	bytes_append_varint(&records->bytes, time);
	bytes_append_varint(&records->bytes, size);
	for (uint64_t piece = 1; size > most - records->bytes.count; piece++) {
		size_t part = most - records->bytes.count;
		bytes_append(&records->bytes, bytes, part);
		seal_records(stream);
		records->piece = piece;
		bytes += part;
		size -= part;
	}
	bytes_append(&records->bytes, bytes, size);
	records->count++;
	if (records->piece)
		seal_records(stream);
}

void pending_flush(struct writer_stream *stream, bool is_last)
{
	struct pending_steps *steps = &stream->steps;
	seal_records(stream);
	// Even an empty last segment tells that the thread was there, and its last name.
	if (steps->count || is_last)
		seal_steps(stream);
	vector_free(&stream->records.bytes);
	vector_free(&steps->extras);
	free(steps->codes);
	free(steps->deltas);
	*steps = (struct pending_steps){ .first = steps->last,
					 .last = steps->last,
					 .sequence = steps->sequence };
	pending_weigh(stream);
}

void pending_weigh(struct writer_stream *stream)
{
	const struct pending_steps *steps = &stream->steps;
	size_t bytes = steps->capacity * (sizeof(*steps->codes) + sizeof(*steps->deltas)) +
		       steps->extras.capacity + stream->records.bytes.capacity;
	stream->writer->buffered_bytes += bytes - stream->buffered_bytes;
	stream->buffered_bytes = bytes;
}
