// Resources that are released at the end of their block.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define scoped_fd __attribute__((cleanup(scoped_close))) int
#define scoped_file __attribute__((cleanup(scoped_fclose))) FILE *
#define scoped_memory __attribute__((cleanup(scoped_free)))

static inline void scoped_close(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline void scoped_fclose(FILE **file)
{
	if (*file)
		fclose(*file);
}

static inline void scoped_free(void *pointer)
{
	free(*(void **)pointer);
}

// Hands a scoped descriptor on to a new owner.
static inline int fd_take(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}
