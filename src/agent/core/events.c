#include "agent/core/events.h"

#include <linux/prctl.h>

#include "agent/core/clock.h"
#include "agent/core/hooks.h"
#include "agent/core/mailbox.h"
#include "agent/core/system.h"

enum { WAIT_NS = 20000000, DROPS_BETWEEN_TRIES = 256 };

static struct event_stream *stream_of(struct thread *thread)
{
	return &block_of(thread)->head.events;
}

static struct trace_queue *queue(void)
{
	return shared_part(agent.script->layout.trace);
}

static void hand_in(struct event_stream *stream)
{
	char name[16] = "";
	SYS(prctl, PR_GET_NAME, (uint64_t)name);
	if (name[0] && stream->buffer->tid == this_thread()->view.context.tid)
		memcpy(stream->buffer->thread_name, name, sizeof(name));
	__atomic_store_n(&queue()->states[stream->index], agent.process_number | BUFFER_FULL,
			 __ATOMIC_SEQ_CST);
	stream->buffer = NULL;
	stream->next = stream->limit = NULL;
	if (__atomic_load_n(&queue()->is_asleep, __ATOMIC_SEQ_CST))
		ring(&queue()->full_bell);
}

// Returns the index, or -1 with `worth_waiting_ret` saying whether the service has any to free.
static int claim_buffer(bool *worth_waiting_ret)
{
	uint32_t *states = queue()->states;
	*worth_waiting_ret = false;
	for (uint32_t i = 0; i < agent.script->trace_shape.buffer_count; i++) {
		uint32_t state = __atomic_load_n(&states[i], __ATOMIC_RELAXED);
		if (state == BUFFER_FREE &&
		    __atomic_compare_exchange_n(&states[i], &state, agent.process_number, false,
						__ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			return (int)i;
		*worth_waiting_ret |= state & BUFFER_FULL;
	}
	return -1;
}

static bool is_recording(const struct thread *thread)
{
	return !is_idle(thread) && !thread->is_blind && agent.shared->state == RUN_ACTIVE &&
	       controller_is_alive();
}

static int await_buffer(const struct thread *thread)
{
	for (;;) {
		uint32_t bell = __atomic_load_n(&queue()->free_bell, __ATOMIC_ACQUIRE);
		bool is_worth_waiting;
		int index = claim_buffer(&is_worth_waiting);
		if (index >= 0 || !is_worth_waiting || agent.script->trace_shape.drops ||
		    !is_recording(thread))
			return index;
		__atomic_fetch_add(&queue()->waiters, 1, __ATOMIC_SEQ_CST);
		ring(&queue()->full_bell);
		futex_wait(&queue()->free_bell, bell, WAIT_NS);
		__atomic_fetch_sub(&queue()->waiters, 1, __ATOMIC_SEQ_CST);
	}
}

static bool exchange(struct thread *thread, struct event_stream *stream)
{
	if (stream->buffer)
		hand_in(stream);
	if (stream->drops++ % DROPS_BETWEEN_TRIES)
		return false;
	int index = await_buffer(thread);
	if (index < 0)
		return false;
	uint64_t bytes = agent.script->trace_shape.buffer_bytes;
	struct queue_buffer *buffer =
		(struct queue_buffer *)((char *)queue() + QUEUE_HEADER_BYTES + index * bytes);
	if (stream->sequence == 0)
		stream->number = __atomic_add_fetch(&queue()->streams, 1, __ATOMIC_RELAXED);
	*buffer = (struct queue_buffer){ .stream = stream->number,
					 .sequence = stream->sequence++,
					 .pid = (int32_t)thread->view.context.pid,
					 .tid = (int32_t)thread->view.context.tid,
					 .lost_calls = stream->lost_calls };
	SYS(prctl, PR_GET_NAME, (uint64_t)buffer->thread_name);
	__atomic_store_n(&buffer->is_ready, 1, __ATOMIC_RELEASE);
	stream->buffer = buffer;
	stream->index = (uint32_t)index;
	stream->next = buffer->events;
	stream->limit = (struct trace_event *)((char *)buffer + bytes);
	stream->lost_calls = stream->drops = 0;
	return true;
}

static uint64_t ticks(void)
{
	return agent.script->clock_is_counter ? __builtin_ia32_rdtsc()
					      : (uint64_t)clock_ask_kernel(TIME_SINCE_BOOT);
}

void events_write(struct thread *thread, enum event_kind kind, uint32_t function, uint64_t frame)
{
	struct event_stream *stream = stream_of(thread);
	if (!is_recording(thread))
		return;
	// The time spent waiting for a buffer belongs to the caller.
	uint64_t now = kind == EVENT_EXIT ? ticks() : 0;
	if (stream->next == stream->limit && !exchange(thread, stream)) {
		if (kind != EVENT_EXIT) {
			stream->lost_calls++;
			__atomic_fetch_add(&queue()->lost_calls, 1, __ATOMIC_RELAXED);
		}
		return;
	}
	*stream->next++ = (struct trace_event){ now ? now : ticks(),
						frame >> 3 << EVENT_FRAME_SHIFT |
							(uint64_t)function << EVENT_FUNCTION_SHIFT | kind };
	__atomic_store_n(&stream->buffer->bytes,
			 (uint32_t)((char *)stream->next - (char *)stream->buffer->events), __ATOMIC_RELEASE);
}

// Go moves stacks, so a goroutine's frames are counted down from a top that is made up from its descriptor.
static uint64_t go_frame(const struct hook *hook)
{
	enum { G = 14, STACK_SHIFT = 27, STACK_BITS = 19 };
	uint64_t g = hook->registers.value[G], top, sp = hook->registers.value[RSP];
	if (!safe_copy(&top, (const char *)g + GO_STACK_HI_OFFSET, sizeof(top)))
		return sp;
	return (((g >> 5) % (1 << STACK_BITS) + 1) << STACK_SHIFT) - (top - sp);
}

void hook_event_slowly(struct thread *thread, struct hook *hook)
{
	uint32_t operand = hook_operand(thread, hook);
	enum event_kind kind = operand % (1 << EVENT_FUNCTION_SHIFT);
	uint64_t frame = hook->registers.value[RSP];
	if (is_idle(thread))
		return;
	if (kind == EVENT_ENTRY && is_stub(*(const uint64_t *)frame))
		kind = EVENT_TAIL_ENTRY;
	events_write(thread, kind, (operand & ~EVENT_IN_GO) >> EVENT_FUNCTION_SHIFT,
		     operand & EVENT_IN_GO ? go_frame(hook) : frame);
}

void events_end(struct thread *thread)
{
	struct event_stream *stream = stream_of(thread);
	if (stream->buffer) {
		stream->buffer->is_last = 1;
		hand_in(stream);
	}
	events_forget(thread);
}

void events_forget(struct thread *thread)
{
	*stream_of(thread) = (struct event_stream){ 0 };
}
