// Asks the trace service for COUNT of one thing: service_glutton WHAT COUNT [SIZE]. It prints how many it
// got, and why no more.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "trace/client/stylet_trace.h"

static stylet_trace_session session;
static struct stylet_trace_buffer buffer;
static long made;

static enum stylet_trace_result open_session(void)
{
	uint32_t flags;
	return stylet_trace_create_session(NULL, &session, &buffer, &flags);
}

// The child holds it until this process ends.
static enum stylet_trace_result open_session_in_child(void)
{
	static int gate[2];
	int answer[2];
	unsigned char result = 0;
	if ((!made && pipe(gate)) || pipe(answer))
		abort();
	if (fork() == 0) {
		result = open_session();
		close(gate[1]);
		_exit(write(answer[1], &result, 1) != 1 || read(gate[0], &result, 1) != 0);
	}
	if (read(answer[0], &result, 1) != 1)
		abort();
	close(answer[0]);
	close(answer[1]);
	return result;
}

static enum stylet_trace_result take_large(size_t size)
{
	return (made ? STYLET_TRACE_OK : open_session())
		       ?: stylet_trace_allocate_large_buffer(session, size, &buffer);
}

static enum stylet_trace_result take_thread(void)
{
	enum stylet_trace_result result =
		made ? stylet_trace_allocate_buffer(session, &buffer) : open_session();
	stylet_trace_append(&buffer, 1, &made, sizeof(made));
	return result;
}

// Calls the function even if it has no name.
static long name_functions(long count, int length)
{
	long named = 0;
	for (long i = 0; i < count; i++) {
		char name[1024];
		snprintf(name, sizeof(name), "%0*ld", length, i);
		stylet_trace_function function = stylet_trace_name(name);
		stylet_trace_exit(stylet_trace_enter(function));
		named += function != 0;
	}
	return named;
}

// SIZE is that of a buffer or a name.
int main(int argc, char **argv)
{
	const char *what = argv[1];
	long count = strtol(argv[2], NULL, 10), size = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
	if (strcmp(what, "names") == 0)
		return printf("%ld\n", name_functions(count, (int)size)) < 0;
	enum stylet_trace_result result = STYLET_TRACE_OK;
	for (; made < count && !result; made += !result)
		result = strcmp(what, "sessions") == 0    ? open_session()
			 : strcmp(what, "processes") == 0 ? open_session_in_child()
			 : strcmp(what, "threads") == 0   ? take_thread()
							  : take_large((size_t)size);
	return printf("%ld %s\n", made, stylet_trace_explain(result)) < 0;
}
