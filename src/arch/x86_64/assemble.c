#include "arch/x86_64/assemble.h"

#include <Zydis/Encoder.h>
#include <string.h>

#define UNBOUND UINT64_MAX

enum { SHORT_JUMP_BYTES = 2, NEAR_JUMP_BYTES = 5, NEAR_BRANCH_BYTES = 6, DISTANCE_BYTES = 4 };

struct label_reference {
	uint64_t offset; // in the code of its section
	uint64_t end;    // in the output, as last measured
	uint32_t label;
	uint8_t size; // 0 for a jump that was dropped
	uint8_t condition;
	bool is_jump;
};

struct label_binding {
	uint64_t offset;
	size_t references_before;
	uint32_t label;
};

static ZydisRegister zydis_register(unsigned r, unsigned size)
{
	if (r == GPR_COUNT)
		return ZYDIS_REGISTER_NONE;
	switch (size) {
	case 1:
		return r < RSP ? ZYDIS_REGISTER_AL + r : ZYDIS_REGISTER_SPL + (r - RSP);
	case 2:
		return ZYDIS_REGISTER_AX + r;
	case 4:
		return ZYDIS_REGISTER_EAX + r;
	default:
		return ZYDIS_REGISTER_RAX + r;
	}
}

size_t assemble_alone(uint8_t bytes[15], ZydisMnemonic mnemonic, const struct operand operands[3])
{
	ZydisEncoderRequest request = {
		.machine_mode = ZYDIS_MACHINE_MODE_LONG_64,
		.allowed_encodings = ZYDIS_ENCODABLE_ENCODING_LEGACY,
		.mnemonic = mnemonic,
	};
	for (const struct operand *from = operands; from < operands + 3 && from->kind; from++) {
		ZydisEncoderOperand *to = &request.operands[request.operand_count++];
		if (from->kind == OPERAND_REGISTER) {
			to->type = ZYDIS_OPERAND_TYPE_REGISTER;
			to->reg.value = zydis_register(from->base, from->size);
		} else if (from->kind == OPERAND_IMMEDIATE) {
			to->type = ZYDIS_OPERAND_TYPE_IMMEDIATE;
			to->imm.s = from->value;
		} else {
			to->type = ZYDIS_OPERAND_TYPE_MEMORY;
			to->mem.base = zydis_register(from->base, 8);
			to->mem.index = zydis_register(from->index, 8);
			to->mem.scale = from->index == GPR_COUNT ? 0 : from->size;
			to->mem.displacement = from->value;
			to->mem.size = from->size;
			if (from->in_gs)
				request.prefixes = ZYDIS_ATTRIB_HAS_SEGMENT_GS;
		}
	}
	ZyanUSize size = ZYDIS_MAX_INSTRUCTION_LENGTH;
	return ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(&request, bytes, &size)) ? size : 0;
}

// Calls are left to the caller, who knows the convention.
static uint32_t registers_written(ZydisMnemonic mnemonic, const struct operand operands[3])
{
	uint32_t first = operands[0].kind == OPERAND_REGISTER ? GPR_BIT(operands[0].base) : 0;
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
	case ZYDIS_MNEMONIC_CMP:
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_TEST:
		return 0;
	case ZYDIS_MNEMONIC_CMPXCHG:
	case ZYDIS_MNEMONIC_LAHF:
		return first | GPR_BIT(RAX);
	case ZYDIS_MNEMONIC_CQO:
		return GPR_BIT(RDX);
	case ZYDIS_MNEMONIC_IDIV:
	case ZYDIS_MNEMONIC_MUL:
	case ZYDIS_MNEMONIC_RDTSC:
		return GPR_BIT(RAX) | GPR_BIT(RDX);
	case ZYDIS_MNEMONIC_IMUL:
		return operands[1].kind ? first : GPR_BIT(RAX) | GPR_BIT(RDX);
	default:
		return first;
	}
}

void assemble_bytes(struct assembler *a, const void *bytes, size_t size)
{
	emit_bytes(&a->sections[a->section].code, bytes, size);
}

void assemble(struct assembler *a, ZydisMnemonic mnemonic, const struct operand operands[3])
{
	uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
	size_t size = assemble_alone(bytes, mnemonic, operands);
	if (size == 0 && !a->refused)
		a->refused = mnemonic;
	assemble_bytes(a, bytes, size);
	uint32_t written = registers_written(mnemonic, operands);
	a->written |= written;
	a->unknown |= written;
}

void assemble_set(struct assembler *a, enum jump_condition condition, enum gpr low_byte)
{
	static const ZydisMnemonic mnemonics[ALWAYS + 1] = {
		[IF_ABOVE] = ZYDIS_MNEMONIC_SETNBE,   [IF_EQUAL] = ZYDIS_MNEMONIC_SETZ,
		[IF_UNEQUAL] = ZYDIS_MNEMONIC_SETNZ,  [IF_LESS] = ZYDIS_MNEMONIC_SETL,
		[IF_AT_LEAST] = ZYDIS_MNEMONIC_SETNL, [IF_AT_MOST] = ZYDIS_MNEMONIC_SETLE,
		[IF_GREATER] = ZYDIS_MNEMONIC_SETNLE,
	};
	assemble(a, mnemonics[condition], (const struct operand[3]){ sized(reg(low_byte), 1) });
}

uint32_t assemble_new_labels(struct assembler *a, uint32_t count)
{
	uint32_t first = a->labels.count;
	for (uint32_t i = 0; i < count; i++)
		vector_push(&a->labels, UNBOUND);
	return first;
}

uint32_t assemble_new_label(struct assembler *a)
{
	return assemble_new_labels(a, 1);
}

// The reference `back` places from the last, if it is a jump and no code has come since.
static struct label_reference *trailing_jump(struct assembly_section *section, size_t back)
{
	if (section->references.count <= back)
		return NULL;
	struct label_reference *jump = &section->references.items[section->references.count - 1 - back];
	return jump->is_jump && jump->size && jump->offset == section->code.bytes.count ? jump : NULL;
}

static bool label_precedes_last_jump(const struct assembly_section *section)
{
	for (size_t i = section->bindings.count; i-- > 0;) {
		const struct label_binding *binding = &section->bindings.items[i];
		if (binding->references_before < section->references.count)
			return binding->references_before == section->references.count - 1;
	}
	return false;
}

// Drops a jump to here, and turns a branch to here around a jump into the opposite branch.
static void simplify_jumps_to(struct assembly_section *section, uint32_t label)
{
	struct label_reference *last = trailing_jump(section, 0);
	struct label_reference *before = trailing_jump(section, 1);
	if (!last)
		return;
	if (last->label == label) {
		last->size = 0;
	} else if (last->condition == ALWAYS && before && before->condition != ALWAYS &&
		   before->label == label && !label_precedes_last_jump(section)) {
		before->condition ^= 1;
		before->label = last->label;
		last->size = 0;
	}
}

void assemble_bind(struct assembler *a, uint32_t label)
{
	struct assembly_section *section = &a->sections[a->section];
	simplify_jumps_to(section, label);
	vector_push(&section->bindings,
		    (struct label_binding){ section->code.bytes.count, section->references.count, label });
	a->unknown = UINT32_MAX;
}

static void refer(struct assembler *a, struct label_reference reference)
{
	struct assembly_section *section = &a->sections[a->section];
	reference.offset = section->code.bytes.count;
	vector_push(&section->references, reference);
}

void assemble_jump(struct assembler *a, enum jump_condition condition, uint32_t label)
{
	refer(a, (struct label_reference){ .label = label,
					   .size = condition == ALWAYS ? NEAR_JUMP_BYTES : NEAR_BRANCH_BYTES,
					   .condition = condition,
					   .is_jump = true });
}

void assemble_distance(struct assembler *a, uint32_t label)
{
	refer(a, (struct label_reference){ .label = label, .size = DISTANCE_BYTES });
}

void assemble_call(struct assembler *a, uint32_t label)
{
	assemble_bytes(a, "\xe8", 1); // call rel32
	assemble_distance(a, label);
}

enum code_section assemble_into(struct assembler *a, enum code_section section)
{
	enum code_section previous = a->section;
	if (section != previous)
		a->unknown = UINT32_MAX;
	a->section = section;
	return previous;
}

// Places each label and reference, given the references' present sizes.
static void measure(struct assembler *a)
{
	uint64_t origin = a->output.bytes.count;
	for (struct assembly_section *section = a->sections; section < a->sections + SECTION_COUNT;
	     section++) {
		uint64_t added = 0;
		vector_each(reference, &section->references) {
			added += reference->size;
			reference->end = origin + reference->offset + added;
		}
		vector_each(binding, &section->bindings) {
			uint64_t place = origin + binding->offset;
			if (binding->references_before) {
				const struct label_reference *last =
					&section->references.items[binding->references_before - 1];
				place = last->end + (binding->offset - last->offset);
			}
			a->labels.items[binding->label] = place;
		}
		origin += section->code.bytes.count + added;
	}
}

// Shortening a jump never takes another out of reach.
static void shorten_jumps(struct assembler *a)
{
	for (struct assembly_section *section = a->sections; section < a->sections + SECTION_COUNT; section++)
		vector_each(jump, &section->references) {
			uint64_t target = a->labels.items[jump->label];
			int64_t distance = (int64_t)(target - jump->end);
			if (jump->is_jump && jump->size && target != UNBOUND && distance == (int8_t)distance)
				jump->size = SHORT_JUMP_BYTES;
		}
}

static void output_reference(struct assembler *a, const struct label_reference *reference)
{
	struct emitter *e = &a->output;
	if (reference->size == 0)
		return;
	if (reference->size == SHORT_JUMP_BYTES) {
		emit_u8(e, reference->condition == ALWAYS ? 0xeb : 0x70 + reference->condition); // rel8
		emit_u8(e, (uint8_t)(a->labels.items[reference->label] - reference->end));
		return;
	}
	if (reference->size == NEAR_JUMP_BYTES) {
		emit_u8(e, 0xe9); // jmp rel32
	} else if (reference->size == NEAR_BRANCH_BYTES) {
		emit_u8(e, 0x0f); // jcc rel32
		emit_u8(e, 0x80 + reference->condition);
	}
	emit_u32(e, 0);
	vector_push(&a->pending, *reference);
}

static void output_code(struct assembler *a, const struct assembly_section *section, size_t from, size_t to)
{
	if (to > from)
		emit_bytes(&a->output, section->code.bytes.items + from, to - from);
}

uint64_t assemble_routine(struct assembler *a, size_t alignment)
{
	emit_align(&a->output, alignment);
	uint64_t start = a->output.bytes.count;
	measure(a);
	// Further rounds would gain little, and going on until nothing changes is quadratic.
	for (int round = 0; round < 2; round++) {
		shorten_jumps(a);
		measure(a);
	}
	for (struct assembly_section *section = a->sections; section < a->sections + SECTION_COUNT;
	     section++) {
		size_t done = 0;
		vector_each(reference, &section->references) {
			output_code(a, section, done, reference->offset);
			output_reference(a, reference);
			done = reference->offset;
		}
		output_code(a, section, done, section->code.bytes.count);
		section->code.bytes.count = section->references.count = section->bindings.count = 0;
	}
	return start;
}

bool assemble_finish(struct assembler *a, struct error *err)
{
	if (a->refused)
		return fail(err, "cannot encode a `%s` instruction", ZydisMnemonicGetString(a->refused));
	if (a->output.bytes.count > INT32_MAX)
		return fail(err, "the machine code is larger than 2 GB");
	vector_each(reference, &a->pending) {
		uint64_t target = a->labels.items[reference->label];
		if (target == UNBOUND)
			return fail(err, "the machine code refers to a label that has no place");
		uint32_t distance = (uint32_t)(target - reference->end);
		memcpy(a->output.bytes.items + reference->end - DISTANCE_BYTES, &distance, DISTANCE_BYTES);
	}
	return true;
}

void assembler_free(struct assembler *a)
{
	for (struct assembly_section *section = a->sections; section < a->sections + SECTION_COUNT;
	     section++) {
		vector_free(&section->code.bytes);
		vector_free(&section->references);
		vector_free(&section->bindings);
	}
	vector_free(&a->output.bytes);
	vector_free(&a->labels);
	vector_free(&a->pending);
}
