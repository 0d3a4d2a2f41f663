// A probe's life: pending, in place, and out again as libraries come and go.
#include <string.h>
#include <unistd.h>

#include "client/host/core/host.h"
#include "client/host/engine.h"
#include "client/patching/engine.h"
#include "client/probes/lookup.h"
#include "client/probes/probe.h"
#include "process/mappings.h"

enum memory_kind { MEMORY_ABSENT, MEMORY_DATA, MEMORY_CODE };

static enum memory_kind memory_at(struct memory_view *memory, uint64_t address)
{
	struct error err;
	if (!memory->is_read)
		proc_mappings(gettid(), &memory->mappings, &err);
	memory->is_read = true;
	// Without /proc, as after a chroot, the client is taken at its word.
	if (!memory->mappings.count)
		return MEMORY_CODE;
	const struct mapping *mapping = mapping_at(&memory->mappings, address);
	return !mapping ? MEMORY_ABSENT : mapping->is_executable ? MEMORY_CODE : MEMORY_DATA;
}

static bool callbacks_can_run(const struct probe *probe, struct memory_view *memory)
{
	for (enum callback_role role = 0; role < CALLBACK_ROLES; role++)
		if (probe->callbacks[role] && memory_at(memory, probe->callbacks[role]) != MEMORY_CODE)
			return false;
	return true;
}

bool probe_admit(struct probe *probe, struct memory_view *memory)
{
	for (enum callback_role role = 0; role < CALLBACK_ROLES; role++) {
		uint64_t address = probe->callbacks[role];
		if (address && memory_at(memory, address) == MEMORY_ABSENT)
			return probe_fail(probe, DR_PROBE_STATUS_INVALID_VADDR,
					  "nothing is mapped at the callback, %#lx", address);
		const struct loaded_module *module = modules_holding(address);
		if (!module || module->is_private || module->is_program || client_holding(address) ||
		    probe->callback_library)
			continue;
		probe->callback_library = text_copy(module->path);
		probe->callback_start = module->start;
		probe->callback_end = module->end;
		probe->needs = NEEDS_ALL; // whatever it holds when it is loaded again
	}
	probe->status = DR_PROBE_STATUS_LIB_NOT_SEEN;
	return true;
}

void probe_remove(struct probe *probe)
{
	for (size_t i = 0; i < probe->placed; i++)
		sites_remove(&probe->placements.items[i]->action);
	probe->placed = 0;
}

static bool is_within_function(uint64_t address)
{
	const struct loaded_module *module = modules_holding(address);
	const struct function *function =
		module && module->file ? module_function_at(module->file, address - module->bias) : NULL;
	return function && function->address != address - module->bias;
}

static const char *place_at(struct probe *probe, uint64_t address)
{
	if (probe->callbacks[ON_RETURN] && is_within_function(address))
		return "no function starts there";
	if (probe->placed == probe->placements.count)
		vector_push(&probe->placements, allocate(1, sizeof(struct placement)));
	struct placement *placement = probe->placements.items[probe->placed];
	*placement = (struct placement){ .action = probe_action(probe), .probe = probe, .address = address };
	const char *obstacle = sites_add(address, &placement->action);
	placement->action.is_removed = obstacle;
	probe->placed += !obstacle;
	return obstacle;
}

// Of several functions, those that can be probed are.
static bool place_by_symbol(struct probe *probe)
{
	found_functions found = { 0 };
	lookup_functions(probe->module, probe->site.function, &found);
	if (!found.count)
		probe_fail(probe, DR_PROBE_STATUS_INVALID_FUNC, "%s has no function %s", probe->module->name,
			   probe->site.function);
	vector_each(function, &found) {
		const char *obstacle = place_at(probe, function->address);
		if (obstacle)
			probe_fail(probe, DR_PROBE_STATUS_UNSUPPORTED, "cannot probe %s: %s", function->name,
				   obstacle);
	}
	vector_free(&found);
	return probe->placed;
}

// An address in a module is kept as an offset, so that it follows the module and lands in no other.
static void tie_to_module(struct probe *probe)
{
	struct location *site = &probe->site;
	const struct loaded_module *module = modules_holding(site->number);
	if (module)
		*site = (struct location){ .kind = DR_PROBE_ADDR_LIB_OFFS,
					   .library = text_copy(module->path),
					   .number = site->number - module->start };
	probe->module = (struct loaded_module *)module;
}

static bool find_site(struct probe *probe, uint64_t *address_ret)
{
	const struct location *site = &probe->site;
	struct loaded_module *module = probe->module;
	if (site->kind == DR_PROBE_ADDR_EXP_FUNC) {
		*address_ret = modules_export(module, site->function);
		return *address_ret || probe_fail(probe, DR_PROBE_STATUS_INVALID_FUNC,
						  "%s does not export %s", module->name, site->function);
	}
	*address_ret = site->number + (module ? module->start : 0);
	return !module || site->number < module->end - module->start ||
	       probe_fail(probe, DR_PROBE_STATUS_INVALID_LIB_OFFS, "%s has no offset %#lx", module->name,
			  site->number);
}

// Sets the status if it cannot.
static bool place(struct probe *probe, struct memory_view *memory)
{
	if (probe->site.kind == STYLET_PROBE_ADDR_SYMBOL)
		return place_by_symbol(probe);
	uint64_t address;
	if (!find_site(probe, &address))
		return false;
	probe->status = DR_PROBE_STATUS_VADDR_NOT_EXEC;
	if (memory_at(memory, address) != MEMORY_CODE)
		return false;
	const char *obstacle = place_at(probe, address);
	return !obstacle ||
	       probe_fail(probe, DR_PROBE_STATUS_UNSUPPORTED, "cannot probe %#lx: %s", address, obstacle);
}

static bool is_under_cache(void)
{
	enum engine_choice choice = host.settings.options.engine;
	if (host.engine)
		return host.engine != &patch_engine;
	return choice == ENGINE_CACHE || (choice == ENGINE_AS_NEEDED && host.wants_cache);
}

bool probe_is_refused(const struct probe *probe)
{
	return probe->status < DR_PROBE_STATUS_VADDR_NOT_EXEC || probe->status == DR_PROBE_STATUS_UNSUPPORTED;
}

void probe_examine(struct probe *probe, struct memory_view *memory)
{
	if (probe_is_refused(probe) || probe->has_lost_callback)
		return;
	if (probe->site.kind == DR_PROBE_ADDR_VIRTUAL && !probe->placed)
		tie_to_module(probe);
	if (probe->site.kind != DR_PROBE_ADDR_VIRTUAL && !probe->module &&
	    !(probe->module = lookup_module(probe->site.library)))
		return;
	if (!callbacks_can_run(probe, memory)) {
		// A call of it may have faulted meanwhile, through no fault of its own.
		probe_remove(probe);
		__atomic_store_n(&probe->phase, PHASE_NOT_RUN, __ATOMIC_RELAXED);
		probe->status = DR_PROBE_STATUS_VADDR_NOT_EXEC;
		return;
	}
	enum probe_phase phase = __atomic_load_n(&probe->phase, __ATOMIC_RELAXED);
	if (phase == PHASE_FAULTED) {
		probe_remove(probe);
		probe_fail(probe, DR_PROBE_STATUS_ERROR, "its callback faulted");
	} else if (probe->placed || place(probe, memory)) {
		bool is_code = memory_at(memory, probe->placements.items[0]->address) == MEMORY_CODE;
		probe->status = !is_code ? DR_PROBE_STATUS_VADDR_NOT_EXEC
				: phase == PHASE_NOT_RUN && is_under_cache()
					? DR_PROBE_STATUS_WAITING_FOR_EXEC
					: DR_PROBE_STATUS_INJECTED;
	}
}

void probe_note_load(struct probe *probe, struct loaded_module *module, struct memory_view *memory)
{
	if (probe->has_lost_callback && strcmp(probe->callback_library, module->path) == 0) {
		for (enum callback_role role = 0; role < CALLBACK_ROLES; role++)
			if (probe->callbacks[role] >= probe->callback_start &&
			    probe->callbacks[role] < probe->callback_end)
				probe->callbacks[role] += module->start - probe->callback_start;
		probe->callback_start = module->start;
		probe->callback_end = module->end;
		probe->has_lost_callback = false;
	}
	if (!probe->placed)
		probe_examine(probe, memory);
}

void probe_note_unload(struct probe *probe, struct loaded_module *module)
{
	bool has_callback = probe->callback_library && probe->callback_start == module->start;
	if (probe->module != module && !has_callback)
		return;
	probe_remove(probe);
	probe->has_lost_callback |= has_callback;
	if (probe->module == module)
		probe->module = NULL;
	if (__atomic_load_n(&probe->phase, __ATOMIC_RELAXED) == PHASE_FAULTED) {
		probe_fail(probe, DR_PROBE_STATUS_ERROR, "its callback faulted");
	} else {
		__atomic_store_n(&probe->phase, PHASE_NOT_RUN, __ATOMIC_RELAXED);
		probe->status = DR_PROBE_STATUS_LIB_UNLOADED;
	}
}
