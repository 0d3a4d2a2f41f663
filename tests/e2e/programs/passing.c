// Code that a cache may copy although the program jumps over it, and loops that it may move. Each mode prints
// the same with and without a cache.
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "modes.h"

enum { PAGE = 4096, AREA = 256 * PAGE, CACHE_LINE = 64, JMP_SHORT = 0xeb, JNZ_SHORT = 0x75 };

#define PUT(bytes) (at = mempcpy(at, bytes, sizeof(bytes) - 1))
#define CLEAR "\x31\xc0" // xor %eax, %eax
#define COUNT "\xff\xc0" // inc %eax
#define LOAD "\x03\x07"  // add (%rdi), %eax
#define RETURN "\xc3"

static uint8_t *area, *at;
static sigjmp_buf recovery;
static greg_t fault_pc, fault_rax;

static void on_fault(int number, siginfo_t *info, void *context)
{
	(void)info;
	fault_pc = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	fault_rax = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX];
	siglongjmp(recovery, number);
}

static void begin_writing(size_t offset)
{
	mprotect(area, AREA, PROT_READ | PROT_WRITE);
	at = area + offset;
}

// Code that can be written is copied one block at a time.
static void end_writing(void)
{
	mprotect(area, AREA, PROT_READ | PROT_EXEC);
}

// A variadic call clears %eax.
static void show(const char *what, const uint8_t *code, const int *words, long count)
{
	int number = sigsetjmp(recovery, 1);
	if (number)
		printf("%s: signal %d at %lld, with %d\n", what, number, fault_pc - (greg_t)code,
		       (int)fault_rax);
	else
		printf("%s: %d\n", what, ((int (*)(const int *, long, ...))code)(words, count));
}

// Half of the bytes are prefixes, transfers, and operands that count from %rip.
static void over_data(void)
{
	static const uint8_t telling[] = "\x05\x15\x25\x0d\x0f\x1f\xe8\xff\x74\xe2\xe3\xc7\xf8\xcc\xa4\x90"
					 "\x66\x67\x65\x64\xf0\xf3\x48\x41\xc4\xc5\x62\x8f\x8b\x8d\xd9\xae";
	begin_writing(0);
	PUT(CLEAR);
	while (at < area + AREA / 4) {
		uint8_t size = random() % 16;
		*at++ = JMP_SHORT;
		*at++ = size;
		while (size--)
			*at++ = random() % 2 ? telling[random() % (sizeof(telling) - 1)] : random();
		PUT(COUNT);
	}
	PUT(RETURN);
	end_writing();
	show("translated", area, NULL, 0);
	show("linked", area, NULL, 0);
}

static void over_code(void)
{
	begin_writing(0);
	PUT(CLEAR);
	for (int i = 0; i < 10000; i++)
		PUT("\xeb\x02" LOAD COUNT);
	PUT(RETURN);
	end_writing();
	show("from the start", area, NULL, 0);
	show("from what was passed over", area + 4, NULL, 0);
}

// The loop's first instruction faults, and must not be taken for the nop before it, whose copy may be empty.
static void into_loops(void)
{
	static const char *const nops[] = { "\x90", "\x66\x90", "\x0f\x1f\xc0", "\x90\x90" };
	int *words = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int *end = words + PAGE / sizeof(int);
	mprotect(end, PAGE, PROT_NONE);
	end[-1] = end[-2] = end[-3] = 100;
	for (int i = 0; i < 4 * CACHE_LINE; i++) {
		begin_writing(0);
		PUT(CLEAR);
		for (int before = 0; before < i % CACHE_LINE; before++)
			PUT("\xf8"); // clc
		*at++ = JMP_SHORT;
		uint8_t *distance = at++;
		at = (uint8_t *)stpcpy((char *)at, nops[i / CACHE_LINE]);
		const uint8_t *head = at;
		PUT(LOAD "\x48\x83\xc7\x04"); // add $4, %rdi
		*distance = at - (distance + 1);
		for (int inside = 0; inside < i % 29; inside++)
			PUT(COUNT);
		PUT("\x48\xff\xce"); // dec %rsi
		*at++ = JNZ_SHORT;
		*at = head - (at + 1);
		at++;
		PUT(RETURN);
		end_writing();
		show("whole", area, end - 3, 4);
		show("too far", area, end - 3, 9);
	}
}

// The jump is at the end of one page, and leads to the next.
static void over_changes(void)
{
	static const int seven = 7;
	for (int back = 4; back <= 8; back++) {
		uint8_t *start = area + PAGE - back, *passed = start + 4;
		begin_writing(PAGE - back);
		PUT(CLEAR "\xeb\x04" CLEAR LOAD COUNT RETURN);
		end_writing();
		show("over", start, NULL, 0);
		show("through", passed, &seven, 0);
		show("through, to a fault", passed, NULL, 0);

		begin_writing(PAGE - back + 6);
		PUT("\x2b\x07"); // sub (%rdi), %eax
		end_writing();
		show("over, changed", start, NULL, 0);
		show("through, changed", passed, &seven, 0);

		munmap(area + PAGE, PAGE);
		show("over, unmapped", start, NULL, 0);
		show("through, unmapped", passed, &seven, 0);
		if (mmap(area + PAGE, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
		    MAP_FAILED)
			exit(1);
	}
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		MODE(over_data), MODE(over_code), MODE(into_loops), MODE(over_changes), { 0 }
	};
	area = mmap(NULL, AREA, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_sigaction = on_fault, .sa_flags = SA_SIGINFO }, NULL);
	srandom(argc > 2 ? atoi(argv[2]) : 1);
	return run_named(modes, argv[1]) ? 0 : 2;
}
