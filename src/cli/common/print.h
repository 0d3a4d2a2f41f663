// Stylet's own messages.
#pragma once

#include "base/error.h"

// To standard error, with nothing in it that could steer a terminal.
void print_line(const char *text);
void print_lines(const char *text);
// Only if that is a terminal.
void print_on_terminal(const char *text);
// Both return EXIT_OWN_FAILURE.
int print_error(const struct error *err);
int print_misuse(const char *command, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Flushes standard output, and returns 0 if all of it was written.
int finish_printing(void);
