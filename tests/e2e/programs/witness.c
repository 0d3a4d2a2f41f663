// Calls `target` until its own code is as in its file, or it tires of waiting. Says what it saw.
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opaque.h"

enum { CALLS_A_ROUND = 100, ROUNDS = 2000, PAUSE_US = 10000 };

static const void *code;
static void *original;
static size_t code_size;

OPAQUE long target(long n)
{
	return 3 * n + 1;
}

static int read_own_code(struct dl_phdr_info *program, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	for (int i = 0; i < program->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &program->dlpi_phdr[i];
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		code = (const void *)(program->dlpi_addr + segment->p_vaddr);
		code_size = segment->p_filesz;
		original = malloc(code_size);
		if (pread(open("/proc/self/exe", O_RDONLY), original, code_size, (off_t)segment->p_offset) !=
		    (ssize_t)code_size)
			exit(2);
	}
	return 1;
}

static bool is_patched(void)
{
	return memcmp(code, original, code_size) != 0;
}

int main(void)
{
	dl_iterate_phdr(read_own_code, NULL);
	printf("at first: %s\n", is_patched() ? "patched" : "original");
	long n = 0, wrong = 0;
	for (int round = 0, clean_rounds = 0; round < ROUNDS && clean_rounds < 2; round++) {
		clean_rounds = is_patched() ? 0 : clean_rounds + 1;
		for (int i = 0; i < CALLS_A_ROUND; i++, n++)
			wrong += target(n) != 3 * n + 1;
		usleep(PAUSE_US);
	}
	printf("at last: %s\nwrong results: %ld\n", is_patched() ? "patched" : "original", wrong);
	return 0;
}
