#include "client/instrument/loans.h"

bool loans_keep_all;
unsigned loans_most_kept;

#define each_value(value, set) \
	for (unsigned rest_ = (set), value; rest_ && (value = __builtin_ctz(rest_), true); rest_ &= rest_ - 1)

static unsigned bit_of(void *drcontext, unsigned value)
{
	return building_of(drcontext)->layer * VALUES + value;
}

opnd_t loans_slot(void *drcontext, unsigned value)
{
	return gs_word(GS_SLOT(displaced) + 8 * (int)bit_of(drcontext, value));
}

opnd_t loans_program_value(void *drcontext, enum gpr which)
{
	if (loans_of(drcontext)->kept & GPR_BIT(which))
		return loans_slot(drcontext, which);
	bool is_late = building_of(drcontext)->loans[LAYER_LATE].kept & GPR_BIT(which);
	return is_late ? gs_word(GS_SLOT(displaced[LAYER_LATE]) + 8 * (int)which) : whole(which);
}

static opnd_t parking_slot(unsigned value)
{
	return gs_word(GS_SLOT(parked) + 8 * (int)value);
}

static void note_displaced(const struct place *at, instr_t *instr, unsigned value)
{
	with_note(instr, NOTE_DISPLACED + bit_of(at->drcontext, value));
}

static void note_put_back(const struct place *at, instr_t *instr, unsigned value)
{
	with_note(instr, NOTE_PUT_BACK + bit_of(at->drcontext, value));
}

// Later layers lie within earlier ones.
void displaced_put_back(struct host_thread *thread, uint64_t displaced, dr_mcontext_t *context)
{
	const struct inserted_slots *slots = slots_of(thread);
	if (displaced >> DISPLACED_BRIEFLY & 1)
		context->xcx = slots->brief[0];
	for (unsigned layer = LAYER_LATE; layer <= LAYER_EARLY; layer++)
		each_value(value, displaced >> layer * VALUES & ((1 << VALUES) - 1)) {
			uint64_t own = slots->displaced[layer][value];
			if (value == VALUE_FLAGS)
				context->xflags = dr_merge_arith_flags(context->xflags, own);
			else
				reg_set_value(id_of(value), context, own);
		}
}

static bool is_lazy(const struct place *at)
{
	return building_of(at->drcontext)->layer == LAYER_INSERTION;
}

// Whether an earlier pass over the list is using the value's slot here. The nearest note on it tells.
static bool is_taken_earlier(const struct place *at, unsigned value)
{
	if (is_lazy(at))
		return false;
	uint64_t bit = 1ULL << bit_of(at->drcontext, value);
	for (instr_t *instr = at->where ? instr_get_prev(at->where) : instrlist_last(at->list); instr;
	     instr = instr_get_prev(instr)) {
		if (displaced_after(0, instr_get_note(instr)) & bit)
			return true;
		if (!(displaced_after(bit, instr_get_note(instr)) & bit))
			return false;
	}
	return false;
}

// Outside the insertion phase, the code that will lie within the reservation may itself fault.
static uint32_t dead_here(const struct place *at, uint32_t wanted)
{
	return loans_keep_all || !is_lazy(at) ? 0 : dead_at(at->where, wanted, SEEN_BY_HANDLERS);
}

static void mark_kept(struct loans *loans, unsigned value)
{
	loans->kept |= 1U << value;
	unsigned count = (unsigned)__builtin_popcount(loans->kept);
	if (count > loans_most_kept)
		loans_most_kept = count;
}

static void keep_register(const struct place *at, enum gpr which)
{
	note_displaced(at, PUT(at, mov_st, loans_slot(at->drcontext, which), whole(which)), which);
	mark_kept(loans_of(at->drcontext), which);
}

static instr_t *reload_register(const struct place *at, enum gpr which)
{
	return PUT(at, mov_ld, whole(which), loans_slot(at->drcontext, which));
}

static void take_register(const struct place *at, enum gpr which)
{
	struct loans *loans = loans_of(at->drcontext);
	if (!(loans->changed & GPR_BIT(which)) && !dead_here(at, GPR_BIT(which)))
		keep_register(at, which);
	loans->changed |= GPR_BIT(which);
}

static opnd_t carrier_slot(const struct place *at)
{
	return gs_word(GS_SLOT(carriers) + 8 * building_of(at->drcontext)->layer);
}

// The flags move through %rax. Returns whether that has to be fetched again afterwards.
static bool borrow_rax(const struct place *at, bool may_use_spare)
{
	const struct loans *loans = loans_of(at->drcontext);
	if (may_use_spare && loans->changed & ~loans->reserved & GPR_BIT(RAX))
		return false;
	PUT(at, mov_st, carrier_slot(at), whole(RAX));
	return true;
}

static void keep_flags(const struct place *at, bool may_use_spare)
{
	bool is_borrowed = borrow_rax(at, may_use_spare);
	put_flags_into_rax(at);
	note_displaced(at, PUT(at, mov_st, loans_slot(at->drcontext, VALUE_FLAGS), whole(RAX)), VALUE_FLAGS);
	if (is_borrowed)
		PUT(at, mov_ld, whole(RAX), carrier_slot(at));
	mark_kept(loans_of(at->drcontext), VALUE_FLAGS);
}

static instr_t *reload_flags(const struct place *at, bool may_use_spare)
{
	bool is_borrowed = borrow_rax(at, may_use_spare);
	PUT(at, mov_ld, whole(RAX), loans_slot(at->drcontext, VALUE_FLAGS));
	instr_t *last = put_flags_from_rax(at);
	if (is_borrowed)
		PUT(at, mov_ld, whole(RAX), carrier_slot(at));
	return last;
}

static enum gpr cheapest(const struct place *at, uint32_t allowed)
{
	const struct loans *loans = loans_of(at->drcontext);
	uint32_t unused = allowed;
	if (at->where) {
		struct usage next = usage_of(at->where);
		unused &= ~(next.read | next.written);
	}
	uint32_t best = unused & loans->changed;
	if (!best)
		best = dead_here(at, unused ?: allowed) ?: allowed;
	return least_needed(at->where, best);
}

enum gpr loans_reserve_register(const struct place *at, uint32_t allowed)
{
	struct loans *loans = loans_of(at->drcontext);
	for (allowed &= LENDABLE_GPRS & ~loans->reserved; allowed;) {
		enum gpr which = cheapest(at, allowed);
		allowed &= ~GPR_BIT(which);
		if (is_taken_earlier(at, which))
			continue;
		take_register(at, which);
		loans->reserved |= GPR_BIT(which);
		return which;
	}
	return GPR_COUNT;
}

bool loans_reserve_flags(const struct place *at)
{
	struct loans *loans = loans_of(at->drcontext);
	if (loans->reserved & FLAGS_BIT || is_taken_earlier(at, VALUE_FLAGS))
		return false;
	if (!(loans->changed & FLAGS_BIT) && dead_here(at, LIVE_FLAGS) != LIVE_FLAGS)
		keep_flags(at, true);
	loans->changed |= FLAGS_BIT;
	loans->reserved |= FLAGS_BIT;
	return true;
}

void loans_release(const struct place *at, unsigned value)
{
	loans_of(at->drcontext)->reserved &= ~(1U << value);
	if (!is_lazy(at))
		loans_settle(at, 1U << value);
}

void loans_reload(const struct place *at, uint32_t values)
{
	values &= loans_of(at->drcontext)->kept;
	if (values & FLAGS_BIT)
		reload_flags(at, false);
	each_value(which, values & LIVE_GPRS)
		reload_register(at, which);
}

static void forget(struct loans *loans, uint32_t values)
{
	loans->changed &= ~values;
	loans->kept &= ~values;
}

void loans_settle(const struct place *at, uint32_t values)
{
	struct loans *loans = loans_of(at->drcontext);
	values &= ~loans->reserved;
	if (values & loans->kept & FLAGS_BIT)
		note_put_back(at, reload_flags(at, true), VALUE_FLAGS);
	each_value(which, values & loans->kept & LIVE_GPRS)
		note_put_back(at, reload_register(at, which), which);
	forget(loans, values);
}

// All six flags are one value.
static uint32_t any_of(uint32_t set)
{
	return (set & LIVE_GPRS) | (set & LIVE_FLAGS ? FLAGS_BIT : 0);
}

static uint32_t all_of(uint32_t set)
{
	return (set & LIVE_GPRS) | ((set & LIVE_FLAGS) == LIVE_FLAGS ? FLAGS_BIT : 0);
}

// A reserved value that an instruction uses is the program's for just that long.
static void lend_back(const struct place *at, uint32_t values, uint32_t needed)
{
	each_value(which, values & LIVE_GPRS)
		PUT(at, mov_st, parking_slot(which), whole(which));
	each_value(value, values & needed & loans_of(at->drcontext)->kept)
		note_put_back(at, value == VALUE_FLAGS ? reload_flags(at, false) : reload_register(at, value),
			      value);
}

static void take_again(const struct place *after, uint32_t values, uint32_t written)
{
	each_value(value, values & ~written & loans_of(after->drcontext)->kept)
		note_displaced(after, PUT(after, label), value);
	if (values & written & FLAGS_BIT)
		keep_flags(after, false);
	each_value(which, values & written & LIVE_GPRS)
		keep_register(after, which);
	each_value(which, values & LIVE_GPRS)
		PUT(after, mov_ld, whole(which), parking_slot(which));
}

static bool stays_in_list(instr_t *instr)
{
	return (instr_is_cbr(instr) || instr_is_ubr(instr)) && opnd_is_instr(instr_get_target(instr));
}

// The same on a branch's other way.
static void take_again_if_taken(const struct place *after, instr_t *branch, uint32_t values, uint32_t written)
{
	instr_t *over = INSTR_CREATE_label(after->drcontext);
	opnd_t target = instr_get_target(branch);
	PUT(after, jmp, opnd_create_instr(over));
	instr_set_target(branch, opnd_create_instr(PUT(after, label)));
	take_again(after, values, written);
	PUT(after, jmp, target);
	put(after, over);
}

void loans_step(const struct place *at, bool settles_all)
{
	struct loans *loans = loans_of(at->drcontext);
	instr_t *instr = at->where;
	struct usage usage = usage_of(instr);
	uint32_t written = any_of(usage.written), replaced = all_of(usage.replaced);
	uint32_t needed = any_of(usage.read) | (written & ~replaced);
	bool is_inner_branch = usage.leaves && stays_in_list(instr);
	if (usage.leaves && !is_inner_branch)
		needed = ~0U;
	const struct place *after = PLACE(at->drcontext, at->list, instr_get_next(instr));

	loans_settle(at, settles_all || usage.leaves ? ~0U : needed);
	replaced &= loans->changed & ~loans->reserved;
	each_value(value, replaced & loans->kept)
		note_put_back(after, PUT(after, label), value);
	uint32_t lent = loans->reserved & (needed | written);
	lend_back(at, lent, needed);
	take_again(after, lent, written);
	if (is_inner_branch && lent & LIVE_GPRS)
		take_again_if_taken(after, instr, lent, written);
	forget(loans, replaced);
}

void loans_show(const struct place *at)
{
	const struct loans *loans = loans_of(at->drcontext);
	each_value(which, loans->reserved & LIVE_GPRS)
		PUT(at, mov_st, parking_slot(which), whole(which));
	loans_reload(at, ~0U);
}

void loans_resume(const struct place *at, bool may_have_changed)
{
	const struct loans *loans = loans_of(at->drcontext);
	if (may_have_changed && loans->kept & FLAGS_BIT)
		keep_flags(at, false);
	each_value(which, may_have_changed ? loans->kept & LIVE_GPRS : 0)
		keep_register(at, which);
	each_value(which, loans->reserved & LIVE_GPRS)
		PUT(at, mov_ld, whole(which), parking_slot(which));
}
