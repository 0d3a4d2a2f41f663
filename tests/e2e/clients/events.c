// Uses events, threads and locks while the program runs.
#include "checks.h"

DR_DISALLOW_UNSAFE_STATIC

#define SAYING(name)                   \
	static void name(void)         \
	{                              \
		dr_printf(#name "\n"); \
	}

SAYING(core_first)
SAYING(core_last)
SAYING(attached)
SAYING(never)

static void say(void *text)
{
	dr_printf("%s\n", (const char *)text);
}

static void say_for_thread(void *drcontext, void *text)
{
	bool is_main = dr_get_thread_id(drcontext) == dr_get_process_id();
	dr_printf("%s %s\n", is_main ? "main" : "other", (const char *)text);
}

static void say_module(const char *what, const module_data_t *module)
{
	const char *name = dr_module_preferred_name(module);
	if (strcmp(name, "hosted") == 0 || strcmp(name, "plugin.so") == 0)
		dr_printf("%s %s\n", what, name);
}

static void loaded(void *drcontext, const module_data_t *module, bool is_loaded)
{
	CHECK(drcontext == dr_get_current_drcontext() && is_loaded);
	say_module("load", module);
}

static void unloaded(void *drcontext, const module_data_t *module)
{
	(void)drcontext;
	say_module("unload", module);
}

static bool rank(char *name, const char *before, const char *after, int number)
{
	drmgr_priority_t priority = { sizeof(priority), name, before, after, number };
	return drmgr_register_exit_event_user_data(say, &priority, name);
}

static void order(void)
{
	dr_register_exit_event(core_first);
	drmgr_init();
	dr_register_exit_event(core_last);
	dr_register_exit_event(never);
	CHECK(dr_unregister_exit_event(never) && !dr_unregister_exit_event(never));
	CHECK(rank("five", NULL, NULL, 5) && rank("minus", NULL, NULL, -1) &&
	      rank("five too", NULL, "five", 5));
	CHECK(rank("before five", "five", "minus", 5));
	CHECK(!rank("five", NULL, NULL, 9) && !rank("x", "absent", NULL, 0) && !rank("x", NULL, "absent", 0));
	CHECK(!rank("x", "minus", NULL, 0) && !rank("x", NULL, "five", 4) &&
	      !rank("x", "five", "five too", 5));
	drmgr_register_post_attach_event(attached);
	drmgr_register_thread_init_event_user_data(say_for_thread, NULL, "begins");
	drmgr_register_thread_exit_event_user_data(say_for_thread, NULL, "ends");
	drmgr_register_module_load_event(loaded);
	dr_register_module_unload_event(unloaded);
	if (arguments[0])
		dr_set_process_exit_behavior(DR_EXIT_SKIP_THREAD_EXIT);
}

static void *mutex, *recursive, *shared, *event;
static int thread_index, context_index, depths;
static long under_mutex, under_recursive, pair[2], per_thread;

static void add_one(void *drcontext, void *(*get)(void *, int), bool (*set)(void *, int, void *), int index)
{
	CHECK(set(drcontext, index, (char *)get(drcontext, index) + 1));
}

static dr_probe_return_t count(dr_mcontext_t *context)
{
	void *drcontext = dr_get_current_drcontext();
	dr_set_tls_field(drcontext, (char *)dr_get_tls_field(drcontext) + 1);
	add_one(drcontext, drmgr_get_tls_field, drmgr_set_tls_field, thread_index);
	add_one(drcontext, drmgr_get_cls_field, drmgr_set_cls_field, context_index);
	dr_mutex_lock(mutex);
	CHECK(dr_mutex_self_owns(mutex) && !dr_mutex_trylock(mutex));
	under_mutex++;
	dr_mutex_unlock(mutex);
	dr_recurlock_lock(recursive);
	CHECK(dr_recurlock_trylock(recursive));
	dr_recurlock_unlock(recursive);
	under_recursive++;
	dr_recurlock_unlock(recursive);
	if (context->rdi % 4) {
		dr_rwlock_read_lock(shared);
		CHECK(pair[0] == pair[1] && !dr_rwlock_write_trylock(shared));
		dr_rwlock_read_unlock(shared);
		return DR_PROBE_RETURN_NORMAL;
	}
	dr_rwlock_write_lock(shared);
	pair[0]++;
	if (context->rdi % 1024 == 0)
		dr_thread_yield();
	pair[1]++;
	dr_rwlock_write_unlock(shared);
	// Registration is safe while others run the list.
	if (context->rdi % 64 == 0)
		CHECK(drmgr_register_exit_event(never) && drmgr_unregister_exit_event(never));
	return DR_PROBE_RETURN_NORMAL;
}

static void entered(void *drcontext, bool is_new)
{
	CHECK(!drmgr_get_cls_field(drcontext, context_index));
	dr_atomic_add32_return_sum(&depths, is_new);
}

static void left(void *drcontext, bool is_for_good)
{
	(void)drcontext;
	dr_atomic_add32_return_sum(&depths, -is_for_good);
}

static void add_up(void *drcontext)
{
	void *calls = dr_get_tls_field(drcontext);
	CHECK(drmgr_get_tls_field(drcontext, thread_index) == calls);
	CHECK(drmgr_push_cls(drcontext) && drmgr_get_parent_cls_field(drcontext, context_index) == calls);
	CHECK(drmgr_pop_cls(drcontext) && !drmgr_pop_cls(drcontext));
	dr_atomic_add64_return_sum(&per_thread, (long)calls);
}

static void report(void)
{
	dr_stats_t stats = { .size = sizeof(stats) };
	CHECK(dr_get_stats(&stats) && !depths);
	dr_printf("%ld %ld %ld %ld %lu\n", under_mutex, under_recursive, pair[1], per_thread,
		  stats.num_threads_created);
	drmgr_exit();
}

static void create_locks(void)
{
	mutex = dr_mutex_create();
	recursive = dr_recurlock_create();
	shared = dr_rwlock_create();
	event = dr_event_create();
}

static void locks(void)
{
	create_locks();
	drmgr_init();
	thread_index = drmgr_register_tls_field();
	context_index = drmgr_register_cls_field(entered, left);
	drmgr_register_thread_exit_event(add_up);
	drmgr_register_exit_event(report);
	probe_target(count);
}

static void hold_locks(void *unused)
{
	(void)unused;
	dr_mutex_lock(mutex);
	dr_recurlock_lock(recursive);
	dr_rwlock_read_lock(shared);
	dr_event_signal(event);
	for (;;)
		dr_sleep(1000);
}

static void await_event(void)
{
	dr_event_wait(event);
}

static file_t closing, staying;

static void in_child(void *drcontext)
{
	CHECK(dr_get_thread_id(drcontext) == dr_get_process_id());
	CHECK(dr_write_file(closing, "x", 1) < 0 && dr_write_file(staying, "x", 1) == 1);
	dr_mutex_lock(mutex);
	dr_recurlock_lock(recursive);
	dr_rwlock_write_lock(shared);
	dr_printf("the child has the locks\n");
}

static void forking(void)
{
	create_locks();
	closing = dr_open_file("/dev/null", DR_FILE_WRITE_APPEND | DR_FILE_CLOSE_ON_FORK);
	staying = dr_open_file("/dev/null", DR_FILE_WRITE_APPEND);
	CHECK(dr_create_client_thread(hold_locks, NULL));
	dr_sleep(10);
	CHECK(dr_mutex_trylock(mutex)); // the thread has yet to begin
	dr_mutex_unlock(mutex);
	dr_register_post_attach_event(await_event);
	dr_register_fork_init_event(in_child);
}

static dr_probe_return_t suspend_others(dr_mcontext_t *unused)
{
	(void)unused;
	volatile long *progress = (long *)program_symbol("progress");
	void **others = NULL;
	uint count = 0;
	CHECK(dr_suspend_all_other_threads(&others, &count, NULL) && count == 2);
	long before = *progress;
	dr_sleep(30);
	CHECK(*progress == before);
	for (uint i = 0; i < count; i++) {
		dr_mem_info_t place;
		dr_mcontext_t context = { .size = sizeof(context), .flags = DR_MC_ALL };
		CHECK(dr_get_mcontext(others[i], &context) && dr_query_memory_ex(context.pc, &place) &&
		      place.type == DR_MEMTYPE_IMAGE);
		context.simd[9].u64[1] = 1234;
		CHECK(dr_set_mcontext(others[i], &context));
		context.simd[9].u64[1] = 0;
		CHECK(dr_get_mcontext(others[i], &context) && context.simd[9].u64[1] == 1234);
	}
	CHECK(dr_resume_all_other_threads(others, count));
	while (*progress == before)
		dr_sleep(1);
	dr_printf("resumed\n");
	return DR_PROBE_RETURN_NORMAL;
}

static void suspending(void)
{
	probe_target(suspend_others);
}

static dr_probe_return_t change_arguments(dr_mcontext_t *given)
{
	static dr_mcontext_t context = { .size = sizeof(context), .flags = DR_MC_ALL };
	void *drcontext = dr_get_current_drcontext();
	CHECK(dr_get_mcontext(drcontext, &context) && context.pc == given->pc && context.xsp == given->xsp);
	context.rdi *= 100;
	context.simd[0].u64[0] += 1UL << 52; // doubles it
	CHECK(dr_set_mcontext(drcontext, &context));
	return DR_PROBE_RETURN_NORMAL;
}

static void registers(void)
{
	dr_mcontext_t context = { .size = sizeof(context), .flags = DR_MC_ALL };
	CHECK(!dr_get_mcontext(dr_get_current_drcontext(), &context));
	probe_target(change_arguments);
}

static volatile char *volatile nowhere;

static dr_probe_return_t try_twice(dr_mcontext_t *context)
{
	void *drcontext = dr_get_current_drcontext();
	volatile reg_t steps = 0;
	DR_TRY_EXCEPT(
		drcontext, { steps = 1; }, { steps = 9; });
	DR_TRY_EXCEPT(
		drcontext,
		{
			DR_TRY_EXCEPT(
				drcontext, { *nowhere = 1; }, { steps = steps * 10 + 2; });
			steps = steps * 10 + 3;
			steps = strlen((char *)nowhere);
		},
		{ steps = steps * 10 + 4; });
	context->rdi = steps * 10;
	return DR_PROBE_RETURN_NORMAL;
}

static void trying(void)
{
	dr_mcontext_t context;
	try_twice(&context);
	CHECK(context.rdi == 12340);
	probe_target(try_twice);
}

static void nudged(void *drcontext, uint64 argument)
{
	CHECK(drcontext == dr_get_current_drcontext());
	dr_printf("nudge %lx\n", argument);
	dr_event_signal(event);
}

static dr_probe_return_t nudge(dr_mcontext_t *unused)
{
	(void)unused;
	CHECK(dr_nudge_client(own_id, 0xfedcba9876543210) && !dr_nudge_client(own_id + 1, 0));
	dr_event_wait(event);
	CHECK(dr_nudge_client_ex(dr_get_process_id(), own_id, 2, 0) == DR_SUCCESS);
	dr_event_wait(event);
	CHECK(dr_unregister_nudge_event(nudged, own_id) && !dr_nudge_client(own_id, 0));
	return DR_PROBE_RETURN_NORMAL;
}

static void nudge_parent(void *drcontext)
{
	(void)drcontext;
	CHECK(dr_nudge_client_ex(dr_get_parent_id(), own_id, 3, 0) == DR_SUCCESS);
	CHECK(dr_nudge_client_ex(dr_get_parent_id(), own_id + 1, 4, 0) == DR_FAILURE);
	CHECK(dr_nudge_client_ex(INT32_MAX, own_id, 5, 0) == DR_NUDGE_PID_NOT_FOUND);
}

static void nudging_parent(void)
{
	create_locks();
	dr_register_nudge_event(nudged, own_id);
	dr_register_fork_init_event(nudge_parent);
}

static void nudging(void)
{
	create_locks();
	dr_register_nudge_event(nudged, own_id);
	probe_target(nudge);
}

static dr_probe_return_t open_file(dr_mcontext_t *unused)
{
	(void)unused;
	CHECK(dr_open_file("/dev/null", DR_FILE_READ) != INVALID_FILE);
	return DR_PROBE_RETURN_NORMAL;
}

static void say_farewell(void)
{
	dr_printf("out\n");
	dr_messagebox("error");
	printf("libc\n");
}

static void descriptors(void)
{
	probe_target(open_file);
	dr_register_exit_event(say_farewell);
}

static dr_probe_return_t assert_wrongly(dr_mcontext_t *context)
{
#line 1000
	DR_ASSERT_MSG(context->rdi == 0, "too large");
	return DR_PROBE_RETURN_NORMAL;
}

static void asserting(void)
{
	probe_target(assert_wrongly);
}

static dr_probe_return_t exit_early(dr_mcontext_t *unused)
{
	(void)unused;
	if (strcmp(arguments[0], "abort") == 0)
		dr_abort();
	dr_exit_process(7);
}

static void exiting(void)
{
	dr_register_exit_event(core_last);
	probe_target(exit_early);
}

static void use_malloc(void)
{
	void *volatile block = malloc(10);
	free(block);
}

static dr_probe_return_t allocate(dr_mcontext_t *unused)
{
	(void)unused;
	if (arguments[0])
		dr_allow_unsafe_static_behavior();
	use_malloc();
	return DR_PROBE_RETURN_NORMAL;
}

static void allocating(void)
{
	use_malloc();
	dr_register_exit_event(use_malloc);
	probe_target(allocate);
}

static void log_thread(void *drcontext)
{
	dr_log(drcontext, DR_LOG_ALL, 1, "<b>thread</b>\n");
}

static void logging(void)
{
	dr_log(NULL, DR_LOG_SYMBOLS, 2, "wanted\n");
	dr_log(NULL, DR_LOG_SYMBOLS, 3, "too fine\n");
	dr_log(NULL, DR_LOG_HEAP, 1, "masked\n");
	dr_register_thread_init_event(log_thread);
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	static const struct mode modes[] = { MODE(order),       MODE(locks),
					     MODE(forking),     MODE(suspending),
					     MODE(registers),   MODE(trying),
					     MODE(nudging),     MODE(nudging_parent),
					     MODE(descriptors), MODE(asserting),
					     MODE(exiting),     MODE(allocating),
					     MODE(logging),     { 0 } };
	(void)argc;
	run_mode(modes, id, argv);
}
