// A file is its key, a checksum of its content, and the content.
#include "client/host/kept_files.h"

#include <fcntl.h>
#include <libiberty/hashtab.h>
#include <stdint.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/memory.h"
#include "base/scoped.h"

enum { MOST_KEPT_BYTES = 16 << 20 };

void *kept_file_read(const struct kept_file *file, size_t *size_ret)
{
	uint64_t checksum;
	struct stat facts;
	scoped_fd fd = openat(file->folder, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &facts) < 0)
		return NULL;
	size_t size = *size_ret = (size_t)facts.st_size - file->key_size - sizeof(checksum);
	if (size > MOST_KEPT_BYTES)
		return NULL;
	scoped_memory void *key = allocate(1, file->key_size);
	void *content = reallocate(NULL, size + 1, 1);
	struct iovec parts[] = { { key, file->key_size },
				 { &checksum, sizeof(checksum) },
				 { content, size } };
	if (readv(fd, parts, COUNT(parts)) == facts.st_size && memcmp(key, file->key, file->key_size) == 0 &&
	    checksum == iterative_hash(content, size, 0))
		return content;
	free(content);
	return NULL;
}

void kept_file_write(const struct kept_file *file, const void *content, size_t size)
{
	uint64_t checksum = iterative_hash(content, size, 0);
	size_t total = file->key_size + sizeof(checksum) + size;
	// Past this limit, a write would raise a signal in the program.
	struct rlimit limit;
	if (size > MOST_KEPT_BYTES || getrlimit(RLIMIT_FSIZE, &limit) < 0 || limit.rlim_cur < total)
		return;
	scoped_memory char *draft = text_format("%s.%d", file->name, gettid());
	scoped_fd fd = openat(file->folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct iovec parts[] = { { (void *)file->key, file->key_size },
				 { &checksum, sizeof(checksum) },
				 { (void *)content, size } };
	if (fd >= 0 && (writev(fd, parts, COUNT(parts)) != (ssize_t)total ||
			renameat(file->folder, draft, file->folder, file->name) < 0))
		unlinkat(file->folder, draft, 0);
}
