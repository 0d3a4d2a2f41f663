// Writes traces from raw events, and reads them back into lists while checking what the reader promises.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// Stylet has a `fail` of its own.
#undef fail
#undef fail_msg

#include "trace/file/format.h"
#include "trace/file/reader.h"
#include "trace/file/writer.h"

// Unlike cmocka's assertions, it is known not to return.
#define check(condition, ...)                      \
	do {                                       \
		if (!(condition)) {                \
			print_error(__VA_ARGS__);  \
			_fail(__FILE__, __LINE__); \
			abort();                   \
		}                                  \
	} while (0)

// Function N is at address N. Those up to 'z' are named by that character, and the others "fN".
enum { UNTIMED_FUNCTION = 'u', UNKNOWN_FUNCTION = '?' };

// A writer with one process.
struct rig {
	struct trace_writer *writer;
	struct writer_process *process;
};

// In a folder of its own, which goes at exit.
const char *trace_path(void);
struct rig rig_start(struct trace_writer_options options);
struct writer_stream *rig_thread(const struct rig *rig, int32_t tid);
// The file must be complete.
const struct trace *rig_finish(const struct rig *rig);
const struct trace *open_trace(const char *path);

struct trace_event event_of(uint64_t ticks, enum event_kind kind, uint32_t function, uint64_t stack_address);

// Here a step's function is its address.
typedef VECTOR(struct trace_step) step_list;
typedef VECTOR(step_list) thread_steps;

// False if the cursor reports a segment that it could not read.
bool try_read_steps(const struct trace *trace, const struct trace_selection *selection,
		    thread_steps *threads_ret);
thread_steps read_steps(const struct trace *trace, const struct trace_selection *selection);
void free_steps(thread_steps *threads);
void assert_same_steps(const step_list *got, const step_list *wanted);
uint64_t count_kind(const thread_steps *threads, enum step_kind kind);
// "a(" is a call, "a~(" reopens one, and ")" is a return. Other exits are "!)" unwound, "...)" still open,
// "/)" cut,
// ">)" switched and "?)" untimed. To be freed.
char *steps_text(const step_list *steps, bool with_times);

bool has_problem(const struct trace *trace, const char *part);
uint64_t random_below(uint64_t *seed, uint64_t bound);
byte_list read_file(const char *path);
void write_file(const char *path, const void *bytes, size_t size);
