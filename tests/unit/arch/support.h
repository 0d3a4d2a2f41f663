#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

// base/error.h has a function of this name.
#undef fail

#define check(condition, ...)                      \
	do {                                       \
		if (!(condition)) {                \
			print_error(__VA_ARGS__);  \
			_fail(__FILE__, __LINE__); \
			abort();                   \
		}                                  \
	} while (0)

static inline uint64_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return (*state ^ *state >> 29) * 0xbf58476d1ce4e5b9 >> 11;
}
