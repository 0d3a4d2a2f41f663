// The lines of a report: their order, and their layout as text, CSV and JSON.
#pragma once

#include "base/json.h"
#include "base/vector.h"
#include "trace/report/printer.h"
#include "trace/report/profile.h"

enum column { COLUMN_FUNCTION, COLUMN_MODULE, COLUMN_CALLS, COLUMN_TOTAL, COLUMN_SELF, COLUMN_LONGEST };

enum table_format { TABLE_TEXT, TABLE_CSV, TABLE_JSON };

struct table_style {
	enum table_format format;
	// Names rise and numbers fall; a comparison goes by the size of the change.
	enum column sort;
	bool is_reversed;
	uint32_t top; // show only so many lines; or 0
};

struct table_line {
	const struct trace_function *function; // NULL for "no caller"
	const char *label;
	struct profile_row row;
	struct profile_row base; // zero, except in a comparison
	const char *remark;      // or NULL
};

struct table {
	VECTOR(struct table_line) lines;
	bool is_comparison;
	uint64_t whole_ns; // what shares are shares of
};

bool parse_column(const char *name, enum column *column_ret, struct error *err);
void table_sort(struct table *table, const struct table_style *style);
void table_put_text(struct printer *out, const struct table *table, const struct table_style *style);
// The header and the lines end in further columns for the thread, if there is one.
void table_put_csv_header(struct printer *out, bool is_comparison, bool has_thread);
void table_put_csv(struct printer *out, const struct table *table, const struct table_style *style,
		   const struct trace *trace, const struct trace_thread *thread);
// Adds to an open array an object for each line, with the columns of the CSV.
void table_put_json(struct json *json, const struct table *table, const struct table_style *style,
		    const struct trace *trace, const struct trace_thread *thread);
// As in: thread 12 "worker" of process 10 (/bin/server)
void put_thread_title(struct printer *out, const struct trace *trace, const struct trace_thread *thread);
