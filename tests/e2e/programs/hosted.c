// A program for the tests of clients' services. Its first argument says what it does around target().
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 20000 };

volatile long progress;
static volatile int is_over;

__attribute__((noinline)) long target(long number, double fraction)
{
	__asm__ volatile("nop; nop; nop; nop; nop" : "+r"(number), "+x"(fraction));
	return number + (long)fraction;
}

static void *call_often(void *unused)
{
	for (long i = 0; i < ROUNDS; i++)
		target(i, 0);
	return unused;
}

static void *spin(void *unused)
{
	while (!is_over)
		progress++;
	return unused;
}

static void with_threads(void *(*run)(void *), int count)
{
	pthread_t threads[THREADS];
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, run, NULL);
	while (run == spin && !progress)
		usleep(1000);
	if (run == spin)
		target(0, 0);
	is_over = 1;
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
}

static void in_child(void)
{
	pid_t child = fork();
	if (child == 0)
		exit((int)target(0, 0));
	int status = 1;
	waitpid(child, &status, 0);
	printf("child %d\n", status);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	if (strcmp(mode, "threads") == 0) {
		with_threads(call_often, THREADS);
	} else if (strcmp(mode, "thread") == 0) {
		with_threads(call_often, 1);
	} else if (strcmp(mode, "spin") == 0) {
		with_threads(spin, 2);
	} else if (strcmp(mode, "fork") == 0) {
		in_child();
	} else if (strcmp(mode, "library") == 0) {
		dlclose(dlopen(argv[2], RTLD_NOW));
	} else if (strcmp(mode, "descriptors") == 0) {
		target(0, 0);
		printf("%d\n", open("/", O_RDONLY));
		for (int fd = 3; argc > 2 && fd < getdtablesize(); fd++)
			close(fd);
		fclose(stdout);
		fclose(stderr);
	} else {
		printf("%ld\n", target(1, 2));
	}
	return 0;
}
