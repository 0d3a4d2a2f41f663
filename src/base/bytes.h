// A growing run of bytes.
#pragma once

#include <string.h>

#include "base/vector.h"

enum { MOST_VARINT_BYTES = 10 };

typedef VECTOR(uint8_t) byte_list;

static inline void bytes_append(byte_list *to, const void *bytes, size_t size)
{
	vector_reserve(to, size);
	if (size)
		memcpy(to->items + to->count, bytes, size);
	to->count += size;
}

// Unsigned LEB128: seven bits to a byte, the lowest first.
static inline void bytes_append_varint(byte_list *to, uint64_t number)
{
	if (to->capacity < to->count + MOST_VARINT_BYTES)
		vector_reserve(to, MOST_VARINT_BYTES);
	uint8_t *out = to->items + to->count;
	for (; number >= 0x80; number >>= 7)
		*out++ = (uint8_t)(number | 0x80);
	*out++ = (uint8_t)number;
	to->count = (size_t)(out - to->items);
}
