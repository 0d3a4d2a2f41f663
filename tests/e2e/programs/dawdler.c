// dawdler PROGRAM...: a wrapper that is slow to become the program. It neither sleeps nor computes meanwhile,
// like one that waits for the disk or for a CPU.
#include <time.h>

#include "orders.h"

int main(int count, char **arguments)
{
	CHECK(count > 1);
	SAY("ready");
	// NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): its parent waits as for the disk
	if (vfork() == 0) {
		// NOLINTNEXTLINE(clang-analyzer-unix.Vfork)
		nanosleep(&(struct timespec){ .tv_nsec = 300000000 }, NULL);
		_exit(0);
	}
	CHECK(execv(arguments[1], arguments + 1) == 0);
}
