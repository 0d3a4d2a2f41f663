// Chooses the description of a variable that holds at a moment, and finds frames.
#include "base/scoped.h"
#include "symbols/debug/internal.h"

const char OPTIMISED_OUT[] = "it is optimised out";
const char DAMAGED[] = "its debug information is damaged";

struct debug_value value_unavailable(const struct debug_type *type, const char *why)
{
	return (struct debug_value){ .type = type, .unavailable = why };
}

static uint64_t capacity(const struct debug_piece *piece)
{
	if (piece->kind == PIECE_VECTOR)
		return VECTOR_BYTES;
	return piece->kind == PIECE_REGISTER || piece->kind == PIECE_VALUE ? WORD : UINT64_MAX;
}

struct debug_value value_from_pieces(struct debug *debug, const struct debug_type *type, piece_list *pieces)
{
	piece_list exact = { 0 };
	uint64_t offset = 0;
	bool has_any = false;
	vector_each(piece, pieces) {
		bool is_whole = pieces->count == 1 && piece->kind == PIECE_MEMORY;
		uint64_t size = MIN(piece->size, type->size - offset), held = MIN(size, capacity(piece));
		if (!size && !is_whole)
			continue;
		vector_push(&exact, (struct debug_piece){ piece->kind, piece->number, offset, held,
							  piece->expression });
		if (held < size)
			vector_push(&exact,
				    (struct debug_piece){ .offset = offset + held, .size = size - held });
		has_any |= piece->kind != PIECE_MISSING;
		offset += size;
	}
	vector_free(pieces);
	if (!has_any) {
		vector_free(&exact);
		return value_unavailable(type, type->size ? OPTIMISED_OUT : "its type has no known size");
	}
	if (offset < type->size)
		vector_push(&exact, (struct debug_piece){ .offset = offset, .size = type->size - offset });
	return (struct debug_value){ .type = type,
				     .location = { debug_keep(debug, exact.items), exact.count } };
}

struct debug_value value_in(struct debug *debug, const struct debug_type *type, struct debug_piece piece)
{
	piece_list pieces = { 0 };
	piece.size = type->size;
	vector_push(&pieces, piece);
	return value_from_pieces(debug, type, &pieces);
}

unsigned value_registers(const struct debug_value *value)
{
	unsigned registers = 0;
	for (size_t i = 0; i < value->location.count; i++) {
		const struct debug_piece *piece = &value->location.pieces[i];
		registers |= piece->kind == PIECE_VECTOR     ? VECTOR_BIT(piece->number)
			     : piece->kind == PIECE_REGISTER ? GPR_BIT(piece->number)
							     : expression_registers(piece->expression);
	}
	return registers;
}

struct descriptions {
	struct description current;
	ptrdiff_t next;
	Dwarf_Addr base;
	struct cursor views; // a pair for each entry of the list
};

static struct cursor views_of(Dwarf_Die *variable)
{
	Dwarf_Attribute found;
	Dwarf_Half version = 0;
	if (!dwarf_attr(variable, DW_AT_GNU_locviews, &found) || found.form != DW_FORM_sec_offset)
		return (struct cursor){ .failed = true };
	uint8_t unit_type = 0, offset_size = 0;
	dwarf_cu_info(found.cu, &version, &unit_type, NULL, NULL, NULL, NULL, &offset_size);
	Dwarf_Word offset;
	if (dwarf_formudata(&found, &offset) != 0)
		return (struct cursor){ .failed = true };
	// In a split file they count from the end of the section's header.
	if (version >= 5 && unit_type == DW_UT_split_compile)
		offset += offset_size == WORD ? 20 : 12;
	Elf *elf = dwarf_getelf(dwarf_cu_getdwarf(found.cu));
	return cursor_after(elf_section(elf, version >= 5 ? ".debug_loclists" : ".debug_loc"), offset);
}

static bool descriptions_begin(Dwarf_Die *variable, unsigned attribute, struct descriptions *all)
{
	*all = (struct descriptions){ .current.variable = *variable, .views.failed = true };
	if (!dwarf_attr(variable, attribute, &all->current.attribute))
		return false;
	// Go gives a global's address in a form that DWARF 4 has replaced by an equal one, and libdw refuses
	// it.
	Dwarf_Block block;
	if (all->current.attribute.form == DW_FORM_block1 &&
	    dwarf_formblock(&all->current.attribute, &block) == 0 && block.length == 1 + WORD &&
	    block.data[0] == DW_OP_addr)
		all->current.attribute.form = DW_FORM_exprloc;
	if (attribute == DW_AT_location)
		all->views = views_of(variable);
	return true;
}

static bool descriptions_next(struct descriptions *all)
{
	struct description *current = &all->current;
	all->next = dwarf_getlocations(&current->attribute, all->next, &all->base, &current->start.address,
				       &current->end.address, &current->operations, &current->count);
	if (all->next <= 0)
		return false;
	current->is_from_list = current->start.address != 0 || current->end.address != UINT64_MAX;
	// libdw shows a list's default entry as one that holds everywhere, though all the others overrule it.
	unsigned form = current->attribute.form;
	if (!current->is_from_list && (form == DW_FORM_sec_offset || form == DW_FORM_loclistx))
		return false;
	current->start.view = cursor_uleb(&all->views);
	current->end.view = cursor_uleb(&all->views);
	return true;
}

bool description_at(Dwarf_Die *variable, unsigned attribute, struct moment at, struct description *found_ret)
{
	struct descriptions all;
	if (!descriptions_begin(variable, attribute, &all))
		return false;
	while (descriptions_next(&all)) {
		if (!is_before(at, all.current.start) && is_before(at, all.current.end)) {
			*found_ret = all.current;
			return true;
		}
	}
	return false;
}

bool description_first(Dwarf_Die *variable, uint64_t from, struct description *found_ret)
{
	struct descriptions all;
	bool is_found = false;
	if (!descriptions_begin(variable, DW_AT_location, &all))
		return false;
	while (descriptions_next(&all)) {
		const struct description *current = &all.current;
		if (current->start.address < from && current->end.address <= from)
			continue;
		if (!is_found || is_before(current->start, found_ret->start))
			*found_ret = *current;
		is_found = true;
	}
	return is_found;
}

static struct debug_value constant_value(struct debug *debug, const struct debug_type *type,
					 Dwarf_Attribute *constant)
{
	Dwarf_Block block;
	Dwarf_Word number;
	piece_list pieces = { 0 };
	const char *text = dwarf_formstring(constant);
	if (text && type->kind == DEBUG_ARRAY) {
		push_constant_bytes(debug, &pieces, (const uint8_t *)text, strlen(text) + 1);
	} else if (dwarf_formblock(constant, &block) == 0) {
		push_constant_bytes(debug, &pieces, block.data, block.length);
	} else if (dwarf_formudata(constant, &number) == 0) {
		bool is_negative = (int64_t)number < 0 && constant->form != DW_FORM_udata && type->is_signed;
		uint64_t words[] = { number, is_negative ? UINT64_MAX : 0 };
		push_constant_bytes(debug, &pieces, (const uint8_t *)words, sizeof(words));
	}
	return value_from_pieces(debug, type, &pieces);
}

struct debug_value value_at(struct debug *debug, Dwarf_Die *variable, const struct viewpoint *viewpoint)
{
	const struct debug_type *type = type_of(debug, variable);
	struct description description;
	Dwarf_Attribute constant;
	if (description_at(variable, DW_AT_location, viewpoint->at, &description))
		return evaluate(debug, type, &description, viewpoint);
	if (dwarf_hasattr(variable, DW_AT_location))
		return value_unavailable(type, "it is optimised out at this place");
	if (dwarf_attr_integrate(variable, DW_AT_const_value, &constant))
		return constant_value(debug, type, &constant);
	return value_unavailable(type, OPTIMISED_OUT);
}

expression frame_address(struct debug *debug, uint64_t address)
{
	if (needs_building(&debug->built.eh_frame))
		debug->eh_frame = dwarf_getcfi_elf(debug->module->elf);
	scoped_memory Dwarf_Frame *frame = NULL;
	struct description rule = { 0 };
	// libdw is kept from a damaged entry; see symbols/frame_rules.h.
	bool is_sound = module_frame_offset(debug->module, address, &(int64_t){ 0 }) != FRAME_UNKNOWN;
	if (((!is_sound || dwarf_cfi_addrframe(debug->eh_frame, address, &frame) != 0) &&
	     dwarf_cfi_addrframe(dwarf_getcfi(debug->dwarf), address, &frame) != 0) ||
	    dwarf_frame_cfa(frame, &rule.operations, &rule.count) != 0)
		return NULL;
	return evaluate_address(debug, &rule, &(struct viewpoint){ .at.address = address });
}

int64_t frame_size(struct debug *debug, uint64_t address)
{
	const struct function *function = module_function_at(debug->module, address);
	if (!function || function == debug->measured.function)
		return function ? debug->measured.size : 0;
	int64_t size = 0, current = 0;
	uint64_t longest = 0, length = 0;
	for (uint64_t at = function->address; at < function->address + function->size; at++) {
		int64_t offset;
		enum frame_kind kind = module_frame_offset(debug->module, at, &offset);
		if (kind != FRAME_RSP) {
			size = FRAME_VARIES;
			break;
		}
		length = offset == current ? length + 1 : 1;
		current = offset;
		if (offset > WORD && length > longest) {
			longest = length;
			size = offset - WORD;
		}
	}
	debug->measured.function = function;
	debug->measured.size = size;
	return size;
}

bool is_outside_frame(struct debug *debug, uint64_t address)
{
	int64_t offset;
	return module_frame_offset(debug->module, address, &offset) == FRAME_RSP && offset == WORD &&
	       frame_size(debug, address) != 0;
}

bool assumes_frame(const struct description *description, Dwarf_Die *function)
{
	bool is_base_a_register = die_producer(function) == BY_LLVM;
	for (size_t i = 0; i < description->count; i++) {
		const Dwarf_Op *op = &description->operations[i];
		if (op->atom == DW_OP_breg6 || op->atom == DW_OP_breg7 ||
		    (op->atom == DW_OP_fbreg && is_base_a_register))
			return true;
	}
	return false;
}
