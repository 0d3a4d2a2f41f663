#include "control/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "base/text.h"
#include "process/procfs.h"

enum { MOST_WAITING = 1024, NOBODY = 65534, PATIENCE_MS = 10000, POLL_MS = 10 };

struct user {
	uid_t uid;
	gid_t gid;
};

struct commands {
	const struct run_options *options;
	const struct script *script;
	struct user for_literals, for_computed;
	bool has_explained;
	VECTOR(char *) waiting;
	size_t dropped;
	int process; // a pidfd of the one that runs, or -1
	int output;  // what it prints, if it is another user's; or -1
};

struct commands *commands_create(const struct run_options *options, const struct script *script)
{
	struct user own = { geteuid(), getegid() }, nobody = { NOBODY, NOBODY }, target = own;
	struct process_status status;
	bool probes_processes = script_probes_processes(script);
	if (probes_processes && options->pid)
		target = proc_status(options->pid, &status)
				 ? (struct user){ status.real_uid, status.real_gid }
				 : nobody;
	struct commands *commands = allocate(1, sizeof(*commands));
	*commands = (struct commands){ .options = options, .script = script, .process = -1, .output = -1 };
	commands->for_literals = target;
	// Root's process, or a child of it, may become anyone's at any time.
	commands->for_computed = probes_processes && target.uid == 0 ? nobody : target;
	return commands;
}

void commands_add(struct commands *commands, const char *text)
{
	if (commands->waiting.count < MOST_WAITING)
		vector_push(&commands->waiting, text_copy(text));
	else
		commands->dropped++;
}

static struct user user_for(struct commands *commands, const char *text)
{
	vector_each(literal, &commands->script->literal_commands)
		if (strcmp(*literal, text) == 0)
			return commands->for_literals;
	if (commands->for_computed.uid != commands->for_literals.uid && !commands->has_explained) {
		commands->has_explained = true;
		notice(commands->options->warn,
		       "warning: system() runs a computed command as nobody, since a probed process that has "
		       "given up root could forge it; only a literal command runs as root");
	}
	return commands->for_computed;
}

static bool keep_only(int output)
{
	if (dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0)
		return false;
	closefrom(STDERR_FILENO + 1);
	return true;
}

// Another user gets none of our environment, descriptors or terminal. Other threads may hold libc's locks.
static _Noreturn void become_command(const char *text, const struct user *other, int output, bool is_json)
{
	static char *const plain_environment[] = { "PATH=/usr/local/bin:/usr/bin:/bin", NULL };
	static const char complaint[] = "stylet: system() cannot take on the rights of the probed user\n";
	sigset_t none;
	sigemptyset(&none);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigprocmask(SIG_SETMASK, &none, NULL);
	dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
	if (is_json)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	if (other && (!keep_only(output) || setsid() < 0 || chdir("/") != 0 || setgroups(0, NULL) != 0 ||
		      setresgid(other->gid, other->gid, other->gid) != 0 ||
		      setresuid(other->uid, other->uid, other->uid) != 0 ||
		      prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0))
		_exit(write(STDERR_FILENO, complaint, sizeof(complaint) - 1) < 0 ? EXIT_OWN_FAILURE
										 : EXIT_CANNOT_RUN);
	execle("/bin/sh", "sh", "-c", text, NULL, other ? plain_environment : environ);
	_exit(EXIT_NOT_FOUND);
}

// The main thread reaps every child, so the end of this one is seen through a pidfd.
static void start(struct commands *commands, const char *text)
{
	struct user user = user_for(commands, text);
	bool is_other = user.uid != geteuid();
	int ends[2] = { -1, -1 };
	pid_t pid = is_other && pipe2(ends, O_CLOEXEC) != 0 ? -1 : fork();
	if (pid == 0)
		become_command(text, is_other ? &user : NULL, ends[1], commands->options->is_json);
	if (pid < 0)
		notice(commands->options->warn, "warning: system() cannot start a command: %s",
		       strerror(errno));
	if (ends[1] >= 0)
		close(ends[1]);
	commands->output = ends[0];
	commands->process = pid > 0 ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
}

static bool is_readable(int fd, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, milliseconds) > 0;
}

// At most what a pipe holds.
static void relay_output(const struct commands *commands)
{
	static char bytes[(64 << 10) + 1];
	ssize_t count =
		is_readable(commands->output, 0) ? read(commands->output, bytes, sizeof(bytes) - 1) : 0;
	if (count <= 0)
		return;
	bytes[count] = '\0';
	scoped_memory char *shown = text_printable(bytes, "\n\t");
	fputs(shown, commands->options->is_json ? stderr : stdout);
	fflush(stdout);
}

// False if it is still running.
static bool collect(struct commands *commands)
{
	bool has_ended = commands->process < 0 || is_readable(commands->process, 0);
	if (commands->output >= 0)
		relay_output(commands);
	if (!has_ended)
		return false;
	scoped_fd process = fd_take(&commands->process);
	scoped_close(&commands->output);
	commands->output = -1;
	if (process >= 0)
		waitid(P_PIDFD, (id_t)process, &(siginfo_t){ 0 }, WEXITED | WNOHANG);
	return true;
}

void commands_advance(struct commands *commands)
{
	if (!collect(commands) || !commands->waiting.count)
		return;
	scoped_memory char *text = commands->waiting.items[0];
	vector_remove(&commands->waiting, 0);
	start(commands, text);
}

void commands_finish(struct commands *commands)
{
	int64_t deadline = monotonic_ns() + PATIENCE_MS * NS_PER_MS;
	while ((!collect(commands) || commands->waiting.count) && monotonic_ns() < deadline) {
		commands_advance(commands);
		is_readable(commands->process, POLL_MS);
	}
	if (!collect(commands))
		notice(commands->options->warn, "warning: a command of system() is left running");
	if (commands->dropped + commands->waiting.count)
		notice(commands->options->warn,
		       "warning: %zu commands of system() were not run, as others took too long",
		       commands->dropped + commands->waiting.count);
	scoped_close(&commands->process);
	scoped_close(&commands->output);
	vector_each(text, &commands->waiting)
		free(*text);
	vector_free(&commands->waiting);
	free(commands);
}
