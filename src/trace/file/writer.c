#include "trace/file/writer.h"

#include <string.h>
#include <sys/param.h>

#include "arch/x86_64/registers.h"
#include "base/clock.h"
#include "trace/file/writing.h"

enum {
	MOST_BUFFERED_BYTES = 16 << 20,
	MOST_UNIT_NS = 4,
	MOST_REASONS = 256,
	MOST_REASON_BYTES = 512,
	// A flight recorder forgets a segment at a time, so they must be small beside what it keeps.
	LEAST_FLIGHT_SEGMENTS = 8,
	LEAST_SEGMENT_ITEMS = 256,
};

struct trace_totals trace_writer_totals(const struct trace_writer *writer)
{
	const struct output *output = &writer->output;
	return (struct trace_totals){ .calls = writer->calls - output->unwritten_calls,
				      .lost = writer->dropped + output->unwritten_calls,
				      .filtered = writer->entries - writer->calls,
				      .file_bytes = output->fd < 0 && output->oldest ? output->kept_bytes
										     : output->file_bytes,
				      .threads = writer->stream_count,
				      .processes = writer->process_count };
}

const struct error *trace_writer_failure(const struct trace_writer *writer)
{
	return writer->output.has_failed ? &writer->output.failure : NULL;
}

void trace_writer_count_sample(struct trace_writer *writer)
{
	writer->samples++;
	writer->has_news = true;
}

static void write_run(struct trace_writer *writer, bool is_final)
{
	const struct trace_writer_options *options = &writer->options;
	struct output *output = &writer->output;
	if (writer->functions.refused)
		trace_writer_note_loss(writer, "names of functions past the limit of the file's table",
				       writer->functions.refused);
	writer->functions.refused = 0;
	struct trace_totals totals = trace_writer_totals(writer);
	struct run_facts facts = { .is_final = is_final,
				   .entries_only = options->entries_only,
				   .most_depth = options->most_depth,
				   .least_duration_ns = (uint64_t)options->least_duration_ns,
				   .flight_bytes = options->flight_bytes,
				   .wall_offset_ns = (uint64_t)(clock_ns(CLOCK_REALTIME) - monotonic_ns()),
				   .calls = totals.calls - output->overwritten_calls,
				   .lost = totals.lost,
				   .filtered = totals.filtered,
				   .overwritten = output->overwritten_calls,
				   .clock = writer->first_point,
				   .loss_count = writer->losses.count };
	byte_list *to = output_begin(output);
	put_numbers(to, &facts, sizeof(facts));
	vector_each(loss, &writer->losses) {
		bytes_append_varint(to, loss->count);
		put_text(to, loss->reason);
	}
	if (options->sample_period_ns) {
		bytes_append_varint(to, options->sample_period_ns);
		bytes_append_varint(to, writer->samples);
	}
	output_commit(output, SEGMENT_RUN, 0);
	if (output->has_failed)
		output_note_stop(output, totals.lost);
	writer->has_news = false;
}

static bool check_options(const struct trace_writer_options *options, struct error *err)
{
	if (options->least_duration_ns < 0)
		return fail(err, "the least duration cannot be negative");
	if (options->entries_only && (options->most_depth || options->least_duration_ns))
		return fail(err, "a depth limit or a least duration needs exits, so it cannot be used with "
				 "entries only");
	return true;
}

struct trace_writer *trace_writer_create(const struct trace_writer_options *options, struct error *err)
{
	struct trace_writer *writer = allocate(1, sizeof(*writer));
	if (!check_options(options, err) ||
	    !output_create(&writer->output, options->path, options->flight_bytes, err)) {
		free(writer);
		return NULL;
	}
	writer->options = *options;
	writer->options.path = NULL;
	if (options->ticks_are_cycles)
		writer->first_point = clock_point_now(NULL);
	uint64_t share = options->flight_bytes
				 ? MAX(options->flight_bytes / LEAST_FLIGHT_SEGMENTS, LEAST_SEGMENT_ITEMS)
				 : UINT64_MAX;
	writer->most_steps = MIN(share, MOST_SEGMENT_STEPS);
	writer->most_record_bytes = MIN(share, MOST_PART_BYTES);
	writer->most_shown = options->most_depth ? options->most_depth : SIZE_MAX;
	write_run(writer, false);
	if (options->flight_bytes)
		output_close_file(&writer->output);
	if (!writer->output.has_failed)
		return writer;
	*err = writer->output.failure;
	output_free(&writer->output);
	free(writer);
	return NULL;
}

struct writer_names *trace_writer_add_names(struct trace_writer *writer, trace_describe *describe, void *user)
{
	struct writer_names *names = allocate(1, sizeof(*names));
	names->describe = describe;
	names->user = user;
	vector_push(&writer->names, names);
	return names;
}

void trace_writer_drop_names(struct trace_writer *writer, struct writer_names *names)
{
	vector_each(held, &writer->names)
		if (*held == names)
			*held = writer->names.items[--writer->names.count];
	free(names);
}

static void write_process(struct trace_writer *writer, const struct writer_process *process)
{
	byte_list *to = output_begin(&writer->output);
	put_numbers(to, &process->facts, sizeof(process->facts));
	put_text(to, process->program);
	put_text(to, process->command);
	output_commit(&writer->output, SEGMENT_PROCESS, 0);
}

static char *join_arguments(const char *arguments, size_t size)
{
	size = MIN(size, TRACE_MOST_TEXT);
	char *command = allocate(size + 1, 1);
	for (size_t i = 0; i < size; i++)
		command[i] = arguments[i] || i + 1 == size ? arguments[i] : ' ';
	return command;
}

struct writer_process *trace_writer_add_process(struct trace_writer *writer,
						const struct writer_process_facts *facts)
{
	struct writer_process *process = allocate(1, sizeof(*process));
	process->facts =
		(struct process_facts){ .process = writer->process_count++, .pid = (uint32_t)facts->pid };
	process->program = text_format("%.*s", TRACE_MOST_TEXT, facts->program ? facts->program : "");
	process->command = join_arguments(facts->arguments, facts->arguments_size);
	process->names = facts->names ? facts->names : trace_writer_add_names(writer, NULL, NULL);
	process->ticks_are_cycles = writer->options.ticks_are_cycles && !facts->ticks_are_ns;
	process->least_duration = (uint64_t)writer->options.least_duration_ns;
	if (process->ticks_are_cycles) {
		uint64_t rate = writer->first_point.rate;
		while (UINT64_C(2) << process->shift <= ticks_within(MOST_UNIT_NS, rate))
			process->shift++;
		if (process->least_duration)
			process->least_duration =
				(ticks_within(process->least_duration, rate) >> process->shift) + 1;
	}
	LIST_INSERT_HEAD(&writer->processes, process, link);
	if (!writer->options.flight_bytes)
		write_process(writer, process);
	return process;
}

uint64_t trace_writer_now(const struct writer_process *process)
{
	return process->ticks_are_cycles ? cpu_cycles() : (uint64_t)monotonic_ns();
}

// Time never goes back in a stream, so one wild reading would otherwise hold all later events at it.
static uint64_t latest_possible(const struct writer_stream *stream)
{
	const struct writer_process *process = stream->process;
	// A run of small steps may pass the limit, but not by this much.
	const uint64_t most = MOST_TIME - UINT32_MAX;
	if (!process->ticks_are_cycles)
		return most;
	uint64_t ticks = cpu_cycles() + ticks_within(NS_PER_MS, stream->writer->first_point.rate);
	return MIN(ticks, most) >> process->shift;
}

static uint64_t units_of(const struct writer_stream *stream, uint64_t ticks)
{
	uint64_t latest = latest_possible(stream);
	return MIN(ticks >> stream->process->shift, latest);
}

void trace_writer_end_process(struct trace_writer *writer, struct writer_process *process, uint64_t ticks,
			      enum trace_process_end end, int status)
{
	for (struct writer_stream *stream = LIST_FIRST(&process->streams), *next; stream; stream = next) {
		next = LIST_NEXT(stream, link);
		trace_writer_end_stream(writer, stream, ticks);
	}
	process->facts.end = end;
	process->facts.status = (uint32_t)status;
	write_process(writer, process);
	LIST_REMOVE(process, link);
	free(process->program);
	free(process->command);
	free(process);
}

struct writer_stream *trace_writer_add_stream(struct trace_writer *writer, struct writer_process *process,
					      int32_t tid, const char *name)
{
	struct writer_stream *stream = allocate(1, sizeof(*stream));
	*stream = (struct writer_stream){ .writer = writer,
					  .process = process,
					  .number = writer->stream_count++,
					  .tid = tid,
					  .nesting.stack_count = 1 };
	trace_writer_name_stream(stream, name);
	LIST_INSERT_HEAD(&process->streams, stream, link);
	return stream;
}

void trace_writer_name_stream(struct writer_stream *stream, const char *name)
{
	if (name)
		strncpy(stream->name, name, THREAD_NAME_BYTES);
}

void trace_writer_end_stream(struct trace_writer *writer, struct writer_stream *stream, uint64_t ticks)
{
	uint64_t end = units_of(stream, ticks);
	stream->time = MAX(stream->time, end);
	nesting_clear(stream, CODE_STILL_OPEN);
	pending_flush(stream, true);
	writer->has_news = true;
	LIST_REMOVE(stream, link);
	free(stream);
}

static void flush_streams(struct trace_writer *writer)
{
	struct writer_process *process;
	struct writer_stream *stream;
	LIST_FOREACH(process, &writer->processes, link)
	{
		LIST_FOREACH(stream, &process->streams, link)
		{
			nesting_show_due(stream);
			pending_flush(stream, false);
		}
	}
}

static void limit_memory(struct trace_writer *writer, struct writer_stream *grown)
{
	pending_weigh(grown);
	if (writer->buffered_bytes > MOST_BUFFERED_BYTES)
		flush_streams(writer);
}

void trace_writer_add_events(struct trace_writer *writer, struct writer_stream *stream,
			     const struct trace_event *events, size_t count)
{
	nesting_take(stream, events, count, latest_possible(stream));
	uint64_t *latest = &writer->latest_ticks[stream->process->ticks_are_cycles];
	*latest = MAX(*latest, stream->time << stream->process->shift);
	writer->has_news |= count > 0;
	limit_memory(writer, stream);
}

void trace_writer_add_record(struct trace_writer *writer, struct writer_stream *stream, uint32_t type,
			     uint64_t ticks, const void *bytes, size_t size)
{
	if (size > TRACE_MOST_RECORD_BYTES) {
		trace_writer_note_loss(writer, "records over 1 GiB", 1);
		return;
	}
	pending_add_record(stream, type, units_of(stream, ticks), bytes, size);
	limit_memory(writer, stream);
}

static uint64_t saturated_sum(uint64_t total, uint64_t count)
{
	return MIN(total + MIN(count, MOST_TIME), MOST_TIME);
}

void trace_writer_lose_calls(struct trace_writer *writer, struct writer_stream *stream, uint64_t count)
{
	if (!count && !stream)
		return;
	writer->dropped = saturated_sum(writer->dropped, count);
	writer->has_news = true;
	if (stream)
		nesting_clear(stream, CODE_CUT);
}

static struct writer_loss *find_loss(struct trace_writer *writer, const char *reason)
{
	vector_each(loss, &writer->losses)
		if (strncmp(loss->reason, reason, MOST_REASON_BYTES) == 0)
			return loss;
	if (writer->losses.count > MOST_REASONS)
		return &writer->losses.items[MOST_REASONS];
	if (writer->losses.count == MOST_REASONS)
		reason = "for further reasons";
	return vector_push(&writer->losses,
			   (struct writer_loss){ text_format("%.*s", MOST_REASON_BYTES, reason), 0 });
}

void trace_writer_note_loss(struct trace_writer *writer, const char *reason, uint64_t count)
{
	struct writer_loss *loss = find_loss(writer, reason);
	loss->count = saturated_sum(loss->count, count);
	writer->has_news = true;
}

void trace_writer_flush(struct trace_writer *writer)
{
	flush_streams(writer);
	if (writer->has_news && !writer->options.flight_bytes)
		write_run(writer, false);
}

// The names come a second time, so that they outlive the loss of any one segment.
static void write_ending(struct trace_writer *writer)
{
	function_table_write(&writer->functions, 0, &writer->output);
	write_run(writer, true);
}

bool trace_writer_dump(struct trace_writer *writer, struct error *err)
{
	if (!writer->options.flight_bytes)
		return fail(err, "only a flight recorder can be dumped; this trace is written as it goes");
	flush_streams(writer);
	output_begin_dump(&writer->output);
	write_run(writer, false);
	function_table_write(&writer->functions, 0, &writer->output);
	struct writer_process *process;
	LIST_FOREACH(process, &writer->processes, link)
	write_process(writer, process);
	output_write_kept(&writer->output);
	write_ending(writer);
	return output_end_dump(&writer->output, err);
}

static bool complete_file(struct trace_writer *writer, struct error *err)
{
	if (writer->options.flight_bytes)
		return trace_writer_dump(writer, err);
	write_ending(writer);
	output_close_file(&writer->output);
	if (writer->output.has_failed)
		*err = writer->output.failure;
	return !writer->output.has_failed;
}

bool trace_writer_finish(struct trace_writer *writer, struct trace_totals *totals_ret, struct error *err)
{
	for (struct writer_process *process = LIST_FIRST(&writer->processes), *next; process;
	     process = next) {
		next = LIST_NEXT(process, link);
		trace_writer_end_process(writer, process, writer->latest_ticks[process->ticks_are_cycles],
					 PROCESS_END_UNKNOWN, 0);
	}
	bool is_complete = complete_file(writer, err);
	if (totals_ret) {
		*totals_ret = trace_writer_totals(writer);
		totals_ret->file_bytes = writer->output.file_bytes;
	}
	vector_each(names, &writer->names)
		free(*names);
	vector_free(&writer->names);
	vector_each(loss, &writer->losses)
		free(loss->reason);
	vector_free(&writer->losses);
	function_table_free(&writer->functions);
	output_free(&writer->output);
	free(writer);
	return is_complete;
}
