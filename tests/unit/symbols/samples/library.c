// One of each kind of symbol that a name has to cover. Built by gcc, whose clones and cold parts it relies
// on.
#include <stdlib.h>

#define OPAQUE __attribute__((noinline))

volatile int sink;

int alias_of_plain(int n) __attribute__((weak, alias("plain")));
int __p(int n) __attribute__((alias("plain")));
OPAQUE int plain(int n)
{
	return n * 3;
}

OPAQUE static int cloned(int n, int factor)
{
	return n * factor + sink;
}

int calls_cloned(int n)
{
	return cloned(n, 7) + 1;
}

// Its cold part has no frame, so that its unwind entry looks like a function's.
int frameless(int n)
{
	if (n == 12345)
		__builtin_trap();
	return n + sink;
}

int framed(int n)
{
	if (plain(n) == 9)
		abort();
	return sink;
}

__asm__(".symver old_versioned, versioned@V1\n.symver new_versioned, versioned@@V2");
int old_versioned(void)
{
	return 1;
}

int new_versioned(void)
{
	return 2;
}

static int implementation(void)
{
	return sink + 5;
}

static int (*choose(void))(void)
{
	return implementation;
}

int chosen(void) __attribute__((ifunc("choose")));

static int only_in_table(void)
{
	return sink + 6;
}

int (*table[])(void) = { only_in_table, implementation };

int legacy_rust(void) __asm__("_ZN4shop4cart5total17h0123456789abcdefE");
int legacy_rust(void)
{
	return sink + 7;
}

int modern_rust(void) __asm__("_RNvNtCs1234_4shop4till4open");
int modern_rust(void)
{
	return sink + 8;
}

__asm__(".text\n"
	".type bare, @function\n"
	"bare: lea 1(%rdi), %eax; ret\n"
	".size bare, . - bare\n"
	".type constants, @object\n"
	"constants: .quad 1, 2\n"
	".size constants, 16\n"
	".type split, @function; .type split.part.0, @function; .type lone.part.0, @function\n"
	"split: jmp split.part.0\n"
	"split.part.0: ret\n"
	"lone.part.0: ret");
