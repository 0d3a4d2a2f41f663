/* Every signal is blocked by a raw system call and target is too short for a jump,
   so a trap would kill the process. The mask must read back unchanged. */
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>

int target(int); /* returns x + 1 */

static unsigned long set_mask(unsigned long mask)
{
	unsigned long old = 0, result = SYS_rt_sigprocmask;
	register long size __asm__("r10") = sizeof mask;
	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(SIG_SETMASK), "S"(&mask), "d"(&old), "r"(size)
			 : "rcx", "r11", "memory");
	return old;
}

int main(void)
{
	const unsigned long unblockable = 1UL << (SIGKILL - 1) | 1UL << (SIGSTOP - 1);
	unsigned long before = set_mask(~0UL);
	int n = 0;
	for (int i = 0; i < 10; i++)
		n = target(n);
	int kept = set_mask(before) == ~unblockable;
	printf("mask_kept=%d\nentries=%d returns=%d\n", kept, n, n);
	return n != 10 || !kept;
}
