// A table of modules' segments, and its text.
#pragma once

#include <stdio.h>

#include "base/vector.h"
#include "drcovlib.h"

struct segment_row {
	drmodtrack_info_t info;
	app_pc entry;
	bool is_loaded;
};

typedef VECTOR(struct segment_row) segment_table;

struct custom_column {
	void *(*load)(module_data_t *module, int segment);
	int (*print)(void *data, char *buffer, size_t size);
	const char *(*parse)(const char *text, void **data);
	void (*release)(void *data);
};

extern struct custom_column custom_column;

// Gives the row its index and a copy of the path.
void segment_table_add(segment_table *table, struct segment_row row, const char *path, size_t length);
void segment_table_free(segment_table *table);
// False if the custom column is too long.
bool segment_table_print(const segment_table *table, FILE *out);

// The same, of the running program's.
bool modules_print(FILE *out);
