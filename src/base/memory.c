#include "base/memory.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *block)
{
	if (!block) {
		fputs("stylet: out of memory; is there a limit such as ulimit -v?\n", stderr);
		_exit(125);
	}
	return block;
}

void *allocate(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size ? size : 1));
}

void *reallocate(void *block, size_t count, size_t size)
{
	return checked(reallocarray(block, count ? count : 1, size ? size : 1));
}

char *text_copy(const char *text)
{
	return checked(strdup(text));
}

char *text_format(const char *format, ...)
{
	// Not vasprintf(), since a host that shares the program's C library must keep out of its heap.
	char start[256];
	va_list arguments;
	va_start(arguments, format);
	int length = vsnprintf(start, sizeof(start), format, arguments);
	va_end(arguments);
	char *text = checked(length < 0 ? NULL : malloc((size_t)length + 1));
	if ((size_t)length < sizeof(start))
		return memcpy(text, start, (size_t)length + 1);
	va_start(arguments, format);
	vsnprintf(text, (size_t)length + 1, format, arguments);
	va_end(arguments);
	return text;
}

FILE *text_stream(char **text_ret, size_t *length_ret)
{
	return checked(open_memstream(text_ret, length_ret));
}
