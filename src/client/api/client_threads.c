// Clients' own threads.
#include <errno.h>
#include <setjmp.h>

#include "base/clock.h"
#include "client/api/services.h"
#include "client/host/threads.h"

struct client_thread {
	void (*run)(void *user);
	void *user;
	unsigned generation;
	jmp_buf end;
};

// Counts the times that the clients have ended.
static unsigned generation;

void client_threads_dismiss(void)
{
	__atomic_add_fetch(&generation, 1, __ATOMIC_RELEASE);
}

static void run_client_thread(void *user)
{
	struct client_thread *thread = api_of(thread_self())->client_thread = user;
	if (!_setjmp(thread->end)) {
		while (__atomic_load_n(&host.stage, __ATOMIC_ACQUIRE) == HOST_SETTING_UP)
			dr_sleep(1);
		thread->run(thread->user);
	}
	api_of(thread_self())->client_thread = NULL;
	free(user);
}

bool dr_create_client_thread(void (*func)(void *param), void *arg)
{
	require(func, "the function is NULL");
	require(host.stage != HOST_ABSENT,
		"it is for clients, not for a program that uses the library alone");
	struct client_thread *thread = allocate(1, sizeof(*thread));
	*thread = (struct client_thread){ .run = func, .user = arg, .generation = generation };
	if (thread_spawn(run_client_thread, thread))
		return true;
	free(thread);
	return false;
}

bool dr_client_thread_set_suspendable(bool suspendable)
{
	const struct host_thread *thread = calling_thread();
	return thread && thread->is_ours && !suspendable;
}

void dr_sleep(int time_ms)
{
	struct timespec left = timespec_of(time_ms * NS_PER_MS);
	while (RAW(nanosleep, &left, &left) == -EINTR)
		continue;
	struct host_thread *self = calling_thread();
	struct client_thread *thread = self ? api_of(self)->client_thread : NULL;
	if (thread && thread->generation != __atomic_load_n(&generation, __ATOMIC_ACQUIRE))
		_longjmp(thread->end, 1);
}
