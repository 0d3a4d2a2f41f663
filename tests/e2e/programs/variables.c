// Reads and writes its variables in ways that a watch must get right: variables MODE [COUNT].
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modes.h"

#define APART __attribute__((noinline))

enum { THREADS = 4 };

struct tank {
	long before, level, after;
	unsigned low : 3, high : 4;
};

// The slower method keeps system calls from the watched pages, so they hold nothing else.
#define ALONE __attribute__((section(".data.watched")))
ALONE _Alignas(4096) volatile struct tank tank = { .level = 100 };
ALONE volatile int level = 100, limit = 50;
ALONE volatile long total;
ALONE static volatile short hidden = -1;
ALONE struct tank *volatile current;
ALONE static _Alignas(16) volatile long pair[2];
ALONE volatile long many[12];
ALONE static void (*volatile hook)(void);
__attribute__((section(".data.watched_end"), used)) static _Alignas(4096) char fence = 1;
ALONE volatile int dotted __asm__("main.dotted");
ALONE volatile enum state { IDLE, BUSY = 5 } state;
ALONE volatile double ratio;
__thread int own;

static long count;
static volatile sig_atomic_t traps, alarms;

APART void set_level(int to)
{
	level = to;
}

APART int get_level(void)
{
	return level;
}

APART void made(struct tank *object)
{
	__asm__ volatile("" : : "r"(object) : "memory");
}

APART void ending(struct tank *object)
{
	__asm__ volatile("nop" : : "r"(object) : "memory");
}

APART void called(void)
{
	__asm__ volatile("");
}

static void levels(void)
{
	static const int steps[] = { 70, 40, 30, 30, 60, 20, -5, 90 };
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
		set_level(steps[i]);
	limit = 95;
}

// Every write changes the value, so that gdb can tell it from a read.
static void mixed(void)
{
	unsigned seed = 7;
	for (int i = 0; i < 60; i++) {
		seed = seed * 1103515245 + 12345;
		if (seed >> 16 & 1)
			count += get_level();
		else if (seed >> 17 & 1)
			set_level(1000 + 2 * i * i);
		else
			__atomic_fetch_add(&level, 1, __ATOMIC_RELAXED);
	}
}

static void kinds(void)
{
	static volatile int inner;
	tank.before = 1;
	tank.level = 7;
	tank.after = 2;
	tank.high = 9;
	state = BUSY;
	ratio = 2.5;
	hidden = -300;
	dotted = 6;
	inner = inner + 4;
	for (int i = 0; i < 12; i++)
		many[i] = i + 1;
}

// Each label is at an instruction that makes an access.
static void instructions(void)
{
	long *to = (long *)pair, left = 2, value = (long)pair;
	hook = called;
	__asm__ volatile("pcmpeqd %%xmm0, %%xmm0; at_wide: movaps %%xmm0, pair(%%rip); nop" ::
				 : "xmm0", "memory");
	__asm__ volatile("at_load: mov 8(%0), %0; nop" : "+r"(value) : : "memory");
	__asm__ volatile("at_add: addq $0, pair(%%rip); nop" ::: "memory");
	__asm__ volatile("at_string: rep stosq; nop" : "+D"(to), "+c"(left) : "a"(5L) : "memory");
	__asm__ volatile("at_call: call *hook(%%rip)" ::: "memory");
}

static void *add(void *unused)
{
	for (long i = 0; i < count; i++)
		__atomic_fetch_add(&total, 1, __ATOMIC_RELAXED);
	return unused;
}

static void in_threads(void *(*work)(void *))
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void threads(void)
{
	in_threads(add);
}

static void say(const char *line)
{
	puts(line);
	fflush(stdout);
}

static pthread_barrier_t barrier;

static void *add_later(void *unused)
{
	pthread_barrier_wait(&barrier);
	return add(unused);
}

// Threads from before an attach, and from after it.
static void waiting(void)
{
	pthread_t early[THREADS];
	pthread_barrier_init(&barrier, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		pthread_create(&early[i], NULL, add_later, NULL);
	say("ready");
	getchar();
	pthread_barrier_wait(&barrier);
	threads();
	for (int i = 0; i < THREADS; i++)
		pthread_join(early[i], NULL);
	current = (struct tank *)&tank;
	tank.level = 1;
}

static volatile int must_stop;

static void *add_until_stopped(void *unused)
{
	long mine = 0;
	for (; !must_stop; mine++)
		__atomic_fetch_add(&total, 1, __ATOMIC_RELAXED);
	__atomic_fetch_sub(&total, mine, __ATOMIC_RELAXED);
	return unused;
}

static void endless(void)
{
	pthread_t workers[2];
	for (int i = 0; i < 2; i++)
		pthread_create(&workers[i], NULL, add_until_stopped, NULL);
	say("ready");
	getchar();
	must_stop = 1;
	for (int i = 0; i < 2; i++)
		pthread_join(workers[i], NULL);
}

static void family(void)
{
	add(NULL);
	if (fork() == 0) {
		threads();
		execl("/proc/self/exe", "variables", "levels", NULL);
		_exit(1);
	}
	wait(NULL);
	add(NULL);
}

static struct tank *new_tank(long start)
{
	struct tank *object = aligned_alloc(4096, 4096);
	object->level = start;
	made(object);
	return object;
}

static void set(volatile struct tank *object, long to)
{
	object->level = to;
}

static void pointers(void)
{
	struct tank *first = new_tank(100), *second = new_tank(10);
	current = first;
	set(first, 20);
	set(second, 11);
	current = second;
	set(first, 21);
	set(second, 12);
	current = NULL;
	set(second, 13);
	ending(first);
	set(first, 22);
}

static void *set_seven(void *object)
{
	set(object, 7);
	return NULL;
}

static void objects(void)
{
	for (long i = 0; i < count; i++) {
		pthread_t other;
		struct tank *object = new_tank(i);
		pthread_create(&other, NULL, set_seven, object);
		pthread_join(other, NULL);
	}
}

static void *flicker(void *unused)
{
	for (long i = 0; i < count; i++)
		level = i % 2 ? 1000 : (int)(i % 50);
	return unused;
}

static void race(void)
{
	in_threads(flicker);
	level = 0;
}

static void on_trap(int number, siginfo_t *info, void *context)
{
	(void)number, (void)context;
	traps += info->si_code == SI_KERNEL || info->si_code == SI_TKILL ? 1 : 100;
	total++;
}

static void own_traps(void)
{
	sigset_t all, seen;
	sigaction(SIGTRAP, &(struct sigaction){ .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO }, NULL);
	__asm__ volatile("int3");
	raise(SIGTRAP);
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	add(NULL);
	sigprocmask(SIG_SETMASK, NULL, &seen);
	printf("blocked=%d ", sigismember(&seen, SIGTRAP));
	sigpending(&seen);
	printf("pending=%d ", sigismember(&seen, SIGTRAP));
}

static void pending_trap(void)
{
	sigset_t trap;
	siginfo_t info;
	sigemptyset(&trap);
	sigaddset(&trap, SIGTRAP);
	sigprocmask(SIG_BLOCK, &trap, NULL);
	kill(getpid(), SIGTRAP);
	add(NULL);
	sigwaitinfo(&trap, &info);
	printf("code=%d ", info.si_code);
	sigprocmask(SIG_UNBLOCK, &trap, NULL);
	total++;
}

// Any thread could take it, so it is left pending for the process.
static void shared_trap(void)
{
	sigset_t trap;
	siginfo_t info;
	pthread_t other;
	sigemptyset(&trap);
	sigaddset(&trap, SIGTRAP);
	sigprocmask(SIG_BLOCK, &trap, NULL);
	pthread_barrier_init(&barrier, NULL, 2);
	pthread_create(&other, NULL, add_later, NULL);
	add(NULL);
	kill(getpid(), SIGTRAP);
	pthread_barrier_wait(&barrier);
	pthread_join(other, NULL);
	sigwaitinfo(&trap, &info);
	sigpending(&trap);
	printf("code=%d more=%d ", info.si_code, sigismember(&trap, SIGTRAP));
}

static void on_alarm(int number)
{
	alarms += number == SIGALRM;
	__atomic_fetch_add(&total, 1, __ATOMIC_RELAXED);
}

static void interrupted(void)
{
	signal(SIGALRM, on_alarm);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 400 }, { 0, 400 } }, NULL);
	add(NULL);
	signal(SIGALRM, SIG_IGN);
	fprintf(stderr, "%ld", total);
	total -= alarms;
}

static void by_kernel(void)
{
	int ends[2], number = 33;
	if (pipe(ends) == 0 && write(ends[1], &number, sizeof(number)) > 0)
		printf("read=%zd ", read(ends[0], (void *)&level, sizeof(level)));
	set_level(34);
	printf("write=%zd ", write(ends[1], (void *)&level, sizeof(level)));
}

static void asleep(void)
{
	say("ready");
	printf("slept=%d ", nanosleep(&(struct timespec){ .tv_sec = 3600 }, NULL));
}

static void library(void)
{
	for (int i = 1; i <= 2; i++) {
		void *handle = dlopen("./libvariables.so", RTLD_NOW);
		((void (*)(int))dlsym(handle, "set_level"))(i);
		dlclose(handle);
	}
}

// Runs a command with one system call forbidden, as most containers forbid perf events.
static int without(unsigned call, char **command)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, rules });
	return execv(*command, command);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { MODE(levels),
					     MODE(mixed),
					     MODE(kinds),
					     MODE(instructions),
					     MODE(threads),
					     MODE(waiting),
					     MODE(endless),
					     MODE(family),
					     MODE(pointers),
					     MODE(objects),
					     MODE(race),
					     MODE(own_traps),
					     MODE(pending_trap),
					     MODE(interrupted),
					     MODE(by_kernel),
					     MODE(asleep),
					     MODE(library),
					     MODE(shared_trap),
					     { 0 } };
	if (argc > 2 && strcmp(argv[1], "without_perf") == 0)
		return without(SYS_perf_event_open, argv + 2);
	if (argc > 2 && strcmp(argv[1], "without_keys") == 0)
		return without(SYS_pkey_alloc, argv + 2);
	count = argc > 2 ? atol(argv[2]) : 1;
	if (!run_named(modes, argv[1]))
		return 2;
	printf("total=%ld traps=%d\n", total, traps);
	return own;
}
