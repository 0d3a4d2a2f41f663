#include "client/patching/plan_files.h"

#include <elf.h>
#include <fcntl.h>
#include <libiberty/hashtab.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "base/scoped.h"
#include "client/host/core/host.h"
#include "trace/client/endpoint.h"

// Less code than this is quicker to plan.
enum { LEAST_CODE_BYTES = 96 << 10, MOST_FILE_BYTES = 16 << 20, BUILD_ID_BYTES = 20 };

struct key {
	uint8_t build[BUILD_ID_BYTES];
	int32_t role;
	uint64_t device, inode, size;
	struct timespec changed;
};

struct header {
	struct key key;
	uint64_t checksum;
};

extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

static bool find_own_build(uint8_t id[BUILD_ID_BYTES])
{
	const char *base = (const char *)&__ehdr_start;
	const Elf64_Phdr *segments = (const Elf64_Phdr *)(base + __ehdr_start.e_phoff);
	for (int i = 0; i < __ehdr_start.e_phnum; i++) {
		const Elf64_Nhdr *note = (const Elf64_Nhdr *)(base + segments[i].p_offset);
		if (segments[i].p_type == PT_NOTE && note->n_type == NT_GNU_BUILD_ID &&
		    note->n_descsz == BUILD_ID_BYTES)
			return memcpy(id, (const char *)(note + 1) + sizeof("GNU"), BUILD_ID_BYTES);
	}
	return false;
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

static int open_folder(bool creates)
{
	struct endpoint endpoint;
	struct stat facts;
	if (!endpoint_locate(&endpoint, ""))
		return -1;
	if (creates)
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
	struct header header;
	struct stat facts;
	scoped_fd folder = make_key(&key, module, role) ? open_folder(false) : -1;
	scoped_memory char *name = name_for(module);
	scoped_fd file =
		folder < 0 ? -1 : openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (file < 0 || fstat(file, &facts) < 0 || (size_t)facts.st_size - sizeof(header) > MOST_FILE_BYTES)
		return NULL;
	size_t size = *size_ret = facts.st_size - sizeof(header);
	void *content = reallocate(NULL, size, 1);
	if (readv(file, (struct iovec[]){ { &header, sizeof(header) }, { content, size } }, 2) ==
		    facts.st_size &&
	    memcmp(&header.key, &key, sizeof(key)) == 0 &&
	    header.checksum == iterative_hash(content, size, 0))
		return content;
	free(content);
	return NULL;
}

void plan_file_write(const struct loaded_module *module, int role, const struct emitter *content)
{
	size_t size = content->bytes.count;
	struct header header = { .checksum = iterative_hash(content->bytes.items, size, 0) };
	// Past this limit, a write would raise a signal in the program.
	struct rlimit limit;
	if (!make_key(&header.key, module, role) || getrlimit(RLIMIT_FSIZE, &limit) < 0 ||
	    limit.rlim_cur < sizeof(header) + size)
		return;
	scoped_fd folder = open_folder(true);
	scoped_memory char *name = name_for(module);
	scoped_memory char *draft = text_format("%s.%d", name, gettid());
	if (folder < 0)
		return;
	mkdirat(folder, "plans", 0700);
	scoped_fd file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file >= 0 &&
	    (writev(file, (struct iovec[]){ { &header, sizeof(header) }, { content->bytes.items, size } },
		    2) != (ssize_t)(sizeof(header) + size) ||
	     renameat(folder, draft, folder, name) < 0))
		unlinkat(folder, draft, 0);
}
