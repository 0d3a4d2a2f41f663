// A function that ends in a jump to the C library.
#include <stdio.h>
#include <stdlib.h>

static long forward(const char *text)
{
	return strtol(text, NULL, 0);
}

int main(void)
{
	long (*volatile call)(const char *) = forward;
	printf("%ld\n", call("42"));
}
