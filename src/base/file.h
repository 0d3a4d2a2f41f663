#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

// Reads to the end, or `most` bytes, and adds a NUL. The result is to be freed; or NULL, with errno set. An
// `fd` of -1 leaves errno as open() set it. `size_ret` may be NULL.
char *file_read(int fd, size_t most, size_t *size_ret);

static inline bool is_same_file(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

// Closes every descriptor from `first` on, except `kept`.
void close_all_but(int first, int kept);

// Keeps the numbers of closed standard streams from being used again, or what is printed would land in some
// other file. They still cannot be read or written, and an exec finds them closed.
void reserve_standard_descriptors(void);

// As far as the process may.
void raise_descriptor_limit(void);
