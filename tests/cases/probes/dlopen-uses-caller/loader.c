/* Only this library's run path leads to libhidden.so. */
#include <dlfcn.h>

int load_hidden(void)
{
	void *library = dlopen("libhidden.so", RTLD_NOW);
	if (!library)
		return -1;
	int value = *(int *)dlsym(library, "answer");
	dlclose(library);
	return value;
}
