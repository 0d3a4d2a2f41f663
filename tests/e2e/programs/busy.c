// Work for samples to find, named by the first argument. After `wait` it first waits for a line.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

enum { PAGES = 300, PAGE_BYTES = 4096 };

volatile long sink;

// For so many milliseconds of CPU time.
KEPT void burn(long ms)
{
	struct timespec start, now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	do {
		for (int i = 0; i < 200000; i++)
			sink = i;
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	} while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < ms);
}

KEPT void heavy(void)
{
	burn(90);
	sink = 0;
}

KEPT void light(void)
{
	burn(30);
	sink = 0;
}

KEPT void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		burn(20);
	sink = 0;
}

KEPT void read_clock(void)
{
	struct timespec now;
	for (int i = 0; i < 1000000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

// One page fault each.
KEPT void touch(char *pages)
{
	for (int i = 0; i < PAGES; i++)
		pages[i * PAGE_BYTES] = 1;
}

static const char *mode;

KEPT void *work(void *unused)
{
	if (strcmp(mode, "faults") == 0) {
		char *pages = mmap(NULL, PAGES * PAGE_BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		madvise(pages, PAGES * PAGE_BYTES, MADV_NOHUGEPAGE);
		touch(pages);
	} else if (strcmp(mode, "odd") == 0) {
		descend(1000);
		read_clock();
	} else {
		heavy();
		light();
	}
	sink = 0;
	return unused;
}

// With every signal blocked. No wait may be cut short, and no signal be left pending.
static int nap(void)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	for (int i = 0; i < 50; i++) {
		burn(1);
		if (poll(NULL, 0, 1) != 0)
			return 1;
	}
	return sigtimedwait(&all, NULL, &(struct timespec){ 0 }) > 0;
}

int main(int argc, char **argv)
{
	if (strcmp(argv[1], "wait") == 0) {
		dprintf(1, "ready\n");
		getchar();
		argv++, argc--;
	}
	mode = argv[1];
	if (strcmp(mode, "nap") == 0)
		return nap();
	if (argc > 2) {
		// A thread, a child and a new program each do it too.
		pthread_t thread;
		pthread_create(&thread, NULL, work, NULL);
		pthread_join(thread, NULL);
		if (fork() == 0) {
			work(NULL);
			execl("/proc/self/exe", "busy", mode, NULL);
		}
		wait(NULL);
	}
	work(NULL);
	return 0;
}
