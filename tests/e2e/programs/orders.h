// For programs that a test steers, a line at a time.
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opaque.h"

#define CHECK(condition)                                                                          \
	do {                                                                                      \
		if (!(condition)) {                                                               \
			fprintf(stderr, "line %d: %s (errno %d)\n", __LINE__, #condition, errno); \
			_exit(1);                                                                 \
		}                                                                                 \
	} while (0)

#define SAY(...) (printf(__VA_ARGS__), putchar('\n'), fflush(stdout))
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

// Returns NULL at the end of the input.
static inline char *next_order(void)
{
	static char line[256];
	if (!fgets(line, sizeof(line), stdin)) {
		CHECK(!ferror(stdin));
		return NULL;
	}
	line[strcspn(line, "\n")] = 0;
	return line;
}

static inline bool is(const char *text, const char *word)
{
	return strcmp(text, word) == 0;
}

static inline pthread_t start_thread(void *(*run)(void *), long argument)
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, run, (void *)argument) == 0);
	return thread;
}
