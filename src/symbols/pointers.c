// Ways into the code that no branch shows: landing pads and pointers in data. Also the loader's writes to
// code.
#include <dwarf.h>
#include <sys/param.h>

#include "symbols/internal.h"

// Told of each relocation: where it writes, and the address in this module that it writes there, or 0.
typedef void relocation_visitor(struct module *module, uint64_t place, uint64_t target);

static void add_if_code(const struct module *module, address_list *list, uint64_t address)
{
	if (module_code_section_at(module, address))
		vector_push(list, address);
}

static void add_landing_pads(struct module *module, const struct lsda *lsda)
{
	struct cursor in = module_cursor(module, lsda->address, UINT64_MAX);
	unsigned base_encoding = (unsigned)cursor_unsigned(&in, 1);
	uint64_t base = base_encoding == DW_EH_PE_omit ? lsda->function : cursor_encoded(&in, base_encoding);
	if (cursor_unsigned(&in, 1) != DW_EH_PE_omit)
		cursor_uleb(&in); // where the types are
	unsigned encoding = (unsigned)cursor_unsigned(&in, 1);
	uint64_t length = cursor_uleb(&in);
	in.left = MIN(in.left, length);
	while (in.left && !in.failed) {
		cursor_encoded(&in, encoding); // the calls' start
		cursor_encoded(&in, encoding); // and length
		uint64_t pad = cursor_encoded(&in, encoding);
		cursor_uleb(&in); // the action
		if (pad && !in.failed)
			add_if_code(module, &module->landing_pads, base + pad);
	}
}

const address_list *module_landing_pads(struct module *module)
{
	if (needs_building(&module->built.landing_pads)) {
		module_load_frames(module);
		vector_each(lsda, &module->lsdas)
			add_landing_pads(module, lsda);
		sort_without_repeats(&module->landing_pads);
	}
	return &module->landing_pads;
}

static uint64_t relocation_target(const struct module *module, const Elf64_Rela *relocation)
{
	Elf64_Sym symbol;
	switch (ELF64_R_TYPE(relocation->r_info)) {
	case R_X86_64_RELATIVE:
	case R_X86_64_IRELATIVE:
		return (uint64_t)relocation->r_addend;
	case R_X86_64_64:
	case R_X86_64_GLOB_DAT:
	case R_X86_64_JUMP_SLOT:
		if (!module_dynamic_symbol(module, ELF64_R_SYM(relocation->r_info), &symbol) ||
		    symbol.st_shndx == SHN_UNDEF)
			return 0;
		return symbol.st_value + (uint64_t)relocation->r_addend;
	default:
		return 0;
	}
}

static void visit_explicit(struct module *module, int table_tag, int size_tag, relocation_visitor *visit)
{
	struct cursor in = module_cursor(module, module->dynamic.standard[table_tag],
					 module->dynamic.standard[size_tag]);
	for (Elf64_Rela relocation; cursor_copy(&in, &relocation, sizeof(relocation));) {
		if (ELF64_R_TYPE(relocation.r_info) != R_X86_64_NONE)
			visit(module, relocation.r_offset, relocation_target(module, &relocation));
	}
}

// An even word of RELR is a place; an odd one is a bitmap of the 63 places that come next.
static void visit_packed(struct module *module, relocation_visitor *visit)
{
	struct cursor in =
		module_cursor(module, module->dynamic.standard[DT_RELR], module->dynamic.standard[DT_RELRSZ]);
	uint64_t next = 0;
	for (uint64_t word; cursor_copy(&in, &word, sizeof(word));) {
		bool is_bitmap = word & 1;
		uint64_t first = is_bitmap ? next : word;
		for (uint64_t bits = is_bitmap ? word >> 1 : 1; bits; bits &= bits - 1) {
			uint64_t place = first + 8 * (uint64_t)__builtin_ctzll(bits);
			visit(module, place, cursor_peek(module_cursor(module, place, 8), 0, 8));
		}
		next = first + (is_bitmap ? 63 * 8 : 8);
	}
}

static void visit_relocations(struct module *module, relocation_visitor *visit)
{
	visit_explicit(module, DT_RELA, DT_RELASZ, visit);
	visit_explicit(module, DT_JMPREL, DT_PLTRELSZ, visit);
	visit_packed(module, visit);
}

static void note_target(struct module *module, uint64_t place, uint64_t target)
{
	(void)place;
	if (target)
		add_if_code(module, &module->data_pointers, target);
}

static void note_place(struct module *module, uint64_t place, uint64_t target)
{
	(void)target;
	add_if_code(module, &module->text_relocations, place);
}

static void add_data_words(struct module *module)
{
	if (!module->code.count)
		return;
	const struct code_segment *first = module->code.items, *last = first + module->code.count - 1;
	uint64_t code_start = first->address, code_size = last->address + last->size - code_start;
	uint64_t done = 0;
	vector_each(section, &module->data_sections) {
		struct cursor in = module_cursor(module, section->address, section->size);
		cursor_skip(&in, ROUND_UP(MAX(in.address, done), 8) - in.address);
		for (uint64_t word; cursor_copy(&in, &word, sizeof(word));) {
			if (range_holds(code_start, code_size, word))
				add_if_code(module, &module->data_pointers, word);
		}
		done = MAX(done, in.address);
	}
}

const address_list *module_data_pointers(struct module *module)
{
	if (needs_building(&module->built.data_pointers)) {
		visit_relocations(module, note_target);
		if (module->facts.is_fixed)
			add_data_words(module);
		sort_without_repeats(&module->data_pointers);
	}
	return &module->data_pointers;
}

const address_list *module_text_relocations(struct module *module)
{
	if (needs_building(&module->built.text_relocations)) {
		visit_relocations(module, note_place);
		sort_without_repeats(&module->text_relocations);
	}
	return &module->text_relocations;
}
