// Perfetto's Trace message: one sequence of packets, with a track for each thread and a slice for each call.
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/scoped.h"
#include "trace/export/export.h"
#include "trace/export/wire.h"
#include "trace/report/caveats.h"
#include "trace/report/names.h"

enum { TRACE_PACKET = 1 };
enum {
	PACKET_TIME = 8,
	PACKET_SEQUENCE = 10,
	PACKET_EVENT = 11,
	PACKET_INTERNED = 12,
	PACKET_FLAGS = 13,
	PACKET_TRACK = 60,
};
enum { FLAG_STATE_CLEARED = 1, FLAG_NEEDS_STATE = 2 };
enum { TRACK_UUID = 1, TRACK_PROCESS = 3, TRACK_THREAD = 4 };
enum { PROCESS_PID = 1, PROCESS_COMMAND = 2, PROCESS_NAME = 6 };
enum { THREAD_PID = 1, THREAD_TID = 2, THREAD_NAME = 5 };
enum { SLICE_ANNOTATION = 4, SLICE_TYPE = 9, SLICE_NAME_ID = 10, SLICE_TRACK = 11, SLICE_NAME = 23 };
enum { TYPE_BEGIN = 1, TYPE_END = 2, TYPE_INSTANT = 3 };
enum { ANNOTATION_NUMBER = 3, ANNOTATION_TEXT = 6, ANNOTATION_NAME = 10 };
enum { INTERNED_NAME = 2 };
enum { NAME_ID = 1, NAME_TEXT = 2 };

enum { THE_SEQUENCE = 1 };

struct perfetto {
	const struct trace *trace;
	char **labels;
	bool *is_function_named, *is_process_described;
	uint64_t *process_starts;
	struct nesting_gauge nesting;
	uint64_t track; // of the thread being written, or 0
	byte_list wire;
	struct printer out;
};

static size_t begin_packet(byte_list *wire, unsigned flags)
{
	size_t packet = wire_begin(wire, TRACE_PACKET);
	wire_number(wire, PACKET_SEQUENCE, THE_SEQUENCE);
	if (flags)
		wire_number(wire, PACKET_FLAGS, flags);
	return packet;
}

// Perfetto takes a second track with one pid or tid for a new process or thread, as after an exec, from the
// time of the packet. One with no time counts as later than all before it in the file.
static size_t begin_description(struct perfetto *perfetto, uint64_t ns)
{
	size_t packet = begin_packet(&perfetto->wire, 0);
	wire_number(&perfetto->wire, PACKET_TIME,
		    MAX(ns, perfetto->trace->start_ns) - perfetto->trace->start_ns);
	return packet;
}

// By process, to be freed: when its first thread starts.
static uint64_t *find_process_starts(const struct trace *trace)
{
	uint64_t *starts = allocate(trace->process_count + 1, sizeof(*starts));
	for (size_t i = 0; i < trace->thread_count; i++) {
		const struct trace_thread *thread = &trace->threads[i];
		if (thread->end_ns &&
		    (!starts[thread->process] || thread->start_ns < starts[thread->process]))
			starts[thread->process] = thread->start_ns;
	}
	return starts;
}

static void describe_process(struct perfetto *perfetto, uint32_t index)
{
	const struct trace_process *process = &perfetto->trace->processes[index];
	byte_list *wire = &perfetto->wire;
	size_t packet = begin_description(perfetto, perfetto->process_starts[index]),
	       track = wire_begin(wire, PACKET_TRACK);
	wire_number(wire, TRACK_UUID, 1 + perfetto->trace->thread_count + index);
	size_t description = wire_begin(wire, TRACK_PROCESS);
	wire_number(wire, PROCESS_PID, (uint64_t)process->pid);
	wire_name(wire, PROCESS_COMMAND, process->command);
	wire_name(wire, PROCESS_NAME, basename(process->program));
	wire_end(wire, description);
	wire_end(wire, track);
	wire_end(wire, packet);
}

static void turn_to_thread(struct perfetto *perfetto, uint32_t index)
{
	if (perfetto->track == (uint64_t)index + 1)
		return;
	perfetto->track = (uint64_t)index + 1;
	const struct trace_thread *thread = &perfetto->trace->threads[index];
	if (!perfetto->is_process_described[thread->process])
		describe_process(perfetto, thread->process);
	perfetto->is_process_described[thread->process] = true;
	byte_list *wire = &perfetto->wire;
	size_t packet = begin_description(perfetto, thread->start_ns), track = wire_begin(wire, PACKET_TRACK);
	wire_number(wire, TRACK_UUID, perfetto->track);
	size_t description = wire_begin(wire, TRACK_THREAD);
	wire_number(wire, THREAD_PID, (uint64_t)perfetto->trace->processes[thread->process].pid);
	wire_number(wire, THREAD_TID, (uint64_t)thread->tid);
	wire_name(wire, THREAD_NAME, thread->name);
	wire_end(wire, description);
	wire_end(wire, track);
	wire_end(wire, packet);
}

static void intern_name(struct perfetto *perfetto, uint32_t function)
{
	byte_list *wire = &perfetto->wire;
	size_t interned = wire_begin(wire, PACKET_INTERNED), name = wire_begin(wire, INTERNED_NAME);
	wire_number(wire, NAME_ID, (uint64_t)function + 1);
	wire_text(wire, NAME_TEXT, perfetto->labels[function]);
	wire_end(wire, name);
	wire_end(wire, interned);
	perfetto->is_function_named[function] = true;
}

// With the number if `text` is NULL.
static void annotate(byte_list *wire, const char *name, const char *text, uint64_t number)
{
	size_t annotation = wire_begin(wire, SLICE_ANNOTATION);
	wire_text(wire, ANNOTATION_NAME, name);
	if (text)
		wire_text(wire, ANNOTATION_TEXT, text);
	else
		wire_number(wire, ANNOTATION_NUMBER, number);
	wire_end(wire, annotation);
}

static size_t begin_event(struct perfetto *perfetto, uint64_t ns, unsigned type)
{
	wire_number(&perfetto->wire, PACKET_TIME, ns - perfetto->trace->start_ns);
	size_t event = wire_begin(&perfetto->wire, PACKET_EVENT);
	wire_number(&perfetto->wire, SLICE_TYPE, type);
	wire_number(&perfetto->wire, SLICE_TRACK, perfetto->track);
	return event;
}

static bool flush(struct perfetto *perfetto)
{
	put_bytes(&perfetto->out, perfetto->wire.items, perfetto->wire.count);
	perfetto->wire.count = 0;
	return !perfetto->out.failure;
}

static bool add_steps(void *user, const struct trace_batch *batch)
{
	struct perfetto *perfetto = user;
	byte_list *wire = &perfetto->wire;
	turn_to_thread(perfetto, batch->thread);
	for (const struct trace_step *step = batch->steps; step < batch->steps + batch->count; step++) {
		bool enters = step_is_enter(step);
		gauge_step(&perfetto->nesting, step);
		size_t packet = begin_packet(wire, enters ? FLAG_NEEDS_STATE : 0);
		if (!perfetto->is_function_named[step->function])
			intern_name(perfetto, step->function);
		size_t event = begin_event(perfetto, step->ns, enters ? TYPE_BEGIN : TYPE_END);
		if (enters)
			wire_number(wire, SLICE_NAME_ID, (uint64_t)step->function + 1);
		if (step->kind != STEP_CALL && step->kind != STEP_RETURN)
			annotate(wire, enters ? "beginning" : "ending", step_remark(step->kind), 0);
		wire_end(wire, event);
		wire_end(wire, packet);
	}
	return flush(perfetto);
}

static bool add_record(void *user, const struct trace_record *record)
{
	struct perfetto *perfetto = user;
	byte_list *wire = &perfetto->wire;
	turn_to_thread(perfetto, record->thread);
	scoped_memory char *name = text_format("record %" PRIu32, record->type);
	scoped_memory char *data =
		bytes_escaped(record->bytes, MIN(record->size, EXPORT_MOST_RECORD_BYTES), "");
	size_t packet = begin_packet(wire, 0), event = begin_event(perfetto, record->ns, TYPE_INSTANT);
	wire_text(wire, SLICE_NAME, name);
	annotate(wire, "size", NULL, record->size);
	annotate(wire, "data", data, 0);
	wire_end(wire, event);
	wire_end(wire, packet);
	return flush(perfetto);
}

bool export_perfetto(struct export_job *job, struct error *err)
{
	const struct trace *trace = job->part.trace;
	struct perfetto perfetto = { .trace = trace,
				     .labels = labels_create(trace, ""),
				     .is_function_named = allocate(trace->function_count + 1, sizeof(bool)),
				     .is_process_described = allocate(trace->process_count + 1, sizeof(bool)),
				     .process_starts = find_process_starts(trace),
				     .out.file = job->output->file };
	wire_end(&perfetto.wire, begin_packet(&perfetto.wire, FLAG_STATE_CLEARED));
	flush(&perfetto);
	bool ok = walk_trace(trace, &job->part.filter,
			     &(struct walk_visitor){ add_steps, add_record, &perfetto }, err);
	labels_free(perfetto.labels);
	free(perfetto.is_function_named);
	free(perfetto.is_process_described);
	free(perfetto.process_starts);
	job->deepest = perfetto.nesting.deepest;
	vector_free(&perfetto.wire);
	return ok && printer_finish(&perfetto.out, err);
}
