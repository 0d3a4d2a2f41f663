// The two lists of probes, and their replacement.
#include "client/host/core/host.h"
#include "client/host/core/lock.h"
#include "client/probes/probe.h"
#include "client/probes/probes.h"

typedef VECTOR(struct probe *) probe_list;

enum list_kind { PLAIN, RETURNING, LIST_KINDS };

// All under host_lock().
static probe_list lists[LIST_KINDS]; // by id
static probe_list retired;           // which some thread may still be running
static unsigned last_id;
static char *last_refusal;

static void view_free(struct memory_view *memory)
{
	mappings_free(&memory->mappings);
}

#define scoped_view __attribute__((cleanup(view_free))) struct memory_view

#define each_probe(probe)                                                    \
	for (probe_list *list_ = lists; list_ < lists + LIST_KINDS; list_++) \
		vector_each(probe, list_)

static void bury(probe_list *dead)
{
	bool have_left = sites_await();
	host_lock();
	vector_each(probe, dead) {
		if (have_left)
			probe_free(*probe);
		else
			vector_push(&retired, *probe);
	}
	host_unlock();
	vector_free(dead);
}

static void commit(struct probe **probes, size_t count)
{
	struct error err;
	if (sites_commit(&err))
		return;
	for (size_t i = 0; i < count; i++) {
		if (probes[i]->placed)
			probe_fail(probes[i], DR_PROBE_STATUS_ERROR, "%s", err.message);
		probe_remove(probes[i]);
	}
	sites_commit(&err);
}

struct result {
	unsigned id;
	dr_probe_status_t status;
};

// Takes the probes. Those that could not be defined have a status.
static void replace(probe_list *list, struct probe **probes, struct result *results, size_t count)
{
	scoped_view memory = { 0 };
	host_lock();
	probe_list dead = retired;
	retired = (probe_list){ 0 };
	vector_each(old, list) {
		probe_remove(*old);
		vector_push(&dead, *old);
	}
	list->count = 0;
	for (size_t i = 0; i < count; i++) {
		probes[i]->id = ++last_id ?: ++last_id;
		if (!probes[i]->status && probe_admit(probes[i], &memory))
			probe_examine(probes[i], &memory);
	}
	commit(probes, count);
	for (size_t i = 0; i < count; i++) {
		struct probe *probe = probes[i];
		bool is_refused = probe_is_refused(probe);
		results[i] = (struct result){ is_refused ? 0 : probe->id, probe->status };
		vector_push(is_refused ? &dead : list, probe);
		if (is_refused) {
			free(last_refusal);
			last_refusal = probe->problem;
			probe->problem = NULL;
		}
	}
	host_unlock();
	bury(&dead);
}

#define REGISTER(list, descriptions, count, define)                             \
	do {                                                                    \
		if (host.stage == HOST_ABSENT)                                  \
			host_misuse("%s: call dr_app_setup() first", __func__); \
		size_t n = (descriptions) ? (count) : 0;                        \
		struct probe **made = allocate(n + 1, sizeof(struct probe *));  \
		struct result *results = allocate(n + 1, sizeof(*results));     \
		for (size_t i = 0; i < n; i++) {                                \
			made[i] = allocate(1, sizeof(struct probe));            \
			define(made[i], &(descriptions)[i]);                    \
		}                                                               \
		replace(list, made, results, n);                                \
		for (size_t i = 0; i < n; i++) {                                \
			(descriptions)[i].id = results[i].id;                   \
			(descriptions)[i].status = results[i].status;           \
		}                                                               \
		free(results);                                                  \
		free(made);                                                     \
	} while (0)

DR_API void dr_register_probes(dr_probe_desc_t *probes, unsigned int num_probes)
{
	REGISTER(&lists[PLAIN], probes, num_probes, probe_define);
}

DR_API void stylet_register_return_probes(stylet_return_probe_t *probes, unsigned int count)
{
	REGISTER(&lists[RETURNING], probes, count, probe_define_returning);
}

static int compare_with_probe(const void *id, const void *item)
{
	// Ids wrap around.
	return (int)(*(const unsigned *)id - (*(struct probe *const *)item)->id);
}

static struct probe *examined(unsigned id)
{
	for (probe_list *list = lists; list < lists + LIST_KINDS; list++) {
		struct probe **found = list->count ? bsearch(&id, list->items, list->count,
							     sizeof(struct probe *), compare_with_probe)
						   : NULL;
		if (!found)
			continue;
		scoped_view memory = { 0 };
		size_t placed = (*found)->placed;
		probe_examine(*found, &memory);
		if ((*found)->placed != placed)
			commit(found, 1);
		return *found;
	}
	return NULL;
}

DR_API int dr_get_probe_status(unsigned int id, dr_probe_status_t *status)
{
	if (!status)
		return 0;
	host_lock();
	const struct probe *probe = examined(id);
	dr_probe_status_t found = probe ? probe->status : DR_PROBE_STATUS_INVALID_ID;
	host_unlock();
	*status = found;
	return probe != NULL;
}

DR_API const char *stylet_probe_problem(unsigned int id)
{
	host_lock();
	const struct probe *probe = id ? examined(id) : NULL;
	const char *problem = !id ? last_refusal : probe && probe_is_refused(probe) ? probe->problem : NULL;
	host_unlock();
	return problem;
}

void probes_module_loaded(struct loaded_module *module)
{
	scoped_view memory = { 0 };
	host_lock();
	each_probe(probe) probe_note_load(*probe, module, &memory);
	host_unlock();
}

void probes_module_unloading(struct loaded_module *module)
{
	host_lock();
	each_probe(probe) probe_note_unload(*probe, module);
	host_unlock();
}

void probes_exit(void)
{
	host_lock();
	// Threads that were stopped inside a callback never leave it, so none is waited for.
	each_probe(probe)
	{
		probe_remove(*probe);
		vector_push(&retired, *probe);
	}
	lists[PLAIN].count = lists[RETURNING].count = 0;
	host_unlock();
}
