// Tables of where a trace's time went, and the list of its calls (docs/reports.md).
#pragma once

#include "trace/report/table.h"
#include "trace/report/walk.h"

struct report_options {
	struct table_style style;
	bool by_thread;
	enum profile_view view;
	const bool *chosen; // as for flat_profile_create()
};

struct trace_part {
	const struct trace *trace;
	struct walk_filter filter;
};

bool report_write(const struct trace_part *part, const struct report_options *options, FILE *file,
		  struct error *err);
bool comparison_write(const struct trace_part *part, const struct trace_part *base,
		      const struct table_style *style, FILE *file, struct error *err);
bool replay_write(const struct trace_part *part, FILE *file, struct error *err);
bool replay_write_json(const struct trace_part *part, FILE *file, struct error *err);

// As in: lua5.4 script.lua: 1,204 calls in 1.250 ms on 1 thread
void put_trace_title(struct printer *out, const struct trace *trace);
// The same as members of an open object, with what is missing from the trace.
void put_trace_members(struct json *json, const struct trace *trace);
