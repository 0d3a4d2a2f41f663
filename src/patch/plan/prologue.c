#include "patch/plan/prologue.h"

#include "arch/x86_64/relocate.h"
#include "patch/analysis/references.h"

static bool find_prologue(struct code_map *map, const struct function *function, struct function *prologue)
{
	*prologue = (struct function){ .address = function->address };
	struct instruction i;
	while (prologue->size < JUMP_SIZE) {
		if (!code_decode(map, function_end(prologue), &i) || !falls_through(&i) || is_call(&i))
			return false;
		prologue->size += i.form.size;
	}
	return prologue->size < function->size;
}

static bool is_only_called(struct body *body)
{
	struct instruction source;
	vector_each(jump, &body->jumps_to_entry) {
		const struct function *caller = module_function_at(body->map->module, jump->source);
		bool is_tail_call = caller && caller->is_entry && caller->address != body->entry &&
				    references_show_function(body->map, caller);
		if (!is_tail_call && reference_confirm(body->map, jump, &source))
			return false;
	}
	return true;
}

static bool table_leads_into(struct code_map *map, uint64_t table, const struct function *function,
			     const struct function *prologue)
{
	uint64_t size;
	const uint8_t *bytes = module_bytes(map->module, table, &size);
	for (uint64_t at = 0; bytes && at + 4 <= size; at += 4) {
		uint64_t target = table + (uint64_t)signed_field(bytes + at, 4);
		if (target - prologue->address < prologue->size)
			return true;
		if (target - function->address <= function->size)
			continue;
		const struct function *other = module_function_at(map->module, target);
		if (!other || (other->is_entry && other->address != target))
			break;
	}
	return false;
}

// Tables of whole addresses are among the module's data pointers, so only one to the entry itself needs care.
static bool may_switch_into(struct code_map *map, const struct scanned_code *section,
			    const struct function *function, const struct function *prologue)
{
	size_t from = function->address - section->address;
	if (!scan_for_switch(section, from, from + function->size))
		return false;
	const uint64_t *pointer;
	if (addresses_within(module_data_pointers(map->module), function->address, function->address + 1,
			     &pointer))
		return true;
	const struct module_facts *facts = module_facts(map->module);
	sightings found = { 0 };
	scan_long_references(section, from, from + function->size, facts->start, facts->end, &found);
	bool may = false;
	struct instruction source;
	vector_each(sighting, &found) {
		if (may || sighting->kind != SIGHTED_OPERAND)
			continue;
		bool is_label = sighting->target - function->address < function->size;
		may = is_label ? reference_confirm(map, sighting, &source)
			       : table_leads_into(map, sighting->target, function, prologue);
	}
	vector_free(&found);
	return may;
}

bool prologue_analyze(struct body *body, struct code_map *map, const struct function *function,
		      struct function *prologue)
{
	const struct scanned_code *section = code_section_at(map, function->address);
	return section && function->is_entry &&
	       function->size <= section->size - (function->address - section->address) &&
	       find_prologue(map, function, prologue) && references_show_function(map, function) &&
	       !may_switch_into(map, section, function, prologue) && body_analyze(body, map, prologue, 0) &&
	       is_only_called(body);
}
