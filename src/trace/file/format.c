#include "trace/file/format.h"

#include <string.h>
#include <xxhash.h>

enum { MOST_VARINT_BYTES = 10 };

uint32_t checksum(const void *bytes, size_t size)
{
	return (uint32_t)XXH64(bytes, size, 0);
}

void put_bytes(byte_list *to, const void *bytes, size_t size)
{
	if (!size)
		return;
	vector_reserve(to, size);
	memcpy(to->items + to->count, bytes, size);
	to->count += size;
}

void put_number(byte_list *to, uint64_t number)
{
	vector_reserve(to, MOST_VARINT_BYTES);
	for (; number >= 0x80; number >>= 7)
		to->items[to->count++] = (uint8_t)(number | 0x80);
	to->items[to->count++] = (uint8_t)number;
}

void put_numbers(byte_list *to, const void *numbers, size_t size)
{
	for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
		uint64_t number;
		memcpy(&number, (const char *)numbers + offset, sizeof(number));
		put_number(to, number);
	}
}

void put_text(byte_list *to, const char *text)
{
	put_bytes(to, text, strlen(text) + 1);
}

const uint8_t *take_bytes(struct byte_source *from, uint64_t size)
{
	if (size > (uint64_t)(from->end - from->at)) {
		from->is_bad = true;
		return NULL;
	}
	from->at += size;
	return from->at - size;
}

uint64_t take_number(struct byte_source *from)
{
	uint64_t number = 0;
	for (unsigned shift = 0; shift < 64 && from->at < from->end; shift += 7) {
		uint8_t byte = *from->at++;
		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
	from->is_bad = true;
	return 0;
}

void take_numbers(struct byte_source *from, void *numbers_ret, size_t size)
{
	for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
		uint64_t number = take_number(from);
		memcpy((char *)numbers_ret + offset, &number, sizeof(number));
	}
}

const char *take_text(struct byte_source *from)
{
	const char *text = (const char *)from->at;
	size_t length = strnlen(text, (size_t)(from->end - from->at));
	from->is_bad |= length > TRACE_MOST_TEXT;
	return take_bytes(from, length + 1) ? text : "";
}
