// The parameters and locals in scope at a site.
#include "base/table.h"
#include "symbols/debug/calls.h"

typedef VECTOR(struct debug_variable) variable_list;

static void add_children(Dwarf_Die *scope, int tag, die_list *children, bool is_pack)
{
	die_each_child(child, scope) {
		if (dwarf_tag(&child) == tag)
			vector_push(children, child);
		else if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack && !is_pack)
			add_children(&child, tag, children, true);
	}
}

void scope_members(Dwarf_Die *scope, int tag, die_list *members)
{
	Dwarf_Die origin = die_origin(*scope);
	size_t first = members->count;
	add_children(&origin, tag, members, false);
	if (origin.addr == scope->addr)
		return;
	size_t count = members->count - first, next = 0;
	die_list own = { 0 };
	add_children(scope, tag, &own, false);
	vector_each(copy, &own) {
		// They are mostly in the same order, so the search goes on from the last match.
		void *wanted = die_origin(*copy).addr;
		size_t tried = 0;
		while (tried < count && members->items[first + (next + tried) % count].addr != wanted)
			tried++;
		if (tried < count) {
			next = (next + tried) % count;
			members->items[first + next++] = *copy;
		} else {
			vector_push(members, *copy);
		}
	}
	vector_free(&own);
}

struct survey {
	struct debug *debug;
	struct site *site;
	struct viewpoint viewpoint;
	bool is_in_prologue, lacks_frame;
	const struct signature *signature; // NULL for an inlined copy
	variable_list variables;
};

static struct debug_value value_in_body(struct survey *survey, Dwarf_Die *variable, bool is_parameter)
{
	struct viewpoint *viewpoint = &survey->viewpoint;
	struct description description = { 0 };
	bool is_described = description_at(variable, DW_AT_location, viewpoint->at, &description);
	// An argument may be bound in a later view than that in which the inlined copy starts.
	if (!is_described && is_parameter && survey->site->public.kind == SITE_INLINED &&
	    description_first(variable, 0, &description) &&
	    description.start.address == viewpoint->at.address &&
	    description.start.view <= viewpoint->at.view + 1)
		return evaluate(survey->debug, type_of(survey->debug, variable), &description, viewpoint);

	struct debug_value value = value_at(survey->debug, variable, viewpoint);
	bool has_started = survey->site->public.kind == SITE_STATEMENT || is_parameter;
	if (!has_started && value_registers(&value))
		return value_unavailable(value.type, "it has no value yet at the start of its function");
	// A copy that is inlined at the very start of a function may have its argument in a register
	// throughout.
	bool is_passed = survey->site->public.kind == SITE_INLINED && value.location.count == 1 &&
			 value.location.pieces->kind == PIECE_REGISTER;
	if ((survey->is_in_prologue && !is_passed && !description.is_from_list && value_registers(&value)) ||
	    (survey->lacks_frame && is_described && assumes_frame(&description, viewpoint->function)))
		return value_unavailable(value.type,
					 "it is in the function's frame, which is not set up at this place");
	return value;
}

static struct debug_value parameter_value(struct survey *survey, Dwarf_Die *parameter, size_t index)
{
	const struct signature *signature = survey->signature;
	if (signature && index < signature->count && signature->arguments[index].misdescribed &&
	    !survey->viewpoint.is_entry)
		return value_unavailable(signature->arguments[index].value.type,
					 signature->arguments[index].misdescribed);
	if (!signature || !survey->viewpoint.is_entry)
		return value_in_body(survey, parameter, true);
	// Statements that need no code may have changed it, but then it has a list of locations.
	struct description description;
	if (survey->site->public.kind == SITE_STATEMENT && !survey->is_in_prologue &&
	    (!description_first(parameter, 0, &description) || description.is_from_list))
		return value_in_body(survey, parameter, true);
	return index < signature->count ? signature->arguments[index].value
					: value_unavailable(type_of(survey->debug, parameter),
							    "the function has too many parameters");
}

static void add_members(struct survey *survey, Dwarf_Die *scope, int tag)
{
	die_list members = { 0 };
	scope_members(scope, tag, &members);
	vector_each(member, &members) {
		bool is_parameter = tag == DW_TAG_formal_parameter;
		struct debug_variable variable = { .name = dwarf_diename(member),
						   .is_parameter = is_parameter };
		// Go lists a function's results among its parameters.
		if (!variable.name || dwarf_hasattr(member, DW_AT_declaration) ||
		    die_flag(member, DW_AT_variable_parameter) ||
		    (!is_parameter && die_flag(member, DW_AT_artificial) &&
		     strncmp(variable.name, "__", 2) == 0))
			continue;
		variable.value = is_parameter
					 ? parameter_value(survey, member, (size_t)(member - members.items))
					 : value_in_body(survey, member, false);
		vector_push(&survey->variables, variable);
	}
	vector_free(&members);
}

static void drop_shadowed(variable_list *variables)
{
	htab_t seen = table_of_texts(variables->count, NULL);
	size_t kept = variables->count;
	for (size_t i = variables->count; i--;) {
		void **slot = htab_find_slot(seen, variables->items[i].name, INSERT);
		if (!*slot)
			variables->items[--kept] = variables->items[i];
		*slot = (void *)variables->items[i].name;
	}
	htab_delete(seen);
	variables->count -= kept;
	memmove(variables->items, variables->items + kept, variables->count * sizeof(*variables->items));
}

static void survey_site(struct debug *debug, struct site *site)
{
	struct copy *copy = &site->copy;
	struct moment here = { site->public.address, site->view }, entry;
	struct survey survey = { .debug = debug, .site = site, .viewpoint = { &copy->outer, here, false } };
	bool has_entry = die_start(debug, &copy->outer, &entry);
	if (has_entry && here.address >= entry.address) {
		struct moment body = body_start(&copy->outer, entry.address);
		survey.viewpoint.is_entry = here.address == entry.address;
		survey.is_in_prologue = here.address < body.address ||
					(here.address == entry.address && here.view < body.view);
	}
	if (has_entry && copy->die.addr == copy->outer.addr)
		survey.signature = signature_of(debug, &copy->outer, entry.address);
	survey.lacks_frame = site->public.kind == SITE_ENTRY || is_outside_frame(debug, here.address);

	vector_reserve(&survey.variables, 1);
	add_members(&survey, &copy->die, DW_TAG_formal_parameter);
	die_list scopes = { 0 };
	scopes_at(copy->die, here.address, &scopes);
	vector_each(scope, &scopes) {
		if (scope != scopes.items &&
		    (site->public.kind != SITE_STATEMENT || dwarf_tag(scope) == DW_TAG_inlined_subroutine))
			break;
		add_members(&survey, scope, DW_TAG_variable);
	}
	vector_free(&scopes);
	drop_shadowed(&survey.variables);
	site->variables = debug_keep(debug, survey.variables.items);
	site->variable_count = survey.variables.count;
}

bool debug_variables(struct debug *debug, const struct debug_site *site,
		     const struct debug_variable **variables_ret, size_t *count_ret, struct error *err)
{
	if (!debug_require(debug, err))
		return false;
	struct site *whole = (struct site *)site;
	if (!whole->variables)
		survey_site(debug, whole);
	*variables_ret = whole->variables;
	*count_ret = whole->variable_count;
	return true;
}
