// Its constructor calls `plugged` once, with 100.
#include "opaque.h"

OPAQUE long plugged(long n)
{
	return 3 * n + 1;
}

__attribute__((constructor)) static void construct(void)
{
	plugged(100);
}
