// Follows a format of printf().
#pragma once

#include "runtime/format.h"
#include "runtime/sink.h"

// `foreign` has a bit for each value that must not steer a terminal. Stops where the text and the descriptor
// disagree, as they may if a probed process chose the descriptor. Raises, and returns false, on a bad
// address.
bool format_write(struct script_context *context, struct sink *sink, const struct format *format,
		  const int64_t *values, uint64_t foreign);
// Raises as format_write() would, and writes nothing.
bool format_check_memory(struct script_context *context, const struct format *format, const int64_t *values);
