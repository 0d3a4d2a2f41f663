// Functions whose arguments, variables and results are of every kind. It prints what they compute.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif
// Keeps a value alive, and its function's calls.
#define USE(value) __asm__ volatile("" : : "g"(value) : "memory")

enum colour { RED, GREEN = 5, BLUE = -2 };

struct point {
	int x, y;
};

struct node {
	struct node *next;
	long id;
	char label[8];
	struct point corner;
	short cells[10];
	unsigned low : 3;
	int middle : 7;
	bool flag : 1;
};

struct pair {
	long whole;
	double part;
};

struct large {
	long a, b, c;
};

long total = 40;
static struct point origin = { 3, -4 };
__thread int per_thread = 9;

APART long scalars(signed char c, unsigned short u, int i, unsigned long big, enum colour e, bool b,
		   const char *s)
{
	return c + u + i + (long)big + e + b + s[0];
}

APART long walk(struct node *p, int at)
{
	long before = p->id;
	USE(at);
	p->id += p->low + p->middle;
	return before;
}

APART double floats(float f, double d, long double wide)
{
	return (double)(f + d + wide);
}

APART struct pair split(struct point at, struct pair pair)
{
	return (struct pair){ pair.whole + at.x + at.y, pair.part * 2 };
}

APART struct large large(long n)
{
	return (struct large){ n, n + 1, n + 2 };
}

APART void shout(char *text, int times)
{
	USE(times);
	for (; text && *text; text++)
		*text &= ~0x20;
}

APART int twice(int n)
{
	static int calls = 100;
	USE(&calls);
	USE(&origin);
	calls++;
	return 2 * n;
}

static inline __attribute__((always_inline)) void note(long amount)
{
	USE(amount);
	total += amount;
	USE(amount);
}

APART long lines(long n)
{
	volatile long doubled = 2 * n;
	USE(&doubled); // the statement
	note(n);
	note(doubled);
	return doubled;
}

int main(void)
{
	struct node last = { NULL, 22, "last", { 0, 0 }, { 0 }, 0, 0, false };
	struct node first = { &last, 11, "first", { 1, -2 }, { 0, 10, 20, -30 }, 5, -9, true };
	char word[] = "quiet \"one\"", text[600] = "";
	volatile int one = 1;
	memset(text, 'x', sizeof(text) - 1);
	printf("%ld\n", scalars(-5, 65000, -70000, UINT64_MAX, BLUE, true, "hi\n"));
	printf("%ld\n", walk(&first, 3 * one));
	printf("%ld\n", first.id);
	printf("%g\n", floats(0.1F, -2.75, 1.5L));
	struct pair pair = split((struct point){ 7, -8 }, (struct pair){ 100, 0.25 });
	printf("%ld %g\n", pair.whole, pair.part);
	printf("%ld\n", large(50 * one).c);
	shout(word, one);
	shout(NULL, 2 * one);
	shout(text, 3 * one);
	printf("%d\n", twice(21 * one));
	printf("%ld\n", lines(4 * one));
	printf("%ld %d\n", total, per_thread);
	return 0;
}
