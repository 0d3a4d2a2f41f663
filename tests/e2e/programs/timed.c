// Changes its arguments before it returns, and takes as long as it is told to.
#include <stdlib.h>
#include <string.h>
#include <time.h>

__attribute__((noipa)) int shorten(char *text, int by)
{
	int length = (int)strlen(text);
	text[length - by] = '\0';
	return by - length;
}

__attribute__((noipa)) void nap(long ns)
{
	if (ns)
		nanosleep(&(struct timespec){ .tv_nsec = ns }, NULL);
}

__attribute__((noipa)) div_t divide(int a, int b)
{
	return (div_t){ a / b, a % b };
}

__attribute__((noipa)) long double halve(int x)
{
	return x / 2.0L;
}

int main(int count, char **arguments)
{
	for (int i = 1; i < count; i++)
		shorten(arguments[i], 2);
	for (int i = 0; i < 200; i++)
		nap(i < 3 ? 5000000 : 0);
	divide(7, 2);
	halve(3);
	return 0;
}
