#include "arch/x86_64/access.h"

#include <Zydis/Zydis.h>

enum { WIDEST_ACCESS = 128 };

static bool is_written(const ZydisDecodedInstruction *instruction, const ZydisDecodedOperand *operands,
		       ZydisRegister which)
{
	for (size_t i = 0; i < instruction->operand_count; i++)
		if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
		    operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE &&
		    ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, operands[i].reg.value) ==
			    which)
			return true;
	return false;
}

static uint8_t number_of(ZydisRegister which)
{
	if (which == ZYDIS_REGISTER_RIP)
		return FORM_PC;
	return ZydisRegisterGetClass(which) == ZYDIS_REGCLASS_GPR64 ? (uint8_t)ZydisRegisterGetId(which)
								    : FORM_NO_REGISTER;
}

static bool shows_address(const ZydisDecodedInstruction *instruction, const ZydisDecodedOperand *operands,
			  const ZydisDecodedOperand *operand)
{
	const ZydisDecodedOperandMem *memory = &operand->mem;
	bool is_masked = instruction->avx.mask.mode > ZYDIS_MASK_MODE_DISABLED;
	return memory->type == ZYDIS_MEMOP_TYPE_MEM && instruction->address_width == 64 && !is_masked &&
	       memory->segment != ZYDIS_REGISTER_FS && memory->segment != ZYDIS_REGISTER_GS &&
	       memory->disp.value == (int32_t)memory->disp.value && operand->size / 8 <= WIDEST_ACCESS &&
	       __builtin_popcount(operand->size) == 1 &&
	       (!memory->base || memory->base == ZYDIS_REGISTER_RIP ||
		!is_written(instruction, operands, memory->base)) &&
	       (!memory->index || !is_written(instruction, operands, memory->index));
}

static union access_form describe(const ZydisDecodedInstruction *instruction,
				  const ZydisDecodedOperand *operands)
{
	ZydisInstructionCategory category = instruction->meta.category;
	union access_form form = { .word = 0 };
	for (size_t i = 0; i < instruction->operand_count && category != ZYDIS_CATEGORY_WIDENOP; i++) {
		const ZydisDecodedOperand *operand = &operands[i];
		if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
			continue;
		// Of two, the first is described, but a string instruction's are alike.
		if (!form.size || form.is_string) {
			form.reads |= !!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ);
			form.writes |= !!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
		}
		if (form.size)
			break;
		form.size = instruction->length;
		while (16U << form.width_shift <= operand->size && 1 << form.width_shift < WIDEST_ACCESS)
			form.width_shift++;
		form.displacement = (int32_t)operand->mem.disp.value;
		form.base = number_of(operand->mem.base);
		form.index = number_of(operand->mem.index);
		form.scale_shift = operand->mem.scale ? __builtin_ctz(operand->mem.scale) : 0;
		form.is_string = category == ZYDIS_CATEGORY_STRINGOP;
		form.has_address = !form.is_string && shows_address(instruction, operands, operand);
		form.repeats = !!(instruction->attributes &
				  (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE));
		form.is_call = category == ZYDIS_CATEGORY_CALL;
		form.is_jump = category == ZYDIS_CATEGORY_UNCOND_BR || category == ZYDIS_CATEGORY_RET;
	}
	return form;
}

union access_form access_form_at(const uint8_t *code, size_t size, size_t offset, bool ends_there)
{
	const union access_form unknown = { .word = 0 };
	ZydisDecoder decoder;
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	size_t at = ends_there ? 0 : offset;
	for (; ends_there; at += instruction.length) {
		if (at >= size || ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code + at,
									    size - at, &instruction)))
			return unknown;
		if (at + instruction.length >= offset)
			break;
	}
	if (at >= size ||
	    ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code + at, size - at, &instruction, operands)) ||
	    (ends_there && at + instruction.length != offset))
		return unknown;
	return describe(&instruction, operands);
}
