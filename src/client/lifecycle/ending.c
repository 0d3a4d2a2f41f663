// The ends of threads, of the process, and of its clients.
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/scoped.h"
#include "client/api/services.h"
#include "client/boot/raw.h"
#include "client/host/core/heap.h"
#include "client/host/libc.h"
#include "client/host/nudges.h"
#include "client/host/threads.h"
#include "client/lifecycle/events.h"
#include "client/lifecycle/internal.h"
#include "client/patching/engine.h"
#include "trace/client/private_libc.h"

static const void *ender; // the thread that runs the exit events

__attribute__((noreturn)) void parking_place(void);
__asm__(".text\nparking_place: mov $34, %eax; syscall; jmp parking_place"); // pause

// The exit events may need them.
static void free_locks_of_parked(struct host_thread *thread, void *user)
{
	(void)user;
	if (thread == thread_self() || thread->is_sharer)
		return;
	locks_abandon(thread, false);
	if (thread->open_depth)
		libc_streams_abandon(thread);
}

// If they cannot be stopped, they at least begin no more callbacks.
static void park_others(void)
{
	const struct runtime_options *options = &host.settings.options;
	bool is_wanted = (events_want_exit() && !options->multi_thread_exit) ||
			 (events_want_thread_end() && !options->skip_thread_exit_at_exit);
	bool is_settled;
	struct error ignored;
	if (!is_wanted || threads_count(false) <= !thread_self()->is_ours)
		return;
	if (world_begin_settled(true, &is_settled, &ignored)) {
		world_banish(parking_place);
		if (!is_settled)
			libc_streams_reset_list();
		threads_visit(free_locks_of_parked, NULL);
		world_resume();
		return;
	}
	sites_remove_all();
	sites_await();
}

static void collect(struct host_thread *thread, void *user)
{
	vector_push((thread_list *)user, thread);
}

static void report_losses(void)
{
	static const char *const reasons[LOSS_KINDS] = {
		[LOSS_THREAD] = "threads ran unprobed, with any that they then started: for want of memory "
				"or of a system call that the program forbids, or as there were over "
				"vm.max_map_count / 8 or 16384",
		[LOSS_CALL_RECORDS] = "returns were missed, since the calls in flight took over 128 MB; "
				      "probe fewer returns",
		[LOSS_RETURN_STUBS] = "returns were missed, since the program has over 65536 distinct return "
				      "addresses; probe fewer returns",
		[LOSS_UNWINDER] = "returns after tail calls were missed, since libunwind cannot pass a "
				  "replaced return address",
	};
	for (int loss = 0; loss < LOSS_KINDS; loss++)
		if (reasons[loss] && host.agent->losses[loss])
			host_tell(SEVERITY_WARNING, "%lu %s", host.agent->losses[loss], reasons[loss]);
}

// In one bare write: a stream on the descriptor would make other system calls, which the program may have
// forbidden.
static void print_statistics(void)
{
	char bytes[1024] = "";
	scoped_memory char *lines = host.engine->statistics();
	struct json json = { .out = host.settings.options.stats_json ? fmemopen(bytes, sizeof(bytes), "w")
								     : NULL };
	if (json.out) {
		json_begin_object(&json, NULL);
		json_members_of_lines(&json, lines, (const char *[]){ NULL });
		json_end_object(&json);
		fclose(json.out);
	}
	const char *text = *bytes ? bytes : lines;
	RAW(write, STDERR_FILENO, text, strlen(text));
}

void host_run_exit_events(void)
{
	thread_list threads = { 0 };
	if (host.engine && host.engine->ending)
		host.engine->ending();
	host.stage = HOST_ENDING;
	sites_remove_all();
	threads_visit(collect, &threads);
	bool ends_threads = host.is_detaching || !host.settings.options.skip_thread_exit_at_exit;
	vector_each(thread, &threads)
		if (*thread != thread_self() && ends_threads)
			thread_end(*thread);
	vector_free(&threads);
	if (ends_threads)
		thread_end(thread_self());
	report_losses();
	events_exit();
	if (heap_second_frees())
		host_tell(SEVERITY_WARNING, "a client freed memory that was free already, %lu times",
			  heap_second_frees());
	if ((host.settings.options.stats || host.settings.options.stats_json) && host.engine)
		print_statistics();
	clients_finish();
}

bool ending_claim(void)
{
	const void *none = NULL;
	return __atomic_compare_exchange_n(&ender, &none, thread_identity(), false, __ATOMIC_SEQ_CST,
					   __ATOMIC_SEQ_CST);
}

void ending_release(void)
{
	__atomic_store_n(&ender, NULL, __ATOMIC_RELEASE);
}

static void end_process(void *user)
{
	(void)user;
	while (!ending_claim()) {
		if (__atomic_load_n(&ender, __ATOMIC_RELAXED) == thread_identity())
			return;
		// A detach that waits for this thread gives up, and then it is this one's turn.
		thread_self()->is_awaiting = true;
		sleep_ns(NS_PER_MS);
	}
	if (host.stage == HOST_RUNNING)
		park_others();
	if (host.stage != HOST_ENDING)
		host_run_exit_events();
}

static void end_thread(void *user)
{
	struct host_thread *thread = thread_self();
	thread_open();
	thread_end(thread);
	host_lock();
	bool is_last = !thread->is_sharer && threads_count(false) == 1 && threads_unborn() == 0;
	if (!is_last)
		threads_withdraw(thread);
	host_unlock();
	if (is_last) {
		end_process(NULL);
		// Our own threads must not keep the process alive.
		if (threads_count(true))
			RAW(exit_group, *(int *)user);
	}
	thread_depart();
}

static void exit_process(void *status)
{
	end_process(NULL);
	stylet_trace_process_ending(*(int *)status);
}

void ending_of_thread(int status)
{
	if (!thread_self()->is_lent)
		vectors_keep_around(end_thread, &status);
}

void ending_of_process(int status)
{
	if (thread_self()->is_sharer)
		ending_of_thread(status);
	else
		thread_call_freely(exit_process, &status);
}

void ending_by_signal(void)
{
	if (thread_current() && !thread_self()->is_sharer)
		thread_call_freely(end_process, NULL);
}

static void forget_thread(struct host_thread *thread, void *user)
{
	(void)user;
	if (thread != thread_self())
		threads_remove(thread);
}

void host_forget_clients(void)
{
	nudges_stop();
	sites_remove_all();
	host_lock();
	patch_engine.stop();
	modules_forget();
	threads_visit(forget_thread, NULL);
	host_unlock();
	// The program may be running a function that a client has put in place of one of its own.
	if (!host.was_attached && host.has_run)
		clients_unload();
	host.engine = NULL;
	host.wants_cache = NULL;
	host.is_detaching = false;
	host.stage = HOST_ABSENT;
}
