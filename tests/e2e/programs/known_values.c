// Runs a marked `nop` with known values, as often as its argument says, and prints what they are afterwards.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static __thread long local = 0x70ca1;
static const char text[80] = "abcdefgh";

int main(int argc, char **argv)
{
	long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1, first = 0, second = 0, vector = 0;
	char carry = 0;
	if (rounds < 0)
		printf("%d\n", kill(getpid(), SIGKILL));
	for (long round = 0; round < rounds; round++) {
		register long offset __asm__("r8") = (char *)&local - (char *)__builtin_thread_pointer();
		first = 0xd1, second = 0x51, vector = 0x33;
		__asm__ volatile("jmp 1f; 1: movq %2, %%xmm3; movq $0x2ed, -16(%%rsp); stc\n"
				 "nopl 0x5717e7(%%rax)\n"
				 "setc %3; movq %%xmm3, %2"
				 : "+D"(first), "+S"(second), "+b"(vector), "=m"(carry)
				 : "a"(0x1122334455667788), "c"(round), "d"(text), "r"(offset), "m"(local)
				 : "xmm3");
	}
	printf("%lx %lx %lx %d\n", first, second, vector, carry);
}
