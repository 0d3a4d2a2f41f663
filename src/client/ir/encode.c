#include "client/ir/encoding.h"

// Makes the request for an instruction at `pc`, and returns the address that it is relative to, if any.
static uint64_t make_request(instr_t *instr, uint64_t pc, bool is_absolute, struct request *request)
{
	const opnd_t *operands = operands_of(instr);
	request->opcode = instr->opcode;
	request->prefixes = instr->prefixes;
	request->num_dsts = instr->num_dsts;
	request->num_srcs = instr->num_srcs;
	request->wants_evex = instr->marks & INSTR_MARK_EVEX;
	uint64_t target = 0;
	for (int i = 0; i < instr->num_dsts + instr->num_srcs; i++) {
		opnd_t o = operands[i];
		if (o.kind == INSTR_kind || o.kind == MEM_INSTR_kind) {
			uint64_t address =
				pc + (uint64_t)(int32_t)(((instr_t *)o.value)->offset - instr->offset);
			if (o.kind == MEM_INSTR_kind)
				o = opnd_create_rel_addr((void *)(address + (uint64_t)(short)o.aux), o.size);
			else if (instr_is_cti(instr) || instr->opcode == OP_xbegin)
				o = opnd_create_pc((app_pc)address);
			else
				o = opnd_create_immed_int(
					sign_extend((int64_t)(address >> o.aux), opnd_size_in_bytes(o.size)),
					o.size);
		} else if (o.kind == PC_kind && (instr_is_mov(instr) || instr->opcode == OP_push_imm)) {
			o.kind = IMMED_INTEGER_kind;
		}
		if (o.kind == PC_kind || o.kind == REL_ADDR_kind || o.kind == ABS_ADDR_kind)
			target = (uint64_t)o.value;
		if (is_absolute && o.kind == REL_ADDR_kind)
			o.kind = opnd_create_abs_addr((void *)o.value, o.size).kind;
		request->operands[i] = o;
	}
	return target;
}

static bool encode_request(const struct request *request, struct encoding *encoding)
{
	return encode_common(request, encoding) || encode_any(request, encoding);
}

// False if the target is out of reach of an instruction that ends at `end`.
static bool aim(byte *bytes, struct field relative, uint64_t end, uint64_t target)
{
	int64_t distance = (int64_t)(target - end);
	if (relative.size == 4)
		memcpy(bytes + relative.at, &distance, 4);
	else
		memcpy(bytes + relative.at, &distance, relative.size);
	return sign_extend(distance, relative.size) == distance;
}

static bool encode_operands(instr_t *instr, uint64_t pc, struct encoding *encoding)
{
	struct request request;
	uint64_t target = make_request(instr, pc, false, &request);
	if (!encode_request(&request, encoding))
		return false;
	if (!encoding->relative.size ||
	    aim(encoding->bytes, encoding->relative, pc + encoding->length, target))
		return true;
	make_request(instr, pc, true, &request);
	return encode_request(&request, encoding) && !encoding->relative.size;
}

// Instructions are short, and a call of memcpy() would cost more than all the rest.
static inline void copy_code(byte *to, const byte *from, size_t size)
{
	if (size > 16) {
		memmove(to, from, size);
	} else if (size >= 8) {
		uint64_t first, last;
		memcpy(&first, from, 8);
		memcpy(&last, from + size - 8, 8);
		memcpy(to, &first, 8);
		memcpy(to + size - 8, &last, 8);
	} else if (size >= 4) {
		uint32_t first, last;
		memcpy(&first, from, 4);
		memcpy(&last, from + size - 4, 4);
		memcpy(to, &first, 4);
		memcpy(to + size - 4, &last, 4);
	} else if (size) {
		byte first = from[0], middle = from[size / 2], last = from[size - 1];
		to[0] = first;
		to[size / 2] = middle;
		to[size - 1] = last;
	}
}

// The instruction's code for the address `pc`, which may be in `space`; or NULL.
static inline const byte *code_of(instr_t *instr, uint64_t pc, struct encoding *space, size_t *length)
{
	*length = instr->length;
	if ((instr->state & HAS_BYTES) && !instr->relative_size)
		return instr->bytes;
	if (instr->state & HAS_BYTES) {
		struct field relative = { instr->relative_at, instr->relative_size };
		uint64_t target = (uint64_t)instr->origin + *length +
				  (uint64_t)signed_field(instr->bytes + relative.at, relative.size);
		copy_code(space->bytes, instr->bytes, *length);
		if (aim(space->bytes, relative, pc + *length, target))
			return space->bytes;
	}
	space->length = 0;
	if (!instr_is_label(instr) && !encode_operands(instr, pc, space))
		return NULL;
	*length = space->length;
	return space->bytes;
}

// Wherever its targets are; or -1.
static int length_of(instr_t *instr)
{
	if (instr->state & HAS_BYTES)
		return (int)instr->length;
	if (instr_is_label(instr))
		return 0;
	struct request request;
	struct encoding encoding;
	make_request(instr, 0, false, &request);
	return encode_request(&request, &encoding) ? encoding.length : -1;
}

int instr_length(void *drcontext, instr_t *instr)
{
	(void)drcontext;
	int length = length_of(instr);
	return length < 0 ? 0 : length;
}

bool instr_is_encoding_possible(instr_t *instr)
{
	return length_of(instr) >= 0;
}

byte *instr_encode_to_copy(void *drcontext, instr_t *instr, byte *copy_pc, byte *final_pc)
{
	(void)drcontext;
	struct encoding space;
	size_t length;
	const byte *code = code_of(instr, (uint64_t)final_pc, &space, &length);
	if (!code)
		return NULL;
	copy_code(copy_pc, code, length);
	return copy_pc + length;
}

byte *instr_encode(void *drcontext, instr_t *instr, byte *pc)
{
	return instr_encode_to_copy(drcontext, instr, pc, pc);
}

static bool lay_out(instrlist_t *ilist, uint64_t pc)
{
	uint offset = 0;
	for (instr_t *instr = ilist->first; instr; instr = instr->next) {
		struct encoding space;
		size_t length = 0;
		instr->offset = offset;
		if (!instr_ok_to_emit(instr))
			continue;
		if (names_instruction(instr))
			length = (size_t)instr_length(NULL, instr);
		else if (!code_of(instr, pc + offset, &space, &length))
			return false;
		offset += (uint)length;
	}
	return true;
}

byte *instrlist_encode_to_copy(void *drcontext, instrlist_t *ilist, byte *copy_pc, byte *final_pc,
			       byte *max_pc, bool has_instr_jmp_targets)
{
	(void)drcontext;
	if (has_instr_jmp_targets && !lay_out(ilist, (uint64_t)final_pc))
		return NULL;
	size_t offset = 0;
	for (instr_t *instr = ilist->first; instr; instr = instr->next) {
		DR_IR_NEEDS(has_instr_jmp_targets || !names_instruction(instr),
			    "has_instr_jmp_targets, since an operand names an instruction");
		if (!instr_ok_to_emit(instr))
			continue;
		struct encoding space;
		size_t length;
		const byte *code = code_of(instr, (uint64_t)final_pc + offset, &space, &length);
		if (!code || (has_instr_jmp_targets && instr->offset != offset) ||
		    (max_pc && copy_pc + offset + length > max_pc))
			return NULL;
		copy_code(copy_pc + offset, code, length);
		offset += length;
	}
	return copy_pc + offset;
}

byte *instrlist_encode(void *drcontext, instrlist_t *ilist, byte *pc, bool has_instr_jmp_targets)
{
	return instrlist_encode_to_copy(drcontext, ilist, pc, pc, NULL, has_instr_jmp_targets);
}
