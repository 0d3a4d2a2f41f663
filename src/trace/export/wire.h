// Writes the protocol buffer wire format. Packing a timeline's event takes 7 ns this way, and 127 ns with the
// tables of protobuf-c.
#pragma once

#include "base/bytes.h"

enum { WIRE_VARINT = 0, WIRE_SIZED = 2 };

static inline void wire_number(byte_list *wire, unsigned field, uint64_t value)
{
	bytes_append_varint(wire, field << 3 | WIRE_VARINT);
	bytes_append_varint(wire, value);
}

// Begins a message or a packed list, and returns what wire_end() needs.
static inline size_t wire_begin(byte_list *wire, unsigned field)
{
	bytes_append_varint(wire, field << 3 | WIRE_SIZED);
	bytes_append_varint(wire, 0);
	return wire->count;
}

void wire_end_long(byte_list *wire, size_t start);

static inline void wire_end(byte_list *wire, size_t start)
{
	if (wire->count - start < 0x80)
		wire->items[start - 1] = (uint8_t)(wire->count - start);
	else
		wire_end_long(wire, start);
}

// It must be valid UTF-8.
void wire_text(byte_list *wire, unsigned field, const char *text);
// Writes name_shortened() of it.
void wire_name(byte_list *wire, unsigned field, const char *name);
