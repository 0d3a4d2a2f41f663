// Exceptions leave some calls of `target` and `forwards`; the others return 3 * n + 1. Prints how many did.
#include <cstdio>
#include <stdexcept>

#include "opaque.h"

static long returns;

namespace counts
{
enum class Mode { quiet, loud };
volatile Mode mode;
} // namespace counts

extern "C" OPAQUE long forwards(long n);

extern "C" OPAQUE long target(long n)
{
	if (n % 10 == 0)
		throw std::runtime_error("bottom");
	if (n % 10 == 5) {
		try {
			forwards(n - 1);
		} catch (const std::runtime_error &) {
			returns++;
			return 3 * n + 1;
		}
	}
	forwards(n - 1);
	returns++;
	return 3 * n + 1;
}

long forwards(long n)
{
	return target(n);
}

int main()
{
	try {
		for (long n = 8; n < 1000; n += 10)
			forwards(n);
	} catch (...) {
		return 1;
	}
	counts::mode = counts::Mode::loud;
	std::printf("%ld\n", returns);
}
