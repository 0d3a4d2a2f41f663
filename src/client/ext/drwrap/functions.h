// The functions that are wrapped or replaced. Whatever an action points to lasts for good, for a call may
// return at any time.
#pragma once

#include "client/host/sites.h"
#include "drwrap.h"

struct wrap {
	void (*pre)(void *wrapcxt, void **user_data);
	void (*post)(void *wrapcxt, void *user_data);
	void *user_data;
	drwrap_callconv_t convention;
	bool is_on;
};

// All the wraps that a function has had, the latest first. A further one makes a new wrapping.
struct wrapping {
	struct action action;
	uint64_t address;
	uint32_t count;
	struct wrap *wraps[];
};

// The pouch has one for each wrap.
struct wrap_call {
	void *user_data;
	uint64_t has_begun;
};

struct replacement {
	struct action action;
	uint64_t target;
	// For a native one.
	uint64_t resume_pc; // after a replaced call; otherwise 0, and it returns
	uint32_t stack_adjust;
	void *user_data;
};

extern drwrap_global_flags_t wrap_flags;

void wrapped_forget_all(void);

// callbacks.c
void wrapping_set_functions(struct wrapping *wrapping, bool has_post);
enum outcome replacement_jump(struct action *action, dr_mcontext_t *context, void *pouch);
// native.c
enum outcome replacement_call(struct action *action, dr_mcontext_t *context, void *pouch);
