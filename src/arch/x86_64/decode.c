#include "arch/x86_64/decode.h"

#include <Zydis/Zydis.h>
#include <string.h>
#include <sys/param.h>

#include "base/vector.h"

// The trie is one array of entries. Its root is indexed by two bytes, and each other node by one. An entry is
// the place of a node, or a leaf: a form's index, with its size and whether it is plain. Where nothing is
// known it is 0, and so leads to an empty node.
enum {
	NODE_SIZE = 256,
	ROOT_AT = NODE_SIZE,
	NODES_AT = ROOT_AT + 256 * NODE_SIZE,
	FIRST_ENTRIES = 1 << 17, // a process may have thousands of small modules, each with a decoder
	MOST_ENTRIES = 1 << 22,
	MOST_FORMS = 1 << 17,
};

enum { LEAF_SIZE = 15, LEAF_PLAIN = 1 << 4, LEAF_FORM_SHIFT = 8 };

enum {
	STATUS_FLAGS = ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_PF | ZYDIS_CPUFLAG_AF | ZYDIS_CPUFLAG_ZF |
		       ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF,
};

struct decoder {
	ZydisDecoder full, minimal;
	uint32_t *entries; // pages cost nothing until they are used
	uint32_t entry_count, capacity;
	VECTOR(struct instruction_form) forms;
};

static void forget(struct decoder *decoder)
{
	free(decoder->entries);
	decoder->entries = allocate(decoder->capacity, sizeof(*decoder->entries));
	decoder->entry_count = NODES_AT;
	decoder->forms.count = 0;
}

struct decoder *decoder_create(void)
{
	struct decoder *decoder = allocate(1, sizeof(*decoder));
	ZydisDecoderInit(&decoder->full, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	decoder->minimal = decoder->full;
	ZydisDecoderEnableMode(&decoder->minimal, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
	decoder->capacity = FIRST_ENTRIES;
	forget(decoder);
	return decoder;
}

void decoder_destroy(struct decoder *decoder)
{
	if (!decoder)
		return;
	free(decoder->entries);
	vector_free(&decoder->forms);
	free(decoder);
}

static inline bool is_leaf(uint32_t entry)
{
	return entry & LEAF_SIZE;
}

// A leaf, or 0. There must be LONGEST_INSTRUCTION bytes.
static inline uint32_t walk(const uint32_t *entries, const uint8_t *bytes)
{
	uint32_t at = ROOT_AT + bytes[0] * NODE_SIZE + bytes[1];
	uint32_t entry = entries[at];
	// Whether this step is needed is unpredictable, so a leaf is read again in its place.
	uint32_t keep = -(uint32_t)is_leaf(entry);
	entry = entries[(at & keep) | ((entry + bytes[2]) & ~keep)];
	for (size_t i = 3; entry && !is_leaf(entry); i++)
		entry = entries[entry + bytes[i]];
	return entry;
}

static inline uint32_t recall(const struct decoder *decoder, const uint8_t *bytes, size_t available)
{
	if (available >= LONGEST_INSTRUCTION)
		return walk(decoder->entries, bytes);
	uint8_t padded[LONGEST_INSTRUCTION] = { 0 };
	memcpy(padded, bytes, available);
	return walk(decoder->entries, padded);
}

static bool is_plain(const struct instruction_form *form)
{
	return form->flow == FLOW_NEXT && !form->is_odd && form->immediate_size < 4 &&
	       !(form->has_memory && form->base == NO_GPR);
}

static void remember(struct decoder *decoder, const uint8_t *bytes, const struct instruction_form *form)
{
	bool is_full = decoder->entry_count + LONGEST_INSTRUCTION * NODE_SIZE > decoder->capacity;
	if (decoder->forms.count == MOST_FORMS || (is_full && decoder->capacity == MOST_ENTRIES)) {
		forget(decoder);
	} else if (is_full) {
		decoder->capacity = MIN(decoder->capacity * 8, MOST_ENTRIES);
		decoder->entries = reallocate(decoder->entries, decoder->capacity, sizeof(*decoder->entries));
	}
	uint32_t leaf = (uint32_t)decoder->forms.count << LEAF_FORM_SHIFT |
			(is_plain(form) ? LEAF_PLAIN : 0) | form->size;
	vector_push(&decoder->forms, *form);
	size_t head = form->displacement_size ? form->displacement_at
		      : form->immediate_size  ? form->immediate_at
					      : form->size;
	uint32_t *node = decoder->entries + ROOT_AT + bytes[0] * NODE_SIZE;
	if (head == 1) {
		for (size_t i = 0; i < NODE_SIZE; i++)
			node[i] = leaf;
		return;
	}
	for (size_t i = 1; i + 1 < head; i++) {
		if (!node[bytes[i]]) {
			node[bytes[i]] = decoder->entry_count;
			memset(decoder->entries + decoder->entry_count, 0, NODE_SIZE * sizeof(*node));
			decoder->entry_count += NODE_SIZE;
		}
		node = decoder->entries + node[bytes[i]];
	}
	node[bytes[head - 1]] = leaf;
}

static uint8_t wide_gpr(ZydisRegister r)
{
	if (r >= ZYDIS_REGISTER_RAX && r <= ZYDIS_REGISTER_R15)
		return (uint8_t)(r - ZYDIS_REGISTER_RAX);
	if (r >= ZYDIS_REGISTER_EAX && r <= ZYDIS_REGISTER_R15D)
		return (uint8_t)(r - ZYDIS_REGISTER_EAX);
	return NO_GPR;
}

static uint8_t enclosing_gpr(ZydisRegister r)
{
	if (r >= ZYDIS_REGISTER_AL && r < ZYDIS_REGISTER_EAX)
		r = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, r);
	return wide_gpr(r);
}

static enum flow flow_of(const ZydisDecodedInstruction *z)
{
	bool is_direct = z->raw.imm[0].is_relative;
	if (z->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
		return FLOW_STOP;
	switch (z->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return is_direct ? FLOW_CALL : FLOW_CALL_INDIRECT;
	case ZYDIS_MNEMONIC_JMP:
		return is_direct ? FLOW_JUMP : FLOW_JUMP_INDIRECT;
	case ZYDIS_MNEMONIC_RET:
		return FLOW_RETURN;
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_IRET:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_IRETQ:
		return FLOW_STOP;
	default:
		return is_direct ? FLOW_BRANCH : FLOW_NEXT;
	}
}

static enum machine_operation operation_of(const ZydisDecodedInstruction *z)
{
	switch (z->mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
		return DOES_MOVE;
	case ZYDIS_MNEMONIC_LEA:
		return DOES_ADDRESS;
	case ZYDIS_MNEMONIC_ADD:
		return DOES_ADD;
	case ZYDIS_MNEMONIC_SUB:
		return DOES_SUBTRACT;
	case ZYDIS_MNEMONIC_XOR:
		return DOES_XOR;
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		return DOES_PUSH;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFQ:
		return DOES_POP;
	case ZYDIS_MNEMONIC_LEAVE:
		return DOES_LEAVE;
	case ZYDIS_MNEMONIC_SYSCALL:
		return DOES_SYSCALL;
	case ZYDIS_MNEMONIC_INT3:
		return DOES_TRAP;
	case ZYDIS_MNEMONIC_NOP: // the other encodings are reserved, and may do something
		return z->opcode == 0x90 || z->opcode == 0x1f ? DOES_NOTHING : DOES_OTHER;
	default:
		break;
	}
	if (z->meta.category == ZYDIS_CATEGORY_SHIFT || z->meta.category == ZYDIS_CATEGORY_ROTATE)
		return DOES_SHIFT;
	bool is_jcc = z->raw.imm[0].is_relative && ((z->opcode & 0xf0) == 0x70 || (z->opcode & 0xf0) == 0x80);
	return is_jcc ? DOES_JCC : DOES_OTHER;
}

static bool is_odd(const ZydisDecodedInstruction *z)
{
	switch (z->mnemonic) {
	case ZYDIS_MNEMONIC_HLT:
		return false;
	case ZYDIS_MNEMONIC_ADD: // what zeros decode as
		return z->opcode == 0 && z->raw.modrm.mod == 0 && z->raw.modrm.reg == 0;
	case ZYDIS_MNEMONIC_RET:
		return z->opcode != 0xc3;
	case ZYDIS_MNEMONIC_MOV: // segment registers, and absolute addresses
		return z->opcode == 0x8c || z->opcode == 0x8e || (z->opcode & 0xfc) == 0xa0;
	case ZYDIS_MNEMONIC_CLI:
	case ZYDIS_MNEMONIC_STI:
	case ZYDIS_MNEMONIC_ENTER:
	case ZYDIS_MNEMONIC_INT1:
	case ZYDIS_MNEMONIC_IRETD:
	case ZYDIS_MNEMONIC_XLAT:
		return true;
	default:
		return (z->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) ||
		       z->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
		       z->meta.category == ZYDIS_CATEGORY_IO || z->meta.category == ZYDIS_CATEGORY_IOSTRINGOP;
	}
}

static bool is_unmovable(const ZydisDecodedInstruction *z, const struct instruction_form *form)
{
	// Intel and AMD disagree about 16-bit branches.
	bool is_16_bit = (z->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) && !z->raw.rex.W;
	return z->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR || (form->flow != FLOW_NEXT && is_16_bit) ||
	       (form->is_pc_relative && z->address_width != 64) ||
	       z->meta.category == ZYDIS_CATEGORY_INTERRUPT || z->mnemonic == ZYDIS_MNEMONIC_SYSENTER;
}

static bool is_string_operation(const ZydisDecodedInstruction *z)
{
	return z->meta.category == ZYDIS_CATEGORY_STRINGOP || z->meta.category == ZYDIS_CATEGORY_IOSTRINGOP;
}

static void describe_operands(const ZydisDecodedInstruction *z, const ZydisDecodedOperand *operands,
			      struct instruction_form *form)
{
	form->first = form->second = form->base = form->index = NO_GPR;
	for (size_t i = 0; i < z->operand_count; i++) {
		const ZydisDecodedOperand *operand = &operands[i];
		bool is_visible = i < z->operand_count_visible;
		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
			uint8_t gpr = enclosing_gpr(operand->reg.value);
			if (gpr != NO_GPR && (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
				form->written |= (uint16_t)(1U << gpr);
			if (is_visible && i < 2)
				*(i ? &form->second : &form->first) = wide_gpr(operand->reg.value);
		} else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && is_visible) {
			form->has_memory = true;
			form->is_pc_relative = operand->mem.base == ZYDIS_REGISTER_RIP ||
					       operand->mem.base == ZYDIS_REGISTER_EIP;
			form->base = wide_gpr(operand->mem.base);
			form->index = wide_gpr(operand->mem.index);
		} else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && is_string_operation(z)) {
			// Zydis 4.0 omits that cmps, scas, ins and outs step their pointers.
			form->written |= (uint16_t)(1U << enclosing_gpr(operand->mem.base));
		}
	}
	if (form->operation == DOES_SYSCALL)
		form->written |= 1U << RAX;
}

static void describe_flags(const ZydisDecodedInstruction *z, struct instruction_form *form)
{
	const ZydisAccessedFlags *flags = z->cpu_flags;
	if (flags) {
		form->flags_read = flags->tested & STATUS_FLAGS;
		form->flags_written =
			(flags->modified | flags->set_0 | flags->set_1 | flags->undefined) & STATUS_FLAGS;
	}
	// The kernel is shown the flags, and hands them back.
	if (form->operation == DOES_SYSCALL || z->meta.category == ZYDIS_CATEGORY_INTERRUPT)
		form->flags_read = STATUS_FLAGS;
	// These may be repeated no times.
	if (z->meta.category == ZYDIS_CATEGORY_STRINGOP)
		form->flags_written = 0;
}

static __attribute__((noinline)) bool learn(struct decoder *decoder, const uint8_t *bytes, size_t available,
					    struct instruction_form *form)
{
	ZydisDecoderContext context;
	ZydisDecodedInstruction z;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder->full, &context, bytes, available, &z)) ||
	    !ZYAN_SUCCESS(
		    ZydisDecoderDecodeOperands(&decoder->full, &context, &z, operands, z.operand_count)))
		return false;
	*form = (struct instruction_form){
		.size = z.length,
		.flow = (uint8_t)flow_of(&z),
		.operation = (uint8_t)operation_of(&z),
		.width = z.operand_width / 8,
		.modrm_at = z.raw.modrm.offset,
		.displacement_at = z.raw.disp.offset,
		.displacement_size = z.raw.disp.size / 8,
		.immediate_at = z.raw.imm[0].offset,
		.immediate_size = z.raw.imm[0].size / 8,
		.is_direct = z.raw.imm[0].is_relative,
		.is_odd = is_odd(&z),
	};
	describe_operands(&z, operands, form);
	describe_flags(&z, form);
	form->is_unmovable = is_unmovable(&z, form);
	// A 3DNow! instruction has its opcode last.
	if (z.encoding != ZYDIS_INSTRUCTION_ENCODING_3DNOW)
		remember(decoder, bytes, form);
	return true;
}

bool decode_instruction(struct decoder *decoder, const uint8_t *bytes, size_t available, uint64_t address,
			struct instruction *instruction)
{
	instruction->address = address;
	instruction->bytes = bytes;
	uint32_t leaf = recall(decoder, bytes, available);
	if (!leaf)
		return learn(decoder, bytes, available, &instruction->form);
	instruction->form = decoder->forms.items[leaf >> LEAF_FORM_SHIFT];
	return (leaf & LEAF_SIZE) <= available;
}

size_t decode_plain_run(const struct decoder *decoder, const uint8_t *bytes, size_t available, uint8_t *sizes)
{
	const uint32_t *entries = decoder->entries;
	size_t offset = 0;
	while (offset + LONGEST_INSTRUCTION < available && !sizes[offset]) {
		uint32_t leaf = walk(entries, bytes + offset);
		if (!(leaf & LEAF_PLAIN))
			break;
		sizes[offset] = leaf & LEAF_SIZE;
		offset += leaf & LEAF_SIZE;
	}
	return offset;
}

size_t decode_size(const struct decoder *decoder, const uint8_t *bytes, size_t available)
{
	size_t size = recall(decoder, bytes, available) & LEAF_SIZE;
	if (size)
		return size <= available ? size : 0;
	ZydisDecodedInstruction z;
	ZyanStatus status = ZydisDecoderDecodeInstruction(&decoder->minimal, NULL, bytes, available, &z);
	return ZYAN_SUCCESS(status) ? z.length : 0;
}
