// The results of `stylet run` as JSON (docs/json-and-prometheus.md).
#pragma once

#include "script/host/snapshot.h"

// A stream that writes to `out` an object for each line that it is given. Closing it leaves `out` open.
// NULL if there is no memory.
FILE *json_output_open(FILE *out);
void json_write_globals(FILE *out, struct snapshot *snapshot);
