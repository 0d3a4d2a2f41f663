// The texts that a script was compiled from, and places in them.
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#include "base/vector.h"

struct source {
	char *name, *text; // the text ends in an extra NUL
	uint32_t length;
};

struct place {
	uint32_t source, offset, length;
};

enum { NO_PLACE };

struct script_sources {
	VECTOR(struct source) files;
	VECTOR(struct place) places;
	bool hides_places; // from `sources_message`
};

struct script_sources *sources_create(void);
void sources_destroy(struct script_sources *sources);
// Keeps a copy of the text, without any byte order mark.
uint32_t sources_add(struct script_sources *sources, const char *name, const char *text, size_t length);
uint32_t sources_add_place(struct script_sources *sources, struct place place);

struct position {
	uint32_t line, column; // from 1; the column counts characters
};

struct position sources_position(const struct script_sources *sources, uint32_t place);
// "FILE:LINE:COLUMN: SEVERITY: TEXT", then the line and a caret. To be freed.
char *sources_message(const struct script_sources *sources, uint32_t place, const char *severity,
		      const char *format, va_list arguments) __attribute__((format(printf, 4, 0)));
// "near operator '/' at FILE:LINE:COLUMN", to be freed. Any number is accepted as a place.
char *sources_describe(const struct script_sources *sources, uint32_t place);
