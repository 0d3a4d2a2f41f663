// What the fuzz targets share. All of them are in one program, as each link under ASan takes a second.
#pragma once

#include <stdio.h>

#include "base/cursor.h"
#include "base/error.h"
#include "base/scoped.h"
#include "base/vector.h"

struct fuzz_target {
	const char *name;
	void (*run)(struct cursor input);
	void (*prepare)(void);    // once; or NULL
	void (*make_seeds)(void); // calls add_seed(); or NULL if run.py gathers them
	// Or NULL. It gives the new size, or 0 to leave the change to libFuzzer.
	size_t (*mutate)(uint8_t *data, size_t size, size_t most, unsigned seed);
	bool keeps_offsets; // the input is a file in which nothing may move
	unsigned most_bytes;
	unsigned short_runs; // in the tests
};

// Pointers, since ASan would put gaps between structures.
#define FUZZ_TARGET(id, ...)                                                             \
	static const struct fuzz_target fuzz_target_##id = { .name = #id, __VA_ARGS__ }; \
	static const struct fuzz_target *const fuzz_entry_##id                           \
		__attribute__((used, section("fuzz_targets"))) = &fuzz_target_##id

// A promise of the code under test.
#define EXPECT(condition) ((condition) ? (void)0 : expectation_failed(#condition, __FILE__, __LINE__))
__attribute__((noreturn)) void expectation_failed(const char *condition, const char *file, int line);

typedef VECTOR(uint8_t) file_bytes;

void add_seed(const void *bytes, size_t size);
void add_text_seed(const char *text);
void add_file_seed(const char *path);

// The current folder is private, and is removed at the end.
void write_whole(const char *path, const void *bytes, size_t size);
file_bytes read_whole(const char *path);
// The input as a path, with no disk behind it. Good until the next call.
const char *input_path(struct cursor input);
int input_fd(struct cursor input);
// All that is left, up to any NUL; to be freed.
char *take_rest(struct cursor *input);
// What comes before the next `mark`, which is then passed; or else all that is left.
struct cursor take_until(struct cursor *input, const char *mark);
// Reads each byte, for ASan to check.
void touch(const void *bytes, size_t size);
FILE *nowhere(void);
