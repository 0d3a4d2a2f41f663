#include "frontends/start.h"

#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "deploy/settings.h"
#include "process/machine.h"

struct release {
	bool injects;
	int failure_status;
	char root[PATH_MAX], config_folder[PATH_MAX], options[MOST_SETTINGS_BYTES + PATH_MAX];
};

static bool without_number(struct error *err)
{
	err->number = 0;
	return false;
}

bool start_in_place(const char *path, char *const arguments[], const struct host_order *order,
		    struct error *err)
{
	if (order && !(machine_check(err) && machine_check_clients(err)))
		return without_number(err);
	scoped_memory char *interpreter = order ? find_interpreter(path) : NULL;
	if (interpreter && elf_class_of(interpreter) == ELFCLASS32)
		return fail(err, "%s is a 32-bit program; Stylet runs 64-bit programs only", interpreter);
	if (interpreter && geteuid() != 0 && gains_rights(interpreter))
		return fail(err, "%s is setuid, setgid or has capabilities; only root can run a client in it",
			    interpreter);
	struct injector *injector = order ? inject_at_exec(order, err) : NULL;
	if (order && !injector)
		return without_number(err);
	execvp(path, arguments);
	fail_os(err, "cannot run %s", path);
	if (injector)
		inject_cancel(injector);
	return false;
}

static void run_child(int channel, const char *path, char *const arguments[])
{
	struct release release;
	if (TEMP_FAILURE_RETRY(recv(channel, &release, sizeof(release), 0)) == sizeof(release)) {
		struct host_order order = { .root = release.root,
					    .options = release.options,
					    .config_folder = release.config_folder,
					    .failure_status = release.failure_status };
		struct error err;
		start_in_place(path, arguments, release.injects ? &order : NULL, &err);
		send(channel, &err, sizeof(err), MSG_NOSIGNAL);
	}
}

bool child_hold(struct launch *child_ret, const char *path, char *const arguments[], struct error *err)
{
	return launch_fork(child_ret, run_child, path, arguments, err) || without_number(err);
}

#define COPY_FITS(to, from) (snprintf(to, sizeof(to), "%s", from) < (int)sizeof(to))

bool child_release(struct launch *child, const struct host_order *order, struct error *err)
{
	scoped_fd channel = fd_take(&child->channel);
	struct release release = { .injects = order != NULL,
				   .failure_status = order ? order->failure_status : 0 };
	if (order && !(COPY_FITS(release.root, order->root) && COPY_FITS(release.options, order->options) &&
		       COPY_FITS(release.config_folder, order->config_folder)))
		return fail(err, "the installation, configuration folder or log folder has too long a path");
	send(channel, &release, sizeof(release), MSG_NOSIGNAL);
	return TEMP_FAILURE_RETRY(recv(channel, err, sizeof(*err), 0)) != sizeof(*err);
}

bool await_end(pid_t pid, uint64_t timeout_ms)
{
	scoped_fd process = (int)syscall(SYS_pidfd_open, pid, 0);
	if (process < 0)
		return errno == ESRCH;
	int64_t end = monotonic_ns() + (int64_t)MIN(timeout_ms, INT64_MAX / 2 / NS_PER_MS) * NS_PER_MS;
	for (;;) {
		struct timespec left = timespec_of(end - monotonic_ns());
		int ready = ppoll(&(struct pollfd){ .fd = process, .events = POLLIN }, 1,
				  timeout_ms ? &left : NULL, NULL);
		if (ready >= 0 || errno != EINTR)
			return ready > 0;
	}
}
