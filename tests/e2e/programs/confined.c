// confined SCENE [COMMAND...]: restricts itself, and then carries on or runs the command.
#define _GNU_SOURCE
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "filters.h"

static volatile int handled;

OPAQUE long target(long n)
{
	return n + 1;
}

static void on_signal(int number)
{
	handled += (int)target(0) * number;
}

static void *call(void *unused)
{
	target(0);
	return unused;
}

static void work_with_relatives(void)
{
	int status;
	pthread_join(start_thread(call, 0), NULL);
	pid_t child = fork();
	if (child == 0)
		_exit((int)target(0));
	CHECK(waitpid(child, &status, 0) == child && status == 1 << 8);
	raise(SIGUSR1);
	SAY("%ld %d", target(0), handled);
}

// Answers each byte of input, with no other system call.
static void echo(void)
{
	CHECK(write(1, "ready\n", 6) == 6);
	for (char byte; read(0, &byte, 1) == 1;)
		CHECK(write(1, &byte, (size_t)target(0)) == 1);
	syscall(SYS_exit, 0);
}

// Leaves room for small threads, but less than a probed thread takes.
static void run_out_of_memory(void)
{
	static char stack[1 << 16] __attribute__((aligned(4096)));
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, sizeof(stack));
	SAY("limiting");
	setrlimit(RLIMIT_AS, &(struct rlimit){ 256 << 20, 256 << 20 });
	for (size_t size = 1 << 20; size >= 4096; size /= 2)
		while (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
			continue;
	CHECK(pthread_create(&thread, &attributes, call, NULL) == 0 && pthread_join(thread, NULL) == 0);
	raise(SIGUSR1);
	SAY("%ld %d", target(0), handled);
}

static void restrict_itself(const char *scene)
{
	static const int least[] = { SYS_read, SYS_write, SYS_exit };
	static const int ours[] = { SYS_mremap, SYS_membarrier, SYS_sigaltstack, SYS_readlinkat,
				    SYS_faccessat };
	if (is(scene, "strict")) {
		CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
	} else if (is(scene, "allow-list")) {
		filter(least, COUNT(least), SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
	} else if (is(scene, "deny-list")) {
		filter(ours, COUNT(ours), SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
	} else if (is(scene, "mild")) {
		filter((int[]){ SYS_reboot, SYS_membarrier }, 2, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
	} else if (is(scene, "no-sockets")) {
		filter((int[]){ SYS_socket, SYS_socketpair }, 2, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
	} else if (is(scene, "no-remapping")) {
		filter((int[]){ SYS_mremap }, 1, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
	} else if (is(scene, "old-waitid")) {
		filter((int[]){ SYS_waitid }, 1, SECCOMP_RET_ERRNO | EINVAL, SECCOMP_RET_ALLOW);
	} else if (is(scene, "no-close-range")) {
		filter((int[]){ SYS_close_range }, 1, SECCOMP_RET_ERRNO | ENOSYS, SECCOMP_RET_ALLOW);
	} else if (is(scene, "no-ptrace")) {
		filter((int[]){ SYS_ptrace }, 1, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
	} else if (is(scene, "no-new-code")) {
		prctl(65, 1, 0, 0, 0); // PR_SET_MDWE, which Linux has from 6.3
	} else if (is(scene, "shadow-stack")) {
		// With no feature named, every kernel refuses.
		SAY("%ld", syscall(SYS_arch_prctl, 0x5001, 0));
	} else if (is(scene, "closed")) {
		CHECK(syscall(SYS_close_range, 3, ~0U, 0) == 0 && close(0) == 0 && close(2) == 0);
	} else if (is(scene, "descriptors")) {
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 4, 4 });
	} else if (is(scene, "memory")) {
		run_out_of_memory();
		exit(0);
	}
}

int main(int count, char **arguments)
{
	CHECK(count >= 2);
	signal(SIGUSR1, on_signal);
	target(0);
	restrict_itself(arguments[1]);
	if (is(arguments[1], "strict") || is(arguments[1], "allow-list"))
		echo();
	if (count > 2)
		return execv(arguments[2], arguments + 2);
	work_with_relatives();
	return 0;
}
