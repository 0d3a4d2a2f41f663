// A program for C clients to probe and wrap: probed MODE [ARG]. With -DPLUGIN, a library for it to load.
// A client acts at checkpoint().
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <unistd.h>

#include "opaque.h"

#ifdef PLUGIN

OPAQUE long in_plugin(long x)
{
	return x + 2;
}

OPAQUE void plugin_callback(void)
{
}

#else

enum { THREADS = 8, PAGE = 4096 };

long variable = 1;
static jmp_buf escape;
static bool is_over;
static long total_calls;

OPAQUE long checkpoint(const void *what)
{
	return what == &variable;
}

OPAQUE long target(long x)
{
	return x + 1;
}

OPAQUE long other(long x)
{
	return x * 100;
}

OPAQUE static long hidden(long x)
{
	return x - 1;
}

OPAQUE double halve(double x)
{
	return x / 2;
}

OPAQUE long eight(long a, long b, long c, long d, long e, long f, long g, long h)
{
	return ((((((a * 10 + b) * 10 + c) * 10 + d) * 10 + e) * 10 + f) * 10 + g) * 10 + h;
}

OPAQUE __attribute__((ms_abi)) long five(long a, long b, long c, long d, long e)
{
	return (((a * 10 + b) * 10 + c) * 10 + d) * 10 + e;
}

// Returns n, or leaves all its calls at once.
OPAQUE long descend(long n, bool jumps)
{
	if (n == 0 && jumps)
		longjmp(escape, 1);
	volatile long below = n ? descend(n - 1, jumps) + 1 : 0;
	return below;
}

// Gives 1 if the arguments are equal, and otherwise 2. The flags are live at `compared`.
long differ(long a, long b);
// Gives the direction and zero flags as they are at `flags_seen`: the first is set, and the second clear.
long backwards(void);
// Gives twice target(x).
long call_target(long x);
__asm__(".text\n"
	".globl differ, compared, call_target, the_call\n"
	".type differ, @function\n"
	".type call_target, @function\n"
	"differ: .cfi_startproc\n"
	"	mov $1, %eax\n"
	"	cmp %rdi, %rsi\n"
	"compared: je 1f\n"
	"	mov $2, %eax\n"
	"1:	ret\n"
	"	.cfi_endproc\n"
	".size differ, . - differ\n"
	".globl backwards, going_back, flags_seen\n"
	".type backwards, @function\n"
	"backwards: .cfi_startproc\n"
	"	or $1, %eax\n"
	"	std\n"
	"going_back: mov $1, %eax\n"
	"flags_seen: pushf\n"
	"	.cfi_adjust_cfa_offset 8\n"
	"	pop %rcx\n"
	"	.cfi_adjust_cfa_offset -8\n"
	"	cld\n"
	"	and $0x440, %ecx\n"
	"	mov %ecx, %eax\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size backwards, . - backwards\n"
	"call_target: .cfi_startproc\n"
	"	push %rax\n"
	"	.cfi_adjust_cfa_offset 8\n"
	"the_call: call target\n"
	"	add %rax, %rax\n"
	"	pop %rcx\n"
	"	.cfi_adjust_cfa_offset -8\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size call_target, . - call_target\n");

static void call_each(void)
{
	printf("target %ld", target(1));
	printf(" %ld", target(2));
	printf(" %ld", call_target(3));
	printf(" hidden %ld halve %g differ %ld", hidden(5), halve(3), differ(1, 2));
	printf(" eight %ld five %ld\n", eight(1, 2, 3, 4, 5, 6, 7, 8), five(1, 2, 3, 4, 5));
}

static void reload(void)
{
	checkpoint(NULL);
	for (int turn = 0; turn < 2; turn++) {
		void *plugin = dlopen("./libplugin.so", RTLD_NOW);
		long (*function)(long) = dlsym(plugin, "in_plugin");
		function(target(1));
		checkpoint(function);
		dlclose(plugin);
		checkpoint(NULL);
		// So that it comes back at another address.
		(void)mmap((void *)((long)function & -PAGE), PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			   0);
	}
}

static void protect(void)
{
	static const char code[] = "\x48\x8d\x87\x07\0\0\0" // lea 7(%rdi), %rax
				   "\xc3";
	void *page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(page, code, sizeof(code));
	checkpoint(page);
	mprotect(page, PAGE, PROT_READ | PROT_EXEC);
	checkpoint(page);
	printf("%ld\n", ((long (*)(long))page)(1));
	checkpoint(page);
	mprotect(page, PAGE, PROT_READ);
	checkpoint(page);
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
	(void)info;
	greg_t pc = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	dprintf(STDOUT_FILENO, "signal %d at %s\n", signal,
		pc == (greg_t)target ? "target" : "another place");
	_exit(0);
}

static void *call_once(void *unused)
{
	(void)unused;
	printf("the thread got %ld\n", target(1));
	return NULL;
}

static void *spin(void *unused)
{
	(void)unused;
	long calls = 0;
	while (!__atomic_load_n(&is_over, __ATOMIC_RELAXED)) {
		long next = target(calls);
		if (next != calls + 1 || other(calls) != calls * 100)
			abort();
		calls = next;
		if (calls % 4096 == 0)
			sched_yield();
	}
	__atomic_fetch_add(&total_calls, calls, __ATOMIC_RELAXED);
	return NULL;
}

static void in_threads(void *(*work)(void *), int count)
{
	pthread_t threads[THREADS];
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	checkpoint(NULL);
	__atomic_store_n(&is_over, true, __ATOMIC_RELAXED);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	printf("joined after %ld calls\n", total_calls);
}

static void *wait_for_ever(void *unused)
{
	pause();
	return unused;
}

// Under programs/other_kernel.c.
static void show_ptracer(void)
{
	pthread_t thread;
	int changes = prctl(PR_SET_PTRACER + 1, 1L);
	printf("ptracer %d, ", prctl(PR_SET_PTRACER + 1, 0L));
	pthread_create(&thread, NULL, wait_for_ever, NULL);
	checkpoint(NULL);
	printf("borrowed %d, then %d\n", prctl(PR_SET_PTRACER + 1, 1L) > changes,
	       prctl(PR_SET_PTRACER + 1, 0L));
	fflush(stdout);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (strcmp(mode, "reload") == 0) {
		reload();
	} else if (strcmp(mode, "protect") == 0) {
		protect();
	} else if (strcmp(mode, "backwards") == 0) {
		for (int i = 0; i < 5; i++)
			printf("%lx ", backwards());
	} else if (strcmp(mode, "ptracer") == 0) {
		prctl(PR_SET_PTRACER, 1L);
		show_ptracer();
		execl("./probed", "./probed", "same-ptracer", NULL);
	} else if (strcmp(mode, "same-ptracer") == 0) {
		show_ptracer();
	} else if (strcmp(mode, "thread") == 0) {
		in_threads(call_once, 1);
	} else if (strcmp(mode, "spin") == 0) {
		in_threads(spin, THREADS);
	} else if (strcmp(mode, "descend") == 0) {
		if (!setjmp(escape))
			descend(2, true);
		printf("%ld\n", descend(3, false));
	} else if (strcmp(mode, "lines") == 0) {
		for (char line[64]; fgets(line, sizeof(line), stdin);) {
			checkpoint(line);
			printf("%ld\n", target(atol(line)));
		}
	} else {
		struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };
		if (strcmp(mode, "catch") == 0) {
			sigaction(SIGSEGV, &action, NULL);
			sigaction(SIGUSR1, &action, NULL);
		}
		call_each();
		checkpoint(NULL);
	}
	return 0;
}

#endif
