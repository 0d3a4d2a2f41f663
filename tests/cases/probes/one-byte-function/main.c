/* target is a lone ret: entry and return are one instruction, not even a two-byte
   jump fits, and the bytes behind it look like padding but are data that is read. */
#include <stdio.h>

void target(void);
extern const volatile unsigned char table[8];

int main(void)
{
	int sum = 0, n = 0;
	for (int i = 0; i < 10; i++, n++) {
		target();
		sum += table[i % 8];
	}
	printf("sum=%d\nentries=%d returns=%d\n", sum, n, n);
	return sum != 10 * 0x90;
}
