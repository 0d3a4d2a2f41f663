// The paths that errors take, kept out of line at the end of each function.
#include <string.h>

#include "script/lower/lowering.h"

struct detour {
	uint32_t label;
	bool was_unreachable;
};

static struct detour start_detour(struct lowering *lowering)
{
	struct detour detour = { new_label(lowering), lowering->is_unreachable };
	lowering->is_cold = true;
	emit_label(lowering, detour.label);
	return detour;
}

static uint32_t end_detour(struct lowering *lowering, struct detour detour, uint32_t destination)
{
	emit_jump(lowering, destination);
	lowering->is_cold = false;
	lowering->is_unreachable = detour.was_unreachable;
	return detour.label;
}

uint32_t reported_place(const struct lowering *lowering, const struct node *node)
{
	return lowering->library_call ?: node->place;
}

static uint32_t innermost_catch(const struct lowering *lowering)
{
	return lowering->on_catch == IR_NO_LABEL ? lowering->on_failure : lowering->on_catch;
}

static void store_place(struct lowering *lowering, struct ir_value place)
{
	emit_store(lowering, in_space(IR_IN_CONTEXT, offsetof(struct script_context, place)), place);
}

static void raise_text(struct lowering *lowering, const struct node *node, const char *message)
{
	emit_runtime(lowering, RUNTIME_RAISE, constant_address(lowering, message, strlen(message) + 1));
	store_place(lowering, constant(reported_place(lowering, node)));
}

uint32_t failure_label(struct lowering *lowering, const struct node *node)
{
	struct detour detour = start_detour(lowering);
	store_place(lowering, constant(reported_place(lowering, node)));
	return end_detour(lowering, detour, innermost_catch(lowering));
}

uint32_t error_label(struct lowering *lowering, const struct node *node, const char *message)
{
	struct detour detour = start_detour(lowering);
	raise_text(lowering, node, message);
	return end_detour(lowering, detour, innermost_catch(lowering));
}

uint32_t bad_address_label(struct lowering *lowering, const struct node *node, struct ir_value address)
{
	struct detour detour = start_detour(lowering);
	emit_runtime(lowering, RUNTIME_BAD_ADDRESS, address);
	store_place(lowering, constant(reported_place(lowering, node)));
	return end_detour(lowering, detour, innermost_catch(lowering));
}

uint32_t kept_failure_label(struct lowering *lowering, const struct pouch_slot *slot, struct ir_value place)
{
	struct detour detour = start_detour(lowering);
	emit_runtime(lowering, RUNTIME_RAISE,
		     emit_address(lowering, in_space(IR_IN_POUCH, slot->failure + 8)));
	store_place(lowering, place);
	return end_detour(lowering, detour, innermost_catch(lowering));
}

uint32_t callee_failure_label(struct lowering *lowering)
{
	lowering->counts_actions = true;
	if (lowering->on_catch == IR_NO_LABEL)
		return lowering->on_failure;
	struct detour detour = start_detour(lowering);
	emit_branch(lowering, IR_LESS, emit_load(lowering, in_scratch(SCRATCH_ACTIONS)), constant(0),
		    lowering->on_failure);
	return end_detour(lowering, detour, lowering->on_catch);
}

static uint32_t runaway_label(struct lowering *lowering, const struct node *node, const char *message)
{
	struct detour detour = start_detour(lowering);
	raise_text(lowering, node, message);
	emit_store(lowering, in_scratch(SCRATCH_ACTIONS), constant(-1));
	return end_detour(lowering, detour, lowering->on_failure);
}

void count_action(struct lowering *lowering, const struct node *node)
{
	lowering->counts_actions = true;
	struct ir_value left = emit_arithmetic(lowering, IR_SUBTRACT,
					       emit_load(lowering, in_scratch(SCRATCH_ACTIONS)), constant(1));
	emit_store(lowering, in_scratch(SCRATCH_ACTIONS), left);
	emit_branch(lowering, IR_LESS, left, constant(0),
		    runaway_label(lowering, node, "MAXACTION exceeded (-D MAXACTION=N allows longer loops)"));
}

void check_nesting(struct lowering *lowering, const struct node *node)
{
	emit_branch(
		lowering, IR_AT_LEAST, lowering->depth, constant(lowering->compiler->limits.nesting),
		runaway_label(lowering, node, "MAXNESTING exceeded (-D MAXNESTING=N allows deeper calls)"));
}
