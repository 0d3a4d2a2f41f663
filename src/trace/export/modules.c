#include "trace/export/modules.h"

#include <libiberty/hashtab.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static hashval_t hash_module(const void *function)
{
	return htab_hash_string(((const struct trace_function *)function)->module);
}

static int are_in_same_module(const void *a, const void *b)
{
	return strcmp(((const struct trace_function *)a)->module,
		      ((const struct trace_function *)b)->module) == 0;
}

uint32_t *first_in_each_module(const struct trace *trace)
{
	uint32_t *firsts = allocate(trace->function_count + 1, sizeof(*firsts));
	htab_t seen = htab_create_alloc(0, hash_module, are_in_same_module, NULL, allocate, free);
	for (size_t i = 0; i < trace->function_count; i++) {
		void **slot = htab_find_slot(seen, &trace->functions[i], INSERT);
		if (!*slot)
			*slot = (void *)&trace->functions[i];
		firsts[i] = (uint32_t)((const struct trace_function *)*slot - trace->functions);
	}
	htab_delete(seen);
	return firsts;
}
