#include "drvector.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "client/ext/drcontainers/guard.h"

static void reserve(drvector_t *vec, uint capacity)
{
	void **array = dr_global_alloc(capacity * sizeof(void *));
	memset(array + vec->capacity, 0, (capacity - vec->capacity) * sizeof(void *));
	if (vec->array)
		memcpy(array, vec->array, vec->capacity * sizeof(void *));
	dr_global_free(vec->array, vec->capacity * sizeof(void *));
	vec->array = array;
	vec->capacity = capacity;
}

bool drvector_init(drvector_t *vec, uint initial_capacity, bool synch, void (*free_data_func)(void *))
{
	if (!vec)
		return false;
	*vec = (drvector_t){ .synch = synch,
			     .lock = dr_recurlock_create(),
			     .free_data_func = free_data_func,
			     .config = { sizeof(vec->config), true } };
	if (initial_capacity)
		reserve(vec, initial_capacity);
	return true;
}

bool drvector_init_ex(drvector_t *vec, uint initial_capacity, bool synch, void (*free_data_func)(void *),
		      drvector_config_t *config)
{
	return (!config || config->size == sizeof(*config)) &&
	       drvector_init(vec, initial_capacity, synch, free_data_func);
}

void *drvector_get_entry(drvector_t *vec, uint idx)
{
	if (!vec)
		return NULL;
	GUARD(vec);
	return idx < vec->entries ? vec->array[idx] : NULL;
}

bool drvector_set_entry(drvector_t *vec, uint idx, void *data)
{
	if (!vec || idx >= INT_MAX)
		return false;
	GUARD(vec);
	if (idx >= vec->capacity)
		reserve(vec, MAX(2 * vec->capacity, idx + 8));
	vec->array[idx] = data;
	vec->entries = MAX(vec->entries, idx + 1);
	return true;
}

bool drvector_append(drvector_t *vec, void *data)
{
	if (!vec)
		return false;
	GUARD(vec);
	return drvector_set_entry(vec, vec->entries, data);
}

bool drvector_clear(drvector_t *vec)
{
	if (!vec)
		return false;
	GUARD(vec);
	for (uint i = 0; i < vec->entries; i++) {
		if (vec->free_data_func && vec->array[i])
			vec->free_data_func(vec->array[i]);
		vec->array[i] = NULL;
	}
	vec->entries = 0;
	return true;
}

bool drvector_delete(drvector_t *vec)
{
	if (!drvector_clear(vec))
		return false;
	dr_global_free(vec->array, vec->capacity * sizeof(void *));
	dr_recurlock_destroy(vec->lock);
	*vec = (drvector_t){ 0 };
	return true;
}

void drvector_lock(drvector_t *vec)
{
	dr_recurlock_lock(vec->lock);
}

void drvector_unlock(drvector_t *vec)
{
	dr_recurlock_unlock(vec->lock);
}
