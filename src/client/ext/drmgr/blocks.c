// drmgr's phases of a block, and its marks of emulation.
#include "client/ext/drmgr/blocks.h"

#include "client/api/callbacks.h"
#include "client/api/services.h"
#include "client/host/core/lock.h"
#include "client/instrument/loans.h"

// A callback's key, unless it is an opcode. A shared one's `user_data` is its registration's number.
enum { KEY_PLAIN = 0, KEY_PASSIVE = -1, KEY_SHARED = -2 };
enum { MOST_SHARED = 64 };

// The second holds pairs: `function` analyses, and `partner` inserts.
enum { APP2APP, INSTRUMENTATION, INSTRU2INSTRU, META_INSTRU, LISTS };

struct block {
	void *drcontext, *tag;
	instrlist_t *list;
	bool for_trace, translating;
	unsigned flags;
	drmgr_bb_phase_t phase;
	instr_t *first, *first_nonlabel, *last, *current, *next;
	emulated_instr_t emulated; // its `size` is 0 outside a region
	void *shared[MOST_SHARED];
};

static void follow_registrations(void);

static struct event events[LISTS] = { [0 ... LISTS - 1] = { .changed = follow_registrations } };

static bool has_asked_for_traces;

static struct block *block_of(void *drcontext)
{
	static struct block none;
	return drcontext && drcontext != GLOBAL_DCONTEXT ? api_of(drcontext)->drmgr_blocks ?: &none : &none;
}

static void enter_phase(struct block *block, drmgr_bb_phase_t phase)
{
	block->phase = phase;
	building_of(block->drcontext)->layer = phase == DRMGR_PHASE_INSERTION           ? LAYER_INSERTION
					       : phase && phase < DRMGR_PHASE_INSERTION ? LAYER_EARLY
											: LAYER_LATE;
}

#define BLOCK_ARGUMENTS(block) (block)->drcontext, (block)->tag, (block)->list
#define MODE_ARGUMENTS(block) (block)->for_trace, (block)->translating

static void **shared_data(struct block *block, const struct callback *callback)
{
	return &block->shared[(uintptr_t)callback->user_data];
}

static void run_whole(struct block *block, drmgr_bb_phase_t phase, const struct callback_list *list)
{
	enter_phase(block, phase);
	for (size_t i = 0; list && i < list->count; i++) {
		const struct callback *each = &list->of[i];
		if (each->key != KEY_SHARED)
			block->flags |= ((drmgr_xform_cb_t)each->function)(BLOCK_ARGUMENTS(block),
									   MODE_ARGUMENTS(block));
		else if (phase == DRMGR_PHASE_APP2APP)
			block->flags |= ((drmgr_app2app_ex_cb_t)each->function)(
				BLOCK_ARGUMENTS(block), MODE_ARGUMENTS(block), shared_data(block, each));
		else
			block->flags |= ((drmgr_ilist_ex_cb_t)each->function)(
				BLOCK_ARGUMENTS(block), MODE_ARGUMENTS(block), *shared_data(block, each));
	}
}

// Returns the user data for the insertion.
static void *analyse(struct block *block, const struct callback *each)
{
	void *data = each->key == KEY_SHARED ? *shared_data(block, each) : each->user_data;
	if (each->function && each->key == KEY_SHARED)
		block->flags |= ((drmgr_ilist_ex_cb_t)each->function)(BLOCK_ARGUMENTS(block),
								      MODE_ARGUMENTS(block), data);
	else if (each->function)
		block->flags |= ((drmgr_analysis_cb_t)each->function)(BLOCK_ARGUMENTS(block),
								      MODE_ARGUMENTS(block), &data);
	return data;
}

static void insert_before(struct block *block, instr_t *instr, const struct callback_list *list, void **data)
{
	block->current = instr;
	bool ends_emulation = drmgr_is_emulation_end(instr);
	if (!block->emulated.size && drmgr_is_emulation_start(instr)) {
		block->emulated.size = sizeof(block->emulated);
		drmgr_get_emulated_instr_data(instr, &block->emulated);
		block->emulated.flags |= DR_EMULATE_IS_FIRST_INSTR;
	}
	for (size_t i = 0; i < list->count; i++) {
		const struct callback *each = &list->of[i];
		if (each->partner && (each->key <= KEY_PLAIN || each->key == instr_get_opcode(instr)))
			block->flags |= ((drmgr_insertion_cb_t)each->partner)(BLOCK_ARGUMENTS(block), instr,
									      MODE_ARGUMENTS(block), data[i]);
	}
	block->emulated.flags &= ~DR_EMULATE_IS_FIRST_INSTR;
	if (ends_emulation)
		block->emulated.size = 0;
}

static void instrument(struct block *block, const struct callback_list *list)
{
	void *data[list->count];
	enter_phase(block, DRMGR_PHASE_ANALYSIS);
	for (size_t i = 0; i < list->count; i++)
		data[i] = analyse(block, &list->of[i]);
	enter_phase(block, DRMGR_PHASE_INSERTION);
	block->first = instrlist_first(block->list);
	block->first_nonlabel = instrlist_first_nonlabel(block->list);
	block->last = instrlist_last(block->list);
	for (instr_t *instr = block->first; instr; instr = block->next) {
		block->next = instr == block->last ? NULL : instr_get_next(instr);
		insert_before(block, instr, list, data);
	}
	block->current = NULL;
	block->emulated.size = 0;
}

static bool has_active(const struct callback_list *list)
{
	for (size_t i = 0; list && i < list->count; i++)
		if (list->of[i].key != KEY_PASSIVE)
			return true;
	return false;
}

static dr_custom_trace_action_t leave_it_to_the_cache(void *drcontext, void *tag, void *next_tag)
{
	(void)drcontext, (void)tag, (void)next_tag;
	return CUSTOM_TRACE_DR_DECIDES;
}

// The cache makes traces only on request. A tool that rewrites code and inserts none is an optimiser, and may
// act only `for_trace`.
static void ask_for_traces(const struct callback_list *const lists[LISTS])
{
	if (lists[APP2APP] && !has_active(lists[INSTRUMENTATION]) &&
	    !__atomic_exchange_n(&has_asked_for_traces, true, __ATOMIC_RELAXED))
		dr_register_end_trace_event(leave_it_to_the_cache);
}

static dr_emit_flags_t run_phases(void *drcontext, void *tag, instrlist_t *bb, bool for_trace,
				  bool translating)
{
	struct block block = { drcontext, tag, bb, for_trace, translating, .flags = DR_EMIT_DEFAULT };
	// What a callback registers or removes counts from the next block on.
	const struct callback_list *lists[LISTS];
	for (int i = 0; i < LISTS; i++)
		lists[i] = event_list(&events[i]);
	ask_for_traces(lists);
	api_of(drcontext)->drmgr_blocks = &block;
	run_whole(&block, DRMGR_PHASE_APP2APP, lists[APP2APP]);
	if (lists[INSTRUMENTATION])
		instrument(&block, lists[INSTRUMENTATION]);
	run_whole(&block, DRMGR_PHASE_INSTRU2INSTRU, lists[INSTRU2INSTRU]);
	run_whole(&block, DRMGR_PHASE_META_INSTRU, lists[META_INSTRU]);
	enter_phase(&block, DRMGR_PHASE_NONE);
	api_of(drcontext)->drmgr_blocks = NULL;
	return block.flags;
}

// Registration

static void follow_registrations(void)
{
	static bool is_registered;
	bool is_wanted = false;
	for (int i = 0; i < LISTS; i++)
		is_wanted |= has_active(event_list(&events[i]));
	if (!is_wanted && __atomic_exchange_n(&has_asked_for_traces, false, __ATOMIC_RELAXED))
		dr_unregister_end_trace_event(leave_it_to_the_cache);
	if (__atomic_exchange_n(&is_registered, is_wanted, __ATOMIC_ACQ_REL) == is_wanted)
		return;
	if (is_wanted)
		dr_register_bb_event(run_phases);
	else
		dr_unregister_bb_event(run_phases);
}

#define PAIR(analysis, insertion, its_key) \
	((struct callback){ (generic_func_t)(analysis), (generic_func_t)(insertion), .key = (its_key) })

#define WHOLE_LIST_EVENT(name, list)                                                             \
	bool drmgr_register_bb_##name##_event(drmgr_xform_cb_t func, drmgr_priority_t *priority) \
	{                                                                                        \
		return event_add_ranked(&events[list], CALLBACK(func), priority);                \
	}                                                                                        \
	bool drmgr_unregister_bb_##name##_event(drmgr_xform_cb_t func)                           \
	{                                                                                        \
		return event_remove(&events[list], CALLBACK(func));                              \
	}

WHOLE_LIST_EVENT(app2app, APP2APP)
WHOLE_LIST_EVENT(instru2instru, INSTRU2INSTRU)
WHOLE_LIST_EVENT(meta_instru, META_INSTRU)

bool drmgr_register_bb_instrumentation_event(drmgr_analysis_cb_t analysis_func,
					     drmgr_insertion_cb_t insertion_func, drmgr_priority_t *priority)
{
	return event_add_ranked(&events[INSTRUMENTATION], PAIR(analysis_func, insertion_func, KEY_PLAIN),
				priority);
}

bool drmgr_unregister_bb_instrumentation_event(drmgr_analysis_cb_t func)
{
	return event_remove(&events[INSTRUMENTATION], PAIR(func, NULL, KEY_PLAIN));
}

bool drmgr_unregister_bb_insertion_event(drmgr_insertion_cb_t func)
{
	return event_remove(&events[INSTRUMENTATION], PAIR(NULL, func, KEY_PLAIN));
}

bool drmgr_register_opcode_instrumentation_event(drmgr_opcode_insertion_cb_t func, int opcode,
						 drmgr_priority_t *priority, void *user_data)
{
	struct callback callback = PAIR(NULL, func, opcode);
	callback.user_data = user_data;
	return opcode >= OP_FIRST && opcode <= OP_LAST &&
	       event_add_ranked(&events[INSTRUMENTATION], callback, priority);
}

bool drmgr_unregister_opcode_instrumentation_event(drmgr_opcode_insertion_cb_t func, int opcode)
{
	return opcode >= OP_FIRST && event_remove(&events[INSTRUMENTATION], PAIR(NULL, func, opcode));
}

bool blocks_add_passive(drmgr_insertion_cb_t func, const char *name, int priority)
{
	return event_add_ranked(&events[INSTRUMENTATION], PAIR(NULL, func, KEY_PASSIVE),
				&(drmgr_priority_t){ sizeof(drmgr_priority_t), name, .priority = priority });
}

void blocks_remove_passive(drmgr_insertion_cb_t func)
{
	event_remove(&events[INSTRUMENTATION], PAIR(NULL, func, KEY_PASSIVE));
}

static bool split_by_list(const drmgr_instru_events_t *given, struct callback parts_ret[LISTS])
{
	if (!given || given->struct_size < sizeof(*given))
		return false;
	parts_ret[APP2APP] = PAIR(given->app2app_func, NULL, KEY_SHARED);
	parts_ret[INSTRUMENTATION] = PAIR(given->analysis_func, given->insertion_func, KEY_SHARED);
	parts_ret[INSTRU2INSTRU] = PAIR(given->instru2instru_func, NULL, KEY_SHARED);
	parts_ret[META_INSTRU] = PAIR(given->meta_instru_func, NULL, KEY_SHARED);
	return given->app2app_func || given->analysis_func || given->insertion_func ||
	       given->instru2instru_func || given->meta_instru_func;
}

static bool remove_parts(const struct callback *parts, int count)
{
	bool were_there = true;
	for (int i = 0; i < count; i++)
		if (parts[i].function || parts[i].partner)
			were_there &= event_remove(&events[i], parts[i]);
	return were_there;
}

static bool add_parts(struct callback *parts, const drmgr_priority_t *priority)
{
	uint64_t taken = 0;
	for (int i = 0; i < LISTS; i++)
		event_each(each, &events[i])
			if (each->key == KEY_SHARED)
				taken |= 1UL << (uintptr_t)each->user_data;
	if (!~taken)
		return false;
	for (int i = 0; i < LISTS; i++) {
		parts[i].user_data = (void *)(uintptr_t)__builtin_ctzll(~taken);
		if ((parts[i].function || parts[i].partner) &&
		    !event_add_ranked(&events[i], parts[i], priority)) {
			remove_parts(parts, i);
			return false;
		}
	}
	return true;
}

bool drmgr_register_bb_instrumentation_all_events(drmgr_instru_events_t *given, drmgr_priority_t *priority)
{
	static struct lock numbering;
	struct callback parts[LISTS];
	lock_take(&numbering);
	bool is_added = split_by_list(given, parts) && add_parts(parts, priority);
	lock_release(&numbering);
	return is_added;
}

bool drmgr_unregister_bb_instrumentation_all_events(drmgr_instru_events_t *given)
{
	struct callback parts[LISTS];
	return split_by_list(given, parts) && remove_parts(parts, LISTS);
}

bool drmgr_register_bb_instrumentation_ex_event(drmgr_app2app_ex_cb_t app2app_func,
						drmgr_ilist_ex_cb_t analysis_func,
						drmgr_insertion_cb_t insertion_func,
						drmgr_ilist_ex_cb_t instru2instru_func,
						drmgr_priority_t *priority)
{
	drmgr_instru_events_t given = { sizeof(given),  app2app_func,       analysis_func,
					insertion_func, instru2instru_func, NULL };
	return drmgr_register_bb_instrumentation_all_events(&given, priority);
}

bool drmgr_unregister_bb_instrumentation_ex_event(drmgr_app2app_ex_cb_t app2app_func,
						  drmgr_ilist_ex_cb_t analysis_func,
						  drmgr_insertion_cb_t insertion_func,
						  drmgr_ilist_ex_cb_t instru2instru_func)
{
	drmgr_instru_events_t given = { sizeof(given),  app2app_func,       analysis_func,
					insertion_func, instru2instru_func, NULL };
	return drmgr_unregister_bb_instrumentation_all_events(&given);
}

// From within a phase

drmgr_bb_phase_t drmgr_current_bb_phase(void *drcontext)
{
	return block_of(drcontext)->phase;
}

instr_t *blocks_current_instr(void *drcontext)
{
	return block_of(drcontext)->current;
}

bool blocks_is_after_current(void *drcontext, instr_t *where)
{
	const struct block *block = block_of(drcontext);
	return block->current && (!where || where == block->next);
}

bool drmgr_is_first_instr(void *drcontext, instr_t *instr)
{
	return instr && instr == block_of(drcontext)->first;
}

bool drmgr_is_first_nonlabel_instr(void *drcontext, instr_t *instr)
{
	return instr && instr == block_of(drcontext)->first_nonlabel;
}

bool drmgr_is_last_instr(void *drcontext, instr_t *instr)
{
	return instr && instr == block_of(drcontext)->last;
}

bool drmgr_disable_auto_predication(void *drcontext, instrlist_t *ilist)
{
	return ilist && block_of(drcontext)->phase == DRMGR_PHASE_INSERTION;
}

ptr_uint_t drmgr_reserve_note_range(size_t size)
{
	// Far from the small numbers and the addresses that tools use without asking.
	static ptr_uint_t next = 1UL << 63;
	if (!size || size > UINT32_MAX)
		return DRMGR_NOTE_NONE;
	return __atomic_fetch_add(&next, size, __ATOMIC_RELAXED);
}

// Emulation

enum { EMULATED_PC, EMULATED_INSTR, EMULATED_FLAGS };

static void free_emulated(void *drcontext, instr_t *label)
{
	instr_t *instr = (instr_t *)instr_get_label_data_area(label)->data[EMULATED_INSTR];
	if (instr)
		instr_destroy(drcontext, instr);
}

bool drmgr_insert_emulation_start(void *drcontext, instrlist_t *ilist, instr_t *where,
				  emulated_instr_t *instr)
{
	if (!instr || instr->size < offsetof(emulated_instr_t, flags))
		return false;
	instr_t *label = with_note(PUT(PLACE(drcontext, ilist, where), label), NOTE_EMULATION_START);
	ptr_uint_t *data = instr_get_label_data_area(label)->data;
	data[EMULATED_PC] = (ptr_uint_t)instr->pc;
	data[EMULATED_INSTR] = (ptr_uint_t)instr->instr;
	data[EMULATED_FLAGS] = instr->size > offsetof(emulated_instr_t, flags) ? instr->flags : 0;
	instr_set_label_callback(label, free_emulated);
	return true;
}

void drmgr_insert_emulation_end(void *drcontext, instrlist_t *ilist, instr_t *where)
{
	with_note(PUT(PLACE(drcontext, ilist, where), label), NOTE_EMULATION_END);
}

bool drmgr_is_emulation_start(instr_t *instr)
{
	return has_note(instr, NOTE_EMULATION_START);
}

bool drmgr_is_emulation_end(instr_t *instr)
{
	return has_note(instr, NOTE_EMULATION_END);
}

bool drmgr_get_emulated_instr_data(instr_t *instr, emulated_instr_t *emulated)
{
	require(instr && drmgr_is_emulation_start(instr), "the instruction must be an emulation's start");
	if (!emulated || emulated->size < offsetof(emulated_instr_t, flags))
		return false;
	const ptr_uint_t *data = instr_get_label_data_area(instr)->data;
	emulated->pc = (app_pc)data[EMULATED_PC];
	emulated->instr = (instr_t *)data[EMULATED_INSTR];
	if (emulated->size > offsetof(emulated_instr_t, flags))
		emulated->flags = (dr_emulate_options_t)data[EMULATED_FLAGS];
	return true;
}

bool drmgr_in_emulation_region(void *drcontext, const emulated_instr_t **emulation_info)
{
	const struct block *block = block_of(drcontext);
	if (block->emulated.size && emulation_info)
		*emulation_info = &block->emulated;
	return block->emulated.size;
}

static instr_t *current_of_program(const struct block *block)
{
	return block->current && instr_is_app(block->current) ? block->current : NULL;
}

instr_t *drmgr_orig_app_instr_for_fetch(void *drcontext)
{
	const struct block *block = block_of(drcontext);
	if (!block->emulated.size)
		return current_of_program(block);
	return block->emulated.flags & DR_EMULATE_IS_FIRST_INSTR ? block->emulated.instr : NULL;
}

instr_t *drmgr_orig_app_instr_for_operands(void *drcontext)
{
	const struct block *block = block_of(drcontext);
	if (block->emulated.size && block->emulated.flags & DR_EMULATE_INSTR_ONLY)
		return current_of_program(block);
	return drmgr_orig_app_instr_for_fetch(drcontext);
}
