#pragma once

#include <stdio.h>
#include <string.h>

#include "../../arch/support.h"
#include "base/memory.h"
#include "client/ir/ir.h"
#include "dr_ir_disassemble.h"

#define DC GLOBAL_DCONTEXT
#define R(name) opnd_create_reg(DR_REG_##name)

// Returns how many bytes there are.
static inline size_t from_hex(const char *text, byte *bytes)
{
	size_t count = 0;
	for (char *end;; text = end) {
		unsigned long value = strtoul(text, &end, 16);
		if (end == text)
			return count;
		bytes[count++] = (byte)value;
	}
}

// The last four results are good.
static inline const char *to_hex(const byte *bytes, size_t count)
{
	static char texts[4][256];
	static unsigned turn;
	char *text = texts[turn++ % COUNT(texts)], *end = text;
	*end = 0;
	for (size_t i = 0; i < count; i++)
		end += sprintf(end, "%s%02x", i ? " " : "", bytes[i]);
	return text;
}

static inline const char *text_of(instr_t *instr)
{
	static char texts[4][256];
	static unsigned turn;
	char *text = texts[turn++ % COUNT(texts)];
	instr_disassemble_to_buffer(DC, instr, text, sizeof(texts[0]));
	return text;
}
