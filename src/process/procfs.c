#include "process/mappings.h"

#include <ctype.h>
#include <dirent.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "base/scoped.h"

// The caller's own needs neither its main thread nor a /proc of its pid namespace.
static char *proc_path(pid_t pid, const char *name)
{
	return pid == getpid() ? text_format("/proc/thread-self/%s", name)
			       : text_format("/proc/%d/%s", pid, name);
}

int proc_open(pid_t pid, const char *name, int flags)
{
	scoped_memory char *path = proc_path(pid, name);
	return open(path, flags | O_CLOEXEC);
}

char *proc_read(pid_t pid, const char *name, size_t *size_ret)
{
	scoped_fd fd = proc_open(pid, name, O_RDONLY);
	if (size_ret)
		*size_ret = 0;
	// The files of a process that ends meanwhile are empty.
	return fd < 0 ? NULL : file_read(fd, SIZE_MAX, size_ret) ?: text_copy("");
}

char *proc_link(pid_t pid, const char *name)
{
	scoped_memory char *path = proc_path(pid, name);
	char target[PATH_MAX];
	ssize_t length = readlink(path, target, sizeof(target) - 1);
	if (length < 0)
		return NULL;
	target[length] = 0;
	strip_deleted(target);
	return text_copy(target);
}

bool memory_read(int memory, uint64_t address, void *to, size_t size)
{
	return pread(memory, to, size, (off_t)address) == (ssize_t)size;
}

bool memory_write(int memory, uint64_t address, const void *from, size_t size)
{
	return pwrite(memory, from, size, (off_t)address) == (ssize_t)size;
}

static void read_status_field(struct process_status *status, const char *key, char *value)
{
	if (strcmp(key, "Name") == 0) {
		snprintf(status->name, sizeof(status->name), "%s", value);
	} else if (strcmp(key, "State") == 0) {
		status->state = *value;
	} else if (strcmp(key, "Tgid") == 0) {
		status->group = (pid_t)strtol(value, NULL, 10);
	} else if (strcmp(key, "TracerPid") == 0) {
		status->tracer = (pid_t)strtol(value, NULL, 10);
	} else if (strcmp(key, "PPid") == 0) {
		status->parent = (pid_t)strtol(value, NULL, 10);
	} else if (strcmp(key, "Uid") == 0) {
		status->real_uid = (uid_t)strtoul(value, &value, 10);
		status->effective_uid = (uid_t)strtoul(value, NULL, 10);
	} else if (strcmp(key, "Gid") == 0) {
		status->real_gid = (gid_t)strtoul(value, NULL, 10);
	} else if (strcmp(key, "NSpid") == 0) {
		const char *last = strrchr(value, '\t');
		status->is_in_namespace = last != NULL;
		status->inner_pid = (pid_t)strtol(last ? last : value, NULL, 10);
	} else if (strcmp(key, "SigCgt") == 0) {
		status->caught_signals = strtoull(value, NULL, 16);
	} else if (strcmp(key, "Seccomp") == 0) {
		status->seccomp_mode = (unsigned)strtoul(value, NULL, 10);
	} else if (strcmp(key, "Seccomp_filters") == 0) {
		status->seccomp_filters = (unsigned)strtoul(value, NULL, 10);
	} else if (strcmp(key, "x86_Thread_features") == 0) {
		status->has_shadow_stack = strstr(value, "shstk") != NULL;
	}
}

bool proc_status(pid_t pid, struct process_status *status_ret)
{
	scoped_memory char *text = proc_read(pid, "status", NULL);
	*status_ret = (struct process_status){ .inner_pid = pid };
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		char *colon = strstr(line, ":\t");
		if (colon) {
			*colon = 0;
			read_status_field(status_ret, line, colon + 2);
		}
	}
	return status_ret->state != 0;
}

bool proc_stat(pid_t pid, struct process_stat *stat_ret)
{
	scoped_fd fd = proc_open(pid, "stat", O_RDONLY);
	char line[2048] = "";
	// The name before it may hold anything.
	char *at = read(fd, line, sizeof(line) - 1) > 0 ? strrchr(line, ')') : NULL;
	if (!at || !at[1])
		return false;
	*stat_ret = (struct process_stat){ .state = at[2] };
	at += strlen(") R");
	for (size_t field = STAT_FIRST_NUMBER; field < COUNT(stat_ret->fields); field++)
		stat_ret->fields[field] = strtoull(at, &at, 10);
	return true;
}

void proc_command_line(pid_t pid, uint64_t bounds[2])
{
	struct process_stat stat;
	if (proc_stat(pid, &stat)) {
		bounds[0] = stat.fields[STAT_ARGUMENTS_START];
		bounds[1] = stat.fields[STAT_ARGUMENTS_END];
	}
}

static bool list_numbers(const char *folder, pid_list *numbers)
{
	_Alignas(struct dirent64) char entries[8192];
	scoped_fd fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	for (ssize_t size; fd >= 0 && (size = getdents64(fd, entries, sizeof(entries))) > 0;) {
		for (ssize_t at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
			const char *name = entries + at + offsetof(struct dirent64, d_name);
			if (isdigit((unsigned char)*name))
				vector_push(numbers, (pid_t)strtol(name, NULL, 10));
		}
	}
	return fd >= 0;
}

bool proc_threads(pid_t pid, pid_list *threads)
{
	scoped_memory char *folder = text_format("/proc/%d/task", pid);
	return list_numbers(folder, threads);
}

bool proc_descriptors(pid_t pid, pid_list *descriptors)
{
	scoped_memory char *folder = text_format("/proc/%d/fd", pid);
	return list_numbers(folder, descriptors);
}

int proc_descriptor_flags(pid_t pid, int fd)
{
	char text[128] = "";
	scoped_memory char *name = text_format("fdinfo/%d", fd);
	scoped_fd info = proc_open(pid, name, O_RDONLY);
	const char *flags = read(info, text, sizeof(text) - 1) > 0 ? strstr(text, "flags:") : NULL;
	return flags ? (int)strtol(flags + strlen("flags:"), NULL, 8) : 0;
}

bool has_ended(pid_t tid)
{
	struct process_status status;
	return !proc_status(tid, &status) || status.state == 'Z' || status.state == 'X';
}

pid_t live_thread(pid_t pid)
{
	pid_list threads = { 0 };
	pid_t found = 0;
	proc_threads(pid, &threads);
	for (size_t i = 0; i < threads.count && !found; i++)
		found = has_ended(threads.items[i]) ? 0 : threads.items[i];
	vector_free(&threads);
	return found;
}

bool proc_processes(pid_list *processes)
{
	return list_numbers("/proc", processes);
}

uint64_t proc_auxiliary(pid_t pid, uint64_t type)
{
	Elf64_auxv_t entries[64];
	scoped_fd fd = proc_open(pid, "auxv", O_RDONLY);
	ssize_t size = read(fd, entries, sizeof(entries));
	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*entries); i++)
		if (entries[i].a_type == type)
			return entries[i].a_un.a_val;
	return 0;
}
