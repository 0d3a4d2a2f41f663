// Speaks the service's protocol badly, in the way that its argument names, and stays until its input ends.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>

#include "modes.h"
#include "trace/client/endpoint.h"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

static int connection = -1, passed[MOST_PASSED];
static struct buffer_name held;
static struct board *board;
static char *pool;

static struct reply ask(enum request_kind kind, struct buffer_name name, uint64_t size)
{
	struct reply reply;
	CHECK(endpoint_ask(connection, (struct request){ .kind = kind, .buffer = name, .least_size = size },
			   &reply, passed));
	return reply;
}

static void begin(void)
{
	CHECK(endpoint_connect("default", &connection) == STYLET_TRACE_OK);
	held = ask(REQUEST_CREATE_SESSION, held, 0).buffer;
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, passed[0], 0);
	pool = mmap(NULL, held.mapping_size, PROT_READ | PROT_WRITE, MAP_SHARED, passed[1], 0);
	CHECK(board != MAP_FAILED && pool != MAP_FAILED);
	board->is_mapped[held.pool % POOLS_PER_SESSION] = true;
}

static struct queue_buffer *ready_buffer(uint32_t bytes)
{
	struct queue_buffer *buffer = (void *)(pool + held.offset);
	*buffer = (struct queue_buffer){ .is_ready = true, .bytes = bytes };
	return buffer;
}

static void exchange(void)
{
	struct reply reply = ask(REQUEST_EXCHANGE_BUFFER, held, 0);
	while (reply.result == RESULT_WAIT)
		reply = ask(REQUEST_ALLOCATE_BUFFER, held, 0);
	CHECK(reply.result == STYLET_TRACE_OK && reply.buffer.pool == held.pool);
	held = reply.buffer;
}

static void expect_hang_up(int fd)
{
	struct pollfd wait = { .fd = fd, .events = POLLRDHUP };
	CHECK(poll(&wait, 1, -1) == 1);
}

static void lie_about_buffers(void)
{
	begin();
	for (int i = 0; i < MOST_PASSED; i++)
		CHECK(ftruncate(passed[i], 0) < 0 && ftruncate(passed[i], 1 << 30) < 0 &&
		      fcntl(passed[i], F_ADD_SEALS, F_SEAL_FUTURE_WRITE) < 0);
	const struct buffer_name foreign[] = {
		{ held.pool + 1, held.mapping_size, held.offset, held.size },
		{ held.pool + POOLS_PER_SESSION, held.mapping_size, held.offset, held.size },
		{ held.pool, held.mapping_size, held.offset + held.size, held.size },
		{ held.pool, held.mapping_size, held.offset + 16, held.size },
		{ held.pool, held.mapping_size, held.mapping_size, held.size },
		{ held.pool, held.mapping_size, held.offset, UINT32_MAX },
		{ 0 },
	};
	for (size_t i = 0; i < sizeof(foreign) / sizeof(*foreign); i++)
		CHECK(ask(REQUEST_EXCHANGE_BUFFER, foreign[i], 0).result == STYLET_TRACE_INVALID);
	CHECK(ask(REQUEST_ALLOCATE_LARGE_BUFFER, held, UINT64_MAX).result == STYLET_TRACE_OVER_CAP);
	CHECK(ask(REQUEST_CREATE_SESSION, held, 0).result == STYLET_TRACE_INVALID);

	ready_buffer(UINT32_MAX);
	exchange();
	ready_buffer(32)->events[0].what = record_what(1, MOST_RECORD_BYTES);
	exchange();
	ready_buffer(32)->events[0].what = record_what(1, 16);
	CHECK(ask(REQUEST_RETURN_BUFFER, held, 0).result == STYLET_TRACE_OK);
	CHECK(ask(REQUEST_RETURN_BUFFER, held, 0).result == STYLET_TRACE_INVALID);
}

static void scribble(void *memory, size_t size)
{
	static uint64_t state = 1;
	for (uint64_t *word = memory; size >= sizeof(*word); size -= sizeof(*word)) {
		state = state * 6364136223846793005 + 1442695040888963407;
		*word++ = state ^ state >> 29;
	}
}

static void write_noise(void)
{
	begin();
	scribble(&board->names, sizeof(board->names));
	for (size_t i = 0; i < MOST_NAMES; i++)
		board->names.offsets[i] %= NAME_TEXT_BYTES + 1000;
	for (int round = 0; round < 300; round++) {
		scribble(pool, held.mapping_size);
		((struct queue_buffer *)(pool + held.offset))->bytes %= held.size;
		exchange();
	}
}

static void send_garbage(void)
{
	static const char garbage[100000] = "garbage";
	const size_t sizes[] = { 1, sizeof(struct request), sizeof(garbage) };
	for (size_t i = 0; i < 6; i++) {
		if (i < 3)
			CHECK(endpoint_connect("default", &connection) == STYLET_TRACE_OK);
		else
			begin();
		CHECK(send(connection, garbage, sizes[i % 3], 0) > 0);
		expect_hang_up(connection);
	}
}

static void never_read(void)
{
	begin();
	struct request request = { .version = PROTOCOL_VERSION, .kind = REQUEST_ALLOCATE_LARGE_BUFFER };
	while (send(connection, &request, sizeof(request), MSG_NOSIGNAL) > 0)
		continue;
}

static void connect_often(void)
{
	for (int i = 0; i < 500; i++)
		CHECK(endpoint_connect("default", &connection) == STYLET_TRACE_OK);
	expect_hang_up(connection);
}

static void hoard(void)
{
	begin();
	struct reply reply;
	while ((reply = ask(REQUEST_ALLOCATE_BUFFER, held, 0)).result == STYLET_TRACE_OK)
		close(passed[0]);
	CHECK(reply.result == STYLET_TRACE_OVER_CAP);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { { "buffers", lie_about_buffers },
					     { "noise", write_noise },
					     { "garbage", send_garbage },
					     { "deaf", never_read },
					     { "connections", connect_often },
					     MODE(hoard),
					     { 0 } };
	if (argc < 2 || !run_named(modes, argv[1]))
		return 2;
	char order;
	return write(STDOUT_FILENO, "ready\n", 6) != 6 || read(STDIN_FILENO, &order, 1) < 0;
}
