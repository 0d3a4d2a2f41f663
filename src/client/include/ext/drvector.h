// drcontainers: an array of pointers that grows. Entries that were never set are NULL.
#pragma once

#include "dr_api.h"

typedef struct _drvector_config_t {
	size_t size;     // of this structure
	bool zero_alloc; // always so
} drvector_config_t;

typedef struct _drvector_t {
	uint entries, capacity;
	void **array;
	bool synch;
	void *lock;
	void (*free_data_func)(void *);
	drvector_config_t config;
} drvector_t;

// With `synch` each call takes the vector's lock. The function may be NULL.
DR_API bool drvector_init(drvector_t *vec, uint initial_capacity, bool synch, void (*free_data_func)(void *));
DR_API bool drvector_init_ex(drvector_t *vec, uint initial_capacity, bool synch,
			     void (*free_data_func)(void *), drvector_config_t *config);
// These give each entry that is not NULL to the function.
DR_API bool drvector_clear(drvector_t *vec);
DR_API bool drvector_delete(drvector_t *vec);

// NULL past the end.
DR_API void *drvector_get_entry(drvector_t *vec, uint idx);
DR_API bool drvector_set_entry(drvector_t *vec, uint idx, void *data);
DR_API bool drvector_append(drvector_t *vec, void *data);

DR_API void drvector_lock(drvector_t *vec);
DR_API void drvector_unlock(drvector_t *vec);
