// The layer that looks after the session and each thread's buffer itself.
#include <string.h>

#include "trace/client/library.h"
#include "trace/client/private_libc.h"

// The file tells calls apart by their frames, so each depth gets a made-up one.
#define OUTERMOST_FRAME (UINT64_C(1) << 40)
// After a refusal that no freed buffer will end, such as the descriptor limit.
#define RETRY_NS (10 * NS_PER_MS)

struct thread {
	struct stylet_trace_buffer buffer;
	uint64_t depth;
	stylet_trace_session session; // the rest is about this one, and stale after a fork
	bool has_dropped;
	uint64_t lost_calls;
	uint32_t refused_at_bell;
	int64_t retry_ns;
};

static PER_THREAD struct thread thread;
static pthread_key_t thread_key;
static bool has_thread_key;
static uint32_t flags;

// A private copy, for sessions yet to be opened, as in a child.
static struct name_table names;
static uint32_t name_count = 1, name_bytes = 1;

static uint32_t events_state(void)
{
	return __atomic_load_n(&this_process()->events_state, __ATOMIC_ACQUIRE);
}

static void count_lost(uint64_t calls, uint64_t records)
{
	struct process_page *page = this_process();
	struct board *board = events_state() == EVENTS_ON ? session_board(page->events_session) : NULL;
	if (calls)
		__atomic_fetch_add(board ? &board->lost_calls : &page->early_lost_calls, calls,
				   __ATOMIC_RELAXED);
	if (records)
		__atomic_fetch_add(board ? &board->lost_records : &page->early_lost_records, records,
				   __ATOMIC_RELAXED);
}

static void end_thread(void *unused)
{
	(void)unused;
	if (!step_inside())
		return;
	session_call(thread.session, REQUEST_RETURN_BUFFER, 0, &thread.buffer);
	thread = (struct thread){ 0 };
	step_outside();
}

void stylet_trace_thread_ending(void)
{
	if (thread.session)
		end_thread(NULL);
}

static void start_thread(stylet_trace_session session, struct stylet_trace_buffer buffer)
{
	thread = (struct thread){ .buffer = buffer, .depth = thread.depth, .session = session };
	if (has_thread_key)
		pthread_setspecific(thread_key, &thread);
}

static uint32_t open_session(void)
{
	struct stylet_trace_buffer buffer;
	if (session_create(NULL, &process_page->events_session, &buffer, &flags) != STYLET_TRACE_OK)
		return EVENTS_OFF;
	struct name_table *shared = &session_board(process_page->events_session)->names;
	memcpy(shared->offsets, names.offsets, name_count * sizeof(*names.offsets));
	memcpy(shared->text, names.text, name_bytes);
	has_thread_key = has_thread_key || pthread_key_create(&thread_key, end_thread) == 0;
	start_thread(process_page->events_session, buffer);
	return EVENTS_ON;
}

static bool start_events(void)
{
	if (events_state() != EVENTS_UNTRIED)
		return events_state() == EVENTS_ON;
	UNOBTRUSIVE;
	if (!library_prepare())
		return false;
	pthread_mutex_lock(&process_page->events_lock);
	if (events_state() == EVENTS_UNTRIED)
		__atomic_store_n(&process_page->events_state, open_session(), __ATOMIC_RELEASE);
	pthread_mutex_unlock(&process_page->events_lock);
	count_lost(__atomic_exchange_n(&process_page->early_lost_calls, 0, __ATOMIC_RELAXED),
		   __atomic_exchange_n(&process_page->early_lost_records, 0, __ATOMIC_RELAXED));
	return events_state() == EVENTS_ON;
}

static void renew_buffer(void)
{
	uint32_t bell = __atomic_load_n(&session_board(thread.session)->free_bell, __ATOMIC_RELAXED);
	if (thread.retry_ns && bell == thread.refused_at_bell && monotonic_ns() < thread.retry_ns)
		return;
	enum request_kind kind = thread.buffer.memory ? REQUEST_EXCHANGE_BUFFER : REQUEST_ALLOCATE_BUFFER;
	enum stylet_trace_result result = session_call(thread.session, kind, 0, &thread.buffer);
	if (result == STYLET_TRACE_ENDED)
		__atomic_store_n(&process_page->events_state, EVENTS_OFF, __ATOMIC_RELEASE);
	if (result != STYLET_TRACE_OK) {
		thread.refused_at_bell = bell;
		thread.retry_ns = monotonic_ns() + RETRY_NS;
		return;
	}
	header_of(&thread.buffer)->sequence = thread.has_dropped;
	header_of(&thread.buffer)->lost_calls = thread.lost_calls;
	thread.has_dropped = false;
	thread.lost_calls = 0;
	thread.retry_ns = 0;
}

static __attribute__((noinline)) bool make_room(size_t length)
{
	if (!start_events())
		return false;
	if (thread.session != process_page->events_session)
		start_thread(process_page->events_session, (struct stylet_trace_buffer){ 0 });
	if (!has_room(&thread.buffer, length) && (thread.buffer.used || !thread.buffer.memory))
		renew_buffer();
	return has_room(&thread.buffer, length);
}

static inline bool add_event(uint64_t what)
{
	const size_t length = sizeof(struct trace_event);
	if (!has_room(&thread.buffer, length) && !make_room(length)) {
		thread.has_dropped = true;
		return false;
	}
	put_event(&thread.buffer, what);
	publish(&thread.buffer, length);
	return true;
}

stylet_trace_call stylet_trace_enter(stylet_trace_function function)
{
	if (events_state() == EVENTS_OFF)
		return 0;
	if (!step_inside()) {
		count_lost(1, 0);
		return 0;
	}
	uint64_t frame = OUTERMOST_FRAME - thread.depth;
	uint64_t what = frame << EVENT_FRAME_SHIFT | function % MOST_NAMES << EVENT_FUNCTION_SHIFT;
	stylet_trace_call call = 0;
	if (!add_event(what | EVENT_ENTRY)) {
		count_lost(1, 0);
		thread.lost_calls++;
	} else if (flags & STYLET_TRACE_EXITS) {
		call = what | EVENT_EXIT;
		thread.depth++;
	}
	step_outside();
	return call;
}

void stylet_trace_exit(stylet_trace_call call)
{
	if (!call || events_state() == EVENTS_OFF || !step_inside())
		return;
	thread.depth = OUTERMOST_FRAME - (call >> EVENT_FRAME_SHIFT);
	add_event(call);
	step_outside();
}

static bool add_record(uint32_t type, const void *bytes, size_t size)
{
	size_t length = record_length(size);
	if (has_room(&thread.buffer, length) || make_room(length)) {
		put_record(&thread.buffer, type, bytes, size);
		return true;
	}
	// A fresh buffer is too small. It follows the large one in the file, as the one before it went ahead.
	struct stylet_trace_buffer large;
	if (!has_room(&thread.buffer, 0) ||
	    session_call(thread.session, REQUEST_ALLOCATE_LARGE_BUFFER, size, &large) != STYLET_TRACE_OK)
		return false;
	put_record(&large, type, bytes, size);
	session_call(thread.session, REQUEST_RETURN_BUFFER, 0, &large);
	return true;
}

bool stylet_trace_record(uint32_t type, const void *bytes, size_t size)
{
	if (events_state() == EVENTS_OFF)
		return false;
	bool is_written = false;
	if (size <= MOST_RECORD_BYTES && step_inside()) {
		is_written = add_record(type, bytes, size);
		step_outside();
	}
	if (!is_written)
		count_lost(0, 1);
	return is_written;
}

bool stylet_trace_is_on(void)
{
	if (events_state() == EVENTS_UNTRIED && step_inside()) {
		start_events();
		step_outside();
	}
	return events_state() == EVENTS_ON;
}

static void put_name(struct name_table *table, const char *name, size_t length)
{
	memcpy(table->text + name_bytes, name, length);
	table->text[name_bytes + length] = 0;
	table->offsets[name_count] = name_bytes;
}

static stylet_trace_function add_name(const char *name)
{
	UNOBTRUSIVE;
	if (!library_prepare())
		return 0;
	size_t length = strnlen(name, MOST_NAME_BYTES - 1);
	stylet_trace_function function = 0;
	pthread_mutex_lock(&process_page->events_lock);
	if (name_count < MOST_NAMES && name_bytes + length < NAME_TEXT_BYTES) {
		put_name(&names, name, length);
		if (events_state() == EVENTS_ON)
			put_name(&session_board(process_page->events_session)->names, name, length);
		name_bytes += length + 1;
		function = name_count++;
	}
	pthread_mutex_unlock(&process_page->events_lock);
	return function;
}

stylet_trace_function stylet_trace_name(const char *name)
{
	if (!step_inside())
		return 0;
	stylet_trace_function function = add_name(name);
	step_outside();
	return function;
}
