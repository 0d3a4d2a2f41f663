// Preloaded: while the file "gate" exists, writes to a file whose name begins with "slow-"
// wait, and the file "stalled" says so.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t write(int fd, const void *buf, size_t n)
{
	char link[64], path[PATH_MAX] = "";
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "/slow-"))
		while (access("gate", F_OK) == 0) {
			close(open("stalled", O_WRONLY | O_CREAT, 0644));
			usleep(1000);
		}
	return syscall(SYS_write, fd, buf, n);
}
