/* target starts with endbr64, has only four more bytes behind it,
   and is reached both directly and through a pointer. */
#include <stdio.h>

__attribute__((noipa)) int target(int x)
{
	return x + 1;
}

int (*volatile pointer)(int) = target;

int main(void)
{
	int bad = 0, n = 0;
	for (int i = 0; i < 10; i++, n++)
		bad += (i & 1 ? pointer(i) : target(i)) != i + 1;
	printf("bad=%d\nentries=%d returns=%d\n", bad, n, n);
	return bad != 0;
}
