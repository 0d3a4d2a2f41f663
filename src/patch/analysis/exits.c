#include "patch/analysis/exits.h"

#include "arch/x86_64/effects.h"
#include "patch/analysis/arrivals.h"
#include "patch/analysis/frames.h"

enum { PATTERN_LENGTH = 12 }; // instructions

enum jump_role { JUMP_UNKNOWN, JUMP_TAIL, JUMP_NO_EXIT };

// The instruction that last set a register before an address, in the straight run that leads there.
static bool find_writer(struct body *body, uint64_t address, unsigned gpr, struct instruction *writer)
{
	for (int n = 0; n < PATTERN_LENGTH; n++, address = writer->address) {
		if (!body_previous(body, address, writer) || !falls_through(writer) || is_call(writer))
			return false;
		if (writes_register(writer, gpr))
			return true;
	}
	return false;
}

static bool reads_own_table(struct body *body, const struct instruction *i)
{
	if (i->form.index == NO_GPR)
		return false;
	uint64_t table = (uint64_t)instruction_displacement(i);
	if (i->form.base != NO_GPR) {
		struct instruction load;
		if (!find_writer(body, i->address, i->form.base, &load) ||
		    load.form.operation != DOES_ADDRESS || !load.form.is_pc_relative)
			return false;
		table += instruction_target(&load);
	}
	return is_own_absolute_table(body, table);
}

// Compilers switch by an address from a table, or by a table's address plus one of its entries.
static bool is_switch(struct body *body, const struct instruction *jump)
{
	if (jump->form.has_memory)
		return reads_own_table(body, jump);
	struct instruction writer;
	if (!find_writer(body, jump->address, jump->form.first, &writer))
		return false;
	const struct instruction_form *form = &writer.form;
	bool is_sum = (form->operation == DOES_ADD && form->second != NO_GPR) ||
		      (form->operation == DOES_ADDRESS && form->base != NO_GPR && form->index != NO_GPR);
	if (is_sum)
		return body->facts.has_relative_table;
	return form->operation == DOES_MOVE && reads_own_table(body, &writer);
}

static enum jump_role role_of_indirect(struct body *body, const struct instruction *jump)
{
	enum frame_state frame = frame_state_at(body, jump->address);
	if (frame == FRAME_IS_LIVE || is_switch(body, jump))
		return JUMP_NO_EXIT;
	// It leaves if there is nowhere inside that it could go.
	const struct body_facts *facts = &body->facts;
	bool may_stay =
		facts->takes_labels || facts->is_blind || (facts->has_listed && !jump->form.is_pc_relative);
	return frame == FRAME_IS_EMPTY && !may_stay && !touches_red_zone(jump) ? JUMP_TAIL : JUMP_UNKNOWN;
}

static enum jump_role role_of_direct(struct body *body, const struct instruction *jump)
{
	enum frame_state frame = frame_state_at(body, jump->address);
	uint64_t target = instruction_target(jump);
	const struct function *other = module_function_at(body->map->module, target);
	bool is_like_call = other && (other->is_plt || (other->is_entry && other->address == target));
	// Code that goes on in the middle of another function may take this one's frame along.
	if (frame == FRAME_IS_LIVE)
		return is_like_call ? JUMP_NO_EXIT : JUMP_UNKNOWN;
	bool is_plain = jump->form.flow == FLOW_JUMP || jump->form.operation == DOES_JCC;
	bool keeps_red_zone = !is_like_call && body_uses_red_zone(body);
	return frame == FRAME_IS_EMPTY && is_plain && !keeps_red_zone ? JUMP_TAIL : JUMP_UNKNOWN;
}

static bool is_disguised_jump(struct body *body, uint64_t ret)
{
	struct instruction before;
	return body_previous(body, ret, &before) && before.form.operation == DOES_PUSH &&
	       frame_state_at(body, ret) != FRAME_IS_EMPTY;
}

static const char *doubt_about_body(struct body *body)
{
	const struct body_facts *facts = &body->facts;
	if (facts->is_irregular || (facts->has_opaque && body->indirect_jumps.count))
		return "it holds bytes that cannot be told from data";
	if (facts->falls_off_end)
		return "it runs on into the code that follows it";
	if (facts->calls_inside)
		return "it calls into its own body";
	if (body->table_escapes.count)
		return "a jump table leads out of it";
	if (body_is_shared(body))
		return "another function jumps into its body";
	vector_each(ret, &body->returns)
		if (is_disguised_jump(body, *ret))
			return "it jumps by pushing an address and returning";
	return NULL;
}

static bool sort_jump(struct body *body, uint64_t address, address_list *tail_jumps)
{
	struct instruction jump;
	if (!body_instruction(body, address, &jump))
		return false;
	enum jump_role role =
		jump.form.is_direct ? role_of_direct(body, &jump) : role_of_indirect(body, &jump);
	if (role == JUMP_TAIL)
		vector_push(tail_jumps, address);
	return role != JUMP_UNKNOWN;
}

const char *exits_find(struct body *body, address_list *tail_jumps)
{
	const char *doubt = doubt_about_body(body);
	if (doubt)
		return doubt;
	vector_each(branch, &body->leaving)
		if (!sort_jump(body, branch->source, tail_jumps))
			return "it jumps into other code, which may or may not return for it";
	vector_each(jump, &body->indirect_jumps)
		if (!sort_jump(body, *jump, tail_jumps))
			return "an indirect jump may or may not leave it";
	return NULL;
}
