// Reads a command's options, and their values.
#pragma once

#include <getopt.h>

#include "cli/common/print.h"
#include "control/run.h"

#define DEFAULT_TRACE "stylet.trace"

// For a command that has only these two formats.
#define FORMAT_USAGE \
	"  --format FORMAT    text (the default) or json\n  --json             short for --format json\n"

enum {
	OPTION_WORD = 1, // what is no option, where the letters begin with '-'
	OPTION_FORMAT = 1024,
	OPTION_JSON,
};

// clang-format off
#define HELP_OPTION { "help", no_argument, NULL, 'h' }
#define FORMAT_OPTIONS \
	{ "format", required_argument, NULL, OPTION_FORMAT }, \
	{ "json", no_argument, NULL, OPTION_JSON }
// clang-format on

struct syntax {
	const char *usage, *more_usage; // for 'h'; the second may be NULL
	const char *letters;            // for getopt_long(), with its ':'
	const struct option *long_options;
	bool takes_negative_numbers;                             // as words
	bool (*take)(void *user, int option, struct error *err); // the value is in `optarg`
};

enum { KEEP_GOING = -1 };

// Returns KEEP_GOING, with `optind` at the words that are left. Or else it has printed the help or a
// complaint, and returns the status to exit with.
int parse_options(const struct syntax *syntax, void *user, int count, char **arguments);
// The same, for a command that takes nothing else.
int parse_format_only(const char *usage, int count, char **arguments, bool *is_json_ret);

static inline bool is_format_option(int option)
{
	return option == OPTION_FORMAT || option == OPTION_JSON;
}

// `text` is the option's value.
bool parse_format(int option, const char *text, bool *is_json_ret, struct error *err);
bool parse_pid(const char *text, pid_t *pid_ret, struct error *err);
bool parse_seconds(const char *text, int64_t *ns_ret, struct error *err);
// `option` is for the message.
bool parse_size(const char *option, const char *text, uint64_t least, uint64_t most, uint64_t *size_ret,
		struct error *err);
bool parse_count(const char *option, const char *text, uint32_t least, uint32_t most, uint32_t *count_ret,
		 struct error *err);
bool parse_duration(const char *option, const char *text, int64_t *ns_ret, struct error *err);
