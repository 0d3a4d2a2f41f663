// Files that spare a later run some work. One that is missing, stale or damaged is as good as none, so
// nothing here reports a failure.
#pragma once

#include <stddef.h>

struct kept_file {
	int folder; // a descriptor, as openat() takes it
	const char *name;
	// All that the content depends on. It is compared byte for byte.
	const void *key;
	size_t key_size;
};

// The content, to be freed; or NULL.
void *kept_file_read(const struct kept_file *file, size_t *size_ret);
// Replaces the file at once, so readers never see a part.
void kept_file_write(const struct kept_file *file, const void *content, size_t size);
