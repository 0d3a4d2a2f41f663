#include "trace/service/pools.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/futex.h"
#include "base/memory_file.h"
#include "base/scoped.h"
#include "trace/service/thread.h"

enum { PAGE_BYTES = 4096 };

// Unsealed, the client could shrink the file, and the service's next read would raise SIGBUS.
static void *share_memory(const char *name, size_t size, int *fd_ret)
{
	scoped_fd fd = memory_file_create(name);
	if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return NULL;
	void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (base == MAP_FAILED)
		return NULL;
	*fd_ret = fd_take(&fd);
	return base;
}

bool pools_create(struct pools *pools, struct budget *budget, pid_t pid, struct queue_shape shape,
		  int *board_fd_ret)
{
	*pools = (struct pools){ .budget = budget,
				 .pid = pid,
				 .shape = shape,
				 .board = share_memory("stylet-board", sizeof(struct board), board_fd_ret),
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .newest_fd = -1 };
	struct stat file;
	if (pools->board && fstat(*board_fd_ret, &file) == 0)
		pools->board_inode = file.st_ino;
	return pools->board;
}

static void remove_pool(struct pools *pools, struct pool *pool)
{
	uint32_t size = pool->buffers[0].name.mapping_size;
	munmap(pool->buffers[0].memory, size);
	budget_give(pools->budget, pools->pid, size);
	pools->table[pool->number % POOLS_PER_SESSION] = NULL;
	free(pool);
}

void pools_destroy(struct pools *pools)
{
	for (size_t i = 0; i < POOLS_PER_SESSION; i++)
		if (pools->table[i])
			remove_pool(pools, pools->table[i]);
	scoped_close(&pools->newest_fd);
	vector_free(&pools->free);
	if (pools->board) {
		futex_ring(&pools->board->free_bell);
		munmap(pools->board, sizeof(struct board));
	}
}

static enum stylet_trace_result add_pool(struct pools *pools, uint32_t buffer_size, uint32_t count,
					 struct pool **pool_ret, int *fd_ret)
{
	uint32_t index = 0, size = buffer_size * count;
	while (index < POOLS_PER_SESSION && pools->table[index])
		index++;
	if (index == POOLS_PER_SESSION || !budget_take(pools->budget, pools->pid, size))
		return STYLET_TRACE_OVER_CAP;
	char *base = share_memory("stylet-pool", size, fd_ret);
	if (!base) {
		budget_give(pools->budget, pools->pid, size);
		return STYLET_TRACE_NO_RESOURCES;
	}
	struct pool *pool = allocate(1, sizeof(*pool) + count * sizeof(*pool->buffers));
	pool->number = ++pools->made * POOLS_PER_SESSION + index;
	pool->count = count;
	for (uint32_t i = 0; i < count; i++)
		pool->buffers[i] =
			(struct pooled_buffer){ .name = { pool->number, size, i * buffer_size, buffer_size },
						.memory = (void *)(base + i * buffer_size) };
	pools->board->is_mapped[index] = false;
	*pool_ret = pools->table[index] = pool;
	return STYLET_TRACE_OK;
}

static enum stylet_trace_result grow(struct pools *pools)
{
	struct pool *pool;
	int fd;
	enum stylet_trace_result result =
		add_pool(pools, pools->shape.buffer_bytes, pools->shape.buffer_count, &pool, &fd);
	if (result != STYLET_TRACE_OK)
		return result;
	scoped_close(&pools->newest_fd);
	pools->newest_fd = fd;
	pools->newest = pool->number;
	for (uint32_t i = pool->count; i > 0; i--)
		vector_push(&pools->free, &pool->buffers[i - 1]);
	return STYLET_TRACE_OK;
}

struct reply pools_allocate(struct pools *pools, int *fd_ret)
{
	LOCKED(&pools->lock);
	*fd_ret = -1;
	// With few pending, it is threads that have the buffers, and not the disk that is behind.
	if (!pools->free.count && 2 * pools->pending < pools->shape.buffer_count) {
		enum stylet_trace_result result = grow(pools);
		if (result != STYLET_TRACE_OK && !pools->pending)
			return (struct reply){ .result = result };
	}
	if (!pools->free.count)
		return (struct reply){ .result = pools->shape.drops ? STYLET_TRACE_DROPPING : RESULT_WAIT,
				       .free_bell =
					       __atomic_load_n(&pools->board->free_bell, __ATOMIC_RELAXED) };
	struct pooled_buffer *buffer = pools->free.items[--pools->free.count];
	buffer->is_held = true;
	if (buffer->name.pool == pools->newest && !pools->board->is_mapped[pools->newest % POOLS_PER_SESSION])
		*fd_ret = fcntl(pools->newest_fd, F_DUPFD_CLOEXEC, 0);
	return (struct reply){ .buffer = buffer->name };
}

struct reply pools_allocate_large(struct pools *pools, uint64_t least_size, int *fd_ret)
{
	LOCKED(&pools->lock);
	*fd_ret = -1;
	if (least_size > sizeof(struct queue_buffer) + record_length(MOST_RECORD_BYTES))
		return (struct reply){ .result = STYLET_TRACE_OVER_CAP };
	struct pool *pool;
	uint32_t size = least_size ? ROUND_UP(least_size, PAGE_BYTES) : PAGE_BYTES;
	enum stylet_trace_result result = add_pool(pools, size, 1, &pool, fd_ret);
	if (result != STYLET_TRACE_OK)
		return (struct reply){ .result = result };
	pool->buffers[0].is_large = pool->buffers[0].is_held = true;
	return (struct reply){ .buffer = pool->buffers[0].name };
}

struct pooled_buffer *pools_take_back(struct pools *pools, struct buffer_name name)
{
	LOCKED(&pools->lock);
	struct pool *pool = pools->table[name.pool % POOLS_PER_SESSION];
	if (!pool || name.offset / pool->buffers[0].name.size >= pool->count)
		return NULL;
	struct pooled_buffer *buffer = &pool->buffers[name.offset / pool->buffers[0].name.size];
	if (!buffer->is_held || memcmp(&buffer->name, &name, sizeof(name)) != 0)
		return NULL;
	buffer->is_held = false;
	pools->pending += !buffer->is_large;
	return buffer;
}

void pools_recycle(struct pools *pools, struct pooled_buffer *buffer)
{
	LOCKED(&pools->lock);
	if (buffer->is_large) {
		remove_pool(pools, pools->table[buffer->name.pool % POOLS_PER_SESSION]);
	} else {
		memset(buffer->memory, 0, sizeof(*buffer->memory));
		buffer->cursor = (struct buffer_cursor){ 0 };
		vector_push(&pools->free, buffer);
		pools->pending--;
	}
	futex_ring(&pools->board->free_bell);
}

buffer_list pools_held(struct pools *pools)
{
	LOCKED(&pools->lock);
	buffer_list held = { 0 };
	for (size_t i = 0; i < POOLS_PER_SESSION; i++)
		for (uint32_t j = 0; pools->table[i] && j < pools->table[i]->count; j++)
			if (pools->table[i]->buffers[j].is_held)
				vector_push(&held, &pools->table[i]->buffers[j]);
	return held;
}
