// Sums of a trace's calls: by function, and by the stack that led to them. Both take batches of steps, which
// must come thread after thread, as walk_trace() and a cursor that is not in file order give them.
#pragma once

#include "trace/file/reader.h"

// Stand in for a function's index.
#define FUNCTION_NONE UINT32_MAX         // the root of a tree; the caller of an outermost call
#define FUNCTION_DEEPER (UINT32_MAX - 1) // see `most_depth` below

struct profile_row {
	uint32_t function;
	uint64_t calls;
	uint64_t untimed;    // those of the calls whose exit was not recorded
	uint64_t total_ns;   // while it was on a stack, however many times
	uint64_t self_ns;    // while it was on top
	uint64_t longest_ns; // of one call
};

// The last two sum up only the calls to, or from, some chosen functions: a row is then about the calls that
// `function` made to them, or that they made to it. Its times are those of the functions called.
enum profile_view { PROFILE_FUNCTIONS, PROFILE_CALLERS, PROFILE_CALLEES };

struct flat_profile;

// `chosen` is indexed by function, is not copied, and is NULL for PROFILE_FUNCTIONS.
struct flat_profile *flat_profile_create(const struct trace *trace, enum profile_view view,
					 const bool *chosen);
void flat_profile_add(struct flat_profile *profile, const struct trace_batch *batch);
// Returns the rows, to be freed, of the functions met since the last time, in the order met. No call may be
// open, which is so between threads.
struct profile_row *flat_profile_take(struct flat_profile *profile, size_t *count_ret);
void flat_profile_free(struct flat_profile *profile);

// One for each distinct stack. Node 0 is the root, and a node comes after its parent.
struct tree_node {
	uint32_t parent, function;
	uint64_t calls, self_ns;
	// Of small branches below this node, which lost their own nodes. A branch that was merged and then
	// came back has a node for its later calls only.
	uint64_t merged_calls, merged_ns;
	uint64_t total_ns; // self_ns, merged_ns and the children's total_ns
};

struct tree_view {
	const struct tree_node *nodes;
	size_t count;
	uint64_t merged_calls, merged_ns; // in all nodes: say so, if there are any
	uint64_t deeper_calls;            // likewise
};

struct tree_options {
	// Each takes about 64 bytes. Raised to four times `most_depth` if it is less.
	uint32_t most_nodes;
	// Not 0. A node at this depth has one child, FUNCTION_DEEPER, whose children sum up all deeper calls
	// by function.
	uint32_t most_depth;
	// If it is set, nothing is merged: a full tree is handed to it, and begins again from zero.
	void (*spill)(void *user, const struct tree_view *view);
	void *user;
};

struct call_tree;

struct call_tree *call_tree_create(const struct tree_options *options);
void call_tree_add(struct call_tree *tree, const struct trace_batch *batch);
// Merges the smallest branches until at most so many nodes are left, besides those of open calls.
void call_tree_prune(struct call_tree *tree, uint32_t most_nodes);
// Lasts until the tree's next use.
struct tree_view call_tree_view(struct call_tree *tree);
void call_tree_free(struct call_tree *tree);
