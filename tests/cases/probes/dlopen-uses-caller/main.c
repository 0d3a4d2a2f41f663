/* dlopen finds its caller from its return address and searches that library's run path;
   with any other return address the file is not found. */
#include <stdio.h>

int load_hidden(void);

int main(void)
{
	int found = 0, n = 0;
	for (; n < 3; n++)
		found += load_hidden() == 42;
	printf("found=%d\nentries=%d returns=%d\n", found, n, n);
	return found != 3;
}
