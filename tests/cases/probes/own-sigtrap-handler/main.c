/* The program owns SIGTRAP and runs its own int3, while target is too short for a jump.
   It must see exactly its own ten traps; the handler also calls target. */
#include <signal.h>
#include <stdio.h>

static volatile int traps;

int target(int); /* returns x + 1 */

static void handler(int signo)
{
	traps = target(traps);
}

int main(void)
{
	struct sigaction old;
	int n = 0;
	sigaction(SIGTRAP, &(struct sigaction){ .sa_handler = handler }, &old);
	for (int i = 0; i < 10; i++) {
		n = target(n);
		__asm__ volatile("int3" ::: "memory");
	}
	int was_default = old.sa_handler == SIG_DFL;
	printf("traps=%d was_default=%d\nentries=%d returns=%d\n", traps, was_default, n + traps, n + traps);
	return traps != 10 || n != 10 || !was_default;
}
