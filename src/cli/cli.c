#include "cli/cli.h"

#include <getopt.h>
#include <limits.h>
#include <stdarg.h>

#include "base/scoped.h"
#include "base/text.h"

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
	scoped_memory char *message =
		text_format("%s; see `stylet %s%s--help`", text, command, *command ? " " : "");
	print_line(message);
	return EXIT_OWN_FAILURE;
}

int print_bad_option(const char *command, int result, char **arguments)
{
	const char letter[] = { '-', (char)optopt, 0 };
	const char *option = optopt > 0 && optopt <= CHAR_MAX ? letter : arguments[optind - 1];
	return print_misuse(command, result == ':' ? "%s needs a value" : "there is no option %s", option);
}

int finish_printing(void)
{
	struct error err;
	return (fflush(stdout) == 0 && !ferror(stdout)) || fail_os(&err, "cannot write the output")
		       ? 0
		       : print_error(&err);
}

bool parse_pid(const char *text, pid_t *pid_ret, struct error *err)
{
	char *end;
	long pid = strtol(text, &end, 10);
	*pid_ret = (pid_t)pid;
	return (*end == 0 && pid > 0 && pid <= INT_MAX) || fail(err, "\"%s\" is not a process id", text);
}
