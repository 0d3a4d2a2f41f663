#include "trace/html/quote.h"

#include <string.h>
#include <sys/param.h>

#include "base/scoped.h"
#include "trace/report/names.h"

// Without a '<', nothing can end the element or start a comment in it.
static const char *escape_of(char byte)
{
	return byte == '<' ? "\\u003c" : byte == '"' ? "\\\"" : byte == '\\' ? "\\\\" : NULL;
}

static size_t size_of(char byte)
{
	const char *escape = escape_of(byte);
	return escape ? strlen(escape) : 1;
}

size_t quoted_size(const char *text, size_t most)
{
	scoped_memory char *shown = name_shortened(text, "");
	size_t size = 0;
	for (const char *at = shown; *at; at++)
		size += size_of(*at);
	return MIN(size, most);
}

bool quote(FILE *out, const char *text, size_t most)
{
	scoped_memory char *shown = name_shortened(text, "");
	const char *end = shown;
	for (; *end && size_of(*end) <= most; end++)
		most -= size_of(*end);
	while ((*end & 0xc0) == 0x80) // within a character
		end--;
	fputc('"', out);
	for (const char *at = shown; at < end; at++) {
		const char *escape = escape_of(*at);
		if (escape)
			fputs(escape, out);
		else
			fputc(*at, out);
	}
	fputs(*end ? "…\"" : "\"", out);
	return *end;
}
