// loads LIBRARY ROUNDS: loads the library, calls its `plugged` with the round's number, and unloads it.
#include <dlfcn.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	for (long round = 0; argc == 3 && round < atol(argv[2]); round++) {
		void *library = dlopen(argv[1], RTLD_NOW);
		if (!library)
			return 1;
		long (*plugged)(long) = (long (*)(long))dlsym(library, "plugged");
		if (plugged(round) != 3 * round + 1 || dlclose(library) != 0)
			return 1;
	}
	return 0;
}
