// A buffer in front of a stream, for output with many small pieces: stdio would take most of the time.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"

enum { PRINTER_BYTES = 1 << 16 };

// Set `file` and zero the rest.
struct printer {
	FILE *file;
	int failure; // errno of the first write that failed; nothing is written after it
	size_t used;
	char bytes[PRINTER_BYTES];
};

void printer_overflow(struct printer *printer, const void *bytes, size_t size);
// Writes what is left, and flushes the stream.
bool printer_finish(struct printer *printer, struct error *err);

static inline void put_bytes(struct printer *printer, const void *bytes, size_t size)
{
	if (size > PRINTER_BYTES - printer->used) {
		printer_overflow(printer, bytes, size);
		return;
	}
	memcpy(printer->bytes + printer->used, bytes, size);
	printer->used += size;
}

static inline void put_text(struct printer *printer, const char *text)
{
	put_bytes(printer, text, strlen(text));
}

void put_format(struct printer *printer, const char *format, ...) __attribute__((format(printf, 2, 3)));
void put_spaces(struct printer *printer, size_t count);

// Each of these pads on the left to `width`.
void put_right(struct printer *printer, const char *text, size_t width);
// The last `decimals` digits of the value, 19 at most, go behind a point.
void put_decimal(struct printer *printer, uint64_t value, unsigned decimals, size_t width);
// As in "42 ns" and "1.250 ms", after `sign`.
void put_duration(struct printer *printer, const char *sign, uint64_t ns, size_t width);
// As in "1,250,000", after `sign`.
void put_count(struct printer *printer, const char *sign, uint64_t count, size_t width);
