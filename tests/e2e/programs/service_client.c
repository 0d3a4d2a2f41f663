// Uses the trace library in the way that its first argument names.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modes.h"
#include "trace/client/stylet_trace.h"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), exit(1)))

static stylet_trace_function outer, inner;
static long count;
static char **rest;

static void meet_test(void)
{
	char order;
	CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &order, 1) >= 0);
}

// For slow_disk.c: after the trace file has been created, and before there is anything to write to it.
static void shut_gate(void)
{
	if (rest[0])
		CHECK(close(creat(rest[0], 0644)) == 0);
}

static void call(stylet_trace_function function, long times)
{
	for (long i = 0; i < times; i++) {
		errno = EDOM;
		stylet_trace_exit(stylet_trace_enter(function));
		CHECK(errno == EDOM);
	}
}

static void calls(void)
{
	stylet_trace_call all = stylet_trace_enter(outer);
	call(inner, count);
	stylet_trace_exit(all);
	printf("%s\n", stylet_trace_is_on() ? "on" : "off");
}

static void paused(void)
{
	CHECK(stylet_trace_is_on());
	shut_gate();
	call(outer, 1);
	meet_test();
	call(inner, count);
	meet_test();
	call(outer, 1);
}

static pthread_barrier_t barrier;

static void *run_thread(void *unused)
{
	call(outer, 1);
	pthread_barrier_wait(&barrier);
	call(inner, count);
	return unused;
}

static void threads(void)
{
	pthread_t all[20];
	pthread_barrier_init(&barrier, NULL, 20);
	for (int i = 0; i < 20; i++)
		CHECK(pthread_create(&all[i], NULL, run_thread, NULL) == 0);
	for (int i = 0; i < 20; i++)
		pthread_join(all[i], NULL);
}

static void jumps(void)
{
	static jmp_buf back;
	stylet_trace_call first = stylet_trace_enter(outer);
	if (!setjmp(back)) {
		stylet_trace_enter(inner);
		longjmp(back, 1);
	}
	stylet_trace_exit(first);
	call(outer, 1);
}

// The child keeps the connection open, since it runs no handlers for fork.
static void killed(void)
{
	call(inner, count);
	CHECK(stylet_trace_record(7, "last", 4));
	if (_Fork() == 0) {
		meet_test();
		_exit(0);
	}
	raise(SIGKILL);
}

static void forks(void)
{
	call(outer, 1);
	for (int i = 1; i <= 2; i++) {
		if ((i == 1 ? fork() : _Fork()) == 0) {
			call(inner, i * count);
			exit(0);
		}
		call(outer, 1);
		int status;
		CHECK(wait(&status) > 0 && status == 0);
	}
}

static void execs(void)
{
	call(inner, count);
	execvp(rest[0], rest);
	CHECK(false);
}

// The connection's number becomes a socket of the program's own, to which nothing may be sent.
static void closes(void)
{
	call(outer, 1);
	int ends[2];
	CHECK(close_range(3, ~0U, 0) == 0 &&
	      socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
	meet_test();
	call(inner, count);
	char byte;
	CHECK(read(ends[0], &byte, 1) < 0 && read(ends[1], &byte, 1) < 0);
}

static volatile sig_atomic_t handled;

static void on_signal(int number)
{
	(void)number;
	stylet_trace_exit(stylet_trace_enter(outer));
	handled++;
}

static void signals(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_signal }, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 100 }, { 0, 1 } }, NULL);
	long made = 0;
	for (; handled < count; made++)
		call(inner, 1);
	signal(SIGALRM, SIG_IGN);
	printf("%ld %d\n", made, (int)handled);
}

static void limited(void)
{
	stylet_trace_session session, other;
	struct stylet_trace_buffer buffers[3], large;
	struct rlimit usual;
	CHECK(stylet_trace_create_session(NULL, &session, &buffers[0], NULL) == STYLET_TRACE_OK);
	CHECK(stylet_trace_allocate_buffer(session, &buffers[1]) == STYLET_TRACE_OK);
	getrlimit(RLIMIT_NOFILE, &usual);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, usual.rlim_max });
	CHECK(stylet_trace_allocate_buffer(session, &buffers[2]) == STYLET_TRACE_NO_RESOURCES);
	CHECK(stylet_trace_allocate_large_buffer(session, 100000, &large) == STYLET_TRACE_NO_RESOURCES);
	CHECK(stylet_trace_create_session(NULL, &other, &large, NULL) == STYLET_TRACE_NO_RESOURCES);
	setrlimit(RLIMIT_NOFILE, &usual);
	CHECK(stylet_trace_allocate_buffer(session, &buffers[2]) == STYLET_TRACE_OK);
	for (int i = 0; i < 3; i++)
		CHECK(stylet_trace_append(&buffers[i], 1, "x", 1));
}

static stylet_trace_session filled;

static void *fill(void *argument)
{
	for (long i = 0; i < count; i++)
		while (!stylet_trace_append(argument, 1, &i, sizeof(i)))
			CHECK(stylet_trace_exchange_buffer(filled, argument) == STYLET_TRACE_OK);
	return NULL;
}

// Asks for large buffers while another thread waits for the disk.
static void large(void)
{
	struct stylet_trace_buffer first, table;
	CHECK(stylet_trace_create_session(NULL, &filled, &first, NULL) == STYLET_TRACE_OK);
	shut_gate();
	CHECK(stylet_trace_append(&first, 1, "", 0));
	meet_test();
	pthread_t filler;
	CHECK(pthread_create(&filler, NULL, fill, &first) == 0);
	meet_test();
	CHECK(stylet_trace_allocate_large_buffer(filled, 64 << 20, &table) == STYLET_TRACE_OVER_CAP);
	CHECK(stylet_trace_allocate_large_buffer(filled, 1 << 20, &table) == STYLET_TRACE_OK);
	CHECK(stylet_trace_reserve(&table, 2, 1 << 20));
	CHECK(pthread_tryjoin_np(filler, NULL) == EBUSY);
	meet_test();
	pthread_join(filler, NULL);
	CHECK(stylet_trace_close_session(&filled) == STYLET_TRACE_OK);
}

static void creates(void)
{
	stylet_trace_session session;
	struct stylet_trace_buffer buffer;
	uint32_t flags = 0;
	enum stylet_trace_result result = stylet_trace_create_session(NULL, &session, &buffer, &flags);
	printf("%s, flags %u, size %u of %u\n", stylet_trace_explain(result), flags, buffer.size,
	       buffer.mapping_size);
}

static void stops(void)
{
	call(inner, count);
	puts(stylet_trace_explain(stylet_trace_stop(NULL)));
	call(inner, 100000);
	CHECK(!stylet_trace_is_on());
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { MODE(calls),   MODE(paused),  MODE(threads), MODE(jumps),
					     MODE(killed),  MODE(forks),   MODE(execs),   MODE(closes),
					     MODE(signals), MODE(limited), MODE(large),   MODE(creates),
					     MODE(stops),   { 0 } };
	CHECK(argc > 1);
	count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	rest = argv + (argc > 2 ? 3 : 2);
	outer = stylet_trace_name("outer");
	inner = stylet_trace_name("inner");
	if (!run_named(modes, argv[1]))
		return 2;
	return 0;
}
