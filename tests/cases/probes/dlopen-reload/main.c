/* The library is loaded and unloaded four times and calls target from its constructor.
   In between, a look-alike with different code usually gets the same address. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static int bad;

static int use(const char *path, const char *name, long step)
{
	void *library = dlopen(path, RTLD_NOW);
	if (!library)
		exit(2);
	long (*fn)(long) = (long (*)(long))dlsym(library, name);
	bad += fn(1) != 1 + step;
	bad += fn(2) != 2 + step;
	int calls = *(int *)dlsym(library, "calls");
	dlclose(library);
	bad += dlopen(path, RTLD_NOW | RTLD_NOLOAD) != NULL;
	return calls;
}

int main(void)
{
	int n = 0;
	for (int i = 0; i < 4; i++) {
		n += use("./libplugin.so", "target", 10);
		use("./libother.so", "unseen", 20);
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, n, n);
	return bad || n != 12;
}
