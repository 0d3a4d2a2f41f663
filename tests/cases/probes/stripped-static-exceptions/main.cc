// A stripped static program, so its unwinder has no name to hook, throws through a tail call.
// Every function is probed; the counts are those of caller alone, as lower bounds.
#include <cstdio>

extern "C" long target(long);

static int destroyed;

struct Guard {
	~Guard()
	{
		destroyed++;
	}
};

extern "C" __attribute__((noipa)) long callee(long n)
{
	if (n % 3 == 0)
		throw n;
	return n;
}

__attribute__((noipa)) static long caller(long n)
{
	Guard guard;
	return target(n);
}

int main()
{
	int returns = 0, caught = 0;
	for (long n = 0; n < 30; n++) {
		try {
			returns += caller(n) == n + 1;
		} catch (long thrown) {
			caught += thrown == n + 1;
		}
	}
	std::printf("caught=%d destroyed=%d\nentries=30 returns=%d\n", caught, destroyed, returns);
	return caught != 10 || destroyed != 30 || returns != 20;
}
