// Decides how to get control at a function's entry, exits and system calls, and builds the code for it.
// Pure: it reads a module's file and touches no process. Addresses are the file's unless said otherwise.
#pragma once

#include "arch/x86_64/emit.h"
#include "protocol/arena.h"
#include "symbols/module.h"

// One for each module. It remembers which padding its plans have used, so that plans for different functions
// never overlap. A function may be planned again with other wishes; the new plan replaces the old.
struct planner;

struct planner *planner_create(struct module *module);
void planner_destroy(struct planner *planner);

enum { SYSCALL_UNKNOWN = -1 };

struct syscall_site {
	uint64_t address;
	int64_t number; // or SYSCALL_UNKNOWN
	const struct function
		*function; // may be one that the planner made up, for code that nothing describes
};

typedef VECTOR(struct syscall_site) syscall_sites;

// Appends, in order of address, each `syscall` instruction whose number is unknown or is `wanted`.
void planner_find_syscalls(struct planner *planner, bool (*wanted)(int64_t number), syscall_sites *sites);

// The function to plan for a point at this address: the one that holds it, or whose cold part does. NULL if
// there is none. Quickest when successive calls stay in one function.
const struct function *planner_function_for(struct planner *planner, uint64_t address);
// A function, made up and kept by the planner, for the PLT stub at this address; or NULL if it is none.
const struct function *planner_stub(struct planner *planner, uint64_t address);

struct plan_wishes {
	bool entry;
	bool returns;
	bool may_replace_return; // the process's unwinder can pass a replaced return address
	bool is_plumbing;        // for a hook that, unlike a probe, may run anywhere in Go's runtime
	const struct syscall_site *syscalls; // those of this function
	size_t syscall_count;
	const uint64_t *instructions; // to have a point before; ascending
	size_t instruction_count;
};

enum return_method {
	RETURN_UNPROBED,
	RETURN_AT_EXITS,   // each `ret` has a point, and each tail jump one that replaces the return address
	RETURN_BY_ADDRESS, // the entry's point replaces the return address
};

struct function_plan {
	const struct function *function;
	bool has_entry; // also when only the returns need it
	enum return_method returns;
	bool replaces_return; // by address, or at a tail jump
	bool has_trap;
	bool is_cold_part; // it only looks like an entry: probes are refused, and it is no function to count
	const char *entry_refusal, *return_refusal, *syscall_refusal; // why a wish was not met, or NULL
	struct plan_detail *detail;
};

// Always makes a plan, if perhaps an empty one. The planner owns it. A plan with returns has an entry point
// too whenever `entry` was wished for; a caller that keeps a record for each call wishes for both.
const struct function_plan *planner_plan(struct planner *planner, const struct function *function,
					 const struct plan_wishes *wishes);

// Why the plan has no point before an instruction that was wished for, or NULL.
const char *plan_instruction_refusal(const struct function_plan *plan, uint64_t address);

enum point_place {
	PLACE_ENTRY,     // before the first instruction, on a call only; the red zone is free
	PLACE_RETURN,    // before a `ret`; the red zone is free
	PLACE_TAIL_JUMP, // before a jump out of the function, once it is sure to be taken; the red zone is
			 // free
	PLACE_SYSCALL,   // in place of the instruction: the callback emits it
	// Before an instruction, however control comes to it: after the entry's point, and before any other
	// of its own. The red zone is in use.
	PLACE_INSTRUCTION,
};

struct patch_point {
	enum point_place place;
	uint64_t address;
	bool flags_are_dead;    // proven, not assumed
	bool may_run_backwards; // the direction flag may be set
};

// The contents of an arena under construction. `code.origin` is the arena's address in the process.
struct trampolines {
	struct emitter code;
	uint64_t bias; // added to the file's addresses, gives the process's
	VECTOR(struct code_mark) marks;
	VECTOR(struct code_edit) edits; // not sorted
	VECTOR(uint32_t) exits;         // offsets of the distances of branches that lead back to the module
	bool out_of_reach;              // sticky: some displacement did not fit
};

// Marks what is emitted next as standing for `address`.
void trampolines_mark(struct trampolines *out, uint64_t address, int sp_adjust, enum mark_flags flags);

// Emits what runs at a point. On the way in, the code is marked as the point's address.
typedef void point_emitter(void *user, struct trampolines *out, const struct patch_point *point);

// Appends a plan's trampolines and edits. Their size does not depend on the origin or the bias.
void trampolines_add(struct trampolines *out, const struct function_plan *plan, point_emitter *emit,
		     void *user);
void trampolines_free(struct trampolines *out);
