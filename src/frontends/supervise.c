// A signal for the whole process group, such as Ctrl-C, reaches the program by itself, and must not arrive
// twice. Nothing in a signal says whom else it went to, so a second child, the witness, idles in the group
// with all signals blocked: what is pending for it too is not passed on. The kernel signals a group's
// youngest members first.
#include "frontends/supervise.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/scoped.h"
#include "process/procfs.h"

#define WITNESS_NAME "signal-witness"

// Else a signal for whatever looks like the command would come here too, and so not be passed on.
static void take_name(const char *name)
{
	prctl(PR_SET_NAME, name);
	uint64_t arguments[2] = { 0 };
	proc_command_line(getpid(), arguments);
	if (arguments[0] < arguments[1])
		strncpy((char *)arguments[0], name, arguments[1] - arguments[0] - 1);
}

static _Noreturn void run_witness(int channel)
{
	take_name(WITNESS_NAME);
	close_all_but(0, channel);
	for (int number; recv(channel, &number, sizeof(number), 0) == sizeof(number);) {
		sigset_t asked;
		sigemptyset(&asked);
		sigaddset(&asked, number);
		bool saw = sigtimedwait(&asked, NULL, &(struct timespec){ 0 }) == number;
		send(channel, &saw, sizeof(saw), MSG_NOSIGNAL);
	}
	_exit(0);
}

static bool start_witness(struct launch *witness, struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0 || (witness->pid = fork()) < 0) {
		fail_os(err, "cannot start a process");
		err->number = 0;
		return false;
	}
	if (witness->pid == 0)
		run_witness(ends[1]);
	close(ends[1]);
	witness->channel = ends[0];
	return true;
}

static bool went_to_group(const struct launch *witness, int number)
{
	bool saw = false;
	send(witness->channel, &number, sizeof(number), MSG_NOSIGNAL);
	recv(witness->channel, &saw, sizeof(saw), 0);
	return saw;
}

static void pass_on(const siginfo_t *signal, pid_t program, const struct launch *witness)
{
	// Two keys in quick succession leave the witness only one signal.
	bool is_typed =
		signal->si_code == SI_KERNEL && (signal->si_signo == SIGINT || signal->si_signo == SIGQUIT);
	// A program in a group of its own gets nothing by itself.
	if ((went_to_group(witness, signal->si_signo) || is_typed) && getpgid(program) == getpgrp())
		return;
	// That one was meant for its parent.
	if (signal->si_code <= 0 && signal->si_pid == program)
		return;
	if (signal->si_code == SI_QUEUE)
		sigqueue(program, signal->si_signo, signal->si_value);
	else
		kill(program, signal->si_signo);
}

// So that a pipe ends when the program closes it.
static void drop_descriptors(int channel)
{
	pid_list descriptors = { 0 };
	proc_descriptors(getpid(), &descriptors);
	vector_each(fd, &descriptors)
		if (*fd != STDERR_FILENO && *fd != channel)
			close(*fd);
	vector_free(&descriptors);
}

// The two keep their pids until they are waited for by name.
static void reap_orphans(pid_t program, pid_t witness)
{
	for (siginfo_t ended = { 0 }; waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
				      ended.si_pid && ended.si_pid != program && ended.si_pid != witness;
	     ended.si_pid = 0)
		waitpid(ended.si_pid, NULL, 0);
}

static void await_program(pid_t program, const struct launch *witness, const sigset_t *taken,
			  int64_t limit_ns, struct ending *ending)
{
	int64_t end = monotonic_ns() + limit_ns;
	int status = 0;
	while (wait4(program, &status, WNOHANG, &ending->usage) == 0) {
		reap_orphans(program, witness->pid);
		struct timespec left = timespec_of(end - monotonic_ns());
		siginfo_t signal;
		int number =
			sigtimedwait(taken, &signal, limit_ns && !ending->ran_out_of_time ? &left : NULL);
		if (number > 0 && number != SIGCHLD) {
			pass_on(&signal, program, witness);
		} else if (number < 0 && errno == EAGAIN) {
			kill(getpgid(program) == program ? -program : program, SIGKILL);
			ending->ran_out_of_time = true;
		}
	}
	ending->status = exit_status_of(status);
}

bool supervise(struct launch *child, const struct host_order *order, int64_t limit_ns,
	       struct ending *ending_ret, struct error *err)
{
	*ending_ret = (struct ending){ 0 };
	sigset_t taken;
	sigfillset(&taken);
	sigprocmask(SIG_BLOCK, &taken, NULL);
	// Ignored, it would have the kernel drop the program's status.
	signal(SIGCHLD, SIG_DFL);
	struct launch witness;
	if (!start_witness(&witness, err))
		return false;
	// A shell must see its job stop.
	sigdelset(&taken, SIGTSTP);
	sigdelset(&taken, SIGTTIN);
	sigdelset(&taken, SIGTTOU);
	sigprocmask(SIG_SETMASK, &taken, NULL);
	bool has_started = child_release(child, order, err);
	drop_descriptors(witness.channel);
	await_program(child->pid, &witness, &taken, limit_ns, ending_ret);
	close(witness.channel);
	kill(witness.pid, SIGKILL);
	waitpid(witness.pid, NULL, 0);
	return has_started;
}

// Oldest first.
static void list_children(pid_t pid, pid_list *children)
{
	scoped_memory char *name =
		pid == getpid() ? text_copy("children") : text_format("task/%d/children", pid);
	scoped_memory char *text = proc_read(pid, name, NULL);
	char *rest = text;
	for (pid_t child; rest && (child = (pid_t)strtol(rest, &rest, 10));)
		vector_push(children, child);
}

pid_t supervised_by(pid_t pid)
{
	pid_list children = { 0 };
	struct process_status status;
	list_children(pid, &children);
	if (children.count > 1 && proc_status(children.items[1], &status) &&
	    strcmp(status.name, WITNESS_NAME) == 0)
		pid = children.items[0];
	vector_free(&children);
	return pid;
}

// A child shows no host for a moment at its exec, and then it does not sleep for long.
static bool may_be_followed(pid_t child, int64_t since_last_host_ns)
{
	struct process_status status;
	return since_last_host_ns < 200 * NS_PER_MS ||
	       (since_last_host_ns < 5 * NS_PER_SECOND && proc_status(child, &status) && status.state != 'S');
}

void await_followed(void)
{
	const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGCHLD };
	sigset_t taken;
	sigemptyset(&taken);
	for (size_t i = 0; i < COUNT(endings); i++)
		sigaddset(&taken, endings[i]);
	for (int64_t last_host = monotonic_ns();;) {
		while (waitpid(-1, NULL, WNOHANG) > 0)
			continue;
		pid_list children = { 0 };
		struct host_facts facts;
		bool goes_on = false;
		list_children(getpid(), &children);
		vector_each(child, &children) {
			if (host_describe(*child, &facts))
				last_host = monotonic_ns();
			if ((goes_on = may_be_followed(*child, monotonic_ns() - last_host)))
				break;
		}
		vector_free(&children);
		const struct timespec nap = timespec_of(50 * NS_PER_MS);
		int number = goes_on ? sigtimedwait(&taken, NULL, &nap) : 0;
		if (number >= 0 && number != SIGCHLD)
			return;
	}
}
