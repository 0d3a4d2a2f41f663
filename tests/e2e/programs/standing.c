// Threads that stand in the first bytes of a function: waiting there, spinning there, or in a signal handler
// that interrupted them there. Each order is a step, and the test attaches and detaches between steps.
#define _GNU_SOURCE
#include <semaphore.h>
#include <signal.h>

#include "orders.h"

// read(), and a loop until the byte is set.
long waits(int fd, char *to, long size);
long spins(volatile char *flag);
__asm__(".text; .p2align 4; .globl waits, spins\n"
	".type waits, @function; waits: .cfi_startproc\n"
	"xor %eax, %eax; syscall; add $100, %rax; ret\n"
	".cfi_endproc; .size waits, . - waits; .p2align 4\n"
	".type spins, @function; spins: .cfi_startproc\n"
	"nop; 1: mov (%rdi), %al; nop; test %al, %al; jz 1b; mov $101, %eax; ret\n"
	".cfi_endproc; .size spins, . - spins; .p2align 4\n");

enum { THREADS = 4 };

static int ends[2];
static volatile char flag;
static sem_t arrived, may_return;
static _Thread_local char alternate_stack[65536];

static void on_signal(int number, siginfo_t *info, void *context)
{
	const char *pc = (const char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	if ((unsigned long)(pc - (const char *)waits - 1) >= 4 &&
	    (unsigned long)(pc - (const char *)spins - 1) >= 4)
		return;
	sem_post(&arrived);
	while (sem_wait(&may_return))
		CHECK(number == info->si_signo);
}

static void *run(void *kind)
{
	char byte;
	sigset_t mask;
	stack_t stack = { .ss_sp = alternate_stack, .ss_size = sizeof(alternate_stack) };
	if ((long)kind & 2)
		sigaltstack(&stack, NULL);
	CHECK(((long)kind & 1 ? spins(&flag) : waits(ends[0], &byte, 1)) == 101);
	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	sigaltstack(NULL, &stack);
	CHECK(!sigismember(&mask, SIGSEGV) && stack.ss_sp == ((long)kind & 2 ? alternate_stack : NULL));
	CHECK(spins(&flag) == 101);
	return NULL;
}

static void interrupt(pthread_t thread)
{
	do {
		pthread_kill(thread, SIGUSR1);
		usleep(1000);
	} while (sem_trywait(&arrived));
}

int main(void)
{
	struct sigaction action = { .sa_sigaction = on_signal,
				    .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK };
	sigfillset(&action.sa_mask);
	sigaction(SIGUSR1, &action, NULL);
	CHECK(pipe(ends) == 0 && sem_init(&arrived, 0, 0) == 0 && sem_init(&may_return, 0, 0) == 0);
	pthread_t threads[THREADS];
	for (long i = 0; i < THREADS; i++)
		threads[i] = start_thread(run, i);
	SAY("ready");
	for (const char *order; (order = next_order()); SAY("done")) {
		for (int i = 0; is(order, "interrupt") && i < THREADS; i++)
			interrupt(threads[i]);
		if (!is(order, "finish"))
			continue;
		// Twice as many, as a signal that was sent while its handler ran comes afterwards.
		for (int i = 0; i < 2 * THREADS; i++)
			sem_post(&may_return);
		flag = 1;
		CHECK(write(ends[1], "ab", 2) == 2);
		for (int i = 0; i < THREADS; i++)
			pthread_join(threads[i], NULL);
	}
	return 0;
}
