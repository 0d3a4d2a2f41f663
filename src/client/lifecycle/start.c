// Sets a host up, and starts a private one: at an exec, on attach, or for a program that calls
// dr_app_setup().
#include <asm/prctl.h>
#include <signal.h>
#include <string.h>

#include "base/scoped.h"
#include "client/api/cache_events.h"
#include "client/api/services.h"
#include "client/boot/raw.h"
#include "client/cache/engine.h"
#include "client/host/core/machine.h"
#include "client/host/fault_signals.h"
#include "client/host/libc.h"
#include "client/host/nudges.h"
#include "client/host/threads.h"
#include "client/host/upcalls.h"
#include "client/lifecycle/app.h"
#include "client/lifecycle/events.h"
#include "client/lifecycle/internal.h"
#include "client/lifecycle/program.h"
#include "client/patching/engine.h"

// No folder names one above it, so this is how they learn of each other.
static void join_parts(void)
{
	host.upcalls = &lifecycle_upcalls;
	host.default_engine = &patch_engine;
	cache_upcalls = &cache_events;
	known_functions_declare();
}

bool host_prepare(const char *settings_text, struct error *err)
{
	join_parts();
	host.pid = getpid();
	if (!host.program_path) {
		char *path = proc_link(host.pid, "exe");
		if (!path)
			return fail_os(err, "cannot read /proc/self/exe; clients need /proc");
		host.program_path = path;
		host.program_name = basename(path);
	}
	free(host.settings_text);
	host.settings_text = text_copy(settings_text);
	settings_free(&host.settings);
	if (!settings_parse(&host.settings, settings_text, err) || !agent_link(err))
		return false;
	host.stage = HOST_SETTING_UP;
	if (!host.was_attached)
		fault_signals_keep(0);
	return true;
}

static bool choose_engine(struct error *err)
{
	enum engine_choice choice = host.settings.options.engine;
	if (choice == ENGINE_PATCH && host.wants_cache)
		return fail(err, "%s() needs the code cache; use --engine cache or -mode code",
			    host.wants_cache);
	bool needs_cache = host.wants_cache || (host.is_private && host.clients.count == 0);
	host.engine = choice == ENGINE_CACHE || (choice == ENGINE_AS_NEEDED && needs_cache) ? &cache_engine
											    : &patch_engine;
	if (host.engine != &patch_engine)
		patch_engine.stop();
	return true;
}

bool host_set_up(struct error *err)
{
	sites_prepare();
	if (!clients_load(err))
		return false;
	modules_survey();
	sites_hold_commits();
	clients_start();
	bool ok = choose_engine(err);
	if (ok) {
		host.stage = HOST_READY;
		thread_begin(thread_self());
		modules_announce();
	}
	sites_release_commits();
	return ok;
}

struct attempt {
	struct boot_reply *reply;
	struct error err;
	bool ok;
};

static void attach(void *user)
{
	struct attempt *attempt = user;
	// Whoever has killed the command does not expect its clients.
	bool is_set_up = (host_await_release(attempt->reply) ||
			  fail(&attempt->err, "its threads were held for too long")) &&
			 trial_run(host_set_up, &attempt->reply->rescue, &attempt->err);
	attempt->ok = is_set_up && hold_take(&attempt->err);
	if (attempt->ok) {
		// The program may have loaded more meanwhile.
		modules_survey();
		modules_announce();
		events_attached();
		return;
	}
	host.is_detaching = true;
	if (is_set_up)
		host_run_exit_events();
	client_threads_dismiss();
	host_leave_process();
}

static __attribute__((noreturn)) void give_up_at_exec(const struct boot_order *order, const struct error *err)
{
	if (order->failure_status) {
		dprintf(STDERR_FILENO, "stylet: %s\n", err->message);
		_exit(order->failure_status);
	}
	dprintf(STDERR_FILENO, "stylet: warning: %s runs natively: %s\n",
		host.program_path ? host.program_path : "a child", err->message);
	if (thread_current()) {
		nudges_stop();
		client_threads_dismiss();
		thread_leave();
		host.agent->give_back();
		fault_signals_let_go();
	}
	RAW(arch_prctl, ARCH_SET_FS, 0);
	RAW(arch_prctl, ARCH_SET_GS, 0);
	__asm__ volatile("mov %0, %%rsp; jmp *%1" : : "r"(order->sp), "r"(order->pc), "d"(0));
	__builtin_unreachable();
}

static void set_up_at_exec(void *user)
{
	struct attempt *attempt = user;
	attempt->ok = host_set_up(&attempt->err) && hold_take(&attempt->err);
	if (attempt->ok)
		events_attached();
}

static void start_program(struct hook *hook, void *user)
{
	const struct boot_order *order = user;
	static dr_mcontext_t context;
	(void)hook;
	context.xsp = order->sp;
	context.pc = (app_pc)order->pc;
	context.xflags = PLAIN_FLAGS;
	__asm__ volatile("fninit; ldmxcsr %0" : : "m"(*&(const uint32_t){ 0x1f80 }));
	if (__builtin_cpu_supports("avx"))
		__asm__ volatile("vzeroall");
	write_fs(0);
	host.engine->enter(&context);
}

static __attribute__((noreturn)) void run_at_exec(const struct boot_order *order, struct attempt *attempt)
{
	struct host_thread *thread = attempt->ok ? threads_add(host.pid, false) : NULL;
	if (!thread)
		give_up_at_exec(order, &attempt->err);
	// These name memory of the private C library's, and the program's may register none.
	RAW(set_tid_address, 0);
	RAW(set_robust_list, 0, 3 * sizeof(void *));
	thread->private_fs = read_fs();
	thread_join(thread);
	host_run_inside(set_up_at_exec, attempt);
	if (!attempt->ok)
		give_up_at_exec(order, &attempt->err);
	host.agent->run_inside(start_program, (void *)order);
	__builtin_unreachable();
}

// Clients get a copy, since the program may write over its own.
static void adopt_environment(const struct boot_order *order)
{
	VECTOR(char *) variables = { 0 };
	size_t size = 0;
	char *text = order->reason == BOOT_AT_EXEC ? NULL : proc_read(getpid(), "environ", &size);
	for (size_t at = 0; at < size; at += strlen(text + at) + 1)
		vector_push(&variables, text + at);
	for (char **variable = order->sp ? environment_at(order->sp) : NULL; variable && *variable;
	     variable++)
		vector_push(&variables, text_copy(*variable));
	vector_push(&variables, NULL);
	environ = variables.items;
}

void stylet_host_main(const struct boot_order *order)
{
	static struct attempt attempt;
	struct boot_reply *reply = attempt.reply = (struct boot_reply *)order->reply;
	host.is_private = true;
	host.has_run = order->reason != BOOT_AT_EXEC;
	host.ptracer = order->ptracer;
	host.was_attached = order->reason == BOOT_TO_ATTACH;
	host.root = text_copy(order_text(order, order->root));
	host.config_folder = text_copy(order_text(order, order->config_folder));
	adopt_environment(order);
	// Its %gs is that of the thread which started it.
	attempt.ok = (!cpu_can_write_gs() || hold_check_gs(read_gs(), &attempt.err)) &&
		     libc_threads_prepare(&attempt.err) && libc_streams_prepare(&attempt.err);
	RAW(arch_prctl, ARCH_SET_GS, 0);
	if (order->reason == BOOT_FOR_APP) {
		reply->calls = &app_calls;
		host_reply(reply, attempt.ok, &attempt.err);
	}
	attempt.ok = attempt.ok && host_prepare(order_text(order, order->options), &attempt.err);
	if (order->reason == BOOT_AT_EXEC) {
		host.program_argc = *(const int *)order->sp;
		host.program_argv = (char **)order->sp + 1;
		run_at_exec(order, &attempt);
	}
	if (attempt.ok && !host_run_as_ours(attach, &attempt))
		attempt.ok = fail(&attempt.err, "there is too little memory");
	host_reply(reply, attempt.ok, &attempt.err);
}
