#include "trace_file/literal.h"

#include <stdio.h>
#include <string.h>

#include "base/scoped.h"
#include "base/vector.h"
#include "trace/file/writer.h"

#define PROGRAM "/bin/literal"
#define STACK_TOP (UINT64_C(1) << 40)

enum { TIDS_A_PROCESS = 100 };

struct literal_thread {
	int32_t tid, pid;
	struct writer_process *process;
	struct writer_stream *stream;
	VECTOR(uint32_t) open;
};

struct literal_function {
	const char *text;
	char *module;
	bool has_exits;
};

struct literal_trace {
	struct trace_writer *writer;
	struct writer_names *names;
	VECTOR(struct literal_thread) threads;
	VECTOR(struct literal_function) functions;
};

static void __attribute__((noreturn)) give_up(const char *message)
{
	fprintf(stderr, "cannot write a literal trace: %s\n", message);
	abort();
}

static bool describe(void *user, uint32_t number, struct trace_function *function_ret)
{
	const struct literal_function *function = &((struct literal_trace *)user)->functions.items[number];
	const char *mark = strchr(function->text, '`');
	*function_ret = (struct trace_function){ mark ? mark + 1 : function->text, function->module,
						 0x1000 + 16 * number, function->has_exits };
	return true;
}

static uint32_t number_of(struct literal_trace *trace, const struct literal_event *event)
{
	vector_each(function, &trace->functions)
		if (strcmp(function->text, event->name) == 0)
			return (uint32_t)(function - trace->functions.items);
	const char *mark = strchr(event->name, '`');
	char *module =
		mark ? text_format("%.*s", (int)(mark - event->name), event->name) : text_copy(PROGRAM);
	vector_push(&trace->functions,
		    (struct literal_function){ event->name, module, event->kind != LITERAL_UNTIMED });
	return (uint32_t)trace->functions.count - 1;
}

static struct literal_thread *thread_of(struct literal_trace *trace, int32_t tid)
{
	struct literal_thread new = { .tid = tid,
				      .pid = tid < TIDS_A_PROCESS ? 1 : tid - tid % TIDS_A_PROCESS };
	vector_each(thread, &trace->threads) {
		if (thread->tid == tid)
			return thread;
		if (thread->pid == new.pid)
			new.process = thread->process;
	}
	struct writer_process_facts facts = {
		new.pid, PROGRAM, PROGRAM, sizeof(PROGRAM), trace->names, true
	};
	if (!new.process)
		new.process = trace_writer_add_process(trace->writer, &facts);
	scoped_memory char *name = text_format("thread-%d", tid);
	new.stream = trace_writer_add_stream(trace->writer, new.process, tid, name);
	return vector_push(&trace->threads, new);
}

static void add_event(struct literal_trace *trace, const struct literal_event *event)
{
	struct literal_thread *thread = thread_of(trace, event->tid);
	if (event->kind == LITERAL_GAP) {
		trace_writer_lose_calls(trace->writer, thread->stream, 1);
		thread->open.count = 0;
		return;
	}
	if (event->kind == LITERAL_RECORD) {
		trace_writer_add_record(trace->writer, thread->stream, 1, event->ns, event->name,
					strlen(event->name));
		return;
	}
	uint32_t number = number_of(trace, event);
	while (event->kind == LITERAL_RETURN) {
		if (!thread->open.count)
			give_up("a function returns that is not open");
		if (thread->open.items[--thread->open.count] == number)
			break;
	}
	uint64_t what = (STACK_TOP - 2 * thread->open.count) << EVENT_FRAME_SHIFT |
			number << EVENT_FUNCTION_SHIFT |
			(event->kind == LITERAL_RETURN ? EVENT_EXIT : EVENT_ENTRY);
	trace_writer_add_events(trace->writer, thread->stream, &(struct trace_event){ event->ns, what }, 1);
	if (event->kind == LITERAL_CALL)
		vector_push(&thread->open, number);
}

void literal_trace_write(const char *path, const struct literal_event *events, size_t count)
{
	struct error err;
	struct literal_trace trace = { .writer = trace_writer_create(
					       &(struct trace_writer_options){ .path = path }, &err) };
	if (!trace.writer)
		give_up(err.message);
	trace.names = trace_writer_add_names(trace.writer, describe, &trace);
	for (size_t i = 0; i < count; i++)
		add_event(&trace, &events[i]);
	vector_each(thread, &trace.threads) {
		trace_writer_end_stream(trace.writer, thread->stream, 0);
		vector_free(&thread->open);
	}
	if (!trace_writer_finish(trace.writer, NULL, &err))
		give_up(err.message);
	vector_each(function, &trace.functions)
		free(function->module);
	vector_free(&trace.functions);
	vector_free(&trace.threads);
}
