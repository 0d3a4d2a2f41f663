// A thread waits in each kind of system call until the input ends. None may be cut short, or lose its mask.
#define _GNU_SOURCE
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "orders.h"

enum kind {
	READ,
	EPOLL,
	EPOLL_MASKED,
	SIGWAIT,
	SEMAPHORE,
	RECV,
	SLEEP,
	POLL,
	PPOLL,
	SUSPEND,
	PAUSE,
	FUTEX,
	KINDS
};
enum { FUTEX_WAIT = 0, FUTEX_WAKE = 1 };

static const struct timespec hour = { 3600, 0 };
static int ends[2], semaphore, word;
static _Thread_local volatile int woken;
static pthread_barrier_t started;

OPAQUE long target(long n)
{
	return n + 1;
}

static void on_wake(int number)
{
	woken |= number == SIGUSR1;
}

static bool was_woken(long result)
{
	return result == -1 && errno == EINTR && woken;
}

static bool wait_in(enum kind kind, const sigset_t *mask)
{
	char byte;
	struct pollfd file = { ends[0], POLLIN, 0 };
	struct epoll_event event = { .events = EPOLLIN };
	int set = epoll_create1(0), own[2];
	sigset_t wanted;
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGHUP);
	epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event);
	switch (kind) {
	case READ:
		return pipe(own) == 0 && was_woken(read(own[0], &byte, 1));
	case EPOLL:
		return epoll_wait(set, &event, 1, 3600000) == 1;
	case EPOLL_MASKED:
		return epoll_pwait(set, &event, 1, -1, mask) == 1;
	case SIGWAIT:
		return sigtimedwait(&wanted, NULL, &hour) == SIGHUP;
	case SEMAPHORE:
		return semtimedop(semaphore, &(struct sembuf){ 0, -1, 0 }, 1, &hour) == 0;
	case RECV:
		return recv(ends[0], &byte, 1, MSG_PEEK) == 1;
	case SLEEP:
		return was_woken(nanosleep(&hour, NULL));
	case POLL:
		return poll(&file, 1, 3600000) == 1;
	case PPOLL:
		return ppoll(&file, 1, &hour, mask) == 1;
	case SUSPEND:
		return was_woken(sigsuspend(mask));
	case PAUSE:
		return was_woken(pause());
	default:
		return syscall(SYS_futex, &word, FUTEX_WAIT, 0, &hour) == 0;
	}
}

static void *run(void *kind)
{
	sigset_t own, waiting, after;
	sigemptyset(&own);
	sigaddset(&own, SIGHUP);
	sigaddset(&own, SIGSEGV);
	sigemptyset(&waiting);
	sigaddset(&waiting, SIGUSR2);
	pthread_sigmask(SIG_SETMASK, &own, NULL);
	pthread_barrier_wait(&started);
	if (!wait_in((enum kind)(long)kind, &waiting))
		SAY("wait %ld failed: %s", (long)kind, strerror(errno));
	pthread_sigmask(SIG_BLOCK, NULL, &after);
	for (int number = 1; number < 32; number++)
		CHECK(sigismember(&own, number) == sigismember(&after, number));
	return (void *)target(0);
}

// The argument is the kind that the main thread waits in, as that one does more of the work of attaching.
static void *direct(void *first)
{
	pthread_t threads[KINDS + 1] = { [KINDS] = ((pthread_t *)first)[0] };
	long kinds[KINDS + 1] = { [KINDS] = (long)((pthread_t *)first)[1] };
	for (long kind = 0; kind < KINDS; kind++)
		threads[kind] = start_thread(run, kinds[kind] = kind);
	pthread_barrier_wait(&started);
	SAY("ready");
	// This stays pending in the threads whose call blocks it.
	while (next_order()) {
		for (int i = 0; i <= KINDS; i++)
			if (kinds[i] == PPOLL || kinds[i] == EPOLL_MASKED)
				pthread_kill(threads[i], SIGUSR2);
		SAY("sent");
	}
	for (int i = 0; i <= KINDS; i++) {
		if (kinds[i] == READ || kinds[i] == SLEEP || kinds[i] == SUSPEND || kinds[i] == PAUSE)
			pthread_kill(threads[i], SIGUSR1);
		if (kinds[i] == SIGWAIT)
			pthread_kill(threads[i], SIGHUP);
	}
	CHECK(write(ends[1], "", 1) == 1 && semop(semaphore, &(struct sembuf){ 0, 2, 0 }, 1) == 0);
	syscall(SYS_futex, &word, FUTEX_WAKE, 2);
	for (int i = 0; i <= KINDS; i++)
		pthread_join(threads[i], NULL);
	exit(semctl(semaphore, 0, IPC_RMID));
}

int main(int count, char **arguments)
{
	static pthread_t first[2];
	CHECK(count == 2 && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
	setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 3600, 0 }, sizeof(struct timeval));
	semaphore = semget(IPC_PRIVATE, 1, 0600);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_wake }, NULL);
	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = on_wake }, NULL);
	pthread_barrier_init(&started, NULL, KINDS + 2);
	first[0] = pthread_self();
	first[1] = (pthread_t)strtol(arguments[1], NULL, 10);
	start_thread(direct, (long)first);
	pthread_exit(run((void *)first[1]));
}
