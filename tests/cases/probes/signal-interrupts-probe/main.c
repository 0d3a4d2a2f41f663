/* A fast timer interrupts a tight loop of calls at arbitrary instructions, those of a
   probe included, and its handler calls target too: exactly 500 times in all. */
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

static volatile int ticks, handler_bad;

__attribute__((noipa)) long target(long x)
{
	volatile long v = x;
	return v * 3 + 1;
}

static void arm(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 20 }, NULL);
}

static void handler(int signo)
{
	handler_bad += target(-ticks) != -3L * ticks + 1;
	if (++ticks < 500)
		arm();
}

int main(void)
{
	int bad = 0, n = 0;
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_RESTART }, NULL);
	arm();
	for (; n < 20000; n++)
		bad += target(n) != 3L * n + 1;
	while (ticks < 500)
		;
	printf("bad=%d\nentries=%d returns=%d\n", bad + handler_bad, n + ticks, n + ticks);
	return bad || handler_bad;
}
