// Values that a return probe takes from its call's entry: @entry, and the program's variables.
#include "protocol/thread.h"
#include "script/lower/lowering.h"

static uint32_t reserve(struct lowering *lowering, const struct node *node, uint32_t *pouch_bytes,
			uint64_t bytes)
{
	uint32_t offset = *pouch_bytes;
	*pouch_bytes += (uint32_t)whole_words(bytes);
	if (*pouch_bytes > POUCH_MOST_BYTES)
		compile_error(lowering->compiler, node->place,
			      "a probe's @entry values can take at most %d bytes, and each string takes "
			      "MAXSTRINGLEN",
			      POUCH_MOST_BYTES);
	return offset;
}

// An error is kept in place of the value, for the return probe to raise.
static void keep_failure(struct lowering *lowering, const struct pouch_slot *slot)
{
	uint32_t past = new_label(lowering);
	emit_store(lowering, in_space(IR_IN_POUCH, slot->failure), constant(NO_PLACE));
	emit_jump(lowering, past);
	emit_label(lowering, lowering->on_catch);
	emit_store(lowering, in_space(IR_IN_POUCH, slot->failure),
		   emit_load(lowering, in_space(IR_IN_CONTEXT, offsetof(struct script_context, place))));
	emit_runtime(lowering, RUNTIME_CATCH,
		     emit_address(lowering, in_space(IR_IN_POUCH, slot->failure + 8)),
		     constant(KEPT_MESSAGE_BYTES));
	emit_label(lowering, past);
}

static struct value store_value(struct lowering *lowering, const struct node *node, struct address address)
{
	const struct node *kept = node->kind == NODE_ENTRY ? node->a : node;
	if (is_string(kept))
		return lower_to(lowering, kept, emit_address(lowering, address));
	struct value value = lower_value(lowering, kept);
	emit_store(lowering, address, value.ir);
	return value;
}

struct pouch_slot keep_in_pouch(struct lowering *lowering, const struct node *node, uint32_t *pouch_bytes)
{
	struct pouch_slot slot = { .is_used = true, .value = *pouch_bytes };
	bool is_capture = node->kind == NODE_TARGET;
	if (is_capture && node->target->uses_script) {
		slot.refusal = (struct refusal){ node->place,
						 "a return probe reads this when the function is entered, "
						 "where the subscript is not known; "
						 "to follow a pointer at the return, write @entry($p)[i]" };
		return slot;
	}
	struct program_builder *builder = lowering->builder;
	struct lowering before = *lowering;
	size_t hot = builder->hot.count, cold = builder->cold.count;
	lowering->on_catch = new_label(lowering);
	lowering->refusal = &slot.refusal;
	lowering->is_testing = lowering->is_unreachable = node->is_only_tested;
	slot.known = store_value(lowering, node, in_space(IR_IN_POUCH, slot.value));
	lowering->refusal = NULL;
	lowering->is_testing = false;
	lowering->frame_top = before.frame_top;
	if (!is_capture)
		slot.known.literal = NULL;
	if (slot.refusal.message || slot.known.literal || node->is_only_tested) {
		builder->hot.count = hot;
		builder->cold.count = cold;
		lowering->is_unreachable = before.is_unreachable;
		return slot;
	}
	reserve(lowering, node, pouch_bytes,
		is_string(node) ? (uint64_t)string_capacity(lowering).number : 8);
	slot.may_fail = lowering->label_is_used.items[lowering->on_catch];
	if (slot.may_fail) {
		slot.failure = reserve(lowering, node, pouch_bytes, 8 + KEPT_MESSAGE_BYTES);
		keep_failure(lowering, &slot);
	}
	return slot;
}

struct value read_pouch(struct lowering *lowering, const struct node *node, const struct pouch_slot *slot)
{
	struct value value = slot->known;
	if (slot->refusal.message) {
		refuse_value(lowering, slot->refusal.place, slot->refusal.message);
		return stand_in(node);
	}
	if (value.literal)
		return value;
	if (slot->may_fail) {
		struct ir_value place = emit_load(lowering, in_space(IR_IN_POUCH, slot->failure));
		emit_branch(lowering, IR_UNEQUAL, place, constant(NO_PLACE),
			    kept_failure_label(lowering, slot, place));
	}
	struct address address = in_space(IR_IN_POUCH, slot->value);
	value.ir = is_string(node) ? emit_address(lowering, address) : emit_load(lowering, address);
	return value;
}
