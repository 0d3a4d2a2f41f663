// Where text goes as it is made: into a string that cuts it, or through a buffer that is emptied when full.
#pragma once

#include "runtime/context.h"

struct sink {
	char *start, *at, *end;
	void (*empty)(struct sink *sink); // takes the bytes from `start` to `at`; NULL for a string
	void *owner;
};

static inline struct sink sink_for_string(char *to, int64_t capacity)
{
	return (struct sink){ .start = to, .at = to, .end = to + capacity - 1 };
}

// Returns the string, as runtime calls do.
static inline int64_t sink_end_string(struct sink *sink)
{
	*sink->at = '\0';
	return (int64_t)sink->start;
}

void sink_flush(struct sink *sink);

static inline void sink_byte(struct sink *sink, char byte)
{
	if (sink->at == sink->end)
		sink_flush(sink);
	if (sink->at != sink->end)
		*sink->at++ = byte;
}

void sink_bytes(struct sink *sink, const char *bytes, size_t size);
void sink_text(struct sink *sink, const char *text);
// Nothing if the count is negative.
void sink_repeat(struct sink *sink, char byte, int64_t count);
// Right-aligned with `fill`.
void sink_number(struct sink *sink, uint64_t number, unsigned base, int width, char fill);
// Writes whatever could steer a terminal as \xNN. Tabs, newlines and valid UTF-8 pass.
void sink_harmless(struct sink *sink, const char *bytes, size_t size);

enum { DIGITS_MOST = 24, ESCAPE_MOST = 4 };

// Writes backwards from `end`, in base 8, 10 or 16, and returns the first digit.
char *write_digits(char *end, uint64_t number, unsigned base, bool capitals);
// The byte as it is written in a C string. Returns the length.
size_t write_escape(char to[ESCAPE_MOST], unsigned char byte);
