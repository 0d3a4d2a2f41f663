// Writes a trace in the formats of other tools (docs/reports.md). Each writer streams, in bounded memory, and
// gives times in nanoseconds since the trace's start.
#pragma once

#include "base/destination.h"
#include "trace/report/report.h"

enum {
	EXPORT_MOST_RECORD_BYTES = 1024, // of a client's record, in a timeline
	EXPORT_MOST_FRAMES = 512,        // in a stack; see `most_depth` of struct tree_options
	PERFETTO_MOST_LEVELS = 512, // it drops deeper calls, and takes their ends for those of outer ones
};

struct export_job {
	struct trace_part part;
	const struct destination *output;
	uint64_t deeper_calls; // set by formats that list stacks: calls below EXPORT_MOST_FRAMES
	uint64_t deepest;      // set by timelines
};

struct nesting_gauge {
	uint64_t depth, deepest;
};

static inline void gauge_step(struct nesting_gauge *gauge, const struct trace_step *step)
{
	if (!step_is_enter(step))
		gauge->depth--;
	else if (++gauge->depth > gauge->deepest)
		gauge->deepest = gauge->depth;
}

bool export_chrome(struct export_job *job, struct error *err);
bool export_perfetto(struct export_job *job, struct error *err);
bool export_folded(struct export_job *job, struct error *err);
bool export_pprof(struct export_job *job, struct error *err);
bool export_callgrind(struct export_job *job, struct error *err);
// The output must have a draft.
bool export_sqlite(struct export_job *job, struct error *err);
