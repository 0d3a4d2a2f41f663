// A USDT mark with a semaphore, for a program or a library. `report` passes the mark if the semaphore is
// raised, and then prints that.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((section(".probes"), visibility("hidden"))) volatile unsigned short semaphore;

__attribute__((noinline)) static void report(void)
{
	int seen = semaphore;
	if (seen)
		__asm__ volatile("1: nop\n"
				 ".pushsection .note.stapsdt, \"\", @note\n"
				 ".balign 4\n"
				 ".long 8, 3f - 2f, 3\n"
				 ".asciz \"stapsdt\"\n"
				 "2: .quad 1b, 4f, semaphore\n"
				 ".asciz \"sample\", \"passed\", \"\"\n"
				 "3: .balign 4\n"
				 ".section .stapsdt.base, \"a\"\n"
				 "4: .byte 0\n"
				 ".popsection");
	dprintf(1, "%d\n", seen);
}

#ifdef LIBRARY
__attribute__((constructor)) static void on_load(void)
{
	report();
}
#else
int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "wait") == 0) {
		dprintf(1, "ready\n");
		for (int c; (c = getchar()) != EOF;)
			if (c == '\n')
				report();
		return 0;
	}
	report();
	if (argc > 1 && fork() == 0) {
		report();
		dlclose(dlopen(argv[1], RTLD_NOW));
		dlopen(argv[1], RTLD_NOW);
		execl(argv[0], argv[0], NULL);
	}
	wait(NULL);
}
#endif
