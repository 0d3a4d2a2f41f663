// Says "ready", then answers each line with its pid. It waits in poll(), which any interruption would fail.
// Real-time signals are reported by their distance from the first. With an argument, it leaves a thread
// running and exits.
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t was_signalled;
static pthread_barrier_t started;

static void on_signal(int number)
{
	was_signalled = 1;
	const char line[] = { (char)('0' + number - SIGRTMIN), '\n' };
	if (write(STDOUT_FILENO, line, sizeof(line)) < 0)
		_exit(1);
}

static void *idle(void *unused)
{
	pthread_barrier_wait(&started);
	pause();
	return unused;
}

int main(int argc, char **argv)
{
	(void)argv;
	if (argc > 1) {
		pthread_t thread;
		pthread_barrier_init(&started, NULL, 2);
		pthread_create(&thread, NULL, idle, NULL);
		pthread_barrier_wait(&started);
		return 0;
	}
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
	sigfillset(&action.sa_mask);
	sigaction(SIGRTMIN, &action, NULL);
	sigaction(SIGRTMIN + 1, &action, NULL);
	dprintf(STDOUT_FILENO, "ready\n");
	for (char line[64];;) {
		if (poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 600000) < 0) {
			if (errno != EINTR || !was_signalled)
				return 3;
		} else if (read(STDIN_FILENO, line, sizeof(line)) > 0) {
			dprintf(STDOUT_FILENO, "%d\n", getpid());
		} else {
			return 0;
		}
	}
}
