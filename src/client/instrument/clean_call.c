// Clean calls. By what the callee is, and as -opt_cleancall allows, one becomes a counter, the callee's own
// code, a call with only the registers saved that it changes, or a call within a full frame.
#include "client/instrument/clean_call.h"

#include <string.h>

#include "client/host/core/heap.h"
#include "client/host/core/host.h"
#include "client/host/core/lock.h"
#include "client/instrument/callee.h"
#include "client/instrument/counters.h"
#include "client/instrument/frame.h"
#include "client/instrument/loans.h"

enum { LOG_CLEAN_CALLS = 0x2000000, LOG_LEVEL = 2 };
enum { SEES_PROGRAM = DR_CLEANCALL_READS_APP_CONTEXT | DR_CLEANCALL_WRITES_APP_CONTEXT };

struct call {
	struct place at; // before the label that ends it
	void *function;
	dr_cleancall_save_t flags;
	struct arguments arguments;
};

clean_call_watcher *clean_calls_watcher;

void dr_swap_to_clean_stack(void *drcontext, instrlist_t *ilist, instr_t *where)
{
	PUT(PLACE(drcontext, ilist, where), mov_st, gs_word(GS_PROGRAM_SP), whole(RSP));
	PUT(PLACE(drcontext, ilist, where), mov_ld, whole(RSP), gs_word(GS_STACK_TOP));
}

void dr_restore_app_stack(void *drcontext, instrlist_t *ilist, instr_t *where)
{
	PUT(PLACE(drcontext, ilist, where), mov_ld, whole(RSP), gs_word(GS_WAY_BACK));
	PUT(PLACE(drcontext, ilist, where), mov_ld, whole(RSP), OPND_CREATE_MEM64(DR_REG_RSP, 0));
}

static void put_call(const struct place *at, void *function, bool may_be_far)
{
	if (!may_be_far && heap_can_reach(function)) {
		PUT(at, call, opnd_create_pc(function));
		return;
	}
	opnd_t slot = brief_slot(BRIEF_SLOTS - 1);
	instrlist_insert_mov_immed_ptrsz(at->drcontext, (ptr_int_t)function, slot, at->list, at->where, NULL,
					 NULL);
	PUT(at, call_ind, slot);
}

static void drop_bytes(const struct place *at, unsigned count)
{
	if (count)
		PUT(at, lea, whole(RSP), sum_of(RSP, (int)count));
}

static unsigned saves_for(enum needs needs, dr_cleancall_save_t flags)
{
	unsigned saves = needs & ~NEEDS_CONTEXT;
	if (flags & DR_CLEANCALL_SAVE_FLOAT)
		saves |= NEEDS_FLOAT | SAVES_X87;
	return flags & DR_CLEANCALL_NOSAVE_XMM ? saves & ~(NEEDS_XMM | NEEDS_WIDE) : saves;
}

static void enter_frame(const struct place *at, unsigned saves, bool may_be_far)
{
	dr_swap_to_clean_stack(at->drcontext, at->list, at->where);
	PUT(at, push_imm, OPND_CREATE_INT_32OR8(saves));
	put_call(at, clean_call_enter, may_be_far);
}

static void leave_frame(const struct place *at, unsigned pushed, bool may_be_far)
{
	drop_bytes(at, pushed);
	put_call(at, clean_call_leave, may_be_far);
	dr_restore_app_stack(at->drcontext, at->list, at->where);
}

static void put_full_call(struct call *call, enum needs needs, void *quick_path)
{
	const struct place *at = &call->at;
	bool may_be_far = call->flags & DR_CLEANCALL_INDIRECT;
	unsigned saves = saves_for(needs, call->flags);
	dr_log(at->drcontext, LOG_CLEAN_CALLS, LOG_LEVEL,
	       "CLEANCALL: %p is called out of line, saving all general registers and flags%s%s%s%s\n",
	       call->function, quick_path && saves ? "; and off its quick path" : "",
	       saves & NEEDS_WIDE  ? ", all vector registers"
	       : saves & NEEDS_XMM ? ", xmm0-15"
				   : "",
	       saves & NEEDS_FLOAT ? ", floating-point state" : "", saves & NEEDS_LIBC ? ", %fs" : "");
	arguments_stage(at, &call->arguments, GPR_BIT(RAX));
	enter_frame(at, quick_path ? saves << SAVES_LATER_SHIFT : saves, may_be_far);
	unsigned pushed = arguments_pass(at, &call->arguments);
	put_call(at, quick_path ?: call->function, may_be_far);
	leave_frame(at, pushed, may_be_far);
}

// Inserted code that is still to come may test what the code just before has left in the flags.
static bool may_change_flags(const struct place *at)
{
	if (host.settings.options.opt_cleancall < 2 || loans_of(at->drcontext)->reserved & FLAGS_BIT)
		return false;
	for (instr_t *instr = instr_get_prev(at->where); instr && instr_is_meta(instr);
	     instr = instr_get_prev(instr))
		if (usage_of(instr).written & LIVE_FLAGS)
			return false;
	return flags_are_dead(at->where, SEEN_BY_HANDLERS);
}

static void log_leaf_call(const struct call *call, bool is_inline, uint32_t saved, bool saves_flags)
{
	char names[GPR_COUNT * sizeof(" r15") + sizeof(" flags")] = " nothing", *end = names;
	if (host.settings.options.loglevel < LOG_LEVEL)
		return;
	for (enum gpr which = 0; which < GPR_COUNT; which++)
		if (saved & GPR_BIT(which))
			end = stpcpy(stpcpy(end, " "), get_register_name(id_of(which)));
	if (saves_flags)
		stpcpy(end, " flags");
	dr_log(call->at.drcontext, LOG_CLEAN_CALLS, LOG_LEVEL, "CLEANCALL: %p is %s, saving%s\n",
	       call->function, is_inline ? "inlined" : "called as a leaf", names);
}

static void put_body(const struct place *at, instrlist_t *body)
{
	host_lock(); // cloning writes to the original
	instrlist_t *copy = instrlist_clone(at->drcontext, body);
	host_unlock();
	if (instrlist_first(copy))
		instrlist_preinsert(at->list, at->where, instrlist_first(copy));
	instrlist_init(copy);
	instrlist_destroy(at->drcontext, copy);
}

static void move_saved(const struct place *at, uint32_t saved, bool is_saving)
{
	for (unsigned slot = 1; saved; saved &= saved - 1, slot++) {
		opnd_t value = whole((enum gpr)__builtin_ctz(saved));
		if (is_saving)
			PUT(at, mov_st, brief_slot(slot), value);
		else
			PUT(at, mov_ld, value, brief_slot(slot));
	}
}

static void put_leaf_call(struct call *call, const struct callee *callee, bool is_inline)
{
	_Static_assert(__builtin_popcount(SYSV_CALLER_SAVED) + 2 <= BRIEF_SLOTS,
		       "with the flags and a target");
	const struct place *at = &call->at;
	bool saves_flags = callee->footprint.writes_flags && !(call->flags & DR_CLEANCALL_NOSAVE_FLAGS) &&
			   !may_change_flags(at);
	uint32_t changed = callee->footprint.written & SYSV_CALLER_SAVED;
	uint32_t saved = changed | arguments_targets(&call->arguments) | (saves_flags ? GPR_BIT(RAX) : 0);
	if (host.settings.options.opt_cleancall >= 3)
		saved &= ~dead_at(at->where, saved & ~loans_of(at->drcontext)->reserved, SEEN_BY_HANDLERS);
	log_leaf_call(call, is_inline, saved, saves_flags);

	arguments_stage(at, &call->arguments, 0);
	move_saved(at, saved, true);
	arguments_pass(at, &call->arguments);
	bool parks_flags = saves_flags && changed & GPR_BIT(RAX);
	if (saves_flags)
		put_flags_into_rax(at);
	if (parks_flags)
		PUT(at, mov_st, brief_slot(0), whole(RAX));
	if (is_inline) {
		put_body(at, callee->body);
	} else {
		dr_swap_to_clean_stack(at->drcontext, at->list, at->where);
		put_call(at, call->function, call->flags & DR_CLEANCALL_INDIRECT);
		dr_restore_app_stack(at->drcontext, at->list, at->where);
	}
	if (parks_flags)
		PUT(at, mov_ld, whole(RAX), brief_slot(0));
	if (saves_flags)
		put_flags_from_rax(at);
	move_saved(at, saved, false);
}

static bool put_counts(const struct call *call, const struct callee *callee)
{
	struct count counts[MOST_COUNTS];
	unsigned found = callee_counts(callee, &call->arguments, counts);
	for (unsigned i = 0; i < found; i++)
		counters_insert(&call->at, counts[i]);
	if (found)
		dr_log(call->at.drcontext, LOG_CLEAN_CALLS, LOG_LEVEL,
		       "CLEANCALL: %p is inlined as a counter\n", call->function);
	return found;
}

static void put_clean_call(struct call *call)
{
	uint64_t level = host.settings.options.opt_cleancall;
	if (!level) {
		put_full_call(call, NEEDS_ALL, NULL);
		return;
	}
	const struct callee *callee = callee_of(call->function);
	bool is_inline = level >= 2 && callee->body && !(call->flags & DR_CLEANCALL_INDIRECT) &&
			 heap_can_reach(call->function);
	if (!callee->is_leaf || call->flags & DR_CLEANCALL_ALWAYS_OUT_OF_LINE ||
	    call->arguments.count > REGISTER_ARGUMENTS)
		put_full_call(call, callee->footprint.needs, callee->quick_path);
	else if (!is_inline || !put_counts(call, callee))
		put_leaf_call(call, callee, is_inline);
}

static void begin_call(struct call *call, const struct place *at, void *function, dr_cleancall_save_t flags,
		       const char *caller)
{
	if (!function || !at->list)
		host_misuse("%s: the %s is NULL", caller, function ? "list" : "callee");
	call->at =
		(struct place){ at->drcontext, at->list, with_note(PUT(at, label), DR_NOTE_CLEAN_CALL_END) };
	call->function = function;
	call->flags = flags;
	call->arguments.caller = caller;
	call->arguments.count = call->arguments.staged = 0;
	if (clean_calls_watcher)
		clean_calls_watcher(at->drcontext, at->list, call->at.where, flags);
	if (flags & SEES_PROGRAM)
		loans_show(&call->at);
}

static void finish_call(struct call *call)
{
	const struct place *at = &call->at;
	if (!(call->flags & SEES_PROGRAM))
		loans_reload(at, arguments_sources(&call->arguments) & ~loans_of(at->drcontext)->reserved);
	put_clean_call(call);
	if (call->flags & SEES_PROGRAM)
		loans_resume(at, call->flags & DR_CLEANCALL_WRITES_APP_CONTEXT);
}

static void insert_with_list(const struct place *at, void *function, dr_cleancall_save_t flags, uint count,
			     va_list list, const char *caller)
{
	struct call call;
	begin_call(&call, at, function, flags, caller);
	arguments_add_list(&call.arguments, count, list);
	finish_call(&call);
}

void dr_insert_clean_call(void *drcontext, instrlist_t *ilist, instr_t *where, void *callee,
			  bool save_fpstate, uint num_args, ...)
{
	va_list list;
	va_start(list, num_args);
	insert_with_list(PLACE(drcontext, ilist, where), callee, save_fpstate ? DR_CLEANCALL_SAVE_FLOAT : 0,
			 num_args, list, __func__);
	va_end(list);
}

void dr_insert_clean_call_ex(void *drcontext, instrlist_t *ilist, instr_t *where, void *callee,
			     dr_cleancall_save_t save_flags, uint num_args, ...)
{
	va_list list;
	va_start(list, num_args);
	insert_with_list(PLACE(drcontext, ilist, where), callee, save_flags, num_args, list, __func__);
	va_end(list);
}

void dr_insert_clean_call_ex_varg(void *drcontext, instrlist_t *ilist, instr_t *where, void *callee,
				  dr_cleancall_save_t save_flags, uint num_args, opnd_t *args)
{
	struct call call;
	begin_call(&call, PLACE(drcontext, ilist, where), callee, save_flags, __func__);
	for (uint i = 0; i < num_args; i++)
		arguments_add(&call.arguments, args[i]);
	finish_call(&call);
}

// Adds the branch's address and its target.
static void begin_branch_call(struct call *call, const struct place *at, void *function,
			      bool (*is_its_kind)(instr_t *), const char *kind, const char *caller)
{
	instr_t *branch = at->where;
	if (!branch || !is_its_kind(branch) || !instr_get_app_pc(branch))
		host_misuse("%s: the instruction must be %s with an address in the program", caller, kind);
	begin_call(call, at, function, (dr_cleancall_save_t)SEES_PROGRAM, caller);
	arguments_add(&call->arguments, opnd_create_pc(instr_get_app_pc(branch)));
	opnd_t target = instr_is_return(branch) ? OPND_CREATE_MEM64(DR_REG_RSP, 0) : instr_get_target(branch);
	if (opnd_is_instr(target))
		target = opnd_create_pc(instr_get_app_pc(opnd_get_instr(target)));
	else if (instr_is_far_cti(branch) && !instr_is_return(branch)) // without the selector
		opnd_set_size(&target, opnd_size_from_bytes(opnd_size_in_bytes(opnd_get_size(target)) - 2));
	arguments_add(&call->arguments, target);
}

void dr_insert_call_instrumentation(void *drcontext, instrlist_t *ilist, instr_t *instr, void *callee)
{
	struct call call;
	begin_branch_call(&call, PLACE(drcontext, ilist, instr), callee, instr_is_call, "a call", __func__);
	finish_call(&call);
}

void dr_insert_ubr_instrumentation(void *drcontext, instrlist_t *ilist, instr_t *instr, void *callee)
{
	struct call call;
	begin_branch_call(&call, PLACE(drcontext, ilist, instr), callee, instr_is_ubr, "a direct jump",
			  __func__);
	finish_call(&call);
}

void dr_insert_mbr_instrumentation(void *drcontext, instrlist_t *ilist, instr_t *instr, void *callee,
				   dr_spill_slot_t scratch_slot)
{
	(void)scratch_slot;
	struct call call;
	begin_branch_call(&call, PLACE(drcontext, ilist, instr), callee, instr_is_mbr,
			  "an indirect branch or a return", __func__);
	finish_call(&call);
}

static void add_whether_taken(struct call *call, instr_t *branch)
{
	const struct place *at = &call->at;
	opnd_t taken = gs_bytes(arguments_take_slot(&call->arguments), OPSZ_1);
	arguments_add(&call->arguments, taken);
	if (!instr_is_cti_loop(branch)) {
		PUT(at, setcc, OP_seto + (int)instr_get_predicate(branch) - DR_PRED_O, taken);
		return;
	}
	instr_t *done = INSTR_CREATE_label(at->drcontext), *trial = instr_clone(at->drcontext, branch);
	instr_set_target(trial, opnd_create_instr(done));
	PUT(at, mov_st, brief_slot(0), whole(RCX));
	PUT(at, mov_st, taken, OPND_CREATE_INT8(1));
	instr_set_meta_no_translation(put(at, trial));
	PUT(at, mov_st, taken, OPND_CREATE_INT8(0));
	put(at, done);
	PUT(at, mov_ld, whole(RCX), brief_slot(0));
}

void dr_insert_cbr_instrumentation(void *drcontext, instrlist_t *ilist, instr_t *instr, void *callee)
{
	struct call call;
	begin_branch_call(&call, PLACE(drcontext, ilist, instr), callee, instr_is_cbr, "a conditional branch",
			  __func__);
	add_whether_taken(&call, instr);
	finish_call(&call);
}

void dr_insert_cbr_instrumentation_ex(void *drcontext, instrlist_t *ilist, instr_t *instr, void *callee,
				      opnd_t user_data)
{
	struct call call;
	begin_branch_call(&call, PLACE(drcontext, ilist, instr), callee, instr_is_cbr, "a conditional branch",
			  __func__);
	app_pc address = instr_get_app_pc(instr);
	arguments_add(&call.arguments, ir_is_unchanged(instr)
					       ? opnd_create_pc(address + instr_length(drcontext, instr))
					       : opnd_create_pc(decode_next_pc(drcontext, address)));
	add_whether_taken(&call, instr);
	if (!opnd_is_null(user_data))
		arguments_add(&call.arguments, user_data);
	finish_call(&call);
}

uint dr_prepare_for_call(void *drcontext, instrlist_t *ilist, instr_t *instr)
{
	enter_frame(PLACE(drcontext, ilist, instr), saves_for(NEEDS_ALL, 0), false);
	return sizeof(struct call_frame);
}

void dr_cleanup_after_call(void *drcontext, instrlist_t *ilist, instr_t *where, uint sizeof_param_area)
{
	leave_frame(PLACE(drcontext, ilist, where), sizeof_param_area, false);
}

static void put_bare_call(const struct place *at, void *function, bool is_near, uint count, va_list list,
			  const char *caller)
{
	if (!function)
		host_misuse("%s: the callee is NULL", caller);
	struct arguments arguments = { .caller = caller };
	arguments_add_list(&arguments, count, list);
	arguments_stage(at, &arguments, 0);
	unsigned pushed = arguments_pass(at, &arguments);
	if (is_near) {
		PUT(at, call, opnd_create_pc(function));
	} else {
		put_constant(at, R11, (int64_t)function);
		PUT(at, call_ind, whole(R11));
	}
	drop_bytes(at, pushed);
}

void dr_insert_call(void *drcontext, instrlist_t *ilist, instr_t *where, void *callee, uint num_args, ...)
{
	va_list list;
	va_start(list, num_args);
	put_bare_call(PLACE(drcontext, ilist, where), callee, heap_can_reach(callee), num_args, list,
		      __func__);
	va_end(list);
}

bool dr_insert_call_ex(void *drcontext, instrlist_t *ilist, instr_t *where, byte *encode_pc, void *callee,
		       uint num_args, ...)
{
	enum { MARGIN = 1 << 20 }; // for the call's place in its list
	bool is_near = labs((intptr_t)callee - (intptr_t)encode_pc) < INT32_MAX - MARGIN;
	va_list list;
	va_start(list, num_args);
	put_bare_call(PLACE(drcontext, ilist, where), callee, is_near, num_args, list, __func__);
	va_end(list);
	return is_near;
}
