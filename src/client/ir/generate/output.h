// What the generators share: their arguments are the files to write.
#pragma once

#include <err.h>
#include <stdio.h>

// Sends standard output to a file, after a line that says where it comes from.
static inline void begin_file(const char *path, const char *purpose)
{
	if (fflush(stdout) || !freopen(path, "w", stdout))
		err(1, "cannot write %s", path);
	printf("// %s Generated from Zydis's tables.\n", purpose);
}
