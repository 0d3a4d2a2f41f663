// The files of -persist. One lists the places at which a module's fragments began, in the order of their
// making. It holds no code, so nothing in it is ever run: the fragments are made again from the module, all
// at once and linked to each other, which spares the program a visit to the dispatcher for each and for each
// branch.
#include <errno.h>
#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/scoped.h"
#include "base/text.h"
#include "client/cache/files/files.h"
#include "client/cache/translate/translate.h"
#include "client/host/kept_files.h"

enum { LONGEST_ID = 64, MOST_PLACES = 1 << 22, WAY_BITS = 3 };

struct key {
	char magic[8];
	uint8_t id[LONGEST_ID];
	uint32_t options;
};

// Each is an offset into the module, and a way.
typedef VECTOR(uint32_t) places;

// Absolute, since the program may change its directory. NULL if it is unfit.
static const char *user_folder(void)
{
	static char *folder;
	static bool is_known;
	if (is_known)
		return folder;
	is_known = true;
	scoped_memory char *logs = text_format("%s/logs", host.root ?: ".");
	const char *base = cache_options.persist_dir ?: cache_options.logdir ?: logs;
	scoped_memory char *path = text_format("%s/%u", base, geteuid());
	struct stat status;
	mkdir(base, 0777);
	if ((mkdir(path, 0700) < 0 && errno != EEXIST) || lstat(path, &status) < 0)
		host_tell(SEVERITY_WARNING, "cannot persist in %s: %s; name another folder with -persist_dir",
			  base, strerror(errno));
	else if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
		 (status.st_mode & (S_IWGRP | S_IWOTH)))
		host_tell(SEVERITY_WARNING, "cannot persist in %s: it is not a folder of this user's alone",
			  path);
	else
		folder = realpath(path, NULL);
	return folder;
}

// The path, or NULL if the module is not to have a file.
static char *describe(const struct loaded_module *module, struct key *key)
{
	const uint8_t *id;
	size_t size = module_build_id(module->file, &id);
	if (host.is_confined || !size || size > LONGEST_ID ||
	    module->end - module->start > UINT32_MAX >> WAY_BITS || !user_folder())
		return NULL;
	uint64_t options[] = { cache_options.disable_traces, cache_options.max_bb_instrs,
			       cache_options.max_trace_bbs, cache_options.translate_fpu_pc };
	*key = (struct key){ .magic = "Stylet2",
			     .options = xcrc32((const uint8_t *)options, sizeof(options), UINT32_MAX) };
	memcpy(key->id, id, size);
	char digits[2 * LONGEST_ID + 1];
	for (size_t i = 0; i < size; i++)
		snprintf(digits + 2 * i, 3, "%02x", id[i]);
	return text_format("%s/%s-%08x", user_folder(), digits, key->options);
}

static void link_all(struct store *store)
{
	for (struct exit *exit; (exit = record_at(store, store->unlinked));) {
		store->unlinked = exit->next;
		struct place place = { (uint64_t)exit->pc, exit->way };
		struct spot target = place.way < WAY_SITE ? store_search(store, place) : (struct spot){ 0 };
		if (target.fragment && !store->is_retired)
			exit_link(store, exit, target);
	}
}

size_t persist_load(struct store *store, const struct loaded_module *module)
{
	struct key key;
	scoped_memory char *path = describe(module, &key);
	size_t size = 0;
	scoped_memory uint32_t *list =
		path ? kept_file_read(&(struct kept_file){ AT_FDCWD, path, &key, sizeof(key) }, &size) : NULL;
	size_t count = list ? size / sizeof(*list) : 0;
	struct reading reading;
	store->keeps_unlinked = true;
	for (size_t i = 0; i < count && !store->is_retired && store->bytes < cache_options.cache_size / 2;
	     i++) {
		struct place place = { module->start + (list[i] >> WAY_BITS), list[i] % (1 << WAY_BITS) };
		if (place.pc >= module->end || place.way > WAY_CALL || store_search(store, place).fragment ||
		    translate(store, place, &reading) != TRANSLATED)
			continue;
		cache_statistics.persisted++;
		if (place.way == WAY_JUMP || place.way == WAY_CALL_INDIRECT)
			table_set(store, place, 0, store_find(store, place));
	}
	store->keeps_unlinked = false;
	link_all(store);
	return count;
}

// Newest first.
static void list_places(const struct loaded_module *module, places *list)
{
	const struct store *store = stores_first();
	while (store && store->is_retired)
		store = store->next;
	for (const struct fragment *each = store ? record_at(store, store->newest) : NULL; each;
	     each = record_at(store, each->older))
		if (each->tag >= module->start && each->tag < module->end && each->landing <= WAY_CALL &&
		    !(each->flags & FRAGMENT_DEAD) && list->count < MOST_PLACES)
			vector_push(list, (uint32_t)(each->tag - module->start) << WAY_BITS | each->landing);
}

size_t persist_save(const struct loaded_module *module, size_t known)
{
	struct key key;
	scoped_memory char *path = describe(module, &key);
	places list = { 0 };
	if (path)
		list_places(module, &list);
	if (list.count > known + known / 16) {
		known = list.count;
		for (size_t i = 0; i < known / 2; i++) {
			uint32_t later = list.items[i];
			list.items[i] = list.items[known - 1 - i];
			list.items[known - 1 - i] = later;
		}
		kept_file_write(&(struct kept_file){ AT_FDCWD, path, &key, sizeof(key) }, list.items,
				known * sizeof(*list.items));
	}
	vector_free(&list);
	return known;
}
