// The table of sites, and the changes to their lists of actions.
#include <stddef.h>

#include <libiberty/hashtab.h>
#include <linux/membarrier.h>
#include <string.h>
#include <sys/mman.h>

#include "client/boot/raw.h"
#include "client/host/core/host.h"
#include "client/host/core/lock.h"
#include "client/host/core/thread.h"
#include "client/host/engine.h"
#include "client/host/modules.h"
#include "client/host/site_entry.h"
#include "client/host/site_table.h"
#include "client/host/sites.h"
#include "client/host/upcalls.h"
#include "protocol/hosted.h"

struct site **sites_by_number;
bool sites_are_shut;
uint64_t sites_firm_removals, sites_agent_code[2];

typedef VECTOR(void *) pointers;

static uint32_t site_count;
static bool are_paused;
static uint64_t removals;
static htab_t by_address;
static VECTOR(struct site *) changed, unused;
// Lists that a thread may still be reading.
static pointers retired;

static hashval_t hash_address(uint64_t address)
{
	return (hashval_t)(address * 0x9e3779b97f4a7c15 >> 32);
}

static hashval_t hash_site(const void *site)
{
	return hash_address(((const struct site *)site)->address);
}

static int is_at(const void *site, const void *address)
{
	return ((const struct site *)site)->address == *(const uint64_t *)address;
}

void sites_prepare(void)
{
	sites_are_shut = false;
	if (by_address)
		return;
	sites_by_number = allocate(SITE_LIMIT, sizeof(*sites_by_number));
	by_address = htab_create_alloc(0, hash_site, is_at, NULL, allocate, free);
	// With more than one thread, this would take milliseconds.
	RAW(membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

static struct site *sites_at(uint64_t address)
{
	return by_address && htab_elements(by_address)
		       ? htab_find_with_hash(by_address, &address, hash_address(address))
		       : NULL;
}

void sites_visit(void (*visit)(struct site *site, void *user), void *user)
{
	for (uint32_t i = 0; i < site_count; i++)
		if (sites_by_number[i]->address)
			visit(sites_by_number[i], user);
}

static struct site *make_site(uint64_t address, struct loaded_module *module)
{
	if (!unused.count && site_count == SITE_LIMIT)
		return NULL;
	struct site *site = unused.count ? unused.items[--unused.count] : allocate(1, sizeof(*site));
	uint32_t number = site->was_used ? site->number : site_count++;
	const struct function *function =
		module && module->file ? module_function_at(module->file, address - module->bias) : NULL;
	bool is_entry = function && function->is_entry && function->address == address - module->bias;
	*site = (struct site){
		.address = address,
		.module = module,
		.number = number,
		.is_entry = is_entry,
		.is_resolver = is_entry && module_is_resolver(module->file, function->address),
		.is_go = function && module_facts(module->file)->is_go && !function->has_unwind,
		.was_used = true,
	};
	sites_by_number[number] = site;
	*htab_find_slot_with_hash(by_address, &address, hash_address(address), INSERT) = site;
	return site;
}

static void note_change(struct site *site)
{
	if (!site->is_changed)
		vector_push(&changed, site);
	site->is_changed = true;
}

// Until an engine is chosen, the patch engine says what it could do.
static const char *arm(struct site *site)
{
	if (host.stage == HOST_RUNNING)
		return host.engine->arm(site);
	bool is_for_cache = host.engine ? host.engine != host.default_engine
					: host.wants_cache || host.settings.options.engine == ENGINE_CACHE;
	return is_for_cache ? NULL : host.default_engine->arm(site);
}

static size_t room_for(const struct action *action)
{
	return pouch_room(action) + sizeof(action);
}

static const char *add_to(struct site *site, struct action *action)
{
	size_t bytes = room_for(action), at = 0;
	vector_each(other, &site->wanted) {
		bytes += room_for(*other);
		at += (*other)->priority <= action->priority;
	}
	if (bytes > POUCH_MOST_BYTES)
		return "the site has too many actions, or their pouches are over 16 KB in all";
	enum site_wants before = site->wants;
	site->wants |= WANTS_HITS | (action->after ? WANTS_RETURNS : 0);
	const char *obstacle = arm(site);
	if (obstacle) {
		site->wants = before;
		return obstacle;
	}
	vector_insert(&site->wanted, at, action);
	sites_agent_code[0] = (uint64_t)host.agent_image;
	sites_agent_code[1] = host.agent_image->text_bytes;
	action->lone_record_bytes = action->after && action->quick_after && !action->needs
					    ? room_for(action) + sizeof(struct call_record)
					    : 0;
	action->site = site;
	action->is_removed = false;
	note_change(site);
	return NULL;
}

// A probe by glob has one status for all its functions, so the user is told too.
static const char *refuse_more_sites(void)
{
	static const char why[] = "a process can have at most 262144 probed sites; probe fewer at a time";
	static bool has_told;
	if (!has_told)
		host_tell(SEVERITY_WARNING, "%s", why);
	has_told = true;
	return why;
}

const char *sites_add(uint64_t address, struct action *action)
{
	if (host.stage == HOST_ABSENT || sites_are_shut)
		return "no clients are running";
	host.upcalls->action_coming();
	struct loaded_module *module = modules_holding(address);
	struct site *site = sites_at(address);
	uint64_t choice = site && site->choice ? site->choice
			  : module             ? modules_resolve(module, address)
					       : address;
	if (choice != address) {
		module = modules_holding(address = choice);
		site = sites_at(address);
	}
	if ((module && module->is_private) ||
	    address - (uint64_t)host.agent_image < host.agent_image->total_bytes)
		return "it lies in a client, or in Stylet";
	if (!site && !(site = make_site(address, module)))
		return refuse_more_sites();
	return add_to(site, action);
}

void sites_remove(struct action *action)
{
	struct site *site = action->site;
	if (!site || action->is_removed)
		return;
	action->removal = ++removals;
	__atomic_store_n(&action->is_removed, true, __ATOMIC_RELEASE);
	size_t kept = 0;
	vector_each(other, &site->wanted)
		if (*other != action)
			site->wanted.items[kept++] = *other;
	site->wanted.count = kept;
	note_change(site);
}

static void publish(struct site *site)
{
	struct action_list *list = NULL, *old = site->actions;
	// A site with returns always leaves a record, since searching for one that is not there is slow.
	bool has_record = (site->wants & WANTS_RETURNS) && !site->is_resolver;
	size_t count = are_paused ? 0 : site->wanted.count;
	if (!site->is_resolver && (count || has_record)) {
		list = allocate(1, sizeof(*list) + count * sizeof(*list->of));
		list->has_record = has_record;
		list->record_bytes = sizeof(struct call_record);
		for (; list->count < count; list->count++) {
			list->of[list->count] = site->wanted.items[list->count];
			list->record_bytes += room_for(list->of[list->count]);
		}
		struct action *lone = list->count == 1 ? list->of[0] : NULL;
		if (lone && lone->quick_before && !lone->needs &&
		    (!has_record || (lone->lone_record_bytes && !site->is_go)))
			list->lone = lone;
	}
	__atomic_store_n(&site->actions, list, __ATOMIC_RELEASE);
	site->is_changed = false;
	if (old)
		vector_push(&retired, old);
}

static void publish_all(void)
{
	vector_each(site, &changed)
		publish(*site);
	changed.count = 0;
}

bool sites_commit(struct error *err)
{
	const struct host_thread *thread = thread_current();
	bool ok = host.stage != HOST_RUNNING || (thread && thread->commit_holds) || host.engine->commit(err);
	// Removed actions leave the lists at once, since their memory may go next.
	publish_all();
	return ok;
}

void sites_hold_commits(void)
{
	thread_self()->commit_holds++;
}

void sites_release_commits(void)
{
	struct error err;
	thread_self()->commit_holds--;
	host_lock();
	bool ok = sites_commit(&err);
	host_unlock();
	if (!ok)
		host_tell(SEVERITY_ERROR, "%s", err.message);
}

static void arm_again(struct site *site, void *user)
{
	const char *obstacle = site->wants ? host.engine->arm(site) : NULL;
	(void)user;
	if (obstacle && site->wanted.count)
		host_tell(SEVERITY_WARNING, "cannot probe %#lx: %s", site->address, obstacle);
}

void sites_arm_all(void)
{
	sites_visit(arm_again, NULL);
}

static void unload(struct site *site, void *module)
{
	if (site->module != module)
		return;
	while (site->wanted.count) {
		struct action *action = site->wanted.items[0];
		sites_remove(action);
		if (action->unloaded)
			action->unloaded(action);
	}
	vector_free(&site->wanted);
	htab_remove_elt_with_hash(by_address, &site->address, hash_address(site->address));
	site->address = site->wants = 0;
	note_change(site);
	vector_push(&unused, site);
}

void sites_unload(const struct loaded_module *module)
{
	sites_visit(unload, (void *)module);
	publish_all();
}

static void empty(struct site *site, void *user)
{
	(void)user;
	while (site->wanted.count)
		sites_remove(site->wanted.items[0]);
}

void sites_remove_all(void)
{
	host_lock();
	sites_are_shut = true;
	sites_visit(empty, NULL);
	sites_firm_removals = removals;
	publish_all();
	host_unlock();
}

static void publish_again(struct site *site, void *user)
{
	(void)user;
	note_change(site);
}

void sites_pause(bool is_paused)
{
	if (is_paused == are_paused)
		return;
	are_paused = is_paused;
	sites_visit(publish_again, NULL);
	publish_all();
}

void sites_after_fork(void)
{
	sites_pause(false);
	sites_awaiters = 0;
}

struct resolution {
	struct site *site;
	uint64_t function;
};

static void move_to_choice(void *user)
{
	const struct resolution *resolution = user;
	struct site *site = resolution->site;
	sites_hold_commits();
	host_lock();
	site->choice = resolution->function;
	while (site->wanted.count) {
		struct action *action = site->wanted.items[0];
		sites_remove(action);
		const char *obstacle = sites_add(site->address, action);
		if (obstacle)
			host_tell(SEVERITY_WARNING,
				  "cannot probe the function that an IFUNC in %s has chosen: %s",
				  site->module->name, obstacle);
	}
	host_unlock();
	sites_release_commits();
}

void sites_resolved(uint32_t number, uint64_t function)
{
	struct resolution resolution = { sites_by_number[number], function };
	if (!resolution.site->choice && function != resolution.site->address)
		thread_call_freely(move_to_choice, &resolution);
}

bool sites_await(void)
{
	struct host_thread *self = thread_current();
	host_lock();
	pointers old = retired;
	retired = (pointers){ 0 };
	uint64_t last_removal = removals;
	host_unlock();

	bool have_left = sites_await_others(self);
	host_lock();
	if (last_removal > sites_firm_removals)
		__atomic_store_n(&sites_firm_removals, last_removal, __ATOMIC_RELAXED);
	host_unlock();
	// One that was in an action may just have gone on to the next.
	have_left = (have_left || sites_await_others(self)) && (!self || self->hits % 2 == 0);

	host_lock();
	vector_each(list, &old)
		if (have_left)
			free(*list);
		else if (retired.count < SITE_LIMIT)
			vector_push(&retired, *list);
	host_unlock();
	vector_free(&old);
	return have_left;
}
