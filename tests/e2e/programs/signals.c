// signals SCENE: prints what a program can learn about its own signals, which probes must not change.
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <execinfo.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "orders.h"

#define AUTODISARM ((int)(1U << 31))

static char alternate[1 << 17];
static sigjmp_buf escape;
static volatile long handled;
static char **command_line;

OPAQUE long target(long n)
{
	return n + 1;
}

// Each faults in its second instruction, which a jump replaces.
long loads(const long *from), divides(long unused, long by), illegal(void), breaks(void);
// Calls target() with all vector registers filled from the array, and stores them back.
void keeps_vectors(char vectors[16][32]);
__asm__(".text; .macro function name, body:vararg; .p2align 4; .globl \\name; .type \\name, @function\n"
	"\\name: .cfi_startproc; nop; \\body; nop; nop; nop; nop; ret; .cfi_endproc; .size \\name, . - "
	"\\name; .endm\n"
	"function loads, mov (%rdi), %rax\n"
	"function divides, div %esi\n"
	"function illegal, ud2\n"
	"function breaks, int3\n"
	".p2align 4; keeps_vectors: .cfi_startproc\n"
	".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15; vmovdqu 32*\\n(%rdi), %ymm\\n; .endr\n"
	"call target\n"
	".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15; vmovdqu %ymm\\n, 32*\\n(%rdi); .endr\n"
	"ret; .cfi_endproc\n");

static unsigned long current_mask(void)
{
	unsigned long mask;
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, 8);
	return mask;
}

static sigset_t set_of(int first, int second)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, first);
	sigaddset(&set, second);
	return set;
}

static void change_mask(int how, int first, int second)
{
	sigset_t set = set_of(first, second);
	pthread_sigmask(how, &set, NULL);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
	struct sigaction action = { .sa_sigaction = handler, .sa_flags = flags | SA_SIGINFO };
	action.sa_mask = set_of(SIGHUP, SIGBUS);
	CHECK(sigaction(number, &action, NULL) == 0);
}

static void use_alternate_stack(int flags)
{
	CHECK(sigaltstack(&(stack_t){ alternate, flags, sizeof(alternate) }, NULL) == 0);
}

static void describe(int number, siginfo_t *info, void *context)
{
	const ucontext_t *interrupted = context;
	stack_t stack;
	sigaltstack(NULL, &stack);
	target(number);
	SAY("signal %d code %d value %d: mask %lx from %lx, on alternate %d, flags %x from %x", number,
	    info->si_code, info->si_code == SI_QUEUE ? info->si_value.sival_int : 0, current_mask(),
	    interrupted->uc_sigmask.__val[0], (size_t)((char *)&stack - alternate) < sizeof(alternate),
	    (unsigned)stack.ss_flags, (unsigned)interrupted->uc_stack.ss_flags & ~(unsigned)SS_DISABLE);
}

static void print_action(int number)
{
	struct sigaction action = { 0 };
	int result = sigaction(number, NULL, &action);
	SAY("action %d: %d, %ld, flags %x, mask %lx", number, result,
	    action.sa_sigaction == describe ? -1 : (long)action.sa_handler, (unsigned)action.sa_flags,
	    result ? 0 : action.sa_mask.__val[0]);
}

static void actions(void)
{
	static const int numbers[] = { SIGUSR1, SIGSEGV, SIGTRAP, SIGBUS, SIGCHLD, 50 };
	static const int flags[] = { 0, (int)SA_RESETHAND, SA_NODEFER, SA_ONSTACK,
				     SA_RESTART | SA_NODEFER | SA_ONSTACK };
	use_alternate_stack(0);
	for (size_t i = 0; i < COUNT(numbers) * COUNT(flags); i++) {
		int number = numbers[i / COUNT(flags)];
		print_action(number);
		handle(number, describe, flags[i % COUNT(flags)]);
		print_action(number);
		raise(number);
		print_action(number);
		SAY("mask %lx", current_mask());
		signal(number, SIG_IGN);
		raise(number);
	}
}

static void print_result(long result)
{
	SAY("%ld %d", result, result < 0 ? errno : 0);
}

static void mistakes(void)
{
	unsigned long action[4] = { 0 }, all = ~0UL;
	print_result(syscall(SYS_rt_sigaction, SIGKILL, action, NULL, 8));
	print_result(syscall(SYS_rt_sigaction, 65, action, NULL, 8));
	print_result(syscall(SYS_rt_sigaction, SIGSEGV, 8, NULL, 8));
	print_result(syscall(SYS_rt_sigaction, SIGSEGV, action, 8, 8));
	print_result(syscall(SYS_rt_sigaction, SIGSEGV, action, NULL, 4));
	print_result(syscall(SYS_rt_sigprocmask, 9, &all, NULL, 8));
	print_result(syscall(SYS_rt_sigprocmask, SIG_BLOCK, 8, NULL, 8));
	print_result(syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, 8, 8));
	SAY("mask %lx", current_mask());
	print_result(sigaltstack(&(stack_t){ alternate, 0, 100 }, NULL));
	print_result(sigaltstack(&(stack_t){ alternate, 77, sizeof(alternate) }, NULL));
	print_result(syscall(SYS_sigaltstack, 8, NULL));
	print_result(syscall(SYS_sigaltstack, NULL, 8));
}

static void change_stack_and_nest(int number, siginfo_t *info, void *context)
{
	describe(number, info, context);
	print_result(sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL));
	raise(SIGUSR2);
	sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGTRAP);
}

static void stacks(void)
{
	handle(SIGUSR1, change_stack_and_nest, SA_ONSTACK);
	handle(SIGUSR2, describe, SA_ONSTACK);
	raise(SIGUSR1);
	for (int i = 0; i < 2; i++) {
		use_alternate_stack(i ? AUTODISARM : 0);
		raise(SIGUSR1);
		raise(SIGUSR2);
	}
}

static void describe_and_escape(int number, siginfo_t *info, void *context)
{
	describe(number, info, context);
	siglongjmp(escape, 1);
}

OPAQUE static long recurse(long depth)
{
	volatile long below = depth < 0 ? 0 : recurse(target(depth));
	return below;
}

static void *overflow_thrice(void *unused)
{
	use_alternate_stack(0);
	for (volatile int i = 0; i < 3; i++)
		if (!sigsetjmp(escape, 1))
			recurse(0);
	SAY("mask %lx", current_mask());
	return unused;
}

static void overflow(void)
{
	handle(SIGSEGV, describe_and_escape, SA_ONSTACK);
	pthread_join(start_thread(overflow_thrice, 0), NULL);
	overflow_thrice(NULL);
}

// The C library's wrappers themselves use no string instruction.
static long call_backwards(long number, long first, long second, long third, long fourth)
{
	unsigned long flags;
	__asm__ volatile("std" ::: "memory");
	long result = syscall(number, first, second, third, fourth, 0, 0);
	__asm__ volatile("pushf; pop %0; cld" : "=r"(flags) : : "memory");
	SAY("call %ld: failed %d, direction %lx", number, result < 0, flags & 0x400);
	return result;
}

static void return_backwards(int number, siginfo_t *info, void *context)
{
	describe(number, info, context);
	SAY("direction %lx from %llx", (unsigned long)__builtin_ia32_readeflags_u64() & 0x400,
	    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] & 0x400);
	__asm__ volatile("std" ::: "memory");
}

static void backwards(void)
{
	unsigned long action[4] = { 0 }, mask = 1UL << (SIGSEGV - 1);
	stack_t stack = { alternate, 0, sizeof(alternate) };
	handle(SIGUSR1, return_backwards, SA_ONSTACK);
	call_backwards(SYS_sigaltstack, (long)&stack, 0, 0, 0);
	call_backwards(SYS_rt_sigaction, SIGUSR1, 0, (long)action, 8);
	call_backwards(SYS_rt_sigaction, SIGUSR2, (long)action, 0, 8);
	call_backwards(SYS_rt_sigprocmask, SIG_BLOCK, (long)&mask, 0, 8);
	call_backwards(SYS_kill, getpid(), SIGUSR2, 0, 0);
	call_backwards(SYS_execve, (long)"./absent", (long)command_line, 0, 0);
	for (int i = 0; i < 2; i++) {
		int status = -1;
		unsigned long flags;
		__asm__ volatile("std" ::: "memory");
		long child = syscall(SYS_fork);
		__asm__ volatile("pushf; pop %0; cld" : "=r"(flags) : : "memory");
		if (!child)
			_exit((int)target(!!(flags & 0x400)));
		wait(&status);
		SAY("direction %lx, and the child's status %x", flags & 0x400, status);
	}
}

// Stylet leaves at this call.
static void backwards_to_gs(void)
{
	backwards();
	call_backwards(SYS_arch_prctl, ARCH_SET_GS, (long)alternate, 0, 0);
}

// Whether these are enough depends on the CPU, on how the kernel was started, and on whether AMX is
// permitted.
static void small_stacks(void)
{
	enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
	handle(SIGUSR1, describe, 0);
	for (size_t size = 2048; size < 40000; size += size / 2) {
		stack_t now;
		print_result(sigaltstack(&(stack_t){ alternate, 0, size }, NULL));
		print_result(syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA));
		print_result(sigaltstack(&(stack_t){ alternate, 0, 2048 }, NULL));
		sigaltstack(NULL, &now);
		SAY("size %zu", now.ss_size);
		raise(SIGUSR1);
	}
}

static void show_old_mask(int number, siginfo_t *info, void *context)
{
	describe(number, info, context);
	SAY("old mask %llx", ((ucontext_t *)context)->uc_mcontext.gregs[REG_OLDMASK]);
}

static void discards(void)
{
	sigset_t pending;
	handle(SIGUSR1, show_old_mask, 0);
	change_mask(SIG_BLOCK, SIGFPE, SIGUSR2);
	raise(SIGUSR1);
	raise(SIGFPE);
	kill(getpid(), SIGFPE);
	signal(SIGFPE, SIG_IGN);
	sigpending(&pending);
	SAY("pending %lx", pending.__val[0]);
	handle(SIGFPE, describe, 0);
	change_mask(SIG_UNBLOCK, SIGFPE, SIGUSR2);
}

static void tally(int number)
{
	handled += target(0) + !number;
}

// The kernel stacks a frame for each before any handler runs.
static void piles(void)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	for (int number = 1; number <= SIGRTMAX; number++)
		if (number != SIGCONT && signal(number, tally) != SIG_ERR && number > SIGSEGV)
			raise(number);
	sigprocmask(SIG_UNBLOCK, &all, NULL);
	SAY("%ld", handled);
	// Of the others, only the third blocks the one that piles up.
	for (int number = 40; number < 45; number++) {
		struct sigaction action = { .sa_sigaction = describe,
					    .sa_flags = SA_SIGINFO | (number % 2 ? 0 : SA_NODEFER) };
		action.sa_mask = set_of(SIGHUP, number == 43 ? 40 : SIGHUP);
		sigaction(number, &action, NULL);
	}
	for (int round = 0; round < 2; round++) {
		sigprocmask(SIG_BLOCK, &all, NULL);
		for (int i = 0; i < (round ? 5 : 300); i++)
			sigqueue(getpid(), 40 + (round ? i : 0), (union sigval){ i });
		sigprocmask(SIG_UNBLOCK, &all, NULL);
		SAY("mask %lx", current_mask());
	}
}

static void order(void)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	for (int i = 0; i < 12; i++) {
		handle(45 - i % 4, describe, 0);
		sigqueue(getpid(), 45 - i % 4, (union sigval){ i });
	}
	sigprocmask(SIG_UNBLOCK, &all, NULL);
}

static void jumps(void)
{
	handle(SIGUSR1, describe_and_escape, 0);
	handle(SIGSEGV, describe_and_escape, 0);
	for (volatile int i = 0; i < 4; i++) {
		if (!sigsetjmp(escape, i < 2))
			raise(i % 2 ? SIGSEGV : SIGUSR1);
		SAY("mask %lx", current_mask());
		target(0);
	}
}

static void waits(void)
{
	static const int numbers[] = { SIGUSR1, SIGSEGV, SIGTRAP };
	for (size_t i = 0; i < COUNT(numbers); i++) {
		int number = numbers[i];
		struct signalfd_siginfo record;
		siginfo_t info;
		sigset_t set = set_of(number, number), other = set_of(SIGUSR2, SIGUSR2), pending;
		handle(number, describe, 0);
		change_mask(SIG_BLOCK, number, number);
		kill(getpid(), number);
		target(0);
		sigpending(&pending);
		SAY("pending %lx", pending.__val[0]);
		print_result(sigwaitinfo(&set, &info));
		SAY("code %d, from itself %d", info.si_code, info.si_pid == getpid());
		raise(number);
		print_result(read(signalfd(-1, &set, 0), &record, sizeof(record)));
		raise(number);
		print_result(sigsuspend(&other));
		raise(number);
		SAY("not yet");
		change_mask(SIG_UNBLOCK, number, number);
	}
}

static void count_and_clobber(int number, siginfo_t *info, void *context)
{
	__asm__ volatile("vzeroall" : : : "xmm0", "xmm1");
	handled += target(0) + (number != info->si_signo) + !context;
}

static void storm(void)
{
	char wanted[16][32], vectors[16][32];
	for (size_t i = 0; i < sizeof(wanted); i++)
		wanted[i / 32][i % 32] = (char)(i * 7 + i / 256);
	handle(SIGALRM, count_and_clobber, 0);
	handle(SIGPROF, count_and_clobber, 0);
	for (int timer = 0; timer < 2; timer++)
		setitimer(timer ? ITIMER_PROF : ITIMER_REAL, &(struct itimerval){ { 0, 100 }, { 0, 100 } },
			  NULL);
	memcpy(vectors, wanted, sizeof(wanted));
	while (handled < 3000) {
		keeps_vectors(vectors);
		CHECK(memcmp(vectors, wanted, sizeof(wanted)) == 0 && current_mask() == 0);
	}
}

static void find_main(int number, siginfo_t *info, void *context)
{
	static void *outermost;
	void *frames[32];
	int count = backtrace(frames, COUNT(frames));
	if (!outermost)
		outermost = frames[count - 1];
	CHECK(number == info->si_signo && context && frames[count - 1] == outermost);
	handled++;
}

static void backtraces(void)
{
	find_main(0, &(siginfo_t){ 0 }, &(char){ 0 });
	handle(SIGALRM, find_main, 0);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 300 }, { 0, 300 } }, NULL);
	while (handled < 500)
		target(0);
}

static sem_t entered;

static void announce(const int *level)
{
	SAY("cleaned up %d", *level);
}

static void wait_for_cancellation(int number, siginfo_t *info, void *context)
{
	int level __attribute__((cleanup(announce))) = number;
	CHECK(level == info->si_signo && context);
	sem_post(&entered);
	pause();
}

static void spin(void)
{
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c)
	sem_post(&entered);
	for (;;)
		target(0);
}

static void interrupt_itself(void)
{
	raise(SIGUSR1);
}

static void *be_cancelled(void *is_spinning)
{
	int level __attribute__((cleanup(announce))) = 0;
	void (*volatile wait)(void) = is_spinning ? spin : interrupt_itself;
	wait();
	return NULL;
}

static void cancellation(void)
{
	handle(SIGUSR1, wait_for_cancellation, 0);
	sem_init(&entered, 0, 0);
	for (int i = 0; i < 20; i++) {
		void *result;
		pthread_t thread = start_thread(be_cancelled, i % 2);
		sem_wait(&entered);
		pthread_cancel(thread);
		CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
	}
}

static const char *faulting;

static void describe_fault(int number, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
	const char *address = info->si_addr;
	SAY("signal %d code %d at %+td, address %+td", number, info->si_code,
	    (char *)registers[REG_RIP] - faulting,
	    number == SIGSEGV || !address ? (ptrdiff_t)address : address - faulting);
	if (number == SIGSEGV)
		registers[REG_RDI] = (greg_t)&handled;
	else if (number != SIGTRAP)
		registers[REG_RIP] += 2;
}

static void faults(void)
{
	for (int number = SIGILL; number <= SIGSEGV; number++)
		if (number != SIGKILL)
			handle(number, describe_fault, 0);
	handled = 42;
	faulting = (const char *)loads;
	SAY("%ld", loads((const long *)24));
	faulting = (const char *)divides;
	divides(0, 0);
	faulting = (const char *)illegal;
	illegal();
	faulting = (const char *)breaks;
	breaks();
}

static void *print_inherited(void *unused)
{
	stack_t stack;
	sigaltstack(NULL, &stack);
	SAY("mask %lx, stack %zu %d", current_mask(), stack.ss_size, stack.ss_flags);
	for (int number = 1; number <= SIGUSR2; number++)
		print_action(number);
	return unused;
}

static void inherited(void)
{
	print_inherited(NULL);
}

static void inheritance(void)
{
	handle(SIGUSR1, describe, 0);
	handle(SIGBUS, describe, 0);
	signal(SIGTRAP, SIG_IGN);
	signal(SIGUSR2, SIG_IGN);
	change_mask(SIG_BLOCK, SIGSEGV, SIGHUP);
	use_alternate_stack(0);
	pthread_join(start_thread(print_inherited, 0), NULL);
	if (fork() == 0)
		_exit(print_inherited(NULL) != NULL);
	wait(NULL);
	print_result(execl("/", "/", NULL));
	inherited();
	execl(command_line[0], command_line[0], "inherited", NULL);
}

static void crash(void)
{
	loads(NULL);
}

static void crash_blocked(void)
{
	handle(SIGSEGV, describe, 0);
	change_mask(SIG_BLOCK, SIGSEGV, SIGSEGV);
	crash();
}

static void crash_again(void)
{
	handle(SIGSEGV, describe, (int)SA_RESETHAND);
	crash();
}

static void crash_overflowing(void)
{
	handle(SIGSEGV, describe, 0);
	recurse(0);
}

static void crash_breaking(void)
{
	signal(SIGTRAP, SIG_IGN);
	breaks();
}

static void crash_illegally(void)
{
	illegal();
}

static void crash_aborting(void)
{
	handle(SIGABRT, describe, 0);
	abort();
}

int main(int count, char **arguments)
{
#define SCENE(name)         \
	{                   \
#name, name \
	}
	static const struct {
		const char *name;
		void (*play)(void);
	} scenes[] = { SCENE(actions),        SCENE(mistakes),
		       SCENE(stacks),         SCENE(overflow),
		       SCENE(order),          SCENE(jumps),
		       SCENE(waits),          SCENE(storm),
		       SCENE(backtraces),     SCENE(cancellation),
		       SCENE(faults),         SCENE(inheritance),
		       SCENE(inherited),      SCENE(crash),
		       SCENE(crash_blocked),  SCENE(crash_again),
		       SCENE(crash_breaking), SCENE(crash_illegally),
		       SCENE(crash_aborting), SCENE(crash_overflowing),
		       SCENE(backwards),      SCENE(backwards_to_gs),
		       SCENE(small_stacks),   SCENE(discards),
		       SCENE(piles) };
	command_line = arguments;
	target(0);
	for (size_t i = 0; count == 2 && i < COUNT(scenes); i++) {
		if (is(arguments[1], scenes[i].name)) {
			scenes[i].play();
			return 0;
		}
	}
	return 2;
}
