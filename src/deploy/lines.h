// The text of configuration files and tool files: a NAME or NAME=VALUE on each line, and # before a comment.
#pragma once

#include "base/error.h"
#include "base/vector.h"

struct line {
	char *name;
	char *value; // NULL without an =
	unsigned number;
};

typedef VECTOR(struct line) line_list;

#define scoped_lines __attribute__((cleanup(lines_free))) line_list

// Drops a byte order mark, and the spaces around names and values. `path` is for messages.
bool lines_read(line_list *lines, int fd, const char *path, struct error *err);
// The first with that name, or NULL.
struct line *lines_find(const line_list *lines, const char *name);
void lines_set(line_list *lines, const char *name, const char *value);
void lines_free(line_list *lines);
