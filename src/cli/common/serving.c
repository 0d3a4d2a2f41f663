#include "cli/common/serving.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/scoped.h"
#include "cli/common/print.h"
#include "control/run.h"
#include "process/launch.h"
#include "trace/client/endpoint.h"

// Signals arrive on the descriptor from here on.
static struct server *start(const struct server_options *options, int *signals_ret, struct error *err)
{
	sigset_t wanted;
	sigemptyset(&wanted);
	for (const int *number = (const int[]){ SIGINT, SIGQUIT, SIGTERM, SIGHUP, 0 }; *number; number++) {
		struct sigaction action;
		// As under nohup.
		if (sigaction(*number, NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&wanted, *number);
	}
	sigaddset(&wanted, SIGCHLD);
	signal(SIGCHLD, SIG_DFL);
	sigprocmask(SIG_BLOCK, &wanted, NULL);
	if ((*signals_ret = signalfd(-1, &wanted, SFD_CLOEXEC)) < 0) {
		fail_os(err, "cannot wait for signals");
		return NULL;
	}
	// A session takes four descriptors.
	raise_descriptor_limit();
	return server_start(options, err);
}

// Returns the signal, or 0 if a client asks for a stop.
static int wait_for_news(const struct server *server, int signals)
{
	struct pollfd waits[] = { { .fd = signals, .events = POLLIN },
				  { .fd = server ? server_stop_fd(server) : -1, .events = POLLIN } };
	struct signalfd_siginfo signal;
	TEMP_FAILURE_RETRY(poll(waits, COUNT(waits), -1));
	return waits[0].revents && read(signals, &signal, sizeof(signal)) == sizeof(signal)
		       ? (int)signal.ssi_signo
		       : 0;
}

// While it waits for the disk, a further signal ends it.
static int finish(struct server *server)
{
	sigset_t impatient, before;
	sigemptyset(&impatient);
	sigaddset(&impatient, SIGINT);
	sigaddset(&impatient, SIGTERM);
	while (sigtimedwait(&impatient, NULL, &(struct timespec){ 0 }) > 0)
		continue;
	sigprocmask(SIG_UNBLOCK, &impatient, &before);
	struct error err;
	bool is_complete = server_finish(server, &err);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return is_complete ? 0 : print_error(&err);
}

static int serve(struct server *server, int signals)
{
	while (wait_for_news(server, signals) == SIGCHLD)
		continue;
	return finish(server);
}

int serve_until_stopped(const struct server_options *options)
{
	struct error err;
	scoped_fd signals = -1;
	struct server *server = start(options, &signals, &err);
	return server ? serve(server, signals) : print_error(&err);
}

int serve_command(const struct server_options *options, char **command)
{
	struct error err;
	scoped_memory char *program = find_program(command[0], &err);
	if (!program) {
		print_error(&err);
		return err.number == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	}
	setenv(INSTANCE_VARIABLE, options->instance, true);
	struct launch launch;
	struct server *server;
	scoped_fd signals = -1;
	if (!launch_prepare(&launch, program, command, &err) || !(server = start(options, &signals, &err)))
		return print_error(&err);
	launch_go(&launch);
	int status;
	while (waitpid(launch.pid, &status, WNOHANG) != launch.pid) {
		// The terminal sends the others to the command as well.
		int news = wait_for_news(server, signals);
		if (news == SIGTERM || news == SIGHUP)
			kill(launch.pid, news);
		if (news == 0 && server) {
			finish(server);
			server = NULL;
		}
	}
	if (server)
		finish(server);
	if ((errno = launch_failure(&launch)) != 0 && !fail_os(&err, "cannot run %s", command[0]))
		print_error(&err);
	return exit_status_of(status);
}

// Keeps nothing of its caller's: whoever reads a pipe that it inherited would wait for ever.
static int run_spawned(const struct server_options *options, int ready)
{
	setsid();
	close_all_but(STDERR_FILENO + 1, ready);
	struct error err;
	scoped_fd signals = -1;
	int nothing = open("/dev/null", O_RDWR);
	if ((nothing < 0 || chdir("/") < 0) && !fail_os(&err, "cannot go into the background"))
		return print_error(&err);
	struct server *server = start(options, &signals, &err);
	if (!server)
		return print_error(&err);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(nothing, fd);
	close(nothing);
	send(ready, "", 1, MSG_NOSIGNAL);
	close(ready);
	return serve(server, signals);
}

int serve_in_background(const struct server_options *options)
{
	struct error err;
	int ends[2];
	pid_t child;
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 || (child = fork()) < 0) {
		fail_os(&err, "cannot start the trace service");
		return print_error(&err);
	}
	if (child == 0)
		return run_spawned(options, ends[1]);
	close(ends[1]);
	char ready;
	if (TEMP_FAILURE_RETRY(read(ends[0], &ready, 1)) == 1)
		return 0;
	int status = 0;
	if (waitpid(child, &status, 0) == child && WIFSIGNALED(status))
		print_line("the trace service was killed before it was ready");
	return EXIT_OWN_FAILURE;
}
