// Failures carry their message in a fixed buffer that the caller owns. Only the command line prints them.
#pragma once

#include <stdbool.h>

struct error {
	char message[2048];
	int number; // errno, when the system refused something
};

// Each of these returns false, so that a caller can write `return fail(...)`.
bool fail(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Appends the text for errno.
bool fail_os(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));
// Puts context in front of the message that is already there.
bool fail_within(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));
