// The writer's table of functions, and the number spaces that lead into it.
#pragma once

#include <stddef.h>

#include <libiberty/hashtab.h>

#include "trace/file/output.h"
#include "trace/file/writer.h"

struct known_function {
	struct trace_function facts;
	uint32_t id;
	char name[];
};

// Zeroed, it is empty.
struct function_table {
	VECTOR(struct known_function *) all;
	htab_t by_facts, modules;
	size_t name_bytes;
	uint64_t refused; // for want of room
};

struct writer_names {
	trace_describe *describe;
	void *user;
	// By number: 0 until it is described, then the function plus CODE_FIRST_CALL, plus NAME_UNTIMED.
	uint32_t codes[1 << EVENT_FUNCTION_BITS];
};

#define NAME_UNTIMED (UINT32_C(1) << 31)

// Fills in the number's code, and returns it.
uint32_t names_describe(struct writer_names *names, struct function_table *table, uint32_t number);
// Those from `first` on.
void function_table_write(const struct function_table *table, size_t first, struct output *output);
void function_table_free(struct function_table *table);
