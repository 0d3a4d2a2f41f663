#include "arch/x86_64/emit.h"

#include <string.h>

void emit_bytes(struct emitter *e, const void *bytes, size_t size)
{
	if (size == 0)
		return;
	vector_reserve(&e->bytes, size);
	memcpy(e->bytes.items + e->bytes.count, bytes, size);
	e->bytes.count += size;
}

void emit_u8(struct emitter *e, uint8_t value)
{
	emit_bytes(e, &value, sizeof(value));
}

void emit_u32(struct emitter *e, uint32_t value)
{
	emit_bytes(e, &value, sizeof(value));
}

void emit_u64(struct emitter *e, uint64_t value)
{
	emit_bytes(e, &value, sizeof(value));
}

void emit_align(struct emitter *e, size_t alignment)
{
	while (emit_pc(e) % alignment)
		emit_u8(e, 0xcc); // int3
}

void emit_move_sp(struct emitter *e, int32_t distance)
{
	if (distance == (int8_t)distance) {
		emit_literal(e, "\x48\x8d\x64\x24"); // lea disp8(%rsp), %rsp
		emit_u8(e, (uint8_t)distance);
	} else {
		emit_literal(e, "\x48\x8d\xa4\x24"); // lea disp32(%rsp), %rsp
		emit_u32(e, (uint32_t)distance);
	}
}
