// Types, each made once. What a pointer points at, and a structure's members, are made when asked for.
#include "base/scoped.h"
#include "symbols/debug/internal.h"

enum { MOST_MEMBERS_SEARCHED = 100000, MOST_MEMBERS_LISTED = 40 };

static const uint64_t LARGEST_TYPE = 1ULL << 47;

struct type {
	struct debug_type public;
	Dwarf_Die die; // without typedefs and qualifiers; zeroed if no entry describes it
	const struct debug_type *target, *pointer;
	bool has_parts;
	void *parts; // members or enumerators
	size_t part_count;
};

static struct type *new_type(struct debug *debug, struct debug_type public)
{
	struct type *type = debug_new(debug, struct type);
	type->public = public;
	return type;
}

static const struct debug_type *damaged_type(struct debug *debug)
{
	return &new_type(debug, (struct debug_type){ .kind = DEBUG_OPAQUE, .name = "?" })->public;
}

bool type_die(const struct debug_type *type, Dwarf_Die *die_ret)
{
	*die_ret = ((const struct type *)type)->die;
	return die_ret->addr != NULL;
}

const struct debug_type *type_for_number(struct debug *debug, unsigned size, bool is_signed, bool is_float)
{
	const char *name = size == 1 ? "char" : size == 2 ? "short" : size == 4 ? "int" : "long";
	if (is_float)
		name = size == 4 ? "float" : "double";
	else if (!is_signed)
		name = debug_text(debug, "unsigned %s", name);
	return &new_type(debug, (struct debug_type){ .kind = is_float ? DEBUG_FLOAT : DEBUG_INTEGER,
						     .name = name,
						     .size = size,
						     .is_signed = is_signed,
						     .is_character = size == 1 })
			->public;
}

static void describe_base(struct debug_type *type, Dwarf_Die *die)
{
	uint64_t encoding = 0;
	die_number(die, DW_AT_encoding, &encoding);
	const char *name = dwarf_diename(die);
	type->is_signed =
		encoding == DW_ATE_signed || encoding == DW_ATE_signed_char || encoding == DW_ATE_float;
	type->is_character =
		type->size == 1 && (encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char);
	if (!type->size || type->size > VECTOR_BYTES || (type->size & (type->size - 1)))
		return;
	if (encoding == DW_ATE_float) {
		type->kind = DEBUG_FLOAT;
		type->is_x87 = type->size > WORD && !(name && strstr(name, "128"));
	} else if (encoding == DW_ATE_boolean) {
		type->kind = DEBUG_BOOLEAN;
	} else if (type->is_signed || type->is_character || encoding == DW_ATE_unsigned ||
		   encoding == DW_ATE_UTF) {
		type->kind = DEBUG_INTEGER;
	}
}

static const struct debug_type *make_type(struct debug *debug, Dwarf_Die *die, int depth);

static const struct debug_type *inner_type(struct debug *debug, Dwarf_Die *die, int depth)
{
	Dwarf_Die inner;
	if (die_follow(die, DW_AT_type, &inner))
		return make_type(debug, &inner, depth + 1);
	return dwarf_hasattr_integrate(die, DW_AT_type) ? damaged_type(debug) : make_type(debug, NULL, depth);
}

static void describe_enum(struct debug *debug, struct type *type, int depth)
{
	uint64_t encoding;
	if (dwarf_hasattr(&type->die, DW_AT_type)) {
		const struct debug_type *base = inner_type(debug, &type->die, depth);
		type->public.is_signed = base->is_signed;
		type->public.size = type->public.size ? type->public.size : base->size;
	} else {
		type->public.is_signed =
			!die_number(&type->die, DW_AT_encoding, &encoding) || encoding == DW_ATE_signed;
	}
	uint64_t size = type->public.size;
	if (size && size <= VECTOR_BYTES && !(size & (size - 1)))
		type->public.kind = DEBUG_ENUM;
}

static void describe_array(struct debug *debug, struct type *type, int depth)
{
	uint64_t counts[MOST_DIMENSIONS];
	const struct debug_type *element = inner_type(debug, &type->die, depth);
	const char *element_name = element->name, *suffix = "";
	for (size_t i = array_dimensions(&type->die, counts); i--;) {
		struct type *array = type;
		if (i) {
			suffix = debug_text(debug, "[%.0llu]%s", (unsigned long long)counts[i], suffix);
			array = new_type(debug,
					 (struct debug_type){
						 .name = debug_text(debug, "%s %s", element_name, suffix) });
		}
		array->public.kind = DEBUG_ARRAY;
		array->public.count = counts[i];
		// A vector may be padded, and then states its size.
		if (!array->public.size && element->size && counts[i] <= LARGEST_TYPE / element->size)
			array->public.size = counts[i] * element->size;
		array->target = element;
		element = &array->public;
	}
}

static void describe(struct debug *debug, struct type *type, int depth)
{
	struct debug_type *facts = &type->public;
	int tag = dwarf_tag(&type->die);
	bool is_aggregate =
		tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
	if (is_aggregate && dwarf_hasattr(&type->die, DW_AT_declaration))
		facts->is_incomplete = !find_definition(debug, &type->die, &type->die);
	if (!die_number(&type->die, DW_AT_byte_size, &facts->size) || facts->size > LARGEST_TYPE)
		facts->size = 0;
	uint64_t order;
	facts->is_big_endian = die_number(&type->die, DW_AT_endianity, &order) && order == DW_END_big;
	if (is_aggregate) {
		facts->kind = tag == DW_TAG_union_type ? DEBUG_UNION : DEBUG_STRUCT;
	} else if (tag == DW_TAG_base_type) {
		describe_base(facts, &type->die);
	} else if (tag == DW_TAG_enumeration_type) {
		describe_enum(debug, type, depth);
	} else if (tag == DW_TAG_array_type) {
		describe_array(debug, type, depth);
	} else if (tag == DW_TAG_subroutine_type) {
		facts->kind = DEBUG_FUNCTION;
	} else if (tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type) {
		facts->kind = DEBUG_REFERENCE;
		facts->size = WORD;
	} else if (tag == DW_TAG_pointer_type ||
		   (tag == DW_TAG_unspecified_type && die_family(&type->die) == FAMILY_CXX)) {
		facts->kind = DEBUG_POINTER;
		facts->size = WORD;
	}
}

// Among the typedefs and qualifiers that lead to `peeled`.
static bool is_atomic(Dwarf_Die die, const Dwarf_Die *peeled)
{
	for (int depth = 0; depth < MOST_NESTING && die.addr != peeled->addr; depth++)
		if (dwarf_tag(&die) == DW_TAG_atomic_type || !die_follow(&die, DW_AT_type, &die))
			break;
	return dwarf_tag(&die) == DW_TAG_atomic_type;
}

static const struct debug_type *make_type(struct debug *debug, Dwarf_Die *die, int depth)
{
	uintptr_t key = die ? (uintptr_t)die->addr : 0;
	struct type *type = map_get(debug->types, key);
	if (type)
		return &type->public;
	if (depth > MOST_NESTING)
		return damaged_type(debug);
	type = new_type(debug,
			(struct debug_type){ .kind = DEBUG_OPAQUE, .name = type_spelling(debug, die) });
	int peeled = die ? dwarf_peel_type(die, &type->die) : 1;
	type->public.is_atomic = peeled == 0 && is_atomic(*die, &type->die);
	if (peeled == 0 && dwarf_hasattr(&type->die, DW_AT_signature))
		die_follow(&type->die, DW_AT_signature, &type->die);
	if (peeled == 0)
		describe(debug, type, depth);
	else
		type->die = (Dwarf_Die){ 0 };
	if (peeled == 1)
		type->public.kind = DEBUG_VOID;
	// Only now, so that a damaged array cannot become its own element.
	map_put(debug->types, key, type);
	return &type->public;
}

const struct debug_type *type_from(struct debug *debug, Dwarf_Die *type)
{
	return make_type(debug, type, 0);
}

const struct debug_type *type_of(struct debug *debug, Dwarf_Die *die)
{
	return inner_type(debug, die, 0);
}

const struct debug_type *debug_target(struct debug *debug, const struct debug_type *type)
{
	struct type *whole = (struct type *)type;
	if (!whole->target) {
		bool points = type->kind == DEBUG_POINTER || type->kind == DEBUG_REFERENCE;
		whole->target = points ? type_of(debug, &whole->die) : type_from(debug, NULL);
	}
	return whole->target;
}

const struct debug_type *debug_pointer_to(struct debug *debug, const struct debug_type *type)
{
	struct type *whole = (struct type *)type;
	if (!whole->pointer) {
		const char *name =
			debug_text(debug, "%s%s*", type->name, type->kind == DEBUG_POINTER ? "" : " ");
		struct type *pointer = new_type(
			debug, (struct debug_type){ .kind = DEBUG_POINTER, .name = name, .size = WORD });
		pointer->target = type;
		whole->pointer = &pointer->public;
	}
	return whole->pointer;
}

const struct debug_type *debug_type_of_size(struct debug *debug, uint64_t size)
{
	if (size == 1 || size == 2 || size == 4 || size == 8)
		return type_for_number(debug, (unsigned)size, true, false);
	struct type *bytes =
		new_type(debug, (struct debug_type){ .kind = DEBUG_ARRAY,
						     .name = debug_text(debug, "uint8_t [%lu]", size),
						     .size = size,
						     .count = size });
	bytes->target = type_for_number(debug, 1, false, false);
	return &bytes->public;
}

static bool member_offset(Dwarf_Die *die, uint64_t *offset_ret)
{
	Dwarf_Attribute found;
	Dwarf_Op *operations;
	size_t count;
	*offset_ret = 0;
	if (!dwarf_attr(die, DW_AT_data_member_location, &found))
		return true;

	if (dwarf_formudata(&found, offset_ret) == 0)
		return true;
	if (dwarf_getlocation(&found, &operations, &count) != 0 || count != 1 ||
	    operations[0].atom != DW_OP_plus_uconst)
		return false;
	*offset_ret = operations[0].number;
	return true;
}

static bool place_bit_field(Dwarf_Die *die, uint64_t bits, struct debug_member *member)
{
	uint64_t position = 8 * member->offset, more, unit = member->type->size;
	if (die_number(die, DW_AT_data_bit_offset, &more)) {
		position += more;
	} else if (die_number(die, DW_AT_bit_offset, &more)) {
		// The older form counts from the highest bit of a storage unit, and may be negative.
		die_number(die, DW_AT_byte_size, &unit);
		position += 8 * unit - more - bits;
	}
	member->offset = position / 8;
	member->bit_offset = position % 8;
	member->bit_size = (uint8_t)bits;
	return bits && bits <= 64;
}

static struct debug_member read_member(struct debug *debug, const struct debug_type *whole, Dwarf_Die *die)
{
	struct debug_member member = { .name = dwarf_diename(die),
				       .type = type_of(debug, die),
				       .is_base = dwarf_tag(die) == DW_TAG_inheritance };
	if (member.is_base)
		member.name = member.type->name;
	uint64_t bits;
	if (!member_offset(die, &member.offset))
		member.unavailable = "its place is only known at run time, as that of a virtual base is";
	else if (die_number(die, DW_AT_bit_size, &bits) && !place_bit_field(die, bits, &member))
		member.unavailable = "it is a bit-field of more than 64 bits";
	else if (member.offset > whole->size)
		member.unavailable = DAMAGED;
	if (member.unavailable)
		member.offset = member.bit_offset = member.bit_size = 0;
	return member;
}

const struct debug_member *debug_members(struct debug *debug, const struct debug_type *type,
					 size_t *count_ret)
{
	struct type *whole = (struct type *)type;
	*count_ret = 0;
	if (type->kind != DEBUG_STRUCT && type->kind != DEBUG_UNION)
		return NULL;
	if (needs_building(&whole->has_parts)) {
		VECTOR(struct debug_member) members = { 0 };
		die_each_child(child, &whole->die) {
			int tag = dwarf_tag(&child);
			if ((tag == DW_TAG_member && !dwarf_hasattr(&child, DW_AT_declaration)) ||
			    tag == DW_TAG_inheritance)
				vector_push(&members, read_member(debug, type, &child));
			else if (tag == DW_TAG_variant_part)
				vector_push(&members, (struct debug_member){
							      .type = type_from(debug, NULL),
							      .unavailable = "variants are not supported" });
		}
		whole->parts = members.items ? debug_keep(debug, members.items) : NULL;
		whole->part_count = members.count;
	}
	*count_ret = whole->part_count;
	return whole->parts;
}

struct member_search {
	struct debug *debug;
	const char *name;
	int budget;
	VECTOR(const char *) seen;
};

static bool search_members(struct member_search *search, const struct debug_type *type,
			   struct debug_member *member_ret, int depth)
{
	size_t count;
	const struct debug_member *members = debug_members(search->debug, type, &count);
	for (size_t i = 0; i < count && search->budget-- > 0; i++) {
		if (members[i].name && strcmp(members[i].name, search->name) == 0) {
			*member_ret = members[i];
			return true;
		}
		if (members[i].name && !members[i].is_base)
			vector_push(&search->seen, members[i].name);
	}
	for (size_t i = 0; i < count && search->budget > 0 && depth < MOST_NESTING; i++) {
		if ((members[i].name && !members[i].is_base) ||
		    !search_members(search, members[i].type, member_ret, depth + 1))
			continue;
		member_ret->offset += members[i].offset;
		if (members[i].unavailable)
			member_ret->unavailable = members[i].unavailable;
		return true;
	}
	return false;
}

bool debug_find_member(struct debug *debug, const struct debug_type *type, const char *name,
		       struct debug_member *member_ret, struct error *err)
{
	if (type->is_incomplete)
		return fail(err, "%s is only declared here, and %s has no one definition of it", type->name,
			    debug->module->path);
	struct member_search search = { .debug = debug, .name = name, .budget = MOST_MEMBERS_SEARCHED };
	bool is_found = search_members(&search, type, member_ret, 0);
	scoped_memory char *list = text_copy("");
	for (size_t i = 0; !is_found && i < search.seen.count && i <= MOST_MEMBERS_LISTED; i++) {
		scoped_memory char *old = list;
		list = text_format("%s%s%s", old, i ? ", " : "; it has ",
				   i < MOST_MEMBERS_LISTED ? search.seen.items[i] : "...");
	}
	vector_free(&search.seen);
	return is_found || fail(err, "%s has no member '%s'%s", type->name, name, list);
}

const struct debug_enumerator *debug_enumerators(struct debug *debug, const struct debug_type *type,
						 size_t *count_ret)
{
	struct type *whole = (struct type *)type;
	*count_ret = 0;
	if (type->kind != DEBUG_ENUM)
		return NULL;
	if (needs_building(&whole->has_parts)) {
		VECTOR(struct debug_enumerator) enumerators = { 0 };
		die_each_child(child, &whole->die) {
			const char *name = dwarf_diename(&child);
			uint64_t value;
			if (dwarf_tag(&child) == DW_TAG_enumerator && name &&
			    die_number(&child, DW_AT_const_value, &value))
				vector_push(&enumerators,
					    (struct debug_enumerator){
						    name,
						    make_extended(debug, make_constant(debug, (int64_t)value),
								  type->size, type->is_signed)
							    ->value });
		}
		whole->parts = enumerators.items ? debug_keep(debug, enumerators.items) : NULL;
		whole->part_count = enumerators.count;
	}
	*count_ret = whole->part_count;
	return whole->parts;
}
