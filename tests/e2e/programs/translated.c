// What a code cache could get wrong. Each mode prints the same with and without one.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "modes.h"

#define REGISTER(context, name) (((ucontext_t *)(context))->uc_mcontext.gregs[REG_##name])

enum { PAGE = 4096, RWX = PROT_READ | PROT_WRITE | PROT_EXEC };

extern const char spin_start[], spin_end[], far_load[], bad_call[], bad_jump[], divide[], illegal[],
	after_trap[], stepped_start[], last_x87[], keep_step[], keep_step_end[];
long keeps_flags(void), odd_branches(void), spin(volatile long *stop), far_fault(void), call_through(void *),
	jump_through(void *), divide_by(long), be_illegal(void), trap(void), stepped(void), own_address(void),
	counted(long rounds), increment_on_cpu(struct rseq *area, long *counters);
void save_x87(void *environment);

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
	sigaction(number, &(struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags },
		  NULL);
}

static void *map(int protection, int flags, int fd)
{
	return mmap(NULL, PAGE, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
}

static void branches(void)
{
	struct timespec now;
	printf("flags %ld, odd %ld, own address %d, vdso %d\n", keeps_flags(), odd_branches(),
	       own_address() == (long)own_address + 5, clock_gettime(CLOCK_MONOTONIC, &now));
}

static sigjmp_buf recovery;
static greg_t seen[NGREG];
static void *seen_address;

static void on_fault(int number, siginfo_t *info, void *context)
{
	memcpy(seen, ((ucontext_t *)context)->uc_mcontext.gregs, sizeof(seen));
	seen_address = info->si_addr;
	siglongjmp(recovery, number);
}

// The routines put 77 in %rcx and %rsi, and %rsp in %rdx.
#define FAULT(call, place)                                                                                 \
	if (!(number = sigsetjmp(recovery, 1)))                                                            \
		call;                                                                                      \
	printf("%s: signal %d, at %ld, address %d, rcx %lld, rsi %lld, rsp %lld\n", #call, number,         \
	       (long)seen[REG_RIP] - (long)(place), seen_address == (place), seen[REG_RCX], seen[REG_RSI], \
	       seen[REG_RSP] - seen[REG_RDX])

static int recurse(volatile int depth)
{
	return depth < 0 ? 0 : recurse(depth + 1) + depth;
}

static void faults(void)
{
	extern char guarded[];
	static char alternate[1 << 16];
	volatile int number;
	sigaltstack(&(stack_t){ alternate, 0, sizeof(alternate) }, NULL);
	for (const int *each = (int[]){ SIGSEGV, SIGFPE, SIGILL, SIGTRAP, 0 }; *each; each++)
		handle(*each, on_fault, SA_ONSTACK);
	void *data = map(PROT_READ, MAP_PRIVATE, -1), *nowhere = (void *)16, *none = NULL;
	mprotect(guarded, PAGE, PROT_NONE);
	FAULT(far_fault(), far_load);
	FAULT(call_through(NULL), bad_call);
	FAULT(jump_through(NULL), bad_jump);
	FAULT(call_through(&data), data);
	FAULT(jump_through(&nowhere), nowhere);
	FAULT(call_through(&none), none);
	FAULT(divide_by(0), divide);
	FAULT(be_illegal(), illegal);
	FAULT(trap(), after_trap);
	printf("overflow: signal %d\n", (number = sigsetjmp(recovery, 1)) ? number : recurse(0));
}

static volatile long ticks, strays, stop;

// The spinner keeps 77 in %rcx, and within 16 bytes of %rdx in %rsp.
static void on_tick(int number, siginfo_t *info, void *context)
{
	const char *pc = (const char *)REGISTER(context, RIP);
	(void)number, (void)info;
	if (REGISTER(context, R8) == 88)
		strays += pc < spin_start || pc >= spin_end || REGISTER(context, RCX) != 77 ||
			  (uint64_t)(REGISTER(context, RDX) - REGISTER(context, RSP)) > 16;
	stop = ++ticks >= 200;
}

static void timer(void)
{
	handle(SIGALRM, on_tick, 0);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 250 }, { 0, 250 } }, NULL);
	spin(&stop);
	long (*generated)(volatile long *) =
		memcpy(map(RWX, MAP_PRIVATE, -1), keep_step, (size_t)(keep_step_end - keep_step));
	stop = ticks = 0;
	long drift = generated(&stop);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	printf("strays %ld, drift %ld\n", strays, drift);
}

static int ends[2];

static void on_alarm(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info;
	printf("at a system call: %d\n", !memcmp((void *)REGISTER(context, RIP), "\x0f\x05", 2));
	printf("raw %ld\n", syscall(SYS_getppid, 0x5117) - syscall(SYS_getppid, 0) + write(ends[1], "x", 1));
}

static void restart(void)
{
	char byte;
	for (int flags = pipe(ends); flags <= SA_RESTART; flags += SA_RESTART) {
		handle(SIGALRM, on_alarm, flags);
		ualarm(30000, 0);
		long result = read(ends[0], &byte, 1);
		printf("read %ld\n", result < 0 ? -errno + read(ends[0], &byte, 1) : result);
	}
}

static void on_step(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info;
	printf("%lld ", REGISTER(context, RIP) - (greg_t)stepped_start);
}

static void steps(void)
{
	handle(SIGTRAP, on_step, 0);
	printf("%ld\n", stepped());
}

static int run(void *code)
{
	return ((int (*)(void))code)();
}

static void *write_return(void *code, int value)
{
	memcpy(code, (uint8_t[]){ 0xb8, value, value >> 8, 0, 0, 0xc3 }, 6);
	return code;
}

static void changes(void)
{
	int fd = memfd_create("code", 0), sums[5] = { 0 };
	uint8_t *open = map(RWX, MAP_PRIVATE, -1), *flipped = map(PROT_NONE, MAP_PRIVATE, -1);
	if (ftruncate(fd, PAGE) < 0)
		exit(1);
	uint8_t *writer = map(PROT_READ | PROT_WRITE, MAP_SHARED, fd);
	uint8_t *runner = map(PROT_READ | PROT_EXEC, MAP_SHARED, fd),
		*private = map(PROT_READ | PROT_EXEC, MAP_PRIVATE, fd);
	for (int i = 0; i < 300; i++) {
		sums[0] += run(write_return(open, i));
		mprotect(flipped, PAGE, PROT_READ | PROT_WRITE);
		write_return(flipped, i);
		mprotect(flipped, PAGE, PROT_READ | PROT_EXEC);
		sums[1] += run(flipped);
		write_return(writer, i);
		sums[2] += run(runner);
		sums[3] += run(private);
		void *brief = write_return(map(PROT_READ | PROT_WRITE, MAP_PRIVATE, -1), i);
		mprotect(brief, PAGE, PROT_READ | PROT_EXEC);
		sums[4] += run(brief);
		munmap(brief, PAGE);
	}
	printf("%d %d %d %d %d\n", sums[0], sums[1], sums[2], sums[3], sums[4]);
	uint8_t *unreadable = mmap(NULL, PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (int i = 1; i <= 2; i++) {
		mprotect(unreadable, PAGE, PROT_READ | PROT_WRITE);
		mprotect(write_return(unreadable, i), PAGE, PROT_EXEC);
		printf("execute-only %d\n", run(unreadable));
	}
	uint8_t *before_hole = mmap(NULL, 2 * PAGE, RWX, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(write_return(before_hole, 1), PAGE, PROT_READ | PROT_EXEC);
	printf("before a hole %d", run(before_hole));
	munmap(before_hole + PAGE, PAGE);
	printf(" %d", mprotect(before_hole, 2 * PAGE, RWX));
	printf(" %d\n", run(write_return(before_hole, 2)));
	memcpy(open, "\xfe\x05\x01\0\0\0\xb8\x07\0\0\0\xc3", 12); // incb 1(%rip); mov $7, %eax; ret
	printf("next instruction %d\n", run(open) * 100 + run(open));
	if (pipe(ends) || write(ends[1], write_return(writer, 42), 6) < 0 || read(ends[0], open, 6) < 0)
		exit(1);
	printf("read %d\n", run(open));
	memcpy(open, "\xbf\x17\x51\0\0\xb8\x6e\0\0\0\x0f\x05\xc3", 13); // getppid, with 0x5117 in %edi
	printf("raw %d\n", run(open) == syscall(SYS_getppid, 0));
}

// Far more than a small cache holds.
__attribute__((noipa)) void *churn(void *code)
{
	long sum = 0;
	for (int round = 0; round < 3; round++)
		for (int i = 0; i < 8000; i++)
			sum += run((char *)code + 16 * i);
	return (void *)sum;
}

static void threads(void)
{
	char *code = mmap(NULL, 16 * 8000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_t all[4];
	for (int i = 0; i < 8000; i++)
		write_return(code + 16 * i, i);
	mprotect(code, 16 * 8000, PROT_READ | PROT_EXEC);
	churn(code);
	for (int i = 0; i < 4; i++)
		pthread_create(&all[i], NULL, churn, code);
	for (int i = 0; i < 4; i++) {
		void *sum;
		pthread_join(all[i], &sum);
		printf("%ld\n", (long)sum);
	}
}

static void children(void)
{
	int status;
	pid_t child = fork();
	if (!child)
		_exit(3);
	printf("fork %d\n", waitpid(child, &status, 0) > 0 ? WEXITSTATUS(status) : -1);
	if (!(child = vfork())) // NOLINT(clang-analyzer-security.insecureAPI.vfork)
		_exit(4);
	printf("vfork %d\n", waitpid(child, &status, 0) > 0 ? WEXITSTATUS(status) : -1);
	fflush(stdout);
	posix_spawn(&child, "/proc/self/exe", NULL, NULL, (char *[]){ "translated", "branches", NULL },
		    environ);
	printf("spawn %d\n", waitpid(child, &status, 0) > 0 ? status : -1);
}

static long counters[CPU_SETSIZE];

static void *count_on_cpus(void *unused)
{
	struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
	for (int done = 0; done < 3000;)
		done += (int)increment_on_cpu(area, counters);
	return unused;
}

// The sequence is slow, so that threads on one CPU are preempted in it.
static void sequences(void)
{
	pthread_t all[3];
	cpu_set_t one;
	int cpu = sched_getcpu();
	if (!__rseq_size) {
		puts("no rseq");
		return;
	}
	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
	for (int i = 0; i < 3; i++)
		pthread_create(&all[i], NULL, count_on_cpus, NULL);
	for (int i = 0; i < 3; i++)
		pthread_join(all[i], NULL);
	printf("%ld\n", counters[cpu]);
}

static void x87(void)
{
	uint32_t environment[7];
	save_x87(environment);
	printf("own %d\n", environment[3] == (uint32_t)(uintptr_t)last_x87);
}

static void loop(void)
{
	printf("%ld\n", counted(1000));
}

static void terminated(void)
{
	raise(SIGTERM);
	puts("alive");
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = { MODE(branches), MODE(faults),   MODE(timer),
					     MODE(restart),  MODE(steps),    MODE(changes),
					     MODE(threads),  MODE(children), MODE(sequences),
					     MODE(x87),      MODE(loop),     MODE(terminated),
					     { 0 } };
	for (int i = 1; i < argc; i++)
		if (!run_named(modes, argv[i]))
			return 2;
	return 0;
}
