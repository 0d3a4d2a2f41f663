#include "agent/core/threads.h"

#include "agent/core/arenas.h"
#include "agent/core/events.h"
#include "agent/core/mailbox.h"
#include "agent/core/system.h"

// The agent's and the runtime's own frames, beside what generated code needs.
enum { STACK_RESERVE = 32 * 1024 };

static size_t block_bytes(void)
{
	uint64_t stacks = agent.signal_stack_bytes + STACK_RESERVE + agent.script->stack_bytes;
	return (sizeof(struct block) + stacks + PAGE_BYTES - 1) & -PAGE_BYTES;
}

// A client may use any amount of stack, so a hosted thread's has a guard.
static struct block *map_block(void)
{
	if (!agent.host)
		return map_memory(block_bytes());
	char *page = map_memory(GS_THREAD + block_bytes());
	struct block *block = page ? (struct block *)(page + GS_THREAD) : NULL;
	if (block)
		SYS(mprotect, (uint64_t)block->signal_stack + agent.signal_stack_bytes, PAGE_BYTES,
		    PROT_NONE);
	return block;
}

static struct shard *shard_of(struct thread *thread)
{
	return (struct shard *)block_of(thread)->head.shard;
}

void threads_prepare_idle(void)
{
	idle_block.thread.view.self = &idle_block.thread;
	idle_block.thread.actions = &agent.actions;
	shard_of(&idle_block.thread)->gate = GATE_CLOSED;
}

static int claim_shard(void)
{
	struct shared_header *shared = agent.shared;
	for (uint32_t i = 0; i < SHARD_LIMIT && agent.process_number; i++) {
		uint32_t unowned = 0;
		if (shared->shard_owners[i] ||
		    !__atomic_compare_exchange_n(&shared->shard_owners[i], &unowned, agent.process_number,
						 false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
			continue;
		uint32_t used = shared->shards_used;
		while (used <= i && !__atomic_compare_exchange_n(&shared->shards_used, &used, i + 1, false,
								 __ATOMIC_SEQ_CST, __ATOMIC_RELAXED))
			continue;
		return (int)i;
	}
	return -1;
}

// With no descriptor, the way to a later part of the shared file is to duplicate the mapping of its first
// shard at a greater length. Only the wanted end is kept, so the shards take little address space.
static bool map_shard(struct thread *thread, uint64_t index)
{
	uint64_t bytes = agent.script->layout.shard_bytes, before = index * bytes;
	int64_t all = SYS(mremap, (uint64_t)shared_part(agent.script->layout.shards), 0, before + bytes,
			  MREMAP_MAYMOVE);
	if (all < 0)
		return false;
	bool moved = SYS(mremap, all + before, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
			 (uint64_t)shard_of(thread)) >= 0;
	if (before || !moved)
		SYS(munmap, all, moved ? before : before + bytes);
	return moved;
}

static bool own_shard(struct thread *thread)
{
	if (agent.host || (thread->has_shard && thread->shard_process == agent.process_number))
		return true;
	int index = claim_shard();
	thread->has_shard = index >= 0 && map_shard(thread, index);
	if (index >= 0 && !thread->has_shard)
		__atomic_store_n(&agent.shared->shard_owners[index], 0, __ATOMIC_RELEASE);
	thread->shard_process = agent.process_number;
	thread->view.context.lock_name = (uint64_t)index + 1;
	return thread->has_shard;
}

static struct block *take_block(void)
{
	agent_lock();
	uint32_t index = 0;
	while (index < agent.block_count && __atomic_load_n(&agent.block_taken[index], __ATOMIC_ACQUIRE))
		index++;
	if (index == agent.block_count && index < SHARD_LIMIT && index < agent.script->most_threads) {
		agent_blocks[index] = map_block();
		agent.block_count += agent_blocks[index] != NULL;
	}
	struct block *block = index < agent.block_count ? agent_blocks[index] : NULL;
	if (block) {
		agent.block_taken[index] = 1;
		block->head.thread.index = index;
	}
	agent_unlock();
	return block;
}

struct thread *thread_take(void)
{
	struct block *block = take_block();
	if (!block)
		return NULL;
	struct thread *thread = &block->head.thread;
	if (!own_shard(thread)) {
		thread_give_back(thread);
		return NULL;
	}
	thread->view = (struct thread_view){
		.self = thread,
		.services = agent.services,
		.stack_top = (uint64_t)block + block_bytes(),
		.calls_top = block->calls,
		.calls_limit = block->calls + CALL_STACK_BYTES,
		.context = { .shared = agent.shared,
			     .layout = &agent.script->layout,
			     .globals = shared_part(agent.script->layout.globals),
			     .constants = (const uint8_t *)script_part(agent.script->constants),
			     .lock_name = thread->view.context.lock_name },
	};
	thread->stack_end = thread->view.stack_top;
	if (agent.host)
		memset((char *)block - GS_THREAD, 0, GS_THREAD);
	block->head.signal_top = (uint64_t)block->signal_stack + agent.signal_stack_bytes;
	events_forget(thread);
	thread->actions = &agent.actions;
	thread->alternate_stack = (stack_t){ .ss_flags = SS_DISABLE };
	thread->blocked = thread->really_blocked = thread->slots_taken = thread->slots_ready = 0;
	memset(thread->samples_taken, 0, sizeof(thread->samples_taken));
	thread->pending = PENDING_NOTHING;
	thread->is_lent = thread->is_sharer = thread->has_ended = thread->is_blind = false;
	return thread;
}

void thread_give_back(struct thread *thread)
{
	events_end(thread);
	__atomic_store_n(&agent.block_taken[thread->index], 0, __ATOMIC_RELEASE);
}

static void learn_ids(struct thread *thread)
{
	int64_t pid = SYS(getpid, 0), tid = SYS(gettid, 0);
	thread->view.context.pid = pid < 0 ? -1 : pid;
	thread->view.context.tid = tid < 0 ? -1 : tid;
}

bool thread_enter(struct thread *thread)
{
	stack_t ours = { .ss_sp = block_of(thread)->signal_stack, .ss_size = agent.signal_stack_bytes };
	bool entered = SYS(sigaltstack, (uint64_t)&ours) == 0;
	if (!entered || thread->is_blind)
		count_loss(LOSS_THREAD);
	if (!entered)
		arenas_disarm_traps();
	learn_ids(thread);
	gate_refresh(thread);
	set_gs(entered ? thread : &idle_block.thread);
	return entered;
}

void thread_leave(struct thread *thread)
{
	events_end(thread);
	SYS(sigaltstack, (uint64_t)&thread->alternate_stack);
	set_gs(&idle_block.thread);
}

bool threads_after_fork(struct thread *thread)
{
	for (uint32_t i = 0; i < agent.block_count; i++)
		agent.block_taken[i] = i == thread->index;
	events_forget(thread);
	learn_ids(thread);
	agent.beginners = 0;
	int64_t number = mailbox_ask(thread, &(struct agent_request){ .kind = REQUEST_FORKED }, NULL);
	__atomic_fetch_sub(&agent.shared->forks_unheard, 1, __ATOMIC_SEQ_CST);
	agent.process_number = number > 0 ? (uint32_t)number : 0;
	if (!own_shard(thread))
		return false;
	gate_refresh(thread);
	return true;
}

uint32_t threads_alive(void)
{
	uint32_t count = 0;
	for (uint32_t i = 0; i < agent.block_count; i++)
		count += agent.block_taken[i];
	return count;
}

bool threads_release(void)
{
	for (uint32_t i = 0; i < agent.block_count; i++)
		if (agent.block_taken[i] && agent_blocks[i]->head.thread.is_sharer)
			return false;
	// Blocks mostly lie each below the one before, and the controller steps through every system call.
	for (uint64_t size = block_bytes(); agent.block_count;) {
		uint64_t start = (uint64_t)agent_blocks[agent.block_count - 1], end = start;
		for (; agent.block_count && (uint64_t)agent_blocks[agent.block_count - 1] == end; end += size)
			agent.block_taken[--agent.block_count] = 0;
		SYS(munmap, start, end - start);
	}
	return true;
}

void gate_refresh(struct thread *thread)
{
	// If the controller changes the run's gate meanwhile, it may or may not come by this shard
	// afterwards.
	uint32_t gate;
	do {
		gate = __atomic_load_n(&agent.shared->gate, __ATOMIC_SEQ_CST);
		bool is_shut = thread->is_blind || thread->really_blocked || !controller_is_alive();
		__atomic_store_n(&shard_of(thread)->gate, is_shut ? GATE_CLOSED : gate, __ATOMIC_SEQ_CST);
	} while (gate != __atomic_load_n(&agent.shared->gate, __ATOMIC_SEQ_CST));
}

void gate_await(struct thread *thread)
{
	// A pause is over in microseconds. One that lasts for seconds means a controller that is stopped.
	enum { MOST_ROUNDS = 120000 };
	const uint8_t *gate = &shard_of(thread)->gate;
	for (unsigned round = 0; __atomic_load_n(gate, __ATOMIC_ACQUIRE) == GATE_PAUSED; round++) {
		if (round == MOST_ROUNDS) {
			thread->is_blind = true;
			count_loss(LOSS_THREAD);
		}
		if (thread->is_blind || !controller_is_alive())
			gate_refresh(thread);
		back_off(round);
	}
}

bool gate_pass(struct thread *thread)
{
	volatile struct shard *shard = shard_of(thread);
	if (agent.host)
		return thread->view.stack_top;
	for (;;) {
		shard->busy = 1;
		uint8_t gate = shard->gate;
		if (gate == GATE_OPEN)
			return true;
		shard->busy = 0;
		if (gate != GATE_PAUSED)
			return false;
		gate_await(thread);
	}
}

void gate_leave(struct thread *thread)
{
	__atomic_store_n(&shard_of(thread)->busy, 0, __ATOMIC_RELEASE);
}
