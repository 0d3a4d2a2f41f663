#include "patch/catalog.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "base/file.h"
#include "base/memory_file.h"
#include "base/scoped.h"
#include "process/loaded_file.h"
#include "protocol/shared.h"

static struct module_file *find(const struct catalog *catalog, const struct stat *identity)
{
	vector_each(file, &catalog->files) {
		const struct stat *known = &(*file)->identity;
		if (is_same_file(known, identity) && known->st_size == identity->st_size &&
		    memcmp(&known->st_ctim, &identity->st_ctim, sizeof(known->st_ctim)) == 0)
			return *file;
	}
	return NULL;
}

static struct module_file *add_module(struct catalog *catalog, struct module *module,
				      const struct stat *identity)
{
	struct module_file *file = allocate(1, sizeof(*file));
	*file = (struct module_file){ module, *identity, (uint32_t)catalog->files.count, NULL };
	vector_push(&catalog->files, file);
	return file;
}

static struct module_file *add(struct catalog *catalog, int fd, const struct stat *identity, const char *path,
			       struct error *err)
{
	struct module *module;
	return module_open(&module, fd, path, err) ? add_module(catalog, module, identity) : NULL;
}

// The file is read through a mapping, so another user who cut it short would kill the reader.
static int private_copy(int fd, off_t size)
{
	scoped_fd copy = memory_file_create("stylet-copy");
	while (size > 0 && size < MOST_COPIED_BYTES) {
		ssize_t sent = sendfile(copy, fd, NULL, (size_t)size);
		if (sent <= 0)
			return -1;
		size -= sent;
	}
	return size ? -1 : fd_take(&copy);
}

struct module_file *catalog_open(struct catalog *catalog, const char *location, const char *path,
				 struct error *err)
{
	// A probed process chooses the name, and opening a pipe or a device can block or have effects.
	struct stat identity;
	scoped_fd handle = open(location, O_PATH | O_CLOEXEC);
	if (handle < 0 || fstat(handle, &identity) < 0) {
		fail_os(err, "cannot open %s", path ? path : location);
		return NULL;
	}
	if (!S_ISREG(identity.st_mode)) {
		fail(err, "%s is not a regular file", path ? path : location);
		return NULL;
	}
	struct module_file *known = find(catalog, &identity);
	if (known)
		return known;
	scoped_memory char *link = text_format("fd/%d", handle);
	scoped_memory char *real_path = proc_link(getpid(), link);
	path = path ? path : real_path ? real_path : location;
	scoped_fd fd = proc_open(getpid(), link, O_RDONLY | O_NONBLOCK);
	bool is_foreign = !catalog->is_own && identity.st_uid != 0 && identity.st_uid != geteuid();
	int ours = fd >= 0 && is_foreign ? private_copy(fd, identity.st_size) : fd_take(&fd);
	if (ours < 0) {
		fail_os(err, "cannot read %s", path);
		return NULL;
	}
	return add(catalog, ours, &identity, path, err);
}

static bool is_part_of(const struct mapping *part, const struct mapping *mapping)
{
	return part->is_readable &&
	       (mapping->inode ? part->inode == mapping->inode && part->device == mapping->device
			       : part == mapping);
}

static struct module_file *open_from_memory(struct catalog *catalog, int memory, const mapping_list *mappings,
					    const struct mapping *mapping, struct error *err)
{
	struct stat identity = { .st_dev = mapping->device, .st_ino = mapping->inode, .st_size = -1 };
	struct module_file *known = find(catalog, &identity);
	if (known)
		return known;
	struct module *module;
	if (catalog->is_own && !mapping->inode)
		return module_open_bytes(&module, (const void *)mapping->start, mapping->end - mapping->start,
					 mapping->path, err)
			       ? add_module(catalog, module, &identity)
			       : NULL;
	uint64_t start = 0, end = 0;
	vector_each(part, mappings) {
		if (is_part_of(part, mapping) && part->offset == 0 && part->start <= mapping->start)
			start = part->start;
		if (is_part_of(part, mapping))
			end = part->end;
	}
	scoped_fd fd = memory_file_create("stylet-copy");
	if (start && rebuild_loaded_file(fd, memory, start, end))
		return add(catalog, fd_take(&fd), &identity, mapping->path, err);
	fail(err, "cannot read %s, from its file or from memory", mapping->path);
	return NULL;
}

struct module_file *catalog_open_mapped(struct catalog *catalog, pid_t pid, int memory,
					const mapping_list *mappings, const struct mapping *mapping,
					struct error *err)
{
	scoped_memory char *in_root = text_format("/proc/%d/root%s", pid, mapping->path);
	scoped_memory char *program = text_format("/proc/%d/exe", pid);
	scoped_memory char *for_root =
		text_format("/proc/%d/map_files/%lx-%lx", pid, mapping->start, mapping->end);
	const char *const locations[] = { in_root, mapping->path, program, for_root };
	for (size_t i = catalog->is_own; mapping->inode && i < COUNT(locations); i++) {
		// The device differs on overlay and btrfs file systems.
		struct stat identity;
		if (stat(locations[i], &identity) == 0 && identity.st_ino == mapping->inode &&
		    faccessat(AT_FDCWD, locations[i], R_OK, AT_EACCESS) == 0)
			return catalog_open(catalog, locations[i], mapping->path, err);
	}
	return open_from_memory(catalog, memory, mappings, mapping, err);
}

void catalog_free(struct catalog *catalog)
{
	vector_each(file, &catalog->files) {
		head_start_free((*file)->head_start);
		module_close((*file)->module);
		free(*file);
	}
	vector_free(&catalog->files);
	vector_each(needed, &catalog->needed)
		free(needed->name);
	vector_free(&catalog->needed);
}

static bool holds(const struct code_segment *segment, uint64_t address, uint64_t offset, uint64_t size,
		  uint64_t *bias_ret)
{
	*bias_ret = address + (segment->file_offset - offset) - segment->address;
	return segment->file_offset < offset + size && offset < segment->file_offset + segment->size;
}

bool mapping_completes_code(const struct module_file *file, uint64_t address, uint64_t offset, uint64_t size,
			    uint64_t *bias_ret)
{
	size_t count;
	const struct code_segment *segments = module_code(file->module, &count);
	if (count == 0)
		return false;
	const struct code_segment *last = &segments[count - 1];
	// A loader's first mapping is as long as all the segments, and starts with the first.
	return holds(last, address, offset, size, bias_ret) && last->file_offset - offset < PAGE_BYTES &&
	       last->file_offset + last->size <= offset + ROUND_UP(size, PAGE_BYTES);
}

bool mapping_bias(const struct module_file *file, const struct mapping *mapping, uint64_t *bias_ret)
{
	size_t count;
	const struct code_segment *segments = module_code(file->module, &count);
	for (size_t i = count; i--;)
		if (holds(&segments[i], mapping->start, mapping->offset, mapping->end - mapping->start,
			  bias_ret))
			return true;
	return false;
}
