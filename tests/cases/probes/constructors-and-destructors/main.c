/* target is called from .preinit_array and a library constructor, before a preloaded
   library is initialised, and from a library destructor, after one is finalised. */
#include <stdlib.h>

long target(long stage);

static void earliest(void)
{
	target(1);
}
__attribute__((used, section(".preinit_array"))) static void (*const preinit)(void) = earliest;
__attribute__((constructor)) static void before_main(void)
{
	target(3);
}
static void at_exit(void)
{
	target(5);
}
__attribute__((destructor)) static void after_main(void)
{
	target(6);
}

int main(void)
{
	atexit(at_exit);
	target(4);
	return 0;
}
