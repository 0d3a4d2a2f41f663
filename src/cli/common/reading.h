// What report, replay and export share: the options that choose a part of a trace, its warnings, and the
// output.
#pragma once

#include "base/destination.h"
#include "cli/common/options.h"
#include "trace/report/choice.h"
#include "trace/report/report.h"

// A command's own options without a letter begin at OPTION_OWN.
enum { OPTION_PROCESS = 256, OPTION_FROM, OPTION_TO, OPTION_OWN };

#define READING_LETTERS ":ho:t:f:d:"
// clang-format off
#define READING_OPTIONS \
	HELP_OPTION, \
	{ "output", required_argument, NULL, 'o' }, \
	{ "thread", required_argument, NULL, 't' }, \
	{ "process", required_argument, NULL, OPTION_PROCESS }, \
	{ "function", required_argument, NULL, 'f' }, \
	{ "depth", required_argument, NULL, 'd' }, \
	{ "from", required_argument, NULL, OPTION_FROM }, \
	{ "to", required_argument, NULL, OPTION_TO }
// clang-format on

#define scoped_reading __attribute__((cleanup(reading_free))) struct reading

// Set `command`, and zero the rest.
struct reading {
	const char *command;
	int status; // to exit with, after a function has returned false
	struct choice choice;
	const char *output_path;
	struct destination output;
	const char *paths[3]; // of the traces opened, ending with NULL
	struct trace_part parts[2];
};

// Follows a command's own usage.
extern const char choice_usage[];

bool reading_take_option(struct reading *reading, int option, struct error *err);
// A whole number from 1 on.
bool parse_positive(const char *option, const char *text, uint32_t *number_ret, struct error *err);

// Those below that return false have printed why.

// Opens the trace that is named after the options, or the default one, as the first part.
bool reading_open(struct reading *reading, int count, char **arguments);
bool reading_open_second(struct reading *reading, const char *path);
// From here on a signal that ends Stylet also removes the unfinished file.
bool reading_open_output(struct reading *reading);
// Commits the output if it was written, and returns the status to exit with.
int reading_finish(struct reading *reading, bool is_written, struct error *err);
void reading_free(struct reading *reading);
