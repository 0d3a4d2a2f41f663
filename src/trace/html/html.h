// A trace as one self-contained page (docs/html-report.md).
#pragma once

#include <stdio.h>

#include "trace/file/reader.h"

// Reads the trace once, and writes nothing if that fails. The caller checks `out` for errors.
bool html_write(const struct trace *trace, FILE *out, struct error *err);
