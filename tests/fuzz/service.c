// The trace service: what it reads from a recorded process, what clients send it, and what they hear back.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "rig.h"
#include "trace/client/endpoint.h"
#include "trace/service/collector.h"
#include "trace/service/server.h"
#include "traces.h"

enum { BUFFER_BYTES = 4096, BUFFER_COUNT = 3, MOST_POOLS = 4 };

// Three bytes an event keep the input short: a change in time, the kind and the function, and a frame. A kind
// of 0 makes a client's record.
static void add_events(struct queue_buffer *buffer, struct cursor *input)
{
	size_t room = (BUFFER_BYTES - sizeof(*buffer)) / sizeof(*buffer->events);
	size_t at = buffer->bytes / sizeof(*buffer->events);
	for (uint64_t count = cursor_unsigned(input, 1) % 16; count-- && at < room; at++) {
		uint64_t ticks = at ? buffer->events[at - 1].ticks : 1000000;
		ticks += (uint64_t)(int8_t)cursor_unsigned(input, 1);
		uint64_t call = cursor_unsigned(input, 1), frame = cursor_unsigned(input, 1);
		buffer->events[at] =
			(struct trace_event){ ticks, frame << (EVENT_FRAME_SHIFT + frame / 8) * !!(call % 4) |
							     call };
		buffer->bytes += sizeof(*buffer->events);
	}
	buffer->is_ready = true;
}

// An offset, a length, and the bytes.
static void overwrite(struct cursor *input, void *place)
{
	size_t offset = cursor_unsigned(input, 1);
	cursor_copy(input, (char *)place + offset, cursor_unsigned(input, 1) % 16);
}

#define SOME_EVENTS 6, 9, 5, 3, 9, 9, 2, 9, 11, 2, 9, 14, 2, 9, 17, 1, 9, 7, 3

enum queue_step { FILL, SCRIBBLE, SET_STATE, POLL, CATCH_UP, OPEN, CLOSE, FLUSH, QUEUE_STEPS };

static void run_queue(struct cursor input)
{
	uint64_t mode = cursor_unsigned(&input, 1);
	struct trace_writer_options options = { .path = WRITTEN_TRACE,
						.ticks_are_cycles = mode & 1,
						.entries_only = (mode & 14) == 14,
						.flight_bytes = mode & 16 ? 300 : 0 };
	options.most_depth = options.entries_only ? 0 : mode & 2;
	options.least_duration_ns = options.entries_only ? 0 : (int64_t)(mode & 12);
	struct error err;
	struct trace_writer *writer = trace_writer_create(&options, &err);
	size_t size = QUEUE_HEADER_BYTES + BUFFER_COUNT * BUFFER_BYTES;
	scoped_memory struct trace_queue *queue = memset(aligned_alloc(BUFFER_BYTES, size), 0, size);
	struct collector *collector = collector_create(
		queue, (struct queue_shape){ BUFFER_BYTES, BUFFER_COUNT, 0 }, describe_awkwardly, NULL);
	while (input.left) {
		enum queue_step step = cursor_unsigned(&input, 1) % QUEUE_STEPS;
		uint32_t which = (uint32_t)cursor_unsigned(&input, 1), index = which % BUFFER_COUNT;
		struct queue_buffer *buffer =
			(void *)((char *)queue + QUEUE_HEADER_BYTES + index * BUFFER_BYTES);
		if (step == FILL)
			add_events(buffer, &input);
		else if (step == SCRIBBLE)
			overwrite(&input, which & 128 ? (void *)queue : buffer);
		else if (step == SET_STATE)
			queue->states[index] = (which & 128 ? BUFFER_FULL : 0) | which / 4 % 4;
		else if (step == POLL)
			collector_poll(collector, writer, which & 1);
		else if (step == CATCH_UP)
			collector_catch_up(collector, writer);
		else if (step == OPEN)
			collector_open(collector, writer, 1 + index,
				       &(struct writer_process_facts){
					       .pid = getpid(), .program = "a", .arguments = "" });
		else if (step == CLOSE)
			collector_close(collector, writer, 1 + index, which / 4 % (PROCESS_LEFT + 1), 0);
		else
			trace_writer_flush(writer);
	}
	collector_finish(collector, writer);
	EXPECT(trace_writer_finish(writer, NULL, &err));
	collector_free(collector);
	expect_whole_trace(WRITTEN_TRACE);
}

static void seed_queue(void)
{
	for (uint8_t mode = 0; mode < 32; mode += 7) {
		const uint8_t steps[] = { mode,        OPEN,     0, FILL,  0, SOME_EVENTS, SET_STATE,
					  6,           POLL,     1, FILL,  0, SOME_EVENTS, SET_STATE,
					  135,         POLL,     0, FLUSH, 0, FILL,        1,
					  SOME_EVENTS, SCRIBBLE, 1, 8,     1, 1,           SET_STATE,
					  4,           CATCH_UP, 0, CLOSE, 0 };
		add_seed(steps, sizeof(steps));
	}
}

FUZZ_TARGET(trace_queue, .run = run_queue, .make_seeds = seed_queue, .most_bytes = 512, .short_runs = 400);

struct client {
	int connection;
	struct board *board;
	struct {
		struct buffer_name name;
		char *pool;
	} held[MOST_POOLS];
};

static void *map_passed(int fd, size_t size)
{
	void *memory = fd < 0 ? NULL : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	EXPECT(memory != MAP_FAILED);
	return memory;
}

static void let_go(struct client *client, size_t slot)
{
	if (client->held[slot].pool)
		munmap(client->held[slot].pool, client->held[slot].name.mapping_size);
	client->held[slot].pool = NULL;
}

// False once the service has hung up, or is about to.
static bool ask(struct client *client, struct request request, size_t slot)
{
	struct reply reply;
	int passed[MOST_PASSED];
	if (!endpoint_ask(client->connection, request, &reply, passed))
		return false;
	scoped_fd board_fd = passed[1] < 0 ? -1 : passed[0];
	scoped_fd pool_fd = passed[passed[1] >= 0];
	if (board_fd >= 0)
		client->board = map_passed(board_fd, sizeof(*client->board));
	if (reply.buffer.size) {
		EXPECT((uint64_t)reply.buffer.offset + reply.buffer.size <= reply.buffer.mapping_size);
		let_go(client, slot);
		client->held[slot].name = reply.buffer;
		client->held[slot].pool = map_passed(pool_fd, reply.buffer.mapping_size);
	}
	// Only a session goes on. What follows the reply to a request for the status is text.
	return client->board;
}

enum client_step {
	ASK,
	ASK_WRONGLY,
	WRITE_EVENTS,
	WRITE_BUFFER,
	WRITE_BOARD,
	WRITE_NAME,
	SEND_BYTES,
	CLIENT_STEPS
};

static bool take_client_step(struct client *client, struct cursor *input)
{
	enum client_step step = cursor_unsigned(input, 1) % CLIENT_STEPS;
	uint32_t which = (uint32_t)cursor_unsigned(input, 1), slot = which / 16 % MOST_POOLS;
	struct request request = { .kind = which % 16,
				   .buffer = client->held[slot].name,
				   .least_size = which * 64 };
	char *buffer =
		client->held[slot].pool ? client->held[slot].pool + client->held[slot].name.offset : NULL;
	if (step == ASK_WRONGLY)
		cursor_copy(input, (uint32_t *)&request.buffer + cursor_unsigned(input, 1) % 6,
			    sizeof(uint32_t));
	if (step <= ASK_WRONGLY)
		return ask(client, request, slot);
	if (step == WRITE_EVENTS && buffer)
		add_events((struct queue_buffer *)buffer, input);
	if (step == WRITE_BUFFER && buffer)
		overwrite(input, buffer);
	if (step == WRITE_BOARD && client->board)
		cursor_copy(input, client->board, which % offsetof(struct board, is_mapped[4]));
	if (step == WRITE_NAME && client->board) {
		uint32_t offset = client->board->names.offsets[which % 8] =
			(uint32_t)cursor_unsigned(input, 3);
		client->board->names.text[offset % NAME_TEXT_BYTES] = (char)which;
	}
	if (step == SEND_BYTES)
		send(client->connection, input->next, input->left, MSG_NOSIGNAL);
	return step != SEND_BYTES;
}

// The service is this process's own, with its socket in the current folder.
static void run_requests(struct cursor input)
{
	struct error err;
	uint64_t mode = cursor_unsigned(&input, 1);
	struct server_options options = {
		.instance = "fuzz",
		.scribe = scribe_start(&(struct scribe_options){ .file.path = WRITTEN_TRACE }, &err),
		.shape = { BUFFER_BYTES, BUFFER_COUNT, mode & 1 },
		.memory_cap = 16 * BUFFER_BYTES,
	};
	struct server *server = server_start(&options, &err);
	struct client client = { 0 };
	EXPECT(server && endpoint_connect(options.instance, &client.connection) == STYLET_TRACE_OK);
	while (input.left && take_client_step(&client, &input))
		continue;
	close(client.connection);
	EXPECT(server_finish(server, &err) &&
	       scribe_finish(options.scribe, NULL, NULL, &(struct trace_totals){ 0 }, &err));
	for (size_t slot = 0; slot < MOST_POOLS; slot++)
		let_go(&client, slot);
	if (client.board)
		munmap(client.board, sizeof(*client.board));
	expect_whole_trace(WRITTEN_TRACE);
}

static void seed_requests(void)
{
	for (int kind = 0; kind <= REQUEST_STATUS; kind++) {
		const uint8_t steps[] = { 0,
					  ASK,
					  REQUEST_CREATE_SESSION,
					  WRITE_NAME,
					  1,
					  1,
					  0,
					  0,
					  WRITE_EVENTS,
					  0,
					  SOME_EVENTS,
					  ASK,
					  kind,
					  WRITE_EVENTS,
					  0,
					  3,
					  1,
					  8,
					  0,
					  1,
					  1,
					  1,
					  1,
					  5,
					  1,
					  ASK,
					  REQUEST_RETURN_BUFFER };
		add_seed(steps, sizeof(steps));
		add_seed((uint8_t[]){ 1, ASK, kind }, 3);
	}
}

FUZZ_TARGET(service_requests, .run = run_requests, .make_seeds = seed_requests, .most_bytes = 256,
	    .short_runs = 200);

// In the input, a reply is followed by the pages of each file that comes with it.
struct scripted_reply {
	struct reply reply;
	uint16_t pages[MOST_PASSED];
};

static int listener;

static void start_listening(void)
{
	struct endpoint endpoint;
	EXPECT(endpoint_locate(&endpoint, "fuzz") && mkdir(endpoint.folder, 0700) == 0);
	listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	EXPECT(bind(listener, (struct sockaddr *)&endpoint.address, sizeof(endpoint.address)) == 0 &&
	       listen(listener, 1) == 0);
}

static void *pretend_service(void *input)
{
	scoped_fd connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	struct scripted_reply next;
	while (recv(connection, &(struct request){ 0 }, sizeof(struct request), 0) > 0 &&
	       cursor_copy(input, &next, sizeof(next))) {
		int passed[MOST_PASSED];
		size_t count = 0;
		for (; count < MOST_PASSED && next.pages[count]; count++) {
			passed[count] = memfd_create("pretended", MFD_CLOEXEC);
			EXPECT(ftruncate(passed[count], (off_t)next.pages[count] * BUFFER_BYTES) == 0);
		}
		next.reply.free_bell |= 1; // so that no wait sleeps
		endpoint_answer(connection, next.reply, passed, count);
		while (count--)
			close(passed[count]);
	}
	return NULL;
}

// The library must not harm its program, whatever answers on the socket.
static void use_buffer(struct stylet_trace_buffer *buffer)
{
	stylet_trace_append(buffer, 1, "record", 6);
	size_t rest = buffer->size - sizeof(struct queue_buffer) - buffer->used - sizeof(struct trace_event);
	char *reserved = stylet_trace_reserve(buffer, 2, rest);
	if (reserved && rest)
		reserved[rest - 1] = 1;
}

static void run_replies(struct cursor input)
{
	pthread_t service;
	EXPECT(pthread_create(&service, NULL, pretend_service, &input) == 0);
	stylet_trace_session session;
	struct stylet_trace_buffer first, second;
	if (stylet_trace_create_session("fuzz", &session, &first, NULL) == STYLET_TRACE_OK) {
		use_buffer(&first);
		stylet_trace_count_lost(session, 1);
		EXPECT(*stylet_trace_explain(stylet_trace_allocate_large_buffer(session, 5000, &second)));
		use_buffer(&second);
		stylet_trace_exchange_buffer(session, &first);
		use_buffer(&first);
		stylet_trace_return_buffer(session, &second);
		use_buffer(&first);
		stylet_trace_close_session(&session);
	}
	pthread_join(service, NULL);
}

static void seed_replies(void)
{
	enum { BOARD_PAGES = sizeof(struct board) / BUFFER_BYTES + 1 };
	static struct scripted_reply replies[] = {
		{ { .buffer = { 1024, 8192, 0, 4096 } }, { BOARD_PAGES, 2 } },
		{ { .buffer = { 2049, 8192, 0, 8192 } }, { 2 } },
		{ { .result = RESULT_WAIT }, { 0 } },
		{ { .buffer = { 1024, 8192, 4096, 4096 } }, { 0 } },
		{ { 0 }, { 0 } },
		{ { 0 }, { 0 } },
	};
	add_seed(replies, sizeof(replies));
	// Buffers outside their pools, and pools larger than their files.
	add_seed(&(struct scripted_reply){ { .buffer = { 1024, 8192, 4096, 4096 } }, { BOARD_PAGES, 1 } },
		 sizeof(*replies));
	for (size_t i = 0; i < sizeof(replies); i++) {
		((uint8_t *)replies)[i] ^= 0x21;
		add_seed(replies, sizeof(replies));
		((uint8_t *)replies)[i] ^= 0x21;
	}
}

FUZZ_TARGET(service_replies, .prepare = start_listening, .run = run_replies, .make_seeds = seed_replies,
	    .keeps_offsets = true, .most_bytes = 256, .short_runs = 600);
