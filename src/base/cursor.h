// Reads numbers from untrusted bytes. Past the end, reads give 0 and `failed` stays set.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *next;
	uint64_t left;
	uint64_t address; // of `next`, as loaded
	bool failed;
};

static inline bool cursor_skip(struct cursor *cursor, uint64_t size)
{
	if (!cursor->next || size > cursor->left) {
		cursor->left = 0;
		cursor->failed = true;
		return false;
	}
	cursor->next += size;
	cursor->left -= size;
	cursor->address += size;
	return true;
}

static inline bool cursor_copy(struct cursor *cursor, void *out, size_t size)
{
	const uint8_t *from = cursor->next;
	if (!cursor_skip(cursor, size) || !from)
		return false;
	memcpy(out, from, size);
	return true;
}

static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;
	cursor_copy(cursor, &value, size);
	return value;
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64; shift += 7) {
		uint64_t byte = cursor_unsigned(cursor, 1);
		value |= (byte & 0x7f) << shift;
		if (byte & 0x80)
			continue;
		return is_signed && (byte & 0x40) && shift < 57 ? value | ~0ULL << (shift + 7) : value;
	}
	cursor->failed = true;
	return 0;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
	return cursor_leb128(cursor, false);
}

// A cursor some way further on, leaving the original where it is.
static inline struct cursor cursor_after(struct cursor cursor, uint64_t offset)
{
	cursor_skip(&cursor, offset);
	return cursor;
}

static inline uint64_t cursor_peek(struct cursor cursor, uint64_t offset, size_t size)
{
	cursor_skip(&cursor, offset);
	return cursor_unsigned(&cursor, size);
}
