// An instruction's own bytes.
#include "client/host/core/heap.h"
#include "client/ir/internal.h"

void own_bytes(instr_t *instr, uint length)
{
	// The zeros keep the decoder inside the block, whatever is put there.
	byte *bytes = memset(ir_allocate((size_t)length + LONGEST_INSTRUCTION), 0,
			     (size_t)length + LONGEST_INSTRUCTION);
	if (instr->bytes)
		memcpy(bytes, instr->bytes, length < instr->length ? length : instr->length);
	if (instr->state & OWNS_BYTES)
		heap_free(instr->bytes);
	instr->bytes = bytes;
	instr->length = length;
	instr->state |= OWNS_BYTES;
}

// The bytes now say what it is.
static void follow_bytes(instr_t *instr)
{
	resize_operands(instr, 0, 0);
	instr->state = (instr->state | HAS_BYTES) & ~(HAS_OPERANDS | IS_PLAIN | IS_UNCHANGED);
	instr->form = NULL;
	instr->head_size = 0;
	instr->opcode = OP_UNDECODED;
}

bool instr_raw_bits_valid(instr_t *instr)
{
	return instr->state & HAS_BYTES;
}

bool instr_needs_encoding(instr_t *instr)
{
	return !instr_raw_bits_valid(instr);
}

bool instr_has_allocated_bits(instr_t *instr)
{
	return instr->state & OWNS_BYTES;
}

void instr_set_raw_bits_valid(instr_t *instr, bool valid)
{
	DR_IR_NEEDS(!valid || instr->bytes, "an instruction that has bytes");
	if (valid)
		instr->state |= HAS_BYTES;
	else
		operands_to_change(instr);
}

byte *instr_get_raw_bits(instr_t *instr)
{
	return instr->bytes;
}

void instr_free_raw_bits(void *drcontext, instr_t *instr)
{
	(void)drcontext;
	if (!(instr->state & OWNS_BYTES))
		return;
	operands_to_change(instr);
	heap_free(instr->bytes);
	instr->bytes = NULL;
	instr->state &= ~OWNS_BYTES;
}

void instr_set_raw_bits(instr_t *instr, byte *bytes, uint length)
{
	instr_free_raw_bits(NULL, instr);
	follow_bytes(instr);
	instr->bytes = instr->origin = bytes;
	instr->length = length;
	const struct ir_form *form = length ? form_find(bytes, 0) : NULL;
	struct field relative = form && form->length == length ? form->relative : (struct field){ 0, 0 };
	instr->relative_at = relative.at;
	instr->relative_size = relative.size;
}

void instr_allocate_raw_bits(void *drcontext, instr_t *instr, uint num_bytes)
{
	(void)drcontext;
	if (!instr_raw_bits_valid(instr) || num_bytes != instr->length)
		instr->relative_at = instr->relative_size = 0;
	own_bytes(instr, num_bytes);
	follow_bytes(instr);
}

void instr_make_persistent(void *drcontext, instr_t *instr)
{
	(void)drcontext;
	if ((instr->state & (HAS_BYTES | OWNS_BYTES)) == HAS_BYTES)
		own_bytes(instr, instr->length);
}

byte instr_get_raw_byte(instr_t *instr, uint position)
{
	DR_IR_NEEDS(instr->bytes && position < instr->length, "a position in the instruction's bytes");
	return instr->bytes[position];
}

uint instr_get_raw_word(instr_t *instr, uint position)
{
	uint word;
	DR_IR_NEEDS(instr->bytes && position + sizeof(word) <= instr->length,
		    "a position in the instruction's bytes");
	memcpy(&word, instr->bytes + position, sizeof(word));
	return word;
}

static void put(const char *function, instr_t *instr, size_t position, const void *bytes, size_t size)
{
	if (!(instr->state & OWNS_BYTES) || position + size > instr->length)
		dr_ir_misuse(function, "enough bytes from instr_allocate_raw_bits()");
	memmove(instr->bytes + position, bytes, size);
	follow_bytes(instr);
}

void instr_set_raw_byte(instr_t *instr, uint position, byte value)
{
	put(__func__, instr, position, &value, sizeof(value));
}

void instr_set_raw_word(instr_t *instr, uint position, uint word)
{
	put(__func__, instr, position, &word, sizeof(word));
}

void instr_set_raw_bytes(instr_t *instr, byte *start, uint num_bytes)
{
	put(__func__, instr, 0, start, num_bytes);
	instr->relative_at = instr->relative_size = 0;
}
