// Starts threads and processes, and prints the events that the probes on their lives should see.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t started;

static void expect(const char *event, const char *name)
{
	dprintf(1, "%s %d %ld %s\n", event, getpid(), syscall(SYS_gettid), name);
}

static void *live(void *lingers)
{
	expect("process.thread.begin", "lives");
	expect("process.thread.end", "lives");
	pthread_barrier_wait(&started);
	while (lingers)
		pause();
	return NULL;
}

static pthread_t start(void *lingers)
{
	pthread_t thread;
	pthread_create(&thread, NULL, live, lingers);
	pthread_barrier_wait(&started);
	return thread;
}

static void expect_process(const char *name)
{
	expect("process.begin", name);
	expect("process.end", name);
}

int main(int argc, char **argv)
{
	pthread_barrier_init(&started, NULL, 2);
	if (argc > 1 && strcmp(argv[1], "wait") == 0) {
		dprintf(1, "ready\n");
		start(&started);
		expect_process("lives");
		return getchar() != EOF;
	}
	expect_process("lives");
	pthread_join(start(NULL), NULL);
	if (fork() == 0) {
		expect_process("lives");
		execl("/dev/null", "fails", NULL);
		expect_process("true");
		execl("/bin/true", "true", NULL);
	}
	wait(NULL);
	start(&started);
}
