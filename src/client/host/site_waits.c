// Waits for other threads to leave their hits, which take no lock and no fence.
#include <linux/membarrier.h>
#include <sched.h>

#include "base/clock.h"
#include "client/boot/raw.h"
#include "client/host/core/lock.h"
#include "client/host/site_table.h"
#include "client/host/threads.h"
#include "process/procfs.h"

uint32_t sites_awaiters;

struct hitter {
	struct host_thread *thread;
	uint64_t hits;
	int64_t cpu_ns;
};

typedef VECTOR(struct hitter) hitters;

static void note_hitter(struct host_thread *thread, void *user)
{
	uint64_t hits = __atomic_load_n(&thread->hits, __ATOMIC_ACQUIRE);
	if (hits % 2 && thread != thread_current())
		vector_push((hitters *)user, (struct hitter){ thread, hits, 0 });
}

// One that sleeps, or has run for long, is past the few instructions between the list and the client's code.
static bool has_begun_action(struct hitter *hitter)
{
	enum { THREAD_CLOCK = 6 };
	struct process_status status;
	if (!host_may_call(__NR_openat) || !proc_status(hitter->thread->tid, &status) || status.state == 'S')
		return true;
	int64_t cpu_ns = clock_ns((clockid_t)(~(unsigned)hitter->thread->tid << 3 | THREAD_CLOCK));
	hitter->cpu_ns = hitter->cpu_ns ? hitter->cpu_ns : cpu_ns;
	return cpu_ns - hitter->cpu_ns > 5 * NS_PER_MS;
}

static bool await_hitter(struct hitter *hitter)
{
	const struct host_thread *thread = hitter->thread;
	for (int64_t next_look = monotonic_ns() + NS_PER_MS;
	     __atomic_load_n(&thread->hits, __ATOMIC_ACQUIRE) == hitter->hits;) {
		if (__atomic_load_n(&thread->is_awaiting, __ATOMIC_ACQUIRE))
			return false;
		if (monotonic_ns() > next_look) {
			if (has_begun_action(hitter))
				return false;
			next_look = monotonic_ns() + NS_PER_MS;
		}
		if (host_may_call(__NR_sched_yield))
			sched_yield();
	}
	return true;
}

bool sites_await_others(struct host_thread *self)
{
	hitters found = { 0 };
	host_lock();
	bool has_others = host.stage == HOST_RUNNING && threads_count(false) > (self && !self->is_ours);
	if (has_others && host_may_call(__NR_membarrier))
		RAW(membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED);
	if (has_others)
		threads_visit(note_hitter, &found);
	host_unlock();

	bool have_left = true;
	if (self)
		__atomic_store_n(&self->is_awaiting, true, __ATOMIC_RELEASE);
	__atomic_fetch_add(&sites_awaiters, found.count != 0, __ATOMIC_RELAXED);
	vector_each(hitter, &found)
		have_left &= await_hitter(hitter);
	__atomic_fetch_sub(&sites_awaiters, found.count != 0, __ATOMIC_RELAXED);
	if (self)
		__atomic_store_n(&self->is_awaiting, false, __ATOMIC_RELEASE);
	vector_free(&found);
	return have_left;
}
