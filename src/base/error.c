#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void compose(struct error *err, const char *cause, const char *format, va_list arguments)
{
	int length = vsnprintf(err->message, sizeof(err->message), format, arguments);
	int room = (int)sizeof(err->message) - length;
	if (cause && length >= 0 && room > 3)
		snprintf(err->message + length, (size_t)room, ": %.*s", room - 3, cause);
}

bool fail(struct error *err, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	err->number = 0;
	compose(err, NULL, format, arguments);
	va_end(arguments);
	return false;
}

bool fail_os(struct error *err, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	err->number = errno;
	compose(err, strerror(err->number), format, arguments);
	va_end(arguments);
	return false;
}

bool fail_within(struct error *err, const char *format, ...)
{
	struct error cause = *err;
	va_list arguments;
	va_start(arguments, format);
	compose(err, cause.message, format, arguments);
	va_end(arguments);
	return false;
}
