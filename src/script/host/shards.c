// The threads' shards: their gates, folding them into the globals, and freeing those of a dead process.
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/aggregate.h"
#include "runtime/lock.h"
#include "runtime/queue.h"
#include "script/host/state.h"

// A thread that was stopped in a handler holds up every other while it is waited for, so only the first wait
// for it is long.
#define BUSY_PATIENCE_NS (2 * SECOND_NS)
#define OVERDUE_PATIENCE_NS (SECOND_NS / 100)

enum { STORE_DELAY_NS = 10000 };

static uint32_t shards_used(const struct script_host *host)
{
	uint32_t used = READ_ONCE(host->context.shared->shards_used);
	return used < SHARD_LIMIT ? used : SHARD_LIMIT;
}

static struct shard *shard_at(const struct script_host *host, uint32_t index)
{
	const struct shared_layout *layout = host->context.layout;
	return (struct shard *)((uint8_t *)host->context.shared + layout->shards +
				(size_t)index * layout->shard_bytes);
}

static bool refers_to_sharded(const struct script *script, const struct ir_instruction *instruction)
{
	bool is_access =
		instruction->op == IR_ADDRESS || instruction->op == IR_LOAD || instruction->op == IR_STORE;
	if (!is_access || instruction->space != IR_IN_GLOBALS)
		return false;
	vector_each(global, &script->sharded) {
		if (instruction->offset - global->global_offset < global->bytes)
			return true;
	}
	return false;
}

bool *find_shard_users(const struct script *script)
{
	size_t count = script->program.functions.count;
	bool *uses = allocate(count + 1, sizeof(bool));
	VECTOR(uint32_t) found = { 0 }, *callers = allocate(count + 1, sizeof(*callers));
	for (uint32_t i = 0; i < count; i++) {
		vector_each(instruction, &script->program.functions.items[i].code) {
			if (instruction->op == IR_CALL)
				vector_push(&callers[instruction->index], i);
			uses[i] = uses[i] || refers_to_sharded(script, instruction);
		}
		if (uses[i])
			vector_push(&found, i);
	}
	for (size_t i = 0; i < found.count; i++) {
		uint32_t callee = found.items[i];
		vector_each(caller, &callers[callee]) {
			if (!uses[*caller])
				vector_push(&found, *caller);
			uses[*caller] = true;
		}
	}
	for (size_t i = 0; i < count; i++)
		vector_free(&callers[i]);
	free(callers);
	vector_free(&found);
	return uses;
}

void gates_set(struct script_host *host, enum gate gate)
{
	// A thread that takes a shard too late to be counted here finds the new gate in the header.
	PUBLISH(host->context.shared->gate, gate);
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	for (uint32_t i = 0, used = shards_used(host); i < used; i++) {
		// A gate that its own thread has closed stays closed.
		uint8_t *own = &shard_at(host, i)->gate,
			expected = gate == GATE_OPEN ? GATE_PAUSED : GATE_OPEN;
		if (gate == GATE_CLOSED)
			PUBLISH(*own, GATE_CLOSED);
		else
			__atomic_compare_exchange_n(own, &expected, (uint8_t)gate, false, __ATOMIC_SEQ_CST,
						    __ATOMIC_RELAXED);
	}
}

// Returns how many shards are in use, whose `busy` can then be believed.
static uint32_t await_stores(const struct script_host *host)
{
	uint32_t used = shards_used(host);
	if (used)
		syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL_EXPEDITED, 0, 0);
	// The barrier passes over a process that was attached with several threads. There a store of `busy`
	// has reached memory long before this is over.
	for (int64_t until = monotonic_ns() + STORE_DELAY_NS; used && monotonic_ns() < until;)
		continue;
	return used;
}

bool shards_are_idle_by(struct script_host *host, int64_t deadline)
{
	unsigned round = 0;
	host->deadline = deadline;
	for (uint32_t i = 0, used = await_stores(host); i < used; i++) {
		while (READ_ONCE(shard_at(host, i)->busy))
			if (!host_pause(&host->context, round++))
				return false;
		host->overdue[i] = false;
	}
	return true;
}

void shards_await_idle(struct script_host *host)
{
	uint32_t used = await_stores(host);
	struct patience patience = { 0 };
	unsigned round = 0;
	for (uint32_t i = 0; i < used; i++) {
		int64_t most = host->overdue[i] ? OVERDUE_PATIENCE_NS : BUSY_PATIENCE_NS;
		bool busy;
		while ((busy = READ_ONCE(shard_at(host, i)->busy)) &&
		       patience_spend(&patience, monotonic_ns()) < most)
			host_pause(&host->context, round++);
		host->overdue[i] = busy;
	}
}

static void move_aggregate(struct script_host *host, struct shard *shard,
			   const struct sharded_global *sharded)
{
	shard_settle(shard, host->script->program.shard_value_bytes);
	aggregate_move((void *)(host->context.globals + sharded->global_offset),
		       (void *)(shard->values + sharded->shard_offset), sharded->bytes);
}

void shards_fold(struct script_host *host)
{
	uint32_t used = shards_used(host);
	for (size_t index = 0; index < host->script->sharded.count; index++) {
		const struct sharded_global *sharded = &host->script->sharded.items[index];
		void *global = host->context.globals + sharded->global_offset;
		uint64_t total = 0;
		for (uint32_t i = 0; i < used; i++) {
			void *part = shard_at(host, i)->values + sharded->shard_offset;
			if (!sharded->is_aggregate)
				total += READ_ONCE(*(uint64_t *)part);
			else if (!host->overdue[i] || host->frozen)
				move_aggregate(host, shard_at(host, i), sharded);
		}
		// A lone `add` passes no gate, so a counter is only ever read.
		if (!sharded->is_aggregate) {
			*(uint64_t *)global += total - host->counter_totals[index];
			host->counter_totals[index] = total;
		}
	}
}

static bool is_held_by(const struct script_host *host, const struct script_lock *lock,
		       uint32_t process_number)
{
	uint32_t shard = lock_holder(lock) - 1;
	return shard < SHARD_LIMIT && READ_ONCE(host->context.shared->shard_owners[shard]) == process_number;
}

void script_host_release(struct script_host *host, uint32_t process_number)
{
	struct output_queue *queue = queue_of(&host->context);
	if (is_held_by(host, &queue->lock, process_number)) {
		PUBLISH(queue->finished, READ_ONCE(queue->written));
		PUBLISH(queue->lock.owner, 0);
	}
	struct script_lock *locks = (struct script_lock *)host->context.globals;
	for (uint32_t i = 0; i < host->script->lock_count; i++) {
		if (is_held_by(host, &locks[i], process_number))
			PUBLISH(locks[i].owner, 0);
	}
	uint32_t *owners = host->context.shared->shard_owners;
	for (uint32_t i = 0, used = shards_used(host); i < used; i++) {
		if (READ_ONCE(owners[i]) != process_number)
			continue;
		PUBLISH(shard_at(host, i)->busy, 0);
		PUBLISH(owners[i], 0);
	}
}
