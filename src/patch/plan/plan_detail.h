// What a plan does, in the form from which its trampolines are built.
#pragma once

#include "patch/analysis/code_map.h"
#include "patch/plan/plan.h"

struct moved_instruction {
	struct instruction instruction;
	bool has_point; // other than the entry's
	struct patch_point point;
	bool has_inner_point; // PLACE_INSTRUCTION
	struct patch_point inner_point;
};

struct refused_instruction {
	uint64_t address;
	const char *reason;
};

struct window {
	uint64_t start;
	uint64_t island;       // of a hop
	enum edit_kind kind;   // EDIT_JUMP, EDIT_HOP or EDIT_TRAP
	uint32_t first, count; // among the plan's moved instructions
	const uint8_t *bytes, *island_bytes;
};

struct plan_detail {
	struct patch_point entry;
	VECTOR(struct window) windows;          // sorted by address
	VECTOR(struct moved_instruction) moved; // likewise
	VECTOR(struct instruction) retargeted;  // branches that stay, and get a new distance
	VECTOR(struct address_range) claims;
	VECTOR(struct refused_instruction) refused; // sorted by address
};

// For a plan that was saved: an empty one for a copy of the function, and then its claims. Those are dropped
// unless all lie in the module's code.
struct function_plan *planner_blank(struct planner *planner, const struct function *function);
bool planner_claim(struct planner *planner, struct plan_detail *detail);
