/* target's first instruction faults. The program's SIGSEGV handler expects that exact
   address, unprotects the page and retries, which is not a second call. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

long target(const long *);
static long *page;
static volatile int faults, elsewhere;

static void handler(int signo, siginfo_t *info, void *context)
{
	const ucontext_t *uc = context;
	faults++;
	elsewhere += uc->uc_mcontext.gregs[REG_RIP] != (greg_t)target || info->si_addr != page;
	mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

int main(void)
{
	int bad = 0, n = 0;
	page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO }, NULL);
	for (; n < 10; n++) {
		*page = n;
		mprotect(page, 4096, PROT_NONE);
		bad += target(page) != n + 1;
	}
	printf("bad=%d faults=%d elsewhere=%d\nentries=%d returns=%d\n", bad, faults, elsewhere, n, n);
	return bad || faults != 10 || elsewhere;
}
