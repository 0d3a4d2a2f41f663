// A subject is a module with all that is to be patched in it: the script's probes, and the agent's own hooks.
// It is worked out once, and serves every process that loads the file.
#pragma once

#include "control/select/callers.h"
#include "control/select/selection.h"
#include "control/select/sites.h"
#include "patch/plumbing.h"

// One probe point on one function.
struct use {
	uint32_t point, site;
	const char *name;
};

typedef VECTOR(struct use) use_list;

struct instruction_use {
	uint64_t address;
	struct use use;
};

// An edit of a plan that has been replaced, which a process may still have.
struct stale_edit {
	uint64_t address;
	uint8_t size, original[EDIT_MOST_BYTES];
};

struct patched_function {
	const struct function *function; // the key of `by_function`
	const struct function_plan *plan;
	use_list entries, returns; // in the script's order; the returns' sites are consecutive
	use_list resolves;         // as an IFUNC's resolver: the probes for the function that it chooses
	VECTOR(struct instruction_use) instructions; // by address, and then in the script's order
	enum guard guard;
	const struct syscall_site *syscalls;
	size_t syscall_count;
	VECTOR(struct stale_edit) stale;
	uint32_t version; // the subject's, when this last changed
	uint32_t index;
};

struct subject {
	struct module_file *file;
	enum module_role role;
	bool *applies; // by point
	uint32_t number, version;
	struct planner *planner;
	syscall_sites syscalls;
	struct callers callers;
	VECTOR(struct patched_function *) functions;
	struct htab *by_function;
	bool may_replace_return;
	uint32_t prefix_text, module_text, *suffix_texts;
	size_t skipped;
	bool has_skipped_site; // a resolved one
};

struct subjects {
	struct selection *selection;
	struct site_table *sites;
	notice_sink *sink;
	struct frame_names *frame_names; // NULL unless the script takes backtraces
	VECTOR(struct subject *) all;
	uint32_t *life_sites; // by point: 0, or 1 + its site
};

// Why a probe cannot be placed, or NULL.
const char *plan_refusal(const struct function_plan *plan, enum point_kind kind, bool needs_entry);

struct subject *subject_for(struct subjects *subjects, struct module_file *file, enum module_role role,
			    const struct module_file *program);
// An IFUNC's resolver has chosen a function: gives that the resolver's probes. Returns it, or NULL if it
// cannot be probed. With `may_replan` false, a function that is patched already keeps its windows.
struct patched_function *subject_add_choice(struct subjects *subjects, struct subject *subject,
					    uint64_t address, const struct patched_function *resolver,
					    bool may_replan);
// The site of a point on the beginning or end of a process or thread; false if there is no room for it.
bool subjects_life_site(struct subjects *subjects, uint32_t point, uint32_t *site_ret);
void subjects_free(struct subjects *subjects);
