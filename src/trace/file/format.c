#include "trace/file/format.h"

#include <string.h>
#include <xxhash.h>

// gcc does not vectorise these loops by itself at -O2.
enum { LANES = 16 };
typedef uint16_t code_lanes __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
typedef uint8_t byte_lanes __attribute__((vector_size(LANES), aligned(1), may_alias));

void split_codes(const uint16_t *codes, size_t count, uint8_t *low_ret, uint8_t *high_ret)
{
	size_t i = 0;
	for (; i + LANES <= count; i += LANES) {
		*(byte_lanes *)&low_ret[i] =
			__builtin_convertvector(*(const code_lanes *)&codes[i], byte_lanes);
		*(byte_lanes *)&high_ret[i] =
			__builtin_convertvector(*(const code_lanes *)&codes[i] >> 8, byte_lanes);
	}
	for (; i < count; i++) {
		low_ret[i] = (uint8_t)codes[i];
		high_ret[i] = (uint8_t)(codes[i] >> 8);
	}
}

void join_codes(const uint8_t *low, const uint8_t *high, size_t count, uint16_t *codes_ret)
{
	size_t i = 0;
	for (; i + LANES <= count; i += LANES)
		*(code_lanes *)&codes_ret[i] =
			__builtin_convertvector(*(const byte_lanes *)&low[i], code_lanes) |
			__builtin_convertvector(*(const byte_lanes *)&high[i], code_lanes) << 8;
	for (; i < count; i++)
		codes_ret[i] = (uint16_t)(low[i] | high[i] << 8);
}

uint32_t checksum(const void *bytes, size_t size)
{
	return (uint32_t)XXH64(bytes, size, 0);
}

void put_numbers(byte_list *to, const void *numbers, size_t size)
{
	for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
		uint64_t number;
		memcpy(&number, (const char *)numbers + offset, sizeof(number));
		bytes_append_varint(to, number);
	}
}

void put_text(byte_list *to, const char *text)
{
	bytes_append(to, text, strlen(text) + 1);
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
