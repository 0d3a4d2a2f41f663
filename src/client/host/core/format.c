#include "client/host/core/format.h"

#include <string.h>

#include "client/host/core/heap.h"
#include "client/host/core/host.h"
#include "dr_tools.h"

#define POINTER_FORMAT "0x%016lx"

// `to` has room for four times the format.
static void spell_out_pointers(char *to, const char *format)
{
	while (*format) {
		if (format[0] == '%' && format[1] == 'p') {
			to = stpcpy(to, POINTER_FORMAT);
			format += 2;
			continue;
		}
		if (format[0] == '%' && format[1] == '%')
			*to++ = *format++;
		*to++ = *format++;
	}
	*to = 0;
}

static char *room_for(size_t size)
{
	char *room = heap_allocate(size);
	if (!room)
		host_misuse("there is no memory for a text of %zu bytes", size);
	return room;
}

void format_text(struct formatted *out, const char *format, va_list arguments)
{
	char *rewritten = NULL;
	if (strstr(format, "%p")) {
		rewritten = room_for(strlen(format) * strlen(POINTER_FORMAT) / 2 + 1);
		spell_out_pointers(rewritten, format);
		format = rewritten;
	}
	va_list again;
	va_copy(again, arguments);
	int length = vsnprintf(out->room, sizeof(out->room), format, arguments);
	out->text = length < 0 ? NULL : out->room;
	out->length = length < 0 ? 0 : (size_t)length;
	if (out->length >= sizeof(out->room)) {
		out->text = room_for(out->length + 1);
		vsnprintf(out->text, out->length + 1, format, again);
	}
	va_end(again);
	heap_free(rewritten);
}

void formatted_free(struct formatted *out)
{
	if (out->text != out->room)
		heap_free(out->text);
}

ssize_t dr_vfprintf(file_t f, const char *fmt, va_list ap)
{
	require(fmt, "the format is NULL");
	scoped_formatted out;
	format_text(&out, fmt, ap);
	return out.text ? dr_write_file(f, out.text, out.length) : -1;
}

ssize_t dr_fprintf(file_t f, const char *fmt, ...)
{
	require(fmt, "the format is NULL");
	va_list arguments;
	va_start(arguments, fmt);
	ssize_t written = dr_vfprintf(f, fmt, arguments);
	va_end(arguments);
	return written;
}
