// A block counts as run when it is translated, so nothing is inserted and no list of instructions is built.
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/api/cache_events.h"
#include "client/ext/drcovlib/table.h"
#include "client/host/core/lock.h"
#include "drx.h"

enum { NO_MODULE = USHRT_MAX, MANY_BLOCKS = 1 << 20 };

typedef VECTOR(bb_entry_t) block_list;

static struct {
	int users;
	bool is_text;
	char *folder, *prefix;
	char path[PATH_MAX];
	file_t file;
	struct stat identity;
	process_id_t owner;
	block_list blocks; // under the host's lock
	size_t limit;      // at which repeats are dropped
} coverage;

static int compare_blocks(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(bb_entry_t));
}

// Code that is flushed is translated again, without end in a program that writes its own.
static void drop_repeats(block_list *blocks)
{
	size_t kept = 0;
	vector_sort(blocks, compare_blocks);
	vector_each(block, blocks)
		if (!kept || compare_blocks(block, &blocks->items[kept - 1]) != 0)
			blocks->items[kept++] = *block;
	blocks->count = kept;
	coverage.limit = MANY_BLOCKS + 2 * kept;
}

static void on_block(uint64_t start, size_t size)
{
	uint index;
	app_pc segment;
	host_lock();
	if (drmodtrack_lookup_segment(NULL, (app_pc)start, &index, &segment) != DRCOVLIB_SUCCESS ||
	    index >= NO_MODULE) {
		index = NO_MODULE;
		segment = NULL;
	}
	vector_push(&coverage.blocks,
		    (bb_entry_t){ (uint)(start - (uint64_t)segment), (ushort)size, (ushort)index });
	if (coverage.blocks.count >= coverage.limit)
		drop_repeats(&coverage.blocks);
	host_unlock();
}

static bool print_log(FILE *out)
{
	// Blocks first, so that the table has all their modules.
	block_list blocks = { 0 };
	host_lock();
	vector_reserve(&blocks, coverage.blocks.count);
	vector_each(block, &coverage.blocks)
		blocks.items[blocks.count++] = *block;
	host_unlock();
	fprintf(out, "DRCOV VERSION: %d\nDRCOV FLAVOR: %s\n", DRCOV_VERSION, DRCOV_FLAVOR);
	bool is_whole = modules_print(out);
	fprintf(out, "BB Table: %zu bbs\n", blocks.count);
	if (coverage.is_text) {
		fprintf(out, "module id, start, size:\n");
		vector_each(block, &blocks)
			fprintf(out, "module[%3u]: 0x%016x, %3u\n", block->mod_id, block->start, block->size);
	} else {
		fwrite(blocks.items, sizeof(bb_entry_t), blocks.count, out);
	}
	vector_free(&blocks);
	return is_whole;
}

// The program may have closed the descriptor, and even have a file of its own there now.
static bool holds_log(void)
{
	struct stat now;
	return !fstat(coverage.file, &now) && now.st_dev == coverage.identity.st_dev &&
	       now.st_ino == coverage.identity.st_ino;
}

static void close_log(void)
{
	if (holds_log())
		dr_close_file(coverage.file);
}

// Each time it replaces what the file held.
static bool write_log(void)
{
	if (!holds_log())
		coverage.file = dr_open_file(coverage.path, DR_FILE_WRITE_OVERWRITE);
	char *text = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&text, &length);
	bool is_whole = out && print_log(out);
	is_whole = out && !fclose(out) && is_whole &&
		   pwrite(coverage.file, text, length, 0) == (ssize_t)length &&
		   !ftruncate(coverage.file, (off_t)length);
	free(text);
	return is_whole;
}

static bool open_log(void)
{
	coverage.owner = dr_get_process_id();
	coverage.file = drx_open_unique_appid_file(coverage.folder, coverage.owner, coverage.prefix,
						   "proc.log", 0, coverage.path, sizeof(coverage.path));
	return !fstat(coverage.file, &coverage.identity);
}

static void on_fork(void *drcontext)
{
	(void)drcontext;
	close_log();
	open_log();
}

static bool is_exec(void *drcontext, int number)
{
	(void)drcontext;
	return number == SYS_execve || number == SYS_execveat;
}

static bool before_system_call(void *drcontext, int number)
{
	// The blocks of a child of vfork are its parent's.
	if (is_exec(drcontext, number) && getpid() == coverage.owner)
		write_log();
	return true;
}

static void forget_names(void)
{
	free(coverage.folder);
	free(coverage.prefix);
	coverage.folder = coverage.prefix = NULL;
}

drcovlib_status_t drcovlib_init(drcovlib_options_t *options)
{
	if (!options || options->struct_size != sizeof(*options) ||
	    (options->flags & ~(DRCOVLIB_DUMP_AS_TEXT | DRCOVLIB_THREAD_PRIVATE)))
		return DRCOVLIB_ERROR_INVALID_PARAMETER;
	if (options->flags & DRCOVLIB_THREAD_PRIVATE)
		return DRCOVLIB_ERROR_INVALID_SETUP;
	if (options->native_until_thread)
		return DRCOVLIB_ERROR_FEATURE_NOT_AVAILABLE;
	if (coverage.users) {
		coverage.users++;
		return DRCOVLIB_SUCCESS;
	}
	// A child may be forked in another folder.
	coverage.folder = realpath(options->logdir ? options->logdir : ".", NULL);
	coverage.prefix = text_copy(options->logprefix ? options->logprefix : "drcov");
	if (!coverage.folder || !open_log()) {
		forget_names();
		return DRCOVLIB_ERROR;
	}
	coverage.users = 1;
	coverage.is_text = options->flags & DRCOVLIB_DUMP_AS_TEXT;
	coverage.limit = MANY_BLOCKS;
	drmodtrack_init();
	cache_watch_blocks(on_block);
	dr_register_fork_init_event(on_fork);
	dr_register_filter_syscall_event(is_exec);
	dr_register_pre_syscall_event(before_system_call);
	return DRCOVLIB_SUCCESS;
}

drcovlib_status_t drcovlib_exit(void)
{
	if (!coverage.users)
		return DRCOVLIB_ERROR_INVALID_SETUP;
	if (--coverage.users)
		return DRCOVLIB_SUCCESS;
	cache_watch_blocks(NULL);
	dr_unregister_fork_init_event(on_fork);
	dr_unregister_filter_syscall_event(is_exec);
	dr_unregister_pre_syscall_event(before_system_call);
	bool is_written = write_log();
	close_log();
	drmodtrack_exit();
	forget_names();
	host_lock();
	vector_free(&coverage.blocks);
	host_unlock();
	return is_written ? DRCOVLIB_SUCCESS : DRCOVLIB_ERROR;
}

drcovlib_status_t drcovlib_logfile(void *drcontext, const char **path)
{
	if (drcontext || !path || !coverage.users)
		return DRCOVLIB_ERROR_INVALID_PARAMETER;
	*path = coverage.path;
	return DRCOVLIB_SUCCESS;
}

drcovlib_status_t drcovlib_dump(void *drcontext)
{
	if (drcontext || !coverage.users)
		return DRCOVLIB_ERROR_INVALID_PARAMETER;
	return write_log() ? DRCOVLIB_SUCCESS : DRCOVLIB_ERROR;
}
