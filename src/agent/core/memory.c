// The four functions that a compiler may call by itself.
#include "agent/core/agent.h"

typedef uint64_t __attribute__((may_alias, aligned(1))) any_word;

void *memcpy(void *to, const void *from, size_t size)
{
	char *out = to;
	const char *in = from;
	for (; size >= 8; size -= 8, out += 8, in += 8)
		*(any_word *)out = *(const any_word *)in;
	while (size--)
		*out++ = *in++;
	return to;
}

void *memmove(void *to, const void *from, size_t size)
{
	if ((uint64_t)to - (uint64_t)from >= size)
		return memcpy(to, from, size);
	while (size--)
		((char *)to)[size] = ((const char *)from)[size];
	return to;
}

void *memset(void *to, int value, size_t size)
{
	char *out = to;
	for (; size >= 8; size -= 8, out += 8)
		*(any_word *)out = (uint8_t)value * 0x0101010101010101ULL;
	while (size--)
		*out++ = (char)value;
	return to;
}

int memcmp(const void *left, const void *right, size_t size)
{
	const uint8_t *a = left, *b = right;
	for (size_t i = 0; i < size; i++)
		if (a[i] != b[i])
			return a[i] - b[i];
	return 0;
}
