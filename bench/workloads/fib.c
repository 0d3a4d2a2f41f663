/* Wide recursion (fib(N), 2*fib(N+1)-1 calls) then deep recursion (descend(D), D+1 frames): fib N [D]. */
#include <stdio.h>
#include <stdlib.h>

#ifdef __clang__
#define OPAQUE __attribute__((noinline))
#else
#define OPAQUE __attribute__((noipa)) /* also keeps callers on the standard ABI */
#endif

/* Hides a value from the optimiser so that recursion is not turned into a loop. */
#define KEEP(x) __asm__ volatile("" : "+r"(x))

OPAQUE long fib(long n)
{
	if (n < 2)
		return n;

	long a = fib(n - 1);
	long b = fib(n - 2);

	KEEP(a);
	KEEP(b);
	return a + b;
}

OPAQUE long descend(long depth)
{
	if (depth <= 0)
		return 0;

	long below = descend(depth - 1);

	KEEP(below);
	return below + depth;
}

int main(int argc, char **argv)
{
	long n = argc > 1 ? atol(argv[1]) : 32;

	printf("fib(%ld)=%ld\n", n, fib(n));
	if (argc > 2) {
		long depth = atol(argv[2]);

		printf("descend(%ld)=%ld\n", depth, descend(depth));
	}
	return 0;
}
