#include "client/probes/libraries.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/memory_file.h"
#include "base/scoped.h"
#include "client/host/core/host.h"
#include "client/host/core/lock.h"
#include "client/host/modules.h"

struct identity {
	uint64_t device, inode, size;
	struct timespec modified;
};

struct version {
	struct identity identity;
	void *library;
};

static VECTOR(struct version) versions;

// Keeps `library` as that version unless there is one already. Returns the one that is kept.
static void *version_of(const struct stat *file, void *library)
{
	struct identity identity = { file->st_dev, file->st_ino, (uint64_t)file->st_size, file->st_mtim };
	void *known = NULL;
	host_lock();
	vector_each(version, &versions)
		if (memcmp(&version->identity, &identity, sizeof(identity)) == 0)
			known = version->library;
	if (!known && library)
		known = vector_push(&versions, (struct version){ identity, library })->library;
	host_unlock();
	return known;
}

// The loader takes a name that it has seen for the library that it found then, so each call spells the
// descriptor's path in a new way.
static void *open_descriptor(int fd, int flags)
{
	static uint32_t calls;
	char spelling[2 * 32 + 1], *end = spelling;
	for (uint32_t bits = __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED); bits; bits >>= 1)
		end = stpcpy(end, bits & 1 ? "./" : "/");
	*end = 0;
	scoped_memory char *path = text_format("/proc/thread-self/fd/%s%d", spelling, fd);
	return dlopen(path, RTLD_NOW | flags);
}

// From a copy, so that the file may be overwritten while its code runs.
static void *load_copy(int fd, const char *path, size_t size, struct error *err)
{
	scoped_memory char *name = text_format("%.200s", basename(path));
	scoped_fd copy = memory_file_create(name);
	if (copy < 0 || sendfile(copy, fd, NULL, size) != (ssize_t)size) {
		fail_os(err, "cannot copy %s", path);
		return NULL;
	}
	// The loader would fault on a file that is still being written.
	struct module *whole;
	if (!module_open(&whole, fcntl(copy, F_DUPFD_CLOEXEC, 0), path, err))
		return NULL;
	module_close(whole);
	void *library = open_descriptor(copy, 0);
	if (!library) {
		const char *reason = dlerror(), *own = strstr(reason, ": ");
		fail(err, "cannot load %s: %s", path,
		     own && strncmp(reason, "/proc/", 6) == 0 ? own + 2 : reason);
	}
	return library;
}

static void *load_file(const char *path, struct error *err)
{
	struct stat file;
	scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 || fstat(fd, &file) < 0) {
		fail_os(err, "cannot open %s", path);
		return NULL;
	}
	if (!S_ISREG(file.st_mode)) {
		fail(err, "%s is not a file", path);
		return NULL;
	}
	// The loader may have this very file: as a client, or as a library of one.
	void *library = version_of(&file, NULL) ?: open_descriptor(fd, RTLD_NOLOAD);
	return version_of(&file, library ?: load_copy(fd, path, (size_t)file.st_size, err));
}

static const struct client *client_named(const char *name)
{
	vector_each(client, &host.clients)
		if (strcmp(client->setting->path, name) == 0 ||
		    strcmp(basename(client->setting->path), name) == 0)
			return client;
	return NULL;
}

// Where a library that is named without a folder may be: beside a client, or among the program's.
static char *path_of(const char *name)
{
	vector_each(client, &host.clients) {
		const char *own = client->setting->path;
		char *path = text_format("%.*s%s", (int)(basename(own) - own), own, name);
		if (access(path, F_OK) == 0)
			return path;
		free(path);
	}
	host_lock();
	const struct loaded_module *module = modules_named(name);
	char *path = module ? text_copy(module->path) : NULL;
	host_unlock();
	return path;
}

void *library_load(const char *name, struct error *err)
{
	const struct client *client = client_named(name);
	if (client && client->library && access(client->setting->path, R_OK) < 0)
		return client->library;
	if (!host.is_private &&
	    (strcmp(name, host.program_name) == 0 || strcmp(name, host.program_path) == 0))
		return dlopen(NULL, RTLD_NOW);
	if (client || strchr(name, '/'))
		return load_file(client ? client->setting->path : name, err);
	void *library = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
	if (library && strncmp(((struct link_map *)library)->l_name, "/proc/", 6) != 0)
		return library;
	scoped_memory char *path = path_of(name);
	if (path)
		return load_file(path, err);
	library = dlopen(name, RTLD_NOW);
	if (!library)
		fail(err, "cannot load %s", dlerror());
	return library;
}

uint64_t library_address(void *library, uint64_t offset)
{
	struct link_map *map;
	Dl_info own, other;
	if (dlinfo(library, RTLD_DI_LINKMAP, &map) != 0 || !dladdr(map->l_ld, &own))
		return 0;
	uint64_t address = (uint64_t)own.dli_fbase + offset;
	return dladdr((void *)address, &other) && other.dli_fbase == own.dli_fbase ? address : 0;
}
