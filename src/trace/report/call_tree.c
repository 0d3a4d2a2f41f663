#include <string.h>
#include <sys/param.h>

#include "base/scoped.h"
#include "base/vector.h"
#include "trace/report/profile.h"

enum { FIRST_SLOT_BITS = 10, FEWEST_NODES = 64, SIZE_CLASSES = 64 * 8 };

struct call_tree {
	struct tree_options options;
	struct tree_node *nodes;
	uint32_t count;
	// Finds a node by its parent and function. The root is nobody's child, so 0 marks a free slot.
	uint32_t *slots;
	unsigned slot_bits;
	uint32_t *path;                  // the nodes of the open calls by depth, down to `most_depth`
	uint32_t depth;                  // in `path`
	VECTOR(uint32_t) deep_functions; // of the open calls below those
	uint32_t current;                // the node that time is passing in
	uint64_t last_ns, deeper_calls;
};

struct call_tree *call_tree_create(const struct tree_options *options)
{
	struct call_tree *tree = allocate(1, sizeof(*tree));
	tree->options = *options;
	tree->options.most_nodes = MAX(MAX(options->most_nodes, 4 * options->most_depth), FEWEST_NODES);
	tree->nodes = allocate(tree->options.most_nodes, sizeof(*tree->nodes));
	tree->nodes[tree->count++].function = FUNCTION_NONE;
	tree->slot_bits = FIRST_SLOT_BITS;
	tree->slots = allocate(1U << tree->slot_bits, sizeof(*tree->slots));
	tree->path = allocate(options->most_depth + 1, sizeof(*tree->path));
	return tree;
}

static inline uint32_t *slot_of(const struct call_tree *tree, uint32_t parent, uint32_t function)
{
	uint64_t hash = ((uint64_t)parent << 32 | function) * 0x9e3779b97f4a7c15;
	for (uint64_t at = hash >> (64 - tree->slot_bits);; at = (at + 1) & ((1U << tree->slot_bits) - 1)) {
		const struct tree_node *node = &tree->nodes[tree->slots[at]];
		if (!tree->slots[at] || (node->parent == parent && node->function == function))
			return &tree->slots[at];
	}
}

static void index_nodes(struct call_tree *tree)
{
	free(tree->slots);
	tree->slots = allocate(1U << tree->slot_bits, sizeof(*tree->slots));
	for (uint32_t i = 1; i < tree->count; i++)
		*slot_of(tree, tree->nodes[i].parent, tree->nodes[i].function) = i;
}

static inline uint32_t child_of(struct call_tree *tree, uint32_t parent, uint32_t function)
{
	uint32_t *slot = slot_of(tree, parent, function);
	if (*slot)
		return *slot;
	*slot = tree->count;
	tree->nodes[tree->count++] = (struct tree_node){ .parent = parent, .function = function };
	if (tree->count > 1U << (tree->slot_bits - 1)) {
		tree->slot_bits++;
		index_nodes(tree);
	}
	return tree->count - 1;
}

struct tree_view call_tree_view(struct call_tree *tree)
{
	struct tree_node *nodes = tree->nodes;
	struct tree_view view = { .nodes = nodes, .count = tree->count, .deeper_calls = tree->deeper_calls };
	for (uint32_t i = 0; i < tree->count; i++) {
		nodes[i].total_ns = nodes[i].self_ns + nodes[i].merged_ns;
		view.merged_calls += nodes[i].merged_calls;
		view.merged_ns += nodes[i].merged_ns;
	}
	for (uint32_t i = tree->count - 1; i > 0; i--)
		nodes[nodes[i].parent].total_ns += nodes[i].total_ns;
	return view;
}

// Removes the nodes that are neither kept nor open. The parent of a kept node must be kept.
static void compact(struct call_tree *tree, bool *is_kept)
{
	struct tree_node *nodes = tree->nodes;
	is_kept[0] = true;
	for (uint32_t open = tree->current; open; open = nodes[open].parent)
		is_kept[open] = true;
	for (uint32_t i = tree->count - 1; i > 0; i--) {
		if (!is_kept[i]) {
			nodes[nodes[i].parent].merged_calls += nodes[i].calls + nodes[i].merged_calls;
			nodes[nodes[i].parent].merged_ns += nodes[i].self_ns + nodes[i].merged_ns;
		}
	}
	scoped_memory uint32_t *moved_to = allocate(tree->count, sizeof(*moved_to));
	uint32_t count = 0;
	for (uint32_t i = 0; i < tree->count; i++) {
		if (is_kept[i]) {
			moved_to[i] = count;
			nodes[count] = nodes[i];
			nodes[count++].parent = moved_to[nodes[i].parent];
		}
	}
	tree->count = count;
	tree->current = moved_to[tree->current];
	for (uint32_t depth = 0; depth <= tree->depth; depth++)
		tree->path[depth] = moved_to[tree->path[depth]];
	index_nodes(tree);
}

// Grows with the size, by eight for each doubling.
static unsigned size_class(uint64_t size)
{
	if (size < 8)
		return (unsigned)size;
	unsigned shift = 60 - (unsigned)__builtin_clzll(size);
	return 8 * shift + (unsigned)(size >> shift);
}

void call_tree_prune(struct call_tree *tree, uint32_t most_nodes)
{
	if (tree->count <= most_nodes)
		return;
	// Calls count too, since they may be untimed.
	scoped_memory uint64_t *sizes = allocate(tree->count, sizeof(*sizes));
	uint32_t nodes_in_class[SIZE_CLASSES] = { 0 };
	for (uint32_t i = tree->count - 1; i > 0; i--) {
		const struct tree_node *node = &tree->nodes[i];
		sizes[i] += node->self_ns + node->merged_ns + node->calls + node->merged_calls;
		sizes[node->parent] += sizes[i];
		nodes_in_class[size_class(sizes[i])]++;
	}
	// The classes above `edge` fit. What room is left goes to the earliest nodes in that one.
	uint32_t room = most_nodes ? most_nodes - 1 : 0;
	unsigned edge = SIZE_CLASSES - 1;
	for (; edge > 0 && nodes_in_class[edge] <= room; edge--)
		room -= nodes_in_class[edge];
	scoped_memory bool *is_kept = allocate(tree->count, sizeof(*is_kept));
	is_kept[0] = true;
	for (uint32_t i = 1; i < tree->count; i++) {
		unsigned size = size_class(sizes[i]);
		is_kept[i] = is_kept[tree->nodes[i].parent] && (size > edge || (size == edge && room));
		room -= is_kept[i] && size == edge;
	}
	compact(tree, is_kept);
}

static void spill(struct call_tree *tree)
{
	struct tree_view view = call_tree_view(tree);
	tree->options.spill(tree->options.user, &view);
	for (struct tree_node *node = tree->nodes; node < tree->nodes + tree->count; node++)
		*node = (struct tree_node){ .parent = node->parent, .function = node->function };
	tree->deeper_calls = 0;
	scoped_memory bool *is_kept = allocate(tree->count, sizeof(*is_kept));
	compact(tree, is_kept);
}

static void step_below_limit(struct call_tree *tree, const struct trace_step *step)
{
	if (step_is_enter(step))
		vector_push(&tree->deep_functions, step->function);
	else
		tree->deep_functions.count--;
	tree->deeper_calls += step->kind == STEP_CALL;
	tree->current = tree->path[tree->depth];
	if (tree->deep_functions.count)
		tree->current = child_of(tree, child_of(tree, tree->current, FUNCTION_DEEPER),
					 tree->deep_functions.items[tree->deep_functions.count - 1]);
}

void call_tree_add(struct call_tree *tree, const struct trace_batch *batch)
{
	for (const struct trace_step *step = batch->steps; step < batch->steps + batch->count; step++) {
		if (tree->current)
			tree->nodes[tree->current].self_ns += step->ns - tree->last_ns;
		tree->last_ns = step->ns;
		// A step adds two nodes at most.
		if (tree->count + 2 > tree->options.most_nodes) {
			if (tree->options.spill)
				spill(tree);
			else
				call_tree_prune(tree, tree->options.most_nodes / 2);
		}
		if (tree->depth == tree->options.most_depth &&
		    (step_is_enter(step) || tree->deep_functions.count)) {
			step_below_limit(tree, step);
		} else if (step_is_enter(step)) {
			tree->current = child_of(tree, tree->current, step->function);
			tree->path[++tree->depth] = tree->current;
		} else {
			tree->current = tree->path[--tree->depth];
		}
		tree->nodes[tree->current].calls += step->kind == STEP_CALL;
	}
}

void call_tree_free(struct call_tree *tree)
{
	if (!tree)
		return;
	free(tree->nodes);
	free(tree->slots);
	free(tree->path);
	vector_free(&tree->deep_functions);
	free(tree);
}
