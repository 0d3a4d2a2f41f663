// An exception leaves target, and the C++ runtime and unwinder are linked into the
// program, so a preloaded library cannot interpose on throw or register frames with them.
#include <cstdio>

static volatile int entries;

extern "C" __attribute__((noipa)) int target(int x)
{
	volatile long v = x;
	entries = entries + 1;
	if (v & 1)
		throw x;
	return x;
}

int main()
{
	int returns = 0, returned = 0, caught = 0;
	for (int i = 0; i < 10; i++) {
		try {
			returned += target(i);
			returns++;
		} catch (int value) {
			caught += value;
		}
	}
	std::printf("returned=%d caught=%d\nentries=%d returns=%d\n", returned, caught, entries, returns);
	return returned != 20 || caught != 25;
}
