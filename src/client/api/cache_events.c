#include "client/api/cache_events.h"

#include "client/api/callbacks.h"
#include "client/api/services.h"
#include "client/cache/engine.h"
#include "client/instrument/handlers.h"
#include "client/instrument/slots.h"

static void changed(void);
static void filters_changed(void);

static struct event bb_event = { .changed = changed }, trace_event = { .changed = changed },
		    end_trace_event = { .changed = changed }, delete_event = { .changed = changed },
		    signal_event = { .changed = changed }, kernel_xfer_event = { .changed = changed },
		    filter_syscall_event = { .changed = filters_changed };
static struct event pre_syscall_event, post_syscall_event, restore_state_event;

// The two forms of that event share one order.
enum { PLAIN_FORM, EXTENDED_FORM };

static void changed(void)
{
	cache_wishes.blocks = event_list(&bb_event);
	cache_wishes.traces = event_list(&trace_event) || event_list(&end_trace_event);
	cache_wishes.deletions = event_list(&delete_event);
	cache_wishes.system_calls = event_list(&filter_syscall_event);
	cache_wishes.signals = event_list(&signal_event);
	cache_wishes.transfers = event_list(&kernel_xfer_event);
	cache_wishes_changed();
}

static void filters_changed(void)
{
	syscalls_forget_filters();
	changed();
}

static void want_cache(const char *caller)
{
	if (host.engine && host.engine != &cache_engine)
		host_misuse("%s: it needs the code cache: call it in dr_client_main(), or use --engine cache",
			    caller);
	host.wants_cache = host.wants_cache ?: caller;
}

void cache_watch_blocks(void (*seen)(uint64_t start, size_t size))
{
	if (seen)
		want_cache("drcovlib_init");
	cache_wishes.watch = seen;
}

static struct callback keyed(struct callback callback, int64_t key)
{
	callback.key = key;
	return callback;
}

// Only blocks that clients have changed need their state restored.
static bool needs_cache(const struct event *event)
{
	return event != &restore_state_event;
}

static void add(struct event *event, struct callback callback, const char *caller)
{
	if (needs_cache(event))
		want_cache(caller);
	event_add(event, callback, caller);
}

static bool add_ranked(struct event *event, struct callback callback, const drmgr_priority_t *priority,
		       const char *caller)
{
	if (needs_cache(event))
		want_cache(caller);
	return event_add_ranked(event, callback, priority);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define CORE(name, event, key, result, ...)                              \
	void dr_register_##name##_event(result (*func)(__VA_ARGS__))     \
	{                                                                \
		add(&event, keyed(CALLBACK(func), key), __func__);       \
	}                                                                \
	bool dr_unregister_##name##_event(result (*func)(__VA_ARGS__))   \
	{                                                                \
		return event_remove(&event, keyed(CALLBACK(func), key)); \
	}

#define MANAGED(name, event, key, result, ...)                                         \
	CORE(name, event, key, result, __VA_ARGS__)                                    \
	bool drmgr_register_##name##_event(result (*func)(__VA_ARGS__))                \
	{                                                                              \
		return add_ranked(&event, keyed(CALLBACK(func), key), NULL, __func__); \
	}                                                                              \
	bool drmgr_unregister_##name##_event(result (*func)(__VA_ARGS__))              \
	{                                                                              \
		return event_remove(&event, keyed(CALLBACK(func), key));               \
	}

#define RANKED(name, event, key, result, ...)                                                          \
	MANAGED(name, event, key, result, __VA_ARGS__)                                                 \
	bool drmgr_register_##name##_event_ex(result (*func)(__VA_ARGS__), drmgr_priority_t *priority) \
	{                                                                                              \
		return add_ranked(&event, keyed(CALLBACK(func), key), priority, __func__);             \
	}

#define WITH_USER_DATA(name, result, ...)                                                             \
	bool drmgr_register_##name##_event_user_data(result (*func)(__VA_ARGS__, void *),             \
						     drmgr_priority_t *priority, void *user_data)     \
	{                                                                                             \
		return add_ranked(&name##_event, CALLBACK_WITH(func, user_data), priority, __func__); \
	}                                                                                             \
	bool drmgr_unregister_##name##_event_user_data(result (*func)(__VA_ARGS__, void *))           \
	{                                                                                             \
		return event_remove(&name##_event, CALLBACK(func));                                   \
	}
// NOLINTEND(bugprone-macro-parentheses)

CORE(bb, bb_event, 0, dr_emit_flags_t, void *, void *, instrlist_t *, bool, bool)
CORE(trace, trace_event, 0, dr_emit_flags_t, void *, void *, instrlist_t *, bool)
CORE(end_trace, end_trace_event, 0, dr_custom_trace_action_t, void *, void *, void *)
CORE(delete, delete_event, 0, void, void *, void *)
MANAGED(restore_state, restore_state_event, PLAIN_FORM, void, void *, void *, dr_mcontext_t *, bool, bool)
RANKED(restore_state_ex, restore_state_event, EXTENDED_FORM, bool, void *, bool, dr_restore_state_info_t *)
RANKED(kernel_xfer, kernel_xfer_event, 0, void, void *, const dr_kernel_xfer_info_t *)
RANKED(signal, signal_event, 0, dr_signal_action_t, void *, dr_siginfo_t *)
WITH_USER_DATA(signal, dr_signal_action_t, void *, dr_siginfo_t *)
MANAGED(filter_syscall, filter_syscall_event, 0, bool, void *, int)
WITH_USER_DATA(filter_syscall, bool, void *, int)
RANKED(pre_syscall, pre_syscall_event, 0, bool, void *, int)
WITH_USER_DATA(pre_syscall, bool, void *, int)
RANKED(post_syscall, post_syscall_event, 0, void, void *, int)
WITH_USER_DATA(post_syscall, void, void *, int)

static unsigned on_block(uint64_t tag, instrlist_t *list, bool for_trace)
{
	if (!dr_module_should_instrument((module_handle_t)tag))
		return DR_EMIT_DEFAULT;
	unsigned flags = 0;
	instrumentation_begin(thread_self(), list);
	event_each(each, &bb_event)
		flags |= callback_call(each, dr_emit_flags_t, (void *, void *, instrlist_t *, bool, bool),
				       thread_self(), (void *)tag, list, for_trace, false);
	instrumentation_finish(thread_self(), list);
	return flags;
}

static unsigned on_trace(uint64_t tag, instrlist_t *list)
{
	if (!dr_module_should_instrument((module_handle_t)tag))
		return DR_EMIT_DEFAULT;
	unsigned flags = 0;
	if (!event_list(&trace_event))
		return flags;
	instrumentation_begin(thread_self(), list);
	event_each(each, &trace_event)
		flags |= callback_call(each, dr_emit_flags_t, (void *, void *, instrlist_t *, bool),
				       thread_self(), (void *)tag, list, false);
	instrumentation_finish(thread_self(), list);
	return flags;
}

static int on_end_trace(uint64_t tag, uint64_t next)
{
	int wish = CUSTOM_TRACE_DR_DECIDES;
	event_each(each, &end_trace_event)
		wish = callback_call(each, dr_custom_trace_action_t, (void *, void *, void *), thread_self(),
				     (void *)tag, (void *)next);
	return wish;
}

static void on_deleted(uint64_t tag)
{
	event_each(each, &delete_event)
		callback_call(each, void, (void *, void *), thread_self(), (void *)tag);
}

static bool on_filter_syscall(int number)
{
	bool is_wanted = false;
	event_each(each, &filter_syscall_event)
		is_wanted |= callback_call(each, bool, (void *, int), thread_self(), number);
	return is_wanted;
}

static bool on_before_syscall(int number, dr_mcontext_t *context)
{
	struct host_thread *thread = thread_self();
	bool goes_ahead = true;
	thread->context = context;
	event_each(each, &pre_syscall_event)
		goes_ahead &= callback_call(each, bool, (void *, int), thread, number);
	thread->context = NULL;
	return goes_ahead;
}

static void on_after_syscall(int number, dr_mcontext_t *context)
{
	struct host_thread *thread = thread_self();
	thread->context = context;
	event_each(each, &post_syscall_event)
		callback_call(each, void, (void *, int), thread, number);
	thread->context = NULL;
}

static dr_fault_fragment_info_t describe(const struct fragment *fragment)
{
	if (!fragment)
		return (dr_fault_fragment_info_t){ 0 };
	return (dr_fault_fragment_info_t){ (void *)fragment->tag, fragment->code,
					   fragment->flags & FRAGMENT_TRACE,
					   !(fragment->flags & FRAGMENT_DEAD), NULL };
}

static void on_restore_state(const struct translation_report *report)
{
	struct host_thread *thread = thread_self();
	dr_restore_state_info_t info = { report->context, true, report->raw, describe(report->fragment) };
	displaced_put_back(thread, report->displaced, report->context);
	event_each(each, &restore_state_event) {
		if (each->key == PLAIN_FORM)
			callback_call(each, void, (void *, void *, dr_mcontext_t *, bool, bool), thread,
				      info.fragment_info.tag, report->context, true,
				      info.fragment_info.app_code_consistent);
		else if (!callback_call(each, bool, (void *, bool, dr_restore_state_info_t *), thread, true,
					&info))
			host_misuse("a restore-state event has refused at %p, where a signal cannot wait",
				    (void *)report->context->pc);
	}
}

static int on_signal(const siginfo_t *info, bool is_blocked, const struct translation_report *report)
{
	bool is_access = (info->si_signo == SIGSEGV || info->si_signo == SIGBUS) && info->si_code > 0;
	dr_siginfo_t told = { .sig = info->si_signo,
			      .drcontext = thread_self(),
			      .mcontext = report->context,
			      .raw_mcontext = report->raw,
			      .raw_mcontext_valid = true,
			      .access_address = is_access ? info->si_addr : NULL,
			      .blocked = is_blocked,
			      .fault_fragment_info = describe(report->fragment) };
	event_each(each, &signal_event) {
		int action = callback_call(each, dr_signal_action_t, (void *, dr_siginfo_t *), thread_self(),
					   &told);
		if (action != DR_SIGNAL_DELIVER)
			return action;
	}
	return DR_SIGNAL_DELIVER;
}

static void on_transfer(dr_kernel_xfer_type_t type, int signal, const dr_mcontext_t *from, dr_mcontext_t *to)
{
	struct host_thread *thread = thread_self();
	dr_mcontext_t *outer = thread->context;
	thread->context = to;
	event_each(each, &kernel_xfer_event)
		callback_call(each, void, (void *, const dr_kernel_xfer_info_t *), thread,
			      (&(dr_kernel_xfer_info_t){ type, from, to->pc, to->xsp, signal }));
	thread->context = outer;
}

const struct cache_upcalls cache_events = {
	.block = on_block,
	.trace = on_trace,
	.end_trace = on_end_trace,
	.deleted = on_deleted,
	.filter_syscall = on_filter_syscall,
	.before_syscall = on_before_syscall,
	.after_syscall = on_after_syscall,
	.restore_state = on_restore_state,
	.signal = on_signal,
	.transfer = on_transfer,
	.setting_action = handlers_note_action,
};
