// Opens modules, and asks binutils what they hold.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// Stylet has a `fail` of its own.
#undef fail
#undef fail_msg

#include "symbols/module.h"

#define LIBC "/lib/x86_64-linux-gnu/libc.so.6"
#define LIBRARY SAMPLES "libsample.so"
#define STRIPPED_LIBRARY SAMPLES "libsample-stripped.so"
#define PROGRAM SAMPLES "program"

#define check(condition, ...)                      \
	do {                                       \
		if (!(condition)) {                \
			print_error(__VA_ARGS__);  \
			_fail(__FILE__, __LINE__); \
			abort();                   \
		}                                  \
	} while (0)

typedef VECTOR(uint8_t) file_image;

struct module *open_module(const char *path);
file_image read_image(const char *path);
bool open_image(struct module **module_ret, const uint8_t *bytes, size_t size, struct error *err);
// The hexadecimal numbers that a shell command prints.
address_list numbers_from(const char *format, ...) __attribute__((format(printf, 1, 2)));
// The first line that a shell command prints, to be freed.
char *line_from(const char *format, ...) __attribute__((format(printf, 1, 2)));
// By nm.
uint64_t address_of(const char *path, const char *symbol);
bool list_holds(const address_list *list, uint64_t address);
