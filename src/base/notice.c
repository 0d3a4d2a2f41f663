#include "base/notice.h"

#include <stdarg.h>
#include <stdio.h>

void notice(notice_sink *sink, const char *format, ...)
{
	char text[4096];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	sink(text);
}
