// Spells a type as C would.
#include "base/scoped.h"
#include "symbols/debug/internal.h"

// Counts the entries that one name may still visit, since parameter lists make a tree of them.
struct speller {
	struct debug *debug;
	int budget;
};

static bool constant_bound(Dwarf_Die *range, unsigned attribute, uint64_t *bound_ret)
{
	Dwarf_Attribute found;
	unsigned form = dwarf_whatform(dwarf_attr_integrate(range, attribute, &found));
	return form != DW_FORM_exprloc && dwarf_formudata(&found, bound_ret) == 0;
}

size_t array_dimensions(Dwarf_Die *array, uint64_t counts[MOST_DIMENSIONS])
{
	size_t found = 0;
	die_each_child(range, array) {
		if (dwarf_tag(&range) != DW_TAG_subrange_type || found == MOST_DIMENSIONS)
			continue;
		uint64_t count = 0, last, first = 0;
		die_number(&range, DW_AT_lower_bound, &first);
		if (dwarf_hasattr(&range, DW_AT_count))
			constant_bound(&range, DW_AT_count, &count);
		else if (dwarf_hasattr(&range, DW_AT_upper_bound) &&
			 constant_bound(&range, DW_AT_upper_bound, &last))
			count = last - first + 1;
		counts[found++] = count > INT64_MAX ? 0 : count;
	}
	if (!found)
		counts[found++] = 0;
	return found;
}

static char *spell(struct speller *speller, Dwarf_Die *type, const char *declarator);

static char *spell_inner(struct speller *speller, Dwarf_Die *outer, const char *declarator)
{
	Dwarf_Die inner;
	return spell(speller, die_follow(outer, DW_AT_type, &inner) ? &inner : NULL, declarator);
}

static char *with_declarator(const char *keyword, const char *name, const char *declarator)
{
	return text_format("%s%s%s%s", keyword, name, *declarator ? " " : "", declarator);
}

// Takes the text, and gives a longer one.
static char *append(char *text, const char *first, const char *second)
{
	scoped_memory char *old = text;
	return text_format("%s%s%s", old, first, second);
}

static char *spell_derived(struct speller *speller, Dwarf_Die *type, const char *declarator)
{
	scoped_memory char *text =
		text_format(*declarator == '*' || *declarator == '&' ? "(%s)" : "%s", declarator);
	if (dwarf_tag(type) == DW_TAG_array_type) {
		uint64_t counts[MOST_DIMENSIONS];
		for (size_t i = 0, count = array_dimensions(type, counts); i < count; i++) {
			scoped_memory char *length = text_format("[%.0llu", (unsigned long long)counts[i]);
			text = append(text, length, "]");
		}
		return spell_inner(speller, type, text);
	}
	const char *separator = "(";
	die_each_child(parameter, type) {
		if (speller->budget <= 0)
			break;
		scoped_memory char *name = dwarf_tag(&parameter) == DW_TAG_formal_parameter
						   ? spell_inner(speller, &parameter, "")
						   : text_copy("...");
		text = append(text, separator, name);
		separator = ", ";
		speller->budget--;
	}
	text = append(text, *separator == '(' ? "(void" : "", ")");
	return spell_inner(speller, type, text);
}

static char *spell_qualified(struct speller *speller, Dwarf_Die *type, const char *word,
			     const char *declarator)
{
	Dwarf_Die inner;
	int tag = die_follow(type, DW_AT_type, &inner) ? dwarf_tag(&inner) : 0;
	// The elements carry the qualifier too.
	if (tag == DW_TAG_array_type)
		return spell(speller, &inner, declarator);
	if (tag == DW_TAG_pointer_type) {
		scoped_memory char *text = with_declarator("", word, declarator);
		return spell(speller, &inner, text);
	}
	scoped_memory char *rest = spell_inner(speller, type, declarator);
	return text_format("%s %s", word, rest);
}

static const char *keyword_for(Dwarf_Die *type)
{
	if (die_family(type) == FAMILY_CXX || die_family(type) == FAMILY_RUST)
		return "";
	switch (dwarf_tag(type)) {
	case DW_TAG_structure_type:
		return "struct ";
	case DW_TAG_union_type:
		return "union ";
	case DW_TAG_enumeration_type:
		return "enum ";
	default:
		return "";
	}
}

static char *spell(struct speller *speller, Dwarf_Die *type, const char *declarator)
{
	if (!type || speller->budget-- <= 0)
		return with_declarator("", type ? "..." : "void", declarator);
	Dwarf_Die full;
	if (dwarf_hasattr(type, DW_AT_signature) && die_follow(type, DW_AT_signature, &full))
		return spell(speller, &full, declarator);
	const char *name = die_qualified_name(speller->debug, type);
	if (name)
		return with_declarator(keyword_for(type), name, declarator);
	int tag = dwarf_tag(type);
	switch (tag) {
	case DW_TAG_pointer_type:
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
	case DW_TAG_ptr_to_member_type: {
		const char *sign = tag == DW_TAG_reference_type          ? "&"
				   : tag == DW_TAG_rvalue_reference_type ? "&&"
									 : "*";
		scoped_memory char *text = text_format("%s%s", sign, declarator);
		return spell_inner(speller, type, text);
	}
	case DW_TAG_array_type:
	case DW_TAG_subroutine_type:
		return spell_derived(speller, type, declarator);
	case DW_TAG_const_type:
		return spell_qualified(speller, type, "const", declarator);
	case DW_TAG_volatile_type:
		return spell_qualified(speller, type, "volatile", declarator);
	case DW_TAG_atomic_type:
		return spell_qualified(speller, type, "_Atomic", declarator);
	case DW_TAG_restrict_type:
		return spell_inner(speller, type, declarator);
	default:
		return with_declarator(keyword_for(type), "{...}", declarator);
	}
}

const char *type_spelling(struct debug *debug, Dwarf_Die *type)
{
	return debug_keep(debug, spell(&(struct speller){ debug, MOST_NESTING }, type, ""));
}
