// Each thread sets its copy of a variable, in a program and in libraries, and tells `seen` the value.
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

static __thread char before[3] = { 1 };
static __thread __attribute__((aligned(64))) long local;

__attribute__((noinline)) static void seen(long value)
{
	__asm__ volatile("" : : "r"(value), "r"(before), "r"(&local) : "memory");
}

// Called before the thread has touched the variable.
__attribute__((noinline)) static void untouched(void)
{
	__asm__ volatile("" : : : "memory");
}

__attribute__((noinline)) static void set(long value)
{
	local = value;
	seen(value);
}

#ifdef LIBRARY
void visit(long value)
{
	untouched();
	set(value);
}
#else
static void (*visit)(long value);

static void *visit_both(void *value)
{
	untouched();
	set((long)value);
	visit((long)value + 1);
	return NULL;
}

// A library takes the number of the one that was closed before it.
int main(int argc, char **argv)
{
	for (long i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		visit = (void (*)(long))dlsym(library, "visit");
		pthread_t thread;
		visit_both((void *)(100 * i));
		pthread_create(&thread, NULL, visit_both, (void *)(100 * i + 10));
		pthread_join(thread, NULL);
		dlclose(library);
	}
}
#endif
