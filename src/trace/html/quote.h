// Untrusted text, spelled as in the other reports, as a JSON string that is safe inside a <script> element.
#pragma once

#include <stdbool.h>
#include <stdio.h>

// The bytes between the quotes, or `most` if that is less.
size_t quoted_size(const char *text, size_t most);
// Text that takes more than `most` bytes is cut and ends in an ellipsis. Returns whether it was cut.
bool quote(FILE *out, const char *text, size_t most);
