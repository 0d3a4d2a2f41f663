/* The program replaces itself twice from inside target with an empty environment:
   nothing is flushed, no variable is inherited, and the new image is probed too. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile int entries, returns;

__attribute__((noipa)) void target(char *self, long next_stage)
{
	volatile long stage = next_stage;
	entries++;
	if (stage) {
		char state[40];
		snprintf(state, sizeof state, "%ld %d %d", stage, entries, returns);
		execve(self, (char *[]){ self, state, NULL }, (char *[]){ NULL });
		exit(2);
	}
	returns++;
}

int main(int argc, char **argv)
{
	int stage = 0, e = 0, r = 0;
	if (argc > 1)
		sscanf(argv[1], "%d %d %d", &stage, &e, &r);
	entries = e;
	returns = r;
	for (int i = 0; i < 3; i++)
		target(argv[0], 0);
	if (stage < 2)
		target(argv[0], stage + 1);
	printf("entries=%d returns=%d\n", entries, returns);
	return entries != 11 || returns != 9;
}
