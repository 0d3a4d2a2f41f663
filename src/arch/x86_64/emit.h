// A growing buffer of machine code, and the instruction forms that several parts need.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

struct emitter {
	VECTOR(uint8_t) bytes;
	uint64_t origin; // address at which the first byte will execute
};

static inline uint64_t emit_pc(const struct emitter *e)
{
	return e->origin + e->bytes.count;
}

void emit_bytes(struct emitter *e, const void *bytes, size_t size);
void emit_u8(struct emitter *e, uint8_t value);
void emit_u32(struct emitter *e, uint32_t value);
void emit_u64(struct emitter *e, uint64_t value);
// Pads with int3.
void emit_align(struct emitter *e, size_t alignment);
// lea DISTANCE(%rsp), %rsp: flags stay as they are.
void emit_move_sp(struct emitter *e, int32_t distance);

#define emit_literal(e, text) emit_bytes(e, text, sizeof(text) - 1)
