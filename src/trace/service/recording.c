#include "trace/service/recording.h"

#include <string.h>

#include "base/memory.h"
#include "base/scoped.h"
#include "trace/service/collector.h"
#include "trace/service/server.h"

struct recording {
	struct recording_options options;
	struct collector *collector;
	struct scribe *scribe;
	struct server *server; // for library clients, or NULL
};

static bool describe(void *user, uint32_t number, struct trace_function *function_ret)
{
	const struct recording_options *options = &((struct recording *)user)->options;
	struct recorded_function function;
	if (!options->describe(options->user, number, &function))
		return false;
	*function_ret = (struct trace_function){ function.name, function.module, function.address,
						 function.has_exits };
	return true;
}

static int64_t collect(void *user, struct trace_writer *writer, bool is_sweep)
{
	return collector_poll(((struct recording *)user)->collector, writer, is_sweep);
}

static void tell_failure(void *user, const struct error *err)
{
	const struct recording_options *options = &((struct recording *)user)->options;
	if (options->failed)
		options->failed(options->user, err);
}

static void recording_free(struct recording *recording)
{
	collector_free(recording->collector);
	free(recording);
}

struct recording *recording_start(const struct recording_options *options, struct error *err)
{
	struct queue_shape shape = options->shape;
	if (shape.buffer_count == 0 || shape.buffer_count > QUEUE_MOST_BUFFERS || shape.buffer_bytes == 0 ||
	    shape.buffer_bytes % 4096) {
		fail(err, "a recording needs 1 to %d buffers, each of whole pages", QUEUE_MOST_BUFFERS);
		return NULL;
	}
	struct recording *recording = allocate(1, sizeof(*recording));
	recording->options = *options;
	recording->collector = collector_create(options->queue, shape, describe, recording);
	struct scribe_options scribe = { .file = { .path = options->path,
						   .ticks_are_cycles = options->ticks_are_cycles,
						   .entries_only = options->entries_only,
						   .most_depth = options->most_depth,
						   .least_duration_ns = options->least_duration_ns,
						   .flight_bytes = options->flight_bytes },
					 .collect = collect,
					 .bell = &options->queue->full_bell,
					 .failed = tell_failure,
					 .user = recording };
	if (!(recording->scribe = scribe_start(&scribe, err))) {
		recording_free(recording);
		return NULL;
	}
	struct server_options server = { .instance = options->instance,
					 .scribe = recording->scribe,
					 .shape = { DEFAULT_BUFFER_BYTES, DEFAULT_BUFFER_COUNT, shape.drops },
					 .memory_cap = DEFAULT_MEMORY_CAP,
					 .entries_only = options->entries_only };
	if (options->instance && !(recording->server = server_start(&server, err))) {
		recording_finish(recording, NULL, &(struct error){ 0 });
		return NULL;
	}
	return recording;
}

struct opening {
	struct collector *collector;
	uint32_t number;
	struct writer_process_facts facts;
	char text[];
};

static void open_session(struct trace_writer *writer, void *argument)
{
	scoped_memory struct opening *opening = argument;
	collector_open(opening->collector, writer, opening->number, &opening->facts);
}

void recording_open_session(struct recording *recording, uint32_t number, pid_t pid, const char *program,
			    const char *arguments, size_t arguments_size)
{
	program = program ? program : "";
	struct opening *opening = allocate(1, sizeof(*opening) + strlen(program) + 1 + arguments_size + 1);
	opening->collector = recording->collector;
	opening->number = number;
	char *arguments_copy = stpcpy(opening->text, program) + 1;
	if (arguments_size)
		memcpy(arguments_copy, arguments, arguments_size);
	opening->facts = (struct writer_process_facts){ .pid = pid,
							.program = opening->text,
							.arguments = arguments_copy,
							.arguments_size = arguments_size };
	scribe_post(recording->scribe, open_session, opening);
}

struct closing {
	struct collector *collector;
	uint32_t number;
	enum trace_process_end end;
	int status;
};

static void close_session(struct trace_writer *writer, void *argument)
{
	struct closing *closing = argument;
	collector_close(closing->collector, writer, closing->number, closing->end, closing->status);
}

void recording_end_session(struct recording *recording, uint32_t number, enum trace_process_end end,
			   int status)
{
	scribe_call(recording->scribe, close_session,
		    &(struct closing){ recording->collector, number, end, status });
}

void recording_close_session(struct recording *recording, uint32_t number)
{
	recording_end_session(recording, number, PROCESS_END_UNKNOWN, 0);
}

struct loss {
	uint64_t count;
	char reason[];
};

static void note_loss(struct trace_writer *writer, void *argument)
{
	scoped_memory struct loss *loss = argument;
	trace_writer_note_loss(writer, loss->reason, loss->count);
}

void recording_note_loss(struct recording *recording, const char *reason, uint64_t count)
{
	size_t size = strlen(reason) + 1;
	struct loss *loss = allocate(1, sizeof(*loss) + size);
	loss->count = count;
	memcpy(loss->reason, reason, size);
	scribe_post(recording->scribe, note_loss, loss);
}

struct dumping {
	struct collector *collector;
	struct error *err;
	bool is_done;
};

static void dump(struct trace_writer *writer, void *argument)
{
	struct dumping *dumping = argument;
	collector_catch_up(dumping->collector, writer);
	dumping->is_done = trace_writer_dump(writer, dumping->err);
}

bool recording_dump(struct recording *recording, struct error *err)
{
	struct dumping dumping = { recording->collector, err, false };
	scribe_call(recording->scribe, dump, &dumping);
	return dumping.is_done;
}

static struct recording_progress progress_of(struct trace_totals totals)
{
	return (struct recording_progress){ totals.calls, totals.lost, totals.file_bytes, totals.threads,
					    totals.processes };
}

struct recording_progress recording_progress(struct recording *recording)
{
	struct trace_totals totals = scribe_totals(recording->scribe);
	totals.lost += collector_unwritten_drops(recording->collector);
	return progress_of(totals);
}

static void collect_last(struct trace_writer *writer, void *collector)
{
	collector_finish(collector, writer);
}

bool recording_finish(struct recording *recording, struct recording_progress *totals_ret, struct error *err)
{
	if (recording->server)
		server_finish(recording->server, err);
	struct trace_totals totals;
	bool is_complete = scribe_finish(recording->scribe, collect_last, recording->collector, &totals, err);
	if (totals_ret)
		*totals_ret = progress_of(totals);
	recording_free(recording);
	return is_complete;
}
