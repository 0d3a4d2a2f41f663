// Types that a compiler stores or passes otherwise than the psABI says.
#include <stdio.h>

#include "opaque.h"

struct shared {
	_Atomic long count;
	long limit;
};

OPAQUE struct shared make_shared(long count)
{
	return (struct shared){ .limit = count + 1 };
}

#ifndef __clang__
struct __attribute__((scalar_storage_order("big-endian"))) header {
	unsigned char version;
	unsigned length;
};

OPAQUE unsigned length_of(const struct header *header)
{
	return header->length;
}
#endif

int main(void)
{
#ifndef __clang__
	struct header header = { 4, 1500 };
	printf("%u\n", length_of(&header));
#endif
	printf("%ld\n", make_shared(41).limit);
}
