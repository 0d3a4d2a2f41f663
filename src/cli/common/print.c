#include "cli/common/print.h"

#include <stdarg.h>
#include <string.h>

#include "base/memory.h"
#include "base/scoped.h"
#include "base/text.h"
#include "control/run.h"

static void print_keeping(const char *text, const char *kept)
{
	scoped_memory char *printable = text_printable(text, kept);
	fprintf(stderr, "stylet: %s\n", printable);
}

void print_line(const char *text)
{
	print_keeping(text, "");
}

void print_lines(const char *text)
{
	print_keeping(text, "\n\t");
}

void print_on_terminal(const char *text)
{
	if (isatty(STDERR_FILENO))
		print_line(text);
}

int print_error(const struct error *err)
{
	print_lines(err->message);
	return EXIT_OWN_FAILURE;
}

int print_misuse(const char *command, const char *format, ...)
{
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	bool is_question = *text && text[strlen(text) - 1] == '?';
	scoped_memory char *message =
		text_format("%s%s `stylet %s%s--help`", text, is_question ? " See" : "; see", command,
			    *command ? " " : "");
	print_line(message);
	return EXIT_OWN_FAILURE;
}

int finish_printing(void)
{
	struct error err;
	return (fflush(stdout) == 0 && !ferror(stdout)) || fail_os(&err, "cannot write the output")
		       ? 0
		       : print_error(&err);
}
