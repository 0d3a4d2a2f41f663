// A growing array of any type. A zeroed one is empty; growing it moves its items.
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define VECTOR(type)                     \
	struct {                         \
		__typeof__(type) *items; \
		size_t count, capacity;  \
	}

#define vector_reserve(vector, extra)                                                                    \
	((vector)->items = vector_grown((vector)->items, &(vector)->capacity, (vector)->count + (extra), \
					sizeof(__typeof__(*(vector)->items))))

// Evaluates to a pointer to the new item. The value may be a compound literal.
#define vector_push(vector, ...)                                    \
	({                                                          \
		__typeof__(*(vector)->items) pushed_ = __VA_ARGS__; \
		vector_reserve(vector, 1);                          \
		(vector)->items[(vector)->count] = pushed_;         \
		&(vector)->items[(vector)->count++];                \
	})

// Replaces `removed` items at the index by `added` ones, which are left for the caller to set. Evaluates to a
// pointer to the first of those.
#define vector_splice(vector, index, removed, added)                                                \
	({                                                                                          \
		size_t at_ = (index), removed_ = (removed), added_ = (added);                       \
		vector_reserve(vector, added_);                                                     \
		memmove((vector)->items + at_ + added_, (vector)->items + at_ + removed_,           \
			((vector)->count - at_ - removed_) * sizeof(__typeof__(*(vector)->items))); \
		(vector)->count += added_ - removed_;                                               \
		(vector)->items + at_;                                                              \
	})

// The value must not depend on the vector.
#define vector_insert(vector, index, value) ((void)(*vector_splice(vector, index, 0, 1) = (value)))
#define vector_remove(vector, index) ((void)vector_splice(vector, index, 1, 0))

#define vector_each(item, vector)                                  \
	for (__typeof__(*(vector)->items) *item = (vector)->items; \
	     item && item < (vector)->items + (vector)->count; item++)

#define vector_sort(vector, compare)                                                                      \
	((vector)->count                                                                                  \
		 ? qsort((vector)->items, (vector)->count, sizeof(__typeof__(*(vector)->items)), compare) \
		 : (void)0)

#define vector_free(vector) \
	(free((vector)->items), (vector)->items = NULL, (vector)->count = (vector)->capacity = 0)

static inline __attribute__((returns_nonnull)) void *vector_grown(void *items, size_t *capacity,
								  size_t needed, size_t size)
{
	if (items && needed <= *capacity)
		return items;
	*capacity = needed > 2 * *capacity ? needed + 3 : 2 * *capacity;
	return reallocate(items, *capacity, size);
}
