// An exception unwinds through two live calls of target, runs their destructors,
// is rethrown on the way, and is caught by a third call that then returns normally.
#include <cstdio>

static volatile int entries, returns, destroyed;
struct Guard {
	~Guard()
	{
		destroyed = destroyed + 1;
	}
};

extern "C" __attribute__((noipa)) int target(int depth, bool fail)
{
	entries = entries + 1;
	Guard guard;
	int result = 0;
	if (depth == 0) {
		if (fail)
			throw 40;
	} else {
		try {
			result = target(depth - 1, fail) + 1;
		} catch (int value) {
			if (depth == 1)
				throw;
			result = value;
		}
	}
	returns = returns + 1;
	return result;
}

int main()
{
	int bad = 0;
	for (int i = 0; i < 10; i++)
		bad += target(2, i & 1) != (i & 1 ? 40 : 2);
	std::printf("bad=%d destroyed=%d\nentries=%d returns=%d\n", bad, destroyed, entries, returns);
	return bad || destroyed != 30;
}
