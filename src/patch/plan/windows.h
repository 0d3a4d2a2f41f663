// Chooses the windows that bring a body's instructions into its trampolines.
//
// Within a window, control may arrive only at the first instruction. A direct branch to any other is given a
// new distance or moved as well, which may take a window of its own. Choices are tried and taken back, so
// every change goes through a log.
#pragma once

#include "patch/analysis/body.h"
#include "patch/plan/plan_detail.h"

struct mark_change {
	uint16_t *mark;
	uint16_t flipped;
};

// A zeroed one is ready for layout_begin(), and may be used for one body after another.
struct layout {
	struct body *body;
	VECTOR(struct mark_change) changes;
	VECTOR(struct address_range) claims;
	VECTOR(struct window) windows; // void where BYTE_WINDOW has since been cleared
	address_list retargeted;       // void where the branch has since been moved
	bool has_entry;
	bool may_trap;
	int64_t tries_left;
};

struct layout_state {
	size_t changes, claims, windows, retargeted;
	bool has_entry;
};

void layout_begin(struct layout *layout, struct body *body);
struct layout_state layout_save(const struct layout *layout);
void layout_restore(struct layout *layout, struct layout_state state);

// Each of these two changes nothing if it fails. `point` is one of the BYTE_..._POINT marks, or 0.
bool layout_add_point(struct layout *layout, uint64_t address, enum byte_mark point, bool may_trap);
bool layout_add_entry(struct layout *layout, bool may_trap);

// Fills an empty `detail`, which takes over the claims.
void layout_finish(struct layout *layout, struct plan_detail *detail);
void layout_free(struct layout *layout);
