// Clang removes or folds what these functions first do to their parameters, and describes only the outcome.
// Each is called with a = 5 or 15, b = 6 or 16, and c = 7 or 17.
volatile int sink;

#define SET(x, value) ((x) = (value))
#define USE_ALL (sink = a, sink = b, sink = c)
#define KEPT __attribute__((noinline)) static void

KEPT constant_changed(int a, int b, int c)
{
	a++;
	USE_ALL;
}

KEPT constant_replaced(int a, int b, int c)
{
	SET(a, 77);
	USE_ALL;
}

KEPT constant_unchanged(int a, int b, int c)
{
	USE_ALL;
	sink = 0;
}

KEPT replaced(int a, int b, int c)
{
	a = 77;
	USE_ALL;
}

KEPT copied(int a, int b, int c)
{
	a = b;
	USE_ALL;
}

KEPT copied_and_changed(int a, int b, int c)
{
	a = b++;
	USE_ALL;
}

KEPT copied_and_replaced(int a, int b, int c)
{
	a = b;
	b = 77;
	USE_ALL;
}

KEPT swapped(int a, int b, int c)
{
	int t = a;
	a = b;
	b = t;
	USE_ALL;
}

KEPT untouched(int a, int b, int c)
{
	USE_ALL;
}

int main(int argc, char **argv)
{
	(void)argv;
	for (int n = 0; n <= 10 * argc; n += 10) {
		constant_changed(5, 6 + n, 7 + n);
		constant_replaced(5, 6 + n, 7 + n);
		replaced(5 + n, 6 + n, 7 + n);
		copied(5 + n, 6 + n, 7 + n);
		copied_and_changed(5 + n, 6 + n, 7 + n);
		swapped(5 + n, 6 + n, 7 + n);
		constant_unchanged(5, 6 + n, 7 + n);
		copied_and_replaced(5 + n, 6 + n, 7 + n);
		untouched(5 + n, 6 + n, 7 + n);
	}
}
