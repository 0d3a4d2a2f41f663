// The service's seven calls.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/futex.h"
#include "base/scoped.h"
#include "trace/client/endpoint.h"
#include "trace/client/library.h"
#include "trace/client/private_libc.h"

// A dead service rings no bell.
#define ASK_AGAIN_NS (200 * NS_PER_MS)

struct mapped_pool {
	uint32_t number, size;
	char *base;
	bool is_large; // it is one buffer, and goes with that
};

struct session {
	bool is_taken;
	int connection;
	ino_t connection_inode;
	struct board *board;
	struct mapped_pool pools[POOLS_PER_SESSION];
};

static struct session sessions[SESSIONS_PER_PROCESS];
static uint32_t sessions_made; // a child goes on counting, so that its parent's handles stay invalid
static struct process_page unprepared;

struct process_page *process_page = &unprepared;
PER_THREAD bool is_inside;

// The program may have closed the descriptor, and opened something else under its number.
static bool is_connected(const struct session *session)
{
	struct stat file;
	return fstat(session->connection, &file) == 0 && S_ISSOCK(file.st_mode) &&
	       file.st_ino == session->connection_inode;
}

static void unmap(void *base, size_t size, bool leaves_scratch)
{
	if (base && leaves_scratch)
		(void)mmap(base, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
	else if (base)
		munmap(base, size);
}

static void release(struct session *session, bool leaves_scratch)
{
	if (is_connected(session))
		close(session->connection);
	unmap(session->board, sizeof(struct board), leaves_scratch);
	for (size_t i = 0; i < POOLS_PER_SESSION; i++)
		unmap(session->pools[i].base, session->pools[i].size, leaves_scratch);
	memset(session, 0, sizeof(*session));
}

// The child may still have pointers into its parent's buffers, so they stay writable, but lead nowhere.
static void disown_inherited(void)
{
	UNOBTRUSIVE;
	pthread_mutex_lock(&process_page->table_lock);
	for (size_t i = 0; i < SESSIONS_PER_PROCESS && !process_page->has_disowned; i++)
		if (sessions[i].is_taken)
			release(&sessions[i], true);
	process_page->has_disowned = true;
	pthread_mutex_unlock(&process_page->table_lock);
}

static void after_fork(void)
{
	bool was_outside = step_inside();
	disown_inherited();
	if (was_outside)
		step_outside();
}

static void note_exit(int status, void *unused)
{
	(void)unused;
	for (size_t i = 0; i < SESSIONS_PER_PROCESS; i++) {
		pthread_mutex_t *lock = &process_page->table_lock;
		if (pthread_mutex_trylock(lock) != 0)
			return;
		if (is_live(process_page->live[i])) {
			sessions[i].board->exit_code = status & 0xff;
			sessions[i].board->has_exited = true;
		}
		pthread_mutex_unlock(lock);
	}
}

void stylet_trace_process_ending(int status)
{
	note_exit(status, NULL);
}

// At load, since registering handlers may allocate; or earlier, if another constructor is the first to call.
static void prepare_once(void)
{
	void *page =
		mmap(NULL, sizeof(*process_page), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED || madvise(page, sizeof(*process_page), MADV_WIPEONFORK) < 0) {
		unprepared.events_state = EVENTS_OFF;
		return;
	}
	__atomic_store_n(&process_page, page, __ATOMIC_RELEASE);
	pthread_atfork(NULL, NULL, after_fork);
	on_exit(note_exit, NULL);
}

bool library_prepare(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, prepare_once);
	return process_page != &unprepared;
}

__attribute__((constructor)) static void prepare_at_load(void)
{
	UNOBTRUSIVE;
	library_prepare();
}

struct board *session_board(stylet_trace_session handle)
{
	return sessions[handle % SESSIONS_PER_PROCESS].board;
}

// Touching it past the file's end would raise SIGBUS.
static void *map_shared(int fd, size_t size)
{
	struct stat file;
	if (fstat(fd, &file) < 0 || (size_t)file.st_size < size)
		return NULL;
	void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return base == MAP_FAILED ? NULL : base;
}

static bool accept_buffer(stylet_trace_session handle, struct buffer_name name, int pool_fd, bool is_large,
			  struct stylet_trace_buffer *buffer_ret)
{
	struct session *session = &sessions[handle % SESSIONS_PER_PROCESS];
	struct mapped_pool *pool = &session->pools[name.pool % POOLS_PER_SESSION];
	bool is_new = !pool->base || pool->number != name.pool;
	// A service that has gone wrong must not lead the program's writes astray.
	if (name.size < sizeof(struct queue_buffer) || name.offset % _Alignof(struct queue_buffer) ||
	    (uint64_t)name.offset + name.size > name.mapping_size ||
	    (!is_new && (is_large || pool->is_large || pool->size != name.mapping_size)))
		return false;
	if (is_new) {
		*pool = (struct mapped_pool){ name.pool, name.mapping_size,
					      map_shared(pool_fd, name.mapping_size), is_large };
		if (!pool->base)
			return false;
		session->board->is_mapped[name.pool % POOLS_PER_SESSION] = true;
	}
	*buffer_ret = (struct stylet_trace_buffer){ .pool = name.pool,
						    .mapping_size = name.mapping_size,
						    .offset = name.offset,
						    .size = name.size,
						    .session = handle,
						    .is_large = is_large,
						    .memory = pool->base + name.offset };
	struct queue_buffer *header = header_of(buffer_ret);
	header->tid = gettid();
	header->stream = (uint32_t)header->tid;
	prctl(PR_GET_NAME, header->thread_name);
	__atomic_store_n(&header->is_ready, true, __ATOMIC_RELEASE);
	return true;
}

// Returns 0 if the process has all that it may.
static stylet_trace_session take_handle(void)
{
	stylet_trace_session handle = 0;
	pthread_mutex_lock(&process_page->table_lock);
	for (uint32_t i = 0; i < SESSIONS_PER_PROCESS && !handle; i++)
		if (!sessions[i].is_taken) {
			sessions[i].is_taken = true;
			handle = ++sessions_made * SESSIONS_PER_PROCESS + i;
		}
	pthread_mutex_unlock(&process_page->table_lock);
	return handle;
}

static void give_up_handle(stylet_trace_session handle)
{
	pthread_mutex_lock(&process_page->table_lock);
	release(&sessions[handle % SESSIONS_PER_PROCESS], false);
	pthread_mutex_unlock(&process_page->table_lock);
}

#ifndef LOWEST_CONNECTION
#define LOWEST_CONNECTION (STDERR_FILENO + 1)
#endif

static enum stylet_trace_result connect_session(struct session *session, const char *instance)
{
	scoped_fd connection = -1;
	enum stylet_trace_result result = endpoint_connect(instance_or_default(instance), &connection);
	if (result != STYLET_TRACE_OK)
		return result;
	// A program whose standard output is closed must not print into the connection.
	session->connection =
		connection < LOWEST_CONNECTION ? fcntl(connection, F_DUPFD_CLOEXEC, LOWEST_CONNECTION) : -1;
	if (session->connection < 0 && connection > STDERR_FILENO)
		session->connection = fd_take(&connection);
	struct stat file;
	if (fstat(session->connection, &file) < 0)
		return STYLET_TRACE_NO_RESOURCES;
	session->connection_inode = file.st_ino;
	return STYLET_TRACE_OK;
}

static enum stylet_trace_result open_session(stylet_trace_session handle, const char *instance,
					     struct stylet_trace_buffer *buffer_ret, uint32_t *flags_ret)
{
	struct session *session = &sessions[handle % SESSIONS_PER_PROCESS];
	enum stylet_trace_result result = connect_session(session, instance);
	if (result != STYLET_TRACE_OK)
		return result;
	struct reply reply;
	int passed[MOST_PASSED];
	if (!endpoint_ask(session->connection, (struct request){ .kind = REQUEST_CREATE_SESSION }, &reply,
			  passed))
		return STYLET_TRACE_REFUSED;
	scoped_fd board_fd = passed[0];
	scoped_fd pool_fd = passed[1];
	if (reply.result != STYLET_TRACE_OK)
		return reply.result;
	if (!(session->board = map_shared(board_fd, sizeof(struct board))) ||
	    !accept_buffer(handle, reply.buffer, pool_fd, false, buffer_ret)) {
		endpoint_ask(session->connection, (struct request){ .kind = REQUEST_CLOSE_SESSION }, &reply,
			     passed);
		return STYLET_TRACE_NO_RESOURCES;
	}
	if (flags_ret)
		*flags_ret = reply.flags;
	return STYLET_TRACE_OK;
}

enum stylet_trace_result session_create(const char *instance, stylet_trace_session *session_ret,
					struct stylet_trace_buffer *buffer_ret, uint32_t *flags_ret)
{
	UNOBTRUSIVE;
	*session_ret = 0;
	*buffer_ret = (struct stylet_trace_buffer){ 0 };
	if (!library_prepare())
		return STYLET_TRACE_NO_RESOURCES;
	disown_inherited();
	stylet_trace_session handle = take_handle();
	if (!handle)
		return STYLET_TRACE_REFUSED;
	enum stylet_trace_result result = open_session(handle, instance, buffer_ret, flags_ret);
	if (result != STYLET_TRACE_OK) {
		give_up_handle(handle);
		return result;
	}
	__atomic_store_n(&process_page->live[handle % SESSIONS_PER_PROCESS], handle, __ATOMIC_RELEASE);
	*session_ret = handle;
	return STYLET_TRACE_OK;
}

static void ask(const struct session *session, struct request request, struct reply *reply_ret,
		int passed_ret[MOST_PASSED])
{
	if (!is_connected(session))
		reply_ret->result = STYLET_TRACE_DISCONNECTED;
	else if (!endpoint_ask(session->connection, request, reply_ret, passed_ret))
		reply_ret->result = STYLET_TRACE_ENDED;
}

// One request and its reply, under the session's lock.
static struct reply take_turn(stylet_trace_session handle, struct request request,
			      struct stylet_trace_buffer *buffer)
{
	struct session *session = &sessions[handle % SESSIONS_PER_PROCESS];
	struct reply reply = { .result = STYLET_TRACE_INVALID };
	if (!is_live(handle))
		return reply;
	int passed[MOST_PASSED] = { -1, -1 };
	ask(session, request, &reply, passed);
	scoped_fd pool_fd = passed[0];
	if (reply.result == STYLET_TRACE_INVALID)
		return reply;
	struct mapped_pool *pool = &session->pools[buffer->pool % POOLS_PER_SESSION];
	if (buffer->is_large && pool->base == (char *)buffer->memory - buffer->offset) {
		unmap(pool->base, pool->size, false);
		*pool = (struct mapped_pool){ 0 };
	}
	*buffer = (struct stylet_trace_buffer){ 0 };
	if (reply.result != STYLET_TRACE_OK || request.kind == REQUEST_RETURN_BUFFER ||
	    accept_buffer(handle, reply.buffer, pool_fd, request.kind == REQUEST_ALLOCATE_LARGE_BUFFER,
			  buffer))
		return reply;
	ask(session, (struct request){ .kind = REQUEST_RETURN_BUFFER, .buffer = reply.buffer }, &reply,
	    passed);
	return (struct reply){ .result = STYLET_TRACE_NO_RESOURCES };
}

enum stylet_trace_result session_call(stylet_trace_session handle, enum request_kind kind, size_t least_size,
				      struct stylet_trace_buffer *buffer)
{
	UNOBTRUSIVE;
	bool hands_in = kind == REQUEST_EXCHANGE_BUFFER || kind == REQUEST_RETURN_BUFFER;
	if (!hands_in)
		*buffer = (struct stylet_trace_buffer){ 0 };
	if (!is_live(handle) || (hands_in && buffer->session != handle))
		return STYLET_TRACE_INVALID;
	if (least_size > MOST_RECORD_BYTES)
		return STYLET_TRACE_OVER_CAP;
	struct request request = { .kind = kind,
				   .buffer = { buffer->pool, buffer->mapping_size, buffer->offset,
					       buffer->size },
				   .least_size = sizeof(struct queue_buffer) + record_length(least_size) };
	pthread_mutex_t *lock = &process_page->session_locks[handle % SESSIONS_PER_PROCESS];
	struct board *board = session_board(handle);
	for (;; request.kind = REQUEST_ALLOCATE_BUFFER) {
		pthread_mutex_lock(lock);
		struct reply reply = take_turn(handle, request, buffer);
		pthread_mutex_unlock(lock);
		if (reply.result != RESULT_WAIT)
			return reply.result;
		futex_wait(&board->free_bell, reply.free_bell, ASK_AGAIN_NS);
	}
}

static enum stylet_trace_result session_close(stylet_trace_session *handle)
{
	UNOBTRUSIVE;
	uint32_t index = *handle % SESSIONS_PER_PROCESS;
	struct reply reply = { .result = STYLET_TRACE_INVALID };
	if (!is_live(*handle))
		return reply.result;
	pthread_mutex_lock(&process_page->session_locks[index]);
	bool is_first = is_live(*handle);
	if (is_first) {
		__atomic_store_n(&process_page->live[index], 0, __ATOMIC_RELEASE);
		ask(&sessions[index], (struct request){ .kind = REQUEST_CLOSE_SESSION }, &reply,
		    (int[MOST_PASSED]){ 0 });
	}
	pthread_mutex_unlock(&process_page->session_locks[index]);
	if (is_first)
		give_up_handle(*handle);
	*handle = 0;
	return reply.result;
}

#define FROM_INSIDE(call)                                                  \
	({                                                                 \
		enum stylet_trace_result result_ = STYLET_TRACE_REENTERED; \
		if (step_inside()) {                                       \
			result_ = call;                                    \
			step_outside();                                    \
		}                                                          \
		result_;                                                   \
	})

enum stylet_trace_result stylet_trace_create_session(const char *instance, stylet_trace_session *session_ret,
						     struct stylet_trace_buffer *buffer_ret,
						     uint32_t *flags_ret)
{
	return FROM_INSIDE(session_create(instance, session_ret, buffer_ret, flags_ret));
}

enum stylet_trace_result stylet_trace_allocate_buffer(stylet_trace_session session,
						      struct stylet_trace_buffer *buffer_ret)
{
	return FROM_INSIDE(session_call(session, REQUEST_ALLOCATE_BUFFER, 0, buffer_ret));
}

enum stylet_trace_result stylet_trace_allocate_large_buffer(stylet_trace_session session, size_t minimum_size,
							    struct stylet_trace_buffer *buffer_ret)
{
	return FROM_INSIDE(session_call(session, REQUEST_ALLOCATE_LARGE_BUFFER, minimum_size, buffer_ret));
}

enum stylet_trace_result stylet_trace_exchange_buffer(stylet_trace_session session,
						      struct stylet_trace_buffer *buffer)
{
	return FROM_INSIDE(session_call(session, REQUEST_EXCHANGE_BUFFER, 0, buffer));
}

enum stylet_trace_result stylet_trace_return_buffer(stylet_trace_session session,
						    struct stylet_trace_buffer *buffer)
{
	return FROM_INSIDE(session_call(session, REQUEST_RETURN_BUFFER, 0, buffer));
}

enum stylet_trace_result stylet_trace_close_session(stylet_trace_session *session)
{
	return FROM_INSIDE(session_close(session));
}

enum stylet_trace_result stylet_trace_stop(const char *instance)
{
	UNOBTRUSIVE;
	scoped_fd connection = -1;
	enum stylet_trace_result result = endpoint_connect(instance_or_default(instance), &connection);
	if (result != STYLET_TRACE_OK)
		return result;
	struct reply reply;
	return endpoint_ask(connection, (struct request){ .kind = REQUEST_STOP }, &reply,
			    (int[MOST_PASSED]){ 0 })
		       ? reply.result
		       : STYLET_TRACE_ENDED;
}

bool stylet_trace_append(struct stylet_trace_buffer *buffer, uint32_t type, const void *bytes, size_t size)
{
	if (size > MOST_RECORD_BYTES || !step_inside())
		return false;
	bool fits = has_room(buffer, record_length(size));
	if (fits)
		put_record(buffer, type, bytes, size);
	step_outside();
	return fits;
}

void *stylet_trace_reserve(struct stylet_trace_buffer *buffer, uint32_t type, size_t size)
{
	if (size > MOST_RECORD_BYTES || !step_inside())
		return NULL;
	void *bytes = NULL;
	if (buffer->is_large && has_room(buffer, record_length(size))) {
		bytes = put_event(buffer, record_what(type, size));
		publish(buffer, record_length(size));
	}
	step_outside();
	return bytes;
}

void stylet_trace_count_lost(stylet_trace_session session, uint64_t records)
{
	if (is_live(session))
		__atomic_fetch_add(&session_board(session)->lost_records, records, __ATOMIC_RELAXED);
}

const char *stylet_trace_explain(enum stylet_trace_result result)
{
	static const char *const texts[] = {
		[STYLET_TRACE_OK] = "done",
		[STYLET_TRACE_NO_SERVICE] = "no trace service is running",
		[STYLET_TRACE_REFUSED] =
			("the trace service is another user's or of another version, or there is no room for "
			 "another session: a process may have 4, and a service 512"),
		[STYLET_TRACE_DROPPING] = "the trace service is behind, and drops",
		[STYLET_TRACE_OVER_CAP] =
			("it is over the trace service's --memory, of which a process gets half, or over 1 "
			 "GB, or the session has its 1024 pools and large buffers"),
		[STYLET_TRACE_NO_RESOURCES] = "a descriptor, memory or the trace file could not be had",
		[STYLET_TRACE_INVALID] = "there is no such session, buffer or instance id",
		[STYLET_TRACE_ENDED] = "the trace service has stopped",
		[STYLET_TRACE_DISCONNECTED] = "the session's descriptor was closed",
		[STYLET_TRACE_REENTERED] = "a signal handler interrupted the trace library",
		[STYLET_TRACE_INCOMPLETE] = "a trace file is incomplete",
	};
	return (size_t)result < sizeof(texts) / sizeof(*texts) ? texts[result] : "unknown result";
}
