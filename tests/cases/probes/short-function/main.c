/* target is four bytes long and the next function starts right behind it,
   so a five-byte jump would overwrite the neighbour. */
#include <stdio.h>

int target(int), neighbour(int);

int main(void)
{
	int bad = 0, n = 0;
	for (int i = 0; i < 10; i++, n++) {
		bad += target(i) != i + 1;
		bad += neighbour(i) != i + 2;
	}
	printf("bad=%d\nentries=%d returns=%d\n", bad, n, n);
	return bad != 0;
}
