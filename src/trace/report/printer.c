#include "trace/report/printer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/param.h>

enum { NUMBER_BYTES = 40 };

static void write_through(struct printer *printer, const void *bytes, size_t size)
{
	if (!printer->failure && fwrite(bytes, 1, size, printer->file) != size)
		printer->failure = errno;
}

void printer_overflow(struct printer *printer, const void *bytes, size_t size)
{
	write_through(printer, printer->bytes, printer->used);
	printer->used = 0;
	if (size > PRINTER_BYTES)
		write_through(printer, bytes, size);
	else
		put_bytes(printer, bytes, size);
}

bool printer_finish(struct printer *printer, struct error *err)
{
	printer_overflow(printer, "", 0);
	if (!printer->failure && fflush(printer->file) != 0)
		printer->failure = errno;
	errno = printer->failure;
	return !printer->failure || fail_os(err, "cannot write the output");
}

void put_format(struct printer *printer, const char *format, ...)
{
	char *text;
	va_list arguments;
	va_start(arguments, format);
	int size = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (size < 0) {
		printer->failure = ENOMEM;
		return;
	}
	put_bytes(printer, text, (size_t)size);
	free(text);
}

void put_spaces(struct printer *printer, size_t count)
{
	if (count > PRINTER_BYTES - printer->used)
		printer_overflow(printer, "", 0);
	count = MIN(count, PRINTER_BYTES);
	memset(printer->bytes + printer->used, ' ', count);
	printer->used += count;
}

static void put_padded(struct printer *printer, const char *sign, const char *start, const char *end,
		       size_t width)
{
	size_t size = (size_t)(end - start), whole = size + (*sign ? strlen(sign) : 0);
	if (width > whole)
		put_spaces(printer, width - whole);
	if (*sign)
		put_text(printer, sign);
	put_bytes(printer, start, size);
}

void put_right(struct printer *printer, const char *text, size_t width)
{
	put_padded(printer, "", text, text + strlen(text), width);
}

// Writes backwards from `end`, and returns the start.
static char *spell_decimal(char *end, uint64_t value, unsigned decimals)
{
	for (unsigned i = 0; i < decimals; i++, value /= 10)
		*--end = (char)('0' + value % 10);
	if (decimals)
		*--end = '.';
	do
		*--end = (char)('0' + value % 10);
	while (value /= 10);
	return end;
}

void put_decimal(struct printer *printer, uint64_t value, unsigned decimals, size_t width)
{
	char text[NUMBER_BYTES], *end = text + sizeof(text);
	put_padded(printer, "", spell_decimal(end, value, decimals), end, width);
}

void put_duration(struct printer *printer, const char *sign, uint64_t ns, size_t width)
{
	static const char units[][3] = { "ns", "us", "ms", " s" };
	char text[NUMBER_BYTES], *end = text + sizeof(text);
	unsigned unit = ns >= 1000;
	for (; ns >= 1000000 && unit < 3; unit++)
		ns /= 1000;
	end[-3] = ' ';
	memcpy(end - 2, units[unit], 2);
	put_padded(printer, sign, spell_decimal(end - 3, ns, unit ? 3 : 0), end, width);
}

void put_count(struct printer *printer, const char *sign, uint64_t count, size_t width)
{
	char text[NUMBER_BYTES], *end = text + sizeof(text), *start = end;
	for (unsigned digits = 0; count || !digits; digits++, count /= 10) {
		if (digits && digits % 3 == 0)
			*--start = ',';
		*--start = (char)('0' + count % 10);
	}
	put_padded(printer, sign, start, end, width);
}
