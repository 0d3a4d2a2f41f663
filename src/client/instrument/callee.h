// What is known of the functions that clean calls call.
#pragma once

#include "client/footprint/footprint.h"
#include "client/instrument/arguments.h"
#include "client/instrument/counters.h"

enum { MOST_COUNTS = 4 };

struct callee {
	void *function;
	struct footprint footprint;
	bool is_leaf;      // and needs only general registers, arithmetic flags and a stack
	void *quick_path;  // or NULL
	instrlist_t *body; // if it is a short leaf that needs no stack: its code, which runs off the end
};

// It lasts until callees_forget().
const struct callee *callee_of(void *function);
void callees_forget(void);

// If with these arguments all that it does is to add constants to counters, returns how many. Otherwise 0.
unsigned callee_counts(const struct callee *callee, const struct arguments *arguments,
		       struct count counts_ret[MOST_COUNTS]);
