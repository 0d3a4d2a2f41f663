// The modules that backtraces pass through, and the names of their frames; see protocol/backtrace.h. The
// thread that places probes adds modules while another prints.
#pragma once

#include "symbols/unwind_table.h"

struct frame_names;

struct frame_names *frame_names_create(struct stack_table *stacks);
void frame_names_destroy(struct frame_names *names);

// A process has loaded the module, which must outlive the names' last use. Returns what its frames have for
// a module, or 0 if there are too many; and its unwind table.
uint32_t frame_names_add(struct frame_names *names, struct module *module, uint64_t bias,
			 const unwind_rows **rows_ret);

// The frame for an address in any process of the run. It has no module if processes disagree.
uint64_t frame_names_locate(struct frame_names *names, uint64_t address, bool is_return);
// A copy of the text, to be freed, with names for its tokens. Any token may be forged.
char *frame_names_expand(struct frame_names *names, const char *text, size_t length, size_t *length_ret);

// Answers REQUEST_NAME, or gives -1. The names may be NULL.
int64_t frame_names_publish(struct frame_names *names, uint64_t frame, uint64_t style);

// A stack's frames, innermost first; at most BACKTRACE_MOST_FRAMES. The id may be forged.
size_t frame_names_stack(struct frame_names *names, uint64_t id, uint64_t *frames_ret);

struct frame_function {
	uint64_t start;            // a frame; one stands for all of a module that is in no known function
	const char *name, *module; // NULL if unknown. They last as long as the names
};

// A cold part stands for its function.
struct frame_function frame_names_function(struct frame_names *names, uint64_t frame);
