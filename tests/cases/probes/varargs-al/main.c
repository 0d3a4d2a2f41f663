/* A variadic call passes the number of vector arguments in %al, so rax is live at entry. */
#include <stdio.h>

int target(int first, ...);

int main(void)
{
	int bad = 0, n = 0;
	for (int i = 0; i < 3; i++, n += 3) {
		bad += target(i, 1L) != 100 * i;
		bad += target(i, 1.0, 2.0) != 100 * i + 2;
		bad += target(i, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0) != 100 * i + 8;
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, n, n);
	return bad != 0;
}
