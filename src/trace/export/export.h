// Writes a trace in the formats of other tools (docs/reports.md). Each writer streams, in bounded memory, and
// gives times in nanoseconds since the trace's start.
#pragma once

#include "base/destination.h"
#include "trace/report/report.h"

enum {
	EXPORT_MOST_RECORD_BYTES = 1024, // of a client's record, in a timeline
	EXPORT_MOST_FRAMES = 512,        // in a stack; see `most_depth` of struct tree_options
};

struct export_job {
	struct trace_part part;
	const struct destination *output;
	uint64_t deeper_calls; // set by formats that list stacks: calls below EXPORT_MOST_FRAMES
};

bool export_chrome(struct export_job *job, struct error *err);
bool export_perfetto(struct export_job *job, struct error *err);
bool export_folded(struct export_job *job, struct error *err);
bool export_pprof(struct export_job *job, struct error *err);
bool export_callgrind(struct export_job *job, struct error *err);
// The output must have a draft.
bool export_sqlite(struct export_job *job, struct error *err);
