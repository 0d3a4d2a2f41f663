#include "base/file.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/vector.h"

enum { LEAST_PIECE = 8192 };

char *file_read(int fd, size_t most, size_t *size_ret)
{
	if (fd < 0)
		return NULL;
	VECTOR(char) text = { 0 };
	ssize_t got;
	do {
		vector_reserve(&text, LEAST_PIECE + 1);
		got = read(fd, text.items + text.count, MIN(text.capacity - 1, most) - text.count);
		text.count += got > 0 ? (size_t)got : 0;
	} while (got > 0);
	if (got < 0) {
		free(text.items);
		return NULL;
	}
	text.items[text.count] = 0;
	if (size_ret)
		*size_ret = text.count;
	return text.items;
}

// Unlike close_range(), closefrom() works before Linux 5.9, and under seccomp profiles of that age.
void close_all_but(int first, int kept)
{
	for (int fd = first; fd < kept; fd++)
		close(fd);
	closefrom(kept < first ? first : kept + 1);
}

void reserve_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/", O_PATH | O_CLOEXEC);
}

void raise_descriptor_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}
