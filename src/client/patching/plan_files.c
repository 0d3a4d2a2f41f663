#include "client/patching/plan_files.h"

#include <fcntl.h>
#include <libiberty/hashtab.h>
#include <string.h>

#include "base/scoped.h"
#include "client/host/core/host.h"
#include "client/host/kept_files.h"
#include "trace/client/endpoint.h"

// Less code than this is quicker to plan.
enum { LEAST_CODE_BYTES = 96 << 10, BUILD_ID_BYTES = 20 };

struct key {
	uint8_t build[BUILD_ID_BYTES];
	int32_t role;
	uint64_t device, inode, size;
	struct timespec changed;
};

static bool find_own_build(uint8_t id[BUILD_ID_BYTES])
{
	const struct loaded_module *own = modules_holding((uint64_t)find_own_build);
	const uint8_t *found;
	return own && own->file && module_build_id(own->file, &found) == BUILD_ID_BYTES &&
	       memcpy(id, found, BUILD_ID_BYTES);
}

static bool make_key(struct key *key, const struct loaded_module *module, int role)
{
	size_t count, bytes = 0;
	const struct code_segment *code = module_code(module->file, &count);
	while (count--)
		bytes += code[count].size;
	const struct stat *file = &module->identity;
	*key = (struct key){ .role = role,
			     .device = file->st_dev,
			     .inode = file->st_ino,
			     .size = file->st_size,
			     .changed = file->st_ctim };
	// A linked host is another build in each program.
	return host.settings.options.keep_plans && host.is_private && !host.is_confined &&
	       bytes >= LEAST_CODE_BYTES && file->st_size > 0 && find_own_build(key->build);
}

// In a user namespace that shares /tmp with the outside, the name would be that of another user, often root.
static bool may_create(const char *folder)
{
	struct stat parent;
	scoped_memory char *path = text_format("%.*s/", (int)(strrchr(folder, '/') - folder), folder);
	return stat(path, &parent) == 0 && (parent.st_uid == 0 || parent.st_uid == geteuid());
}

static int open_folder(bool creates)
{
	struct endpoint endpoint;
	struct stat facts;
	if (!endpoint_locate(&endpoint, ""))
		return -1;
	if (creates && may_create(endpoint.folder))
		mkdir(endpoint.folder, 0700);
	scoped_fd folder = open(endpoint.folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return folder >= 0 && fstat(folder, &facts) == 0 && is_private_folder(&facts) ? fd_take(&folder) : -1;
}

// A newer file or build takes the place of the older, and the names are few, so the folder stays small.
static char *name_for(const struct loaded_module *module)
{
	enum { NAMES = 4093 };
	return text_format("plans/%u", htab_hash_string(module->path) % NAMES);
}

void *plan_file_read(const struct loaded_module *module, int role, size_t *size_ret)
{
	struct key key;
	scoped_fd folder = make_key(&key, module, role) ? open_folder(false) : -1;
	scoped_memory char *name = name_for(module);
	return folder < 0 ? NULL
			  : kept_file_read(&(struct kept_file){ folder, name, &key, sizeof(key) }, size_ret);
}

void plan_file_write(const struct loaded_module *module, int role, const struct emitter *content)
{
	struct key key;
	scoped_fd folder = make_key(&key, module, role) ? open_folder(true) : -1;
	if (folder < 0)
		return;
	scoped_memory char *name = name_for(module);
	mkdirat(folder, "plans", 0700);
	kept_file_write(&(struct kept_file){ folder, name, &key, sizeof(key) }, content->bytes.items,
			content->bytes.count);
}
