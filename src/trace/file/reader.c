// Makes a trace's tables from its good segments.
#include "trace/file/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/scoped.h"
#include "trace/file/reading.h"

static const char *keep(struct reader *reader, char *text)
{
	return *vector_push(&reader->texts, text);
}

static void forget_losses(struct reader *reader)
{
	vector_each(loss, &reader->losses)
		free((char *)loss->reason);
	reader->losses.count = 0;
}

static bool take_run(struct reader *reader, struct byte_source *from)
{
	struct run_facts facts;
	take_numbers(from, &facts, sizeof(facts));
	if (from->is_bad)
		return false;
	reader->run = facts;
	timebase_add(&reader->clock, &facts.clock);
	forget_losses(reader);
	for (uint64_t i = 0; i < facts.loss_count; i++) {
		uint64_t count = take_number(from);
		const char *reason = take_text(from);
		if (from->is_bad)
			return false;
		vector_push(&reader->losses, (struct trace_loss){ text_copy(reason), count });
	}
	if (from->at < from->end) {
		reader->trace.sample_period_ns = take_number(from);
		reader->trace.samples = take_number(from);
	}
	return !from->is_bad;
}

static bool take_process(struct reader *reader, uint64_t offset, struct byte_source *from)
{
	struct process_facts facts;
	take_numbers(from, &facts, sizeof(facts));
	const char *program = take_text(from), *command = take_text(from);
	if (from->is_bad || facts.process > UINT32_MAX || facts.end > PROCESS_LEFT)
		return false;
	struct trace_process process = { .pid = (int32_t)facts.pid,
					 .program = keep(reader, text_copy(program)),
					 .command = keep(reader, text_copy(command)),
					 .end = (enum trace_process_end)facts.end,
					 .status = (int)facts.status };
	vector_push(&reader->numbered_processes,
		    (struct numbered_process){ (uint32_t)facts.process, offset, process });
	return true;
}

static void allow_functions(struct reader *reader, uint64_t bound)
{
	while (reader->functions.count < bound)
		vector_push(&reader->functions, (struct trace_function){ 0 });
}

static const char *keep_name(struct reader *reader, const char *name)
{
	reader->name_bytes += strlen(name);
	return keep(reader, text_copy(name));
}

static bool take_functions(struct reader *reader, struct loaded_segment *loaded)
{
	struct function_facts facts;
	take_numbers(&loaded->facts, &facts, sizeof(facts));
	scoped_memory void *bytes = reallocate(NULL, MOST_PART_BYTES, 1);
	struct byte_source part;
	if (loaded->facts.is_bad || facts.first > MOST_FUNCTIONS ||
	    facts.count > MOST_FUNCTIONS - facts.first ||
	    !segment_unpack(loaded, bytes, MOST_PART_BYTES, &part))
		return false;
	const char *module = "", *kept_module = NULL;
	for (uint64_t id = facts.first; id < facts.first + facts.count; id++) {
		uint64_t flags = take_number(&part), address = take_number(&part);
		const char *name = take_text(&part);
		if (flags & FUNCTION_IN_NEW_MODULE) {
			module = take_text(&part);
			kept_module = NULL;
		}
		if (part.is_bad || reader->name_bytes > MOST_NAME_BYTES)
			return false;
		allow_functions(reader, id + 1);
		if (reader->functions.items[id].name)
			continue;
		if (!kept_module)
			kept_module = keep_name(reader, module);
		reader->functions.items[id] = (struct trace_function){ keep_name(reader, name), kept_module,
								       address, flags & FUNCTION_HAS_EXITS };
	}
	return true;
}

static bool take_thread_segment(struct reader *reader, uint64_t offset, struct loaded_segment *loaded)
{
	struct thread_facts facts;
	if (!take_thread_facts(&loaded->facts, &facts))
		return false;
	struct segment segment = { .offset = offset,
				   .first_ns = facts.first << facts.shift,
				   .last_ns = (facts.first + facts.span) << facts.shift,
				   .sequence = facts.sequence,
				   .thread = (uint32_t)facts.stream,
				   .count = (uint32_t)facts.count,
				   .calls = (uint32_t)facts.calls,
				   .process = (uint32_t)facts.process,
				   .pid = (uint32_t)facts.pid,
				   .tid = (uint32_t)facts.tid,
				   .kind = (uint8_t)loaded->header.kind,
				   .ticks_are_cycles = facts.clock.rate != 0,
				   .is_piece = facts.piece != 0 };
	strncpy(segment.name, take_text(&loaded->facts), THREAD_NAME_BYTES);
	vector_push(&reader->segments, segment);
	timebase_add(&reader->clock, &facts.clock);
	allow_functions(reader, facts.function_bound);
	double unit_ns = (double)facts.clock.rate / (double)(UINT64_C(1) << (RATE_SHIFT - facts.shift));
	reader->trace.resolution_ns = MAX(reader->trace.resolution_ns, unit_ns);
	return true;
}

static bool take_segment(struct reader *reader, uint64_t offset, struct loaded_segment *loaded)
{
	switch (loaded->header.kind) {
	case SEGMENT_RUN:
		return take_run(reader, &loaded->facts);
	case SEGMENT_PROCESS:
		return take_process(reader, offset, &loaded->facts);
	case SEGMENT_FUNCTIONS:
		return take_functions(reader, loaded);
	case SEGMENT_STEPS:
	case SEGMENT_RECORDS:
		return take_thread_segment(reader, offset, loaded);
	default:
		return false;
	}
}

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int compare_segments(const void *left, const void *right)
{
	const struct segment *a = *(struct segment *const *)left, *b = *(struct segment *const *)right;
	return a->thread != b->thread ? compare_numbers(a->thread, b->thread)
				      : compare_numbers(a->offset, b->offset);
}

static void widen(uint64_t *start, uint64_t *end, bool is_first, uint64_t from, uint64_t to)
{
	*start = is_first ? from : MIN(*start, from);
	*end = is_first ? to : MAX(*end, to);
}

// Finds the gaps among one thread's segments, and adds up the rest. Returns whether it has any time.
static bool link_segments(struct reader *reader, struct trace_thread *thread, struct segment **segments,
			  size_t count)
{
	struct segment *steps = NULL, *records = NULL;
	bool has_time = false, has_record_start = false;
	for (size_t i = 0; i < count; i++) {
		struct segment *segment = segments[i],
			       **previous = segment->kind == SEGMENT_STEPS ? &steps : &records;
		segment->thread = (uint32_t)(thread - reader->threads.items);
		segment->first_ns = timebase_ns(clock_of(reader, segment), segment->first_ns);
		segment->last_ns = timebase_ns(clock_of(reader, segment), segment->last_ns);
		segment->follows = *previous && (*previous)->sequence + 1 == segment->sequence;
		if (segment->kind == SEGMENT_RECORDS) {
			has_record_start = !segment->is_piece || (has_record_start && segment->follows);
			thread->records += has_record_start ? segment->count : 0;
		} else if (segment->count) {
			if (steps) {
				segment->follows &= segment->first_ns >= steps->last_ns;
				steps->closing = segment->follows ? 0 : STEP_CUT;
			}
			// Only a flight recorder's dump ends well without ending its threads.
			segment->closing = reader->problems.count ? STEP_CUT : STEP_STILL_OPEN;
			thread->calls += segment->calls;
		} else {
			continue;
		}
		*previous = segment;
		widen(&thread->start_ns, &thread->end_ns, !has_time, segment->first_ns, segment->last_ns);
		has_time = true;
	}
	return has_time;
}

// Leaves each thread's `process` as the writer's number.
static void make_threads(struct reader *reader)
{
	struct trace *trace = &reader->trace;
	size_t count = reader->segments.count;
	struct segment **segments = reader->by_thread = allocate(count + 1, sizeof(*segments));
	reader->thread_starts = allocate(count + 1, sizeof(*reader->thread_starts));
	for (size_t i = 0; i < count; i++)
		segments[i] = &reader->segments.items[i];
	qsort(segments, count, sizeof(*segments), compare_segments);
	bool has_time = false;
	for (size_t start = 0, end = 0; start < count; start = end) {
		while (end < count && segments[end]->thread == segments[start]->thread)
			end++;
		const struct segment *last = segments[end - 1];
		struct trace_thread *thread =
			vector_push(&reader->threads, (struct trace_thread){ .process = last->process,
									     .tid = (int32_t)last->tid,
									     .name = last->name });
		reader->thread_starts[reader->threads.count] = end;
		struct trace_process stand_in = { .pid = (int32_t)last->pid, .program = "", .command = "" };
		vector_push(&reader->numbered_processes,
			    (struct numbered_process){ last->process, 0, stand_in });
		if (link_segments(reader, thread, segments + start, end - start)) {
			widen(&trace->start_ns, &trace->end_ns, !has_time, thread->start_ns, thread->end_ns);
			has_time = true;
		}
		trace->calls += thread->calls;
		trace->records += thread->records;
	}
	vector_each(thread, &reader->threads)
		if (!thread->end_ns)
			thread->start_ns = thread->end_ns = trace->start_ns;
}

static int compare_process_numbers(const void *left, const void *right)
{
	return compare_numbers(((const struct numbered_process *)left)->number,
			       ((const struct numbered_process *)right)->number);
}

static int compare_processes(const void *left, const void *right)
{
	const struct numbered_process *a = left, *b = right;
	return a->number != b->number ? compare_process_numbers(a, b) : compare_numbers(b->offset, a->offset);
}

// The last word on each process counts.
static void make_processes(struct reader *reader)
{
	vector_sort(&reader->numbered_processes, compare_processes);
	struct numbered_process *all = reader->numbered_processes.items;
	size_t count = 0, unnamed = 0;
	vector_each(process, &reader->numbered_processes) {
		if (count && all[count - 1].number == process->number)
			continue;
		all[count++] = *process;
		unnamed += !process->offset;
		vector_push(&reader->processes, process->facts);
	}
	vector_each(thread, &reader->threads) {
		struct numbered_process key = { .number = thread->process };
		const struct numbered_process *found =
			bsearch(&key, all, count, sizeof(key), compare_process_numbers);
		thread->process = (uint32_t)(found - all);
	}
	vector_free(&reader->numbered_processes);
	if (unnamed)
		add_problem(reader, "the commands of %zu of %zu processes", unnamed, count);
}

static void name_lost_functions(struct reader *reader)
{
	size_t lost = 0;
	for (size_t id = 0; id < reader->functions.count; id++) {
		if (reader->functions.items[id].name)
			continue;
		reader->functions.items[id] =
			(struct trace_function){ .name = keep(reader, text_format("(function %zu)", id)),
						 .module = "",
						 .has_exits = true };
		lost++;
	}
	if (lost)
		add_problem(reader, "the names of %zu of %zu functions", lost, reader->functions.count);
}

static void make_tables(struct reader *reader)
{
	struct trace *trace = &reader->trace;
	const struct run_facts *run = &reader->run;
	if (!run->is_final)
		add_problem(reader, "the end: the recording is still going on, or was cut short");
	timebase_finish(&reader->clock);
	make_threads(reader);
	make_processes(reader);
	name_lost_functions(reader);
	if (run->calls > trace->calls)
		add_problem(reader, "%s%" PRIu64 " of %" PRIu64 " calls", run->is_final ? "" : "at least ",
			    run->calls - trace->calls, run->calls);

	trace->wall_offset_ns = (int64_t)run->wall_offset_ns;
	trace->resolution_ns = MAX(trace->resolution_ns, 1);
	trace->lost = MAX(trace->lost, run->lost);
	trace->filtered = run->filtered;
	trace->overwritten = run->overwritten;
	trace->entries_only = run->entries_only;
	trace->most_depth = (uint32_t)run->most_depth;
	trace->least_duration_ns = (int64_t)run->least_duration_ns;
	trace->flight_bytes = run->flight_bytes;
	trace->is_complete = !reader->problems.count;
	trace->problems = (const char *const *)reader->problems.items;
	trace->problem_count = reader->problems.count;
	trace->losses = reader->losses.items;
	trace->loss_count = reader->losses.count;
	trace->processes = reader->processes.items;
	trace->process_count = reader->processes.count;
	trace->threads = reader->threads.items;
	trace->thread_count = reader->threads.count;
	trace->functions = reader->functions.items;
	trace->function_count = reader->functions.count;
}

static bool open_file(struct reader *reader, struct error *err)
{
	struct stat status;
	// Without O_NONBLOCK a named pipe would be waited for, only to be refused.
	reader->fd = open(reader->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (reader->fd < 0 || fstat(reader->fd, &status) < 0)
		return fail_os(err, "cannot open %s", reader->path);
	if (!S_ISREG(status.st_mode))
		return fail(err, "%s is not a regular file, which a trace must be: it is read more than once",
			    reader->path);
	reader->trace.file_bytes = (uint64_t)status.st_size;
	return true;
}

const struct trace *trace_open(const char *path, struct error *err)
{
	struct reader *reader = allocate(1, sizeof(*reader));
	reader->path = text_copy(path);
	if (!open_file(reader, err) || !scan_file(reader, take_segment, err)) {
		trace_close(&reader->trace);
		return NULL;
	}
	make_tables(reader);
	return &reader->trace;
}

void trace_close(const struct trace *trace)
{
	struct reader *reader = (struct reader *)trace;
	if (!reader)
		return;
	scoped_close(&reader->fd);
	forget_losses(reader);
	vector_each(text, &reader->texts)
		free(*text);
	vector_each(text, &reader->problems)
		free(*text);
	vector_free(&reader->texts);
	vector_free(&reader->problems);
	vector_free(&reader->losses);
	vector_free(&reader->functions);
	vector_free(&reader->threads);
	vector_free(&reader->processes);
	vector_free(&reader->segments);
	vector_free(&reader->clock);
	free(reader->by_thread);
	free(reader->thread_starts);
	free(reader->path);
	free(reader);
}
