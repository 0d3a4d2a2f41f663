// Runs the callbacks of a wrapped function, and answers their questions. This file uses general registers
// only.
#include "client/ext/drwrap/functions.h"
#include "client/host/core/host.h"
#include "client/host/recovery.h"
#include "protocol/hosted.h"

struct wrap_context {
	dr_mcontext_t *registers; // the site's, or `room` once that has been handed out
	uint stage;               // in a `pre` its calling convention; otherwise STYLET_WRAP_POST
	bool is_changed, is_redirected;
	const struct wrapping *wrapping;
	dr_mcontext_t *site, *room;
};

_Static_assert(offsetof(struct wrap_context, registers) == offsetof(struct stylet_wrap_head, registers) &&
		       offsetof(struct wrap_context, stage) == offsetof(struct stylet_wrap_head, stage),
	       "clients read these");

#define FIELD(name) offsetof(dr_mcontext_t, name)

static inline bool is_pre(const struct wrap_context *call)
{
	return call && call->stage != STYLET_WRAP_POST;
}

static inline bool is_post(const struct wrap_context *call)
{
	return call && call->stage == STYLET_WRAP_POST;
}

static inline void begin(struct wrap_context *call, struct action *action, dr_mcontext_t *context,
			 dr_mcontext_t *room)
{
	call->room = room;
	call->registers = call->site = context;
	call->wrapping = (const struct wrapping *)action;
	call->stage = STYLET_WRAP_POST;
	call->is_changed = call->is_redirected = false;
}

static void copy_general(dr_mcontext_t *to, const dr_mcontext_t *from)
{
	for (size_t at = FIELD(xdi); at <= FIELD(pc); at += sizeof(reg_t))
		*(volatile reg_t *)((char *)to + at) = *(const reg_t *)((const char *)from + at);
}

static __attribute__((noinline)) void write_back(struct wrap_context *call)
{
	copy_general(call->site, call->room);
	if (call->room->flags & DR_MC_MULTIMEDIA)
		sites_set_vectors(call->room);
}

// After each callback.
static inline void settle(struct wrap_context *call)
{
	if (__builtin_expect(call->registers != call->site, 0) && call->is_changed)
		write_back(call);
	call->registers = call->site;
	call->is_changed = false;
}

static enum outcome before(struct action *action, dr_mcontext_t *context, void *pouch)
{
	struct wrap_context call;
	dr_mcontext_t room;
	begin(&call, action, context, &room);
	struct wrap_call *calls = pouch;
	bool wants_post = false;
	for (uint32_t i = 0; i < call.wrapping->count; i++) {
		const struct wrap *wrap = call.wrapping->wraps[i];
		bool is_on = __atomic_load_n(&wrap->is_on, __ATOMIC_ACQUIRE);
		void *user_data = wrap->user_data;
		if (is_on && wrap->pre) {
			call.stage = wrap->convention;
			wrap->pre(&call, &user_data);
			settle(&call);
			if (call.is_redirected)
				return OUTCOME_REDIRECT;
		}
		if (action->after)
			calls[i] = (struct wrap_call){ user_data, is_on && wrap->post };
		wants_post |= is_on && wrap->post;
	}
	return wants_post ? OUTCOME_GO_ON : OUTCOME_SKIP_AFTER;
}

static inline void call_posts(const struct wrapping *wrapping, struct wrap_context *call,
			      const struct wrap_call *calls)
{
	for (uint32_t i = 0; i < wrapping->count; i++) {
		const struct wrap *wrap = wrapping->wraps[i];
		if (calls[i].has_begun && __atomic_load_n(&wrap->is_on, __ATOMIC_RELAXED))
			wrap->post(call, calls[i].user_data);
		if (call)
			settle(call);
	}
}

static enum outcome after(struct action *action, dr_mcontext_t *context, void *pouch)
{
	struct wrap_context call;
	dr_mcontext_t room;
	begin(&call, action, context, &room);
	call_posts(call.wrapping, &call, pouch);
	return call.is_redirected ? OUTCOME_REDIRECT : OUTCOME_GO_ON;
}

static void abandoned(struct action *action, void *pouch)
{
	call_posts((const struct wrapping *)action, NULL, pouch);
}

// For one wrap, whose callbacks change nothing. They are reached by a jump, so their context lies in the
// site's. Whatever they leave as a result is ignored.

_Static_assert(sizeof(struct wrap_context) <= sizeof((dr_mcontext_t){ 0 }.padding), "it must fit");

typedef uint32_t any_callback(void *wrapcxt, void *user_data);

static inline struct wrap_context *begin_quickly(dr_mcontext_t *context, struct action *action, uint stage)
{
	struct wrap_context *call = (struct wrap_context *)context->padding;
	call->registers = context;
	call->wrapping = (const struct wrapping *)action;
	call->stage = stage;
	call->is_redirected = false;
	return call;
}

static uint32_t quick_before(dr_mcontext_t *context, void *pouch, struct action *action)
{
	const struct wrap *wrap = ((const struct wrapping *)action)->wraps[0];
	struct wrap_context *call = begin_quickly(context, action, wrap->convention);
	struct wrap_call *kept = pouch;
	bool is_on = __atomic_load_n(&wrap->is_on, __ATOMIC_ACQUIRE);
	*kept = (struct wrap_call){ wrap->user_data, is_on };
	return __builtin_expect(is_on && wrap->pre, 1)
		       ? ((any_callback *)(void *)wrap->pre)(call, &kept->user_data)
		       : 0;
}

static uint32_t quick_after(dr_mcontext_t *context, void *pouch, struct action *action)
{
	const struct wrap *wrap = ((const struct wrapping *)action)->wraps[0];
	struct wrap_context *call = begin_quickly(context, action, STYLET_WRAP_POST);
	const struct wrap_call *kept = pouch;
	return __builtin_expect(kept->has_begun, 1)
		       ? ((any_callback *)(void *)wrap->post)(call, kept->user_data)
		       : 0;
}

void wrapping_set_functions(struct wrapping *wrapping, bool has_post)
{
	wrapping->action.before = before;
	wrapping->action.after = has_post ? after : NULL;
	wrapping->action.quick_before = wrapping->count == 1 ? quick_before : NULL;
	wrapping->action.quick_after = wrapping->count == 1 ? quick_after : NULL;
	wrapping->action.abandoned = has_post ? abandoned : NULL;
}

enum outcome replacement_jump(struct action *action, dr_mcontext_t *context, void *pouch)
{
	(void)pouch;
	context->pc = (app_pc)((const struct replacement *)action)->target;
	return OUTCOME_REDIRECT;
}

// What callbacks call. A `post` may pass on the NULL that it was given.

DR_API app_pc drwrap_get_drcontext(void *wrapcxt)
{
	(void)wrapcxt;
	return (app_pc)thread_self();
}

DR_API app_pc drwrap_get_func(void *wrapcxt)
{
	const struct wrap_context *call = wrapcxt;
	return call ? (app_pc)call->wrapping->address : NULL;
}

static bool move_word(void *to, const void *from, drwrap_global_flags_t safely_if)
{
	if (wrap_flags & safely_if)
		return host_safe_copy(to, from, sizeof(reg_t)) == sizeof(reg_t);
	*(reg_t *)to = *(const reg_t *)from;
	return true;
}

DR_API app_pc drwrap_get_retaddr(void *wrapcxt)
{
	const struct wrap_context *call = wrapcxt;
	reg_t address = 0;
	if (is_post(call))
		address = (reg_t)call->registers->pc;
	else if (!call || !move_word(&address, (void *)call->registers->xsp, DRWRAP_SAFE_READ_RETADDR))
		return NULL;
	return (app_pc)host.agent->real_return(address);
}

DR_API void drwrap_get_retaddr_if_sentinel(void *drcontext, app_pc *possibly_sentinel)
{
	(void)drcontext;
	if (possibly_sentinel)
		*possibly_sentinel = (app_pc)host.agent->real_return((uint64_t)*possibly_sentinel);
}

DR_API dr_mcontext_t *drwrap_get_mcontext_ex(void *wrapcxt, dr_mcontext_flags_t flags)
{
	struct wrap_context *call = wrapcxt;
	if (!call)
		return NULL;
	dr_mcontext_t *copy = call->room;
	if (call->registers != copy) {
		copy->size = sizeof(*copy);
		copy->flags = DR_MC_INTEGER | DR_MC_CONTROL;
		copy_general(copy, call->site);
		call->registers = copy;
		call->is_changed = false;
	}
	if (flags & ~copy->flags & DR_MC_MULTIMEDIA) {
		copy->flags = DR_MC_ALL;
		sites_get_vectors(copy);
	}
	return copy;
}

DR_API dr_mcontext_t *drwrap_get_mcontext(void *wrapcxt)
{
	return drwrap_get_mcontext_ex(wrapcxt, DR_MC_ALL);
}

DR_API bool drwrap_set_mcontext(void *wrapcxt)
{
	struct wrap_context *call = wrapcxt;
	if (!call || (is_post(call) && call->is_redirected))
		return false;
	call->is_changed = true;
	return true;
}

static inline reg_t *argument_at(const struct wrap_context *call, unsigned number, bool *is_on_stack_ret)
{
	static const struct convention {
		uint8_t count, unused_slots, fields[6];
	} conventions[] = {
#define NUMBER(name) [DRWRAP_CALLCONV_##name >> DRWRAP_CALLCONV_FLAG_SHIFT]
		NUMBER(AMD64) = { 6,
				  0,
				  { FIELD(xdi), FIELD(xsi), FIELD(xdx), FIELD(xcx), FIELD(r8), FIELD(r9) } },
		NUMBER(MICROSOFT_X64) = { 4, 4, { FIELD(xcx), FIELD(xdx), FIELD(r8), FIELD(r9) } },
		NUMBER(CDECL) = { 0, 0, { 0 } },
		NUMBER(FASTCALL) = { 2, 0, { FIELD(xcx), FIELD(xdx) } },
		NUMBER(THISCALL) = { 1, 0, { FIELD(xcx) } },
	};
	const struct convention *convention = &conventions[call->stage >> DRWRAP_CALLCONV_FLAG_SHIFT];
	*is_on_stack_ret = number >= convention->count;
	if (__builtin_expect(*is_on_stack_ret, 0))
		return (reg_t *)call->registers->xsp + 1 + convention->unused_slots +
		       (number - convention->count);
	return (reg_t *)((char *)call->registers + convention->fields[number]);
}

static __attribute__((noinline)) void *read_stack_argument(const reg_t *place)
{
	reg_t value;
	return move_word(&value, place, DRWRAP_SAFE_READ_ARGS) ? (void *)value : NULL;
}

DR_API void *(drwrap_get_arg)(void *wrapcxt, int arg)
{
	const struct wrap_context *call = wrapcxt;
	if (!is_pre(call) || arg < 0)
		return NULL;
	bool is_on_stack;
	const reg_t *place = argument_at(call, (unsigned)arg, &is_on_stack);
	return is_on_stack ? read_stack_argument(place) : (void *)*place;
}

DR_API bool drwrap_set_arg(void *wrapcxt, int arg, void *value)
{
	struct wrap_context *call = wrapcxt;
	if (!is_pre(call) || arg < 0)
		return false;
	bool is_on_stack;
	reg_t *place = argument_at(call, (unsigned)arg, &is_on_stack), word = (reg_t)value;
	call->is_changed |= !is_on_stack;
	return move_word(place, &word, is_on_stack ? DRWRAP_SAFE_READ_ARGS : 0);
}

DR_API bool drwrap_skip_call(void *wrapcxt, void *retval, size_t stdcall_args_size)
{
	struct wrap_context *call = wrapcxt;
	reg_t address;
	if (!is_pre(call) || call->is_redirected ||
	    !move_word(&address, (void *)call->registers->xsp, DRWRAP_SAFE_READ_RETADDR))
		return false;
	call->registers->xax = (reg_t)retval;
	call->registers->xsp += sizeof(reg_t) + stdcall_args_size;
	call->registers->pc = (app_pc)address;
	call->is_changed = call->is_redirected = true;
	return true;
}

DR_API void *(drwrap_get_retval)(void *wrapcxt)
{
	const struct wrap_context *call = wrapcxt;
	return is_post(call) ? (void *)call->registers->xax : NULL;
}

DR_API bool drwrap_set_retval(void *wrapcxt, void *value)
{
	struct wrap_context *call = wrapcxt;
	if (!is_post(call) || call->is_redirected)
		return false;
	call->registers->xax = (reg_t)value;
	call->is_changed = true;
	return true;
}

DR_API drext_status_t drwrap_redirect_execution(void *wrapcxt)
{
	struct wrap_context *call = wrapcxt;
	if (!is_post(call) || call->is_redirected)
		return DREXT_ERROR_INCOMPATIBLE_STATE;
	call->is_changed = call->is_redirected = true;
	return DREXT_SUCCESS;
}

DR_API bool drwrap_is_redirect_requested(void *wrapcxt)
{
	const struct wrap_context *call = wrapcxt;
	return is_post(call) && call->is_redirected;
}
