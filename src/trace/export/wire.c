#include "trace/export/wire.h"

#include "base/scoped.h"
#include "trace/report/names.h"

// The size needs more than the one byte that was left for it.
void wire_end_long(wire_buffer *wire, size_t start)
{
	size_t size = wire->count - start, extra = 0;
	for (size_t rest = size >> 7; rest; rest >>= 7)
		extra++;
	vector_reserve(wire, extra);
	memmove(wire->items + start + extra, wire->items + start, size);
	wire->count = start - 1;
	wire_varint(wire, size);
	wire->count += size;
}

void wire_text(wire_buffer *wire, unsigned field, const char *text)
{
	size_t size = strlen(text);
	wire_varint(wire, field << 3 | WIRE_SIZED);
	wire_varint(wire, size);
	vector_reserve(wire, size);
	memcpy(wire->items + wire->count, text, size);
	wire->count += size;
}

void wire_name(wire_buffer *wire, unsigned field, const char *name)
{
	scoped_memory char *shown = name_shortened(name, "");
	wire_text(wire, field, shown);
}
