#include "trace/html/quote.h"

#include <string.h>
#include <sys/param.h>

#include "base/json.h"
#include "base/memory.h"
#include "base/scoped.h"
#include "trace/report/names.h"

static size_t size_of(char byte)
{
	return byte == '<' ? strlen("\\u003c") : byte == '"' || byte == '\\' ? 2 : 1;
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
	scoped_memory char *cut = text_format("%.*s%s", (int)(end - shown), shown, *end ? "…" : "");
	// Without a '<', nothing can end the element or start a comment in it.
	scoped_memory char *quoted = json_quoted(cut, strlen(cut), "<");
	fputs(quoted, out);
	return *end;
}
