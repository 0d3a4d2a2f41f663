// The memory of one library client's session. A buffer goes from free to held by the client, to pending until
// the scribe has written it, to free. That state is kept here, where the client cannot reach it.
#pragma once

#include "trace/client/protocol.h"
#include "trace/client/stylet_trace.h"
#include "trace/service/budget.h"
#include "trace/service/session.h"

struct pooled_buffer {
	struct buffer_name name;
	struct queue_buffer *memory;
	bool is_large, is_held;
	struct buffer_cursor cursor; // the scribe's
};

struct pool {
	uint32_t number;
	uint32_t count;
	struct pooled_buffer buffers[];
};

typedef VECTOR(struct pooled_buffer *) buffer_list;

struct pools {
	struct budget *budget;
	pid_t pid;
	struct queue_shape shape; // of one pool
	struct board *board;
	ino_t board_inode;

	pthread_mutex_t lock;
	struct pool *table[POOLS_PER_SESSION];
	uint32_t made;
	buffer_list free; // the last to be freed is the warmest
	uint32_t pending;
	// Kept open for a client that was at its descriptor limit. No pool is added while one has free
	// buffers.
	uint32_t newest;
	int newest_fd;
};

// Only pools_recycle() may be called on another thread. Descriptors are for the caller to pass on and close.
bool pools_create(struct pools *pools, struct budget *budget, pid_t pid, struct queue_shape shape,
		  int *board_fd_ret);
void pools_destroy(struct pools *pools);

// `fd_ret` is -1 if the client has mapped the pool.
struct reply pools_allocate(struct pools *pools, int *fd_ret);
struct reply pools_allocate_large(struct pools *pools, uint64_t least_size, int *fd_ret);
// Makes it pending. NULL if the client does not hold such a buffer.
struct pooled_buffer *pools_take_back(struct pools *pools, struct buffer_name name);
void pools_recycle(struct pools *pools, struct pooled_buffer *buffer);
buffer_list pools_held(struct pools *pools);
