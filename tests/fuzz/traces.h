// Checks of a trace file, for the targets that read one and those that end up writing one.
#pragma once

#include "rig.h"
#include "trace/file/writer.h"

#define WRITTEN_TRACE "written.trace"

enum { TRACE_OUTPUTS = 10 };

// Reads it, and writes a report or an export. Three bytes choose that, its style, and the part of the trace.
void read_trace(const char *path, struct cursor choices);
// Whatever a writer was given, its file has no damage, and keeps the reader's promises.
void expect_whole_trace(const char *path);
// Gives each number a name that would break out of any format that did not quote it.
bool describe_awkwardly(void *user, uint32_t number, struct trace_function *function_ret);
