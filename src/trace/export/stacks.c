#include "trace/export/stacks.h"

enum { MOST_NODES = 1 << 19 };

struct listing {
	struct export_job *job;
	struct call_tree *tree;
	bool (*visit)(void *user, const struct stack_sum *stack);
	void *user;
	bool is_over;
};

static void list_nodes(void *user, const struct tree_view *view)
{
	struct listing *listing = user;
	listing->job->deeper_calls += view->deeper_calls;
	uint32_t functions[EXPORT_MOST_FRAMES + 2];
	for (uint32_t i = 1; i < view->count && !listing->is_over; i++) {
		struct stack_sum stack = { functions, 0, view->nodes[i].calls, view->nodes[i].self_ns };
		if (!stack.calls && !stack.self_ns)
			continue;
		for (uint32_t node = i; node; node = view->nodes[node].parent)
			functions[stack.depth++] = view->nodes[node].function;
		listing->is_over = !listing->visit(listing->user, &stack);
	}
}

static bool add_steps(void *user, const struct trace_batch *batch)
{
	struct listing *listing = user;
	call_tree_add(listing->tree, batch);
	return !listing->is_over;
}

bool each_stack(struct export_job *job, bool (*visit)(void *user, const struct stack_sum *stack), void *user,
		struct error *err)
{
	struct listing listing = { .job = job, .visit = visit, .user = user };
	listing.tree = call_tree_create(&(struct tree_options){ .most_nodes = MOST_NODES,
								.most_depth = EXPORT_MOST_FRAMES,
								.spill = list_nodes,
								.user = &listing });
	bool ok = walk_trace(job->part.trace, &job->part.filter,
			     &(struct walk_visitor){ .steps = add_steps, .user = &listing }, err);
	struct tree_view view = call_tree_view(listing.tree);
	list_nodes(&listing, &view);
	call_tree_free(listing.tree);
	return ok;
}
