// Waits for an order deep inside calls that end in tail jumps, and then returns or throws from there.
#include <stdexcept>

#include "orders.h"

extern "C" long target(long depth);

OPAQUE static long descend(long depth)
{
	if (depth) {
		volatile long below = target(depth - 1);
		return below + 1;
	}
	SAY("deep");
	if (is(next_order(), "throw"))
		throw std::runtime_error("thrown");
	return 0;
}

extern "C" OPAQUE long target(long depth)
{
	return descend(depth);
}

int main()
{
	SAY("ready");
	for (const char *order; (order = next_order());) {
		try {
			SAY("%ld", target(strtol(order, nullptr, 10)));
		} catch (const std::exception &error) {
			SAY("%s", error.what());
		}
	}
}
