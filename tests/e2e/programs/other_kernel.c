// other_kernel COMMAND...: answers some system calls as a kernel with Yama and AMX would, for one process.
// The option after PR_SET_PTRACER reads that setting, or with an argument of 1 how often it has been set.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { REQUEST_FEATURE = 0x1023, FRAME_WITH_TILES = 11952 };

static int listener;
static long ptracer, ptracer_changes;
static size_t stack_size;
static bool has_tiles;

static struct seccomp_notif_resp judge(const struct seccomp_notif *call)
{
	const __u64 *argument = call->data.args;
	stack_t stack;
	if (call->data.nr == SYS_prctl && argument[0] == PR_SET_PTRACER) {
		ptracer = (int)argument[1];
		ptracer_changes++;
		return (struct seccomp_notif_resp){ 0 };
	}
	if (call->data.nr == SYS_prctl && argument[0] == PR_SET_PTRACER + 1)
		return (struct seccomp_notif_resp){ .val = argument[1] ? ptracer_changes : ptracer };
	if (call->data.nr == SYS_arch_prctl && argument[0] == REQUEST_FEATURE) {
		has_tiles |= !stack_size || stack_size >= FRAME_WITH_TILES;
		return (struct seccomp_notif_resp){ .error = has_tiles ? 0 : -ENOSPC };
	}
	if (call->data.nr == SYS_sigaltstack &&
	    process_vm_readv((pid_t)call->pid, &(struct iovec){ &stack, sizeof(stack) }, 1,
			     &(struct iovec){ (void *)argument[0], sizeof(stack) }, 1, 0) > 0) {
		if (has_tiles && !(stack.ss_flags & SS_DISABLE) && stack.ss_size < FRAME_WITH_TILES)
			return (struct seccomp_notif_resp){ .error = -ENOMEM };
		stack_size = stack.ss_size;
	}
	return (struct seccomp_notif_resp){ .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
}

static void *answer(void *unused)
{
	for (;;) {
		struct seccomp_notif call = { 0 };
		if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
			continue;
		struct seccomp_notif_resp reply = judge(&call);
		reply.id = call.id;
		ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
	}
	return unused;
}

int main(int count, char **arguments)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_arch_prctl, 1, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sigaltstack, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(steps) / sizeof(*steps), steps };
	pthread_t thread;
	int status = 0;
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	listener =
		(int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
	if (count < 2 || listener < 0 || pthread_create(&thread, NULL, answer, NULL) != 0)
		return 2;
	if (fork() == 0)
		_exit(execv(arguments[1], arguments + 1));
	wait(&status);
	return status != 0;
}
