#include "cli/common/options.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"

static int print_bad_option(const char *command, int result, char **arguments, bool may_be_programs)
{
	const char letter[] = { '-', (char)optopt, 0 };
	const char *option = optopt > 0 && optopt <= CHAR_MAX ? letter : arguments[optind - 1];
	if (result == ':')
		return print_misuse(command, "%s needs a value", option);
	return print_misuse(command, "there is no option %s%s", option,
			    may_be_programs ? "; a command and its options go after --" : "");
}

static int next_option(const struct syntax *syntax, int count, char **arguments)
{
	const char *word = optind && optind < count ? arguments[optind] : "";
	if (!syntax->takes_negative_numbers || word[0] != '-' || word[1] < '0' || word[1] > '9')
		return getopt_long(count, arguments, syntax->letters, syntax->long_options, NULL);
	optarg = arguments[optind++];
	return OPTION_WORD;
}

int parse_options(const struct syntax *syntax, void *user, int count, char **arguments)
{
	const char *command = arguments[0];
	bool has_words = false;
	for (int option; (option = next_option(syntax, count, arguments)) != -1;) {
		struct error err;
		if (option == 'h') {
			printf("%s%s", syntax->usage, syntax->more_usage ?: "");
			return finish_printing();
		}
		if (option == '?' || option == ':')
			return print_bad_option(command, option, arguments,
						has_words && strstr(syntax->usage, "-- COMMAND"));
		has_words |= option == OPTION_WORD;
		if (!syntax->take(user, option, &err))
			return print_misuse(command, "%s", err.message);
	}
	return KEEP_GOING;
}

bool parse_format(int option, const char *text, bool *is_json_ret, struct error *err)
{
	*is_json_ret = option == OPTION_JSON || strcmp(text, "json") == 0;
	return *is_json_ret || strcmp(text, "text") == 0 ||
	       fail(err, "--format must be text or json, not \"%s\"", text);
}

static bool take_format(void *is_json, int option, struct error *err)
{
	return parse_format(option, optarg, is_json, err);
}

int parse_format_only(const char *usage, int count, char **arguments, bool *is_json_ret)
{
	static const struct option options[] = { FORMAT_OPTIONS, HELP_OPTION, { 0 } };
	struct syntax syntax = {
		.usage = usage, .letters = ":h", .long_options = options, .take = take_format
	};
	*is_json_ret = false;
	int status = parse_options(&syntax, is_json_ret, count, arguments);
	return status == KEEP_GOING && optind < count
		       ? print_misuse(arguments[0], "%s takes no arguments", arguments[0])
		       : status;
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

bool parse_count(const char *option, const char *text, uint32_t least, uint32_t most, uint32_t *count_ret,
		 struct error *err)
{
	uint64_t count = 0;
	if (!parse_size(option, text, least, most, &count, err))
		return false;
	*count_ret = (uint32_t)count;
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
