#include "client/ir/internal.h"

enum { VECTOR_REGISTERS = DR_NUM_SIMD_VECTOR_REGS };

const char *get_register_name(reg_id_t reg)
{
	static const char *const names[] = {
		"<NULL>",
#define REGISTER(ours, theirs, name) name,
#include "ir_names.h"
	};
	return reg <= DR_REG_LAST_VALID_ENUM ? names[reg] : "<invalid>";
}

static unsigned vector_index(reg_id_t reg)
{
	return (reg - DR_REG_XMM0) % VECTOR_REGISTERS;
}

opnd_size_t reg_get_size(reg_id_t reg)
{
	DR_IR_NEEDS(is_between(reg, DR_REG_RAX, DR_REG_LAST_VALID_ENUM), "a register");
	if (reg_is_gpr(reg))
		return (opnd_size_t)(OPSZ_0 + gpr_bytes(reg));
	return opnd_size_from_bytes(ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, zydis_register(reg)) /
				    8);
}

// As an instruction has it.
static unsigned number_of(reg_id_t reg)
{
	if (reg_is_gpr(reg))
		return gpr_index(reg) + (is_between(reg, DR_REG_AH, DR_REG_BH) ? 4 : 0);
	return is_between(reg, DR_REG_MM0, DR_REG_LAST_VALID_ENUM)
		       ? (uint8_t)ZydisRegisterGetId(zydis_register(reg))
		       : 0;
}

byte reg_get_bits(reg_id_t reg)
{
	return number_of(reg) & 7;
}

bool reg_is_extended(reg_id_t reg)
{
	return (number_of(reg) & 8) || is_between(reg, DR_REG_SPL, DR_REG_DIL);
}

bool reg_is_avx512_extended(reg_id_t reg)
{
	return number_of(reg) & 16;
}

reg_id_t reg_to_pointer_sized(reg_id_t reg)
{
	if (reg_is_gpr(reg))
		return (reg_id_t)(DR_REG_RAX + gpr_index(reg));
	return reg_is_vector_simd(reg) ? (reg_id_t)(DR_REG_ZMM0 + vector_index(reg)) : reg;
}

reg_id_t reg_resize_to_opsz(reg_id_t reg, opnd_size_t size)
{
	if (reg_is_vector_simd(reg)) {
		DR_IR_NEEDS(size == OPSZ_16 || size == OPSZ_32 || size == OPSZ_64,
			    "a size that the register has");
		return (reg_id_t)((size == OPSZ_16   ? DR_REG_XMM0
				   : size == OPSZ_32 ? DR_REG_YMM0
						     : DR_REG_ZMM0) +
				  vector_index(reg));
	}
	DR_IR_NEEDS(reg_is_gpr(reg), "a general or vector register");
	DR_IR_NEEDS(size == OPSZ_1 || size == OPSZ_2 || size == OPSZ_4 || size == OPSZ_8,
		    "a size that the register has");
	unsigned index = gpr_index(reg);
	if (size == OPSZ_1)
		return (reg_id_t)(index >= 4 && index < 8 ? DR_REG_SPL + index - 4 : DR_REG_AL + index);
	return (reg_id_t)((size == OPSZ_2 ? DR_REG_AX : size == OPSZ_4 ? DR_REG_EAX : DR_REG_RAX) + index);
}

reg_id_t reg_32_to_opsz(reg_id_t reg, opnd_size_t size)
{
	DR_IR_NEEDS(reg_is_32bit(reg), "a 32-bit register");
	return reg_resize_to_opsz(reg, size);
}

reg_id_t reg_32_to_8(reg_id_t reg)
{
	return reg_32_to_opsz(reg, OPSZ_1);
}

reg_id_t reg_32_to_16(reg_id_t reg)
{
	return reg_32_to_opsz(reg, OPSZ_2);
}

reg_id_t reg_32_to_64(reg_id_t reg)
{
	return reg_32_to_opsz(reg, OPSZ_8);
}

reg_id_t reg_64_to_32(reg_id_t reg)
{
	DR_IR_NEEDS(reg_is_64bit(reg), "a 64-bit register");
	return reg_resize_to_opsz(reg, OPSZ_4);
}

bool reg_overlap(reg_id_t a, reg_id_t b)
{
	if (a == DR_REG_NULL ||
	    (a != b && is_between(a, DR_REG_AL, DR_REG_BH) && is_between(b, DR_REG_AL, DR_REG_BH)))
		return false;
	return reg_to_pointer_sized(a) == reg_to_pointer_sized(b);
}

int reg_parameter_num(reg_id_t reg)
{
	static const reg_id_t parameters[] = { DR_REG_RDI, DR_REG_RSI, DR_REG_RDX,
					       DR_REG_RCX, DR_REG_R8,  DR_REG_R9 };
	for (int i = 0; i < (int)(sizeof(parameters) / sizeof(*parameters)); i++)
		if (parameters[i] == reg)
			return i;
	return -1;
}

// Where the context has it, or NULL.
static byte *place_of(reg_id_t reg, dr_mcontext_t *mc)
{
#define AT(field) offsetof(dr_mcontext_t, field)
	static const uint8_t offsets[] = { AT(rax), AT(rcx), AT(rdx), AT(rbx), AT(rsp), AT(rbp),
					   AT(rsi), AT(rdi), AT(r8),  AT(r9),  AT(r10), AT(r11),
					   AT(r12), AT(r13), AT(r14), AT(r15) };
	if (reg_is_gpr(reg))
		return (byte *)mc + offsets[gpr_index(reg)] + is_between(reg, DR_REG_AH, DR_REG_BH);
	if (!(mc->flags & DR_MC_MULTIMEDIA))
		return NULL;
	if (reg_is_vector_simd(reg))
		return mc->simd[vector_index(reg)].u8;
	return reg_is_opmask(reg) ? (byte *)&mc->opmask[reg - DR_REG_K0] : NULL;
}

reg_t reg_get_value(reg_id_t reg, dr_mcontext_t *mc)
{
	reg_t value = 0;
	DR_IR_NEEDS(reg == DR_REG_NULL || reg_is_gpr(reg), "a general register");
	if (reg != DR_REG_NULL)
		memcpy(&value, place_of(reg, mc), gpr_bytes(reg));
	return value;
}

void reg_set_value(reg_id_t reg, dr_mcontext_t *mc, reg_t value)
{
	DR_IR_NEEDS(reg_is_64bit(reg), "a 64-bit register");
	memcpy(place_of(reg, mc), &value, sizeof(value));
}

bool reg_get_value_ex(reg_id_t reg, dr_mcontext_t *mc, byte *value)
{
	const byte *place = place_of(reg, mc);
	if (!place)
		return false;
	memset(value, 0, sizeof(reg_t));
	memcpy(value, place, opnd_size_in_bytes(reg_get_size(reg)));
	return true;
}

bool reg_set_value_ex(reg_id_t reg, dr_mcontext_t *mc, byte *value)
{
	byte *place = place_of(reg, mc);
	if (place)
		memcpy(place, value, opnd_size_in_bytes(reg_get_size(reg)));
	return place;
}
