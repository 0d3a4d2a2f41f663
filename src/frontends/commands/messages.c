#include "frontends/commands/messages.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>

#include "base/scoped.h"
#include "base/text.h"
#include "deploy/words.h"

// The release of DynamoRIO whose interface this is.
#define INTERFACE_VERSION "11.91.0"

enum verbosity verbosity = NORMAL;

static void tell(const char *kind, const char *text)
{
	scoped_memory char *printable = text_printable(text, "");
	fprintf(stderr, "%s: %s\n", kind, printable);
}

void tell_information(const char *format, ...)
{
	char text[4096];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (verbosity == VERBOSE)
		tell("INFO", text);
}

void tell_warning(const char *text)
{
	if (verbosity != QUIET)
		tell("WARNING", text);
}

void tell_error(const char *text)
{
	tell("ERROR", text);
}

void quit_with_error(const struct error *err)
{
	tell_error(err->message);
	exit(EXIT_FAILURE);
}

void quit_with_misuse(const char *format, ...)
{
	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	struct error err;
	fail(&err, "%s; see `%s -help`", text, program_invocation_short_name);
	quit_with_error(&err);
}

void quit_with_version(void)
{
	printf("%s version " INTERFACE_VERSION " -- build 0 (Stylet " STYLET_VERSION ")\n",
	       program_invocation_short_name);
	quit_after_printing(0);
}

void quit_after_printing(int status)
{
	struct error err;
	if ((fflush(stdout) != 0 || ferror(stdout)) && !fail_os(&err, "cannot write the output"))
		quit_with_error(&err);
	exit(status);
}

uint64_t decimal_argument(const char *what, const char *text, uint64_t least, uint64_t most)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || value < least || value > most)
		quit_with_misuse("%s needs a number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", what, least,
				 most, text);
	return value;
}

pid_t pid_argument(const char *what, const char *text)
{
	return (pid_t)decimal_argument(what, text, 1, INT_MAX);
}

static uint64_t hex_argument(const char *what, const char *text, uint64_t most)
{
	uint64_t value;
	struct error err;
	if (!parse_hex(what, text, most, &value, &err))
		quit_with_error(&err);
	return value;
}

uint32_t client_id_argument(const char *text)
{
	return (uint32_t)hex_argument("a client's id", text, UINT32_MAX);
}

uint64_t nudge_argument(const char *text)
{
	return hex_argument("a nudge's argument", text, UINT64_MAX);
}
