/* Like a daemon, the program closes every descriptor above 2, then reuses the
   numbers for its own file, which must stay empty while target is called. */
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile int entries;

__attribute__((noipa)) long target(long x)
{
	volatile long v = x;
	entries++;
	return v + 1;
}

int main(void)
{
	long returns = target(0);
	if (syscall(SYS_close_range, 3, ~0U, 0))
		for (int fd = 3; fd < 65536; fd++)
			syscall(SYS_close, fd);
	int own = memfd_create("own", 0), gaps = own != 3;
	for (int fd = 4; fd < 64; fd++)
		gaps += dup(own) != fd;
	for (int i = 0; i < 10000; i++)
		returns = target(returns);
	long stray = lseek(own, 0, SEEK_END);
	printf("gaps=%d stray_bytes=%ld\nentries=%d returns=%ld\n", gaps, stray, entries, returns);
	return gaps || stray || returns != 10001;
}
