#include "trace/export/wire.h"

#include "base/scoped.h"
#include "trace/report/names.h"

// The size needs more than the one byte that was left for it.
void wire_end_long(byte_list *wire, size_t start)
{
	size_t size = wire->count - start, extra = 0;
	for (size_t rest = size >> 7; rest; rest >>= 7)
		extra++;
	vector_reserve(wire, extra);
	memmove(wire->items + start + extra, wire->items + start, size);
	wire->count = start - 1;
	bytes_append_varint(wire, size);
	wire->count += size;
}

void wire_text(byte_list *wire, unsigned field, const char *text)
{
	size_t size = strlen(text);
	bytes_append_varint(wire, field << 3 | WIRE_SIZED);
	bytes_append_varint(wire, size);
	bytes_append(wire, text, size);
}

void wire_name(byte_list *wire, unsigned field, const char *name)
{
	scoped_memory char *shown = name_shortened(name, "");
	wire_text(wire, field, shown);
}
