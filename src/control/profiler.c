// A sample stands for one period of its thread's CPU time. A function that successive samples show at the
// same depth becomes one call, which lasts as long as they do; so a profile reads as any other trace.
#include "control/profiler.h"

#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "base/table.h"
#include "protocol/backtrace.h"
#include "script/host/frame_names.h"

enum { LINE_BYTES = 256, MOST_DEPTH = BACKTRACE_MOST_FRAMES + 1 };

// Stand in for frames: what lies outside the deepest stack that is kept, and a stack that had no room.
#define FRAME_CUT (FRAME_ADDRESS - 1)
#define FRAME_LOST (FRAME_ADDRESS - 2)

struct sampled_process {
	uint32_t number;
	int32_t pid;
	uint64_t start_ns;
	struct writer_process *written;
	enum trace_process_end end;
	int status;
};

// Both kinds of item in tables start with their key.
struct sampled_thread {
	uint64_t key; // its pid and its tid
	size_t process;
	struct writer_stream *stream;
	uint64_t end_ns; // of its last sample
	VECTOR(uint32_t) open;
};

struct numbered {
	uint64_t key;
	uint32_t number;
};

struct profiler {
	struct profile_settings *settings;
	uint64_t period_ns;
	pthread_mutex_t lock; // over all the rest
	struct trace_writer *writer;
	struct writer_names *writer_names;
	struct frame_names *names;
	VECTOR(struct sampled_process) processes;
	htab_t threads;
	htab_t by_frame;                  // the number of the function that holds it
	VECTOR(uint64_t) function_frames; // by number: the frame of its start
	int64_t next_flush_ns;
	char line[LINE_BYTES];
	size_t line_length;
};

char *profile_script(const struct profile_settings *settings, struct script_options *options)
{
	options->name = "<profile>";
	char *text = text_format("probe timer.profile.freq.hz(%" PRIu32 ") {\n%s}\n", settings->hz,
				 "	printf(\"%d %d %d %d %s\\n\", pid(), tid(), local_clock_ns(), "
				 "ubacktrace_id(), text_str(execname()))\n");
	options->text = text;
	options->length = strlen(text);
	vector_push(&options->limits, "MAXBACKTRACE=256");
	return text;
}

static void free_thread(void *thread)
{
	vector_free(&((struct sampled_thread *)thread)->open);
	free(thread);
}

static bool describe(void *user, uint32_t number, struct trace_function *function_ret)
{
	struct profiler *profiler = user;
	uint64_t frame = profiler->function_frames.items[number];
	struct frame_function found = frame_names_function(profiler->names, frame);
	const char *nameless = frame == FRAME_CUT    ? "(more frames)"
			       : frame == FRAME_LOST ? "(stack not kept)"
						     : "(unknown code)";
	*function_ret = (struct trace_function){ found.name ?: nameless, found.module ?: "",
						 found.name ? frame & FRAME_ADDRESS : 0, true };
	return true;
}

struct profiler *profiler_create(struct profile_settings *settings, struct error *err)
{
	uint64_t period_ns = NS_PER_SECOND / settings->hz;
	struct trace_writer *writer = trace_writer_create(
		&(struct trace_writer_options){ .path = settings->path, .sample_period_ns = period_ns }, err);
	if (!writer)
		return NULL;
	struct profiler *profiler = allocate(1, sizeof(*profiler));
	*profiler = (struct profiler){ .settings = settings,
				       .period_ns = period_ns,
				       .lock = PTHREAD_MUTEX_INITIALIZER,
				       .writer = writer,
				       .writer_names = trace_writer_add_names(writer, describe, profiler),
				       .threads = table_by_word(free_thread),
				       .by_frame = table_by_word(free) };
	return profiler;
}

void profiler_use_names(struct profiler *profiler, struct frame_names *names)
{
	profiler->names = names;
}

static void add_process(struct profiler *profiler, uint32_t number, struct writer_process_facts facts)
{
	facts.names = profiler->writer_names;
	vector_push(&profiler->processes,
		    (struct sampled_process){ number, facts.pid, (uint64_t)monotonic_ns(),
					      trace_writer_add_process(profiler->writer, &facts),
					      PROCESS_END_UNKNOWN, 0 });
}

void profiler_add_process(struct profiler *profiler, uint32_t number,
			  const struct writer_process_facts *facts)
{
	pthread_mutex_lock(&profiler->lock);
	add_process(profiler, number, *facts);
	pthread_mutex_unlock(&profiler->lock);
}

void profiler_end_process(struct profiler *profiler, uint32_t number, enum trace_process_end end, int status)
{
	pthread_mutex_lock(&profiler->lock);
	for (size_t i = profiler->processes.count; i--;) {
		struct sampled_process *process = &profiler->processes.items[i];
		if (process->number != number)
			continue;
		process->end = end;
		process->status = status;
		break;
	}
	pthread_mutex_unlock(&profiler->lock);
}

// The program that had the pid at that time. One in a namespace knows itself by another pid, and gets an
// entry of its own.
static size_t process_at(struct profiler *profiler, int32_t pid, uint64_t ns)
{
	size_t found = SIZE_MAX;
	for (size_t i = profiler->processes.count; i--;) {
		if (profiler->processes.items[i].pid != pid)
			continue;
		found = i;
		if (profiler->processes.items[i].start_ns <= ns)
			break;
	}
	if (found == SIZE_MAX)
		add_process(profiler, 0,
			    (struct writer_process_facts){ .pid = pid, .program = "", .arguments = "" });
	return MIN(found, profiler->processes.count - 1);
}

static uint32_t function_of(struct profiler *profiler, uint64_t frame)
{
	const struct numbered *known = htab_find(profiler->by_frame, &frame);
	if (known)
		return known->number;
	uint64_t start = frame == FRAME_CUT || frame == FRAME_LOST
				 ? frame
				 : frame_names_function(profiler->names, frame).start;
	struct numbered *added = allocate(1, sizeof(*added));
	*added = (struct numbered){ frame, (uint32_t)profiler->function_frames.count };
	if (start != frame)
		added->number = function_of(profiler, start);
	else if (frame != FRAME_LOST && added->number + 1 >= 1U << EVENT_FUNCTION_BITS)
		added->number = function_of(profiler, FRAME_LOST);
	else
		vector_push(&profiler->function_frames, frame);
	table_add(profiler->by_frame, added);
	return added->number;
}

// Outermost first. Returns the depth.
static size_t functions_in(struct profiler *profiler, uint64_t stack, uint32_t *functions)
{
	uint64_t frames[MOST_DEPTH];
	size_t depth = frame_names_stack(profiler->names, stack, frames);
	if (!depth || depth == BACKTRACE_MOST_FRAMES) {
		frames[depth] = depth ? FRAME_CUT : FRAME_LOST;
		depth++;
	}
	for (size_t i = 0; i < depth; i++)
		functions[i] = function_of(profiler, frames[depth - 1 - i]);
	return depth;
}

// The writer tells the nesting from addresses on the stack, so these are made up from the depth.
static struct trace_event event_at(uint64_t ns, enum event_kind kind, uint32_t function, size_t depth)
{
	return (struct trace_event){ ns, kind | function << EVENT_FUNCTION_SHIFT |
						 2 * (2 * MOST_DEPTH - depth) << EVENT_FRAME_SHIFT };
}

// At the end of the thread's last sample.
static void change_stack(struct profiler *profiler, struct sampled_thread *thread, const uint32_t *functions,
			 size_t depth)
{
	struct trace_event events[2 * MOST_DEPTH];
	size_t count = 0, same = 0;
	while (same < MIN(depth, thread->open.count) && thread->open.items[same] == functions[same])
		same++;
	while (thread->open.count > same) {
		size_t at = --thread->open.count;
		events[count++] = event_at(thread->end_ns, EVENT_EXIT, thread->open.items[at], at);
	}
	for (size_t at = same; at < depth; at++)
		events[count++] =
			event_at(thread->end_ns, EVENT_ENTRY, *vector_push(&thread->open, functions[at]), at);
	if (count)
		trace_writer_add_events(profiler->writer, thread->stream, events, count);
}

static struct sampled_thread *thread_at(struct profiler *profiler, int32_t pid, int32_t tid, uint64_t ns)
{
	uint64_t key = (uint64_t)(uint32_t)pid << 32 | (uint32_t)tid;
	void **slot = htab_find_slot(profiler->threads, &key, INSERT);
	struct sampled_thread *thread = *slot = *slot ?: allocate(1, sizeof(*thread));
	size_t process = process_at(profiler, pid, ns);
	if (thread->stream && thread->process == process)
		return thread;
	change_stack(profiler, thread, NULL, 0);
	thread->key = key;
	thread->process = process;
	thread->stream = trace_writer_add_stream(profiler->writer, profiler->processes.items[process].written,
						 tid, NULL);
	return thread;
}

// A probed process can write any line.
static void take_sample(struct profiler *profiler, char *line)
{
	int32_t pid = (int32_t)strtol(line, &line, 10), tid = (int32_t)strtol(line, &line, 10);
	uint64_t ns = strtoull(line, &line, 10), stack = strtoull(line, &line, 10);
	if (*line != ' ' || ns < profiler->period_ns || ns > (uint64_t)monotonic_ns() + NS_PER_SECOND)
		return;
	struct sampled_thread *thread = thread_at(profiler, pid, tid, ns);
	trace_writer_name_stream(thread->stream, line + 1);
	// The thread was asleep, waiting for a CPU, or in the kernel.
	if (ns > thread->end_ns + 2 * profiler->period_ns) {
		change_stack(profiler, thread, NULL, 0);
		thread->end_ns = ns - profiler->period_ns;
	}
	uint32_t functions[MOST_DEPTH];
	change_stack(profiler, thread, functions, functions_in(profiler, stack, functions));
	thread->end_ns += profiler->period_ns;
	profiler->settings->samples++;
	trace_writer_count_sample(profiler->writer);
}

static ssize_t take_output(void *user, const char *bytes, size_t size)
{
	struct profiler *profiler = user;
	pthread_mutex_lock(&profiler->lock);
	for (size_t i = 0; i < size; i++) {
		profiler->line[profiler->line_length] = bytes[i] == '\n' ? '\0' : bytes[i];
		if (bytes[i] == '\n')
			take_sample(profiler, profiler->line);
		profiler->line_length = bytes[i] == '\n' ? 0 : MIN(profiler->line_length + 1, LINE_BYTES - 1);
	}
	if (monotonic_ns() >= profiler->next_flush_ns) {
		trace_writer_flush(profiler->writer);
		profiler->next_flush_ns = monotonic_ns() + NS_PER_SECOND;
	}
	pthread_mutex_unlock(&profiler->lock);
	return (ssize_t)size;
}

FILE *profiler_stream(struct profiler *profiler)
{
	return fopencookie(profiler, "w", (cookie_io_functions_t){ .write = take_output });
}

void profiler_note_loss(struct profiler *profiler, const char *reason, uint64_t count)
{
	trace_writer_note_loss(profiler->writer, reason, count);
}

static int close_calls(void **thread, void *profiler)
{
	change_stack(profiler, *thread, NULL, 0);
	return true;
}

bool profiler_finish(struct profiler *profiler, struct error *err)
{
	htab_traverse(profiler->threads, close_calls, profiler);
	vector_each(process, &profiler->processes)
		trace_writer_end_process(profiler->writer, process->written, 0, process->end,
					 process->status);
	bool ok = profiler->settings->is_written = trace_writer_finish(profiler->writer, NULL, err);
	htab_delete(profiler->threads);
	htab_delete(profiler->by_frame);
	vector_free(&profiler->processes);
	vector_free(&profiler->function_frames);
	free(profiler);
	return ok;
}
