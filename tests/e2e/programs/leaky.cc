// Leaves blocks of known sizes behind, each from a function of its own, and frees many more.
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <thread>

#include "opaque.h"

static void *volatile kept;
static volatile size_t too_much = SIZE_MAX / 2, nothing = 0;

#define LEAK(name, ...)                      \
	extern "C" OPAQUE void leak_##name() \
	{                                    \
		kept = __VA_ARGS__;          \
	}

static void *grown(void *block, size_t size)
{
	kept = block;
	return realloc(kept, size);
}

LEAK(malloc, malloc(1001))
LEAK(calloc, calloc(2, 1001))
LEAK(realloc, grown(malloc(8), 3003))
LEAK(realloc_null, grown(nullptr, 4004))
LEAK(reallocarray, reallocarray(malloc(8), 5, 1001))
LEAK(aligned_alloc, aligned_alloc(64, 6016))
LEAK(memalign, memalign(8, 7007))
LEAK(valloc, valloc(8008))
LEAK(pvalloc, pvalloc(9009))
LEAK(new, new char[10010])
LEAK(failed_realloc, grown(malloc(11011), too_much))
LEAK(failed_reallocarray, reallocarray(malloc(12012), too_much, 4))
LEAK(in_child, malloc(14014))
LEAK(nothing, grown(malloc(500), nothing))

extern "C" OPAQUE void leak_posix_memalign()
{
	void *block = nullptr;
	if (posix_memalign(&block, 3, 99) != 0 && posix_memalign(&block, 256, 13013) == 0)
		kept = block;
}

extern "C" OPAQUE void churn()
{
	for (size_t i = 1; i < 20000; i++) {
		void *volatile block = malloc(i % 300);
		block = realloc(block, i % 700 + 1);
		free(block);
		char *volatile array = new char[i % 50];
		delete[] array;
	}
}

int main(int count, char **)
{
	char order;
	if (count > 1 && (write(1, "ready\n", 6) != 6 || read(0, &order, 1) != 1))
		return 1;
	std::thread other(churn);
	churn();
	other.join();
	for (volatile int i = 0; i < 3; i = i + 1)
		leak_malloc();
	void *inherited = kept;
	for (auto leak : { leak_calloc, leak_realloc, leak_realloc_null, leak_reallocarray,
			   leak_aligned_alloc, leak_memalign, leak_valloc, leak_pvalloc, leak_new,
			   leak_failed_realloc, leak_failed_reallocarray, leak_posix_memalign, leak_nothing })
		leak();
	if (fork() == 0) {
		free(inherited);
		leak_in_child();
		_exit(0);
	}
	wait(nullptr);
}
