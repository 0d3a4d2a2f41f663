// Finds a function's result at its return. DWARF gives only its type, so the convention must be beyond doubt.
#include <Zydis/Zydis.h>

#include "symbols/debug/calls.h"

enum { MOST_STEPS = 200, MOST_CALLERS = 32, DEEPEST_CALLER = 2, LONGEST_CALLER = 1 << 16 };

// What the code from some address on does with the registers as they are there.
struct usage {
	struct debug *debug;
	ZydisDecoder decoder;
	int budget;
	unsigned read, returned;
	unsigned escaped; // still held where the code could not be followed
};

static struct usage usage_begin(struct debug *debug)
{
	struct usage usage = { .debug = debug, .budget = MOST_STEPS };
	ZydisDecoderInit(&usage.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	return usage;
}

static unsigned register_bit(ZydisRegister name)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
		return GPR_BIT(whole - ZYDIS_REGISTER_RAX);
	return whole >= ZYDIS_REGISTER_ZMM0 && whole <= ZYDIS_REGISTER_ZMM15
		       ? VECTOR_BIT(whole - ZYDIS_REGISTER_ZMM0)
		       : 0;
}

// Some instructions name a register whose value does not matter to them.
static unsigned registers_needed(const ZydisDecodedInstruction *instruction,
				 const ZydisDecodedOperand *operands)
{
	ZydisMnemonic mnemonic = instruction->mnemonic;
	const char *name = ZydisMnemonicGetString(mnemonic);
	const ZydisDecodedOperand *last = operands + MAX(instruction->operand_count_visible, 2) - 1;
	bool has_twins =
		instruction->operand_count_visible >= 2 && last->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		last[-1].type == ZYDIS_OPERAND_TYPE_REGISTER && last->reg.value == last[-1].reg.value;
	if (mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_PUSH ||
	    (has_twins &&
	     (strstr(name, "xor") || strstr(name, "sub") || strstr(name, "sbb") || strstr(name, "pcmp"))))
		return 0;
	bool only_merges =
		strstr(name, "cvt") || strstr(name, "mov") || strstr(name, "sqrt") || strstr(name, "round");
	unsigned needed = 0;
	for (const ZydisDecodedOperand *operand = operands; operand < operands + instruction->operand_count;
	     operand++) {
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
			needed |= register_bit(operand->mem.base) | register_bit(operand->mem.index);
		else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
			 (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) &&
			 (!only_merges || operand >= last || instruction->operand_count_visible < 2))
			needed |= register_bit(operand->reg.value);
	}
	return needed;
}

static void follow_registers(struct usage *usage, const struct function *function, uint64_t address,
			     unsigned held)
{
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	while ((held &= ~usage->read)) {
		uint64_t available;
		const uint8_t *code = module_bytes(usage->debug->module, address, &available);
		if (usage->budget-- <= 0 || !code ||
		    !range_holds(function->address, function->size, address) ||
		    ZYAN_FAILED(
			    ZydisDecoderDecodeFull(&usage->decoder, code, available, &instruction, operands)))
			break;
		address += instruction.length;
		usage->read |= held & registers_needed(&instruction, operands);
		for (int i = 0; i < instruction.operand_count; i++) {
			if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER &&
			    (operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
				held &= ~register_bit(operands[i].reg.value);
		}
		ZydisInstructionCategory category = instruction.meta.category;
		if (category == ZYDIS_CATEGORY_RET)
			usage->returned |= held;
		if (category == ZYDIS_CATEGORY_RET || category == ZYDIS_CATEGORY_CALL)
			return;
		if (category != ZYDIS_CATEGORY_COND_BR && category != ZYDIS_CATEGORY_UNCOND_BR)
			continue;
		if (operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			break;
		if (category == ZYDIS_CATEGORY_COND_BR)
			follow_registers(usage, function, address, held);
		address += operands[0].imm.value.u;
	}
	usage->escaped |= held;
}

static void note_reference(struct debug *debug, const struct code_segment *code, uint64_t end, size_t size,
			   enum reference_kind kind)
{
	struct cursor field = { .next = code->bytes + end - size, .left = size };
	uint64_t distance = cursor_unsigned(&field, size), sign = 1ULL << (8 * size - 1);
	uint64_t after = code->address + end, target = after + (distance ^ sign) - sign;
	const struct function *function = module_function_at(debug->module, target);
	if (function && function->address == target)
		vector_push(&debug->references, (struct reference){ target, after, kind });
}

// By their opcodes alone: whether an instruction really ends there is checked for those that are used.
static void find_references(struct debug *debug)
{
	enum { CALL = 0xe8, JUMP = 0xe9, SHORT_JUMP = 0xeb, LEA = 0x8d, MODRM_RIP = 0x05, MODRM_REG = 0x38 };
	vector_each(code, &debug->module->code) {
		for (uint64_t at = 0; at + 6 <= code->size; at++) {
			uint8_t opcode = code->bytes[at];
			if (opcode == CALL || opcode == JUMP)
				note_reference(debug, code, at + 5, 4,
					       opcode == CALL ? REFERENCE_CALL : REFERENCE_JUMP);
			else if (opcode == SHORT_JUMP)
				note_reference(debug, code, at + 2, 1, REFERENCE_JUMP);
			else if (opcode == LEA && (code->bytes[at + 1] & ~MODRM_REG) == MODRM_RIP)
				note_reference(debug, code, at + 6, 4, REFERENCE_ADDRESS);
		}
	}
	keyed_sort(&debug->references);
}

static bool is_real(struct usage *usage, const struct function *caller, const struct reference *reference)
{
	ZydisDecodedInstruction instruction = { 0 };
	uint64_t address = caller->address, available;
	while (address < reference->after && reference->after - address < LONGEST_CALLER) {
		const uint8_t *code = module_bytes(usage->debug->module, address, &available);
		if (!code || ZYAN_FAILED(ZydisDecoderDecodeInstruction(&usage->decoder, NULL, code, available,
								       &instruction)))
			return false;
		address += instruction.length;
	}
	return address == reference->after && (instruction.attributes & ZYDIS_ATTRIB_IS_RELATIVE);
}

static struct debug_value find_result(struct debug *debug, const struct site *site, int depth);

static bool is_result_used(struct debug *debug, uint64_t entry, unsigned wanted, int depth)
{
	const address_list *pointers = module_data_pointers(debug->module);
	if (keyed_count_below(pointers, entry + 1) > keyed_count_below(pointers, entry))
		return true;
	if (needs_building(&debug->built.references))
		find_references(debug);
	size_t first = keyed_count_below(&debug->references, entry),
	       end = keyed_count_below(&debug->references, entry + 1);
	for (size_t i = first; wanted && i < MIN(end, first + MOST_CALLERS); i++) {
		const struct reference *reference = &debug->references.items[i];
		const struct function *caller = module_function_at(debug->module, reference->after - 1);
		struct usage usage = usage_begin(debug);
		if (!caller || caller->address == entry || !is_real(&usage, caller, reference))
			continue;
		// Whoever calls through a pointer expects the usual.
		if (reference->kind == REFERENCE_ADDRESS)
			return true;
		if (reference->kind == REFERENCE_CALL)
			follow_registers(&usage, caller, reference->after, wanted);
		else
			usage.returned = wanted;
		wanted &= ~usage.read;
		const struct debug_site *site;
		struct error ignored;
		if ((wanted & usage.returned) && depth < DEEPEST_CALLER &&
		    debug_entry(debug, caller->address, &site, &ignored)) {
			struct debug_value passed_on =
				find_result(debug, (const struct site *)site, depth + 1);
			wanted &= ~(usage.returned & value_registers(&passed_on));
		}
	}
	return !wanted;
}

// Under Microsoft's convention it would be given the address for its result in rcx.
static bool ignores_rcx(struct debug *debug, uint64_t entry)
{
	const struct function *function = module_function_at(debug->module, entry);
	struct usage usage = usage_begin(debug);
	if (function)
		follow_registers(&usage, function, entry, GPR_BIT(RCX));
	return function && !usage.read && !usage.escaped;
}

static struct debug_value result_by_either(struct debug *debug, Dwarf_Die *function, uint64_t entry)
{
	struct debug_value sysv = passing_result(debug, CONVENTION_SYSV, function);
	struct debug_value ms = passing_result(debug, CONVENTION_MS, function);
	if (sysv.unavailable || values_agree(debug, &sysv, &ms))
		return sysv;
	if (!ms.unavailable && ms.location.pieces[0].kind == PIECE_MEMORY && ignores_rcx(debug, entry))
		return sysv;
	return value_unavailable(sysv.type,
				 "its place depends on the calling convention, which nothing here shows");
}

static struct debug_value find_result(struct debug *debug, const struct site *site, int depth)
{
	Dwarf_Die function = site->copy.die;
	uint64_t entry = site->public.address;
	const struct debug_type *type = type_of(debug, &function);
	enum producer producer = die_producer(&function);
	if (producer == BY_GO)
		return value_unavailable(type, "Go's results are not supported");
	if (type->kind == DEBUG_VOID)
		return passing_result(debug, CONVENTION_SYSV, &function);
	const struct signature *signature = signature_of(debug, &function, entry);
	if (signature->is_clone)
		return value_unavailable(
			type, "this is a clone of the function, which need not return what the source says");
	if (!signature->has_symbol)
		return value_unavailable(
			type, "the function has no symbol, and may be a clone that returns nothing");
	if (signature->convention == CONVENTION_UNKNOWN && producer == BY_LLVM)
		return value_unavailable(type, "the function has a calling convention of its own");
	struct debug_value value = signature->convention == CONVENTION_UNKNOWN
					   ? result_by_either(debug, &function, entry)
					   : passing_result(debug, signature->convention, &function);

	// Where no caller needs the result of a local function, LLVM leaves it out, and does not rename it.
	bool is_optimised = die_family(&function) == FAMILY_RUST ||
			    dwarf_hasattr(&function, DW_AT_call_all_calls) ||
			    dwarf_hasattr(&function, DW_AT_GNU_all_call_sites);
	if (!value.unavailable && producer == BY_LLVM && is_optimised && !signature->is_exported &&
	    !is_result_used(debug, entry, value_registers(&value), depth))
		return value_unavailable(type,
					 "no caller is seen to use it, so the compiler may have left it out");
	return value;
}

bool debug_return_value(struct debug *debug, const struct debug_site *entry, struct debug_value *value_ret,
			struct error *err)
{
	if (entry->kind != SITE_ENTRY)
		return fail(err, "only a function that is called has a result; this place is within %s",
			    entry->function);
	*value_ret = find_result(debug, (const struct site *)entry, 0);
	return true;
}
