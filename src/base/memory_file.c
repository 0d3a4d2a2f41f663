#include "base/memory_file.h"

#include <errno.h>
#include <sys/mman.h>

// MFD_NOEXEC_SEAL, from Linux 6.3, where vm.memfd_noexec may demand it. It forbids execve(), not mapping
// code.
enum { NEVER_A_PROGRAM = 8 };

int memory_file_create(const char *name)
{
	const unsigned flags = MFD_CLOEXEC | MFD_ALLOW_SEALING;
	int fd = memfd_create(name, flags | NEVER_A_PROGRAM);
	return fd >= 0 || errno != EINVAL ? fd : memfd_create(name, flags);
}
