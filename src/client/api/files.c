// What clients may do with files, beyond host/core/descriptors.c. It is all by bare system calls so that no
// errno changes.
#include <fcntl.h>
#include <sys/stat.h>

#include "client/api/services.h"
#include "client/host/core/descriptors.h"
#include "client/host/core/lock.h"

// Writes go straight to the kernel.
void dr_flush_file(file_t f)
{
	(void)f;
}

bool dr_file_seek(file_t f, int64 offset, int origin)
{
	require(origin >= DR_SEEK_SET && origin <= DR_SEEK_END, "the origin is not a DR_SEEK_ value");
	return RAW(lseek, f, offset, origin) >= 0;
}

int64 dr_file_tell(file_t f)
{
	int64 place = RAW(lseek, f, 0, SEEK_CUR);
	return place < 0 ? -1 : place;
}

bool dr_file_size(file_t fd, uint64 *size)
{
	struct stat facts = { 0 };
	if (!size || RAW(fstat, fd, &facts) < 0)
		return false;
	*size = (uint64)facts.st_size;
	return true;
}

// 0 if there is no such thing.
static mode_t kind_of(const char *path)
{
	struct stat facts = { 0 };
	RAW(newfstatat, AT_FDCWD, path, &facts, 0);
	return facts.st_mode & S_IFMT;
}

bool dr_file_exists(const char *fname)
{
	mode_t kind = kind_of(fname);
	return kind && kind != S_IFDIR;
}

bool dr_directory_exists(const char *fname)
{
	return kind_of(fname) == S_IFDIR;
}

bool dr_rename_file(const char *src, const char *dst, bool replace)
{
	return RAW(renameat2, AT_FDCWD, src, AT_FDCWD, dst, replace ? 0 : RENAME_NOREPLACE) == 0;
}

bool dr_delete_file(const char *filename)
{
	return RAW(unlink, filename) == 0;
}

bool dr_create_dir(const char *fname)
{
	return RAW(mkdir, fname, 0777) == 0;
}

bool dr_delete_dir(const char *fname)
{
	return RAW(rmdir, fname) == 0;
}

bool dr_get_current_directory(char *buf, size_t bufsz)
{
	return RAW(getcwd, buf, bufsz) > 0;
}

void *dr_map_file(file_t f, size_t *size, uint64 offs, app_pc addr, uint prot, uint flags)
{
	require(size, "the size is NULL");
	require(!(flags & ~(DR_MAP_PRIVATE | DR_MAP_FIXED | DR_MAP_CACHE_REACHABLE)), "unknown flags");
	int how = flags & DR_MAP_PRIVATE ? MAP_PRIVATE : MAP_SHARED;
	if (flags & DR_MAP_FIXED || !(flags & DR_MAP_CACHE_REACHABLE))
		return map_pages(addr, *size, prot, how | (flags & DR_MAP_FIXED ? MAP_FIXED : 0), f, offs);
	void *room = dr_nonheap_alloc(*size, DR_MEMPROT_NONE);
	void *map = room ? map_pages(room, *size, prot, how | MAP_FIXED, f, offs) : NULL;
	if (!map)
		dr_raw_mem_free(room, *size);
	return map;
}

bool dr_unmap_file(void *map, size_t size)
{
	return dr_raw_mem_free(map, size);
}

static bool is_wanted(const char *const names[])
{
	bool wanted = !host.is_private && host.clients.count;
	host_lock();
	vector_each(client, &host.clients)
		wanted = wanted || module_imports_any(modules_holding(client->start), names);
	host_unlock();
	return wanted;
}

// A copy keeps a pipe's reader waiting after the program has closed its end, so none is made in vain.
void files_keep_streams(void)
{
	static const char *const users[][12] = {
		[1] = { "dr_printf", "dr_get_stdout_file", "stdout", "printf", "__printf_chk", "vprintf",
			"puts", "putchar", "_ZSt4cout" },
		[2] = { "dr_messagebox", "dr_get_stderr_file", "stderr", "perror", "_ZSt4cerr", "_ZSt4clog" },
	};
	descriptors_keep_streams(is_wanted(users[1]), is_wanted(users[2]));
}
