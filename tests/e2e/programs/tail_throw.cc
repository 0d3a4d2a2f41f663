// Throws through a tail call, whose caller catches.
#include <cstdio>

#include "opaque.h"

extern "C" OPAQUE int callee(int x)
{
	if (x)
		throw x;
	return x;
}

extern "C" OPAQUE int target(int x)
{
	return callee(x - 1);
}

int main(int argc, char **)
{
	try {
		target(argc);
		target(argc + 1);
	} catch (int) {
		std::puts("caught");
	}
}
