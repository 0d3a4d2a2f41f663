#include "agent/core/agent.h"

#include "agent/core/system.h"

struct agent agent;
uint8_t syscall_filter[256];
struct block *agent_blocks[SHARD_LIMIT];
struct agent_status agent_status;
struct block_head idle_block;

#define SAME(left, right) _Static_assert((size_t)(left) == (size_t)(right), #left)
SAME(THREAD_AT_GS, GS_THREAD);
SAME(offsetof(struct block_head, shard), GS_SHARD - GS_THREAD);
SAME(offsetof(struct block_head, signal_top), THREAD_SIGNAL_TOP);
SAME(offsetof(struct thread_view, self), THREAD_SELF);
SAME(offsetof(struct thread_view, stack_top), THREAD_STACK_TOP);
SAME(offsetof(struct thread_view, program_sp), THREAD_PROGRAM_SP);
SAME(offsetof(struct block_head, events.next), THREAD_EVENT_NEXT);
SAME(offsetof(struct block_head, events.limit), THREAD_EVENT_LIMIT);
SAME(offsetof(struct block_head, events.buffer), THREAD_EVENT_BUFFER);
SAME(offsetof(struct queue_buffer, bytes), BUFFER_BYTES);
SAME(offsetof(struct queue_buffer, events), BUFFER_EVENTS);
SAME(EVENT_FRAME_SHIFT, WHAT_FRAME_SHIFT);
SAME((EVENT_ENTRY ^ EVENT_EXIT), WHAT_EXIT_BIT);
SAME(EVENT_ENTRY + 1, EVENT_TAIL_ENTRY);
SAME(FLAG_DIRECTION, DIRECTION_FLAG);
SAME(HOOK_BACKWARDS, HOOK_IS_BACKWARDS);
SAME(STUB_COUNT, STUB_LIMIT);
SAME(offsetof(struct ucontext, uc_mcontext.r8), UC_R8);
SAME(offsetof(struct ucontext, uc_mcontext.rdi), UC_RDI);
SAME(offsetof(struct ucontext, uc_mcontext.rsp), UC_RSP);
SAME(offsetof(struct ucontext, uc_mcontext.cs), UC_CS);
SAME(offsetof(struct ucontext, uc_mcontext.fpstate), UC_FPSTATE);
SAME(offsetof(struct _fpstate_64, sw_reserved.magic1), FP_MAGIC);
SAME(offsetof(struct _fpstate_64, sw_reserved.xfeatures), FP_FEATURES);
SAME(sizeof(struct ucontext), UC_BYTES);
SAME(FP_HAS_XSAVE, FP_XSTATE_MAGIC1);

void agent_lock(void)
{
	for (unsigned round = 0; __atomic_exchange_n(&agent.lock, 1, __ATOMIC_ACQUIRE); round++)
		back_off(round);
}

void agent_unlock(void)
{
	__atomic_store_n(&agent.lock, 0, __ATOMIC_RELEASE);
}
