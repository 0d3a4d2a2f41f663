// Each pass lists the buffers that have something to give, sorts them by stream and sequence, and commits
// them. The queue is never relied on: every field is read once, and nothing in it is waited for without a
// limit.
#include "trace/service/collector.h"

#include "base/futex.h"
#include "base/vector.h"
#include "process/procfs.h"
#include "trace/service/session.h"

#define BUSY_REST_NS NS_PER_MS
#define OPENING_PATIENCE_NS (500 * NS_PER_MS) // for a session whose buffers have come first

enum {
	IDLE_PASSES = 4,     // without a full buffer, before a long sleep
	GAP_PASSES = 2,      // a scan can miss a buffer and see the next, but not twice
	FREED_PER_RING = 8,  // waking a thread for each would cost more than the buffer's events
	MOST_UNOPENED = 256, // sessions that nobody has opened
	CLOSED_REMEMBERED = 256,
	SPARE_STREAMS = 1024, // threads that are dropping hold no buffer
};

struct owner {
	uint32_t number;
	pid_t pid;
	bool is_unopened;
	struct session session;
};

// What is known of a buffer since it was last free.
struct slot {
	uint32_t number, stream;
	uint64_t sequence;
	struct buffer_cursor cursor;
	uint32_t gap_passes;
	int64_t unowned_since_ns;
	// Its session has closed, but this process may still write to it, so no other may have it yet.
	pid_t kept_for;
};

struct candidate {
	uint32_t index, number;
	bool is_final;
	struct buffer_facts facts;
};

struct pass {
	bool takes_partial;
	bool is_urgent;   // waits for no session to be opened
	bool ends_all;    // every buffer is seen for the last time
	uint32_t closing; // or those of this number are
	pid_t keep_for;   // the closing process, if it may be alive

	uint32_t freed, free_before;
	bool has_gaps, has_unowned;
};

struct collector {
	struct trace_queue *queue;
	struct queue_shape shape;
	trace_describe *describe;
	void *user;
	struct trace_writer *writer;
	struct writer_names *names;

	htab_t owners;
	size_t unopened;
	struct {
		uint32_t number;
		pid_t pid;
	} closed[CLOSED_REMEMBERED];
	size_t closings;

	struct slot *slots;
	size_t kept;
	VECTOR(struct candidate) candidates;
	struct drop_count drops;
	uint64_t drops_written; // a copy for other threads
	unsigned idle_passes;
};

struct collector *collector_create(struct trace_queue *queue, struct queue_shape shape,
				   trace_describe *describe, void *user)
{
	struct collector *collector = allocate(1, sizeof(*collector));
	*collector = (struct collector){ .queue = queue,
					 .shape = shape,
					 .describe = describe,
					 .user = user,
					 .owners = table_by_number(NULL),
					 .slots = allocate(shape.buffer_count, sizeof(struct slot)) };
	return collector;
}

void collector_free(struct collector *collector)
{
	htab_delete(collector->owners);
	vector_free(&collector->candidates);
	free(collector->slots);
	free(collector);
}

static struct queue_buffer *buffer_at(const struct collector *collector, size_t index)
{
	return (void *)((char *)collector->queue + QUEUE_HEADER_BYTES +
			index * collector->shape.buffer_bytes);
}

static void wake_waiters(struct trace_queue *queue)
{
	if (__atomic_load_n(&queue->waiters, __ATOMIC_SEQ_CST))
		futex_ring(&queue->free_bell);
}

static void free_buffer(struct collector *collector, uint32_t index)
{
	struct queue_buffer *buffer = buffer_at(collector, index);
	buffer->is_ready = buffer->bytes = buffer->is_last = 0;
	collector->kept -= collector->slots[index].kept_for != 0;
	collector->slots[index] = (struct slot){ 0 };
	__atomic_store_n(&collector->queue->states[index], BUFFER_FREE, __ATOMIC_SEQ_CST);
}

static void note_late_calls(struct collector *collector, uint32_t index)
{
	const struct queue_buffer *buffer = buffer_at(collector, index);
	struct buffer_facts facts;
	if (!buffer_read_facts(buffer, collector->shape.buffer_bytes, &facts))
		return;
	uint64_t calls = 0;
	size_t first = collector->slots[index].cursor.bytes / sizeof(struct trace_event);
	for (size_t i = first; i < facts.bytes / sizeof(struct trace_event); i++) {
		unsigned kind = buffer->events[i].what % (1 << EVENT_FUNCTION_SHIFT);
		calls += kind == EVENT_ENTRY || kind == EVENT_TAIL_ENTRY;
	}
	if (calls)
		trace_writer_note_loss(collector->writer, "calls made outside their process's session",
				       calls);
}

static void finish_buffer(struct collector *collector, struct pass *pass, uint32_t index, uint32_t number)
{
	bool is_full = __atomic_load_n(&collector->queue->states[index], __ATOMIC_ACQUIRE) & BUFFER_FULL;
	if (!is_full && number == pass->closing && pass->keep_for) {
		collector->slots[index].kept_for = pass->keep_for;
		collector->kept++;
		return;
	}
	free_buffer(collector, index);
	if (++pass->freed % FREED_PER_RING == 0)
		wake_waiters(collector->queue);
}

static struct owner *add_owner(struct collector *collector, uint32_t number,
			       struct writer_process_facts *facts)
{
	if (!collector->names)
		collector->names =
			trace_writer_add_names(collector->writer, collector->describe, collector->user);
	facts->names = collector->names;
	struct owner *owner = allocate(1, sizeof(*owner));
	*owner = (struct owner){ .number = number, .pid = facts->pid };
	session_open(&owner->session, collector->writer, facts,
		     collector->shape.buffer_count + SPARE_STREAMS);
	table_add(collector->owners, owner);
	return owner;
}

static bool was_closed(const struct collector *collector, const struct candidate *candidate)
{
	for (size_t i = 0; i < CLOSED_REMEMBERED; i++)
		if (collector->closed[i].number == candidate->number &&
		    collector->closed[i].pid == candidate->facts.pid)
			return true;
	return false;
}

// A buffer without a session is early or late. Returns NULL if it waits, or has been disposed of.
static struct owner *adopt(struct collector *collector, struct pass *pass, const struct candidate *candidate)
{
	struct slot *slot = &collector->slots[candidate->index];
	int64_t now = monotonic_ns();
	if (!slot->unowned_since_ns)
		slot->unowned_since_ns = now;
	bool is_late = was_closed(collector, candidate);
	// After exec, the same pid may have the same number again; but then it starts new streams.
	bool may_be_early = !is_late || candidate->facts.sequence == 0 || pass->has_unowned;
	if (may_be_early && !pass->is_urgent && candidate->number != pass->closing &&
	    now - slot->unowned_since_ns < OPENING_PATIENCE_NS) {
		pass->has_unowned = true;
		return NULL;
	}
	if (is_late || collector->unopened >= MOST_UNOPENED) {
		if (candidate->is_final) {
			note_late_calls(collector, candidate->index);
			finish_buffer(collector, pass, candidate->index, candidate->number);
		}
		return NULL;
	}
	struct writer_process_facts facts = { .pid = candidate->facts.pid,
					      .program = "(unknown)",
					      .arguments = "" };
	struct owner *owner = add_owner(collector, candidate->number, &facts);
	owner->is_unopened = true;
	collector->unopened++;
	return owner;
}

static void take(struct collector *collector, struct pass *pass, const struct candidate *candidate)
{
	struct slot *slot = &collector->slots[candidate->index];
	const struct buffer_facts *facts = &candidate->facts;
	struct owner *owner = htab_find(collector->owners, &candidate->number);
	if (!owner && !(owner = adopt(collector, pass, candidate)))
		return;
	struct stream *stream = session_stream(&owner->session, facts);
	if (facts->sequence != stream->next_sequence && !candidate->is_final)
		return;
	if (facts->sequence > stream->next_sequence) {
		if (!pass->ends_all && slot->gap_passes++ < GAP_PASSES) {
			pass->has_gaps = true;
			return;
		}
		trace_writer_note_loss(collector->writer, "gaps in a thread's buffers", 1);
		trace_writer_lose_calls(collector->writer, stream->output, 0);
	} else if (facts->sequence < stream->next_sequence) {
		trace_writer_note_loss(collector->writer, "buffers that repeated a sequence number", 1);
		finish_buffer(collector, pass, candidate->index, candidate->number);
		return;
	}
	session_commit(&owner->session, stream,
		       &(struct commit){ .buffer = buffer_at(collector, candidate->index),
					 .facts = *facts,
					 .cursor = &slot->cursor,
					 .drops = &collector->drops,
					 .is_final = candidate->is_final });
	if (!candidate->is_final)
		return;
	stream->next_sequence = facts->sequence + 1;
	if (facts->is_last)
		session_end_stream(&owner->session, stream);
	finish_buffer(collector, pass, candidate->index, candidate->number);
}

static void consider(struct collector *collector, struct pass *pass, uint32_t index, uint32_t state)
{
	struct slot *slot = &collector->slots[index];
	struct candidate candidate = { .index = index, .number = state & ~BUFFER_FULL };
	if (slot->kept_for) {
		if (state & BUFFER_FULL) {
			note_late_calls(collector, index);
			finish_buffer(collector, pass, index, candidate.number);
		}
		return;
	}
	candidate.is_final = (state & BUFFER_FULL) || pass->ends_all || candidate.number == pass->closing;
	if (!candidate.is_final && !pass->takes_partial)
		return;
	if (!buffer_read_facts(buffer_at(collector, index), collector->shape.buffer_bytes,
			       &candidate.facts)) {
		if (candidate.is_final)
			finish_buffer(collector, pass, index, candidate.number);
		return;
	}
	const struct buffer_facts *facts = &candidate.facts;
	if (slot->number != candidate.number || slot->stream != facts->stream ||
	    slot->sequence != facts->sequence)
		*slot = (struct slot){ .number = candidate.number,
				       .stream = facts->stream,
				       .sequence = facts->sequence };
	vector_push(&collector->candidates, candidate);
}

#define COMPARE(one, other) (((one) > (other)) - ((one) < (other)))

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *one = left, *other = right;
	int order = COMPARE(one->facts.stream, other->facts.stream);
	return order ? order : COMPARE(one->facts.sequence, other->facts.sequence);
}

static void run_pass(struct collector *collector, struct pass *pass)
{
	collector->candidates.count = 0;
	const uint32_t *states = collector->queue->states;
	uint32_t free_before = 0;
	for (uint32_t i = 0, count = collector->shape.buffer_count; i < count; i++) {
		uint32_t state = __atomic_load_n(&states[i], __ATOMIC_SEQ_CST);
		if (state == BUFFER_FREE)
			free_before++;
		else
			consider(collector, pass, i, state);
	}
	pass->free_before = free_before;
	vector_sort(&collector->candidates, compare_candidates);
	vector_each(candidate, &collector->candidates)
		take(collector, pass, candidate);
	if (pass->freed)
		wake_waiters(collector->queue);
	__atomic_store_n(&collector->drops_written, collector->drops.written, __ATOMIC_RELAXED);
}

static void run_passes(struct collector *collector, struct pass plan)
{
	for (int i = 0; i <= GAP_PASSES; i++) {
		struct pass pass = plan;
		run_pass(collector, &pass);
		if (!pass.has_gaps)
			return;
	}
}

enum release { RELEASE_OF_PID, RELEASE_OF_DEAD, RELEASE_ALL };

static void release_kept(struct collector *collector, enum release which, pid_t pid)
{
	if (!collector->kept)
		return;
	bool is_released = which != RELEASE_OF_DEAD;
	for (uint32_t i = 0; i < collector->shape.buffer_count; i++) {
		pid_t holder = collector->slots[i].kept_for;
		if (!holder || (which == RELEASE_OF_PID && holder != pid))
			continue;
		if (which == RELEASE_OF_DEAD && holder != pid) {
			pid = holder;
			is_released = !live_thread(pid);
		}
		if (is_released) {
			note_late_calls(collector, i);
			free_buffer(collector, i);
		}
	}
	wake_waiters(collector->queue);
}

int64_t collector_poll(struct collector *collector, struct trace_writer *writer, bool is_sweep)
{
	collector->writer = writer;
	struct trace_queue *queue = collector->queue;
	// Set before the scan, so that a buffer which the scan misses rings the bell.
	bool will_sleep = collector->idle_passes >= IDLE_PASSES;
	if (will_sleep != (__atomic_load_n(&queue->is_asleep, __ATOMIC_RELAXED) != 0))
		__atomic_store_n(&queue->is_asleep, will_sleep, __ATOMIC_SEQ_CST);
	struct pass pass = { .takes_partial = is_sweep };
	run_pass(collector, &pass);
	// Threads that have no buffer to go on with matter more than a write that is long overdue.
	if (is_sweep)
		release_kept(collector, pass.free_before || pass.freed ? RELEASE_OF_DEAD : RELEASE_ALL, 0);

	// With few buffers to spare, a rest would hold the program up: have it ring for each.
	if (pass.freed && pass.free_before <= pass.freed) {
		collector->idle_passes = IDLE_PASSES;
		return 0;
	}
	if (pass.freed || pass.has_gaps) {
		collector->idle_passes = 0;
		if (will_sleep)
			__atomic_store_n(&queue->is_asleep, false, __ATOMIC_RELAXED);
		return BUSY_REST_NS;
	}
	if (!will_sleep) {
		collector->idle_passes++;
		return BUSY_REST_NS;
	}
	return pass.has_unowned ? OPENING_PATIENCE_NS / 4 : NS_PER_SECOND;
}

static void settle_drops(struct collector *collector)
{
	drops_settle(&collector->drops, collector->writer,
		     __atomic_load_n(&collector->queue->lost_calls, __ATOMIC_RELAXED));
	__atomic_store_n(&collector->drops_written, collector->drops.written, __ATOMIC_RELAXED);
}

void collector_catch_up(struct collector *collector, struct trace_writer *writer)
{
	collector->writer = writer;
	run_passes(collector, (struct pass){ .takes_partial = true, .is_urgent = true });
	settle_drops(collector);
}

static int end_owner(void **slot, void *unused)
{
	(void)unused;
	struct owner *owner = *slot;
	session_close(&owner->session, PROCESS_LEFT, 0);
	free(owner);
	return true;
}

void collector_finish(struct collector *collector, struct trace_writer *writer)
{
	collector->writer = writer;
	run_passes(collector, (struct pass){ .is_urgent = true });
	run_passes(collector, (struct pass){ .is_urgent = true, .ends_all = true });
	settle_drops(collector);
	htab_traverse_noresize(collector->owners, end_owner, NULL);
}

void collector_open(struct collector *collector, struct trace_writer *writer, uint32_t number,
		    struct writer_process_facts *facts)
{
	collector->writer = writer;
	// The pid has been through exec, or belongs to a new process.
	release_kept(collector, RELEASE_OF_PID, facts->pid);
	struct owner *owner = htab_find(collector->owners, &number);
	if (!owner)
		owner = add_owner(collector, number, facts);
	collector->unopened -= owner->is_unopened;
	owner->is_unopened = false;
	owner->pid = facts->pid;
}

void collector_close(struct collector *collector, struct trace_writer *writer, uint32_t number,
		     enum trace_process_end end, int status)
{
	collector->writer = writer;
	struct owner *owner = htab_find(collector->owners, &number);
	bool may_live = (end == PROCESS_END_UNKNOWN || end == PROCESS_LEFT) && owner && !owner->is_unopened &&
			live_thread(owner->pid);
	run_passes(collector, (struct pass){ .closing = number, .keep_for = may_live ? owner->pid : 0 });
	if (!(owner = htab_find(collector->owners, &number)))
		return;
	size_t newest = collector->closings++ % CLOSED_REMEMBERED;
	collector->closed[newest].number = number;
	collector->closed[newest].pid = owner->pid;
	collector->unopened -= owner->is_unopened;
	session_close(&owner->session, end, status);
	htab_remove_elt(collector->owners, owner);
	free(owner);
}

uint64_t collector_unwritten_drops(struct collector *collector)
{
	uint64_t written = __atomic_load_n(&collector->drops_written, __ATOMIC_RELAXED),
		 total = __atomic_load_n(&collector->queue->lost_calls, __ATOMIC_RELAXED);
	return total > written ? total - written : 0;
}
