#include <cpuid.h>

#include "client/host/core/host.h"
#include "client/ir/internal.h"

void dr_ir_misuse(const char *function, const char *expected)
{
	host_misuse("%s: needs %s", function, expected);
}

static uint xsave_bytes(void)
{
	static uint known; // asking is slow in a virtual machine
	uint eax, ebx = __atomic_load_n(&known, __ATOMIC_RELAXED), ecx, edx;
	if (!ebx) {
		__cpuid_count(0xd, 0, eax, ebx, ecx, edx);
		__atomic_store_n(&known, ebx, __ATOMIC_RELAXED);
	}
	return ebx;
}

uint opnd_size_in_bytes(opnd_size_t size)
{
	DR_IR_NEEDS(size < OPSZ_LAST, "an OPSZ_ constant");
	if (size <= OPSZ_128)
		return size == OPSZ_NA ? 0 : (uint)size - OPSZ_0;
	return size == OPSZ_192 ? 192 : size == OPSZ_256 ? 256 : size == OPSZ_512 ? 512 : xsave_bytes();
}

uint opnd_size_in_bits(opnd_size_t size)
{
	return 8 * opnd_size_in_bytes(size);
}

opnd_size_t opnd_size_from_bytes(uint bytes)
{
	if (bytes <= 128)
		return (opnd_size_t)(OPSZ_0 + bytes);
	return bytes == 192 ? OPSZ_192 : bytes == 256 ? OPSZ_256 : bytes == 512 ? OPSZ_512 : OPSZ_NA;
}

opnd_t opnd_create_reg_partial(reg_id_t reg, opnd_size_t size)
{
	DR_IR_NEEDS(!size || reg_is_simd(reg), "a vector register");
	opnd_t opnd = opnd_create_reg(reg);
	opnd.size = size && size != reg_get_size(reg) ? size : 0;
	return opnd;
}

opnd_t opnd_create_immed_float(float value)
{
	opnd_t opnd = { .kind = IMMED_FLOAT_kind, .size = OPSZ_4 };
	memcpy(&opnd.value, &value, sizeof(value));
	return opnd;
}

float opnd_get_immed_float(opnd_t opnd)
{
	DR_IR_NEEDS(opnd_is_immed_float(opnd), "a floating-point operand");
	float value;
	memcpy(&value, &opnd.value, sizeof(value));
	return value;
}

opnd_t opnd_create_far_abs_addr(reg_id_t segment, void *address, opnd_size_t size)
{
	ptr_int_t value = (ptr_int_t)address;
	return dr_ir_operand(value == (int32_t)value ? BASE_DISP_kind : ABS_ADDR_kind, size, segment, 0,
			     value);
}

opnd_size_t opnd_get_size(opnd_t opnd)
{
	return opnd_is_reg(opnd) && opnd.base && !opnd.size ? reg_get_size(opnd.base) : opnd.size;
}

int opnd_num_regs_used(opnd_t opnd)
{
	return !!opnd.base + !!opnd.index + !!opnd.segment;
}

reg_id_t opnd_get_reg_used(opnd_t opnd, int index)
{
	const reg_id_t all[] = { opnd.base, opnd.index, opnd.segment };
	for (int i = 0; i < 3; i++)
		if (all[i] && !index--)
			return all[i];
	dr_ir_misuse(__func__, "an index below opnd_num_regs_used()");
}

bool opnd_uses_reg(opnd_t opnd, reg_id_t reg)
{
	reg_id_t whole = reg_to_pointer_sized(reg);
	return reg != DR_REG_NULL && (reg_to_pointer_sized(opnd.base) == whole ||
				      reg_to_pointer_sized(opnd.index) == whole || opnd.segment == reg);
}

bool opnd_same_address(opnd_t a, opnd_t b)
{
	return opnd_is_memory_reference(a) && a.kind == b.kind && a.base == b.base && a.index == b.index &&
	       a.scale == b.scale && a.segment == b.segment && a.value == b.value &&
	       (a.kind != MEM_INSTR_kind || a.aux == b.aux);
}

bool opnd_same(opnd_t a, opnd_t b)
{
	if (opnd_is_memory_reference(a))
		return opnd_same_address(a, b) && a.size == b.size &&
		       a.aux >> BROADCAST_SHIFT == b.aux >> BROADCAST_SHIFT;
	if (opnd_is_reg(a))
		return opnd_is_reg(b) && a.base == b.base && (a.size == b.size || !a.size || !b.size);
	return a.kind == b.kind && a.value == b.value && a.aux == b.aux &&
	       (opnd_is_immed(a) || a.size == b.size);
}

bool opnd_share_reg(opnd_t a, opnd_t b)
{
	return opnd_uses_reg(b, a.base) || opnd_uses_reg(b, a.index) || opnd_uses_reg(b, a.segment);
}

bool opnd_defines_use(opnd_t def, opnd_t use)
{
	if (opnd_is_reg(def))
		return opnd_uses_reg(use, def.base);
	if (!opnd_is_memory_reference(def) || !opnd_is_memory_reference(use))
		return false;
	// They are known to be apart only if nothing but their displacements differ.
	opnd_t moved = use;
	moved.value = def.value;
	if (def.kind == MEM_INSTR_kind || !opnd_same_address(def, moved))
		return true;
	return (ptr_uint_t)use.value - (ptr_uint_t)def.value < opnd_size_in_bytes(def.size) ||
	       (ptr_uint_t)def.value - (ptr_uint_t)use.value < opnd_size_in_bytes(use.size);
}

void opnd_set_size(opnd_t *opnd, opnd_size_t size)
{
	DR_IR_NEEDS(opnd_is_memory_reference(*opnd) || opnd_is_immed_int(*opnd) || opnd_is_near_instr(*opnd),
		    "an immediate, or an operand in memory");
	opnd->size = size;
}

void opnd_set_disp(opnd_t *opnd, int disp)
{
	DR_IR_NEEDS(opnd_is_base_disp(*opnd), "a base and displacement");
	opnd->value = disp;
}

void opnd_set_disp_ex(opnd_t *opnd, int disp, bool encode_zero_disp, bool force_full_disp,
		      bool disp_short_addr)
{
	DR_IR_NEEDS(opnd_is_base_disp(*opnd), "a base and displacement");
	opnd->value = disp;
	opnd->aux &= ~(OPND_ENCODE_ZERO_DISP | OPND_FORCE_FULL_DISP | OPND_SHORT_ADDR);
	opnd->aux |=
		opnd_create_base_disp_ex(0, 0, 0, 0, 0, encode_zero_disp, force_full_disp, disp_short_addr)
			.aux;
}

// The same part of `model`'s kind in another register.
static reg_id_t same_part(reg_id_t model, reg_id_t reg)
{
	if (!reg_is_gpr(model) && !reg_is_vector_simd(model))
		return reg;
	if (!is_between(model, DR_REG_AH, DR_REG_BH))
		return reg_resize_to_opsz(reg, reg_get_size(model));
	return gpr_index(reg) < 4 ? (reg_id_t)(DR_REG_AH + gpr_index(reg)) : DR_REG_NULL;
}

static bool replace(opnd_t *opnd, reg_id_t old_reg, reg_id_t new_reg, bool resizes)
{
	byte *places[] = { &opnd->base, &opnd->index, &opnd->segment };
	bool has_replaced = false;
	for (int i = 0; i < 3 && old_reg != DR_REG_NULL; i++) {
		if (resizes ? reg_to_pointer_sized(*places[i]) != reg_to_pointer_sized(old_reg)
			    : *places[i] != old_reg)
			continue;
		reg_id_t reg = resizes ? same_part(*places[i], new_reg) : new_reg;
		if (resizes && reg == DR_REG_NULL)
			return false;
		*places[i] = (byte)reg;
		has_replaced = true;
	}
	if (!opnd->index)
		opnd->scale = 0;
	return has_replaced;
}

bool opnd_replace_reg(opnd_t *opnd, reg_id_t old_reg, reg_id_t new_reg)
{
	return replace(opnd, old_reg, new_reg, false);
}

bool opnd_replace_reg_resize(opnd_t *opnd, reg_id_t old_reg, reg_id_t new_reg)
{
	return replace(opnd, old_reg, new_reg, true);
}

opnd_t opnd_invert_immed_int(opnd_t opnd)
{
	DR_IR_NEEDS(opnd_is_immed_int(opnd), "an integer operand");
	opnd.value = ~opnd.value;
	return opnd;
}

static opnd_t shrink(opnd_t opnd, opnd_size_t size)
{
	if (opnd_is_reg(opnd) && reg_is_gpr(opnd.base) && reg_get_size(opnd.base) > size)
		return opnd_create_reg(reg_resize_to_opsz(opnd.base, size));
	if ((opnd_is_immed_int(opnd) || opnd_is_memory_reference(opnd)) && opnd.size > size &&
	    opnd.size <= OPSZ_8)
		opnd.size = size;
	return opnd;
}

opnd_t opnd_shrink_to_16_bits(opnd_t opnd)
{
	return shrink(opnd, OPSZ_2);
}

opnd_t opnd_shrink_to_32_bits(opnd_t opnd)
{
	return shrink(opnd, OPSZ_4);
}
