// A thread that is nearly always inside a restartable sequence. The kernel clears the thread's pointer to the
// sequence when it finds the thread outside, so to see that from within is to have gone on unaborted.
#include <sys/rseq.h>

#include "orders.h"

OPAQUE long target(long n)
{
	return n + 1;
}

static void *spin(void *unused)
{
	struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);
	__asm__ volatile(".pushsection .data; .balign 32; 9: .long 0, 0; .quad 2f, 3f - 2f, 1f; .popsection\n"
			 "jmp 1f; .long %c[signature]\n"
			 "1: lea 9b(%%rip), %%rax; mov %%rax, %[current]\n"
			 "2: cmpq $0, %[current]; jne 2b\n"
			 "3:"
			 : [current] "+m"(area->rseq_cs)
			 : [signature] "i"(RSEQ_SIG)
			 : "rax", "cc");
	CHECK(!"the sequence went on after it had been left");
	return unused;
}

int main(void)
{
	CHECK(__rseq_size);
	start_thread(spin, 0);
	do
		SAY("ready");
	while (next_order() && target(0));
}
