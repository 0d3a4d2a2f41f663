// How DynamoRIO's commands speak: to standard error, after ERROR, WARNING or INFO.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

enum verbosity { QUIET, NORMAL, VERBOSE };

extern enum verbosity verbosity;

void tell_information(const char *format, ...) __attribute__((format(printf, 1, 2)));
void tell_warning(const char *text);
void tell_error(const char *text);

// These end the command; the first two with status 1.
_Noreturn void quit_with_error(const struct error *err);
_Noreturn void quit_with_misuse(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void quit_with_version(void);
// Once standard output is written, or else with an error.
_Noreturn void quit_after_printing(int status);

// Each quits on a wrong value. `what` is for the message.
uint64_t decimal_argument(const char *what, const char *text, uint64_t least, uint64_t most);
pid_t pid_argument(const char *what, const char *text);
uint32_t client_id_argument(const char *text);
uint64_t nudge_argument(const char *text);
