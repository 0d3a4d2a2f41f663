// By bare system calls, so that no errno changes.
#include "client/host/core/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

#include "client/boot/raw.h"
#include "client/host/core/lock.h"
#include "client/host/core/thread.h"

// The kernel's table grows to hold the highest descriptor and every fork copies it, so ours stay near 1024
// even where the limit is higher.
enum { CEILING = 1024, FIRST_ROOM = 64 };

static bool has_program_run;
// Under host_lock().
static VECTOR(file_t) closing_at_fork;
// Copies of descriptors 1 and 2, or 0.
static file_t kept_streams[3];

// Nothing else may see the limit while it is raised.
static bool may_raise_limit(void)
{
	bool is_starting = host.is_private && !host.was_attached && !has_program_run;
	return is_starting && !thread_self()->is_ours && host_may_call(__NR_setrlimit);
}

// Beyond the program's limit, it can neither get nor, in a loop up to that limit, close the descriptor.
static int64_t copy_beyond(int fd, struct rlimit limit)
{
	if (limit.rlim_cur > CEILING || limit.rlim_max <= limit.rlim_cur || !may_raise_limit())
		return -EMFILE;
	RAW(setrlimit, RLIMIT_NOFILE, (&(struct rlimit){ limit.rlim_max, limit.rlim_max }));
	int64_t copy = RAW(fcntl, fd, F_DUPFD_CLOEXEC, limit.rlim_cur);
	RAW(setrlimit, RLIMIT_NOFILE, &limit);
	return copy;
}

static file_t copy_high(int fd)
{
	struct rlimit limit = { CEILING, CEILING };
	RAW(getrlimit, RLIMIT_NOFILE, &limit);
	int64_t beyond = copy_beyond(fd, limit);
	if (beyond >= 0)
		return (file_t)beyond;
	int top = limit.rlim_cur < CEILING ? (int)limit.rlim_cur : CEILING;
	for (int room = top < 4 * FIRST_ROOM ? top / 4 + 1 : FIRST_ROOM;; room += room / 2 + 1) {
		int floor = top - room < 3 ? 3 : top - room;
		int64_t copy = RAW(fcntl, fd, F_DUPFD_CLOEXEC, floor);
		if (copy != -EMFILE || floor == 3)
			return copy < 0 ? INVALID_FILE : (file_t)copy;
	}
}

static file_t moved_high(int64_t fd)
{
	if (fd < 0)
		return INVALID_FILE;
	file_t file = copy_high((int)fd);
	RAW(close, fd);
	return file;
}

static int open_flags(uint mode)
{
	int access = mode & DR_FILE_WRITE_ONLY ? O_WRONLY : O_RDWR;
	switch (mode & (DR_FILE_WRITE_REQUIRE_NEW | DR_FILE_WRITE_APPEND | DR_FILE_WRITE_OVERWRITE)) {
	case DR_FILE_WRITE_REQUIRE_NEW:
		return access | O_CREAT | O_EXCL;
	case DR_FILE_WRITE_APPEND:
		return access | O_CREAT | O_APPEND;
	case DR_FILE_WRITE_OVERWRITE:
		return access | O_CREAT | O_TRUNC;
	case 0:
		if (mode & DR_FILE_WRITE_ONLY)
			return O_WRONLY | O_CREAT | O_TRUNC;
		if (mode & DR_FILE_READ)
			return O_RDONLY;
		host_misuse("dr_open_file: the mode has neither DR_FILE_READ nor a DR_FILE_WRITE_ flag");
	default:
		host_misuse("dr_open_file: the mode has more than one way of writing");
	}
}

file_t dr_open_file(const char *fname, uint mode_flags)
{
	require(mode_flags < 2 * DR_FILE_WRITE_ONLY, "unknown flags");
	int flags = open_flags(mode_flags) | O_CLOEXEC | O_NOCTTY;
	file_t file = moved_high(RAW(openat, AT_FDCWD, fname, flags, 0666));
	if (file != INVALID_FILE && mode_flags & DR_FILE_CLOSE_ON_FORK) {
		host_lock();
		vector_push(&closing_at_fork, file);
		host_unlock();
	}
	return file;
}

file_t dr_dup_file_handle(file_t f)
{
	return copy_high(f);
}

void dr_close_file(file_t f)
{
	host_lock();
	vector_each(file, &closing_at_fork)
		if (*file == f)
			*file = closing_at_fork.items[--closing_at_fork.count];
	host_unlock();
	RAW(close, f);
}

void descriptors_after_fork(void)
{
	vector_each(file, &closing_at_fork)
		RAW(close, *file);
	closing_at_fork.count = 0;
}

static ssize_t write_fully(file_t file, const char *bytes, size_t size)
{
	size_t done = 0;
	do {
		int64_t result = RAW(write, file, bytes + done, size - done);
		if (result <= 0 && result != -EINTR)
			return done && result != -EPIPE ? (ssize_t)done : result;
		done += result > 0 ? (size_t)result : 0;
	} while (done < size);
	return (ssize_t)done;
}

// A standard stream may be a pipe whose reader has gone, and that must not end the program.
static ssize_t write_to_stream(file_t file, const char *bytes, size_t size)
{
	uint64_t pipe_signal = 1UL << (SIGPIPE - 1), former = 0;
	RAW(rt_sigprocmask, SIG_BLOCK, &pipe_signal, &former, sizeof(former));
	ssize_t result = write_fully(file, bytes, size);
	if (result == -EPIPE)
		RAW(rt_sigtimedwait, &pipe_signal, NULL, &(struct timespec){ 0 }, sizeof(former));
	if (!(former & pipe_signal))
		RAW(rt_sigprocmask, SIG_UNBLOCK, &pipe_signal, NULL, sizeof(former));
	return result;
}

ssize_t dr_write_file(file_t f, const void *buf, size_t count)
{
	bool is_stream = f <= 2 || f == kept_streams[1] || f == kept_streams[2];
	bool is_guarded =
		is_stream && host_may_call(__NR_rt_sigprocmask) && host_may_call(__NR_rt_sigtimedwait);
	ssize_t result = is_guarded ? write_to_stream(f, buf, count) : write_fully(f, buf, count);
	return result < 0 ? -1 : result;
}

ssize_t dr_read_file(file_t f, void *buf, size_t count)
{
	int64_t result;
	do
		result = RAW(read, f, buf, count);
	while (result == -EINTR);
	return result < 0 ? -1 : result;
}

static file_t kept_stream(int fd)
{
	file_t kept = __atomic_load_n(&kept_streams[fd], __ATOMIC_ACQUIRE);
	if (kept || host.stage == HOST_ABSENT || !host_may_call(__NR_fcntl) || !host_may_call(__NR_getrlimit))
		return kept ?: fd;
	file_t copy = copy_high(fd);
	if (__atomic_compare_exchange_n(&kept_streams[fd], &kept, copy, false, __ATOMIC_ACQ_REL,
					__ATOMIC_ACQUIRE))
		return copy;
	RAW(close, copy);
	return kept;
}

file_t dr_get_stdin_file(void)
{
	return 0;
}

file_t dr_get_stdout_file(void)
{
	return kept_stream(1);
}

file_t dr_get_stderr_file(void)
{
	return kept_stream(2);
}

file_t descriptors_error_stream(void)
{
	return kept_streams[2] ?: 2;
}

void descriptors_keep_streams(bool keeps_output, bool keeps_errors)
{
	file_t output = keeps_output ? kept_stream(1) : 1, errors = keeps_errors ? kept_stream(2) : 2;
	if (host.is_private && keeps_output)
		stdout->_fileno = output;
	if (host.is_private && keeps_errors)
		stderr->_fileno = errors;
	has_program_run = true;
}

void descriptors_release_streams(void)
{
	// At the process's end, clients' destructors may yet print.
	if (host.is_private && !host.is_detaching)
		return;
	for (int fd = 1; fd <= 2; fd++) {
		if (host.is_private) {
			FILE *stream = fd == 1 ? stdout : stderr;
			// A client's thread may hold it for good.
			if (ftrylockfile(stream) == 0) {
				fflush_unlocked(stream);
				funlockfile(stream);
			}
			stream->_fileno = fd;
		}
		if (kept_streams[fd] > 0)
			RAW(close, kept_streams[fd]);
		kept_streams[fd] = 0;
	}
}
