#include "cli/cli.h"

#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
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

bool parse_format(int option, const char *text, bool *is_json_ret, struct error *err)
{
	*is_json_ret = option == OPTION_JSON || strcmp(text, "json") == 0;
	return *is_json_ret || strcmp(text, "text") == 0 ||
	       fail(err, "--format must be text or json, not \"%s\"", text);
}

bool parse_format_only(const char *usage, int count, char **arguments, bool *is_json_ret, int *status_ret)
{
	static const struct option options[] = { FORMAT_OPTIONS, { "help", no_argument, NULL, 'h' }, { 0 } };
	const char *command = arguments[0];
	struct error err;
	*is_json_ret = false;
	for (int option; (option = getopt_long(count, arguments, ":h", options, NULL)) != -1;) {
		if (is_format_option(option) && parse_format(option, optarg, is_json_ret, &err))
			continue;
		if (option == 'h')
			fputs(usage, stdout);
		*status_ret = option == 'h'              ? finish_printing()
			      : is_format_option(option) ? print_misuse(command, "%s", err.message)
							 : print_bad_option(command, option, arguments);
		return false;
	}
	*status_ret = optind < count ? print_misuse(command, "%s takes no arguments", command) : 0;
	return !*status_ret;
}

bool parse_pid(const char *text, pid_t *pid_ret, struct error *err)
{
	char *end;
	long pid = strtol(text, &end, 10);
	*pid_ret = (pid_t)pid;
	return (*end == 0 && pid > 0 && pid <= INT_MAX) || fail(err, "\"%s\" is not a process id", text);
}

bool parse_seconds(const char *text, int64_t *ns_ret, struct error *err)
{
	char *end;
	double seconds = strtod(text, &end);
	if (*end || !(seconds >= 1e-9 && seconds < 1e9))
		return fail(err, "-T needs a positive number of seconds, not \"%s\"", text);
	*ns_ret = (int64_t)(seconds * (double)NS_PER_SECOND);
	return true;
}

static bool parse_scaled(const char *text, const char *const *units, const double *factors, double *value_ret)
{
	char *end;
	double number = strtod(text, &end);
	for (size_t i = 0; end != text && units[i]; i++) {
		*value_ret = number * factors[i];
		if (strcasecmp(end, units[i]) == 0)
			return true;
	}
	return false;
}

bool parse_size(const char *option, const char *text, uint64_t least, uint64_t most, uint64_t *size_ret,
		struct error *err)
{
	static const char *const units[] = { "", "K", "M", "G", NULL };
	static const double factors[] = { 1, 1 << 10, 1 << 20, 1 << 30 };
	double size;
	if (!parse_scaled(text, units, factors, &size) || !(size >= (double)least && size <= (double)most))
		return fail(err,
			    "%s needs a number from %" PRIu64 " to %" PRIu64
			    ", which may end in K, M or G, not \"%s\"",
			    option, least, most, text);
	*size_ret = (uint64_t)size;
	return true;
}

bool parse_duration(const char *option, const char *text, int64_t *ns_ret, struct error *err)
{
	static const char *const units[] = { "ns", "us", "ms", "s", NULL };
	static const double factors[] = { 1, 1e3, 1e6, 1e9 };
	double ns;
	if (!parse_scaled(text, units, factors, &ns) || !(ns >= 0 && ns < 1e18))
		return fail(err, "%s needs a time that ends in ns, us, ms or s, such as 10us, not \"%s\"",
			    option, text);
	*ns_ret = (int64_t)ns;
	return true;
}
