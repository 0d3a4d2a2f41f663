// Finds types and globals by name: in one unit if that is enough, or else in all.
#include <errno.h>

#include "base/scoped.h"
#include "symbols/debug/internal.h"

enum wanted { WANT_VARIABLE, WANT_TYPE, WANT_STRUCT, WANT_UNION, WANT_ENUM };

struct query {
	enum wanted wanted;
	const char *name;
	const char *file; // or NULL
	die_list found;
};

static bool is_aggregate(int tag)
{
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static bool is_named_type(int tag)
{
	return is_aggregate(tag) || tag == DW_TAG_enumeration_type || tag == DW_TAG_typedef ||
	       tag == DW_TAG_base_type;
}

static void walk_names(struct debug *debug, struct unit *unit, Dwarf_Die *parent, const char *prefix,
		       bool has_scopes, int depth)
{
	if (depth > MOST_NESTING)
		return;
	die_each_child(child, parent) {
		int tag = dwarf_tag(&child);
		Dwarf_Die imported;
		if (tag == DW_TAG_imported_unit && die_follow(&child, DW_AT_import, &imported))
			vector_push(&unit->imports, imported);
		if (prefix && (tag != DW_TAG_member || dwarf_hasattr(&child, DW_AT_declaration)))
			map_put(debug->prefixes, (uintptr_t)child.addr, prefix);
		if (tag == DW_TAG_variable || is_named_type(tag))
			vector_push(&unit->names, (struct named){ .die = child });
		bool is_scope =
			tag == DW_TAG_namespace || is_aggregate(tag) || tag == DW_TAG_enumeration_type;
		if (!has_scopes || !is_scope)
			continue;
		const char *name = dwarf_diename(&child);
		const char *inner = name ? debug_text(debug, "%s%s::", prefix ? prefix : "", name) : prefix;
		walk_names(debug, unit, &child, inner, has_scopes, depth + 1);
	}
}

static struct unit *unit_with_prefixes(struct debug *debug, Dwarf_Die *die)
{
	struct unit *unit = unit_of(debug, die);
	if (needs_building(&unit->built.prefixes))
		walk_names(debug, unit, &unit->die, NULL, die_family(&unit->die) != FAMILY_C, 0);
	return unit;
}

const char *die_qualified_name(struct debug *debug, Dwarf_Die *die)
{
	const char *name = dwarf_diename(die);
	Dwarf_Die declaration = die_origin(*die), earlier;
	if (!name || die_family(&declaration) == FAMILY_C)
		return name;
	if (die_follow(&declaration, DW_AT_specification, &earlier))
		declaration = earlier;
	unit_with_prefixes(debug, &declaration);
	const char *prefix = map_get(debug->prefixes, (uintptr_t)declaration.addr);
	return prefix ? debug_text(debug, "%s%s", prefix, name) : name;
}

static struct unit *unit_with_names(struct debug *debug, Dwarf_Die *die)
{
	struct unit *unit = unit_with_prefixes(debug, die);
	if (needs_building(&unit->built.names)) {
		vector_each(named, &unit->names) {
			named->name = die_qualified_name(debug, &named->die);
			named->hash = named->name ? htab_hash_string(named->name) : UINT64_MAX;
		}
		keyed_sort(&unit->names);
	}
	return unit;
}

static bool is_wanted(const struct query *query, Dwarf_Die *die)
{
	int tag = dwarf_tag(die);
	if (query->wanted == WANT_VARIABLE)
		return tag == DW_TAG_variable;
	if (dwarf_hasattr(die, DW_AT_declaration))
		return false;
	if (query->wanted == WANT_STRUCT)
		return tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
	if (query->wanted == WANT_TYPE)
		return is_named_type(tag);
	return tag == (query->wanted == WANT_UNION ? DW_TAG_union_type : DW_TAG_enumeration_type);
}

static bool is_in_file(Dwarf_Die *die, const char *glob)
{
	Dwarf_Die unit;
	const char *name = dwarf_diecu(die, &unit, NULL, NULL) ? dwarf_diename(&unit) : NULL;
	return (name && file_matches(glob, name)) || file_matches(glob, die_file(die));
}

static void search_list(struct query *query, const named_list *names)
{
	uint64_t hash = htab_hash_string(query->name);
	for (size_t i = keyed_count_below(names, hash); i < names->count && names->items[i].hash == hash;
	     i++) {
		struct named *named = &names->items[i];
		if (strcmp(named->name, query->name) == 0 && is_wanted(query, &named->die) &&
		    (!query->file || is_in_file(&named->die, query->file)))
			vector_push(&query->found, named->die);
	}
}

static void search_unit_and_imports(struct debug *debug, struct query *query, Dwarf_Die *die, int depth)
{
	struct unit *unit = unit_with_names(debug, die);
	if (depth > MOST_NESTING || unit->last_search == debug->searches)
		return;
	unit->last_search = debug->searches;
	search_list(query, &unit->names);
	vector_each(imported, &unit->imports)
		search_unit_and_imports(debug, query, imported, depth + 1);
}

static void search_near(struct debug *debug, struct query *query, const struct debug_site *near)
{
	if (!near)
		return;
	debug->searches++;
	// After link-time optimisation, the source file's unit is that of the origin.
	Dwarf_Die function = ((const struct site *)near)->copy.die, origin = die_origin(function);
	search_unit_and_imports(debug, query, &origin, 0);
	if (!query->found.count)
		search_unit_and_imports(debug, query, &function, 0);
}

static const named_list *all_names(struct debug *debug)
{
	if (needs_building(&debug->built.names)) {
		vector_each(die, debug_units(debug)) {
			const struct unit *unit = unit_with_names(debug, die);
			vector_each(named, &unit->names)
				vector_push(&debug->names, *named);
		}
		keyed_sort(&debug->names);
	}
	return &debug->names;
}

static void search_everywhere(struct debug *debug, struct query *query)
{
	search_list(query, all_names(debug));
}

// Files may each have a structure of their own under one name. Returns one that is unlike the first, or NULL.
static Dwarf_Die *rival_type(const die_list *found)
{
	Dwarf_Die *first = &found->items[0];
	vector_each(other, found) {
		if (dwarf_tag(other) != dwarf_tag(first))
			continue;
		Dwarf_Word size = 0, other_size = 0;
		dwarf_aggregate_size(first, &size);
		dwarf_aggregate_size(other, &other_size);
		if (size && other_size && size != other_size)
			return other;
		if (is_aggregate(dwarf_tag(first)) && die_line(other) != die_line(first))
			return other;
	}
	return NULL;
}

bool find_definition(struct debug *debug, Dwarf_Die *declaration, Dwarf_Die *definition_ret)
{
	struct query query = { .wanted =
				       dwarf_tag(declaration) == DW_TAG_union_type ? WANT_UNION : WANT_STRUCT,
			       .name = die_qualified_name(debug, declaration) };
	if (query.name)
		search_everywhere(debug, &query);
	bool is_found = query.found.count && !rival_type(&query.found);
	if (is_found)
		*definition_ret = query.found.items[0];
	vector_free(&query.found);
	return is_found;
}

// Cuts "@FILE" off a name.
static const char *take_file(char *name)
{
	char *at = strchr(name, '@');
	if (!at)
		return NULL;
	*at = 0;
	return at + 1;
}

static bool take_word(const char **text, const char *word)
{
	size_t length = strlen(word);
	if (strncmp(*text, word, length) != 0 || (*text)[length] != ' ')
		return false;
	*text += length + strspn(*text + length, " ");
	return true;
}

// Compilers spell these in different ways, and describe only those that are used.
static const struct debug_type *integer_called(struct debug *debug, const char *name)
{
	static const struct {
		const char *name;
		unsigned size;
	} integers[] = { { "char", 1 }, { "short", 2 },    { "short int", 2 }, { "int", 4 },
			 { "long", 8 }, { "long int", 8 }, { "long long", 8 }, { "long long int", 8 } };
	if (strcmp(name, "unsigned") == 0)
		return type_for_number(debug, 4, false, false);
	bool is_signed = take_word(&name, "signed") || !take_word(&name, "unsigned");
	for (size_t i = 0; i < COUNT(integers); i++) {
		if (strcmp(name, integers[i].name) == 0)
			return type_for_number(debug, integers[i].size, is_signed, false);
	}
	return NULL;
}

static bool find_named_type(struct debug *debug, const struct debug_site *near, struct query *query,
			    const struct debug_type **type_ret, struct error *err)
{
	if (!debug_require(debug, err))
		return false;
	search_near(debug, query, near);
	if (!query->found.count)
		search_everywhere(debug, query);
	if (!query->found.count)
		return fail(err, "%s defines no type '%s'", debug->module->path, query->name);
	Dwarf_Die *first = &query->found.items[0], *rival = rival_type(&query->found);
	if (rival)
		return fail(err, "there is a type '%s' in %s, and another in %s; choose with '%s@FILE'",
			    query->name, die_file(first), die_file(rival), query->name);
	*type_ret = type_from(debug, first);
	return true;
}

bool debug_find_type(struct debug *debug, const struct debug_site *near, const char *name,
		     const struct debug_type **type_ret, struct error *err)
{
	scoped_memory char *text = text_copy(name + strspn(name, " "));
	struct query query = { .wanted = WANT_TYPE, .name = text, .file = take_file(text) };
	unsigned stars = 0;
	for (size_t length = strlen(text); length && strchr("* ", text[length - 1]); text[--length] = 0)
		stars += text[length - 1] == '*';
	take_word(&query.name, "const");
	if (take_word(&query.name, "struct") || take_word(&query.name, "class"))
		query.wanted = WANT_STRUCT;
	else if (take_word(&query.name, "union"))
		query.wanted = WANT_UNION;
	else if (take_word(&query.name, "enum"))
		query.wanted = WANT_ENUM;

	*type_ret =
		strcmp(query.name, "void") == 0 ? type_from(debug, NULL) : integer_called(debug, query.name);
	bool is_found = *type_ret || find_named_type(debug, near, &query, type_ret, err);
	vector_free(&query.found);
	while (is_found && stars--)
		*type_ret = debug_pointer_to(debug, *type_ret);
	return is_found;
}

static bool has_value(Dwarf_Die *variable)
{
	return dwarf_hasattr(variable, DW_AT_location) ||
	       dwarf_hasattr_integrate(variable, DW_AT_const_value);
}

static Dwarf_Die *first_with_value(const die_list *variables)
{
	vector_each(variable, variables) {
		if (has_value(variable))
			return variable;
	}
	return NULL;
}

// Of a variable that is only declared, as one of another module is.
static struct debug_value declared_value(struct debug *debug, Dwarf_Die *variable)
{
	Dwarf_Attribute found;
	const char *symbol = dwarf_formstring(dwarf_attr_integrate(variable, DW_AT_linkage_name, &found));
	if (!symbol)
		symbol = dwarf_diename(variable);
	const struct debug_type *type = type_of(debug, variable);
	if (!symbol || !die_flag(variable, DW_AT_external) || !dwarf_hasattr(variable, DW_AT_declaration))
		return value_unavailable(type, OPTIMISED_OUT);
	expression address = symbol_address(debug, symbol, true);
	if (!address)
		return value_unavailable(type, "this module declares it, but does not define it");
	return value_in(debug, type, (struct debug_piece){ .kind = PIECE_MEMORY, .expression = address });
}

static bool same_place(const struct debug_value *a, const struct debug_value *b)
{
	return a->location.count && b->location.count &&
	       a->location.pieces[0].expression == b->location.pieces[0].expression;
}

static bool find_global(struct debug *debug, const struct debug_site *near, struct query *query,
			struct debug_value *value_ret, struct error *err)
{
	static const struct viewpoint anywhere;
	search_near(debug, query, near);
	Dwarf_Die *chosen = first_with_value(&query->found);
	if (chosen) {
		*value_ret = value_at(debug, chosen, &anywhere);
		return true;
	}
	// What the near file has under this name hides the statics of other files.
	bool is_near = query->found.count > 0;
	bool is_near_static = is_near && !die_flag(&query->found.items[0], DW_AT_external);
	search_everywhere(debug, query);
	if (!query->found.count)
		return fail(err, "%s has no global variable '%s'%s%s", debug->module->path, query->name,
			    query->file ? " in " : "", query->file ? query->file : "");
	Dwarf_Die *first = &query->found.items[0];
	vector_each(variable, &query->found) {
		bool is_same = is_near_static ? die_origin(*variable).addr == first->addr
					      : die_flag(variable, DW_AT_external);
		if (is_same && has_value(variable)) {
			*value_ret = value_at(debug, variable, &anywhere);
			return true;
		}
	}
	chosen = is_near ? NULL : first_with_value(&query->found);
	*value_ret = chosen ? value_at(debug, chosen, &anywhere) : declared_value(debug, first);
	vector_each(variable, &query->found) {
		if (!chosen || variable == chosen || !has_value(variable))
			continue;
		struct debug_value other = value_at(debug, variable, &anywhere);
		if (!same_place(value_ret, &other))
			return fail(err,
				    "there is a static '%s' in %s, and another in %s; choose with '%s@FILE'",
				    query->name, die_file(chosen), die_file(variable), query->name);
	}
	return true;
}

bool debug_global(struct debug *debug, const struct debug_site *near, const char *name,
		  struct debug_value *value_ret, struct error *err)
{
	if (!debug_require(debug, err))
		return false;
	scoped_memory char *text = text_copy(name);
	struct query query = { .wanted = WANT_VARIABLE, .name = text, .file = take_file(text) };
	bool is_found = find_global(debug, near, &query, value_ret, err);
	vector_free(&query.found);
	return is_found;
}

bool debug_constant(struct debug *debug, const char *name, struct debug_value *value_ret, struct error *err)
{
	const char *colon = strrchr(name, ':'), *plain = colon ? colon + 1 : name;
	const struct debug_enumerator *found = NULL;
	struct error lack;
	bool has_dwarf = debug_require(debug, &lack);
	for (size_t i = 0; has_dwarf && i < all_names(debug)->count; i++) {
		struct named *named = &debug->names.items[i];
		// Its scope is the enumeration's name, or for C++'s plain ones also the start of that.
		if (dwarf_tag(&named->die) != DW_TAG_enumeration_type ||
		    (colon && (!named->name || strncmp(named->name, name, (size_t)(colon - name) - 1) != 0)))
			continue;
		size_t count;
		const struct debug_enumerator *each =
			debug_enumerators(debug, type_from(debug, &named->die), &count);
		for (; count--; each++) {
			if (strcmp(each->name, plain) != 0)
				continue;
			if (found && found->value != each->value)
				return fail(err, "several enumerations have a '%s'; write its number", name);
			found = each;
		}
	}
	if (!found) {
		fail(err, "%s has no enumerator '%s'", debug->module->path, name);
		err->number = ENOENT;
		return false;
	}
	*value_ret = value_in(debug, debug_type_of_size(debug, WORD),
			      (struct debug_piece){ .kind = PIECE_VALUE,
						    .expression = make_constant(debug, found->value) });
	return true;
}
