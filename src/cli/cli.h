// What the commands share. Each takes the arguments after its name, and returns the status to exit with.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"
#include "control/run.h"

#define DEFAULT_TRACE "stylet.trace"
#define SLOW_WATCH_OPTION \
	"  --slow-watch       watch by protecting pages: without the CPU's slots or perf events\n"

// For a command that has only these two formats.
#define FORMAT_USAGE \
	"  --format FORMAT    text (the default) or json\n  --json             short for --format json\n"

enum { OPTION_FORMAT = 1024, OPTION_JSON };

// clang-format off
#define FORMAT_OPTIONS \
	{ "format", required_argument, NULL, OPTION_FORMAT }, \
	{ "json", no_argument, NULL, OPTION_JSON }
// clang-format on

int command_record(int count, char **arguments);
int command_profile(int count, char **arguments);
int command_run(int count, char **arguments);
int command_leaks(int count, char **arguments);
int command_list(int count, char **arguments);
int command_trace(int count, char **arguments);
int command_latency(int count, char **arguments);
int command_watch(int count, char **arguments);
int command_info(int count, char **arguments);
int command_report(int count, char **arguments);
int command_replay(int count, char **arguments);
int command_export(int count, char **arguments);
int command_service(int count, char **arguments);
int command_exec(int count, char **arguments);
int command_nudge(int count, char **arguments);
int command_ps(int count, char **arguments);
int command_detach(int count, char **arguments);
int command_doctor(int count, char **arguments);

// To standard error, with nothing in it that could steer a terminal.
void print_line(const char *text);
void print_lines(const char *text);
// Only if that is a terminal.
void print_on_terminal(const char *text);
// Both return EXIT_OWN_FAILURE.
int print_error(const struct error *err);
int print_misuse(const char *command, const char *format, ...) __attribute__((format(printf, 2, 3)));
// For getopt's '?' and ':'.
int print_bad_option(const char *command, int result, char **arguments);
// Flushes standard output, and returns 0 if all of it was written.
int finish_printing(void);

static inline bool is_format_option(int option)
{
	return option == OPTION_FORMAT || option == OPTION_JSON;
}

// `text` is the option's value.
bool parse_format(int option, const char *text, bool *is_json_ret, struct error *err);
// For a command that takes nothing else. Returns false if the command is to exit, with that status.
bool parse_format_only(const char *usage, int count, char **arguments, bool *is_json_ret, int *status_ret);
bool parse_pid(const char *text, pid_t *pid_ret, struct error *err);
bool parse_seconds(const char *text, int64_t *ns_ret, struct error *err);
// `option` is for the message.
bool parse_size(const char *option, const char *text, uint64_t least, uint64_t most, uint64_t *size_ret,
		struct error *err);
bool parse_duration(const char *option, const char *text, int64_t *ns_ret, struct error *err);
