// The program that a private loader runs. Being first in that loader's list, it also stands in for those
// functions of the private C library that would disturb the real program.
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/host/threads.h"
#include "client/lifecycle/program.h"

// The C library's declarations name their parameters with underscores.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

static void *checked(void *block)
{
	if (!block)
		errno = ENOMEM;
	return block;
}

DR_API void *malloc(size_t size)
{
	return checked(stylet_allocate(0, size));
}

DR_API void *calloc(size_t count, size_t size)
{
	return checked(stylet_allocate_zeroed(count, size));
}

DR_API void *realloc(void *block, size_t size)
{
	if (!block || size)
		return checked(stylet_reallocate(block, size));
	stylet_free(block);
	return NULL;
}

DR_API void free(void *block)
{
	stylet_free(block);
}

DR_API void *memalign(size_t alignment, size_t size)
{
	if ((alignment & (alignment - 1)) == 0)
		return checked(stylet_allocate(alignment, size));
	errno = EINVAL;
	return NULL;
}

DR_API void *aligned_alloc(size_t alignment, size_t size)
{
	return memalign(alignment, size);
}

DR_API int posix_memalign(void **block_ret, size_t alignment, size_t size)
{
	void *block = memalign(alignment, size);
	if (block)
		*block_ret = block;
	return block ? 0 : errno;
}

DR_API void *valloc(size_t size)
{
	return memalign((size_t)getpagesize(), size);
}

DR_API void *pvalloc(size_t size)
{
	size_t page = (size_t)getpagesize();
	return memalign(page, (size + page - 1) & -page);
}

DR_API size_t malloc_usable_size(void *block)
{
	return block ? stylet_size_of(block) : 0;
}

// There is one break, and it is the program's.
DR_API void *sbrk(intptr_t increment)
{
	(void)increment;
	errno = ENOMEM;
	return (void *)-1;
}

DR_API int pthread_create(pthread_t *id_ret, const pthread_attr_t *attributes, void *(*run)(void *),
			  void *user)
{
	return stylet_create_thread((thread_creator *)dlsym(RTLD_NEXT, "pthread_create"), id_ret, attributes,
				    run, user);
}

// NOLINTBEGIN(bugprone-reserved-identifier)

DR_API void _exit(int status)
{
	stylet_spare_process(status);
	for (;;)
		syscall(SYS_exit_group, status);
}

DR_API void _Exit(int status)
{
	_exit(status);
}

// NOLINTEND(bugprone-reserved-identifier)
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

int main(int argc, char **argv)
{
	// Only the boot image gives it the address of an order, and no environment of note.
	if (argc != 4 || getenv("PATH")) {
		fputs("stylet-host is started by drrun and `stylet exec`, within the program that they run\n",
		      stderr);
		return 125;
	}
	const struct boot_order *order = (const struct boot_order *)strtoull(argv[2], NULL, 16);
	if (strcmp(argv[1], BOOT_PROTOCOL) != 0)
		((boot_refusal *)strtoull(argv[3], NULL, 16))(order);
	stylet_host_main(order);
}
