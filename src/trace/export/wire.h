// Writes the protocol buffer wire format. Packing a timeline's event takes 7 ns this way, and 127 ns with the
// tables of protobuf-c.
#pragma once

#include <string.h>

#include "base/vector.h"

enum { WIRE_VARINT = 0, WIRE_SIZED = 2, WIRE_MOST_VARINT_BYTES = 10 };

typedef VECTOR(uint8_t) wire_buffer;

static inline void wire_varint(wire_buffer *wire, uint64_t value)
{
	if (wire->capacity < wire->count + WIRE_MOST_VARINT_BYTES)
		vector_reserve(wire, WIRE_MOST_VARINT_BYTES);
	uint8_t *out = wire->items + wire->count;
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8_t)(value | 0x80);
	*out++ = (uint8_t)value;
	wire->count = (size_t)(out - wire->items);
}

static inline void wire_number(wire_buffer *wire, unsigned field, uint64_t value)
{
	wire_varint(wire, field << 3 | WIRE_VARINT);
	wire_varint(wire, value);
}

// Begins a message or a packed list, and returns what wire_end() needs.
static inline size_t wire_begin(wire_buffer *wire, unsigned field)
{
	wire_varint(wire, field << 3 | WIRE_SIZED);
	wire_varint(wire, 0);
	return wire->count;
}

void wire_end_long(wire_buffer *wire, size_t start);

static inline void wire_end(wire_buffer *wire, size_t start)
{
	if (wire->count - start < 0x80)
		wire->items[start - 1] = (uint8_t)(wire->count - start);
	else
		wire_end_long(wire, start);
}

// It must be valid UTF-8.
void wire_text(wire_buffer *wire, unsigned field, const char *text);
// Writes name_shortened() of it.
void wire_name(wire_buffer *wire, unsigned field, const char *name);
