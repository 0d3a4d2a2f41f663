// The program's threads are stopped outside our code when the signals are let go. Our own are not, and so are
// counted.
#include "client/host/fault_signals.h"

#include "base/clock.h"
#include "client/host/core/lock.h"
#include "protocol/hosted.h"

static struct lock lock;
static bool are_kept;
static unsigned borrowers, pins;

static void give_back_if_unused(void)
{
	lock_take(&lock);
	if (!are_kept && !__atomic_load_n(&borrowers, __ATOMIC_SEQ_CST))
		host.agent->give_back_faults();
	lock_release(&lock);
}

void fault_signals_keep(uint64_t others)
{
	lock_take(&lock);
	host.agent->take_signals(others);
	__atomic_store_n(&are_kept, true, __ATOMIC_SEQ_CST);
	lock_release(&lock);
}

void fault_signals_let_go(void)
{
	__atomic_store_n(&are_kept, false, __ATOMIC_SEQ_CST);
	// A fork may have left the thread with the pin behind.
	for (int64_t deadline = monotonic_ns() + NS_PER_SECOND;
	     __atomic_load_n(&pins, __ATOMIC_SEQ_CST) && monotonic_ns() < deadline;)
		sleep_ns(NS_PER_MS / 10);
	give_back_if_unused();
}

bool fault_signals_borrow(const struct host_thread *thread)
{
	if (!thread->is_ours && __atomic_load_n(&are_kept, __ATOMIC_RELAXED))
		return false;
	__atomic_fetch_add(&borrowers, 1, __ATOMIC_SEQ_CST);
	if (!__atomic_load_n(&are_kept, __ATOMIC_SEQ_CST)) {
		lock_take(&lock);
		host.agent->take_faults();
		lock_release(&lock);
	}
	return true;
}

void fault_signals_return(void)
{
	if (!__atomic_sub_fetch(&borrowers, 1, __ATOMIC_SEQ_CST) &&
	    !__atomic_load_n(&are_kept, __ATOMIC_SEQ_CST))
		give_back_if_unused();
}

bool fault_signals_pin(const struct host_thread *thread)
{
	if (thread->is_ours)
		__atomic_fetch_add(&pins, 1, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&are_kept, __ATOMIC_SEQ_CST))
		return true;
	fault_signals_unpin(thread);
	return false;
}

void fault_signals_unpin(const struct host_thread *thread)
{
	if (thread->is_ours)
		__atomic_fetch_sub(&pins, 1, __ATOMIC_SEQ_CST);
}
