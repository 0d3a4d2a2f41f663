// Follows the program through fork and exec.
#include <fcntl.h>

#include "base/scoped.h"
#include "client/boot/raw.h"
#include "client/host/core/heap.h"
#include "client/host/libc.h"
#include "client/host/nudges.h"
#include "client/host/recovery.h"
#include "client/host/threads.h"
#include "client/inject/inject.h"
#include "client/lifecycle/events.h"
#include "client/lifecycle/internal.h"
#include "process/launch.h"

static void before_fork(void *user)
{
	(void)user;
	libc_streams_flush();
	host_lock();
	heap_hold();
}

void following_before_fork(void)
{
	thread_call_freely(before_fork, NULL);
}

static void after_fork(void *user)
{
	bool is_child = *(bool *)user;
	heap_release();
	if (is_child) {
		host.pid = (pid_t)thread_view(thread_self())->context.pid;
		*thread_ptracer(thread_self()) = 0;
		world_after_fork();
		thread_self()->injector = NULL;
		thread_self()->exec_hash = 0;
		libc_threads_after_fork();
		libc_streams_after_fork();
		sites_after_fork();
		threads_after_fork();
		ending_release();
		if (host.engine->forked)
			host.engine->forked();
	}
	host_unlock();
	if (!is_child)
		return;
	events_after_fork();
	nudges_after_fork();
	events_forked(thread_self());
}

void following_after_fork(bool is_child)
{
	thread_call_freely(after_fork, &is_child);
}

struct exec {
	int directory;
	const char *path;
	char *const *environment;
	char *settings_text;
	struct error err;
};

// The environment may be a bad pointer, for which the exec will fail.
static void find_settings(void *user)
{
	struct exec *exec = user;
	char *const nothing[] = { NULL };
	// A linked host's clients are part of the program that is about to go.
	bool follows = host.settings.options.follow_children && host.is_private;
	exec->settings_text = settings_for_exec(
		exec->path, getpid(), exec->environment ? exec->environment : nothing,
		host.config_folder ? host.config_folder : "", host.settings_text, follows, &exec->err);
}

static bool can_follow(const char *path, struct error *err)
{
	static const int16_t needed[] = { __NR_clone,          __NR_ptrace,     __NR_prctl,
					  __NR_wait4,          __NR_mmap,       __NR_mremap,
					  __NR_futex,          __NR_arch_prctl, __NR_sigaltstack,
					  __NR_memfd_create,   __NR_pwrite64,   __NR_membarrier,
					  __NR_rt_sigtimedwait };
	for (size_t i = 0; i < COUNT(needed); i++)
		if (!host_may_call(needed[i]))
			return fail(err, "the program's seccomp filter forbids what a host needs");
	return !gains_rights(path) || fail(err, "it is setuid or has capabilities, which it would lose");
}

static void give_up_exec(void *user)
{
	struct host_thread *thread = user;
	if (thread->injector)
		inject_cancel(thread->injector);
	thread->injector = NULL;
	world_exec_failed(thread);
}

static bool start_injector(struct host_thread *thread, const char *settings_text, struct error *err)
{
	// The child of a vfork is a process by itself.
	if (!thread->is_sharer) {
		host_lock();
		world_exec_begins(thread);
		host_unlock();
	}
	struct host_order order = { host.root, settings_text, host.config_folder ? host.config_folder : "", 0,
				    *thread_ptracer(thread) };
	if ((thread->injector = inject_at_exec(&order, err)))
		return true;
	give_up_exec(thread);
	// The program is drrun or the like, and brings a host of its own.
	return inject_is_under_way();
}

static void before_exec(void *user)
{
	struct exec *exec = user;
	struct host_thread *thread = thread_self();
	give_up_exec(thread);
	libc_streams_flush();
	if (!host.root || !host_may_call(__NR_openat))
		return;
	scoped_memory char *link = text_format("fd/%d", exec->directory);
	scoped_memory char *folder =
		exec->directory != AT_FDCWD && *exec->path != '/' ? proc_link(getpid(), link) : NULL;
	scoped_memory char *path =
		text_format("%s%s%s", folder ? folder : "", folder && *exec->path ? "/" : "", exec->path);
	exec->path = path;
	exec->err.message[0] = 0;
	host_try(find_settings, exec);
	scoped_memory char *text = exec->settings_text;
	if (text && can_follow(path, &exec->err) && start_injector(thread, text, &exec->err))
		return;
	if (exec->err.message[0])
		host_tell(SEVERITY_WARNING, "%s runs natively: %s", path, exec->err.message);
}

void following_before_exec(int directory, const char *path, uint64_t environment)
{
	// A signal that comes meanwhile makes the call start again, so the second time must be quick.
	uint64_t hash = environment + (uint64_t)directory;
	for (const char *at = path; *at; at++)
		hash = hash * 131 + (uint8_t)*at;
	if (hash == thread_self()->exec_hash)
		return;
	thread_self()->exec_hash = hash;
	struct exec exec;
	exec.directory = directory;
	exec.path = path;
	exec.environment = (char *const *)environment;
	exec.settings_text = NULL;
	thread_call_freely(before_exec, &exec);
}

void following_exec_failed(void)
{
	thread_self()->exec_hash = 0;
	if (thread_self()->injector)
		thread_call_freely(give_up_exec, thread_self());
}
