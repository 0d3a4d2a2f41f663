#include "process/borrowed.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/scoped.h"
#include "process/access.h"

static const uint8_t resume_code[] = { RESUME_CODE };

enum { SLACK_BYTES = 256, RESUME_ROOM = 64 };

// Code is mapped in whole pages, and the end of the last is padded with zeros. A controller that was killed
// may have left the resume code there.
static bool has_slack(int memory, const struct mapping *mapping)
{
	uint8_t tail[SLACK_BYTES], zeros[SLACK_BYTES] = { 0 };
	if (!mapping->is_executable || mapping->is_shared || mapping->is_writable ||
	    !memory_read(memory, mapping->end - sizeof(tail), tail, sizeof(tail)))
		return false;
	uint8_t *room = tail + sizeof(tail) - RESUME_ROOM;
	if (memcmp(room, resume_code, sizeof(resume_code)) == 0)
		memset(room, 0, sizeof(resume_code));
	return memcmp(tail, zeros, sizeof(tail)) == 0;
}

static bool is_resume_code(int memory, uint64_t address)
{
	uint8_t found[sizeof(resume_code)];
	return memory_read(memory, address, found, sizeof(found)) &&
	       memcmp(found, resume_code, sizeof(found)) == 0;
}

bool has_resume_code(int memory, const mapping_list *mappings)
{
	vector_each(mapping, mappings)
		if (mapping->is_executable && is_resume_code(memory, mapping->end - RESUME_ROOM))
			return true;
	return false;
}

bool is_in_resume_code(int memory, const struct machine_state *state)
{
	uint64_t start = state_pc(state) & -RESUME_ROOM;
	return (start + RESUME_ROOM) % PAGE_SIZE == 0 && is_resume_code(memory, start);
}

static bool write_resume_code(struct borrowed_thread *thread, const mapping_list *mappings, struct error *err)
{
	const struct mapping *host = mapping_named(mappings, "[vdso]");
	for (size_t i = 0; !host || !has_slack(thread->memory, host); i++) {
		if (i == mappings->count)
			return fail(err, "process %d has no unused executable bytes to start from",
				    thread->pid);
		host = mappings->items[i].inode ? &mappings->items[i] : NULL;
	}
	thread->resume_code = host->end - RESUME_ROOM;
	thread->wrote_resume_code =
		memory_write(thread->memory, thread->resume_code, resume_code, sizeof(resume_code));
	return thread->wrote_resume_code ||
	       fail_os(err, "cannot write to the code of process %d (" FORCE_OVERRIDE_ADVICE ")",
		       thread->pid);
}

bool borrowed_begin(struct borrowed_thread *thread, const mapping_list *mappings, struct error *err)
{
	return (thread->resume_code || write_resume_code(thread, mappings, err)) &&
	       tracee_borrow(thread->tracee, thread->memory, thread->resume_code, err);
}

void borrowed_end(struct borrowed_thread *thread)
{
	const uint8_t zeros[sizeof(resume_code)] = { 0 };
	tracee_settle(thread->tracee);
	if (thread->wrote_resume_code)
		memory_write(thread->memory, thread->resume_code, zeros, sizeof(zeros));
	thread->wrote_resume_code = false;
}

static void fail_for_descriptors(const struct borrowed_thread *thread, struct error *err)
{
	fail(err,
	     "it has too many open files to take Stylet's for a moment; raise its limit with "
	     "`prlimit --nofile --pid %d`",
	     thread->pid);
	err->number = EMFILE;
}

int64_t borrowed_syscall(struct borrowed_thread *thread, const char *what, int64_t number,
			 const uint64_t arguments[6], struct error *err)
{
	int64_t result;
	if (!tracee_syscall(thread->tracee, thread->resume_code, number, arguments, &result, err))
		return -1;
	if (result >= 0)
		return result;
	errno = (int)-result;
	if (errno == EMFILE)
		fail_for_descriptors(thread, err);
	else
		fail_os(err, "process %d cannot %s", thread->pid, what);
	return -1;
}

void borrowed_close(struct borrowed_thread *thread, int fd)
{
	struct error ignored;
	if (fd >= 0)
		borrowed_syscall(thread, "close a file", SYS_close, (uint64_t[6]){ (uint64_t)fd }, &ignored);
}

// On the thread's stack, below the resume frame.
static uint64_t scratch_address(const struct borrowed_thread *thread, size_t size)
{
	return (state_resume_frame_address(&thread->tracee->state) - size) & -16;
}

static bool has_our_file(const struct borrowed_thread *thread, int theirs, int ours)
{
	struct stat their_file, our_file;
	scoped_memory char *path = text_format("/proc/%d/fd/%d", thread->tracee->tid, theirs);
	return stat(path, &their_file) == 0 && fstat(ours, &our_file) == 0 &&
	       is_same_file(&their_file, &our_file);
}

static int give_through_proc(struct borrowed_thread *thread, int fd, int access_mode, struct error *err)
{
	char path[48];
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), fd);
	uint64_t address = scratch_address(thread, sizeof(path));
	if (!memory_write(thread->memory, address, path, sizeof(path))) {
		fail_os(err, "cannot use the stack of thread %d", thread->tracee->tid);
		return -1;
	}
	uint64_t flags = (uint64_t)access_mode | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
	int theirs = (int)borrowed_syscall(thread, "open Stylet's memory", SYS_openat,
					   (uint64_t[6]){ (uint64_t)AT_FDCWD, address, flags }, err);
	if (theirs < 0 || has_our_file(thread, theirs, fd))
		return theirs;
	borrowed_close(thread, theirs);
	fail(err, "process %d sees another /proc", thread->pid);
	return -1;
}

struct file_message {
	struct msghdr header;
	struct iovec part;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	char byte;
};

// With its pointers right for a copy at the address.
static struct file_message file_message_at(uint64_t address, int fd)
{
	struct file_message message = {
		.header = { .msg_iov = (void *)(address + offsetof(struct file_message, part)),
			    .msg_iovlen = 1,
			    .msg_control = (void *)(address + offsetof(struct file_message, control)),
			    .msg_controllen = sizeof(message.control) },
		.part = { (void *)(address + offsetof(struct file_message, byte)), 1 },
	};
	struct cmsghdr rights = { .cmsg_len = CMSG_LEN(sizeof(fd)),
				  .cmsg_level = SOL_SOCKET,
				  .cmsg_type = SCM_RIGHTS };
	memcpy(message.control, &rights, sizeof(rights));
	memcpy(message.control + CMSG_LEN(0), &fd, sizeof(fd));
	return message;
}

static int send_over(struct borrowed_thread *thread, const int ends[2], int fd, struct error *err)
{
	enum { OF_A_THREAD = O_EXCL }; // PIDFD_THREAD
	scoped_fd process =
		(int)(has_ended(thread->pid) ? syscall(SYS_pidfd_open, thread->tracee->tid, OF_A_THREAD)
					     : syscall(SYS_pidfd_open, thread->pid, 0));
	scoped_fd sender = (int)syscall(SYS_pidfd_getfd, process, ends[0], 0);
	struct file_message message = file_message_at((uint64_t)&message, fd);
	if (sender < 0 || sendmsg(sender, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
		fail_os(err, "cannot pass a descriptor to process %d", thread->pid);
		return -1;
	}
	uint64_t address = scratch_address(thread, sizeof(message));
	message = file_message_at(address, -1);
	memory_write(thread->memory, address, &message, sizeof(message));
	if (borrowed_syscall(thread, "receive Stylet's memory", SYS_recvmsg,
			     (uint64_t[6]){ (uint64_t)ends[1], address, MSG_DONTWAIT | MSG_CMSG_CLOEXEC },
			     err) < 0)
		return -1;
	int theirs = -1;
	memory_read(thread->memory, (uint64_t)message.header.msg_control + CMSG_LEN(0), &theirs,
		    sizeof(theirs));
	if (theirs < 0)
		fail_for_descriptors(thread, err);
	return theirs;
}

// For a process of another user, or one that sees another /proc.
static int give_through_socket(struct borrowed_thread *thread, int fd, struct error *err)
{
	int ends[2] = { -1, -1 };
	uint64_t address = scratch_address(thread, sizeof(ends));
	if (borrowed_syscall(thread, "receive Stylet's memory", SYS_socketpair,
			     (uint64_t[6]){ AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, address }, err) < 0)
		return -1;
	memory_read(thread->memory, address, ends, sizeof(ends));
	int theirs = send_over(thread, ends, fd, err);
	borrowed_close(thread, ends[0]);
	borrowed_close(thread, ends[1]);
	return theirs;
}

int borrowed_give_file(struct borrowed_thread *thread, int fd, int access_mode, struct error *err)
{
	int theirs = give_through_proc(thread, fd, access_mode, err);
	if (theirs >= 0 || thread->avoids_sockets || err->number == EMFILE)
		return theirs;
	scoped_memory char *name = text_format("fd/%d", fd);
	scoped_fd copy = proc_open(getpid(), name, access_mode | O_NONBLOCK);
	return give_through_socket(thread, copy, err);
}
