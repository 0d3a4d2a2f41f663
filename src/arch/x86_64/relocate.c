#include "arch/x86_64/relocate.h"

enum { MODRM_MOD = 0xc0, MODRM_DISP32 = 0x80, MODRM_REG = 0x38, MODRM_JMP = 4 << 3 };

static bool put_distance(uint8_t *bytes, uint64_t from, uint64_t target)
{
	int64_t distance = (int64_t)(target - from);
	int32_t narrow = (int32_t)distance;
	memcpy(bytes, &narrow, sizeof(narrow));
	return narrow == distance;
}

bool encode_distance(uint8_t bytes[DISTANCE_SIZE], uint64_t address, uint64_t target)
{
	return put_distance(bytes, address + DISTANCE_SIZE, target);
}

bool encode_jump(uint8_t bytes[JUMP_SIZE], uint64_t address, uint64_t target)
{
	bytes[0] = 0xe9; // jmp rel32
	return encode_distance(bytes + 1, address + 1, target);
}

bool encode_hop(uint8_t bytes[HOP_SIZE], uint64_t address, uint64_t target)
{
	int64_t distance = (int64_t)(target - (address + HOP_SIZE));
	bytes[0] = 0xeb; // jmp rel8
	bytes[1] = (uint8_t)distance;
	return distance == (int8_t)distance;
}

static size_t emit_open_distance(struct emitter *e)
{
	emit_u32(e, 0);
	return e->bytes.count - DISTANCE_SIZE;
}

size_t emit_open_jump(struct emitter *e)
{
	emit_u8(e, 0xe9); // jmp rel32
	return emit_open_distance(e);
}

static uint8_t branch_opcode(const struct instruction *i)
{
	return i->bytes[i->form.immediate_at - 1];
}

static size_t emit_open_jcc(struct emitter *e, unsigned condition)
{
	emit_u8(e, 0x0f); // jcc rel32
	emit_u8(e, (uint8_t)(0x80 | (condition & 15)));
	return emit_open_distance(e);
}

size_t emit_open_inverse(struct emitter *e, const struct instruction *jcc)
{
	return emit_open_jcc(e, branch_opcode(jcc) ^ 1U);
}

bool aim_distance(struct emitter *e, size_t distance_at, uint64_t target)
{
	return encode_distance(e->bytes.items + distance_at, e->origin + distance_at, target);
}

bool can_relocate(const struct instruction *i)
{
	if (i->form.is_unmovable)
		return false;
	if (i->form.flow != FLOW_CALL_INDIRECT)
		return true;
	if (i->form.base != RSP)
		return i->form.first != RSP;
	// The push must not overwrite the operand, and the operand must have room to grow.
	int64_t displacement = instruction_displacement(i);
	return displacement >= 0 && displacement <= INT32_MAX - 8 &&
	       i->form.modrm_at + 2 + 4 <= LONGEST_INSTRUCTION;
}

static bool copy(struct emitter *e, const struct instruction *i, uint64_t bias)
{
	size_t start = e->bytes.count;
	emit_bytes(e, i->bytes, i->form.size);
	return !i->form.is_pc_relative || put_distance(e->bytes.items + start + i->form.displacement_at,
						       emit_pc(e), instruction_target(i) + bias);
}

// The jump that an indirect call makes, with the return address already pushed.
static bool jump_as_call_would(struct emitter *e, const struct instruction *i, uint64_t bias)
{
	size_t modrm_at = e->bytes.count + i->form.modrm_at;
	uint8_t modrm = (uint8_t)((i->bytes[i->form.modrm_at] & ~MODRM_REG) | MODRM_JMP);
	bool fits = true;
	if (i->form.base == RSP) {
		emit_bytes(e, i->bytes, i->form.modrm_at + 2U); // up to the SIB byte
		emit_u32(e, (uint32_t)(instruction_displacement(i) + 8));
		modrm = (uint8_t)((modrm & ~MODRM_MOD) | MODRM_DISP32);
	} else {
		fits = copy(e, i, bias);
	}
	e->bytes.items[modrm_at] = modrm;
	return fits;
}

static bool relocate_call(struct emitter *e, const struct instruction *i, uint64_t bias,
			  struct relocation *result)
{
	emit_literal(e, "\xff\x35"); // push disp32(%rip)
	size_t literal_distance_at = emit_open_distance(e);
	result->pushed_at = e->bytes.count;
	bool fits = i->form.is_direct ? aim_distance(e, emit_open_jump(e), instruction_target(i) + bias)
				      : jump_as_call_would(e, i, bias);
	emit_u8(e, TRAP_BYTE); // keeps the processor from running ahead into the address
	aim_distance(e, literal_distance_at, emit_pc(e));
	emit_u64(e, instruction_end(i) + bias);
	return fits;
}

static size_t relocate_branch(struct emitter *e, const struct instruction *i, struct relocation *result)
{
	if (i->form.flow == FLOW_JUMP)
		return emit_open_jump(e);
	if (i->form.operation == DOES_JCC)
		return emit_open_jcc(e, branch_opcode(i));
	emit_bytes(e, i->bytes, i->form.immediate_at);
	if (i->form.immediate_size == DISTANCE_SIZE) // xbegin
		return emit_open_distance(e);
	// loop and jrcxz have no long form.
	emit_u8(e, HOP_SIZE);
	result->not_taken_at = e->bytes.count;
	emit_literal(e, "\xeb\x05"); // jmp over the next
	result->taken_at = e->bytes.count;
	return emit_open_jump(e);
}

bool relocate(struct emitter *e, const struct instruction *i, uint64_t bias, struct relocation *result)
{
	*result = (struct relocation){ 0 };
	if (is_call(i))
		return relocate_call(e, i, bias, result);
	if (!i->form.is_direct)
		return copy(e, i, bias);
	result->distance_at = relocate_branch(e, i, result);
	return aim_distance(e, result->distance_at, instruction_target(i) + bias);
}
