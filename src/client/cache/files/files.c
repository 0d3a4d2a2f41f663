#include "client/cache/files/files.h"

#include "client/cache/store/events.h"
#include "client/cache/store/stops.h"
#include "client/host/core/lock.h"
#include "client/host/recovery.h"

struct file {
	bool wants_sequences, wants_loading;
	size_t persisted;
};

static size_t unvisited;

void files_add(struct loaded_module *module)
{
	struct file file = { module->file && module_facts(module->file)->rseq_table_size,
			     module->file && cache_options.persist, 0 };
	if (module->cache || (!file.wants_sequences && !file.wants_loading))
		return;
	module->cache = allocate(1, sizeof(file));
	*(struct file *)module->cache = file;
	unvisited++;
}

// Blocks that clients see must be shown when they first run.
static bool may_persist(void)
{
	return cache_options.persist && !lists_are_wanted() && !blocks_are_watched();
}

static void save(const struct loaded_module *module)
{
	struct file *file = module->cache;
	if (file && !file->wants_loading && may_persist())
		file->persisted = persist_save(module, file->persisted);
}

void files_remove(struct loaded_module *module)
{
	struct file *file = module->cache;
	unvisited -= file && (file->wants_sequences || file->wants_loading);
	free(file);
	module->cache = NULL;
}

void files_save(void *unused)
{
	(void)unused;
	if (cache_statistics.fragments - cache_statistics.persisted <= cache_statistics.persisted / 16)
		return;
	host_lock();
	for (size_t i = 0; i < modules_count(); i++)
		save(modules_at(i));
	host_unlock();
}

// False while the descriptors have yet to be relocated.
static bool find_sequences(const struct loaded_module *module)
{
	const struct module_facts *facts = module_facts(module->file);
	const struct rseq_cs *all =
		(const struct rseq_cs *)ROUND_UP(facts->rseq_table + module->bias, sizeof(*all));
	bool has_any = false;
	for (size_t i = 0; (uint64_t)&all[i + 1] <= facts->rseq_table + module->bias + facts->rseq_table_size;
	     i++) {
		struct rseq_cs copy;
		if (host_safe_copy(&copy, &all[i], sizeof(copy)) != sizeof(copy) ||
		    copy.start_ip < module->start || copy.start_ip >= module->end || !copy.post_commit_offset)
			continue;
		stops_add_sequence(&all[i]);
		has_any = true;
	}
	return has_any;
}

struct visit {
	struct store *store;
	const struct loaded_module *module;
	bool has_done;
};

static void visit_freely(void *user)
{
	struct visit *visit = user;
	struct file *file = visit->module->cache;
	if (file->wants_sequences && find_sequences(visit->module)) {
		file->wants_sequences = false;
		visit->has_done = true;
	}
	// A sequence that is not known yet would be copied as any other code.
	if (file->wants_sequences)
		return;
	unvisited--;
	bool loads = file->wants_loading && may_persist();
	file->wants_loading = false;
	if (loads)
		file->persisted = persist_load(visit->store, visit->module);
	visit->has_done |= loads;
}

__attribute__((target("general-regs-only"), no_stack_protector)) bool files_visit(struct store *store,
										  uint64_t pc)
{
	struct visit visit = { store, unvisited ? modules_holding(pc) : NULL, false };
	const struct file *file = visit.module ? visit.module->cache : NULL;
	if (file && (file->wants_sequences || file->wants_loading))
		thread_call_freely(visit_freely, &visit);
	return visit.has_done;
}
