// Text that people typed, or that came from a probed program.
#pragma once

#include <stddef.h>

// Finds the candidate most like a mistyped name.
struct suggestion {
	const char *wanted;
	const char *best; // NULL until a candidate is near enough
	size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

// A copy, to be freed, that cannot steer a terminal: control characters other than those in `kept` become
// \xNN.
char *text_printable(const char *text, const char *kept);
