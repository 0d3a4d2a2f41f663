#include "runtime/lock.h"

#include <linux/futex.h>

#include "runtime/calls.h"
#include "runtime/queue.h"

// Most holds end within this many rounds, and are not worth a mark or a look at the clock.
enum { BRIEF_ROUNDS = 16 };

static void mark_hold(struct script_lock *lock, uint32_t word, int64_t now)
{
	uint32_t marked = word | (uint32_t)(now >> 8) << LOCK_NAME_BITS | 1U << 31;
	PUBLISH(lock->stuck, 0);
	__atomic_compare_exchange_n(&lock->owner, &word, marked, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

bool pause_for_output(struct script_context *context, unsigned round)
{
	struct shared_header *shared = context->shared;
	return host_pause(context, round) ||
	       !(READ_ONCE(shared->frozen) || READ_ONCE(shared->controller) & FUTEX_OWNER_DIED);
}

bool lock_wait(struct script_context *context, struct script_lock *lock)
{
	struct output_queue *queue = queue_of(context);
	struct patience patience = { 0 };
	uint32_t watched = 0;
	uint64_t read = 0;
	for (unsigned round = 0;; round++) {
		uint32_t word = READ_ONCE(lock->owner);
		if (!word && lock_try(context, lock))
			return true;
		if (word && word == READ_ONCE(lock->stuck))
			return false;
		if (word && round >= BRIEF_ROUNDS) {
			int64_t now = host_clock(context);
			if (!(word >> LOCK_NAME_BITS))
				mark_hold(lock, word, now);
			// A holder that waits for room in the queue has its own limit, and is not stuck.
			bool printing = lock_holder(&queue->lock) == lock_holder(lock);
			uint64_t read_now = printing ? READ_ONCE(queue->read) : 0;
			if (word != watched || read_now != read || !(word >> LOCK_NAME_BITS))
				patience.waited = 0;
			watched = word;
			read = read_now;
			if (patience_spend(&patience, now) >
			    LOCK_PATIENCE_NS + (printing ? OUTPUT_PATIENCE_NS : 0)) {
				PUBLISH(lock->stuck, word);
				return false;
			}
		}
		if (!(lock == &queue->lock ? pause_for_output(context, round) : host_pause(context, round)))
			return false;
	}
}

int64_t runtime_lock(struct script_context *context, int64_t index)
{
	struct script_lock *lock = (struct script_lock *)context->globals + index;
	bool held = lock_wait(context, lock);
	// A hit that was still waiting when the script stopped comes after the end: it neither runs nor is
	// lost.
	if (READ_ONCE(context->shared->state) != RUN_ACTIVE) {
		if (held)
			PUBLISH(lock->owner, 0);
		return 0;
	}
	if (!held)
		count_loss(context->shared, LOSS_LOCK);
	return held;
}
