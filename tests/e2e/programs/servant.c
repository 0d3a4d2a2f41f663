// Does what it is told, so that a test can attach between two steps.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "orders.h"

static char **command_line;
static pthread_barrier_t turn;
static long crowd_size, handled;

OPAQUE long target(long n)
{
	return n + 1;
}

static long call(long count)
{
	long n = 0;
	for (long i = 0; i < count; i++)
		n = target(n);
	return n;
}

static void on_signal(int number)
{
	handled += number > 0;
}

static void take_signals(void)
{
	static const int numbers[] = { SIGUSR1, SIGUSR2, SIGSEGV, SIGALRM, 40 };
	static const int flags[] = { SA_RESTART, SA_NODEFER, SA_ONSTACK, (int)SA_RESETHAND, SA_SIGINFO };
	static char stack[65536];
	CHECK(sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL) == 0);
	for (size_t i = 0; i < COUNT(numbers); i++) {
		struct sigaction action = { .sa_handler = on_signal, .sa_flags = flags[i] };
		sigaddset(&action.sa_mask, i % 2 ? SIGBUS : SIGHUP);
		sigaction(numbers[i], &action, NULL);
	}
	signal(SIGBUS, SIG_IGN);
	sigset_t mask;
	sigemptyset(&mask);
	sigaddset(&mask, SIGTRAP);
	sigaddset(&mask, SIGWINCH);
	sigprocmask(SIG_BLOCK, &mask, NULL);
	raise(SIGWINCH);
}

static void print_signals(void)
{
	unsigned long action[4], mask, pending;
	stack_t stack;
	for (int number = 1; number <= 64; number++)
		if (syscall(SYS_rt_sigaction, number, NULL, action, 8) == 0 && (action[0] || action[1]))
			printf("%d: %lx %lx %lx %lx; ", number, action[0], action[1], action[2], action[3]);
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, 8);
	syscall(SYS_rt_sigpending, &pending, 8);
	sigaltstack(NULL, &stack);
	SAY("mask %lx %lx, stack %p %zu %d", mask, pending, stack.ss_sp, stack.ss_size, stack.ss_flags);
}

static void *call_in_turns(void *unused)
{
	for (;;) {
		pthread_barrier_wait(&turn);
		call(1);
		pthread_barrier_wait(&turn);
	}
	return unused;
}

static long gather_crowd(long size)
{
	pthread_barrier_init(&turn, NULL, (unsigned)size + 1);
	for (; crowd_size < size; crowd_size++)
		start_thread(call_in_turns, 0);
	return size;
}

static void *call_in_thread(void *count)
{
	return (void *)call((long)count);
}

static void *churn(void *unused)
{
	for (;;)
		pthread_join(start_thread(call_in_thread, 0), NULL);
	return unused;
}

static void *churn_processes(void *unused)
{
	for (int status;;) {
		CHECK(system("exit 3") == 3 << 8);
		pid_t child = fork();
		if (child == 0)
			_exit(4);
		CHECK(waitpid(child, &status, 0) == child && status == 4 << 8);
	}
	return unused;
}

static long call_in_child(long count)
{
	int status;
	pid_t child = fork();
	if (child == 0)
		_exit((int)call(count));
	CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
	return WEXITSTATUS(status);
}

static long call_plugin(void)
{
	void *library = dlopen("./libplugin.so", RTLD_NOW);
	CHECK(library);
	((long (*)(long))dlsym(library, "plugged"))(1);
	return 1;
}

static long measure(long count)
{
	size_t (*volatile length_of)(const char *, size_t) = strnlen;
	long total = 0;
	for (long i = 0; i < count; i++)
		total += (long)length_of("x", 12345);
	return total;
}

static long use_all_descriptors(void)
{
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 16, 16 });
	while (open("/dev/null", O_RDONLY) >= 0)
		continue;
	return errno == EMFILE;
}

static long use_all_memory(long spare_kb)
{
	char pages[32] = "";
	int file = open("/proc/self/statm", O_RDONLY);
	CHECK(read(file, pages, sizeof(pages) - 1) > 0 && close(file) == 0);
	rlim_t limit = strtoul(pages, NULL, 10) * 4096 + (rlim_t)spare_kb * 1024;
	return setrlimit(RLIMIT_AS, &(struct rlimit){ limit, RLIM_INFINITY }) == 0;
}

static long use_gs(void)
{
	enum { ARCH_SET_GS = 0x1001 };
	static long word = 42;
	long found;
	CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, &word) == 0);
	__asm__ volatile("mov %%gs:0, %0" : "=r"(found));
	return found;
}

static void *serve(void *unused);

static long obey(const char *order, long n)
{
	void *result = NULL;
	if (is(order, "call"))
		return call(n);
	if (is(order, "fork"))
		return call_in_child(n);
	if (is(order, "plugin"))
		return call_plugin();
	if (is(order, "measure"))
		return measure(n);
	if (is(order, "crowd"))
		return gather_crowd(n);
	if (is(order, "use-descriptors"))
		return use_all_descriptors();
	if (is(order, "use-memory"))
		return use_all_memory(n);
	if (is(order, "use-gs"))
		return use_gs();
	if (is(order, "hide"))
		return prctl(PR_SET_DUMPABLE, 0);
	if (is(order, "raise"))
		return raise((int)n) + handled;
	if (is(order, "thread")) {
		pthread_join(start_thread(call_in_thread, n), &result);
	} else if (is(order, "turn")) {
		pthread_barrier_wait(&turn);
		pthread_barrier_wait(&turn);
	} else if (is(order, "churn")) {
		start_thread(n ? churn_processes : churn, 0);
	} else if (is(order, "take-signals")) {
		take_signals();
	} else if (is(order, "hand-over")) {
		start_thread(serve, 0);
		pthread_exit(NULL);
	} else {
		CHECK(is(order, "exec") && execv(command_line[0], command_line) == 0);
	}
	return (long)result;
}

static void *serve(void *unused)
{
	SAY("ready");
	for (char *order; (order = next_order());) {
		const char *word = strsep(&order, " ");
		if (is(word, "signals"))
			print_signals();
		else
			SAY("%ld", obey(word, order ? strtol(order, NULL, 10) : 0));
	}
	_exit(0);
	return unused;
}

int main(int count, char **arguments)
{
	command_line = arguments;
	serve(NULL);
	return count;
}
