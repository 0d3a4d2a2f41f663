// Forks, execs and exits while other things go on. It prints "done" if all went well.
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define IS(name) (strcmp(scene, name) == 0)

int target(int), second(int);

static char *program;
static pthread_barrier_t together;

__attribute__((noinline)) int target(int number)
{
	__asm__ volatile("");
	return number * 3 + 1;
}

__attribute__((noinline)) int second(int number)
{
	__asm__ volatile("");
	return number * 5 + 1;
}

static void *call_both(void *user)
{
	if (target(1) + second(1) != 10)
		abort();
	return user;
}

static void *spin(void *user)
{
	for (;;)
		call_both(user);
}

static void *spawn(void *user)
{
	for (pid_t child; posix_spawn(&child, "/dev/null", NULL, NULL, (char *[]){ "null", NULL }, NULL);)
		usleep(200);
	return user;
}

static void *exec_next(void *user)
{
	pthread_barrier_wait(&together);
	execl(program, program, "childless", NULL);
	return user;
}

static void on_signal(int number)
{
	(void)number;
}

static void wait_in_handler(int number)
{
	char order;
	if (write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &order, 1) < 0)
		_exit(number);
}

static void start(void *(*run)(void *), int count)
{
	for (pthread_t thread; count--;)
		pthread_create(&thread, NULL, run, NULL);
}

static void start_timer(void)
{
	timer_t timer;
	timer_create(CLOCK_MONOTONIC,
		     &(struct sigevent){ .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGWINCH }, &timer);
	timer_settime(timer, 0, &(struct itimerspec){ { 0, 150000 }, { 0, 150000 } }, NULL);
}

int main(int argc, char **argv)
{
	const char *scene = argv[argc - 1];
	program = argv[0];
	signal(SIGWINCH, on_signal);
	pthread_barrier_init(&together, NULL, IS("two-execs") ? 2 : 1);
	if (IS("in-turn")) {
		pthread_t thread;
		call_both(NULL);
		pthread_create(&thread, NULL, call_both, NULL);
		pthread_join(thread, NULL);
		raise(SIGWINCH);
		if (fork() == 0)
			_exit(0);
		wait(NULL);
	} else if (IS("spin") || IS("spawn") || IS("one-call")) {
		start(IS("spin") ? spin : IS("spawn") ? spawn : call_both, IS("one-call") ? 1 : 4);
		dprintf(IS("one-call") ? STDERR_FILENO : STDOUT_FILENO, "ready\n");
		getchar();
	} else if (IS("in-handler")) {
		signal(SIGUSR1, wait_in_handler);
		raise(SIGUSR1);
	} else if (IS("two-execs")) {
		start(exec_next, 1);
		exec_next(NULL);
	} else if (IS("timed-exec")) {
		start_timer();
		exec_next(NULL);
	}
	return (IS("childless") && waitpid(-1, NULL, WNOHANG | __WALL) >= 0) || puts("done") < 0;
}
