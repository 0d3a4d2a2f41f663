// Has marks with arguments and C++ references, and what two of SystemTap's examples probe in `stap`.
#include <string>
#include <sys/sdt.h>

struct systemtap_session {
	std::string script_file, cmdline_script;
};

struct pair {
	int left, right;
};

#define KEPT extern "C" __attribute__((noinline))

volatile long sink;
volatile short level = -300;

KEPT void sdt_benchmark_thread(double fp1)
{
	sink = (long)fp1;
}

KEPT void marks(signed char small, unsigned large, const pair *at, const char *text)
{
	STAP_PROBE6(sample, mixed, small, large, at->right, text, level, -7);
}

__attribute__((noinline)) int &refer(int &number, const pair &both, pair &&moved, const char *&text)
{
	sink = number + both.left + moved.right + *text;
	return ++number;
}

int main()
{
	systemtap_session session = { "a script with a long name.stp", "" };
	STAP_PROBE1(stap, pass0__start, &session);
	STAP_PROBE1(stap, pass0__end, &session);
	STAP_PROBE1(stap, pass1__end, &session);
	STAP_PROBE1(stap, pass2__end, &session);
	STAP_PROBE1(stap, pass3__end, &session);
	STAP_PROBE1(stap, pass4__end, &session);
	int number = 41;
	const pair both = { 1, -2 };
	const char *text = "words";
	marks((signed char)(sink - 5), (unsigned)sink - 1, &both, text);
	refer(number, both, { 3, 4 }, text);
	sdt_benchmark_thread(1.5);
}
