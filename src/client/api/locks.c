// Clients' locks. A fork leaves the child with locks whose holders are gone; each is mended at its next use,
// so that the fork need not touch them all.
#include <linux/futex.h>

#include "client/api/services.h"
#include "client/host/core/heap.h"
#include "client/host/core/lock.h"

#define WRITER 0x80000000U

// All three kinds. A writer holds `lock`, and so does a reader that has met one, for a moment.
struct client_lock {
	struct lock lock;
	uint32_t forks;
	uintptr_t owner;
	uint32_t depth;   // beyond the first
	uint32_t readers; // with WRITER if one waits or is in
	uint64_t hit;     // the owner's count of hits when it took the lock
	struct client_lock *next, **link;
};

static struct client_lock *all; // under host_lock()
static uint32_t forks;
static uintptr_t forker;
static struct lock mending;

static inline uintptr_t caller_identity(void)
{
	return (uintptr_t)calling_thread() ?: (uintptr_t)RAW(gettid);
}

void locks_after_fork(void)
{
	forks++;
	forker = caller_identity();
	mending = (struct lock){ 0 };
}

static __attribute__((noinline, cold)) void mend(struct client_lock *it)
{
	lock_take(&mending);
	if (it->forks != forks) {
		bool is_held = it->owner == forker;
		it->readers &= is_held ? WRITER : 0;
		if (!is_held)
			it->lock.state = it->depth = it->owner = 0;
		__atomic_store_n(&it->forks, forks, __ATOMIC_RELEASE);
	}
	lock_release(&mending);
}

static inline struct client_lock *usable(void *handle, const char *caller)
{
	struct client_lock *it = handle;
	if (!it)
		host_misuse("%s: the lock is NULL", caller);
	if (__atomic_load_n(&it->forks, __ATOMIC_ACQUIRE) != forks)
		mend(it);
	return it;
}

static inline bool is_mine(const struct client_lock *it)
{
	return __atomic_load_n(&it->owner, __ATOMIC_RELAXED) == caller_identity();
}

static inline void note_owner(struct client_lock *it)
{
	const struct host_thread *thread = calling_thread();
	it->hit = thread ? thread->hits : 0;
	__atomic_store_n(&it->owner, caller_identity(), __ATOMIC_RELAXED);
}

static inline bool try_to_take(struct client_lock *it)
{
	if (!lock_try(&it->lock))
		return false;
	note_owner(it);
	return true;
}

static inline void take(struct client_lock *it, const char *caller)
{
	if (try_to_take(it))
		return;
	if (is_mine(it))
		host_misuse("%s: this thread already holds the lock, and would wait for ever", caller);
	lock_wait(&it->lock);
	note_owner(it);
}

static inline struct client_lock *held(void *handle, const char *caller)
{
	struct client_lock *it = usable(handle, caller);
	if (!__atomic_load_n(&it->lock.state, __ATOMIC_RELAXED))
		host_misuse("%s: the lock is not held", caller);
	return it;
}

static inline void release(struct client_lock *it)
{
	__atomic_store_n(&it->owner, 0, __ATOMIC_RELAXED);
	lock_release(&it->lock);
}

static void *create(void)
{
	struct client_lock *it = dr_global_alloc(sizeof(*it));
	host_lock();
	*it = (struct client_lock){ .forks = forks, .next = all, .link = &all };
	if (all)
		all->link = &it->next;
	all = it;
	host_unlock();
	return it;
}

static void destroy(struct client_lock *it)
{
	host_lock();
	if ((*it->link = it->next))
		it->next->link = it->link;
	host_unlock();
	heap_free(it);
}

void locks_abandon(struct host_thread *thread, bool is_only_of_hit)
{
	for (struct client_lock *it = all; it; it = it->next) {
		if (it->owner != (uintptr_t)thread || (is_only_of_hit && it->hit != thread->hits))
			continue;
		it->depth = 0;
		__atomic_fetch_and(&it->readers, ~WRITER, __ATOMIC_RELEASE);
		release(it);
	}
}

#define LOCK_KIND(kind, parameter, self_owns)                \
	void *dr_##kind##_create(void)                       \
	{                                                    \
		return create();                             \
	}                                                    \
	void dr_##kind##_destroy(void *parameter)            \
	{                                                    \
		destroy(usable(parameter, __func__));        \
	}                                                    \
	bool dr_##kind##_mark_as_app(void *parameter)        \
	{                                                    \
		return usable(parameter, __func__);          \
	}                                                    \
	bool dr_##kind##_##self_owns(void *parameter)        \
	{                                                    \
		return is_mine(usable(parameter, __func__)); \
	}

LOCK_KIND(mutex, mutex, self_owns)
LOCK_KIND(recurlock, reclock, self_owns)
LOCK_KIND(rwlock, rwlock, self_owns_write_lock)

void dr_mutex_lock(void *mutex)
{
	take(usable(mutex, __func__), __func__);
}

bool dr_mutex_trylock(void *mutex)
{
	return try_to_take(usable(mutex, __func__));
}

void dr_mutex_unlock(void *mutex)
{
	release(held(mutex, __func__));
}

void dr_recurlock_lock(void *reclock)
{
	struct client_lock *it = usable(reclock, __func__);
	if (is_mine(it))
		it->depth++;
	else
		take(it, __func__);
}

bool dr_recurlock_trylock(void *reclock)
{
	struct client_lock *it = usable(reclock, __func__);
	return is_mine(it) ? ++it->depth : try_to_take(it);
}

void dr_recurlock_unlock(void *reclock)
{
	struct client_lock *it = usable(reclock, __func__);
	require(is_mine(it), "this thread does not hold the lock");
	if (it->depth)
		it->depth--;
	else
		release(it);
}

void dr_rwlock_read_lock(void *rwlock)
{
	struct client_lock *it = usable(rwlock, __func__);
	for (uint32_t seen = __atomic_load_n(&it->readers, __ATOMIC_RELAXED); !(seen & WRITER);)
		if (__atomic_compare_exchange_n(&it->readers, &seen, seen + 1, false, __ATOMIC_ACQUIRE,
						__ATOMIC_RELAXED))
			return;
	take(it, __func__);
	__atomic_add_fetch(&it->readers, 1, __ATOMIC_ACQUIRE);
	release(it);
}

void dr_rwlock_read_unlock(void *rwlock)
{
	struct client_lock *it = usable(rwlock, __func__);
	if (!(__atomic_load_n(&it->readers, __ATOMIC_RELAXED) & ~WRITER)) {
		// Readers are nameless, so a fork forgets the forking thread too.
		require(forks, "the lock is not held for reading");
		return;
	}
	if (__atomic_sub_fetch(&it->readers, 1, __ATOMIC_RELEASE) == WRITER)
		RAW(futex, &it->readers, FUTEX_WAKE_PRIVATE, 1);
}

void dr_rwlock_write_lock(void *rwlock)
{
	struct client_lock *it = usable(rwlock, __func__);
	take(it, __func__);
	__atomic_fetch_or(&it->readers, WRITER, __ATOMIC_ACQUIRE);
	for (uint32_t seen; (seen = __atomic_load_n(&it->readers, __ATOMIC_ACQUIRE)) != WRITER;)
		RAW(futex, &it->readers, FUTEX_WAIT_PRIVATE, seen);
}

bool dr_rwlock_write_trylock(void *rwlock)
{
	struct client_lock *it = usable(rwlock, __func__);
	if (!try_to_take(it))
		return false;
	uint32_t none = 0;
	if (__atomic_compare_exchange_n(&it->readers, &none, WRITER, false, __ATOMIC_ACQUIRE,
					__ATOMIC_RELAXED))
		return true;
	release(it);
	return false;
}

void dr_rwlock_write_unlock(void *rwlock)
{
	struct client_lock *it = held(rwlock, __func__);
	__atomic_store_n(&it->readers, 0, __ATOMIC_RELEASE);
	release(it);
}

void *dr_event_create(void)
{
	uint32_t *is_signalled = dr_global_alloc(sizeof(*is_signalled));
	*is_signalled = 0;
	return is_signalled;
}

bool dr_event_destroy(void *event)
{
	heap_free(event);
	return event;
}

bool dr_event_wait(void *event)
{
	require(event, "the event is NULL");
	while (!__atomic_exchange_n((uint32_t *)event, 0, __ATOMIC_ACQUIRE))
		RAW(futex, event, FUTEX_WAIT_PRIVATE, 0);
	return true;
}

bool dr_event_signal(void *event)
{
	require(event, "the event is NULL");
	if (!__atomic_exchange_n((uint32_t *)event, 1, __ATOMIC_RELEASE))
		RAW(futex, event, FUTEX_WAKE_PRIVATE, 1);
	return true;
}

bool dr_event_reset(void *event)
{
	require(event, "the event is NULL");
	__atomic_store_n((uint32_t *)event, 0, __ATOMIC_RELAXED);
	return true;
}
