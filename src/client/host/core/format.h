// DynamoRIO's printf(), over the C library's. dr_fprintf() is here, and serves the host too.
#pragma once

#include <stdarg.h>
#include <stddef.h>

// Formatted as dr_printf() does, in `room` if it fits. NULL for a bad format.
struct formatted {
	char *text;
	size_t length;
	char room[512];
};

void format_text(struct formatted *out, const char *format, va_list arguments);
void formatted_free(struct formatted *out);

#define scoped_formatted __attribute__((cleanup(formatted_free))) struct formatted
