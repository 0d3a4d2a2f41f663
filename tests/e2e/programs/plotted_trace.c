// Writes a trace whose every time is chosen by a test: plotted_trace FILE [entries-only] < PLOT
//   f MODULE NAME   defines the next function        + NS FUNCTION   enters
//   p COMMAND       starts a process                 - NS            returns
//   t TID NAME      starts a thread                  l COUNT         loses calls
#include <string.h>

#include "base/scoped.h"
#include "base/vector.h"
#include "trace/file/writer.h"

enum { PID = 100, OUTERMOST_FRAME = 1 << 30, FRAME_WORDS = 4 };

static VECTOR(struct trace_function) functions;
static VECTOR(uint64_t) open_calls;

static bool describe(void *user, uint32_t number, struct trace_function *function_ret)
{
	(void)user;
	*function_ret = functions.items[number];
	return true;
}

static struct trace_event event_of(const char *line)
{
	char *rest;
	uint64_t ns = strtoull(line + 1, &rest, 10);
	if (*line == '-' && open_calls.count)
		return (struct trace_event){ ns, open_calls.items[--open_calls.count] | EVENT_EXIT };
	uint64_t frame = OUTERMOST_FRAME - FRAME_WORDS * open_calls.count;
	uint64_t call = frame << EVENT_FRAME_SHIFT | strtoull(rest, NULL, 10) << EVENT_FUNCTION_SHIFT;
	vector_push(&open_calls, call);
	return (struct trace_event){ ns, call | EVENT_ENTRY };
}

static void follow_plot(struct trace_writer *writer)
{
	struct writer_names *names = trace_writer_add_names(writer, describe, NULL);
	struct writer_process *process = NULL;
	struct writer_stream *stream = NULL;
	scoped_memory char *line = NULL;
	for (size_t size = 0; getline(&line, &size, stdin) > 0;) {
		line[strcspn(line, "\n")] = '\0';
		char *rest = line + 2;
		if (*line == 'f') {
			const char *module = text_copy(strsep(&rest, " "));
			vector_push(&functions,
				    { text_copy(rest ? rest : ""), module, functions.count, true });
		} else if (*line == 'p') {
			process = trace_writer_add_process(
				writer, &(struct writer_process_facts){ PID, rest, rest, strlen(rest) + 1,
									names, true });
		} else if (*line == 't') {
			int32_t tid = strtol(strsep(&rest, " "), NULL, 10);
			if (stream)
				trace_writer_end_stream(writer, stream, 0);
			stream = trace_writer_add_stream(writer, process, tid, rest);
			open_calls.count = 0;
		} else if (*line == 'l') {
			trace_writer_lose_calls(writer, stream, strtoull(rest, NULL, 10));
		} else {
			struct trace_event event = event_of(line);
			trace_writer_add_events(writer, stream, &event, 1);
		}
	}
	if (stream)
		trace_writer_end_stream(writer, stream, 0);
}

int main(int count, char **arguments)
{
	struct error err;
	struct trace_writer *writer = trace_writer_create(
		&(struct trace_writer_options){ .path = arguments[1], .entries_only = count > 2 }, &err);
	if (writer)
		follow_plot(writer);
	if (writer && trace_writer_finish(writer, NULL, &err))
		return 0;
	fprintf(stderr, "%s\n", err.message);
	return 1;
}
