/* Only a trap fits in target, and every signal is blocked. The mask must read back as it was set. */
#include <signal.h>
#include <stdio.h>

void target(void);
extern const volatile unsigned char table[8];

int main(void)
{
	sigset_t all, now;
	int sum = 0, n = 0;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	for (; n < 10; n++) {
		target();
		sum += table[n % 8];
	}
	sigprocmask(SIG_SETMASK, NULL, &now);
	int kept = sigismember(&now, SIGTRAP) && sigismember(&now, SIGSEGV);
	printf("sum=%d mask_kept=%d\nentries=%d returns=%d\n", sum, kept, n, n);
	return sum != 10 * 0x90 || !kept;
}
