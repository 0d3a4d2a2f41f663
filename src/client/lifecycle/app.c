// The routines by which a program starts and stops its clients itself.
#include "client/lifecycle/app.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "base/scoped.h"
#include "client/boot/raw.h"
#include "client/host/core/machine.h"
#include "client/inject/parcel.h"
#include "client/lifecycle/internal.h"
#include "deploy/paths.h"

static const struct app_calls *calls = &app_calls, *private_calls;

// Three folders up from the library, unless that is part of the program.
static char *find_root(void)
{
	Dl_info library;
	bool is_debug;
	scoped_memory char *path = dladdr(&calls, &library) ? realpath(library.dli_fname, NULL) : NULL;
	char *root = path ? root_of_library(path, &is_debug) : NULL;
	if (root)
		return root;
	const char *home = getenv("DYNAMORIO_HOME");
	return home ? realpath(home, NULL) : NULL;
}

// A loader takes over some of the kernel's records of its thread, so it gets one of its own.
static bool boot_private_host(const char *settings_text, struct error *err)
{
	enum { STACK_BYTES = 4096 };
	static struct boot_reply reply;
	static _Alignas(16) char stack[STACK_BYTES];
	const uint64_t all = UINT64_MAX;
	if (!host.root)
		return fail(err, "a program with the runtime linked statically needs DYNAMORIO_HOME to load "
				 "a client's library");
	struct host_order order = { host.root, settings_text, "", 0, 0 };
	size_t size = parcel_size(&order);
	char *parcel = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (parcel == MAP_FAILED)
		return fail_os(err, "cannot map memory");
	struct boot_order *filled = parcel_fill(parcel, &order, BOOT_FOR_APP, getpid());
	filled->reply = (uint64_t)&reply;
	reply.state = REPLY_NONE;
	uint64_t mask = 0;
	RAW(rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof(mask));
	bool started = mprotect(parcel, size, PROT_READ | PROT_EXEC) == 0 &&
		       clone((int (*)(void *))(parcel + boot_image.entry), stack + STACK_BYTES,
			     CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SYSVSEM,
			     filled) > 0;
	RAW(rt_sigprocmask, SIG_SETMASK, &mask, 0, sizeof(mask));
	if (!started)
		return fail_os(err, "cannot start a thread to load the clients");
	while (__atomic_load_n(&reply.state, __ATOMIC_ACQUIRE) == REPLY_NONE)
		RAW(futex, &reply.state, FUTEX_WAIT, REPLY_NONE);
	private_calls = reply.calls;
	return reply.state == REPLY_DONE || fail(err, "%s", reply.message);
}

// Clients in libraries of their own get a private host, as they would from drrun.
static char *choose_host(struct error *err)
{
	scoped_memory char *program = proc_link(getpid(), "exe");
	char *text = settings_for_self(program ? program : program_invocation_name, err);
	struct settings settings;
	if (!text || !settings_parse(&settings, text, err)) {
		free(text);
		return NULL;
	}
	bool wants_private = settings.clients.count && !clients_are_linked();
	settings_free(&settings);
	if (!host.root)
		host.root = find_root();
	if (wants_private && !private_calls && !boot_private_host(text, err)) {
		free(text);
		return NULL;
	}
	calls = wants_private ? private_calls : &app_calls;
	const uint64_t routines[APP_ROUTINES] = {
		(uint64_t)dr_app_setup,
		(uint64_t)dr_app_cleanup,
		(uint64_t)dr_app_start,
		(uint64_t)dr_app_stop,
		(uint64_t)dr_app_take_over,
		(uint64_t)dr_app_setup_and_start,
		(uint64_t)dr_app_stop_and_cleanup,
		(uint64_t)dr_app_stop_and_cleanup_with_stats,
		(uint64_t)dr_app_running_under_dynamorio,
	};
	memcpy(calls->routines, routines, sizeof(routines));
	return text;
}

// Under drrun, the program's copy of this library has nothing to do.
static bool is_under_another(void)
{
	struct host_facts facts;
	return !calls->is_set_up() && cpu_can_write_gs() && read_gs() && host_describe(getpid(), &facts);
}

static int make_request(const char *routine, struct app_request *request)
{
	if (is_under_another()) {
		request->is_running = true;
		return 0;
	}
	int saved_errno = errno;
	bool is_new = (request->steps & APP_SET_UP) && !calls->is_set_up();
	scoped_memory char *text = is_new ? choose_host(&request->err) : NULL;
	request->settings_text = text;
	bool ok = !is_new || text;
	if (ok && request->steps == APP_START && !calls->is_set_up())
		ok = fail(&request->err, "dr_app_setup() must come first");
	ok = ok && calls->carry_out(request);
	if (!ok)
		dprintf(STDERR_FILENO, "stylet: %s: %s\n", routine, request->err.message);
	errno = saved_errno;
	return ok ? 0 : -1;
}

// One routine at a time, and no fork in the midst of one.
static pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void take_turn(void)
{
	pthread_mutex_lock(&turn);
}

static void end_turn(void)
{
	pthread_mutex_unlock(&turn);
}

static void forget_turn(void)
{
	turn = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

static void watch_forks(void)
{
	pthread_atfork(take_turn, end_turn, forget_turn);
}

static int request(const char *routine, struct app_request *request)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	// A callback must not wait for a stop, which waits for it.
	struct host_thread *thread = thread_current();
	if (thread && !thread_view(thread)->stack_top && !request->steps)
		return make_request(routine, request);
	pthread_once(&once, watch_forks);
	take_turn();
	int result = make_request(routine, request);
	end_turn();
	return result;
}

#define REQUEST(...) request(__func__, &(struct app_request){ __VA_ARGS__ })

int dr_app_setup(void)
{
	return REQUEST(.steps = APP_SET_UP);
}

int dr_app_cleanup(void)
{
	return REQUEST(.steps = APP_CLEAN_UP);
}

void dr_app_start(void)
{
	REQUEST(.steps = APP_START);
}

void dr_app_stop(void)
{
	REQUEST(.steps = APP_STOP);
}

void dr_app_take_over(void)
{
	REQUEST(.steps = APP_SET_UP | APP_START | APP_FOR_GOOD);
}

// drrun -static sets this.
static __attribute__((constructor)) void take_over_if_asked(void)
{
	const char *wish = secure_getenv("DYNAMORIO_TAKEOVER_IN_INIT");
	if (wish && strcmp(wish, "1") == 0)
		dr_app_take_over();
}

int dr_app_setup_and_start(void)
{
	return REQUEST(.steps = APP_SET_UP | APP_START);
}

void dr_app_stop_and_cleanup(void)
{
	REQUEST(.steps = APP_STOP | APP_CLEAN_UP);
}

void dr_app_stop_and_cleanup_with_stats(dr_stats_t *drstats)
{
	REQUEST(.steps = APP_STOP | APP_CLEAN_UP, .stats = drstats);
}

bool dr_app_running_under_dynamorio(void)
{
	struct app_request question = { 0 };
	request(__func__, &question);
	return question.is_running;
}

void *dr_app_handle_mbr_target(void *target)
{
	return target;
}
