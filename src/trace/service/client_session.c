#include "trace/service/client_session.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "process/mappings.h"
#include "trace/client/endpoint.h"
#include "trace/service/pools.h"

#define SWEEP_PERIOD_NS (500 * NS_PER_MS)

enum { MOST_THREADS = 8192, MOST_STEM_BYTES = 64, MOST_NAMESAKES = 1000 };

struct client {
	struct client_link link;
	int pidfd;
	bool has_hung_up;
	char *program, *path;
	char arguments[TRACE_MOST_TEXT];
	size_t arguments_size;
	struct pools pools;
	struct scribe *scribe;
	uint32_t unwritten_glimpses; // atomic
	enum trace_process_end end;
	int status;

	// The scribe's.
	struct session session;
	struct writer_names *names;
	struct drop_count drops;
	uint64_t lost_records;
	size_t name_bytes;
	char name[MOST_NAME_BYTES];
	bool has_complained;
};

static void complain(const struct client *client, const struct error *err)
{
	if (client->link.options->complain)
		client->link.options->complain(err);
}

// Jobs for the scribe

static bool describe(void *user, uint32_t number, struct trace_function *function_ret)
{
	struct client *client = user;
	const struct name_table *names = &client->pools.board->names;
	uint32_t offset =
		number < MOST_NAMES ? __atomic_load_n(&names->offsets[number], __ATOMIC_RELAXED) : 0;
	// Names that overlap could add up to far more than the table.
	if (!offset || offset >= NAME_TEXT_BYTES || client->name_bytes > NAME_TEXT_BYTES)
		return false;
	size_t length = MIN(MOST_NAME_BYTES - 1, NAME_TEXT_BYTES - offset);
	memcpy(client->name, names->text + offset, length);
	client->name[length] = 0;
	client->name_bytes += strlen(client->name);
	*function_ret =
		(struct trace_function){ .name = client->name, .module = client->program, .has_exits = true };
	return true;
}

static void write_opening(struct trace_writer *writer, void *argument)
{
	struct client *client = argument;
	client->names = trace_writer_add_names(writer, describe, client);
	struct writer_process_facts facts = { .pid = client->link.pid,
					      .program = client->program,
					      .arguments = client->arguments,
					      .arguments_size = client->arguments_size,
					      .names = client->names,
					      .ticks_are_ns = true };
	session_open(&client->session, writer, &facts, MOST_THREADS);
}

enum delivery_kind {
	GLIMPSE, // the client still holds the buffer
	EXCHANGE,
	RETURN,
	RUNDOWN, // the client may go on writing to it, so it is never used again
};

struct delivery {
	struct client *client;
	struct pooled_buffer *buffer;
	enum delivery_kind kind;
	bool is_ready;
	struct buffer_facts facts;
};

static void write_delivery(struct trace_writer *writer, void *argument)
{
	scoped_memory struct delivery *delivery = argument;
	struct client *client = delivery->client;
	struct pooled_buffer *buffer = delivery->buffer;
	if (delivery->is_ready) {
		struct stream *stream = session_stream(&client->session, &delivery->facts);
		if (delivery->facts.sequence && !buffer->cursor.has_begun)
			trace_writer_lose_calls(writer, stream->output, 0);
		session_commit(&client->session, stream,
			       &(struct commit){ .buffer = buffer->memory,
						 .facts = delivery->facts,
						 .cursor = &buffer->cursor,
						 .drops = &client->drops,
						 .has_records = true,
						 .is_final = delivery->kind != GLIMPSE });
		if (delivery->kind == RETURN && !buffer->is_large)
			session_end_stream(&client->session, stream);
	}
	if (delivery->kind == GLIMPSE)
		__atomic_fetch_sub(&client->unwritten_glimpses, 1, __ATOMIC_RELAXED);
	else if (delivery->kind != RUNDOWN)
		pools_recycle(&client->pools, buffer);
}

static void write_losses(struct trace_writer *writer, struct client *client)
{
	struct board *board = client->pools.board;
	drops_settle(&client->drops, writer, __atomic_load_n(&board->lost_calls, __ATOMIC_RELAXED));
	uint64_t records = __atomic_load_n(&board->lost_records, __ATOMIC_RELAXED);
	if (records > client->lost_records) {
		trace_writer_note_loss(writer, "records that a client dropped",
				       records - client->lost_records);
		client->lost_records = records;
	}
}

static void write_sweep_end(struct trace_writer *writer, void *argument)
{
	struct client *client = argument;
	write_losses(writer, client);
	__atomic_fetch_sub(&client->unwritten_glimpses, 1, __ATOMIC_RELAXED);
}

static void write_closing(struct trace_writer *writer, void *argument)
{
	struct client *client = argument;
	write_losses(writer, client);
	session_close(&client->session, client->end, client->status);
	trace_writer_drop_names(writer, client->names);
}

static void tell_failure(void *user, const struct error *err)
{
	struct client *client = user;
	client->has_complained = true;
	complain(client, err);
}

// The connection's thread

// The length is read now, so that what the client writes later cannot overtake a buffer that it hands in.
static void deliver(struct client *client, struct pooled_buffer *buffer, enum delivery_kind kind)
{
	struct delivery *delivery = allocate(1, sizeof(*delivery));
	*delivery = (struct delivery){ .client = client, .buffer = buffer, .kind = kind };
	delivery->is_ready = buffer_read_facts(buffer->memory, buffer->name.size, &delivery->facts);
	if (kind == GLIMPSE && !delivery->facts.bytes) {
		free(delivery);
		return;
	}
	if (kind == GLIMPSE)
		__atomic_fetch_add(&client->unwritten_glimpses, 1, __ATOMIC_RELAXED);
	scribe_post(client->scribe, write_delivery, delivery);
}

// Brings a quiet thread's events to the disk. Large buffers hold tables that are still changing.
static void sweep(struct client *client)
{
	if (__atomic_load_n(&client->unwritten_glimpses, __ATOMIC_RELAXED))
		return;
	buffer_list held = pools_held(&client->pools);
	vector_each(buffer, &held)
		if (!(*buffer)->is_large)
			deliver(client, *buffer, GLIMPSE);
	vector_free(&held);
	__atomic_fetch_add(&client->unwritten_glimpses, 1, __ATOMIC_RELAXED);
	scribe_post(client->scribe, write_sweep_end, client);
}

bool receive_request(int connection, struct request *request_ret)
{
	// Descriptors in unread replies would count against the service's limit. The kernel
	// shows a reply that has just been read as 1 byte for a moment.
	int unread = 0;
	return recv(connection, request_ret, sizeof(*request_ret), MSG_DONTWAIT | MSG_TRUNC) ==
		       sizeof(*request_ret) &&
	       request_ret->version == PROTOCOL_VERSION && ioctl(connection, SIOCOUTQ, &unread) == 0 &&
	       unread <= 1;
}

static bool answer(struct client *client, const struct request *request)
{
	struct reply reply = { 0 };
	scoped_fd pool_fd = -1;
	struct pooled_buffer *buffer;
	switch (request->kind) {
	case REQUEST_ALLOCATE_BUFFER:
		reply = pools_allocate(&client->pools, &pool_fd);
		break;
	case REQUEST_ALLOCATE_LARGE_BUFFER:
		reply = pools_allocate_large(&client->pools, request->least_size, &pool_fd);
		break;
	case REQUEST_EXCHANGE_BUFFER:
	case REQUEST_RETURN_BUFFER:
		if (!(buffer = pools_take_back(&client->pools, request->buffer))) {
			reply.result = STYLET_TRACE_INVALID;
		} else if (request->kind == REQUEST_RETURN_BUFFER) {
			deliver(client, buffer, RETURN);
		} else {
			deliver(client, buffer, EXCHANGE);
			reply = pools_allocate(&client->pools, &pool_fd);
		}
		break;
	default:
		reply.result = STYLET_TRACE_INVALID;
	}
	return endpoint_answer(client->link.connection, reply, &pool_fd, pool_fd >= 0);
}

// Tells exec from a program that closed its descriptors, and goes on writing. A dying process has no
// mappings.
static bool has_left_board(const struct client *client)
{
	scoped_mappings mappings = { 0 };
	struct error ignored;
	if (!proc_mappings(client->link.pid, &mappings, &ignored))
		return false;
	vector_each(mapping, &mappings)
		if (mapping->is_shared && mapping->inode == client->pools.board_inode)
			return false;
	// The list is also cut short if the process dies while it is read.
	scoped_memory char *program = proc_link(client->link.pid, "exe");
	return program;
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0) > 0;
}

static void note_death(struct client *client)
{
	const struct board *board = client->pools.board;
	client->end = board->has_exited ? PROCESS_EXITED : PROCESS_END_UNKNOWN;
	client->status = (uint8_t)board->exit_code;
}

// Returns whether the client asked for the end. The socket alone does not tell of a death: a child may hold
// it.
static bool serve(struct client *client)
{
	enum { DEATH, STOP, REQUEST };
	struct pollfd waits[] = { [DEATH] = { .fd = client->pidfd, .events = POLLIN },
				  [STOP] = { .fd = client->link.stop_fd, .events = POLLIN },
				  [REQUEST] = { .fd = client->link.connection, .events = POLLIN } };
	client->end = PROCESS_LEFT;
	for (int64_t sweep_ns = monotonic_ns() + SWEEP_PERIOD_NS;;) {
		struct timespec patience = timespec_of(sweep_ns - monotonic_ns());
		if (ppoll(waits, COUNT(waits), &patience, NULL) < 0)
			continue;
		if (waits[DEATH].revents || waits[STOP].revents) {
			if (is_readable(client->pidfd))
				note_death(client);
			return false;
		}
		bool is_due = monotonic_ns() >= sweep_ns;
		if (waits[REQUEST].revents) {
			struct request request;
			bool is_request = receive_request(client->link.connection, &request);
			if (is_request && request.kind == REQUEST_CLOSE_SESSION)
				return true;
			if (!is_request || !answer(client, &request)) {
				shutdown(client->link.connection, SHUT_RDWR);
				waits[REQUEST].fd = -1;
				client->has_hung_up = is_due = true;
			}
		}
		if (!is_due)
			continue;
		if (client->has_hung_up && has_left_board(client)) {
			client->end = PROCESS_REPLACED;
			return false;
		}
		sweep(client);
		sweep_ns = monotonic_ns() + SWEEP_PERIOD_NS;
	}
}

// Returns whether the file is complete.
static bool end_session(struct client *client)
{
	buffer_list held = pools_held(&client->pools);
	vector_each(buffer, &held)
		deliver(client, *buffer, RUNDOWN);
	vector_free(&held);
	if (!client->path) {
		scribe_call(client->scribe, write_closing, client);
		return true;
	}
	struct trace_totals totals;
	struct error err;
	bool is_complete = scribe_finish(client->scribe, write_closing, client, &totals, &err);
	if (!is_complete && !client->has_complained)
		complain(client, &err);
	return is_complete;
}

static void read_facts(struct client *client)
{
	if ((client->program = proc_link(client->link.pid, "exe")))
		strip_deleted(client->program);
	else
		client->program = text_copy("unknown");
	scoped_fd fd = proc_open(client->link.pid, "cmdline", O_RDONLY);
	ssize_t size = read(fd, client->arguments, sizeof(client->arguments) - 1);
	if (size > 0)
		client->arguments_size = (size_t)size + (client->arguments[size - 1] != 0);
}

// PROGRAM-DATE-TIME-PID.trace, and never a file that is there already.
static char *claim_path(const struct client *client, struct error *err)
{
	char stem[MOST_STEM_BYTES], when[32];
	snprintf(stem, sizeof(stem), "%s", basename(client->program));
	for (char *letter = stem; *letter; letter++)
		if (!isalnum((unsigned char)*letter) && (letter == stem || !strchr("-+.", *letter)))
			*letter = '_';
	struct tm parts;
	strftime(when, sizeof(when), "%Y%m%d-%H%M%S", localtime_r(&(time_t){ time(NULL) }, &parts));
	for (int count = 1;; count++) {
		char suffix[16] = "";
		if (count > 1)
			snprintf(suffix, sizeof(suffix), "_%d", count);
		char *path = text_format("%s/%s-%s-%d%s.trace", client->link.options->folder, stem, when,
					 client->link.pid, suffix);
		scoped_fd fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
		if (fd >= 0)
			return path;
		fail_os(err, "cannot create %s", path);
		free(path);
		if (err->number != EEXIST || count == MOST_NAMESAKES)
			return NULL;
	}
}

static bool open_file(struct client *client, struct error *err)
{
	const struct server_options *options = client->link.options;
	if (!options->folder) {
		client->scribe = options->scribe;
		return true;
	}
	if (!(client->path = claim_path(client, err)))
		return false;
	struct scribe_options scribe = { .file = { .path = client->path,
						   .entries_only = options->entries_only },
					 .failed = tell_failure,
					 .user = client };
	if (!(client->scribe = scribe_start(&scribe, err)))
		unlink(client->path);
	return client->scribe;
}

static bool begin_session(struct client *client)
{
	const struct client_link *link = &client->link;
	const struct server_options *options = link->options;
	struct reply reply = { .result = STYLET_TRACE_NO_RESOURCES };
	struct error err;
	scoped_fd board_fd = -1;
	scoped_fd pool_fd = -1;
	read_facts(client);
	if (!pools_create(&client->pools, link->budget, link->pid, options->shape, &board_fd))
		fail_os(&err, "cannot make shared memory");
	else if ((client->pidfd = (int)syscall(SYS_pidfd_open, link->pid, 0)) < 0)
		fail_os(&err, "cannot watch it");
	else if ((reply = pools_allocate(&client->pools, &pool_fd)).result == STYLET_TRACE_OVER_CAP)
		fail(&err, "other sessions have all the memory that the cap allows");
	else if (reply.result != STYLET_TRACE_OK)
		fail_os(&err, "cannot make a pool");
	else if (!open_file(client, &err))
		reply.result = STYLET_TRACE_NO_RESOURCES;
	if (reply.result != STYLET_TRACE_OK) {
		fail_within(&err, "process %d runs untraced", link->pid);
		complain(client, &err);
		endpoint_answer(link->connection, reply, NULL, 0);
		return false;
	}
	scribe_post(client->scribe, write_opening, client);
	reply.flags = STYLET_TRACE_ENTRIES | (options->entries_only ? 0 : STYLET_TRACE_EXITS) |
		      (options->shape.drops ? STYLET_TRACE_DROPS : 0);
	if (!endpoint_answer(link->connection, reply, (int[]){ board_fd, pool_fd }, MOST_PASSED))
		shutdown(link->connection, SHUT_RDWR);
	return true;
}

void client_session_run(const struct client_link *link)
{
	scoped_memory struct client *client = allocate(1, sizeof(*client));
	client->link = *link;
	client->pidfd = -1;
	bool has_begun = begin_session(client), is_asked = has_begun && serve(client);
	// Its threads learn at once that there are no more buffers, however long the disk takes.
	if (!is_asked)
		shutdown(link->connection, SHUT_RDWR);
	bool is_complete = !has_begun || end_session(client);
	pools_destroy(&client->pools);
	link->ended(link->user, has_begun, is_complete);
	if (is_asked)
		endpoint_answer(
			link->connection,
			(struct reply){ .result = is_complete ? STYLET_TRACE_OK : STYLET_TRACE_INCOMPLETE },
			NULL, 0);
	scoped_close(&client->pidfd);
	free(client->program);
	free(client->path);
}
