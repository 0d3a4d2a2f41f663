// Writes doubles, given as their bits. The agent may not touch the floating-point registers, so this is all
// in integers; the digits are exact.
#pragma once

#include "agent/runtime/format.h"
#include "agent/runtime/sink.h"

// %e, %f or %g, as C has them; except that %g without a precision is the next.
void sink_floating(struct sink *sink, const struct conversion *conversion, uint64_t bits);
// With the fewest digits that stand for this double, or this float, and no other.
void sink_shortest(struct sink *sink, uint64_t bits, bool is_float);
