// Reads .eh_frame and the exception tables that it points to.
//
// libdw splits the section into entries. Running each one's instructions takes too long to do at every start,
// so the first is looked at first: most entries begin with an advance, and so start with their CIE's rules.
#include <dwarf.h>
#include <sys/param.h>

#include "symbols/internal.h"

enum { ENCODING_FORMAT = 0x0f, ENCODING_BASE = 0x70 };

enum verdict { UNDECIDED, ENTRY_RULES, OTHER_RULES };

struct cie {
	uint64_t offset;
	uint8_t address_encoding, lsda_encoding;
	bool is_understood, has_augmentation, has_personality, is_signal_frame;
	enum verdict rules;
	Dwarf_CIE entry;
};

struct frame_reader {
	struct module *module;
	struct cursor section;
	Elf_Data data;
	Dwarf_Off last_offset;   // of the entry that was read last
	VECTOR(struct cie) cies; // in order of offset
};

uint64_t cursor_encoded(struct cursor *cursor, unsigned encoding)
{
	uint64_t place = cursor->address, value = 0;
	switch (encoding & ENCODING_FORMAT) {
	case DW_EH_PE_sdata4:
		value = (uint64_t)(int32_t)cursor_unsigned(cursor, 4);
		break;
	case DW_EH_PE_udata4:
		value = cursor_unsigned(cursor, 4);
		break;
	case DW_EH_PE_sdata2:
		value = (uint64_t)(int16_t)cursor_unsigned(cursor, 2);
		break;
	case DW_EH_PE_udata2:
		value = cursor_unsigned(cursor, 2);
		break;
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		value = cursor_unsigned(cursor, 8);
		break;
	case DW_EH_PE_uleb128:
	case DW_EH_PE_sleb128:
		value = cursor_leb128(cursor, encoding & DW_EH_PE_signed);
		break;
	default:
		cursor->failed = true;
	}
	if ((encoding & ENCODING_BASE) == DW_EH_PE_pcrel)
		return value ? place + value : 0;
	cursor->failed |= (encoding & ENCODING_BASE) != DW_EH_PE_absptr;
	return value;
}

static struct frame_reader reader_open(struct module *module)
{
	struct frame_reader reader = { .module = module };
	if (module->eh_frame.size) {
		reader.section = module_cursor(module, module->eh_frame.address, module->eh_frame.size);
	} else if (module->eh_frame_header) {
		struct cursor header = module_cursor(module, module->eh_frame_header, UINT64_MAX);
		unsigned encoding = (unsigned)cursor_peek(header, 1, 1);
		cursor_skip(&header, 4);
		uint64_t address = cursor_encoded(&header, encoding);
		reader.section = module_cursor(module, address, header.failed ? 0 : UINT64_MAX);
	}
	reader.data = (Elf_Data){ .d_buf = (void *)reader.section.next,
				  .d_size = reader.section.left,
				  .d_type = ELF_T_BYTE,
				  .d_version = EV_CURRENT };
	return reader;
}

static struct cie parse_cie(const Dwarf_CIE *entry, uint64_t offset)
{
	struct cie cie = { .offset = offset,
			   .entry = *entry,
			   .lsda_encoding = DW_EH_PE_omit,
			   .has_augmentation = entry->augmentation[0] == 'z' };
	struct cursor in = { .next = entry->augmentation_data, .left = entry->augmentation_data_size };
	for (const char *letter = entry->augmentation + cie.has_augmentation; *letter; letter++) {
		if (*letter == 'R') {
			cie.address_encoding = (uint8_t)cursor_unsigned(&in, 1);
		} else if (*letter == 'L') {
			cie.lsda_encoding = (uint8_t)cursor_unsigned(&in, 1);
		} else if (*letter == 'P') {
			cie.has_personality = true;
			cursor_encoded(&in, cursor_unsigned(&in, 1) & ENCODING_FORMAT);
		} else if (*letter == 'S') {
			cie.is_signal_frame = true;
		} else {
			in.failed = true;
		}
	}
	cie.is_understood = !in.failed;
	return cie;
}

// Reads on to the next FDE, noting the CIEs on the way.
static bool next_fde(struct frame_reader *reader, Dwarf_Off *offset, Dwarf_FDE *fde_ret)
{
	while (reader->section.next) {
		Dwarf_Off start = reader->last_offset = *offset;
		Dwarf_CFI_Entry entry;
		// A length of 0 ends the table.
		if (cursor_peek(reader->section, start, 4) == 0)
			break;
		int status = dwarf_next_cfi(reader->module->file, &reader->data, true, start, offset, &entry);
		// An entry that libdw cannot read but can step over costs only itself.
		if (status < 0 && *offset > start)
			continue;
		if (status != 0)
			break;
		if (!dwarf_cfi_cie_p(&entry)) {
			*fde_ret = entry.fde;
			return true;
		}
		reader->module->has_personality |=
			vector_push(&reader->cies, parse_cie(&entry.cie, start))->has_personality;
	}
	return false;
}

// Whether the return address is on top of the stack, and no register has been saved.
static bool judge_first(void *verdict, uint64_t address, const struct frame_rules *rules)
{
	enum { PRESERVED = 1 << DWARF_RBX | 1 << DWARF_RBP | 0xf << DWARF_R12 };
	(void)address;
	if (rules->basis == CFA_BY_REGISTER && rules->rule.kind == CFA_RSP && rules->rule.offset == 8 &&
	    rules->return_address == -1 && !(rules->moved & PRESERVED))
		*(enum verdict *)verdict = ENTRY_RULES;
	return false;
}

static enum verdict judge_rules(const struct frame_program *program)
{
	enum verdict verdict = OTHER_RULES;
	frame_program_run(program, judge_first, &verdict);
	return verdict;
}

static bool starts_as_entry(struct cie *cie, const struct frame_program *program)
{
	struct cursor instructions = program->instructions;
	uint64_t opcode = DW_CFA_nop;
	while (opcode == DW_CFA_nop && instructions.left)
		opcode = cursor_unsigned(&instructions, 1);
	uint64_t operand = cursor_peek(instructions, 0, 1);

	if ((opcode == DW_CFA_def_cfa_offset && operand != 8) ||
	    (opcode == DW_CFA_def_cfa && operand != DWARF_RSP))
		return false;
	bool advances = ((opcode & PRIMARY_OPCODE) == DW_CFA_advance_loc && opcode != DW_CFA_advance_loc) ||
			(opcode >= DW_CFA_advance_loc1 && opcode <= DW_CFA_advance_loc4 && operand != 0);
	if (opcode != DW_CFA_nop && !advances)
		return judge_rules(program) == ENTRY_RULES;
	if (cie->rules == UNDECIDED)
		cie->rules = judge_rules(program);
	return cie->rules == ENTRY_RULES;
}

// gcc describes a function's cold part straight after the function, and places it at a lower address. So it
// does `main` and cold functions, but it reaches those only by a call or a plain jump to their start.
static bool is_cold_part_of(const struct module *module, const struct frame *part, const struct frame *parent)
{
	if (part->address >= parent->address)
		return false;
	struct cursor code = module_cursor(module, parent->address, parent->size);
	if (code.left < 5)
		return false;
	// Jumps from one to the other share the top byte of their displacement.
	const uint8_t *end = code.next + code.left;
	uint8_t top = (uint8_t)((part->address - parent->address) >> 24);
	for (const uint8_t *last = code.next + 4; (last = memchr(last, top, (size_t)(end - last))); last++) {
		uint64_t next = (uint64_t)(last - code.next) + 1;
		bool is_conditional = next >= 6 && last[-5] == 0x0f && (last[-4] & 0xf0) == 0x80;
		if (!is_conditional && last[-4] != 0xe9)
			continue;
		uint64_t target = parent->address + next + (uint64_t)(int32_t)cursor_peek(code, next - 4, 4);
		if (range_holds(part->address, part->size, target) &&
		    (is_conditional || target != part->address))
			return true;
	}
	return false;
}

// Returns its CIE, or NULL if it makes no sense.
static struct cie *read_fde(struct frame_reader *reader, const Dwarf_FDE *fde,
			    struct frame_program *program_ret, uint64_t *lsda_ret)
{
	size_t index = keyed_count_below(&reader->cies, fde->CIE_pointer);
	if (index == reader->cies.count)
		return NULL;
	struct cie *cie = &reader->cies.items[index];
	if (cie->offset != fde->CIE_pointer || !cie->is_understood)
		return NULL;

	struct cursor in = cursor_after(reader->section, (uint64_t)(fde->start - reader->section.next));
	in.left = MIN(in.left, (uint64_t)(fde->end - fde->start));
	uint64_t address = cursor_encoded(&in, cie->address_encoding);
	uint64_t size = cursor_encoded(&in, cie->address_encoding & ENCODING_FORMAT);
	*lsda_ret = 0;
	if (cie->has_augmentation) {
		uint64_t length = cursor_uleb(&in);
		struct cursor augmentation = in;
		if (length && cie->lsda_encoding != DW_EH_PE_omit)
			*lsda_ret = cursor_encoded(&augmentation, cie->lsda_encoding);
		cursor_skip(&in, length);
	}
	const struct address_range *section = module_code_section_at(reader->module, address);
	if (in.failed || !size || size > UINT32_MAX || !section)
		return NULL;
	program_ret->address = address;
	program_ret->size = MIN(size, section->address + section->size - address);
	program_ret->instructions = in;
	const uint8_t *initial = cie->entry.initial_instructions;
	program_ret->initial =
		(struct cursor){ .next = initial,
				 .left = (uint64_t)(cie->entry.initial_instructions_end - initial) };
	program_ret->code_alignment = cie->entry.code_alignment_factor;
	program_ret->data_alignment = cie->entry.data_alignment_factor;
	program_ret->is_signal_frame = cie->is_signal_frame;
	return cie;
}

void module_each_frame_program(struct module *module, void (*visit)(void *user, const struct frame_program *),
			       void *user)
{
	struct frame_reader reader = reader_open(module);
	Dwarf_FDE fde;
	for (Dwarf_Off offset = 0; next_fde(&reader, &offset, &fde);) {
		struct frame_program program;
		uint64_t lsda;
		if (read_fde(&reader, &fde, &program, &lsda))
			visit(user, &program);
	}
	vector_free(&reader.cies);
}

static void add_frame(struct frame_reader *reader, const Dwarf_FDE *fde)
{
	struct module *module = reader->module;
	struct frame_program program;
	uint64_t lsda;
	struct cie *cie = read_fde(reader, fde, &program, &lsda);
	if (!cie)
		return;
	uint64_t address = program.address;
	struct frame frame = {
		.address = address,
		.size = (uint32_t)program.size,
		.offset = (uint32_t)reader->last_offset,
		.starts_as_entry = starts_as_entry(cie, &program),
		.is_signal_frame = cie->is_signal_frame,
	};
	if (frame.starts_as_entry && module->frames.count && !module->symtab)
		frame.is_cold_part =
			is_cold_part_of(module, &frame, &module->frames.items[module->frames.count - 1]);
	vector_push(&module->frames, frame);
	if (lsda)
		vector_push(&module->lsdas, (struct lsda){ lsda, address });
}

void module_load_frames(struct module *module)
{
	if (!needs_building(&module->built.frames))
		return;
	module->built.personality = true;
	struct frame_reader reader = reader_open(module);
	Dwarf_FDE fde;
	for (Dwarf_Off offset = 0; next_fde(&reader, &offset, &fde);)
		add_frame(&reader, &fde);
	vector_free(&reader.cies);
	keyed_sort(&module->frames);
}

bool module_has_personality(struct module *module)
{
	if (needs_building(&module->built.personality)) {
		struct frame_reader reader = reader_open(module);
		Dwarf_Off offset = 0;
		Dwarf_FDE fde;
		while (!module->has_personality) {
			// Stepping over an FDE takes only its length.
			uint64_t length = cursor_peek(reader.section, offset, 4);
			if (length && length < UINT32_MAX && cursor_peek(reader.section, offset + 4, 4))
				offset += 4 + length;
			else if (!next_fde(&reader, &offset, &fde))
				break;
		}
		vector_free(&reader.cies);
	}
	return module->has_personality;
}

static bool add_row(void *user, uint64_t address, const struct frame_rules *rules)
{
	struct module *module = user;
	enum frame_kind kind = rules->basis == CFA_UNKNOWN   ? FRAME_UNKNOWN
			       : rules->rule.kind == CFA_RSP ? FRAME_RSP
							     : FRAME_OTHER;
	vector_push(&module->last_rows,
		    (struct frame_row){ address, kind, kind == FRAME_RSP ? rules->rule.offset : 0 });
	return true;
}

static void load_rows(struct module *module, const struct frame *frame)
{
	module->last_frame = frame;
	module->last_rows.count = 0;
	struct frame_reader reader = reader_open(module);
	Dwarf_FDE fde;
	Dwarf_CFI_Entry cie;
	struct frame_program program;
	if (next_fde(&reader, &(Dwarf_Off){ frame->offset }, &fde) &&
	    dwarf_next_cfi(module->file, &reader.data, true, fde.CIE_pointer, &(Dwarf_Off){ 0 }, &cie) == 0 &&
	    dwarf_cfi_cie_p(&cie)) {
		vector_push(&reader.cies, parse_cie(&cie.cie, fde.CIE_pointer));
		if (read_fde(&reader, &fde, &program, &(uint64_t){ 0 }))
			frame_program_run(&program, add_row, module);
	}
	vector_free(&reader.cies);
}

enum frame_kind module_frame_offset(struct module *module, uint64_t address, int64_t *offset_ret)
{
	const struct frame *frame = module->last_frame;
	if (!frame || !range_holds(frame->address, frame->size, address)) {
		module_load_frames(module);
		size_t after = keyed_count_below(&module->frames, address + 1);
		frame = after ? &module->frames.items[after - 1] : NULL;
		if (!frame || !range_holds(frame->address, frame->size, address))
			return go_frame_offset(module, address, offset_ret);
		load_rows(module, frame);
	}
	size_t after = keyed_count_below(&module->last_rows, address + 1);
	if (!after)
		return FRAME_UNKNOWN;
	*offset_ret = module->last_rows.items[after - 1].offset;
	return module->last_rows.items[after - 1].kind;
}
