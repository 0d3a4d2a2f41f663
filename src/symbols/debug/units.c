// Finds the unit and the function at an address. A unit's entries are walked once, when first needed.
#include <inttypes.h>

#include "base/scoped.h"
#include "base/text.h"
#include "symbols/debug/internal.h"

bool die_number(Dwarf_Die *die, unsigned attribute, uint64_t *number_ret)
{
	Dwarf_Attribute found;
	return dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), number_ret) == 0;
}

bool die_flag(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;
	bool flag;
	return dwarf_formflag(dwarf_attr_integrate(die, attribute, &found), &flag) == 0 && flag;
}

bool die_follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *other_ret)
{
	Dwarf_Attribute found;
	return dwarf_formref_die(dwarf_attr_integrate(die, attribute, &found), other_ret) != NULL;
}

// dwarf_decl_file does not take file 0, which DWARF 5 allows.
const char *die_file(Dwarf_Die *die)
{
	Dwarf_Attribute found;
	Dwarf_Word index;
	Dwarf_Die unit;
	Dwarf_Files *files;
	if (dwarf_formudata(dwarf_attr_integrate(die, DW_AT_decl_file, &found), &index) != 0 ||
	    !dwarf_cu_die(found.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
	    dwarf_getsrcfiles(&unit, &files, NULL) != 0)
		return "";
	const char *file = dwarf_filesrc(files, index, NULL, NULL);
	return file ? file : "";
}

unsigned die_line(Dwarf_Die *die)
{
	uint64_t line;
	return die_number(die, DW_AT_decl_line, &line) ? (unsigned)line : 0;
}

Dwarf_Die die_origin(Dwarf_Die die)
{
	Dwarf_Attribute found;
	Dwarf_Die origin;
	for (int depth = 0; depth < MOST_NESTING; depth++) {
		if (!dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &found), &origin))
			break;
		die = origin;
	}
	return die;
}

bool die_start(struct debug *debug, Dwarf_Die *die, struct moment *start_ret)
{
	Dwarf_Attribute found;
	Dwarf_Addr base, first = 0, end;
	*start_ret = (struct moment){ 0 };
	// The part with the entry is listed first, even where a cold part lies below it.
	bool has_code = dwarf_ranges(die, 0, &base, &first, &end) > 0 || dwarf_lowpc(die, &first) == 0;
	if (dwarf_attr(die, DW_AT_entry_pc, &found)) {
		Dwarf_Word offset;
		if (dwarf_formaddr(&found, &start_ret->address) != 0) {
			if (!has_code || dwarf_formudata(&found, &offset) != 0)
				return false;
			start_ret->address = first + offset;
		}
		dwarf_formudata(dwarf_attr(die, DW_AT_GNU_entry_view, &found), &start_ret->view);
	} else if (has_code) {
		start_ret->address = first;
	} else {
		return false;
	}
	return module_code_section_at(debug->module, start_ret->address) != NULL;
}

enum producer die_producer(Dwarf_Die *die)
{
	Dwarf_Die unit;
	Dwarf_Attribute found;
	const char *text = dwarf_diecu(die, &unit, NULL, NULL)
				   ? dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_producer, &found))
				   : NULL;
	if (!text)
		return BY_OTHER;
	if (strncmp(text, "GNU ", 4) == 0)
		return BY_GCC;
	if (strncmp(text, "Go ", 3) == 0)
		return BY_GO;
	return strstr(text, "clang") || strstr(text, "rustc") ? BY_LLVM : BY_OTHER;
}

enum family die_family(Dwarf_Die *die)
{
	enum { LANGUAGE_CXX_17 = 0x2a, LANGUAGE_CXX_20 = 0x2b, LANGUAGE_CXX_23 = 0x3a };
	enum { LANGUAGE_C_17 = 0x2c, LANGUAGE_C_23 = 0x3e };
	Dwarf_Die unit;
	switch (dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1) {
	case DW_LANG_C:
	case DW_LANG_C89:
	case DW_LANG_C99:
	case DW_LANG_C11:
	case LANGUAGE_C_17:
	case LANGUAGE_C_23:
		return FAMILY_C;
	case DW_LANG_C_plus_plus:
	case DW_LANG_C_plus_plus_03:
	case DW_LANG_C_plus_plus_11:
	case DW_LANG_C_plus_plus_14:
	case LANGUAGE_CXX_17:
	case LANGUAGE_CXX_20:
	case LANGUAGE_CXX_23:
		return FAMILY_CXX;
	case DW_LANG_Rust:
		return FAMILY_RUST;
	default:
		return FAMILY_OTHER;
	}
}

// Leaves out what the linker discarded, whose addresses are meaningless.
static void add_spans(struct debug *debug, span_list *spans, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;
	for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
		if (start < end && module_code_section_at(debug->module, start))
			vector_push(spans, (struct span){ start, end - start, *die });
	}
}

const struct span *span_at(const span_list *spans, uint64_t address)
{
	size_t before = keyed_count_below(spans, address + 1);
	if (!before)
		return NULL;
	// Where the linker merged equal functions, it kept the first.
	const struct span *span = &spans->items[keyed_count_below(spans, spans->items[before - 1].address)];
	for (; span < spans->items + before; span++) {
		if (range_holds(span->address, span->size, address))
			return span;
	}
	return NULL;
}

static void list_units(struct debug *debug, Dwarf *dwarf)
{
	Dwarf_Die die;
	for (Dwarf_CU *unit = NULL;
	     dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0;) {
		if (!die.addr)
			continue;
		vector_push(&debug->unit_dies, die);
		add_spans(debug, &debug->unit_spans, &die);
	}
}

// .debug_aranges would do for GCC's units, but clang writes none, and a module may have both.
const die_list *debug_units(struct debug *debug)
{
	if (needs_building(&debug->built.units)) {
		list_units(debug, debug->dwarf);
		list_units(debug, debug->shared);
		keyed_sort(&debug->unit_spans);
	}
	return &debug->unit_dies;
}

static bool is_skeleton(Dwarf_Die *die)
{
	uint8_t type;
	return dwarf_cu_info(die->cu, NULL, &type, NULL, NULL, NULL, NULL, NULL) == 0 &&
	       type == DW_UT_skeleton;
}

struct unit *unit_of(struct debug *debug, Dwarf_Die *die)
{
	struct unit *unit = map_get(debug->units, (uintptr_t)die->cu);
	if (unit)
		return unit;
	Dwarf_Die split = { 0 };
	if (is_skeleton(die))
		dwarf_cu_info(die->cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
	if (split.addr && !is_skeleton(&split)) {
		unit = unit_of(debug, &split);
	} else {
		unit = allocate(1, sizeof(*unit));
		dwarf_diecu(die, &unit->die, NULL, NULL);
		vector_push(&debug->indexed, unit);
	}
	map_put(debug->units, (uintptr_t)die->cu, unit);
	return unit;
}

// `outer` is the function with code that the parent lies in, if any.
static void walk_code(struct debug *debug, struct unit *unit, Dwarf_Die *parent, Dwarf_Die *outer,
		      bool has_methods, int depth)
{
	if (depth > MOST_NESTING)
		return;
	die_each_child(child, parent) {
		switch (dwarf_tag(&child)) {
		case DW_TAG_subprogram: {
			if (dwarf_hasattr(&child, DW_AT_declaration) && !has_methods)
				break;
			size_t known = unit->functions.count;
			add_spans(debug, &unit->functions, &child);
			if (!outer && !dwarf_hasattr(&child, DW_AT_declaration))
				vector_push(&unit->sources, child);
			walk_code(debug, unit, &child, unit->functions.count > known ? &child : NULL,
				  has_methods, depth + 1);
			break;
		}
		case DW_TAG_inlined_subroutine:
			if (outer)
				vector_push(&unit->inlined, (struct copy){ child, *outer });
			walk_code(debug, unit, &child, outer, has_methods, depth + 1);
			break;
		case DW_TAG_structure_type:
		case DW_TAG_class_type:
		case DW_TAG_union_type:
		case DW_TAG_enumeration_type:
			if (has_methods)
				walk_code(debug, unit, &child, outer, has_methods, depth + 1);
			break;
		case DW_TAG_lexical_block:
		case DW_TAG_try_block:
		case DW_TAG_catch_block:
		case DW_TAG_namespace:
		case DW_TAG_module:
			walk_code(debug, unit, &child, outer, has_methods, depth + 1);
			break;
		default:
			break;
		}
	}
}

struct unit *unit_with_code(struct debug *debug, Dwarf_Die *die)
{
	struct unit *unit = unit_of(debug, die);
	if (needs_building(&unit->built.code)) {
		walk_code(debug, unit, &unit->die, NULL, die_family(&unit->die) != FAMILY_C, 0);
		keyed_sort(&unit->functions);
	}
	return unit;
}

static bool fail_for_split(struct debug *debug, Dwarf_Die *skeleton, struct error *err)
{
	Dwarf_Attribute found;
	const char *name = dwarf_formstring(dwarf_attr(skeleton, DW_AT_dwo_name, &found));
	if (!name)
		name = dwarf_formstring(dwarf_attr(skeleton, DW_AT_GNU_dwo_name, &found));
	scoped_memory char *package = text_format("%s.dwp", debug->module->path);
	if (access(package, F_OK) == 0)
		return fail(err,
			    "%s is a .dwp package, which Stylet does not read; keep the .dwo files, such as "
			    "%s, where the compiler wrote them",
			    package, name ? name : "this one");
	return fail(err,
		    "part of the debug information for %s is in %s, which is missing or from another build",
		    debug->module->path, name ? name : "a .dwo file");
}

bool debug_function_at(struct debug *debug, uint64_t address, Dwarf_Die *function_ret, struct error *err)
{
	if (!debug_require(debug, err))
		return false;
	const struct span *span = span_at(&debug->unit_spans, address);
	if (span) {
		Dwarf_Die die = span->die;
		struct unit *unit = unit_with_code(debug, &die);
		if (is_skeleton(&unit->die))
			return fail_for_split(debug, &unit->die, err);
		span = span_at(&unit->functions, address);
	}
	if (!span)
		return fail(err, "the debug information of %s describes no function at 0x%" PRIx64,
			    debug->module->path, address);
	*function_ret = span->die;
	return true;
}

static bool find_inner_scope(Dwarf_Die *parent, uint64_t address, die_list *scopes, int depth)
{
	if (depth > MOST_NESTING)
		return false;
	die_each_child(child, parent) {
		int tag = dwarf_tag(&child);
		if (tag != DW_TAG_lexical_block && tag != DW_TAG_inlined_subroutine &&
		    tag != DW_TAG_try_block && tag != DW_TAG_catch_block)
			continue;
		// A block without addresses only groups others.
		bool has_code = dwarf_hasattr(&child, DW_AT_low_pc) || dwarf_hasattr(&child, DW_AT_ranges);
		if (has_code && dwarf_haspc(&child, address) != 1)
			continue;
		vector_push(scopes, child);
		if (find_inner_scope(&child, address, scopes, depth + 1) || has_code)
			return true;
		scopes->count--;
	}
	return false;
}

void scopes_at(Dwarf_Die function, uint64_t address, die_list *scopes)
{
	vector_push(scopes, function);
	find_inner_scope(&function, address, scopes, 0);
}
