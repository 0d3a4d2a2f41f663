// Text that people typed, or that came from a probed program.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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

// Returns the length of the UTF-8 character that begins here, or 0 if none does. The size is not 0.
size_t utf8_read(const unsigned char *bytes, size_t size, uint32_t *code_ret);
// Also line breaks, and marks that turn the direction of the text.
bool character_is_control(uint32_t code);
