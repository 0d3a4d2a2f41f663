// Writes the trace that a test describes: modelled_trace FILE [entries-only] < LINES
// Numbers are decimal. Texts are in hexadecimal after an x, so that they can hold anything.
//   f ADDRESS HAS-EXITS NAME MODULE   defines the next function
//   p PID PROGRAM                     starts a process
//   t TID NAME                        starts a thread, and ends the last one
//   + NS FUNCTION                     enters
//   - NS                              returns
//   x                                 leaves a call without a return
//   r NS TYPE BYTES                   writes a record
//   l COUNT                           loses calls
//   w CALLS DEPTH                     makes so many random calls, within so many levels
//   d DEPTH                           recurses through all functions, and returns
// The last two take a nanosecond for each entry and exit.
#include <string.h>

#include "base/scoped.h"
#include "base/vector.h"
#include "trace/file/writer.h"

enum { OUTERMOST_FRAME = 1 << 30, FRAME_WORDS = 4 };

static struct trace_writer *writer;
static struct writer_names *names;
static struct writer_process *process;
static struct writer_stream *stream;
static VECTOR(struct trace_function) functions;
static VECTOR(uint64_t) open_calls;
static uint64_t now;

static bool describe(void *user, uint32_t number, struct trace_function *function_ret)
{
	(void)user;
	*function_ret = functions.items[number];
	return true;
}

static uint64_t take_number(char **line)
{
	return strtoull(*line, line, 10);
}

// Decodes in place. `size_ret` may be NULL.
static const char *take_text(char **line, size_t *size_ret)
{
	char *text = *line, *in = text + strlen(" x");
	size_t size = 0;
	for (; *in > ' '; in += 2)
		text[size++] = (char)strtol((char[]){ in[0], in[1], 0 }, NULL, 16);
	text[size] = 0;
	*line = in;
	if (size_ret)
		*size_ret = size;
	return text;
}

static void enter(uint64_t ns, uint64_t function)
{
	uint64_t frame = OUTERMOST_FRAME - FRAME_WORDS * open_calls.count;
	uint64_t call = frame << EVENT_FRAME_SHIFT | function << EVENT_FUNCTION_SHIFT;
	vector_push(&open_calls, call);
	trace_writer_add_events(writer, stream, &(struct trace_event){ now = ns, call | EVENT_ENTRY }, 1);
}

static void leave(uint64_t ns)
{
	if (!open_calls.count)
		abort();
	uint64_t call = open_calls.items[--open_calls.count];
	trace_writer_add_events(writer, stream, &(struct trace_event){ now = ns, call | EVENT_EXIT }, 1);
}

static void wander(uint64_t calls, uint64_t most_depth)
{
	unsigned short seed[3] = { 1, 2, 3 };
	while (calls || open_calls.count) {
		if (calls && open_calls.count < most_depth && (!open_calls.count || erand48(seed) < 0.55)) {
			enter(now + 1, (uint64_t)(erand48(seed) * (double)functions.count));
			calls--;
		} else {
			leave(now + 1);
		}
	}
}

static void recurse(uint64_t depth)
{
	for (uint64_t i = 0; i < depth && functions.count; i++)
		enter(now + 1, i % functions.count);
	while (open_calls.count)
		leave(now + 1);
}

static void obey(char command, char *line)
{
	uint64_t first = take_number(&line), second = take_number(&line);
	if (command == 'f') {
		const char *name = text_copy(take_text(&line, NULL));
		vector_push(&functions, { name, text_copy(take_text(&line, NULL)), first, second });
	} else if (command == 'p') {
		const char *program = take_text(&line, NULL);
		process = trace_writer_add_process(
			writer, &(struct writer_process_facts){ (int32_t)first, program, program,
								strlen(program) + 1, names, true });
	} else if (command == 't') {
		if (stream)
			trace_writer_end_stream(writer, stream, 0);
		stream = trace_writer_add_stream(writer, process, (int32_t)first, take_text(&line, NULL));
		open_calls.count = 0;
	} else if (command == '+') {
		enter(first, second);
	} else if (command == '-') {
		leave(first);
	} else if (command == 'x') {
		open_calls.count--;
	} else if (command == 'r') {
		size_t size;
		const char *bytes = take_text(&line, &size);
		trace_writer_add_record(writer, stream, (uint32_t)second, first, bytes, size);
	} else if (command == 'l') {
		trace_writer_lose_calls(writer, stream, first);
	} else if (command == 'w') {
		wander(first, second);
	} else if (command == 'd') {
		recurse(first);
	} else {
		abort();
	}
}

int main(int count, char **arguments)
{
	struct error err;
	writer = trace_writer_create(
		&(struct trace_writer_options){ .path = arguments[1], .entries_only = count > 2 }, &err);
	if (writer) {
		names = trace_writer_add_names(writer, describe, NULL);
		scoped_memory char *line = NULL;
		for (size_t size = 0; getline(&line, &size, stdin) > 0;)
			obey(*line, line + 1);
		if (stream)
			trace_writer_end_stream(writer, stream, 0);
		if (trace_writer_finish(writer, NULL, &err))
			return 0;
	}
	fprintf(stderr, "%s\n", err.message);
	return 1;
}
